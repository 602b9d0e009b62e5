//! Proves that a launch writes every element of an output, so that its memory need not start as
//! zeros and can be shared.
//!
//! It knows one pattern: a store with no mask, outside any branch, whose index on each axis is zero,
//! or steps by at most the tile's extent with a workgroup coordinate or loop counter of its own.
//! Anything else counts as a partial write.

use std::collections::BTreeMap;
use tilekiln_ir::Element;
use tilekiln_ir::tile::{self, Access, Axis, Binary, Block, Op, SCALAR, Value};
use tilekiln_runtime::Sizes;

/// What varies over a launch.
#[derive(Clone, Copy, PartialEq)]
enum Counter {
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

struct Analysis<'a> {
    kernel: &'a tile::Kernel,
    sizes: &'a Sizes,
    tensor: u32,
    known: BTreeMap<Value, Known>,
}

/// Whether a launch at these sizes is certain to store all of the tensor of this number.
pub fn writes_whole(kernel: &tile::Kernel, sizes: &Sizes, tensor: usize) -> bool {
    let mut analysis = Analysis { kernel, sizes, tensor: tensor as u32, known: BTreeMap::new() };
    !sizes.grid.contains(&0) && analysis.block_covers(&kernel.body)
}

impl Analysis<'_> {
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
                let is_index = |ty| ty == tile::Type::new(Element::I32, SCALAR);
                if let [result] = inst.results[..]
                    && is_index(self.kernel.ty(result))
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
                let length = i64::from(match index.along {
                    None => 1,
                    Some(Axis::Row) => access.shape[0],
                    Some(Axis::Column) => access.shape[1],
                });
                let last_start = match self.known.get(&index.start) {
                    Some(Known::Constant(0)) => 0,
                    Some(&Known::Multiple { counter, count, step })
                        if (0..=length).contains(&step.into())
                            && is_new(&mut counters, counter) =>
                    {
                        i64::from(count - 1) * i64::from(step)
                    }
                    _ => return false,
                };
                index.along.is_none_or(|axis| is_new(&mut axes, axis))
                    && last_start + length >= extent.into()
            })
    }
}

fn is_new<T: PartialEq>(seen: &mut Vec<T>, item: T) -> bool {
    let is_new = !seen.contains(&item);
    seen.push(item);
    is_new
}

#[cfg(test)]
mod tests {
    use tilekiln_dsl::*;

    #[kernel]
    fn stores(#[constant] way: &'static str, #[shape(m, n)] out: &mut Tensor<F32>) {
        let (rows, ones) = (grid(tiles(m - i32::from(way == "short"), 8)), full([8, 4], 1.0));
        for columns in tiles(n, 4) {
            match way {
                "shifted" => out.store((rows + 1, columns), ones),
                "gaps" => out.store((span(rows.start() * 2, 8), columns), ones),
                "diagonal" => out.store((rows, span(rows.start(), 8)), full([8, 8], 1.0)),
                "one_strip" => out.store((rows, 0..4), ones),
                "masked" => out.store_where((rows, columns), ones, m.gt(100)),
                "branch" => when(m.gt(100), || out.store((rows, columns), ones)),
                _ => out.store((rows, columns), ones),
            }
        }
    }

    #[test]
    fn only_stores_that_tile_the_whole_output_count() {
        let is_whole = |way| {
            let kernel = stores(way).build().unwrap();
            let scalars = [("m".into(), 17.0), ("n".into(), 10.0)].into();
            let sizes = tilekiln_runtime::Sizes::new(&kernel.signature, &scalars).unwrap();
            super::writes_whole(&kernel, &sizes, 0)
        };
        assert!(is_whole("plain"));
        for way in ["short", "shifted", "gaps", "diagonal", "one_strip", "masked", "branch"] {
            assert!(!is_whole(way), "{way}");
        }
    }
}
