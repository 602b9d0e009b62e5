//! Lays out shared memory by liveness, and estimates the registers that tiles need.

use super::{Buffer, Choices, Early, Form, Home, Plan};
use crate::graph::Graph;
use crate::layout::{Product, carrier, in_arrays, in_memory};
use std::cmp::Reverse;
use tilekiln_ir::lane::{Role, Scalar};
use tilekiln_ir::tile::{self, Axis, Op};

impl Buffer {
    /// A buffer for a tile, perhaps one that a product reads with this axis as K.
    pub(super) fn new(
        value: tile::Value,
        ty: tile::Type,
        operand: Option<(&Product, Axis)>,
        choices: &Choices,
    ) -> Buffer {
        // Without matrix units a product takes f32, and every lane would widen every element.
        let widest = choices.target.matrix_steps.is_empty().then_some(Scalar::F32);
        let wider = widest.into_iter().chain([carrier(choices.target, ty.element)]);
        let most_bytes = choices.narrowed.get(&value).copied().unwrap_or(4);
        let mut wider = wider.filter(|scalar| operand.is_some() && scalar.bytes() <= most_bytes);
        let scalar = wider.next().unwrap_or(in_memory(ty.element));
        let (contiguous, k_order) = match operand {
            Some((product, k)) if product.opaque && product.exchanged => (k, &[][..]),
            Some((product, k)) if product.step.is_some() && !product.opaque => {
                let transposes = choices.target.shared_row_loads && scalar.bytes() == 2;
                let in_order = product.k_order.is_sorted();
                if transposes && in_order {
                    (Axis::Column, &[][..])
                } else {
                    (k, &product.k_order[..])
                }
            }
            _ => (Axis::Column, &[][..]),
        };
        let mut places: Vec<u32> = (0..k_order.len() as u32).collect();
        places.sort_by_key(|&place| k_order[place as usize]);
        let [lines, length] = [contiguous.other(), contiguous].map(|axis| ty.shape[axis as usize]);
        let line_bytes = length.next_multiple_of(1 << places.len()) * scalar.bytes();
        // With an odd number of 16-byte units in a line, eight lines cover all banks.
        let stride_bytes = match line_bytes.div_ceil(16) {
            1 => line_bytes.next_power_of_two(),
            units if choices.tight => 16 * units,
            units => 16 * (units | 1),
        };
        let bytes = (lines * stride_bytes).next_multiple_of(16);
        Buffer {
            scalar,
            contiguous,
            places,
            stride_bytes,
            bytes,
            offset_bytes: 0,
            is_doubled: false,
        }
    }
}

/// The first and last place, in the order of nests, at which a home is in use.
type Life = [usize; 2];

pub(super) fn assign(graph: &Graph<'_>, plan: &mut Plan<'_>) {
    let (order, loops) = plan.body.flatten();
    let mut lives: Vec<Life> = vec![[usize::MAX, 0]; plan.homes.len()];
    for (at, &nest) in order.iter().enumerate() {
        let nest = &plan.nests[nest];
        for home in nest.reads.iter().map(|read| read.home).chain(nest.fills()) {
            lives[home] = [lives[home][0].min(at), at];
        }
    }
    let mut waiting = vec![0; order.len()];
    for (at, nest) in order.iter().map(|&nest| &plan.nests[nest]).enumerate() {
        let (Some(early), Some(home)) = (nest.early, nest.fills()) else { continue };
        let Some(&[first, last]) =
            loops.iter().find(|[first, last]| (*first..=*last).contains(&at))
        else {
            continue;
        };
        match early {
            Early::Copied => lives[home] = [first - 1, last],
            Early::Fetched => {
                let [rows, columns] = nest.distribution.slots(nest.shape);
                let element = graph.kernel.ty(plan.homes[home].value).element;
                let is_staged = plan.choices.staged.contains(&plan.homes[home].value);
                let scalar = if is_staged {
                    carrier(plan.choices.target, element)
                } else {
                    in_memory(element)
                };
                let words = (nest.distribution.fragment.components() * scalar.bytes()).div_ceil(4);
                waiting[first..=last].iter_mut().for_each(|held| *held += rows * columns * words);
            }
        }
    }
    // What a loop reads from before it must last for all its iterations.
    for [first, last] in loops {
        let entering = lives.iter_mut().filter(|life| life[0] < first && life[1] >= first);
        entering.for_each(|life| life[1] = life[1].max(last));
    }
    allocate(plan, &lives);
    estimate_registers(graph, plan, &order, &lives, &waiting);
}

