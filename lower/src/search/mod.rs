//! Makes the choices that a schedule leaves open, by running the passes on each candidate.
//!
//! In order: the subgroups and whether GEMMs are chained; what leaves shared memory and the
//! registers, so that the rest fits; and what is prefetched with the room that is left. Every
//! candidate is a correct kernel, and the last resort always fits, so no tile is too large.

mod overlap;
mod plan;
mod registers;
mod rematerialise;
mod shared;

use crate::analysis::graph::Graph;
use crate::passes;
use plan::{Plan, Result, after};
use registers::{lightened, relieved};
use shared::{Room, fitted};
use tilekiln_ir::placed::{Kernel, Mma, Rows};
use tilekiln_ir::signature::Signature;
use tilekiln_ir::tile::{Axis, Op};
use tilekiln_ir::{Diagnostic, Numerics, Schedule};

/// With more shared memory than this for each subgroup, a compute unit holds too few of them.
const SHARED_BYTES_PER_SUBGROUP: u32 = 9 * 1024;
/// A compute unit has this many matrix units, and a small grid gives it only one workgroup.
const MATRIX_UNITS: u32 = 4;
/// A plan that leaves fewer of its target's tile registers than this is apt to spill.
const SPARE_REGISTERS: u32 = 16;
/// A subgroup that issues fewer MMA instructions would lose more to barriers than others could save it.
const FEW_MMAS: u64 = 64;
/// So many workgroups give every matrix unit of a large GPU some work, with one subgroup each.
const MANY_WORKGROUPS: u64 = 256;

/// The plan for a kernel that no pass has seen yet.
pub fn choose(kernel: &Kernel, schedule: &Schedule) -> Result<Plan> {
    let target = kernel.target;
    let all = (0..=target.most_subgroups.ilog2()).map(|bits| 1 << bits);
    let counts: Vec<u32> =
        all.filter(|&count| schedule.subgroups.is_none_or(|it| it == count)).collect();
    if counts.is_empty() {
        let found = format!("the schedule asks for {} subgroups", schedule.subgroups.unwrap_or(0));
        let allowed =
            format!("{} takes a power of two up to {}", target.name, target.most_subgroups);
        return Err(Diagnostic::new(found).with_help(allowed));
    }
    let search = |keeps_types| {
        let mut kernel = kernel.clone();
        kernel.policy.keeps_types = keeps_types;
        Search { prepared: after(passes::PREPARE, kernel)?, counts: &counts, schedule }.plan()
    };
    let mut plan = search(false)?;
    // Accumulators that `fast` widened may be what has no room.
    if plan.workspace_bytes() > 0 && kernel.numerics == Numerics::Fast {
        plan = std::cmp::min_by_key(plan, search(true)?, Plan::workspace_bytes);
    }
    Ok(plan)
}

struct Search<'a> {
    prepared: Kernel,
    /// The numbers of subgroups that the schedule allows.
    counts: &'a [u32],
    schedule: &'a Schedule,
}

