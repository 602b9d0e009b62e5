//! Which lane and component hold each element of a cooperative matrix.

use rspirv::spirv::CooperativeMatrixUse as Use;

/// How a device spreads matrices over a subgroup. All but the first are as in Mesa 26.1, for
/// accumulators of f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layouts {
    /// In an order that depends on the seed, and on the matrix's type.
    #[default]
    Shuffled,
    /// lavapipe's, for 8 lanes.
    Lavapipe,
    /// Those of Intel's driver on Xe-HPG, for 8 lanes.
    AnvXeHpg,
    /// Those of Intel's driver on Xe2, for 16 lanes.
    AnvXe2,
    /// RADV's on RDNA3, for 32 lanes. Both halves of a subgroup hold all of an operand.
    RadvRdna3,
    /// RADV's on RDNA4, for 32 lanes.
    RadvRdna4,
}

impl Layouts {
    /// How many lanes hold each element.
    pub(super) fn copies(self, role: Use) -> usize {
        if self == Layouts::RadvRdna3 && role != Use::MatrixAccumulatorKHR { 2 } else { 1 }
    }

    /// The row and column of component `i` in lane `l`, unless the layouts are shuffled.
    pub(super) fn element(self, role: Use, l: usize, i: usize) -> Option<(usize, usize)> {
        Some(match (self, role) {
            (Layouts::Shuffled, _) => return None,
            (Layouts::Lavapipe, Use::MatrixBKHR) => (l, i),
            (Layouts::AnvXeHpg, Use::MatrixAKHR) => (i / 2, 2 * l + i % 2),
            (Layouts::AnvXe2, Use::MatrixAKHR) => (2 * (i / 2) + l / 8, 2 * (l % 8) + i % 2),
            (Layouts::Lavapipe | Layouts::AnvXeHpg | Layouts::AnvXe2, _) => (i, l),
            (Layouts::RadvRdna3, Use::MatrixAKHR) => (l % 16, i),
            (Layouts::RadvRdna3, Use::MatrixBKHR) => (i, l % 16),
            (Layouts::RadvRdna3, _) => (2 * i + l / 16, l % 16),
            (Layouts::RadvRdna4, Use::MatrixAKHR) => (l % 16, i + 8 * (l / 16)),
            (Layouts::RadvRdna4, _) => (i + 8 * (l / 16), l % 16),
        })
    }
}
