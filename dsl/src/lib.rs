//! Write tilekiln kernels as Rust functions or TOML descriptors.
