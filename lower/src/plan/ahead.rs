//! Finds the loads that a loop can make an iteration early, so that its products hide their wait.

use super::{Action, Body, Early, Form, Nest, Plan, Step};
use crate::graph::Graph;
use crate::layout::in_memory;
use tilekiln_ir::tile::{Axis, Op, SCALAR, Source, Value};

/// Moves the nests that `Choices::early` names to the start of their loops.
pub(super) fn arrange(graph: &Graph<'_>, plan: &mut Plan<'_>) {
    let mut body = std::mem::take(&mut plan.body);
    arrange_body(graph, plan, &mut body, false);
    plan.body = body;
}

fn arrange_body(graph: &Graph<'_>, plan: &mut Plan<'_>, body: &mut Body, is_loop: bool) {
    for step in &mut body.steps {
        match step {
            Step::Nest(nest) if is_loop => mark(graph, plan, *nest),
            Step::Nest(_) => {}
            Step::Loop { body, .. } => arrange_body(graph, plan, body, true),
            Step::Branch { sides, .. } => {
                sides.iter_mut().for_each(|side| arrange_body(graph, plan, side, false));
            }
        }
    }
    let is_early =
        |step: &Step| matches!(*step, Step::Nest(nest) if plan.nests[nest].early.is_some());
    body.steps.sort_by_key(|step| !is_early(step));
}

fn mark(graph: &Graph<'_>, plan: &mut Plan<'_>, number: usize) {
    let Some((value, home)) = staging(graph, plan, &plan.nests[number]) else { return };
    let Form::Shared(buffer) = &mut plan.homes[home].form else { return };
    if !plan.choices.early.contains(&value) {
        return;
    }
    // Weights are packed as their buffer holds them.
    let is_as_stored = plan.choices.staged.contains(&value)
        || buffer.scalar == in_memory(graph.kernel.ty(value).element)
            && buffer.contiguous == Axis::Column
            && buffer.places.is_sorted();
    buffer.is_doubled = is_as_stored && plan.choices.target.async_copies;
    buffer.bytes <<= u32::from(buffer.is_doubled);
    plan.nests[number].early = Some(if buffer.is_doubled { Early::Copied } else { Early::Fetched });
}

/// The load with which a nest fills shared memory, and that home, if its addresses follow from
/// the loops' counters alone and nothing writes there.
fn staging(graph: &Graph<'_>, plan: &Plan<'_>, nest: &Nest<'_>) -> Option<(Value, usize)> {
    let Action::Fill(value, home) = nest.action else { return None };
    let is_constant = match *graph.op(value)? {
        Op::Load(Source::Tensor(number), _) => {
            !graph.kernel.signature.tensors[number as usize].writable
        }
        Op::Load(Source::Weight(_), _) => true,
        _ => false,
    };
    let is_alone = nest.reads.is_empty() && nest.loads.len() <= 1;
    (is_constant && is_alone && plan.buffer(home).is_some()).then_some((value, home))
}

impl Body {
    /// The nests that lie directly in each loop with a product.
    fn loops(&self, plan: &Plan<'_>, found: &mut Vec<Vec<usize>>) {
        for step in &self.steps {
            match step {
                Step::Nest(_) => {}
                Step::Loop { body, .. } => {
                    body.loops(plan, found);
                    let own = body.steps.iter().filter_map(|step| match *step {
                        Step::Nest(nest) => Some(nest),
                        _ => None,
                    });
                    let nests: Vec<usize> = own.chain(body.yields.iter().copied()).collect();
                    if nests.iter().any(|&nest| plan.nests[nest].multiplies) {
                        found.push(nests);
                    }
                }
                Step::Branch { sides, .. } => sides.iter().for_each(|side| side.loops(plan, found)),
            }
        }
    }
}

impl Plan<'_> {
    /// For each loop with a product, the loads that it could make early.
    pub fn possibly_early(&self, graph: &Graph<'_>) -> Vec<Vec<Value>> {
        let mut loops = Vec::new();
        self.body.loops(self, &mut loops);
        let load = |nest: usize| Some(staging(graph, self, &self.nests[nest])?.0);
        loops.into_iter().map(|nests| nests.into_iter().filter_map(load).collect()).collect()
    }
}

/// The loads of weights that a loop moves, and that at least `readers` subgroups make alike as the
/// B of a product.
pub fn stageable_weights(graph: &Graph<'_>, plan: &Plan<'_>, readers: u32) -> Vec<Value> {
    let mut weights = Vec::new();
    graph.kernel.body.walk(&mut |inst| {
        let Op::Gemm { b, .. } = inst.op else { return };
        let Some(Op::Load(Source::Weight(_), access)) = graph.op(b) else { return };
        let is_plain = access.operands().all(|operand| graph.shape(operand) == SCALAR);
        let is_whole = access.shape.iter().all(|extent| extent.is_multiple_of(32));
        let is_shared = plan.row_splits.get(&inst.results[0]).is_some_and(|&rows| rows >= readers);
        if is_plain && is_whole && is_shared && graph.uses(b) == 1 && graph.follows_counter(b) {
            weights.push(b);
        }
    });
    weights
}
