//! Executes PTX text.
