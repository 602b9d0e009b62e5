//! Executes SPIR-V compute modules.
