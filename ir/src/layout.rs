//! Layouts: which element of a tile a register, a lane, a subgroup or a memory offset stands for.
//!
//! A layout is a linear map over GF(2). Each bit of each input's number has a *basis*, which is a
//! row and a column, and an element's coordinates are the exclusive or of the bases of the bits
//! that are set. The accumulator of NVIDIA's `mma.m16n8k16` is
//! `register(c1, r8) lane(c2, c4, r1, r2, r4)`, where `r8` is row 8 and `c2` is column 2:
//!
//! ```text
//! register 3 = 0b11     c1 ^ r8
//! lane     5 = 0b00101  c2 ^ r1      so that register holds row 9, column 3
//! ```
//!
//! A basis of zero makes copies: lanes that differ only in that bit hold the same elements. A basis
//! with both a row and a column is a swizzle. Here, in a block of 4×4 elements in memory, each row
//! is permuted by its own number:
//!
//! ```
//! use tilekiln_ir::layout::{Input, Layout};
//!
//! let accumulator = Layout::fragment(&[[0, 1], [8, 0]], &[[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]]);
//! assert_eq!(accumulator.element(5, 3), [9, 3]);
//!
//! let swizzled = Layout::EMPTY.with(Input::Offset, [[0, 1], [0, 2], [1, 1], [2, 2]]);
//! assert_eq!(swizzled.to_string(), "offset(c1, c2, r1^c1, r2^c2)");
//! let first_column = [0, 1, 2, 3].map(|row| swizzled.solve(Input::Offset, [row, 0]).unwrap());
//! assert_eq!(first_column, [0, 5, 10, 15]);
//! ```
//!
//! A layout covers a block whose extents are powers of two, and a tile of any shape is covered by
//! repeating that block. In registers, each repetition is a *slot*, and what one subgroup holds of
//! it is a *fragment*. In memory, the blocks lie a stride apart. An axis on which a tile has extent
//! 1 is held by every lane.

use crate::storage::{Axis, Bit, BlockLayout};
use crate::tile::Shape;
use std::fmt;

/// The row and column that one bit of an input selects.
pub type Basis = [u32; 2];

/// The basis that selects nothing.
pub const ZERO: Basis = [0, 0];

/// The basis that is one bit of one axis.
pub const fn unit(axis: Axis, bit: u32) -> Basis {
    match axis {
        Axis::Row => [1 << bit, 0],
        Axis::Column => [0, 1 << bit],
    }
}

/// The bases of some bits of an axis, lowest first.
pub fn units(axis: Axis, bits: std::ops::Range<u32>) -> impl Iterator<Item = Basis> {
    bits.map(move |bit| unit(axis, bit))
}

/// What a layout maps from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// A component of a lane's fragment.
    Register,
    /// A lane of a subgroup.
    Lane,
    /// A subgroup of the workgroup.
    Subgroup,
    /// An element of a block in memory.
    Offset,
}

impl Input {
    /// Each input, with its name in the text form.
    pub const NAMED: [(&str, Input); 4] = [
        ("register", Input::Register),
        ("lane", Input::Lane),
        ("subgroup", Input::Subgroup),
        ("offset", Input::Offset),
    ];
}

/// A linear map from the bits of its inputs to a row and a column.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Layout {
    bases: [Basis; Layout::MOST_BITS],
    /// Where the bases of each input end.
    ends: [u8; 4],
}

impl Layout {
    /// The most bits that all inputs have together.
    pub const MOST_BITS: usize = 20;

    /// The layout of one element.
    pub const EMPTY: Layout = Layout { bases: [ZERO; Layout::MOST_BITS], ends: [0; 4] };

    /// The layout of one subgroup's fragment.
    pub const fn fragment(registers: &[Basis], lanes: &[Basis]) -> Layout {
        let (mut layout, count) = (Layout::EMPTY, registers.len() + lanes.len());
        let (first, rest) = layout.bases.split_at_mut(registers.len());
        first.copy_from_slice(registers);
        rest.split_at_mut(lanes.len()).0.copy_from_slice(lanes);
        layout.ends = [registers.len() as u8, count as u8, count as u8, count as u8];
        layout
    }

    /// The bases of an input, from its lowest bit.
    pub fn bases(&self, input: Input) -> &[Basis] {
        let start = (input as usize).checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bases[start.into()..self.ends[input as usize].into()]
    }

    /// The same layout with other bases for one input.
    ///
    /// # Panics
    /// If it would have more than [`Layout::MOST_BITS`].
    #[must_use]
    pub fn with(&self, input: Input, bases: impl IntoIterator<Item = Basis>) -> Layout {
        let (mut layout, mut count, mut new) = (Layout::EMPTY, 0, Some(bases));
        for (_, each) in Input::NAMED {
            let kept = if each == input { &[][..] } else { self.bases(each) };
            let added = new.take_if(|_| each == input).into_iter().flatten();
            for basis in kept.iter().copied().chain(added) {
                layout.bases[count] = basis;
                count += 1;
            }
            layout.ends[each as usize] = count as u8;
        }
        layout
    }

