//! Proves from a kernel's text that a launch stores every element of a tensor.
//!
//! It knows one pattern: a store with no mask, outside any branch, whose index on each axis is zero,
//! or steps by at most the tile's extent with a workgroup coordinate or loop counter of its own.

use crate::Sizes;
use std::collections::BTreeMap;

use tilekiln_ir::tile::{self, Access, Binary, Block, Index, Op, Value};

/// What varies over a launch.
#[derive(Clone, Copy, PartialEq)]
pub enum Counter {
    Workgroup(u32),
    Loop(Value),
}

/// An `i32` scalar.
#[derive(Clone, Copy)]
enum Known {
    Constant(i32),
    /// `step` times a counter that takes each of `count` values from zero.
    Multiple {
        counter: Counter,
        count: i32,
        step: i32,
    },
}

pub struct Analysis<'a> {
    kernel: &'a tile::Kernel,
    sizes: &'a Sizes,
    tensor: u32,
    known: BTreeMap<Value, Known>,
}

impl<'a> Analysis<'a> {
    pub fn new(kernel: &'a tile::Kernel, sizes: &'a Sizes, tensor: usize) -> Self {
        Analysis { kernel, sizes, tensor: tensor as u32, known: BTreeMap::new() }
    }

    /// Whether it is certain. The grid is not empty.
    pub fn writes_whole(&mut self) -> bool {
        self.block_covers(&self.kernel.body)
    }

    fn block_covers(&mut self, block: &Block) -> bool {
        block.insts.iter().any(|inst| match &inst.op {
            Op::Store(tensor, access, _) => *tensor == self.tensor && self.covers(access),
            Op::For { count, body, .. } => {
                let Some(&Known::Constant(count @ 1..)) = self.known.get(count) else {
                    return false;
                };
                let counter = Counter::Loop(body.params[0]);
                self.known.insert(body.params[0], Known::Multiple { counter, count, step: 1 });
                self.block_covers(body)
            }
            op => {
                if let [result] = inst.results[..]
                    && self.kernel.ty(result) == tile::Type::INDEX
                    && let Some(known) = self.evaluate(op)
                {
                    self.known.insert(result, known);
                }
                false
            }
        })
    }

    fn evaluate(&self, op: &Op) -> Option<Known> {
        use Known::{Constant, Multiple};
        Some(match *op {
            Op::Constant(_, bits) => Constant(bits as i32),
            Op::Argument(number) => Constant(self.sizes.scalar_bits[number as usize] as i32),
            Op::Workgroup(axis) => {
                let count = self.sizes.grid[axis as usize] as i32;
                Multiple { counter: Counter::Workgroup(axis), count, step: 1 }
            }
            Op::Binary(function, a, b) => {
                match (function, *self.known.get(&a)?, *self.known.get(&b)?) {
                    (Binary::Add, Constant(a), Constant(b)) => Constant(a.checked_add(b)?),
                    (Binary::Sub, Constant(a), Constant(b)) => Constant(a.checked_sub(b)?),
                    (Binary::Mul, Constant(a), Constant(b)) => Constant(a.checked_mul(b)?),
                    (Binary::Div, Constant(a), Constant(b)) => Constant(a.checked_div(b)?),
                    (Binary::Mul, Multiple { counter, count, step }, Constant(factor))
                    | (Binary::Mul, Constant(factor), Multiple { counter, count, step }) => {
                        Multiple { counter, count, step: step.checked_mul(factor)? }
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    fn covers(&self, access: &Access) -> bool {
        // Two indices that move together would reach only a diagonal.
        let (mut counters, mut axes) = (Vec::new(), Vec::new());
        let mut indices = access.indices.iter().zip(&self.sizes.extents[self.tensor as usize]);
        access.mask.is_none()
            && indices.all(|(index, &extent)| {
                self.spans(access, index, extent)
                    .is_some_and(|by| by.is_none_or(|it| is_new(&mut counters, it)))
                    && index.along.is_none_or(|axis| is_new(&mut axes, axis))
            })
    }

    /// If an index reaches every place of its axis, the counter by which it steps, if any. Call
    /// [`Analysis::writes_whole`] first.
    pub fn spans(&self, access: &Access, index: &Index, extent: u32) -> Option<Option<Counter>> {
        let length = i64::from(index.along.map_or(1, |axis| access.shape[axis as usize]));
        let (counter, last_start) = match *self.known.get(&index.start)? {
            Known::Constant(0) => (None, 0),
            Known::Multiple { counter, count, step } if (0..=length).contains(&step.into()) => {
                (Some(counter), i64::from(count - 1) * i64::from(step))
            }
            _ => return None,
        };
        (last_start + length >= extent.into()).then_some(counter)
    }
}

fn is_new<T: PartialEq>(seen: &mut Vec<T>, item: T) -> bool {
    let is_new = !seen.contains(&item);
    seen.push(item);
    is_new
}
