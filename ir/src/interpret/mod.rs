//! The tile interpreter: the definition of `exact`, and the `cpu` device.

use crate::Diagnostic;
use crate::tile::Kernel;

/// A kernel made ready to run many times.
#[derive(Debug)]
pub struct Interpreter {}

impl Interpreter {
    /// Prepares a kernel.
    pub fn new(_kernel: &Kernel) -> Result<Self, Diagnostic> {
        Err(Diagnostic::internal("the interpreter is not written yet"))
    }

    /// Runs the whole grid. `scalars` are bits, `tensors` are in their storage order and `weights`
    /// are row-major, each in the signature's order.
    pub fn run(
        &self,
        _scalars: &[u32],
        _tensors: &mut [&mut [u8]],
        _weights: &[&[u8]],
    ) -> Result<(), Diagnostic> {
        Ok(())
    }
}
