//! Sums and extremes along rows and columns.

use crate::context::refuse;
use crate::tile::operation;
use crate::{Element, Float, I32, Tile, column_numbers, select};
use tilekiln_ir as ir;
use tilekiln_ir::tile::{self, Binary, Op};

/// One stage of a sum whose order matters.
///
/// A row is cut into runs of `count × stride` elements, and each run becomes `stride` elements:
/// the one at `i` adds those at `i`, `i + stride` and so on. The last stage must leave one element.
/// A stated order adds in the tile's own type. An empty list of stages states none: the sum is then
/// an f32, in an order that in `exact` is also the same on every device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fold(tile::Fold);

impl Fold {
    /// Adds from left to right.
    pub const fn serial(stride: i32, count: i32) -> Fold {
        Fold(tile::Fold { stride: stride as u32, count: count as u32, pairwise: false })
    }

    /// Adds neighbours until one is left; an odd last one waits for the next round.
    pub const fn pairwise(stride: i32, count: i32) -> Fold {
        Fold(tile::Fold { pairwise: true, ..Fold::serial(stride, count).0 })
    }
}

/// Defines each method as another on the transposed tile.
macro_rules! along_columns {
    ($($name:ident = $along_rows:ident -> $result:ty;)*) => {$(
        #[doc = concat!("As [`Tile::", stringify!($along_rows), "`], down each column.")]
        #[track_caller]
        pub fn $name(self) -> $result {
            self.transpose().$along_rows().transpose()
        }
    )*};
}
pub(crate) use along_columns;

impl<E: Float> Tile<E> {
    /// The mean of each row, as a column. That of a constant row is that constant.
    #[track_caller]
    pub fn row_mean(self) -> Self {
        self.wide_row_mean().convert(self.element())
    }

    #[track_caller]
    pub(crate) fn wide_row_mean(self) -> Self {
        if let Some(ty) = self.ty().filter(|ty| !ty.element.is_float()) {
            return Tile::new(refuse(format!("a mean was given {ty}"), "convert it to f32 first"));
        }
        let (wide, length) = (self.widened(), self.shape()[1]);
        let mean = wide.row_sum() / length;
        // An f32 holds the sum of so many equal halves exactly, and so its quotient is exact.
        if self.element() == Some(ir::Element::F16) && length <= 1 << 13 {
            return mean;
        }
        let greatest = wide.row_max();
        select(greatest.eq(wide.row_min()) & !mean.is_nan(), greatest, mean)
    }

    along_columns! {
        column_mean = row_mean -> Self;
    }
}

impl<E: Element> Tile<E> {
    /// The sum of each row, as a column. 16-bit floats are added in f32, and the sum is rounded once.
    /// Integers wrap.
    #[track_caller]
    pub fn row_sum(self) -> Self {
        self.row_sum_in(&[])
    }

    /// The sum of each row, added in this order.
    #[track_caller]
    pub fn row_sum_in(self, order: &[Fold]) -> Self {
        if order.is_empty() { self.in_words() } else { self }
            .reduce(Binary::Add, order)
            .convert(self.element())
    }

    /// The least element of each row, as a column. A NaN loses to a number.
    #[track_caller]
    pub fn row_min(self) -> Self {
        self.extreme(Binary::Min)
    }

    /// The greatest element of each row, as a column. A NaN loses to a number.
    #[track_caller]
    pub fn row_max(self) -> Self {
        self.extreme(Binary::Max)
    }

    /// The first column that holds each row's [least](Tile::row_min) element. A row of NaNs gives 0.
    #[track_caller]
    pub fn row_argmin(self) -> Tile<I32> {
        self.first_column_with(self.row_min())
    }

    /// The first column that holds each row's [greatest](Tile::row_max) element. A row of NaNs gives 0.
    #[track_caller]
    pub fn row_argmax(self) -> Tile<I32> {
        self.first_column_with(self.row_max())
    }

    along_columns! {
        column_sum = row_sum -> Self;
        column_min = row_min -> Self;
        column_max = row_max -> Self;
        column_argmin = row_argmin -> Tile<I32>;
        column_argmax = row_argmax -> Tile<I32>;
    }

    /// In the 32-bit type of its kind, if it has arithmetic and is narrower.
    #[track_caller]
    pub(crate) fn in_words(self) -> Self {
        use ir::Element::{BF16, F16, F32, I8, I32, U8, U16, U32};
        self.convert(self.element().map(|element| match element {
            F16 | BF16 => F32,
            U8 | U16 => U32,
            I8 => I32,
            _ => element,
        }))
    }

    #[track_caller]
    fn extreme(self, function: Binary) -> Self {
        let comparable =
            if self.element() == Some(ir::Element::F16) { self } else { self.in_words() };
        comparable.reduce(function, &[]).convert(self.element())
    }

    #[track_caller]
    fn first_column_with(self, wanted: Self) -> Tile<I32> {
        let length = self.shape()[1];
        let first = select(self.eq(wanted), column_numbers(length), length).row_min();
        select(first.lt(length), first, 0)
    }

    #[track_caller]
    fn reduce(self, function: Binary, order: &[Fold]) -> Self {
        operation!(Op::Reduce(function, self.value?, self.order(order)))
    }

    pub(crate) fn order(self, order: &[Fold]) -> Vec<tile::Fold> {
        match order {
            [] => tile::Fold::default_order(self.shape()[1] as u32),
            _ => order.iter().map(|fold| fold.0).collect(),
        }
    }
}
