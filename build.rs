//! Compiles the built-in kernels.

fn main() {}
