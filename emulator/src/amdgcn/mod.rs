//! Executes linked AMD code objects.
//!
//! LLVM turns the machine code into text, and each line becomes a closure over one wave's state.
//! The meanings come from AMD's instruction set manuals: Vega, CDNA3, RDNA2, RDNA3 and RDNA4.
//! Every instruction completes before the next starts, so waits and cache controls do nothing.
//! Transcendental instructions round correctly, where hardware may be one unit off.

mod access;
mod access_table;
mod arithmetic;
mod code_object;
mod control;
mod decode;
mod dispatch;
mod isolate;
mod lanes;
mod llvm;
mod matrix;
mod operation;
mod processor;
mod scalar;
mod syntax;
#[cfg(test)]
mod tests;
mod vector;
mod vector_decode;
mod vector_table;
mod wave;

use crate::{Error, Result};
use code_object::CodeObject;
pub use dispatch::Program;

/// Loads the kernel named `entry`. The error for unknown instructions lists them all.
pub fn load(code_object: &[u8], entry: &str) -> Result<Program> {
    let loaded = CodeObject::read(code_object, entry).and_then(|object| {
        let listing = llvm::disassemble(&object)?;
        Program::new(entry, object, listing)
    });
    loaded.map_err(|cause| Error(format!("cannot load {entry}: {cause}")))
}

/// The instructions of the kernel named `entry`, one on each line.
pub fn disassemble(code_object: &[u8], entry: &str) -> Result<String> {
    let listing = CodeObject::read(code_object, entry)
        .and_then(|object| llvm::disassemble(&object))
        .map_err(|cause| Error(format!("cannot disassemble {entry}: {cause}")))?;
    Ok(listing.into_iter().map(|line| line.text + "\n").collect())
}

/// Returns early with a formatted [`Error`].
macro_rules! fail {
    ($($argument:tt)*) => {
        return Err($crate::Error(format!($($argument)*)))
    };
}
use fail;