impl Search<'_> {
    fn plan(&self) -> Result<Plan> {
        let chains = self.schedule.chain_products;
        let mut plan =
            self.best(if chains == Some(false) { Rows::Unchained } else { Rows::Chained })?;
        if self.prepared.target.rolled {
            return relieved(plan);
        }
        plan = lightened(plan)?;
        if plan.has_gemms() && chains.is_none() {
            plan = self.or_unchained(plan)?;
        }
        if plan.has_gemms() && chains != Some(true) {
            plan = self.or_split(plan)?;
        }
        overlap::overlapped(relieved(plan)?, self.schedule)
    }

    /// GEMMs are chained in registers, unless that leaves too few of them, or none feeds another and
    /// whole rows would give too few subgroups or unpadded buffers.
    fn or_unchained(&self, plan: Plan) -> Result<Plan> {
        let (target, policy) = (plan.target(), plan.choices.policy);
        let is_full =
            plan.has_moved_tiles() && plan.registers() + SPARE_REGISTERS > target.tile_registers;
        let useful = self.useful_subgroups(Rows::Unchained);
        let is_cramped = useful > self.useful_subgroups(Rows::Chained)
            && (policy.unpadded || policy.subgroups < useful);
        if !is_full && !is_cramped {
            return Ok(plan);
        }
        let other = lightened(self.best(Rows::Unchained)?)?;
        Ok(if is_comfortable(&other, &plan) { other } else { plan })
    }

    /// Subgroups split N or K where M is too small to give each matrix unit some rows, or where whole
    /// rows do not fit a subgroup's registers.
    fn or_split(&self, plan: Plan) -> Result<Plan> {
        let (kernel, target) = (&self.prepared, plan.target());
        if plan.registers() > target.spill_registers || plan.workspace_bytes() > 0 {
            return self.roomiest(plan);
        }
        let height = Mma::fragment(target).period(Axis::Row);
        let mut gemms =
            kernel.tile.values.iter().zip(&kernel.notes).filter(|(_, notes)| notes.mma.is_some());
        let is_flat = gemms.all(|(info, _)| info.ty.shape[0].div_ceil(height) * 2 <= MATRIX_UNITS);
        if !is_flat
            || plan.mma_count() < FEW_MMAS
            || usual_workgroups(&kernel.tile.signature) >= Some(MANY_WORKGROUPS)
        {
            return Ok(plan);
        }
        let choices =
            self.distributed(self.schedule.subgroups.unwrap_or(MATRIX_UNITS), Rows::Split)?;
        let other = fitted(choices, Room { bytes: target.shared_bytes, evicts: true })?;
        let fits = other.workspace_bytes() == 0 && other.registers() <= target.tile_registers;
        let is_modest = is_comfortable(&other, &plan) || other.shared_bytes <= plan.shared_bytes;
        Ok(if 2 * other.mma_count() <= plan.mma_count() && fits && is_modest {
            other
        } else {
            plan
        })
    }

    /// Of every way to split the work, the one that keeps least in memory, and then has least to do.
    fn roomiest(&self, plan: Plan) -> Result<Plan> {
        let target = plan.target();
        let cost = |plan: &Plan| {
            let variables = plan.choices.notes.iter().filter(|notes| notes.carried_in.is_some());
            let excess = plan.registers().saturating_sub(target.tile_registers);
            (plan.workspace_bytes(), variables.count(), excess, plan.mma_count())
        };
        let mut best = relieved(plan)?;
        for rows in [Rows::Chained, Rows::Unchained, Rows::Split] {
            if rows == Rows::Chained && self.schedule.chain_products == Some(false) {
                continue;
            }
            for &subgroups in self.counts.iter().rev().take(2) {
                let room = Room { bytes: target.shared_bytes, evicts: true };
                let other = fitted(self.distributed(subgroups, rows)?, room)?;
                best = std::cmp::min_by_key(best, relieved(lightened(other)?)?, cost);
            }
        }
        Ok(best)
    }

    fn distributed(&self, subgroups: u32, rows: Rows) -> Result<Kernel> {
        let mut kernel = self.prepared.clone();
        (kernel.policy.subgroups, kernel.policy.rows) = (subgroups, rows);
        after(passes::DISTRIBUTE, kernel)
    }

    /// The best plan in the shared memory that every device has, or else in what some have, or else
    /// with tiles evicted from that.
    fn best(&self, rows: Rows) -> Result<Plan> {
        let target = self.prepared.target;
        let mut sizes = vec![target.guaranteed_shared_bytes, target.shared_bytes];
        sizes.dedup();
        for bytes in sizes {
            let plan = self.best_in(rows, Room { bytes, evicts: false })?;
            if plan.shared_bytes <= bytes {
                return Ok(plan);
            }
        }
        self.best_in(rows, Room { bytes: target.shared_bytes, evicts: true })
    }

    /// The fewest subgroups whose tiles fit in registers: each subgroup reads all of every B.
    fn best_in(&self, rows: Rows, room: Room) -> Result<Plan> {
        let (target, useful) = (self.prepared.target, self.useful_subgroups(rows));
        let largest =
            self.prepared.tile.values.iter().map(|info| info.ty.shape[0] * info.ty.shape[1]).max();
        let rank = |plan: &Plan| {
            let subgroups = plan.choices.policy.subgroups;
            // Without GEMMs nothing is gained by holding much in a lane, and rolled loops hold
            // their tiles in memory, so there the lightest plan wins.
            let budget = if !plan.has_gemms() || target.rolled { 0 } else { target.tile_registers };
            let is_crowded = plan.shared_bytes > SHARED_BYTES_PER_SUBGROUP * subgroups;
            let is_slow =
                !plan.has_gemms() && largest.unwrap_or(1) / (subgroups * target.subgroup_lanes) > 8;
            // Among plans that all have too few subgroups, the one with most is best.
            let wanted = match is_crowded || is_slow || room.evicts {
                true => u32::MAX,
                false if target.rolled => 0,
                false => useful,
            };
            let overflow = plan.shared_bytes.saturating_sub(room.bytes);
            (overflow, plan.registers().saturating_sub(budget), wanted.saturating_sub(subgroups))
        };
        let plans =
            self.counts.iter().map(|&subgroups| fitted(self.distributed(subgroups, rows)?, room));
        let best = plans.collect::<Result<Vec<_>>>()?.into_iter().min_by_key(rank);
        best.ok_or_else(|| Diagnostic::internal("no number of subgroups was tried"))
    }

    /// Into how many parts of 32 columns every GEMM splits at no cost: none is chained to another.
    /// Unless `rows` chains them, an A that no GEMM leads to is computed once, and shared by the parts.
    fn useful_subgroups(&self, rows: Rows) -> u32 {
        let (graph, mut parts) = (Graph::new(&self.prepared.tile), None);
        // Rolled loops keep whole rows in a subgroup either way.
        let is_shared = |value| {
            rows != Rows::Chained && !self.prepared.target.rolled && !graph.follows_gemm(value)
        };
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
        parts.unwrap_or(1).min(MATRIX_UNITS)
    }
}

/// The size of the grid in the kernel's benchmark case. Test cases are small, and never change code.
fn usual_workgroups(signature: &Signature) -> Option<u64> {
    let case = signature.bench_case.as_ref();
    let scalar = |name: &str| Some(*case?.get(name)? as i32);
    let mut extents =
        signature.grid.iter().map(|extent| u64::try_from(extent.evaluate(&scalar)?).ok());
    extents.try_fold(1, |all: u64, extent| Some(all.saturating_mul(extent?)))
}

/// Whether a plan fits with no tricks, and takes little more shared memory than its rival.
fn is_comfortable(plan: &Plan, rival: &Plan) -> bool {
    let target = plan.target();
    let room = target.modest_shared_bytes.max(rival.shared_bytes / 4 * 5).min(target.shared_bytes);
    plan.shared_bytes <= room
        && plan.workspace_bytes() == 0
        && !plan.choices.policy.unpadded
        && plan.registers() <= target.tile_registers
}
