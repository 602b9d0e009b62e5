//! Makes the choices that a schedule leaves open, by trying plans.

use super::graph::Graph;
use super::plan::{Choices, Plan, stageable_weights};
use tilekiln_ir::Schedule;
use tilekiln_ir::tile::{Op, Value};
use tilekiln_ir::{Diagnostic, Numerics, Target};

/// With more shared memory than this for each subgroup, a compute unit holds too few of them.
const SHARED_BYTES_PER_SUBGROUP: u32 = 8 * 1024;
/// A compute unit has this many matrix units, and a small grid gives it only one workgroup.
const MATRIX_UNITS: u32 = 4;
/// Weights that this many subgroups read alike go through shared memory.
const MANY_READERS: u32 = 4;
/// A plan that leaves fewer of its target's tile registers than this is apt to spill.
const SPARE_REGISTERS: u32 = 16;
/// Each try makes a new plan, so a kernel with more loops than this gets no more tries.
const MOST_TRIES: usize = 16;

/// The plan for a kernel. Products are chained in registers, unless that leaves too few of them,
/// or none feeds another and whole rows would give too few subgroups or unpadded buffers.
pub fn choose_plan<'a>(
    graph: &Graph<'a>,
    target: &'static Target,
    numerics: Numerics,
    schedule: &Schedule,
) -> Result<Plan<'a>, Diagnostic> {
    let all = (0..=target.most_subgroups.ilog2()).map(|bits| 1 << bits);
    let counts: Vec<u32> =
        all.filter(|&count| schedule.subgroups.is_none_or(|n| n == count)).collect();
    // Rolled loops keep whole rows in a subgroup either way.
    let useful = |chains: bool| independent_parts(graph, chains || target.rolled).min(MATRIX_UNITS);
    let within = |chains, shared_bytes| {
        let choices = counts.iter().map(|&n| Choices::new(target, numerics, n, chains));
        spread(graph, useful(chains), shared_bytes, choices)
    };
    // A kernel that takes more than is guaranteed runs only on some of the target's devices.
    let best = |chains| match within(chains, target.guaranteed_shared_bytes)? {
        plan if plan.shared_bytes <= target.guaranteed_shared_bytes => Some(plan),
        _ => within(chains, target.shared_bytes),
    };
    let Some(mut plan) = best(schedule.chain_products.unwrap_or(true)) else {
        let found = format!("the schedule asks for {} subgroups", schedule.subgroups.unwrap_or(0));
        let allowed =
            format!("{} takes a power of two up to {}", target.name, target.most_subgroups);
        return Err(Diagnostic::new(found).with_help(allowed));
    };
    if plan.shared_bytes > target.shared_bytes {
        return Err(too_large(graph, &plan));
    } else if target.rolled {
        return Ok(plan);
    }
    plan = lightened(graph, plan);
    let is_full = !plan.choices.demoted.is_empty()
        && plan.registers + SPARE_REGISTERS > target.tile_registers;
    let is_cramped = useful(false) > useful(true)
        && (plan.choices.tight || plan.choices.subgroups < useful(false));
    if let Some(loose) = ((is_full || is_cramped) && schedule.chain_products.is_none())
        .then(|| best(false))
        .flatten()
    {
        let loose = lightened(graph, loose);
        let room =
            target.modest_shared_bytes.max(plan.shared_bytes / 4 * 5).min(target.shared_bytes);
        if loose.shared_bytes <= room
            && !loose.choices.tight
            && loose.registers <= target.tile_registers
        {
            plan = loose;
        }
    }
    Ok(overlapped(graph, plan, schedule))
}

/// The fewest subgroups whose tiles fit in registers: each subgroup reads all of every B.
fn spread<'a>(
    graph: &Graph<'a>,
    useful: u32,
    shared_bytes: u32,
    choices: impl Iterator<Item = Choices>,
) -> Option<Plan<'a>> {
    let rank = |plan: &Plan<'_>| {
        let Choices { target, subgroups, .. } = plan.choices;
        let overflow = plan.shared_bytes.saturating_sub(shared_bytes);
        // Without products nothing is gained by holding much in a lane, and rolled loops hold
        // their tiles in memory, so there the lightest plan wins.
        let budget =
            if plan.products.is_empty() || target.rolled { 0 } else { target.tile_registers };
        let is_crowded = plan.shared_bytes > SHARED_BYTES_PER_SUBGROUP * subgroups;
        let is_slow = plan.products.is_empty() && lane_share(graph, &plan.choices) > 8;
        // Among plans that all have too few subgroups, the one with most is best.
        let wanted = match is_crowded || is_slow {
            true => u32::MAX,
            false if target.rolled => 0,
            false => useful,
        };
        (overflow, plan.registers.saturating_sub(budget), wanted.saturating_sub(subgroups))
    };
    choices.map(|choices| fitted(graph, choices, shared_bytes)).min_by_key(rank)
}

/// The plan with long-lived tiles moved to shared memory, until the rest fit the registers.
fn lightened<'a>(graph: &Graph<'a>, mut plan: Plan<'a>) -> Plan<'a> {
    let target = plan.choices.target;
    while let Some(value) = plan.heaviest.filter(|_| plan.registers > target.tile_registers) {
        let mut choices = plan.choices.clone();
        choices.demoted.insert(value);
        let lighter = fitted(graph, choices, target.shared_bytes);
        if lighter.shared_bytes > target.shared_bytes || lighter.registers >= plan.registers {
            break;
        }
        plan = lighter;
    }
    plan
}

