//! The networks that are built from tilekiln's own kernels.
//!
//! To write and run kernels of your own, use `tilekiln-dsl`, `tilekiln-driver` and
//! `tilekiln-runtime`, which do not compile these.

pub mod catalog;
pub mod nr;