    /// The layout followed by a linear map of rows and columns.
    #[must_use]
    pub fn then(mut self, map: impl Fn(Basis) -> Basis) -> Layout {
        self.bases[..self.ends[3].into()].iter_mut().for_each(|basis| *basis = map(*basis));
        self
    }

    /// The layout in which the same registers hold the transposed tile.
    #[must_use]
    pub fn transposed(self) -> Layout {
        self.then(|[row, column]| [column, row])
    }

    /// The row and column that one input selects when the others are 0.
    pub fn apply(&self, input: Input, number: u32) -> [u32; 2] {
        let set = self.bases(input).iter().enumerate().filter(|(bit, _)| number >> bit & 1 == 1);
        set.fold(ZERO, |at, (_, basis)| xor(at, *basis))
    }

    /// The inverse of [`Layout::apply`]: the least number that selects `at`, if one does.
    pub fn solve(&self, input: Input, at: [u32; 2]) -> Option<u32> {
        // Gaussian elimination. Each pivot is a sum of bases, with the number that selects it.
        let (mut pivots, mut count) = ([(0u64, 0u32); Layout::MOST_BITS], 0);
        let reduce = |pivots: &[(u64, u32)], [row, column]: Basis, number: u32| {
            let start = (u64::from(row) << 32 | u64::from(column), number);
            pivots.iter().fold(start, |(rest, number), &(pivot, selects)| match rest ^ pivot {
                less if less < rest => (less, number ^ selects),
                _ => (rest, number),
            })
        };
        for (bit, &basis) in self.bases(input).iter().enumerate() {
            pivots[count] = reduce(&pivots[..count], basis, 1 << bit);
            count += usize::from(pivots[count].0 != 0);
        }
        let (rest, number) = reduce(&pivots[..count], at, 0);
        (rest == 0).then_some(number)
    }

    /// The rows and columns of the block that it covers.
    pub fn shape(&self) -> Shape {
        let all = self.bases.iter().fold(ZERO, |all, basis| [all[0] | basis[0], all[1] | basis[1]]);
        all.map(|bits| (bits + 1).next_power_of_two())
    }

    /// The rows or columns from one slot, or one block in memory, to the next.
    pub fn period(&self, axis: Axis) -> u32 {
        self.shape()[axis as usize]
    }

    /// The slots, or the blocks in memory, that a tile takes along each axis.
    pub fn slots(&self, shape: Shape) -> [u32; 2] {
        let block = self.shape();
        [0, 1].map(|axis| shape[axis].div_ceil(block[axis]))
    }
}

/// Layouts in registers.
impl Layout {
    /// The components of a fragment in each lane.
    pub fn components(&self) -> u32 {
        1 << self.bases(Input::Register).len()
    }

    /// The row and column, in its fragment, of a lane's component.
    pub fn element(&self, lane: u32, component: u32) -> [u32; 2] {
        xor(self.apply(Input::Lane, lane), self.apply(Input::Register, component))
    }

    /// The layout of one subgroup's part.
    #[must_use]
    pub fn without_subgroups(&self) -> Layout {
        self.with(Input::Subgroup, [])
    }

    /// The fragment of a tile of this shape: without the bits of an axis of extent 1.
    #[must_use]
    pub fn fragment_of(&self, shape: Shape) -> Layout {
        let kept = self
            .without_subgroups()
            .then(|at| [0, 1].map(|i| if shape[i] > 1 { at[i] } else { 0 }));
        kept.with(
            Input::Register,
            kept.bases(Input::Register).iter().copied().filter(|&b| b != ZERO),
        )
    }

    /// This fragment, repeated over so many subgroups along each axis: the rows first.
    #[must_use]
    pub fn split_over(&self, split: [u32; 2]) -> Layout {
        let size = self.without_subgroups().shape().map(u32::ilog2);
        let along = |axis: Axis| {
            units(axis, size[axis as usize]..size[axis as usize] + split[axis as usize].ilog2())
        };
        self.with(Input::Subgroup, along(Axis::Row).chain(along(Axis::Column)))
    }

    /// The layout in which subgroups that differ only along an axis hold the same.
    #[must_use]
    pub fn repeated_along(&self, axis: Axis) -> Layout {
        let kept = |basis: &Basis| if basis[axis as usize] == 0 { *basis } else { ZERO };
        self.with(Input::Subgroup, self.bases(Input::Subgroup).iter().map(kept))
    }

    /// The subgroups that share it: the workgroup's, or a team's.
    pub fn subgroups(&self) -> u32 {
        1 << self.bases(Input::Subgroup).len()
    }

    /// Into how many parts an input cuts an axis.
    pub fn parts(&self, input: Input, axis: Axis) -> u32 {
        1 << self.bases(input).iter().filter(|basis| basis[axis as usize] != 0).count()
    }

