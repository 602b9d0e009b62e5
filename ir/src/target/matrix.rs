//! Matrix instructions, and which lane and register hold which element of their operands.

use crate::lane::Scalar;
use crate::layout::{Basis, Layout, ZERO, unit};
use crate::storage::Axis;

/// The layouts of a matrix instruction, as its vendor documents them.
#[derive(Debug, PartialEq, Eq)]
pub struct StepLayouts {
    /// The M×K operand.
    pub a: Layout,
    /// The K×N operand.
    pub b: Layout,
    /// The M×N accumulator.
    pub c: Layout,
}

/// A family of matrix instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    /// `OpCooperativeMatrixMulAddKHR`.
    Cooperative,
    /// PTX's `mma.sync.aligned` with `.row.col`.
    Mma,
    /// RDNA's `v_wmma`, in wave32.
    Wmma,
    /// CDNA's `v_mfma`.
    Mfma,
}

/// One matrix instruction: `D = A × B + C`.
#[derive(Debug, PartialEq, Eq)]
pub struct MatrixStep {
    /// Its family.
    pub instruction: Instruction,
    /// M, N and K.
    pub shape: [u32; 3],
    /// The type of A and B: `F16`, `B8` for E4M3, or `B16` for bf16.
    pub operand: Scalar,
    /// The type of C and D: `F16` or `F32`.
    pub accumulator: Scalar,
    /// Its layouts, unless the driver hides them.
    pub layouts: Option<&'static StepLayouts>,
}

const fn row(bit: u32) -> Basis {
    unit(Axis::Row, bit)
}

const fn col(bit: u32) -> Basis {
    unit(Axis::Column, bit)
}

// PTX ISA, "Matrix Fragments for mma.m16n8k8", "... mma.m16n8k16" and "... mma.m16n8k32".
const MMA_C: Layout =
    Layout::fragment(&[col(0), row(3)], &[col(1), col(2), row(0), row(1), row(2)]);

pub(super) static MMA_K8: StepLayouts = StepLayouts {
    a: MMA_C,
    b: Layout::fragment(&[row(0)], &[row(1), row(2), col(0), col(1), col(2)]),
    c: MMA_C,
};

pub(super) static MMA_K16: StepLayouts = StepLayouts {
    a: Layout::fragment(&[col(0), row(3), col(3)], &[col(1), col(2), row(0), row(1), row(2)]),
    b: Layout::fragment(&[row(0), row(3)], &[row(1), row(2), col(0), col(1), col(2)]),
    c: MMA_C,
};

pub(super) static MMA_K32: StepLayouts = StepLayouts {
    a: Layout::fragment(
        &[col(0), col(1), row(3), col(4)],
        &[col(2), col(3), row(0), row(1), row(2)],
    ),
    b: Layout::fragment(&[row(0), row(1), row(4)], &[row(2), row(3), col(0), col(1), col(2)]),
    c: MMA_C,
};

// RDNA3 ISA, "Wave Matrix Multiply Accumulate": lanes 16 to 31 repeat the operands.
pub(super) static WMMA_GFX11: StepLayouts = StepLayouts {
    a: Layout::fragment(&[col(0), col(1), col(2), col(3)], &[row(0), row(1), row(2), row(3), ZERO]),
    b: Layout::fragment(&[row(0), row(1), row(2), row(3)], &[col(0), col(1), col(2), col(3), ZERO]),
    c: Layout::fragment(&[row(1), row(2), row(3)], &[col(0), col(1), col(2), col(3), row(0)]),
};

// RDNA4 ISA, "Wave Matrix Multiply Accumulate". Its f16 operands have another order of K, but
// one that A and B share, which no product can tell apart.
pub(super) static WMMA_GFX12: StepLayouts = StepLayouts {
    a: Layout::fragment(&[col(0), col(1), col(2)], &[row(0), row(1), row(2), row(3), col(3)]),
    b: Layout::fragment(&[row(0), row(1), row(2)], &[col(0), col(1), col(2), col(3), row(3)]),
    c: Layout::fragment(&[row(0), row(1), row(2)], &[col(0), col(1), col(2), col(3), row(3)]),
};

// CDNA3 ISA, "Matrix Arithmetic Instructions".
pub(super) static MFMA: StepLayouts = StepLayouts {
    a: Layout::fragment(&[col(0), col(1)], &[row(0), row(1), row(2), row(3), col(2), col(3)]),
    b: Layout::fragment(&[row(0), row(1)], &[col(0), col(1), col(2), col(3), row(2), row(3)]),
    c: Layout::fragment(&[row(0), row(1)], &[col(0), col(1), col(2), col(3), row(2), row(3)]),
};

// CDNA4 ISA, "Matrix Arithmetic Instructions": with K = 32, a lane holds eight neighbours along K.
pub(super) static MFMA_K32: StepLayouts = StepLayouts {
    a: Layout::fragment(
        &[col(0), col(1), col(2)],
        &[row(0), row(1), row(2), row(3), col(3), col(4)],
    ),
    b: Layout::fragment(
        &[row(0), row(1), row(2)],
        &[col(0), col(1), col(2), col(3), row(3), row(4)],
    ),
    c: Layout::fragment(&[row(0), row(1)], &[col(0), col(1), col(2), col(3), row(2), row(3)]),
};
