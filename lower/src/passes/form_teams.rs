//! Runs a loop's iterations side by side, each on a *team* of subgroups.
//!
//! It takes a loop of the form `sum = gemm(part(i), weights(i), sum)`, such as one over the heads of
//! attention. A team computes one `part` for all rows, so it reads that part's weights once and uses
//! each for many rows. The parts meet in shared memory, and all subgroups then add them to `sum` in
//! the loop's order, so no result changes.

use crate::analysis::graph::{Graph, is_view};
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::placed::{Kernel, Notes, Placement, Space, Variant};
use tilekiln_ir::tile::{self, Axis, Binary, Block, Inst, Op, SCALAR, Type, Value, ValueInfo};
use tilekiln_ir::{Diagnostic, Element, Location};

/// A part has whole steps of K.
const PART_COLUMNS: u32 = 32;

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    if kernel.policy.teams > 1 {
        let before = kernel.tile.clone();
        let (mut body, graph) = (std::mem::take(&mut kernel.tile.body), &Graph::new(&before));
        Spreader { kernel, graph, insts: Vec::new(), location: Location::default() }
            .block(&mut body);
        kernel.tile.body = body;
    }
    Ok(())
}

/// Whether so many teams could share any loop of a kernel.
pub fn applies(kernel: &tile::Kernel, teams: u32) -> bool {
    let (graph, mut found) = (Graph::new(kernel), false);
    kernel.body.walk(&mut |inst| found |= rounds(&graph, inst, teams).is_some());
    found
}

/// How many iterations each team has, if this is such a loop.
fn rounds(graph: &Graph<'_>, inst: &Inst, teams: u32) -> Option<u32> {
    let Op::For { count, body, .. } = &inst.op else { return None };
    let constant = |value| match graph.op(value) {
        Some(&Op::Constant(_, bits)) if bits as i32 > 0 => Some(bits),
        _ => None,
    };
    let count = constant(*count).filter(|count| count.is_multiple_of(teams))?;
    let is_inside = |value: Value| body.insts.iter().any(|inst| inst.results.contains(&value));
    let is_sum = |(&param, &next): (&Value, &Value)| {
        matches!(graph.op(next), Some(&Op::Gemm { a, b, c, .. })
            if c == param && graph.uses(param) == 1 && graph.uses(next) == 1
                && is_inside(a) && graph.follows_gemm(a) && graph.is_rematerialisable(b)
                && graph.shape(a)[0] > 1 && graph.shape(a)[1].is_multiple_of(PART_COLUMNS)
                && u64::from(graph.shape(a).iter().product::<u32>() * teams) <= tile::LARGEST_TILE_ELEMENTS)
    };
    // Teams share barriers, so all must take one path. And they would race for a tensor.
    let mut is_plain = true;
    body.walk(&mut |inst| {
        is_plain &= match inst.op {
            Op::For { count, .. } => constant(count).is_some(),
            Op::If { .. } | Op::Break(_) | Op::Store(..) | Op::Atomic(..) => false,
            _ => true,
        }
    });
    let sums = !body.yields.is_empty() && body.params[1..].iter().zip(&body.yields).all(is_sum);
    (is_plain && sums).then_some(count / teams)
}

struct Spreader<'a> {
    kernel: &'a mut Kernel,
    /// Of the kernel as it was.
    graph: &'a Graph<'a>,
    /// The block so far, and the place of what is added to it.
    insts: Vec<Inst>,
    location: Location,
}

