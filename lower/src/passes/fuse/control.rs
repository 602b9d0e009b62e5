//! Blocks, loops, branches and stores. What a loop carries, or a branch gives, becomes a *variable*:
//! a buffer that several regions write.

use super::{Demand, Fuser, Step};
use tilekiln_ir::placed::{AccessMap, BufferId, Read, Region, Sink, Space, Storage};
use tilekiln_ir::tile::{Block, Inst, Op, SCALAR, Value};

impl<'a> Fuser<'a> {
    pub(super) fn block(&mut self, block: &'a Block, variables: &[BufferId]) -> Vec<Step> {
        let outer = (self.block, std::mem::take(&mut self.steps));
        self.block = std::ptr::from_ref(block).addr();
        let yields = self.assign(&block.yields, variables);
        block.insts.iter().rev().for_each(|inst| self.inst(inst));
        for (&param, &variable) in block.params.iter().skip(1).zip(variables) {
            self.place(param, Some(variable));
        }
        let mut steps = std::mem::replace(&mut self.steps, outer.1);
        steps.reverse();
        let copies: Vec<usize> =
            (0..yields.len()).filter_map(|at| self.by_way_of_a_copy(&yields[at..])).collect();
        steps.extend(yields.into_iter().chain(copies).map(Step::Region));
        self.block = outer.0;
        steps
    }

    fn inst(&mut self, inst: &'a Inst) {
        self.chain = 0;
        match &inst.op {
            Op::For { count, initial, body } => {
                let variables = self.variables(&inst.results);
                let (counter, body) = (body.params[0], self.block(body, &variables));
                let count = self.control(*count);
                self.steps.push(Step::For { counter, count, body });
                let drafts = self.assign(initial, &variables);
                self.steps.extend(drafts.into_iter().rev().map(Step::Region));
            }
            Op::Break(condition) => {
                let condition = self.control(*condition);
                self.steps.push(Step::Break(condition));
            }
            Op::If { condition, then, otherwise } => {
                let variables = self.variables(&inst.results);
                let sides = [then, otherwise].map(|side| self.block(side, &variables));
                let condition = self.control(*condition);
                self.steps.push(Step::If { condition, sides });
            }
            Op::Store(_, access, value) | Op::Atomic(_, _, access, value) => {
                // Only one lane performs each atomic operation, so all read its result from memory.
                let result = inst.results.first().and_then(|&result| {
                    let demands = Some(self.take_demands(result)).filter(|all| !all.is_empty())?;
                    let buffer =
                        self.buffer(result, self.in_memory(result, self.spilled_to(result)));
                    self.serve(result, buffer, &demands);
                    Some(buffer)
                });
                let draft = self.draft(Region::new(
                    access.shape,
                    self.layout(*value),
                    Sink::Store(inst.clone(), result),
                ));
                self.steps.push(Step::Region(draft));
                self.pass_on(
                    &inst.op,
                    access.shape,
                    Demand::new(draft, AccessMap::identity(access.shape)),
                );
            }
            _ => self.place(inst.results[0], None),
        }
    }

    fn control(&mut self, value: Value) -> usize {
        let draft = self.draft(Region::bare(value));
        self.demand(value, Demand::new(draft, AccessMap::identity(SCALAR)));
        draft
    }

    /// The buffers of a loop's or branch's results.
    fn variables(&mut self, results: &[Value]) -> Vec<BufferId> {
        let variable = |&result: &Value| {
            let space = self.kernel.notes(result).carried_in;
            let storage = match self.accumulators(result) {
                _ if space.is_some() => self.in_memory(result, space),
                Some(ty) => Storage::Accumulators(self.layout(result), ty),
                None => self.in_registers(result),
            };
            let buffer = self.buffer(result, storage);
            self.buffers[buffer.index()].is_variable = true;
            self.place(result, Some(buffer));
            buffer
        };
        results.iter().map(variable).collect()
    }

    /// The regions that put values in variables.
    fn assign(&mut self, values: &[Value], variables: &[BufferId]) -> Vec<usize> {
        let assign = |(&value, &variable)| {
            let demand = self.writer(value, variable);
            self.demand(value, demand);
            demand.draft
        };
        values.iter().zip(variables).map(assign).collect()
    }

    /// A block's variables change all at once. If the first of these regions would overwrite what
    /// one of them has yet to read, it writes a second buffer, and this gives the region that copies
    /// that back.
    fn by_way_of_a_copy(&mut self, yields: &[usize]) -> Option<usize> {
        let Region { shape, layout, sink: Sink::Write(variable, value), .. } =
            self.drafts[yields[0]].region
        else {
            return None;
        };
        let reads =
            |&draft: &usize| self.drafts[draft].region.reads.iter().any(|it| it.buffer == variable);
        // Along an axis of extent 1 many lanes read an element, and in memory one writes it. A matrix
        // load from shared memory also reads other lanes' elements.
        let held = &self.buffers[variable.index()];
        let races = (held.is_in(Space::Shared) || held.memory().is_some() && shape.contains(&1))
            && reads(&yields[0]);
        if !races
            && !self.drafts[yields[0]].shifted_reads.contains(&variable)
            && !yields[1..].iter().any(reads)
        {
            return None;
        }
        let buffer = BufferId(self.buffers.len() as u32);
        self.buffers.push(self.buffers[variable.index()].clone());
        self.region(yields[0]).sink = Sink::Write(buffer, value);
        let next = Value((self.kernel.notes.len() + self.added.len()) as u32);
        self.added.push(self.kernel.ty(value));
        let mut copy = Region::new(shape, layout, Sink::Write(variable, next));
        copy.reads.push(Read { value: next, buffer });
        Some(self.draft(copy))
    }
}
