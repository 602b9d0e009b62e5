//! Lowers the tile IR to the lane IR, for any target.
//!
//! `plan` decides where each tile lives, and with that the shared memory and the barriers. `emit`
//! writes one lane's part of the plan, through `code`, which simplifies as it goes.

mod choose;
mod code;
mod emit;
mod graph;
mod layout;
mod placement;
mod plan;
mod precision;
mod products;

pub use placement::{Placed, Placement, placements};

use choose::choose_plan;
use graph::Graph;
use plan::Plan;
use tilekiln_ir::{Diagnostic, Numerics, Schedule, Target, lane, tile};

/// One lane's program for `kernel`, which has passed the verifier, on `target`.
pub fn lower(
    kernel: &tile::Kernel,
    target: &'static Target,
    numerics: Numerics,
    schedule: &Schedule,
) -> Result<lane::Function, Diagnostic> {
    with_plan(kernel, target, numerics, schedule, emit::function)
}

/// Gives `finish` the plan of the kernel in primitive operations. In `fast` its sums have the types
/// that the target works on best, unless shared memory then has no room for them.
fn with_plan<T>(
    kernel: &tile::Kernel,
    target: &'static Target,
    numerics: Numerics,
    schedule: &Schedule,
    finish: impl for<'a> Fn(&Graph<'a>, &Plan<'a>) -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    let expanded = tile::expand(kernel, numerics)?;
    let is_fast = numerics == Numerics::Fast;
    let attempt = |kernel: tile::Kernel| {
        let kernel = if is_fast { precision::fuse(kernel) } else { kernel };
        let graph = Graph::new(&kernel);
        choose_plan(&graph, target, numerics, schedule).map(|plan| finish(&graph, &plan))
    };
    let adapted = is_fast.then(|| precision::adapt(expanded.clone(), target));
    let finished = adapted.and_then(|adapted| attempt(adapted).ok());
    finished.unwrap_or_else(|| attempt(expanded)?).map_err(|error| error.at(&kernel.location))
}

/// Where this crate was built from. The driver's cache is keyed on the sources there.
pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");
