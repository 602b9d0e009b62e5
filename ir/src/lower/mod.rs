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
mod schedule;

pub use placement::{Placed, Placement, placements};
pub use schedule::Schedule;

use crate::{Diagnostic, Numerics, Target, lane, tile};
use choose::choose_plan;
use graph::Graph;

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
