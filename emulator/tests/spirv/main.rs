//! Runs small GLSL and SPIR-V assembly shaders, and compares them with plain Rust.
//! Needs `glslangValidator`, `spirv-as`, `spirv-opt` and `spirv-val` on the path.

mod control;
mod errors;
mod harness;
mod matrices;
mod memory;
mod numbers;
