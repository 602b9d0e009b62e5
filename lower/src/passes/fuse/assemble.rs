//! Turns the drafts into the kernel's statements.

use super::{Draft, Fuser, Step};
use tilekiln_ir::placed::{
    self, Block, Buffer, BufferId, Kernel, Loop, Notes, Placement, Region, Sink, Statement,
};
use tilekiln_ir::tile::{self, Op, Source, ValueInfo};

/// What fusion makes of a kernel.
pub(super) struct Fused {
    body: Block,
    buffers: Vec<Buffer>,
    rematerialised: tile::Block,
    added: Vec<tile::Type>,
}

impl Fuser<'_> {
    pub(super) fn assemble(mut self, steps: Vec<Step>) -> Fused {
        let (mut insts, mut counters) = (Vec::new(), Vec::new());
        let mut positions = vec![0; self.kernel.notes.len()];
        self.kernel.tile.body.walk(&mut |inst| {
            inst.results.iter().for_each(|result| positions[result.index()] = insts.len());
            insts.push(inst);
            if let Op::For { body, .. } = &inst.op {
                counters.push(body.params[0]);
            }
        });
        // Buffers were made backwards.
        let last = self.buffers.len().saturating_sub(1) as u32;
        let renumber = |buffer: &mut BufferId| buffer.0 = last - buffer.0;
        let finish = |Draft { mut region, mut members, .. }: Draft| {
            members.sort_unstable_by_key(|member| positions[member.index()]);
            members.dedup();
            region.insts =
                members.iter().map(|member| insts[positions[member.index()]].clone()).collect();
            // A later GEMM may start from an earlier one.
            region.unpacked.sort_unstable_by_key(|value| positions[value.index()]);
            region.reads.reverse();
            region.reads.iter_mut().for_each(|read| renumber(&mut read.buffer));
            if let Sink::Write(buffer, _)
            | Sink::Part(buffer, _)
            | Sink::Reduce(buffer, ..)
            | Sink::Store(_, Some(buffer)) = &mut region.sink
            {
                renumber(buffer);
            }
            Some(region)
        };
        let body = statements(steps, &mut self.drafts.into_iter().map(finish).collect::<Vec<_>>());

        let mut is_needed = vec![false; positions.len() + self.added.len()];
        for region in placed::regions(&body) {
            let operands = region.insts.iter().flat_map(|inst| inst.op.operands());
            operands
                .chain(region.sink.operands())
                .for_each(|value| is_needed[value.index()] = true);
        }
        let mut rematerialised = tile::Block { params: counters, ..tile::Block::default() };
        for inst in insts.into_iter().rev() {
            if inst
                .results
                .first()
                .is_some_and(|&it| self.graph.is_rematerialisable(it) && is_needed[it.index()])
            {
                inst.op.operands().into_iter().for_each(|value| is_needed[value.index()] = true);
                rematerialised.insts.push(inst.clone());
            }
        }
        rematerialised.insts.reverse();
        self.buffers.reverse();
        Fused { body, buffers: self.buffers, rematerialised, added: self.added }
    }
}

fn statements(steps: Vec<Step>, regions: &mut [Option<Region>]) -> Block {
    let take = |regions: &mut [Option<Region>], draft: usize| {
        regions[draft].take().expect("a draft is in one step")
    };
    let statement = |step| match step {
        Step::Region(draft) => take(regions, draft).into(),
        Step::For { counter, count, body } => {
            let (count, body) = (take(regions, count), statements(body, regions));
            Statement::For(Box::new(Loop { counter, count, prologue: Block::new(), body }))
        }
        Step::Break(condition) => Statement::Break(Box::new(take(regions, condition))),
        Step::If { condition, sides } => {
            let [then, otherwise] = sides.map(|side| statements(side, regions));
            Statement::If(Box::new(take(regions, condition)), then, otherwise)
        }
    };
    steps.into_iter().map(statement).collect()
}

impl Fused {
    pub(super) fn replace(self, kernel: &mut Kernel) {
        (kernel.body, kernel.buffers, kernel.tile.body) =
            (Some(self.body), self.buffers, self.rematerialised);
        // The regions and buffers now say what these notes did.
        for notes in &mut kernel.notes {
            (notes.layout, notes.carried_in) = (None, None);
            notes.placement.take_if(|placement| *placement != Placement::Rematerialised);
        }
        name_for_readers(kernel);
        self.added
            .into_iter()
            .for_each(|ty| _ = kernel.add_value(ValueInfo::new(ty), Notes::default()));
    }
}

/// Names the counters, and the loads that have buffers, where the user did not.
fn name_for_readers(kernel: &mut Kernel) {
    let signature = &kernel.tile.signature;
    let loads = kernel.regions().into_iter().filter_map(|region| {
        let Sink::Write(buffer, value) = region.sink else { return None };
        let name = match *region.definition(value)? {
            Op::Load(Source::Tensor(number), _) => &signature.tensors[number as usize].name,
            Op::Load(Source::Weight(number), _) => &signature.weights[number as usize].name,
            _ => return None,
        };
        Some((buffer, value, name.clone()))
    });
    for (buffer, value, name) in loads.collect::<Vec<_>>() {
        kernel.buffers[buffer.index()].name.get_or_insert_with(|| name.clone());
        kernel.tile.values[value.index()].name.get_or_insert(name);
    }
    for counter in &kernel.tile.body.params {
        kernel.tile.values[counter.index()].name.get_or_insert_with(|| "i".into());
    }
}
