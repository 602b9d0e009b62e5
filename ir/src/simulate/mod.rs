//! The lane simulator.

use crate::Diagnostic;
use crate::lane::Function;

/// Runs `grid` workgroups. `scalars` are bits and `tensors` are in their storage order, each in
/// the signature's order; `packed_weights` are as the function's ABI says.
pub fn run(
    _function: &Function,
    _grid: [u32; 3],
    _scalars: &[u32],
    _tensors: &mut [&mut [u8]],
    _packed_weights: &[u8],
) -> Result<(), Diagnostic> {
    Err(Diagnostic::internal("the simulator is not written yet"))
}
