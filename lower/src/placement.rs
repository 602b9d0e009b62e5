//! Where lowering keeps each tile, for people to read.

use super::graph::Graph;
use super::{plan, with_plan};
use tilekiln_ir::Schedule;
use tilekiln_ir::{Diagnostic, Location, Numerics, Target, tile};

/// What holds a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placed {
    /// Each lane's registers, or its private arrays where loops stay rolled.
    Registers {
        /// The 32-bit words in each lane.
        words: u32,
    },
    /// Shared memory.
    Shared {
        /// Its size, with padding.
        bytes: u32,
    },
}

/// One place in which a tile is kept. A tile may have several.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// The name that the user gave the tile.
    pub name: Option<String>,
    /// Its type.
    pub ty: tile::Type,
    /// Where it is computed.
    pub location: Location,
    /// What holds it.
    pub home: Placed,
}

/// The tiles that are kept, in the kernel's order. Any other is computed inside its reader's loop.
pub fn placements(
    kernel: &tile::Kernel,
    target: &'static Target,
    numerics: Numerics,
    schedule: &Schedule,
) -> Result<Vec<Placement>, Diagnostic> {
    with_plan(kernel, target, numerics, schedule, |graph, plan| Ok(list(graph, plan)))
}

fn list(graph: &Graph<'_>, plan: &plan::Plan<'_>) -> Vec<Placement> {
    let kernel = graph.kernel;
    let mut homes: Vec<usize> = (0..plan.homes.len()).rev().collect();
    homes.sort_by_key(|&home| plan.homes[home].value);
    let placement = |number: usize| {
        let value = plan.homes[number].value;
        let home = match plan.buffer(number) {
            Some(buffer) => Placed::Shared { bytes: buffer.bytes },
            None => Placed::Registers {
                words: plan::registers(graph, &plan.choices, &plan.homes[number]),
            },
        };
        let tile::ValueInfo { ty, name, .. } = kernel.values[value.index()].clone();
        let location = graph.inst(value).map_or(&kernel.location, |inst| &inst.location).clone();
        Placement { name, ty, location, home }
    };
    homes.into_iter().map(placement).collect()
}
