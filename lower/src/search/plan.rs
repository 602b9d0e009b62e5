//! One set of choices, and what comes of them.

use crate::Pressure;
use crate::passes::{self, Pass};
use tilekiln_ir::placed::{Buffer, Kernel, Placement, Space, Statement};
use tilekiln_ir::tile::Op;
use tilekiln_ir::{Diagnostic, Target};

pub(super) type Result<T> = std::result::Result<T, Diagnostic>;

/// A kernel before and after the passes that place its tiles.
pub struct Plan {
    /// The kernel with its layouts, and with the choices in its policy and its notes.
    pub choices: Kernel,
    pub placed: Kernel,
    pub pressure: Pressure,
    pub shared_bytes: u32,
}

/// The kernel after some passes.
pub(super) fn after(passes: &[Pass], mut kernel: Kernel) -> Result<Kernel> {
    passes.iter().try_for_each(|pass| (pass.run)(&mut kernel)).map(|()| kernel)
}

impl Plan {
    pub fn new(choices: Kernel) -> Result<Plan> {
        let placed = after(passes::PLACE, choices.clone())?;
        Ok(Plan {
            pressure: Pressure::of(&placed),
            shared_bytes: placed.bytes_in(Space::Shared),
            choices,
            placed,
        })
    }

    pub fn target(&self) -> &'static Target {
        self.choices.target
    }

    pub fn registers(&self) -> u32 {
        self.pressure.registers
    }

    pub fn workspace_bytes(&self) -> u32 {
        self.placed.bytes_in(Space::Workspace)
    }

    pub fn has_gemms(&self) -> bool {
        self.choices.notes.iter().any(|notes| notes.mma.is_some())
    }

    /// Whether a tile that fusion would have kept in registers or shared memory is somewhere else.
    pub fn has_moved_tiles(&self) -> bool {
        self.choices
            .notes
            .iter()
            .any(|notes| notes.placement.is_some() || notes.carried_in.is_some())
    }

    /// About how many MMA instructions the busiest subgroup issues, if each loop runs a few times.
    pub fn mma_count(&self) -> u64 {
        fn count(kernel: &Kernel, block: &[Statement]) -> u64 {
            let statement = |statement: &Statement| {
                let times = if matches!(statement, Statement::For(_)) { 16 } else { 1 };
                let inner = statement
                    .blocks()
                    .into_iter()
                    .map(|it| count(kernel, it))
                    .fold(0, u64::saturating_add);
                let own = statement.region().into_iter().flat_map(|region| {
                    let fragments: u32 = region.layout.slots(region.shape).iter().product();
                    region.insts.iter().filter_map(move |inst| {
                        let (Op::Gemm { a, .. }, Some(mma)) =
                            (&inst.op, &kernel.notes(inst.results[0]).mma)
                        else {
                            return None;
                        };
                        Some(
                            u64::from(fragments)
                                * u64::from(
                                    kernel.shape(*a)[1].div_ceil(mma.depth() * mma.split_k),
                                ),
                        )
                    })
                });
                inner.saturating_mul(times).saturating_add(own.sum())
            };
            block.iter().map(statement).fold(0, u64::saturating_add)
        }
        self.placed.body.iter().map(|body| count(&self.placed, body)).sum()
    }
}

/// Notes that a buffer's tile goes to a memory, and says whether that is new.
pub(super) fn spill(choices: &mut Kernel, buffer: &Buffer, space: Space) -> bool {
    let Some(notes) = buffer.origin.map(|value| &mut choices.notes[value.index()]) else {
        return false;
    };
    match buffer.is_variable {
        true => notes.carried_in.replace(space) != Some(space),
        false => {
            notes.placement.replace(Placement::Spilled(space)) != Some(Placement::Spilled(space))
        }
    }
}
