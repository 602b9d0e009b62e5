//! The kernel's own loops and branches, and their variables.

use super::{Emitter, Index};
use crate::plan::{Action, Body, Read, Step};
use tilekiln_ir::lane::{Op, Value};
use tilekiln_ir::tile;

impl Emitter<'_, '_> {
    pub(super) fn body(&mut self, body: &Body) {
        self.steps(&body.steps);
        self.yields(&body.yields);
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Nest(nest) => self.emit_nest(*nest, None),
                Step::Loop { count, counter, body } => {
                    let count = self.control(*count);
                    let Some(is_interior) = self.loop_interior_test(body, *counter, count) else {
                        self.emit_loop(body, *counter, count);
                        continue;
                    };
                    self.fork(is_interior, true, |this, truth| {
                        let early = this.plan.early_nests(body);
                        this.inside.extend(early.iter().filter(|_| truth));
                        this.emit_loop(body, *counter, count);
                        this.inside.retain(|nest| !early.contains(nest));
                    });
                }
                Step::Branch { condition, sides } => {
                    let condition = self.control(*condition);
                    self.branch(condition, |this, truth| this.body(&sides[usize::from(!truth)]));
                }
            }
        }
    }

    fn emit_loop(&mut self, body: &Body, counter: tile::Value, count: Value) {
        let (early, mut variables) = (self.plan.early_nests(body), self.variables(body));
        variables.extend(self.start_early(&early, counter, count));
        let number = self.code.open_loop(count, &variables);
        self.advance_early(&early, counter, number, count);
        self.counters.insert(counter, number);
        self.steps(&body.steps[early.len()..]);
        self.yields(&body.yields);
        let body = self.code.close();
        self.code.effect(Op::Loop { counter: number, count, body });
    }

    fn variables(&mut self, body: &Body) -> Vec<u32> {
        let homes = body.yields.iter().filter_map(|&nest| self.plan.nests[nest].fills());
        homes.map(|home| self.array(home)).collect()
    }

    fn control(&mut self, nest: usize) -> Value {
        self.enter(nest);
        let Action::Control(value) = self.nest().action else { unreachable!("this nest controls") };
        let zero = self.zero();
        self.evaluate(value, &[[zero; 2]])[0]
    }

    /// Gives variables their next values. One that is still to be read gets its own by way of a
    /// second array.
    fn yields(&mut self, nests: &[usize]) {
        let mut copies = Vec::new();
        for (number, &nest) in nests.iter().enumerate() {
            let Some(home) = self.plan.nests[nest].fills() else { continue };
            let reads =
                |nest: &usize| self.plan.nests[*nest].reads.iter().filter(|r| r.home == home);
            let is_needed = reads(&nest).any(|read: &Read| !read.in_place)
                || nests[number + 1..].iter().any(|later| reads(later).next().is_some());
            let variable = self.array(home);
            let next = is_needed.then(|| self.new_array(home));
            self.emit_nest(nest, next);
            copies.extend(next.map(|next| (nest, next, variable)));
        }
        for (nest, from, to) in copies {
            self.nest = Some(&self.plan.nests[nest]);
            self.rolled = self.code.target.rolled;
            self.for_each_block([1, 1], 1, &mut |this, block| {
                let element: Index = this.element_number(this.nest().shape, block.map(|s| s.first));
                let value = this.code.get(from, element);
                this.code.set(to, element, value);
            });
        }
    }
}
