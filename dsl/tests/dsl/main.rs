//! Kernels from both front ends, run in the tile interpreter, and their errors.

mod control;
mod declarations;
mod descriptor_errors;
mod descriptors;
mod errors;
mod examples;
mod fast_math;
mod generality;
mod harness;
mod operations;
mod overrides;
mod vocabulary;
