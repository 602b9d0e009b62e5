//! A typed launcher for each kernel of `kernels.rs`.

tilekiln_runtime::include_launchers!();
