//! Which elements of a value a nest needs for each of its own.

use crate::layout::Distribution;
use tilekiln_ir::tile::{Axis, Op, Shape, Source, Value};

/// How one of a value's coordinates follows from the nest's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Along {
    /// It is the nest's own on this axis, plus so much.
    Offset(i32),
    /// It is a constant.
    Fixed,
    /// In some other way.
    Free,
}

/// How a value's coordinates follow from a nest's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    along: [Along; 2],
    /// Whether the value has the nest's shape, and is read in place.
    pub in_place: bool,
    /// The product that takes it as an operand, and its axis that is K.
    pub operand: Option<(Value, Axis)>,
}

impl Reach {
    pub const FREE: Reach = Reach { along: [Along::Free; 2], in_place: false, operand: None };

    /// Of a nest's own tile.
    pub fn identity(shape: Shape) -> Reach {
        let along = shape.map(|extent| if extent == 1 { Along::Fixed } else { Along::Offset(0) });
        Reach { along, in_place: true, operand: None }
    }

    /// With the columns in an order of the reader's own.
    pub fn in_any_column_order(self) -> Reach {
        Reach { along: [self.along[0], Along::Free], in_place: false, ..self }
    }

    pub fn is_free(self) -> bool {
        self.along.contains(&Along::Free)
    }

    /// Of an operand of shape `to`, which is repeated to the shape `from`.
    pub fn broadcast(mut self, from: Shape, to: Shape) -> Reach {
        self.in_place &= from == to;
        (0..2).filter(|&axis| to[axis] == 1).for_each(|axis| self.along[axis] = Along::Fixed);
        self
    }

    fn shifted(mut self, axis: Axis, by: i32) -> Reach {
        if let Along::Offset(offset) = &mut self.along[axis as usize] {
            *offset += by;
        }
        Reach { in_place: false, ..self }
    }

    /// Whether a nest finds the elements in its lanes' own registers.
    pub fn is_aligned(self, nest: &Distribution, home: &Distribution, shape: Shape) -> bool {
        Axis::BOTH.into_iter().all(|axis| match self.along[axis as usize] {
            _ if shape[axis as usize] == 1 => true,
            Along::Fixed => home.is_local(axis),
            Along::Offset(offset) => {
                home.agrees(nest, axis)
                    && (home.is_local(axis) || offset % home.period(axis) as i32 == 0)
            }
            Along::Free => false,
        })
    }

    /// The operands of `op`, whose result has this reach and `shape`, each with its own reach.
    pub fn through(
        self,
        op: &Op,
        shape: Shape,
        nest: &Distribution,
        shape_of: impl Fn(Value) -> Shape,
    ) -> Vec<(Value, Reach)> {
        let repeated =
            |value| (value, Reach { operand: None, ..self }.broadcast(shape, shape_of(value)));
        match *op {
            Op::Broadcast(tile, _) => vec![(tile, self.broadcast(shape, shape_of(tile)))],
            Op::Transpose(tile) => {
                let operand = self.operand.map(|(product, k)| (product, k.other()));
                vec![(tile, Reach { operand, ..Reach::FREE }.broadcast(shape, shape_of(tile)))]
            }
            Op::Reshape(tile, _) => vec![(tile, Reach::FREE)],
            Op::Slice { tile, start, .. } => {
                vec![(
                    tile,
                    self.shifted(Axis::Row, start[0] as i32).shifted(Axis::Column, start[1] as i32),
                )]
            }
            Op::Concat(axis, ref parts) => {
                let extents = parts.iter().map(|&part| shape_of(part)[axis as usize] as i32);
                let starts: Vec<i32> =
                    extents.scan(0, |end, n| Some(std::mem::replace(end, *end + n))).collect();
                // A part's registers are there only for slots that lie in it for every subgroup.
                let mut reach = self;
                let period = nest.period(axis) as i32;
                if !nest.is_local(axis) && starts.iter().any(|start| start % period != 0) {
                    reach.along[axis as usize] = Along::Free;
                }
                let reach = |(&part, start): (&Value, i32)| {
                    (part, reach.shifted(axis, -start).broadcast(shape, shape_of(part)))
                };
                parts.iter().zip(starts).map(reach).collect()
            }
            Op::Load(Source::Tile(tile), ref access) => {
                access.operands().map(repeated).chain([(tile, Reach::FREE)]).collect()
            }
            _ => op.operands().into_iter().map(repeated).collect(),
        }
    }
}