/// Gives each buffer, largest first, the lowest place that is free for all its life.
fn allocate(plan: &mut Plan<'_>, lives: &[Life]) {
    let opaque = plan.products.values().filter(|product| product.opaque);
    let fragments =
        opaque.flat_map(|p| [Role::A, Role::B, Role::Accumulator].map(|role| p.ty(role).bytes()));
    plan.scratch_bytes = fragments.max().unwrap_or(0);
    let start = plan.scratch_bytes * plan.choices.subgroups;
    plan.shared_bytes = start;

    let mut homes: Vec<usize> =
        (0..lives.len()).filter(|&home| plan.buffer(home).is_some()).collect();
    homes.sort_by_key(|&home| Reverse(plan.buffer(home).map(|buffer| buffer.bytes)));
    let mut placed: Vec<(u32, u32, Life)> = Vec::new();
    for home in homes {
        let Form::Shared(buffer) = &mut plan.homes[home].form else { continue };
        let (life, mut offset) = (lives[home], start);
        for &(from, to, other) in &placed {
            if other[0] <= life[1] && life[0] <= other[1] && from < offset + buffer.bytes {
                offset = offset.max(to);
            }
        }
        buffer.offset_bytes = offset;
        placed.push((offset, offset + buffer.bytes, life));
        placed.sort_unstable();
        plan.shared_bytes = plan.shared_bytes.max(offset + buffer.bytes);
    }
}

/// The 32-bit registers that a home takes in each lane.
pub fn registers(graph: &Graph<'_>, choices: &Choices, home: &Home) -> u32 {
    let ty = graph.kernel.ty(home.value);
    let [rows, columns] = home.distribution.slots(ty.shape);
    let components = home.distribution.fragment_of(ty.shape).components();
    let bytes = match &home.form {
        Form::Registers => columns * components * in_arrays(choices.target, ty.element).bytes(),
        Form::Accumulators(ty) => {
            columns * home.distribution.fragment.components() * ty.scalar().bytes()
        }
        Form::Operands(product) => {
            ty.shape[1].div_ceil(product.depth()) * product.a.components() * product.operand.bytes()
        }
        Form::Shared(_) => 0,
    };
    rows * bytes.div_ceil(4)
}

/// `waiting` has, for each place, the registers that hold the loads of a later iteration.
fn estimate_registers(
    graph: &Graph<'_>,
    plan: &mut Plan<'_>,
    order: &[usize],
    lives: &[Life],
    waiting: &[u32],
) {
    let sizes: Vec<u32> =
        plan.homes.iter().map(|home| registers(graph, &plan.choices, home)).collect();
    let live = |at: usize| {
        (0..lives.len()).filter(move |&home| lives[home][0] <= at && at <= lives[home][1])
    };
    let pressure = |at: usize| {
        let nest = &plan.nests[order[at]];
        let total = |of: &dyn Fn(Life) -> bool| {
            live(at).filter(|&h| of(lives[h])).map(|h| sizes[h]).sum::<u32>()
        };
        // Element by element, what a nest makes takes the place of what it uses up.
        let reused =
            if nest.multiplies { 0 } else { total(&|l| l[0] == at).min(total(&|l| l[1] == at)) };
        let [rows, _] = nest.distribution.slots(nest.shape);
        total(&|_| true) - reused
            + waiting[at]
            + if nest.windows.is_empty() { 0 } else { 16 * rows.min(4) }
    };
    let Some(peak) = (0..order.len()).max_by_key(|&at| pressure(at)) else { return };
    let can_demote = |&home: &usize| {
        let Home { value, ref form, is_variable, .. } = plan.homes[home];
        let is_plain = matches!(form, Form::Registers | Form::Operands(_)) && !is_variable;
        let is_reduction = matches!(graph.op(value), Some(Op::Reduce(..)));
        is_plain && !is_reduction && !plan.choices.demoted.contains(&value)
    };
    let heaviest = live(peak)
        .filter(can_demote)
        .max_by_key(|&home| (sizes[home], lives[home][1] - lives[home][0]));
    (plan.registers, plan.heaviest) = (pressure(peak), heaviest.map(|home| plan.homes[home].value));
}
