//! Follows a few sample elements through views and index arithmetic, to the places in a weight that
//! they stand for. Whatever is only known at run time counts as 0.

use super::uses::Walker;
use tilekiln_ir::Element;
use tilekiln_ir::layout::{Input, Layout};
use tilekiln_ir::tile::{Access, Binary, Op, Shape, Value};

/// The most operations that are followed for one load's indices.
const MOST_OPERATIONS: u32 = 256;

/// A row and a column.
type Point = [i64; 2];

/// Samples of the elements that a subgroup reads together.
#[derive(Clone)]
pub(super) struct Points {
    /// The first lane's, in order.
    pub own: Vec<Point>,
    /// For each bit of a lane's number, the first element of the lane that has only that bit.
    pub lanes: Vec<Point>,
}

impl Points {
    /// Of so many fragments along each axis, `period` apart.
    pub fn new(fragment: &Layout, counts: [u32; 2], period: Shape) -> Points {
        let corners = (0..counts[0]).flat_map(|row| {
            (0..counts[1]).map(move |column| [row * period[0], column * period[1]])
        });
        let own = corners.flat_map(|corner| {
            (0..fragment.components())
                .map(move |it| [0, 1].map(|i| i64::from(corner[i] + fragment.element(0, it)[i])))
        });
        // No more than the first few fill a vector.
        Points {
            own: own.take(64).collect(),
            lanes: fragment.bases(Input::Lane).iter().map(|it| it.map(i64::from)).collect(),
        }
    }

    fn all(&self) -> impl Iterator<Item = Point> {
        self.own.iter().chain(&self.lanes).copied()
    }

    pub fn map(&self, mut change: impl FnMut(Point) -> Point) -> Points {
        let own = self.own.iter().copied().map(&mut change).collect();
        Points { own, lanes: self.lanes.iter().copied().map(change).collect() }
    }

    /// In a tile that is repeated along its axes of extent 1.
    pub fn within(&self, shape: Shape) -> Points {
        self.map(|point| [0, 1].map(|i| if shape[i] == 1 { 0 } else { point[i] }))
    }

    /// The tile that a view shows, and these points in it.
    pub fn through(&self, view: &Op, shape_of: impl Fn(Value) -> Shape) -> Option<(Value, Points)> {
        let (tile, points) = match *view {
            Op::Broadcast(tile, _) => (tile, self.clone()),
            Op::Transpose(tile) => (tile, self.map(|[row, column]| [column, row])),
            Op::Slice { tile, start, .. } => {
                (tile, self.map(|at| [0, 1].map(|i| at[i] + i64::from(start[i]))))
            }
            Op::Reshape(tile, [_, columns]) => {
                let (from, to) = (i64::from(columns), i64::from(shape_of(tile)[1]));
                (
                    tile,
                    self.map(|[row, column]| {
                        [(row * from + column) / to, (row * from + column) % to]
                    }),
                )
            }
            _ => return None,
        };
        Some((tile, points.within(shape_of(tile))))
    }
}

/// The places that an access's points have on the last two axes of its source.
pub(super) fn weight_indices(walker: &Walker<'_>, access: &Access, points: &Points) -> Points {
    let (mut axes, mut fuel) = ([vec![], vec![]], MOST_OPERATIONS);
    for (places, index) in axes.iter_mut().rev().zip(access.indices.iter().rev()) {
        let starts = integers(walker, index.start, points, &mut fuel).unwrap_or_default();
        let place = |(number, point): (usize, Point)| {
            starts.get(number).unwrap_or(&0) + index.along.map_or(0, |axis| point[axis as usize])
        };
        *places = points.all().enumerate().map(place).collect();
    }
    let mut numbers = 0..;
    points.map(|_| {
        numbers
            .next()
            .map_or([0; 2], |number| axes.each_ref().map(|it| it.get(number).copied().unwrap_or(0)))
    })
}

/// An `i32` tile's elements, if it is the kind of sum in which neighbours are found later.
fn integers(
    walker: &Walker<'_>,
    value: Value,
    points: &Points,
    fuel: &mut u32,
) -> Option<Vec<i64>> {
    *fuel = fuel.checked_sub(1)?;
    let (ty, op) = (walker.kernel.ty(value), walker.op(value));
    let points = points.within(ty.shape);
    if let Some((tile, points)) = op.and_then(|op| points.through(op, |it| walker.kernel.shape(it)))
    {
        return integers(walker, tile, &points, fuel);
    }
    let numbers = match op {
        Some(&Op::Constant(Element::I32, bits)) => {
            Some(points.all().map(|_| i64::from(bits as i32)).collect())
        }
        Some(&Op::Iota(axis, _)) => Some(points.all().map(|point| point[axis as usize]).collect()),
        Some(&Op::Binary(function, a, b)) if ty.element == Element::I32 => {
            let (x, y) = (integers(walker, a, &points, fuel)?, integers(walker, b, &points, fuel)?);
            x.into_iter()
                .zip(y)
                .map(|(x, y)| apply(function, x as i32, y as i32).map(i64::from))
                .collect()
        }
        _ => None,
    };
    numbers.or_else(|| (ty.shape == [1, 1]).then(|| points.all().map(|_| 0).collect()))
}

fn apply(function: Binary, a: i32, b: i32) -> Option<i32> {
    let is_field = |size: i32| (size as u32).is_power_of_two();
    match function {
        Binary::Add => a.checked_add(b),
        Binary::Sub => a.checked_sub(b),
        Binary::Mul => a.checked_mul(b),
        Binary::Shl => a.checked_shl(b as u32),
        Binary::Shr => a.checked_shr(b as u32),
        Binary::And if is_field(b.wrapping_add(1)) => Some(a & b),
        Binary::Div if is_field(b) => a.checked_div(b),
        Binary::Rem if is_field(b) => a.checked_rem(b),
        _ => None,
    }
}