    /// How many subgroups along an axis have a part of a tile's last slot, unless all do.
    pub fn busy_subgroups(&self, shape: Shape, axis: Axis) -> Option<u32> {
        let extent = shape[axis as usize];
        let busy = (extent % self.period(axis)).div_ceil(self.without_subgroups().period(axis));
        (extent > 1 && busy > 0 && busy < self.parts(Input::Subgroup, axis)).then_some(busy)
    }

    /// Whether each lane holds the whole of this axis.
    pub fn is_local(&self, axis: Axis) -> bool {
        self.parts(Input::Lane, axis) * self.parts(Input::Subgroup, axis) == 1
    }

    /// Whether each lane holds the same places along `axis` as it does along `other`'s `of_other`.
    pub fn agrees(&self, axis: Axis, other: &Layout, of_other: Axis) -> bool {
        let is_alike = |input| {
            let own = self.bases(input).iter().map(|basis| basis[axis as usize]);
            own.eq(other.bases(input).iter().map(|basis| basis[of_other as usize]))
        };
        self.period(axis) == other.period(of_other)
            && is_alike(Input::Lane)
            && is_alike(Input::Subgroup)
    }
}

fn xor(a: Basis, b: Basis) -> Basis {
    [a[0] ^ b[0], a[1] ^ b[1]]
}

impl Layout {
    /// The form in which a manifest stores a layout in memory, if it only permutes bits.
    pub fn stored(&self) -> Option<BlockLayout> {
        let bit = |basis: &Basis| match *basis {
            [row, 0] if row.is_power_of_two() => Some(Bit(Axis::Row, row.ilog2() as u8)),
            [0, column] if column.is_power_of_two() => {
                Some(Bit(Axis::Column, column.ilog2() as u8))
            }
            _ => None,
        };
        let bits = self.bases(Input::Offset).iter().map(bit).collect::<Option<_>>()?;
        Some(BlockLayout::new(bits, false)).filter(BlockLayout::is_valid)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let basis = |basis: &Basis| match *basis {
            ZERO => "0".to_owned(),
            [row, 0] => format!("r{row}"),
            [0, column] => format!("c{column}"),
            [row, column] => format!("r{row}^c{column}"),
        };
        let used = Input::NAMED.into_iter().filter(|&(_, input)| !self.bases(input).is_empty());
        let input = |(name, input)| {
            format!(
                "{name}({})",
                self.bases(input).iter().map(basis).collect::<Vec<_>>().join(", ")
            )
        };
        let text = used.map(input).collect::<Vec<_>>().join(" ");
        f.write_str(if text.is_empty() { "offset()" } else { &text })
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAGMENT: Layout = Layout::fragment(&[[0, 1], [4, 0]], &[[0, 2], ZERO, [1, 0], [2, 0]]);

    #[test]
    fn solving_undoes_applying() {
        let layout = Layout::EMPTY.with(Input::Offset, [[0, 1], [1, 6], [3, 2], [0, 3], [2, 0]]);
        for offset in 0..32 {
            assert_eq!(
                layout.solve(Input::Offset, layout.apply(Input::Offset, offset)),
                Some(offset)
            );
        }
        assert_eq!(layout.solve(Input::Offset, [4, 0]), None);
        assert_eq!(FRAGMENT.solve(Input::Lane, [1, 2]), Some(0b101));
    }

    #[test]
    fn subgroups_repeat_a_fragment() {
        let layout = FRAGMENT.split_over([2, 4]);
        assert_eq!(layout.bases(Input::Subgroup), [[8, 0], [0, 4], [0, 8]]);
        assert_eq!((layout.shape(), layout.slots([33, 16])), ([16, 16], [3, 1]));
        assert_eq!(layout.fragment_of([33, 1]).to_string(), "register(r4) lane(0, 0, r1, r2)");
    }

    #[test]
    fn a_transposed_layout_agrees_across_axes() {
        let layout = FRAGMENT.split_over([2, 4]);
        assert!(layout.agrees(Axis::Row, &layout.transposed(), Axis::Column));
        assert!(!layout.agrees(Axis::Row, &layout.transposed(), Axis::Row));
        assert!(!layout.agrees(Axis::Column, &FRAGMENT.split_over([1, 4]), Axis::Column));
    }

    #[test]
    fn only_a_permutation_of_bits_can_be_stored() {
        let layout = Layout::EMPTY.with(Input::Offset, [[1, 0], [0, 1], [2, 0]]);
        let stored = layout.stored().unwrap();
        assert_eq!(
            stored.offset([4, 2], [3, 1]),
            u64::from(layout.solve(Input::Offset, [3, 1]).unwrap())
        );
        assert_eq!(Layout::EMPTY.with(Input::Offset, [[1, 1], [0, 1]]).stored(), None);
    }
}
