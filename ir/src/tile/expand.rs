//! Rewrites compound operations as primitive ones.

use super::Kernel;
use crate::{Diagnostic, Numerics};

/// The kernel without `Requantise`, `RmsNorm`, `SoftmaxCubic` and `Tanh`; and in `exact`, without
/// `Rsqrt`, `Exp2`, `Log2`, `Sin` and `Cos` as well.
pub fn expand(_kernel: &Kernel, _numerics: Numerics) -> Result<Kernel, Diagnostic> {
    Err(Diagnostic::internal("expansion is not written yet"))
}
