//! What the compiler, the emulator and the commands all need of the operating system.
//!
//! It knows nothing of kernels, instructions or numbers, so the emulator may share it with the
//! compiler. This crate is internal to tilekiln and may change in any release.

pub mod files;
pub mod llvm;
