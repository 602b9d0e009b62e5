//! Runs kernels on the CPU: the tile interpreter, which defines what a kernel means and is the
//! `cpu` device, and the lane simulator, which checks what lowering made of it.
//!
//! This crate is internal to tilekiln and may change in any release.

pub mod simulate;
mod tile;
mod weights;

pub use tile::*;
pub use weights::pack_weights;
