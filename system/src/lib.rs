//! What the compiler, the emulator, the runtime and the commands need of the operating system.
//!
//! It knows nothing of kernels, instructions or numbers, so the emulator may share it with the
//! compiler. This crate is internal to tilekiln and may change in any release.

pub mod cache;
pub mod files;
pub mod llvm;

/// Where this crate was built from. The driver's cache is keyed on the sources there.
pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");
