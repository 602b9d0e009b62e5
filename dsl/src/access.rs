//! Indices: which places of a tensor, weight or tile a load or store means.
//!
//! An access takes one index for each axis. Of two spans, the first runs down the tile's rows and
//! the second along its columns. A lone span runs along the columns if it is the last index, and
//! otherwise down the rows, unless only the other way fits the other indices and the stored tile.

use crate::context::refuse;
use crate::tile::checked_shape;
use crate::{Bool, I32, I64, Operand, Tile, column_numbers, row_numbers, scalar};
use std::ops::{Add, Range, RangeFull, RangeTo, Sub};
use tilekiln_ir::signature::LARGEST_EXTENT;
use tilekiln_ir::tile::{self, Access, Axis};

/// Consecutive indices: a run-time start and a build-time length. `+` and `-` shift it.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    start: Tile<I32>,
    length: i32,
}

/// `length` consecutive indices from `start`.
#[track_caller]
pub fn span(start: impl Operand<I32>, length: i32) -> Span {
    Span { start: scalar(start), length }
}

impl Span {
    /// Its first index.
    pub fn start(self) -> Tile<I32> {
        self.start
    }

    /// How many indices it has.
    pub fn length(self) -> i32 {
        self.length
    }

    /// Its indices, one in each row.
    #[track_caller]
    pub fn row_numbers(self) -> Tile<I32> {
        self.start + row_numbers(self.length)
    }

    /// Its indices, one in each column.
    #[track_caller]
    pub fn column_numbers(self) -> Tile<I32> {
        self.start + column_numbers(self.length)
    }
}

impl<Offset: Operand<I32>> Add<Offset> for Span {
    type Output = Span;
    #[track_caller]
    fn add(self, offset: Offset) -> Span {
        Span { start: self.start + offset, ..self }
    }
}

impl<Offset: Operand<I32>> Sub<Offset> for Span {
    type Output = Span;
    #[track_caller]
    fn sub(self, offset: Offset) -> Span {
        Span { start: self.start - offset, ..self }
    }
}

/// What a load reads at an index outside an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edge {
    /// Zero. This is the default.
    Zero,
    /// The nearest element.
    Clamp,
    /// The reflection that does not repeat the edge: index -1 reads element 1.
    Mirror,
}

impl Edge {
    /// `index` under this rule: `image.load((Edge::Mirror.at(y), Edge::Mirror.at(x), ..))`.
    #[track_caller]
    pub fn at(self, index: impl Into<Index>) -> Index {
        Index { edge: self, ..index.into() }
    }
}

#[derive(Clone, Copy, Debug)]
enum Length {
    /// Each element's index is `start` alone.
    Point,
    Span(i32),
    WholeAxis,
}

/// The index on one axis. It is made from a number, a tile of numbers, a [`Span`], a range such as
/// `0..4`, or `..` for a whole axis of constant extent.
#[derive(Clone, Copy, Debug)]
pub struct Index {
    start: Tile<I32>,
    length: Length,
    edge: Edge,
}

macro_rules! indices_from {
    ($($name:ident: $source:ty => $start:expr, $length:expr;)*) => {$(
        impl From<$source> for Index {
            #[track_caller]
            fn from($name: $source) -> Index {
                Index { start: scalar($start), length: $length, edge: Edge::Zero }
            }
        }
    )*};
}

indices_from! {
    number: i32 => number, Length::Point;
    tile: Tile<I32> => tile, Length::Point;
    // Any index beyond these is outside every axis.
    tile: Tile<I64> => tile.clamp(-LARGEST_EXTENT, LARGEST_EXTENT).to::<I32>(), Length::Point;
    span: Span => span.start, Length::Span(span.length);
    range: Range<i32> => range.start, Length::Span(range.end.saturating_sub(range.start));
    range: RangeTo<i32> => 0, Length::Span(range.end);
    _all: RangeFull => 0, Length::WholeAxis;
}

/// One [`Index`] for each axis: a tuple, an array or a `Vec`, or a lone index for one axis.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of indices",
    note = "write a tuple such as `(rows, ..)`, of spans, ranges, `i32` and `Tile<I32>`"
)]
pub trait Indices: IntoList {}

mod sealed {
    pub trait IntoList {
        #[track_caller]
        fn into_list(self) -> Vec<super::Index>;
    }
}
use sealed::IntoList;

impl<T: Into<Index>> Indices for T {}
impl<T: Into<Index>> IntoList for T {
    fn into_list(self) -> Vec<Index> {
        vec![self.into()]
    }
}

impl<T: Into<Index>> Indices for Vec<T> {}
impl<T: Into<Index>> IntoList for Vec<T> {
    fn into_list(self) -> Vec<Index> {
        // A closure would lose the caller's place.
        let mut list = Vec::new();
        for index in self {
            list.push(index.into());
        }
        list
    }
}

impl<T: Into<Index>, const N: usize> Indices for [T; N] {}
impl<T: Into<Index>, const N: usize> IntoList for [T; N] {
    fn into_list(self) -> Vec<Index> {
        Vec::from(self).into_list()
    }
}

