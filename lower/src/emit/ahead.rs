//! The nests of a loop that read their tiles an iteration early, while the products run.

use super::Emitter;
use crate::code::{Fetch, Traffic};
use crate::plan::{Body, Early, Step};
use tilekiln_ir::lane::{Binary, Compare, Op, Value};
use tilekiln_ir::tile;

impl Emitter<'_, '_> {
    /// Whether an innermost loop's early nests pass their interior tests in every iteration, if
    /// they have any and the first and last iteration tell. Such a loop is then written twice.
    pub(super) fn loop_interior_test(
        &mut self,
        body: &Body,
        counter: tile::Value,
        count: Value,
    ) -> Option<Value> {
        if !body.steps.iter().all(|step| matches!(step, Step::Nest(_))) {
            return None;
        }
        let (zero, any) = (self.code.word(0), self.code.first_iteration(count));
        let last = self.code.with(Binary::Sub, count, 1);
        let last = self.code.with(Binary::MaxSigned, last, 0);
        let mut all = None;
        for nest in self.plan.early_nests(body) {
            self.select_nest(nest);
            let [first_starts, starts] = [zero, any].map(|number| {
                self.counters.insert(counter, number);
                self.tested_starts()
            });
            for (first, start) in first_starts.into_iter().zip(starts) {
                let step = self.code.coefficient(start, any);
                let moved = self.code.sum(vec![(any, step)], 0);
                if !self.code.is_natural(start) || self.code.subtract(start, moved) != first {
                    return None;
                }
            }
            for number in [zero, last] {
                self.counters.insert(counter, number);
                let Some(test) = self.interior_test() else { continue };
                all = Some(all.map_or(test, |all| self.code.and(all, test)));
            }
        }
        all.filter(|&test| self.code.as_constant(test).is_none())
    }

    /// Reads the first iteration's tiles, and gives the arrays that some of them wait in.
    pub(super) fn start_early(
        &mut self,
        nests: &[usize],
        counter: tile::Value,
        count: Value,
    ) -> Vec<u32> {
        if nests.is_empty() {
            return Vec::new();
        }
        self.fetched.retain(|nest, _| !nests.contains(nest));
        let zero = self.code.word(0);
        let runs = self.code.compare(Compare::LessSigned, zero, count);
        let first = self.code.first_iteration(count);
        self.counters.insert(counter, first);
        self.set_turns(nests, zero);
        self.fork(runs, true, |this, truth| {
            nests.iter().filter(|_| truth).for_each(|&nest| this.read_early(nest));
        });
        // A loop that never runs has recorded nothing, and is written with plain loads.
        for &nest in
            nests.iter().filter(|&&nest| self.plan.nests[nest].early == Some(Early::Fetched))
        {
            self.fetched.entry(nest).or_default();
        }
        nests
            .iter()
            .filter_map(|nest| self.fetched.get(nest))
            .flatten()
            .flat_map(Fetch::arrays)
            .collect()
    }

    /// Begins iteration `number`: completes its own tiles, and starts on those of the next.
    pub(super) fn advance_early(
        &mut self,
        nests: &[usize],
        counter: tile::Value,
        number: Value,
        count: Value,
    ) {
        if nests.is_empty() {
            return;
        }
        if nests.iter().any(|&nest| self.plan.nests[nest].early == Some(Early::Copied)) {
            self.code.effect(Op::AwaitCopies);
        }
        self.counters.insert(counter, number);
        for &nest in nests {
            self.enter(nest);
            if let Some(record) = self.fetched.get(&nest) {
                self.code.traffic = Traffic::Committing(record.clone().into());
                self.emit_current(None);
                self.code.traffic = Traffic::Direct;
            }
        }
        let next = self.code.with(Binary::Add, number, 1);
        let goes_on = self.code.compare(Compare::LessSigned, next, count);
        // The same number where it matters, but known to stay in the counter's range.
        let last = self.code.with(Binary::Sub, count, 1);
        let next = self.code.binary(Binary::Min, next, last);
        self.code.bound_as_counter(next, count);
        self.counters.insert(counter, next);
        self.set_turns(nests, next);
        self.fork(goes_on, true, |this, truth| {
            nests.iter().filter(|_| truth).for_each(|&nest| this.read_early(nest));
        });
        self.set_turns(nests, number);
    }

    fn set_turns(&mut self, nests: &[usize], number: Value) {
        let turn = self.code.with(Binary::And, number, 1);
        let homes = nests.iter().filter_map(|&nest| self.plan.nests[nest].fills());
        self.turns
            .extend(homes.filter_map(|home| Some((self.plan.buffer(home)?.offset_bytes, turn))));
    }

    fn read_early(&mut self, nest: usize) {
        self.select_nest(nest);
        self.code.traffic = match (self.nest().early, self.fetched.get(&nest)) {
            (_, Some(record)) => Traffic::Fetching(record.clone().into()),
            (Some(Early::Fetched), _) => Traffic::Recording(Vec::new()),
            _ => Traffic::Copying(<_>::default()),
        };
        self.emit_current(None);
        if let Traffic::Recording(record) = std::mem::take(&mut self.code.traffic) {
            self.fetched.insert(nest, record);
        }
    }
}