impl Spreader<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut inst in std::mem::take(&mut block.insts) {
            if let Some(rounds) = rounds(self.graph, &inst, self.kernel.policy.teams) {
                self.spread(inst, rounds);
                block.insts.append(&mut self.insts);
                continue;
            }
            inst.op.blocks_mut().into_iter().for_each(|it| self.block(it));
            block.insts.push(inst);
        }
    }

    fn spread(&mut self, Inst { results, op, location }: Inst, rounds: u32) {
        let Op::For { initial, mut body, .. } = op else { return };
        let (teams, counter) = (self.kernel.policy.teams, body.params[0]);
        self.location = location.clone();
        let round = self.kernel.add_value(ValueInfo::new(index()), Notes::default());
        let first = if rounds == 1 {
            self.constant(0)
        } else {
            let teams = self.constant(teams);
            self.push(Op::Binary(Binary::Mul, round, teams), index(), None)
        };
        let team = self.push(Op::Iota(Axis::Column, 1), index(), Some(Variant::Team));
        self.kernel.notes[team.index()].in_team = true;
        let is_sum = |inst: &mut Inst| inst.results.iter().any(|it| body.yields.contains(it));
        let sums: Vec<Inst> = body.insts.extract_if(.., is_sum).collect();
        let op = Op::Binary(Binary::Add, first, team);
        let mut parts = Block::default();
        parts.insts.push(Inst { results: vec![counter], op, location: location.clone() });
        parts.insts.extend(body.insts.iter().cloned());
        self.note_as_teams(&parts);
        self.insts.extend(parts.insts);
        for sum in sums {
            let number = body.yields.iter().position(|it| sum.results == [*it]).unwrap_or(0);
            let ends = match rounds {
                1 => [initial[number], results[number]],
                _ => [body.params[number + 1], body.yields[number]],
            };
            self.add_parts(&sum, ends, first, &body);
        }
        if rounds > 1 {
            (body.params[0], body.insts) = (round, std::mem::take(&mut self.insts));
            let count = self.constant(rounds);
            self.insts.push(Inst { results, op: Op::For { count, initial, body }, location });
        }
    }

    /// Notes what each team has its own of, and puts in shared memory the A operands that all read.
    fn note_as_teams(&mut self, parts: &Block) {
        let (graph, notes) = (self.graph, &mut self.kernel.notes);
        parts.walk(&mut |inst| {
            let differs = inst.op.operands().iter().any(|it| notes[it.index()].in_team);
            let carried = inst.op.blocks().into_iter().flat_map(|block| &block.params[1..]);
            for &value in inst.results.iter().chain(carried) {
                notes[value.index()].in_team = differs || !graph.is_rematerialisable(value);
            }
            let Op::Gemm { mut a, .. } = inst.op else { return };
            while let Some(view) = graph.op(a).filter(|op| is_view(op)) {
                a = view.operands()[0];
            }
            let common = &mut notes[a.index()];
            if !common.in_team && !graph.is_rematerialisable(a) {
                common.placement = Some(Placement::Spilled(Space::Shared));
                common.carried_in =
                    matches!(graph.op(a), Some(Op::If { .. })).then_some(Space::Shared);
            }
        });
    }

    /// Defines `end` as `start` plus each team's part, by the GEMM `sum` of the loop's `body`.
    fn add_parts(&mut self, sum: &Inst, [start, end]: [Value; 2], first: Value, body: &Block) {
        let Op::Gemm { a, b, step, .. } = sum.op else { return };
        let (teams, part) = (self.kernel.policy.teams, self.kernel.ty(a));
        self.location = sum.location.clone();
        let all = Type { shape: [part.shape[0], part.shape[1] * teams], ..part };
        let all = self.push(
            Op::Concat(Axis::Column, vec![a; teams as usize]),
            all,
            Some(Variant::Gathered),
        );
        self.kernel.tile.values[all.index()].name = self.kernel.tile.values[a.index()].name.clone();
        let mut c = start;
        for team in 0..teams {
            let number = self.constant(team);
            let iteration = self.push(Op::Binary(Binary::Add, first, number), index(), None);
            let b = self.again(b, body, iteration);
            let slice =
                Op::Slice { tile: all, start: [0, team * part.shape[1]], shape: part.shape };
            let op = Op::Gemm { a: self.push(slice, part, None), b, c, step };
            c = if team + 1 < teams { self.twin(sum.results[0]) } else { end };
            self.kernel.notes[c.index()].mma = self.kernel.notes(sum.results[0]).mma.clone();
            self.kernel.tile.values[c.index()].allowed = self.kernel.tile.allowed(sum.results[0]);
            self.insts.push(Inst { results: vec![c], op, location: sum.location.clone() });
        }
    }

    /// A rematerialisable value of a loop's body, as it is in another iteration.
    fn again(&mut self, value: Value, body: &Block, iteration: Value) -> Value {
        let mut needed = FxHashSet::from_iter([value]);
        for inst in body.insts.iter().rev() {
            if inst.results.iter().any(|it| needed.contains(it)) {
                needed.extend(inst.op.operands());
            }
        }
        let mut twins = FxHashMap::from_iter([(body.params[0], iteration)]);
        for inst in
            body.insts.iter().filter(|inst| inst.results.iter().any(|it| needed.contains(it)))
        {
            let (mut op, twin) = (inst.op.clone(), self.twin(inst.results[0]));
            op.operands_mut()
                .into_iter()
                .for_each(|it| *it = twins.get(it).copied().unwrap_or(*it));
            twins.insert(inst.results[0], twin);
            self.insts.push(Inst { results: vec![twin], op, location: inst.location.clone() });
        }
        twins.get(&value).copied().unwrap_or(value)
    }

    /// A new value that is like this one, but the whole workgroup's.
    fn twin(&mut self, value: Value) -> Value {
        let notes = Notes { in_team: false, ..self.kernel.notes(value).clone() };
        self.kernel.add_value(self.kernel.tile.values[value.index()].clone(), notes)
    }

    fn push(&mut self, op: Op, ty: Type, variant: Option<Variant>) -> Value {
        let value =
            self.kernel.add_value(ValueInfo::new(ty), Notes { variant, ..Notes::default() });
        self.insts.push(Inst { results: vec![value], op, location: self.location.clone() });
        value
    }

    fn constant(&mut self, number: u32) -> Value {
        self.push(Op::Constant(Element::I32, number), index(), None)
    }
}

fn index() -> Type {
    Type::new(Element::I32, SCALAR)
}
