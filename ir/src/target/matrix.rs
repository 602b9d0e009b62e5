//! Matrix instructions, and which lane and register hold which element of their operands.
//!
//! A layout sends each bit of the lane's number, and of the register's, to one bit of the row or
//! the column. With lanes `[column 1, column 2, row 0, row 1, row 2]` and registers
//! `[column 0, row 3]`, register 3 of lane 5 holds row 8 + 1 and column 1 + 2.

use crate::lane::Scalar;
use crate::storage::{Axis, Bit};
use std::borrow::Cow;

/// Who holds each element of one fragment.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FragmentLayout {
    /// What each bit of the lane's number selects. Lanes that differ in a `None` hold the same.
    pub lanes: Cow<'static, [Option<Bit>]>,
    /// What each bit of the component's number selects.
    pub registers: Cow<'static, [Bit]>,
}

impl FragmentLayout {
    /// The components in each lane.
    pub fn components(&self) -> u32 {
        1 << self.registers.len()
    }

    /// The row and column of a lane's component.
    pub fn element(&self, lane: u32, component: u32) -> [u32; 2] {
        let lanes = self.lanes.iter().enumerate().filter_map(|(i, bit)| Some((lane >> i, (*bit)?)));
        let registers = self.registers.iter().enumerate().map(|(i, &bit)| (component >> i, bit));
        let mut at = [0; 2];
        for (number, Bit(axis, bit)) in lanes.chain(registers) {
            at[axis as usize] |= (number & 1) << bit;
        }
        at
    }

    /// The fragment's rows and columns.
    pub fn shape(&self) -> [u32; 2] {
        self.element(u32::MAX, u32::MAX).map(|last| last + 1)
    }
}

/// The layouts of a matrix instruction, as its vendor documents them.
#[derive(Debug, PartialEq, Eq)]
pub struct StepLayouts {
    /// The M×K operand.
    pub a: FragmentLayout,
    /// The K×N operand.
    pub b: FragmentLayout,
    /// The M×N accumulator.
    pub c: FragmentLayout,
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

const fn row(bit: u8) -> Bit {
    Bit(Axis::Row, bit)
}

const fn col(bit: u8) -> Bit {
    Bit(Axis::Column, bit)
}

macro_rules! layout {
    (@lane _) => { None };
    (@lane $bit:expr) => { Some($bit) };
    ([$($lane:tt $(($bit:literal))?),*], [$($register:expr),*]) => {
        FragmentLayout {
            lanes: Cow::Borrowed(&[$(layout!(@lane $lane $(($bit))?)),*]),
            registers: Cow::Borrowed(&[$($register),*]),
        }
    };
}

// PTX ISA, "Matrix Fragments for mma.m16n8k8", "... mma.m16n8k16" and "... mma.m16n8k32".
const MMA_C: FragmentLayout = layout!([col(1), col(2), row(0), row(1), row(2)], [col(0), row(3)]);

pub(super) static MMA_K8: StepLayouts = StepLayouts {
    a: MMA_C,
    b: layout!([row(1), row(2), col(0), col(1), col(2)], [row(0)]),
    c: MMA_C,
};

pub(super) static MMA_K16: StepLayouts = StepLayouts {
    a: layout!([col(1), col(2), row(0), row(1), row(2)], [col(0), row(3), col(3)]),
    b: layout!([row(1), row(2), col(0), col(1), col(2)], [row(0), row(3)]),
    c: MMA_C,
};

pub(super) static MMA_K32: StepLayouts = StepLayouts {
    a: layout!([col(2), col(3), row(0), row(1), row(2)], [col(0), col(1), row(3), col(4)]),
    b: layout!([row(2), row(3), col(0), col(1), col(2)], [row(0), row(1), row(4)]),
    c: MMA_C,
};

// RDNA3 ISA, "Wave Matrix Multiply Accumulate": lanes 16 to 31 repeat the operands.
pub(super) static WMMA_GFX11: StepLayouts = StepLayouts {
    a: layout!([row(0), row(1), row(2), row(3), _], [col(0), col(1), col(2), col(3)]),
    b: layout!([col(0), col(1), col(2), col(3), _], [row(0), row(1), row(2), row(3)]),
    c: layout!([col(0), col(1), col(2), col(3), row(0)], [row(1), row(2), row(3)]),
};

// RDNA4 ISA, "Wave Matrix Multiply Accumulate". Its f16 operands have another order of K, but
// one that A and B share, which no product can tell apart.
pub(super) static WMMA_GFX12: StepLayouts = StepLayouts {
    a: layout!([row(0), row(1), row(2), row(3), col(3)], [col(0), col(1), col(2)]),
    b: layout!([col(0), col(1), col(2), col(3), row(3)], [row(0), row(1), row(2)]),
    c: layout!([col(0), col(1), col(2), col(3), row(3)], [row(0), row(1), row(2)]),
};

// CDNA3 ISA, "Matrix Arithmetic Instructions".
pub(super) static MFMA: StepLayouts = StepLayouts {
    a: layout!([row(0), row(1), row(2), row(3), col(2), col(3)], [col(0), col(1)]),
    b: layout!([col(0), col(1), col(2), col(3), row(2), row(3)], [row(0), row(1)]),
    c: layout!([col(0), col(1), col(2), col(3), row(2), row(3)], [row(0), row(1)]),
};

// CDNA4 ISA, "Matrix Arithmetic Instructions": with K = 32, a lane holds eight neighbours along K.
pub(super) static MFMA_K32: StepLayouts = StepLayouts {
    a: layout!([row(0), row(1), row(2), row(3), col(3), col(4)], [col(0), col(1), col(2)]),
    b: layout!([col(0), col(1), col(2), col(3), row(3), row(4)], [row(0), row(1), row(2)]),
    c: layout!([col(0), col(1), col(2), col(3), row(2), row(3)], [row(0), row(1)]),
};
