//! Lowers the tile IR to the lane IR, for any target.
//!
//! `plan` decides where each tile lives, and with that the shared memory and the barriers. `emit`
//! writes one lane's part of the plan, through `code`, which simplifies as it goes.

mod code;
mod emit;
mod graph;
mod layout;
mod placement;
mod plan;
mod precision;
mod schedule;

pub use placement::{Placed, Placement, placements};
pub use schedule::Schedule;

use crate::{Diagnostic, Numerics, Target, lane, tile};
use graph::Graph;
use plan::{Choices, Plan};

/// With more shared memory than this for each subgroup, a compute unit holds too few of them.
const SHARED_BYTES_PER_SUBGROUP: u32 = 8 * 1024;

/// One lane's program for `kernel`, which has passed the verifier, on `target`.
pub fn lower(
    kernel: &tile::Kernel,
    target: &'static Target,
    numerics: Numerics,
    schedule: &Schedule,
) -> Result<lane::Function, Diagnostic> {
    let expanded = prepare(kernel, target, numerics)?;
    let graph = Graph::new(&expanded);
    let function = choose_plan(&graph, target, numerics, schedule)
        .and_then(|plan| emit::function(&graph, &plan));
    function.map_err(|error| error.at(&kernel.location))
}

/// The kernel in primitive operations, on the element types that the target works on best.
fn prepare(
    kernel: &tile::Kernel,
    target: &Target,
    numerics: Numerics,
) -> Result<tile::Kernel, Diagnostic> {
    let expanded = tile::expand(kernel, numerics)?;
    Ok(if numerics == Numerics::Fast { precision::adapt(expanded, target) } else { expanded })
}

/// The fewest subgroups whose tiles fit in registers: each subgroup reads all of every B.
fn choose_plan<'a>(
    graph: &Graph<'a>,
    target: &'static Target,
    numerics: Numerics,
    schedule: &Schedule,
) -> Result<Plan<'a>, Diagnostic> {
    let all = (0..=target.most_subgroups.ilog2()).map(|bits| 1 << bits);
    let counts: Vec<u32> =
        all.filter(|&count| schedule.subgroups.is_none_or(|n| n == count)).collect();
    let plans = counts.iter().map(|&subgroups| {
        let (demoted, tight, narrowed) = Default::default();
        fitted(graph, Choices { target, numerics, subgroups, demoted, tight, narrowed })
    });
    let excess = |plan: &Plan<'_>| {
        let overflow = plan.shared_bytes.saturating_sub(target.shared_bytes);
        // Without products nothing is gained by holding much in a lane, and rolled loops hold
        // their tiles in memory, so there the lightest plan wins.
        let budget =
            if plan.products.is_empty() || target.rolled { 0 } else { target.tile_registers };
        let is_crowded = plan.shared_bytes > SHARED_BYTES_PER_SUBGROUP * plan.choices.subgroups;
        let is_slow = plan.products.is_empty() && lane_share(graph, &plan.choices) > 8;
        (overflow, plan.registers.saturating_sub(budget), is_crowded || is_slow)
    };
    let Some(mut plan) = plans.min_by_key(|plan| (excess(plan), prefer_more(plan, excess(plan).2)))
    else {
        let found = format!("the schedule asks for {} subgroups", schedule.subgroups.unwrap_or(0));
        let allowed =
            format!("{} takes a power of two up to {}", target.name, target.most_subgroups);
        return Err(Diagnostic::new(found).with_help(allowed));
    };
    if plan.shared_bytes > target.shared_bytes {
        return Err(too_large(graph, &plan));
    }
    while let Some(value) =
        plan.heaviest.filter(|_| !target.rolled && plan.registers > target.tile_registers)
    {
        let mut choices = plan.choices.clone();
        choices.demoted.insert(value);
        let lighter = fitted(graph, choices);
        if lighter.shared_bytes > target.shared_bytes || lighter.registers >= plan.registers {
            break;
        }
        plan = lighter;
    }
    Ok(plan)
}

/// Among plans that all have too few subgroups, the one with most is best.
fn prefer_more(plan: &Plan<'_>, has_too_few: bool) -> u32 {
    if has_too_few { u32::MAX - plan.choices.subgroups } else { 0 }
}

/// The elements of the largest tile that fall to each lane.
fn lane_share(graph: &Graph<'_>, choices: &Choices) -> u32 {
    let largest = graph.kernel.values.iter().map(|info| info.ty.shape[0] * info.ty.shape[1]).max();
    largest.unwrap_or(1) / (choices.subgroups * choices.target.subgroup_lanes)
}

/// A plan for these choices that saves as much shared memory as it must.
fn fitted<'a>(graph: &Graph<'a>, choices: Choices) -> Plan<'a> {
    let plan = Plan::new(graph, choices);
    if plan.shared_bytes <= plan.choices.target.shared_bytes {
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
    fitted(graph, choices)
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
