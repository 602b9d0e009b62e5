//! Decides for each value whether its readers compute it, or which buffers hold it.

use super::{Demand, Fuser, Step};
use crate::analysis::graph::{LONGEST_CHAIN, is_view};
use tilekiln_ir::lane::{Role, Type};
use tilekiln_ir::placed::{AccessMap, BufferId, Placement, Region, Sink, Storage, Variant};
use tilekiln_ir::tile::{Axis, Op, SCALAR, Value};

impl Fuser<'_> {
    /// What is needed of a value, once the buffers that hold it as A are made.
    pub(super) fn take_demands(&mut self, value: Value) -> Vec<Demand> {
        let mut made: Vec<BufferId> = Vec::new();
        for (draft, gemm) in std::mem::take(&mut self.as_operand[value.index()]) {
            let Some(mma) = self.kernel.notes(gemm).mma.clone() else { continue };
            // A region that makes a view for another use cannot also read it.
            let is_also_needed = self.demands[value.index()].iter().any(|it| it.draft == draft);
            if is_also_needed && self.graph.op(value).is_some_and(is_view) {
                self.demand(value, Demand::new(draft, AccessMap::operand_of(gemm, Axis::Column)));
                continue;
            }
            // Subgroups that split the GEMM's columns each hold all of their rows.
            let storage =
                Storage::OperandsA(self.region(draft).layout.repeated_along(Axis::Column), mma);
            let known =
                made.iter().copied().find(|buffer| self.buffers[buffer.index()].storage == storage);
            let buffer = known.unwrap_or_else(|| {
                let (buffer, demand) = self.keep(value, storage);
                self.demand(value, demand);
                made.push(buffer);
                buffer
            });
            self.serve(value, buffer, &[Demand::new(draft, AccessMap::FREE)]);
        }
        std::mem::take(&mut self.demands[value.index()])
    }

    /// Has a value computed where it is needed, or gives it buffers. `variable` is one that it has.
    pub(super) fn place(&mut self, value: Value, variable: Option<BufferId>) {
        let mut demands = self.take_demands(value);
        if self.kernel.notes(value).variant == Some(Variant::Gathered) {
            return self.gather(value, &demands);
        }
        self.chain = self.chains[value.index()];
        if let Some(buffer) = variable.filter(|it| self.buffers[it.index()].memory().is_some()) {
            return self.serve(value, buffer, &demands);
        }
        let (shape, layout) = (self.graph.shape(value), self.layout(value));
        let is_near = |this: &Self, demand: &Demand| {
            demand.map.stays_in_lane(&this.drafts[demand.draft].region.layout, &layout, shape)
        };
        let may_fuse =
            variable.is_none() && self.chain < LONGEST_CHAIN && self.spilled_to(value).is_none();
        let is_far = demands.iter().any(|demand| !is_near(self, demand));
        if demands.is_empty()
            || may_fuse && (self.is_recomputed(value, is_far) || self.fuses(value, &demands))
        {
            return demands.into_iter().for_each(|demand| self.compute(value, demand));
        }
        self.chain = 0;
        // All lanes must agree on a scalar, even if another workgroup is writing it.
        let only_memory =
            self.spilled_to(value).is_some() || shape == SCALAR && self.graph.is_pinned(value);
        let far: Vec<Demand> =
            demands.extract_if(.., |it| only_memory || !is_near(self, it)).collect();
        if !far.is_empty() {
            let (buffer, demand) = self.keep(value, self.in_memory(value, self.spilled_to(value)));
            self.serve(value, buffer, &far);
            if demands.is_empty() && variable.is_none() {
                return self.compute(value, demand);
            }
            demands.push(demand);
        }
        self.place_in_registers(value, variable, demands);
    }

    /// Has each team put its part of a value in memory.
    fn gather(&mut self, value: Value, demands: &[Demand]) {
        let (Some(Op::Concat(_, parts)), false) = (self.graph.op(value), demands.is_empty()) else {
            return;
        };
        let (buffer, part) =
            (self.buffer(value, self.in_memory(value, self.spilled_to(value))), parts[0]);
        self.serve(value, buffer, demands);
        let shape = self.graph.shape(part);
        let draft = self.draft(Region::new(shape, self.layout(part), Sink::Part(buffer, part)));
        self.steps.push(Step::Region(draft));
        self.demand(part, Demand::new(draft, AccessMap::identity(shape)));
    }

    fn place_in_registers(
        &mut self,
        value: Value,
        variable: Option<BufferId>,
        mut demands: Vec<Demand>,
    ) {
        let accumulators = match variable.map(|buffer| &self.buffers[buffer.index()].storage) {
            Some(&Storage::Accumulators(_, ty)) => Some(ty),
            Some(_) => None,
            None => self
                .accumulators(value)
                .filter(|&ty| demands.iter().any(|it| it.accumulators == Some(ty))),
        };
        // The elements of a cooperative matrix are out of reach until they are in plain registers.
        let takes = |demand: &Demand| match accumulators {
            Some(ty @ Type::Matrix(..)) => demand.accumulators == Some(ty) && demand.map.in_place,
            Some(_) => true,
            None => variable.is_some(),
        };
        let plain: Vec<Demand> = demands.extract_if(.., |demand| !takes(demand)).collect();
        if !plain.is_empty() {
            let (buffer, demand) = self.keep(value, self.in_registers(value));
            self.serve(value, buffer, &plain);
            if accumulators.is_none() {
                return self.compute(value, demand);
            }
            self.region(demand.draft).unpacked.push(value);
            demands.push(demand);
        }
        let buffer = variable.or_else(|| {
            let (buffer, demand) =
                self.keep(value, Storage::Accumulators(self.layout(value), accumulators?));
            self.compute(value, demand);
            Some(buffer)
        });
        buffer.into_iter().for_each(|buffer| self.serve(value, buffer, &demands));
    }

    /// The type of the accumulators that a value comes as, if it does.
    pub(super) fn accumulators(&self, value: Value) -> Option<Type> {
        let inst = self.graph.inst(value)?;
        let number = inst.results.iter().position(|&result| result == value)?;
        match &inst.op {
            Op::Gemm { .. } => Some(self.kernel.notes(value).mma.as_ref()?.ty(Role::Accumulator)),
            // A variable's layout is its GEMMs' only if it is in their class.
            Op::For { .. } | Op::If { .. } if self.graph.shape(value).contains(&1) => None,
            op => op.blocks().iter().find_map(|block| self.accumulators(block.yields[number])),
        }
    }

    /// Whether every region that needs a value computes it.
    fn is_recomputed(&self, value: Value, has_far_readers: bool) -> bool {
        match self.graph.op(value) {
            None | Some(Op::Gemm { .. }) => false,
            // A serial reduction's few words are in memory already.
            Some(Op::Reduce(..)) => has_far_readers && !self.is_parallel_reduction(value),
            Some(op) => {
                let is_noted =
                    self.kernel.notes(value).placement == Some(Placement::Rematerialised);
                is_view(op) && !self.is_gathered_part(value, op)
                    || is_noted && !self.graph.is_pinned(value)
            }
        }
    }

    /// Whether it is a slice that a gather reads, and that can go to memory without the rest of its
    /// tile.
    fn is_gathered_part(&self, value: Value, op: &Op) -> bool {
        let (&Op::Slice { tile, shape, .. }, true) = (op, self.gathered.contains(&value)) else {
            return false;
        };
        let (layout, whole) = (self.layout(value), self.graph.shape(tile));
        let mut maps =
            AccessMap::identity(shape).through(op, shape, &layout, self.kernel).into_iter();
        shape != whole && maps.all(|(_, map)| map.stays_in_lane(&layout, &self.layout(tile), whole))
    }

    /// Whether the one region that needs a value can compute it, and repeat no work.
    fn fuses(&self, value: Value, demands: &[Demand]) -> bool {
        let &[demand] = demands else { return false };
        let (draft, [rows, columns]) = (&self.drafts[demand.draft], self.graph.shape(value));
        let is_column = draft.region.shape[1] == 1;
        let suits = match self.graph.op(value) {
            Some(Op::Gemm { .. }) => {
                demand.map.in_place && draft.region.layout == self.layout(value)
            }
            Some(Op::Load(..)) => !self.graph.is_pinned(value),
            Some(Op::Reduce(..)) => is_column && !self.is_parallel_reduction(value),
            _ => {
                rows == 1
                    || columns > 1
                    || is_column
                    || matches!(draft.region.sink, Sink::Reduce(..))
            }
        };
        suits && !demand.map.is_free() && draft.block == self.block
    }
}
