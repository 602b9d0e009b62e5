//! Lowers the tile IR to the lane IR.

use crate::{Diagnostic, Numerics, Target, lane, tile};

/// How a kernel is spread over a workgroup. It never changes what a result means.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Schedule {
    /// Subgroups in a workgroup, a power of two. By default the compiler chooses.
    pub subgroups: Option<u32>,
}

/// One lane's program for `kernel` on `target`.
pub fn lower(
    _kernel: &tile::Kernel,
    _target: &'static Target,
    _numerics: Numerics,
    _schedule: &Schedule,
) -> Result<lane::Function, Diagnostic> {
    Err(Diagnostic::internal("lowering is not written yet"))
}
