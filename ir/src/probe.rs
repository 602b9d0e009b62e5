//! The layouts that a SPIR-V binary assumes of cooperative matrices, and the test that a driver has them.
//!
//! Vulkan promises no layout, and code that assumes a wrong one is silently wrong. So such a module has one
//! more entry point for each MMA instruction that it uses. One workgroup of one subgroup runs it, and its
//! argument block is the address of a buffer of 32-bit words.
//!
//! The buffer has four parts: A, B, C and the result. A part has [`LayoutProbe::ROWS`] rows of one word for
//! each lane. The probe puts in the first how many components the lane has, and the others are those
//! components, as whole numbers.

use crate::layout::{Basis, Input, Layout};
use crate::manifest::MatrixConfiguration;
use crate::target::MatrixStep;
use serde::{Deserialize, Serialize};

/// Every operand type holds the whole numbers below this, and f16 holds every sum of 32 products.
const VALUES: u64 = 8;

/// What a binary assumes of one MMA instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LayoutProbe {
    /// The entry point that tests it.
    pub entry: String,
    /// The instruction.
    pub matrix: MatrixConfiguration,
    /// The layout of A.
    pub a: FragmentLayout,
    /// The layout of B.
    pub b: FragmentLayout,
    /// The layout of C and of the result.
    pub c: FragmentLayout,
}

/// For each bit of a component's number and of a lane's, lowest first, a row and a column. An element's
/// place is the exclusive or of those of the bits that are set.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FragmentLayout {
    /// Those of the component.
    pub component: Vec<Basis>,
    /// Those of the lane.
    pub lane: Vec<Basis>,
}

impl FragmentLayout {
    fn of(layout: &Layout) -> Self {
        let [component, lane] = [Input::Register, Input::Lane].map(|it| layout.bases(it).to_vec());
        FragmentLayout { component, lane }
    }

    /// The layout, if a probe has room for it, and it covers a matrix of this shape with so many lanes.
    fn checked(&self, shape: [u32; 2], lanes: u32) -> Option<Layout> {
        let is_inside = |basis: &Basis| basis[0] < shape[0] && basis[1] < shape[1];
        let fits = self.component.len() <= (LayoutProbe::ROWS - 1).ilog2() as usize
            && self.lane.len() <= 6
            && 1 << self.lane.len() == lanes
            && shape.iter().all(|extent| extent.is_power_of_two() && *extent <= 64)
            && self.component.iter().chain(&self.lane).all(is_inside);
        fits.then(|| Layout::fragment(&self.component, &self.lane))
    }
}

impl LayoutProbe {
    /// The rows in each part of the buffer.
    pub const ROWS: u32 = 17;

    /// The probe of an MMA instruction, if it has layouts.
    pub fn of_step(step: &MatrixStep) -> Option<Self> {
        let (layouts, matrix) = (step.layouts?, MatrixConfiguration::of_step(step));
        let [a, b, c] = [&layouts.a, &layouts.b, &layouts.c].map(FragmentLayout::of);
        Some(LayoutProbe { entry: LayoutProbe::entry_name(matrix), matrix, a, b, c })
    }

    /// The name of a probe's entry point. No kernel's name has a dot.
    pub fn entry_name(matrix: MatrixConfiguration) -> String {
        format!("probe.{}.{}", matrix.operand, matrix.accumulator)
    }

    /// The buffer before the probe runs, and after it if the driver has these layouts. There is none if
    /// they are no layouts for subgroups of so many lanes.
    pub fn buffers(&self, lanes: u32) -> Option<[Vec<u8>; 2]> {
        let [m, n, k] = self.matrix.shape;
        let (a, b, c) = (
            self.a.checked([m, k], lanes)?,
            self.b.checked([k, n], lanes)?,
            self.c.checked([m, n], lanes)?,
        );
        // Scattered numbers, so that any element out of its place changes the product.
        let operand = |part: u32, [row, column]: [u32; 2]| {
            let mixed =
                u64::from(part << 16 | row << 8 | column).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) % VALUES) as u32
        };
        let product = |[row, column]: [u32; 2]| {
            let terms = (0..k).map(|i| operand(0, [row, i]) * operand(1, [i, column]));
            operand(2, [row, column]) + terms.sum::<u32>()
        };
        let mut buffers = [Vec::new(), Vec::new()];
        for (part, layout) in (0..).zip([a, b, c, c]) {
            for (row, lane) in
                (0..Self::ROWS).flat_map(|row| (0..lanes).map(move |lane| (row, lane)))
            {
                let words = match row.checked_sub(1).map(|i| (i, layout.element(lane, i))) {
                    None => [0, layout.components()],
                    Some((component, _)) if component >= layout.components() => [0; 2],
                    Some((_, at)) if part == 3 => [0, product(at)],
                    Some((_, at)) => [operand(part, at); 2],
                };
                (0..2).for_each(|i| buffers[i].extend(words[i].to_le_bytes()));
            }
        }
        Some(buffers)
    }
}
