//! Spends the room that a plan leaves on prefetching, and on staging weights.

use super::plan::{Plan, Result};
use super::{SHARED_BYTES_PER_SUBGROUP, SPARE_REGISTERS};
use crate::analysis::graph::Graph;
use crate::passes::pipeline::{prefetchable, streamed_weights};
use tilekiln_ir::layout::Input;
use tilekiln_ir::placed::{Placement, Sink, Space};
use tilekiln_ir::tile::{Axis, Op, SCALAR, Source, Value};
use tilekiln_ir::{Numerics, Schedule};

/// Weights that this many subgroups read alike go through shared memory.
const MANY_READERS: u32 = 4;
/// Each try makes a new plan, so a kernel with more loops than this gets no more tries.
const MOST_TRIES: usize = 16;
/// With so few registers in a lane, a compute unit holds so many subgroups.
const LIGHT_REGISTERS: u32 = 128;
const LIGHT_SUBGROUPS: u32 = 16;

/// The plan with as many loads prefetched, and weights staged, as registers and memory allow.
pub(super) fn overlapped(mut plan: Plan, schedule: &Schedule) -> Result<Plan> {
    let (target, subgroups) = (plan.target(), plan.choices.policy.subgroups);
    let room = target.modest_shared_bytes.min(2 * SHARED_BYTES_PER_SUBGROUP * subgroups);
    let (bytes, registers) = (room.max(plan.shared_bytes), plan.registers());
    let attempt = |plan: &mut Plan, staged: Option<Value>, prefetched: &[Value]| -> Result<bool> {
        let mut choices = plan.choices.clone();
        staged.iter().for_each(|it| {
            choices.notes[it.index()].placement = Some(Placement::Spilled(Space::Shared))
        });
        prefetched.iter().for_each(|it| choices.notes[it.index()].prefetch = true);
        let other = Plan::new(choices)?;
        // Staging gains less than prefetching a tensor does, so it must leave some to spare.
        let budget = target.tile_registers - staged.map_or(0, |_| SPARE_REGISTERS);
        let fits = other.shared_bytes <= bytes && other.registers() <= registers.max(budget);
        if fits {
            *plan = other;
        }
        Ok(fits)
    };
    let prefetches = schedule.prefetch.unwrap_or(true);
    for loads in prefetchable(&plan.placed)
        .into_iter()
        .filter(|it| prefetches && !it.is_empty())
        .take(MOST_TRIES)
    {
        attempt(&mut plan, None, &loads.iter().map(|it| it.0).collect::<Vec<_>>())?;
    }
    // Staging costs little where memory is copied past the registers. `exact` has more need of
    // the room, since its longer arithmetic wants more workgroups on a compute unit.
    let usual = if plan.choices.numerics == Numerics::Exact {
        Some(false)
    } else {
        target.async_copies.then_some(true)
    };
    let stages = schedule.stage_weights.or(usual);
    let readers = if stages == Some(true) { 2 } else { MANY_READERS };
    for weight in
        stageable(&plan, readers).into_iter().filter(|_| stages != Some(false)).take(MOST_TRIES)
    {
        let is_prefetched = prefetches && attempt(&mut plan, Some(weight), &[weight])?;
        if !is_prefetched && stages == Some(true) {
            attempt(&mut plan, Some(weight), &[])?;
        }
    }
    for weights in streamed_weights(&plan.placed)
        .into_iter()
        .filter(|it| prefetches && !it.is_empty())
        .take(MOST_TRIES)
    {
        attempt(&mut plan, None, &weights)?;
    }
    // Left to guess, `ptxas` spills a little to fit one more workgroup. A kernel that hides its own
    // waits has less need of that, unless its tiles leave room.
    if plan.placed.regions().iter().any(|region| matches!(region.sink, Sink::Copy(..))) {
        let many = (LIGHT_SUBGROUPS / subgroups).max(1);
        let is_light = plan.registers() + SPARE_REGISTERS <= LIGHT_REGISTERS
            && many * (plan.shared_bytes + target.gpu.reserved_bytes) <= target.gpu.shared_bytes
            && plan.shared_bytes > SHARED_BYTES_PER_SUBGROUP / 2 * subgroups;
        plan.choices.policy.resident = Some(if is_light { many } else { 1 });
    }
    Ok(plan)
}

/// The loads of weights that a loop moves, and that at least `readers` subgroups make alike as the
/// B of a GEMM.
fn stageable(plan: &Plan, readers: u32) -> Vec<Value> {
    let (kernel, graph, mut weights) = (&plan.choices, Graph::new(&plan.choices.tile), Vec::new());
    kernel.tile.body.walk(&mut |inst| {
        let Op::Gemm { b, .. } = inst.op else { return };
        let (Some(Op::Load(Source::Weight(_), access)), notes) =
            (graph.op(b), kernel.notes(inst.results[0]))
        else {
            return;
        };
        let is_plain = access.operands().all(|operand| graph.shape(operand) == SCALAR);
        let is_whole = access.shape.iter().all(|extent| extent.is_multiple_of(32));
        let alike = notes
            .layout
            .zip(notes.mma.as_ref())
            .map(|(it, mma)| it.parts(Input::Subgroup, Axis::Row) / mma.split_k);
        if is_plain
            && is_whole
            && alike >= Some(readers)
            && graph.uses(b) == 1
            && graph.follows_counter(b)
        {
            weights.push(b);
        }
    });
    weights
}