/// Into how many parts of 32 columns every product splits at no cost: none is chained to another.
/// Without `chains`, an A that no product leads to is computed once, and shared by the parts.
fn independent_parts(graph: &Graph<'_>, chains: bool) -> u32 {
    let is_shared = |value| !chains && !graph.follows_product(value);
    let mut parts = None;
    graph.kernel.body.walk(&mut |inst| {
        let own = match inst.op {
            Op::Gemm { a, b, .. } if graph.is_fresh_load(a) || is_shared(a) => {
                graph.shape(b)[1] / 32
            }
            Op::Reduce(_, tile, _) if is_shared(tile) => return,
            Op::Gemm { .. } | Op::Reduce(..) => 1,
            _ => return,
        };
        parts = Some(parts.unwrap_or(own).min(own));
    });
    parts.unwrap_or(1)
}

/// The plan with as many loads made early, and weights staged, as registers and memory allow.
fn overlapped<'a>(graph: &Graph<'a>, mut plan: Plan<'a>, schedule: &Schedule) -> Plan<'a> {
    let Choices { target, numerics, subgroups, .. } = plan.choices;
    let room = target.modest_shared_bytes.min(2 * SHARED_BYTES_PER_SUBGROUP * subgroups);
    let (bytes, registers) = (room.max(plan.shared_bytes), plan.registers);
    let attempt = |plan: &mut Plan<'a>, staged: &[Value], early: &[Value]| {
        let mut choices = plan.choices.clone();
        choices.staged.extend(staged);
        choices.early.extend(early);
        let other = Plan::new(graph, choices);
        // Staging gains less than an early load of a tensor does, so it must leave some to spare.
        let budget = target.tile_registers - if staged.is_empty() { 0 } else { SPARE_REGISTERS };
        let fits = other.shared_bytes <= bytes && other.registers <= registers.max(budget);
        if fits {
            *plan = other;
        }
        fits
    };
    let prefetches = schedule.prefetch.unwrap_or(true);
    if prefetches {
        let loops = plan.possibly_early(graph).into_iter().filter(|loads| !loads.is_empty());
        loops.take(MOST_TRIES).for_each(|loads| _ = attempt(&mut plan, &[], &loads));
    }
    // Staging costs little where memory is copied past the registers. `exact` has more need of
    // the room, since its longer arithmetic wants more workgroups on a unit.
    let usual =
        if numerics == Numerics::Exact { Some(false) } else { target.async_copies.then_some(true) };
    let stages = schedule.stage_weights.or(usual);
    let readers = match stages {
        Some(false) => return plan,
        Some(true) => 2,
        None => MANY_READERS,
    };
    for weight in stageable_weights(graph, &plan, readers).into_iter().take(MOST_TRIES) {
        let is_early = prefetches && attempt(&mut plan, &[weight], &[weight]);
        if !is_early && stages == Some(true) {
            attempt(&mut plan, &[weight], &[]);
        }
    }
    plan
}

/// The elements of the largest tile that fall to each lane.
fn lane_share(graph: &Graph<'_>, choices: &Choices) -> u32 {
    let largest = graph.kernel.values.iter().map(|info| info.ty.shape[0] * info.ty.shape[1]).max();
    largest.unwrap_or(1) / (choices.subgroups * choices.target.subgroup_lanes)
}

/// A plan for these choices that saves as much shared memory as it must, to fit `shared_bytes`.
fn fitted<'a>(graph: &Graph<'a>, choices: Choices, shared_bytes: u32) -> Plan<'a> {
    let plan = Plan::new(graph, choices);
    if plan.shared_bytes <= shared_bytes {
        return plan;
    }
    let widened = plan
        .buffers()
        .filter(|&(value, buffer)| buffer.scalar.bytes() > graph.kernel.ty(value).element.bytes());
    let mut choices = plan.choices.clone();
    match widened.max_by_key(|(_, buffer)| buffer.bytes) {
        _ if !choices.tight => choices.tight = true,
        Some((value, buffer)) => _ = choices.narrowed.insert(value, buffer.scalar.bytes() / 2),
        None => return plan,
    }
    fitted(graph, choices, shared_bytes)
}

fn too_large(graph: &Graph<'_>, plan: &Plan<'_>) -> Diagnostic {
    let Target { name, shared_bytes: limit, .. } = plan.choices.target;
    let error = Diagnostic::new(format!(
        "the kernel needs {} bytes of shared memory, and {name} has {limit}",
        plan.shared_bytes
    ));
    let sizes = plan.buffers().map(|(value, buffer)| (buffer.bytes, value));
    let Some((bytes, value)) = sizes.max() else { return error };
    let error = error.with_help(format!(
        "this {} tile takes {bytes} of them, because other lanes read it than those that make it; \
         work on smaller tiles, in a loop",
        graph.kernel.ty(value)
    ));
    error.at(graph.inst(value).map_or(&graph.kernel.location, |inst| &inst.location))
}