macro_rules! index_tuples {
    ($(($($name:ident $field:tt),*))*) => {$(
        impl<$($name: Into<Index>),*> Indices for ($($name,)*) {}
        impl<$($name: Into<Index>),*> IntoList for ($($name,)*) {
            fn into_list(self) -> Vec<Index> {
                vec![$(self.$field.into()),*]
            }
        }
    )*};
}
index_tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5));

/// Whether a span can run along `axis`, beside indices of `shape`, and hold the `stored` tile.
fn fits(axis: Axis, length: i32, shape: [i32; 2], stored: [i32; 2]) -> bool {
    let mut whole = shape;
    whole[axis as usize] = length;
    [shape, stored].iter().all(|part| (0..2).all(|axis| [1, whole[axis]].contains(&part[axis])))
}

/// What is being indexed: its name in messages, and each extent that is constant.
pub(crate) struct Indexed {
    pub name: String,
    pub extents: Vec<Option<i32>>,
}

impl Indexed {
    /// The access that `indices` mean. `stored` is the shape of the tile that is written, if any.
    #[track_caller]
    pub fn access(
        &self,
        indices: &[Index],
        mask: Option<Tile<Bool>>,
        stored: [i32; 2],
    ) -> Option<Access> {
        let starts: Vec<_> =
            indices.iter().map(|index| index.start.value).collect::<Option<_>>()?;
        let lengths = self.lengths(indices)?;
        self.check_bounds(indices)?;
        let tiles = indices.iter().map(|index| index.start.shape()).chain(mask.map(Tile::shape));
        let mut shape = tiles.fold([1, 1], |a, b| [a[0].max(b[0]), a[1].max(b[1])]);
        let mut axes = match lengths.iter().flatten().collect::<Vec<_>>()[..] {
            [] => vec![],
            [&length] => {
                let usual =
                    if matches!(lengths.last(), Some(Some(_))) { Axis::Column } else { Axis::Row };
                let fitting = [usual, usual.other()]
                    .into_iter()
                    .find(|&axis| fits(axis, length, shape, stored));
                vec![fitting.unwrap_or(usual)]
            }
            [_, _] => vec![Axis::Column, Axis::Row],
            ref spans => {
                let found = format!("{} was given {} spans", self.name, spans.len());
                return refuse(found, "a tile has two axes: give the others single indices");
            }
        };
        let mut built = Vec::new();
        for ((index, start), length) in indices.iter().zip(starts).zip(lengths) {
            let along =
                length.and_then(|length| axes.pop().inspect(|&axis| shape[axis as usize] = length));
            let edge = match index.edge {
                Edge::Zero => tile::Edge::Zero,
                Edge::Clamp => tile::Edge::Clamp,
                Edge::Mirror => tile::Edge::Mirror,
            };
            built.push(tile::Index { start, along, edge });
        }
        let mask = match mask {
            Some(mask) => Some(mask.value?),
            None => None,
        };
        Some(Access { shape: checked_shape(shape)?, indices: built, mask })
    }

    /// Refuses a constant index that means no place at all.
    #[track_caller]
    pub fn check_bounds(&self, indices: &[Index]) -> Option<()> {
        for (axis, (index, &extent)) in indices.iter().zip(&self.extents).enumerate() {
            let length = match index.length {
                Length::Point => None,
                Length::Span(length) => Some(length),
                Length::WholeAxis => continue,
            };
            let Some(start) = index.start.integer().filter(|_| index.edge == Edge::Zero) else {
                continue;
            };
            let end = start + i64::from(length.unwrap_or(1));
            let is_past = extent.is_some_and(|extent| start >= extent.into());
            if start < end && (end <= 0 || is_past) {
                let found = match length {
                    Some(_) => format!("{start}..{end} lies outside axis {axis} of {}", self.name),
                    None => format!("axis {axis} of {} has no index {start}", self.name),
                };
                let allowed = extent.map(|extent| format!("its extent is {extent}"));
                return refuse(found, allowed.unwrap_or("its first index is 0".to_owned()));
            }
        }
        Some(())
    }

    #[track_caller]
    fn lengths(&self, indices: &[Index]) -> Option<Vec<Option<i32>>> {
        let (name, rank) = (&self.name, self.extents.len());
        if indices.len() != rank {
            let found = format!("{name} has {rank} axes, but was indexed on {}", indices.len());
            return refuse(found, "give one index for each axis");
        }
        let mut lengths = Vec::new();
        for (axis, (index, &extent)) in indices.iter().zip(&self.extents).enumerate() {
            lengths.push(match (index.length, extent) {
                (Length::Point, _) => None,
                (Length::Span(length), _) | (Length::WholeAxis, Some(length)) => Some(length),
                (Length::WholeAxis, None) => {
                    let found = format!("the extent of axis {axis} of {name} is a run-time value");
                    return refuse(found, "a tile's shape is fixed: index that axis with a span");
                }
            });
        }
        Some(lengths)
    }
}
