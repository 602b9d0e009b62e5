//! The `#[kernel]` attribute of tilekiln-dsl.
