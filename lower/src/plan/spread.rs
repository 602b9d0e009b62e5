//! Chooses each tile's distribution. Tiles that meet element by element, or row by row, form a
//! class and get the same one, so that they meet in registers.

use super::{Buffer, Choices};
use crate::graph::{Graph, is_elementwise};
use crate::layout::{Distribution, coalesced, product_fragment, row_per_lane};
use tilekiln_ir::storage::Bit;
use tilekiln_ir::target::FragmentLayout;
use tilekiln_ir::tile::{Axis, Inst, Op, Shape, Source, Value};

/// Rows up to this long are not worth spreading over lanes.
const SHORT_ROW: u32 = 16;

#[derive(Clone, Default)]
struct Class {
    /// The shapes of its products.
    products: Vec<Shape>,
    /// Whether a subgroup must hold whole rows.
    whole_rows: bool,
    /// The first columns of its slices, or-ed together.
    cuts: u32,
    /// The most rows, and the most columns, of its tiles.
    extents: Shape,
}

struct Classes<'g, 'a> {
    graph: &'g Graph<'a>,
    parents: Vec<usize>,
    facts: Vec<Class>,
    /// The fewest rows with which a product is chained to the one before it.
    chained_rows: u32,
}

/// The distribution of each value, by number.
pub(super) fn distribute(graph: &Graph<'_>, choices: &Choices) -> Vec<Distribution> {
    let values = &graph.kernel.values;
    let facts = values.iter().map(|info| Class { extents: info.ty.shape, ..Class::default() });
    // In whole rows, a flatter product would leave three quarters of the subgroups idle.
    let flat = product_fragment(choices.target).shape()[0] * (choices.subgroups / 4);
    let chained_rows = match choices.chains {
        true if choices.target.rolled => 0,
        true => flat + 1,
        false => u32::MAX,
    };
    let mut classes = Classes {
        graph,
        parents: (0..values.len()).collect(),
        facts: facts.collect(),
        chained_rows,
    };
    graph.kernel.body.walk(&mut |inst| classes.relate(inst));
    (0..values.len()).map(|value| choose(&classes.facts[classes.root(value)], choices)).collect()
}

impl Classes<'_, '_> {
    fn root(&self, mut value: usize) -> usize {
        while self.parents[value] != value {
            value = self.parents[value];
        }
        value
    }

    fn class(&mut self, value: Value) -> &mut Class {
        let root = self.root(value.index());
        &mut self.facts[root]
    }

    /// Puts two values in one class, if they have a long axis in common.
    fn join(&mut self, a: Value, b: Value) {
        let (x, y) = (self.graph.shape(a), self.graph.shape(b));
        let (first, second) = (self.root(a.index()), self.root(b.index()));
        let meet = (0..2).any(|axis| x[axis] > 1 && y[axis] > 1);
        if meet && first != second && !self.graph.is_light(a) && !self.graph.is_light(b) {
            let (kept, merged) = (first.min(second), first.max(second));
            self.parents[merged] = kept;
            let merged = std::mem::take(&mut self.facts[merged]);
            let class = &mut self.facts[kept];
            class.products.extend(merged.products);
            class.whole_rows |= merged.whole_rows;
            class.cuts |= merged.cuts;
            class.extents = [0, 1].map(|axis| class.extents[axis].max(merged.extents[axis]));
        }
    }

    fn join_all(&mut self, a: &[Value], b: &[Value]) {
        a.iter().zip(b).for_each(|(&a, &b)| self.join(a, b));
    }

    fn relate(&mut self, inst: &Inst) {
        let Some(&result) = inst.results.first() else { return };
        let operands = match &inst.op {
            &Op::Gemm { a, c, .. } => {
                let shape = self.graph.shape(result);
                self.class(result).products.push(shape);
                let chained = shape[0] >= self.chained_rows
                    && !self.graph.is_light(a)
                    && !self.graph.is_fresh_load(a);
                self.class(result).whole_rows |= chained;
                if chained { vec![a, c] } else { vec![c] }
            }
            &Op::Reduce(_, tile, _) => {
                self.class(result).whole_rows = true;
                let extents = self.graph.shape(tile);
                self.class(result).extents =
                    [0, 1].map(|i| extents[i].max(self.class(result).extents[i]));
                vec![tile]
            }
            // A few columns of a wide tile are better off in a class of their own.
            &Op::Slice { tile, start, shape } => {
                let whole = shape[1] == self.graph.shape(tile)[1];
                if !whole && (start[1] | shape[1]) % SHORT_ROW != 0 {
                    return;
                }
                self.class(result).cuts |= start[1];
                vec![tile]
            }
            Op::For { initial, body, .. } => {
                [initial, &body.params[1..], &body.yields]
                    .iter()
                    .for_each(|v| self.join_all(&inst.results, v));
                return;
            }
            Op::If { then, otherwise, .. } => {
                [then, otherwise]
                    .iter()
                    .for_each(|side| self.join_all(&inst.results, &side.yields));
                return;
            }
            Op::Load(Source::Tile(_), access) => access.operands().collect(),
            op @ (Op::Load(..) | Op::Atomic(..) | Op::Broadcast(..) | Op::Concat(..)) => {
                op.operands()
            }
            op if is_elementwise(op) => op.operands(),
            _ => vec![],
        };
        operands.into_iter().for_each(|operand| self.join(result, operand));
    }
}

