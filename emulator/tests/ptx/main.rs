//! Tests of the PTX executor.

#[path = "../common/mod.rs"]
mod common;
mod triton;
