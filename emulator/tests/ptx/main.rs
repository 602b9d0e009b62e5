//! Tests of the PTX executor.

#[path = "../common/mod.rs"]
mod common;
mod errors;
mod scalar;
mod snippet;
mod triton;
mod warp;
