//! What a region needs of a value, and what it then needs of that value's operands.

use super::{Fuser, Step};
use crate::passes::in_shared_memory;
use tilekiln_ir::lane::{Role, Type};
use tilekiln_ir::layout::Input;
use tilekiln_ir::placed::{
    AccessMap, Along, BufferId, Placement, Read, Region, Sink, Storage, Variant,
};
use tilekiln_ir::tile::{Axis, Op, SCALAR, Shape, Source, Value};

/// A region's need of a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Demand {
    pub draft: usize,
    pub map: AccessMap,
    /// The type of accumulators that would serve it as they are.
    pub accumulators: Option<Type>,
}

impl Demand {
    pub fn new(draft: usize, map: AccessMap) -> Demand {
        Demand { draft, map, accumulators: None }
    }
}

impl Fuser<'_> {
    pub(super) fn demand(&mut self, value: Value, demand: Demand) {
        self.chains[value.index()] = self.chains[value.index()].max(self.chain + 1);
        if !self.graph.is_rematerialisable(value) && !self.demands[value.index()].contains(&demand)
        {
            self.demands[value.index()].push(demand);
        }
    }

    /// A region that puts `value` in `buffer`, and what it needs of that value.
    pub(super) fn writer(&mut self, value: Value, buffer: BufferId) -> Demand {
        let held = &self.buffers[buffer.index()];
        let layout = match held.memory() {
            Some(_) => self.layout(held.origin.unwrap_or(value)),
            None => *held.layout(),
        };
        let accumulators =
            if let Storage::Accumulators(_, ty) = held.storage { Some(ty) } else { None };
        let (shape, map) = (held.ty.shape, AccessMap::written_to(&held.storage, held.ty.shape));
        Demand {
            draft: self.draft(Region::new(shape, layout, Sink::Write(buffer, value))),
            map,
            accumulators,
        }
    }

    /// A new buffer for `value`, which is written here.
    pub(super) fn keep(&mut self, value: Value, storage: Storage) -> (BufferId, Demand) {
        let buffer = self.buffer(value, storage);
        let demand = self.writer(value, buffer);
        self.steps.push(Step::Region(demand.draft));
        (buffer, demand)
    }

    /// Has regions read a value from a buffer.
    pub(super) fn serve(&mut self, value: Value, buffer: BufferId, demands: &[Demand]) {
        for demand in demands {
            let (draft, read) = (&mut self.drafts[demand.draft], Read { value, buffer });
            draft.shifted_reads.extend((!demand.map.in_place).then_some(buffer));
            if !draft.region.reads.contains(&read) {
                draft.region.reads.push(read);
            }
        }
    }

    /// Has a region compute `value`, and so need its operands.
    pub(super) fn compute(&mut self, value: Value, demand: Demand) {
        let Some(op) = self.graph.op(value) else { return };
        if let (&Op::Reduce(function, tile, ref order), true) =
            (op, self.is_parallel_reduction(value))
        {
            let (shape, region) = (self.graph.shape(tile), self.region(demand.draft));
            let Some(buffer) = region.writes() else {
                unreachable!("a reduction has a region of its own")
            };
            (region.shape, region.sink) =
                (shape, Sink::Reduce(buffer, function, tile, order.clone()));
            let map = AccessMap { in_place: false, ..AccessMap::identity(shape) };
            return self.demand(tile, Demand::new(demand.draft, map));
        }
        self.drafts[demand.draft].members.push(value);
        if let &Op::Load(Source::Tile(tile), _) = op {
            self.gathered.insert(tile);
        }
        match *op {
            Op::Gemm { a, b, c, .. } => self.multiply(value, [a, b, c], demand),
            _ => self.pass_on(op, self.graph.shape(value), demand),
        }
    }

    pub(super) fn is_parallel_reduction(&self, value: Value) -> bool {
        matches!(self.graph.op(value), Some(Op::Reduce(..)))
            && self.kernel.notes(value).variant != Some(Variant::Serial)
    }

    pub(super) fn pass_on(&mut self, op: &Op, shape: Shape, Demand { draft, map, .. }: Demand) {
        let layout = self.region(draft).layout;
        for (operand, mut map) in map.through(op, shape, &layout, self.kernel) {
            // In another layout than its own, a transposed tile's loads would not be coalesced.
            let shape = self.graph.shape(operand);
            if matches!(op, Op::Transpose(_))
                && !map.stays_in_lane(&layout, &self.layout(operand), shape)
            {
                map.along =
                    shape.map(|extent| if extent == 1 { Along::Fixed } else { Along::Free });
            }
            self.demand(operand, Demand::new(draft, map));
        }
    }

    fn multiply(&mut self, gemm: Value, [a, b, c]: [Value; 3], demand: Demand) {
        let (kernel, graph) = (self.kernel, self.graph);
        let Some(mma) = &kernel.notes(gemm).mma else { unreachable!("`select_mma` has run") };
        let (accumulators, region) = (Some(mma.ty(Role::Accumulator)), self.region(demand.draft));
        if demand.accumulators != accumulators {
            region.unpacked.push(gemm);
        }
        // Rows of A that several subgroups need are staged in shared memory, unless they are
        // scattered anyway, and no loop could prefetch them.
        let is_lone_gather = matches!(graph.op(a), Some(Op::Load(_, access))
            if access.operands().any(|operand| graph.shape(operand) != SCALAR)
                && !access.operands().any(|operand| graph.follows_counter(operand)));
        let reads_again = graph.is_fresh_load(a) && (is_lone_gather || kernel.policy.unpadded);
        let is_own = region.layout.parts(Input::Subgroup, Axis::Column) == 1 || reads_again;
        let can_hold = mma.chaining().is_some() || graph.is_fresh_load(a) && mma.step.is_some();
        let is_placed = graph.is_rematerialisable(a)
            || kernel.policy.teams > 1 && in_shared_memory(kernel, graph, a).is_some()
            || matches!(
                kernel.notes(a).placement,
                Some(Placement::Rematerialised | Placement::Spilled(_))
            );
        self.demand(b, Demand::new(demand.draft, AccessMap::operand_of(gemm, Axis::Row)));
        if is_own && can_hold && !is_placed && mma.split_k == 1 && graph.shape(a)[0] > 1 {
            self.as_operand[a.index()].push((demand.draft, gemm));
        } else {
            self.demand(a, Demand::new(demand.draft, AccessMap::operand_of(gemm, Axis::Column)));
        }
        self.demand(c, Demand { accumulators, ..demand });
    }
}