fn choose(class: &Class, choices: &Choices) -> Distribution {
    let (target, [rows, columns]) = (choices.target, class.extents);
    let can_shuffle = !target.matrix_steps.is_empty();
    let (fragment, shapes) = if !class.products.is_empty() {
        (product_fragment(target), &class.products[..])
    } else if columns <= SHORT_ROW && rows > columns || class.whole_rows && !can_shuffle {
        (row_per_lane(target, 2), std::slice::from_ref(&class.extents))
    } else {
        let run = [1, lane_share(class.extents, choices).clamp(2, 8)];
        (coalesced(target, class.extents, run), std::slice::from_ref(&class.extents))
    };
    // Without matrix units, a B that every lane of the workgroup reads alike is read only once.
    if class.whole_rows || !can_shuffle && !class.products.is_empty() {
        return Distribution { fragment, split: [choices.subgroups, 1] };
    }
    balanced(fragment, shapes, class.cuts, choices)
}

/// The elements of a tile that fall to each lane, as a power of two.
fn lane_share([rows, columns]: Shape, choices: &Choices) -> u32 {
    (rows * columns).div_ceil(choices.subgroups * choices.target.subgroup_lanes).next_power_of_two()
}

/// The split in which the busiest subgroup has least to do, counting its operands too. A slice
/// from any column in `cuts` stays in its lanes.
fn balanced(
    fragment: FragmentLayout,
    shapes: &[Shape],
    cuts: u32,
    choices: &Choices,
) -> Distribution {
    let ([height, width], subgroups) = (fragment.shape(), choices.subgroups);
    // A rolled loop fetches both operands for each fragment, however the tile is split.
    // Otherwise B is the dearer operand: it is often weights, which each subgroup reads for itself.
    let [a_cost, b_cost] = if choices.target.rolled { [0, 0] } else { [15, 17] };
    let splits = (0..=subgroups.ilog2()).map(|bits| [subgroups >> bits, 1 << bits]);
    let candidates = splits.map(|split| Distribution { fragment: fragment.clone(), split });
    let cost = |candidate: &Distribution| {
        let held = shapes.iter().map(|&shape| candidate.slots(shape));
        held.map(|[m, n]| (m * height, n * width))
            .map(|(m, n)| m * n + a_cost * m + b_cost * n)
            .sum::<u32>()
    };
    let keeps_slices =
        |it: &Distribution| it.split[1] == 1 || cuts.is_multiple_of(it.period(Axis::Column));
    candidates.filter(keeps_slices).min_by_key(cost).expect("there is at least one subgroup")
}

/// The distribution for a nest that only moves elements of so many bytes between memories, where
/// the destination's neighbours lie along `contiguous`.
pub(super) fn for_copy(
    shape: Shape,
    bytes: u32,
    contiguous: Axis,
    choices: &Choices,
) -> Distribution {
    let (share, widest) = (lane_share(shape, choices), 16 / bytes);
    let fit = |run: u32, extent: u32| run.min(widest).min(extent.next_power_of_two());
    let word = 4 / bytes;
    let run = if contiguous == Axis::Row {
        let columns = fit((share / word).max(word), shape[1]);
        [fit((share / columns).max(word), shape[0]), columns]
    } else {
        [1, fit(share.max(8 / bytes), shape[1])]
    };
    balanced(coalesced(choices.target, shape, run), &[shape], 0, choices)
}

/// The distribution in which each lane has 16 neighbouring bytes of a buffer of weights, in their
/// order there. The weights are then packed in that order too.
pub(super) fn for_weights(shape: Shape, buffer: &Buffer, choices: &Choices) -> Distribution {
    let along = buffer.contiguous;
    let mut in_line: Vec<u8> = (0..shape[along as usize].trailing_zeros().min(6) as u8).collect();
    in_line.sort_by_key(|&bit| buffer.places.get(usize::from(bit)).copied().unwrap_or(bit.into()));
    let lines = (0..).map(|bit| Bit(along.other(), bit));
    let mut bits = in_line.into_iter().map(|bit| Bit(along, bit)).chain(lines);
    let registers = bits.by_ref().take((16 / buffer.scalar.bytes()).ilog2() as usize).collect();
    let lanes = bits.take(choices.target.subgroup_lanes.ilog2() as usize).map(Some).collect();
    balanced(FragmentLayout { lanes, registers }, &[shape], 0, choices)
}
