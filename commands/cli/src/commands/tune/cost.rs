//! The cost by which counts are ranked. It is a rough model, which `docs/cli.md` states.

use crate::commands::stats::registers::Registers;
use anyhow::Result;
use serde::Serialize;
use tilekiln_ir::Target;
use tilekiln_ir::target::Family;
use tilekiln_runtime::{Binary, Counts};

/// A matrix instruction, in other instructions.
const MATRIX_WEIGHT: u64 = 8;
/// The global bytes that cost as much as an instruction.
const BYTES_PER_INSTRUCTION: f64 = 32.0;
/// The spilled words of a lane that double the cost.
const DOUBLING_SPILLS: f64 = 32.0;
/// With this few subgroups on a unit, waiting doubles the cost.
const DOUBLING_SUBGROUPS: f64 = 4.0;

/// What one launch executed, and what its binary needs.
#[derive(Serialize)]
pub struct Counted {
    pub instructions: u64,
    matrix_instructions: u64,
    pub global_bytes: u64,
    workgroup_lanes: u32,
    shared_bytes: u32,
    /// Absent where only a driver or a missing tool could tell.
    pub registers: Option<Registers>,
    /// The subgroups that a unit holds at once.
    pub occupancy: u32,
    pub cost: f64,
}

impl Counted {
    pub fn new(target: &Target, binary: &Binary, counts: &Counts) -> Result<Counted> {
        let (abi, registers) = (&binary.entry.abi, Registers::of(target, &binary.bytes)?);
        let instructions = counts.instructions.values().sum();
        let matrix_instructions = counts.instructions.get("matrix").copied().unwrap_or(0);
        let global_bytes = counts.global_read_bytes + counts.global_written_bytes;
        let used = registers.as_ref().map_or(0, |used| used.vector);
        let spills = registers.as_ref().map_or(0, |used| used.spills.max(used.scratch_bytes / 4));
        let occupancy = occupancy(target, abi.workgroup_lanes, abi.shared_bytes, used);
        Ok(Counted {
            instructions,
            matrix_instructions,
            global_bytes,
            workgroup_lanes: abi.workgroup_lanes,
            shared_bytes: abi.shared_bytes,
            registers,
            occupancy,
            cost: cost(instructions, matrix_instructions, global_bytes, spills, occupancy),
        })
    }
}

fn cost(instructions: u64, matrix: u64, global_bytes: u64, spills: u32, occupancy: u32) -> f64 {
    let issued = instructions + (MATRIX_WEIGHT - 1) * matrix;
    let work = issued as f64 + global_bytes as f64 / BYTES_PER_INSTRUCTION;
    let spilling = 1.0 + f64::from(spills) / DOUBLING_SPILLS;
    work * spilling * (1.0 + DOUBLING_SUBGROUPS / f64::from(occupancy))
}

/// The subgroups of the whole workgroups that fit a typical unit of the target's family: Ada's SM,
/// or RDNA3's pair of compute units. For SPIR-V, whose device is unknown, it is a modest one.
fn occupancy(target: &Target, lanes: u32, shared_bytes: u32, registers: u32) -> u32 {
    let (unit_subgroups, unit_shared_kib, unit_registers) = match target.family {
        Family::Ptx => (48, 100, 64 << 10),
        Family::Amdgcn => (64, 128, 192 << 10),
        Family::Spirv => (32, 64, u32::MAX),
    };
    let subgroups = lanes.div_ceil(target.subgroup_lanes);
    let workgroups = (unit_subgroups / subgroups)
        .min((unit_shared_kib << 10) / shared_bytes.max(1))
        .min(unit_registers / (registers.max(1).next_multiple_of(8) * lanes));
    workgroups.max(1) * subgroups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scarcest_resource_sets_the_occupancy() {
        let on_ada = |bytes, used| occupancy(Target::named("sm_89").unwrap(), 128, bytes, used);
        assert_eq!([on_ada(0, 32), on_ada(48 << 10, 32), on_ada(0, 161)], [48, 8, 12]);
    }

    #[test]
    fn spills_and_low_occupancy_outweigh_a_tenth_fewer_instructions() {
        let roomy = cost(1000, 0, 0, 0, 32);
        assert!(cost(900, 0, 0, 0, 32) < roomy);
        assert!(cost(900, 0, 0, 8, 32) > roomy && cost(900, 0, 0, 0, 8) > roomy);
        assert_eq!(cost(100, 10, 960, 32, 4), 800.0);
    }
}
