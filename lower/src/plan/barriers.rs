//! Puts a barrier before each nest that could otherwise meet another lane's earlier access.
//!
//! Barriers stand between nests only, where control flow is alike for the whole workgroup.

use super::{Action, Body, Early, Plan, Step};
use crate::graph::Graph;
use std::ops::Range;
use tilekiln_ir::lane::Barrier;
use tilekiln_ir::tile::{Inst, Op, Source};

/// An access to bytes of shared memory, or to whole tensors by number.
#[derive(Clone, PartialEq)]
struct Touch {
    /// The barrier that orders it.
    needs: Barrier,
    range: Range<u32>,
    writes: bool,
}

struct Placer {
    touches: Vec<Vec<Touch>>,
    barriers: Vec<Option<Barrier>>,
    /// Whether each nest writes for the next iteration, which begins with a barrier.
    copies: Vec<bool>,
}

pub(super) fn place(graph: &Graph<'_>, plan: &mut Plan<'_>) {
    let touches = (0..plan.nests.len()).map(|nest| touches(graph, plan, nest)).collect();
    let copies = plan.nests.iter().map(|nest| nest.early == Some(Early::Copied)).collect();
    let mut placer = Placer { touches, barriers: vec![None; plan.nests.len()], copies };
    placer.body(&plan.body, &mut Vec::new());
    plan.nests.iter_mut().zip(placer.barriers).for_each(|(nest, barrier)| nest.barrier = barrier);
}

fn touches(graph: &Graph<'_>, plan: &Plan<'_>, nest: usize) -> Vec<Touch> {
    let nest = &plan.nests[nest];
    let homes = nest
        .reads
        .iter()
        .map(|read| (read.home, false))
        .chain(nest.fills().map(|home| (home, true)));
    let shared = homes.filter_map(|(home, writes)| {
        let buffer = plan.buffer(home)?;
        let range = buffer.offset_bytes..buffer.offset_bytes + buffer.bytes;
        Some(Touch { needs: Barrier::Workgroup, range, writes })
    });
    let written = if let Action::Write(inst, _) = nest.action { Some(inst) } else { None };
    let global = nest.loads.iter().copied().chain(written).filter_map(|inst: &Inst| {
        let (range, writes) = match inst.op {
            Op::Load(Source::Tensor(n), _)
                if graph.kernel.signature.tensors[n as usize].writable =>
            {
                (n..n + 1, false)
            }
            Op::Store(n, ..) => (n..n + 1, true),
            // It orders the accesses of the whole workgroup, to every tensor.
            Op::Atomic(..) => (0..u32::MAX, true),
            _ => return None,
        };
        Some(Touch { needs: Barrier::WorkgroupGlobal, range, writes })
    });
    shared.chain(global).collect()
}

fn merge(pending: &mut Vec<Touch>, more: &[Touch]) {
    for touch in more {
        if !pending.contains(touch) {
            pending.push(touch.clone());
        }
    }
}

impl Placer {
    /// The barrier that `nest` needs after these accesses.
    fn needed(&self, nest: usize, pending: &[Touch]) -> Option<Barrier> {
        let clash = |a: &Touch, b: &Touch| {
            let overlap = a.range.start < b.range.end && b.range.start < a.range.end;
            a.needs == b.needs && overlap && (a.writes || b.writes)
        };
        let clashing = self.touches[nest].iter().filter(|a| pending.iter().any(|b| clash(a, b)));
        clashing.map(|touch| touch.needs).max()
    }

    fn nest(&mut self, nest: usize, pending: &mut Vec<Touch>) {
        self.barriers[nest] = self.barriers[nest].max(self.needed(nest, pending));
        pending.retain(|touch| Some(touch.needs) > self.barriers[nest]);
        if !self.copies[nest] {
            merge(pending, &self.touches[nest]);
        }
    }

    fn body(&mut self, body: &Body, pending: &mut Vec<Touch>) {
        for step in &body.steps {
            match step {
                Step::Nest(nest) => self.nest(*nest, pending),
                Step::Loop { count, body, .. } => self.repeated(*count, body, pending),
                Step::Branch { condition, sides: [then, otherwise] } => {
                    self.nest(*condition, pending);
                    let mut other = pending.clone();
                    self.body(then, pending);
                    self.body(otherwise, &mut other);
                    merge(pending, &other);
                }
            }
        }
        body.yields.iter().for_each(|&nest| self.nest(nest, pending));
    }

    fn repeated(&mut self, count: usize, body: &Body, pending: &mut Vec<Touch>) {
        // What came before the loop is waited for once, not in every iteration.
        let inside =
            body.flatten().0.into_iter().filter_map(|nest| self.needed(nest, pending)).max();
        self.barriers[count] = self.barriers[count].max(inside);
        self.nest(count, pending);
        let copies = |step: &Step| matches!(*step, Step::Nest(nest) if self.copies[nest]);
        if let (Some(&Step::Nest(first)), true) =
            (body.steps.first(), body.steps.iter().any(copies))
        {
            self.barriers[first] = self.barriers[first].max(Some(Barrier::Workgroup));
        }
        // Barriers are only ever added, so a second iteration leaves nothing new for a third.
        for _ in 0..2 {
            let mut after = pending.clone();
            self.body(body, &mut after);
            merge(pending, &after);
        }
    }
}
