//! Writes one lane's part of a plan.
//!
//! Everything rests on one question: what are a value's elements at these *points*? A nest asks
//! it for the points that its lane owns, and the answer follows the value's definition back to
//! homes, tensors and weights.

mod access;
mod ahead;
mod evaluate;
mod homes;
mod nest;
mod opaque;
mod product;
mod reduce;
mod steps;

use super::code::{Code, Fetch, Index};
use super::graph::Graph;
use super::layout::Distribution;
use super::plan::{Nest, Plan};
use rustc_hash::FxHashMap;
use tilekiln_ir::abi::{Abi, ArgumentKind};
use tilekiln_ir::expr::Expr;
use tilekiln_ir::lane::{self, Binary, Op, Scalar, Value};
use tilekiln_ir::signature::{LARGEST_EXTENT, TENSOR_BYTES_LIMIT};
use tilekiln_ir::storage::{Axis, Bit};
use tilekiln_ir::target::FragmentLayout;
use tilekiln_ir::tile::{self, Shape};
use tilekiln_ir::{Diagnostic, Element};

/// The most values that one kernel may unroll to. The largest real kernels make a tenth of it.
const MOST_VALUES: usize = 4 << 20;

/// A row or column number, and whether it lies inside the tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Coordinate {
    index: Index,
    valid: Value,
}

/// A row and a column. What is computed for a point that is not valid is never stored or summed.
type Point = [Coordinate; 2];

/// Some of a subgroup's slots along one axis.
#[derive(Clone, Copy, Debug)]
struct Slots {
    first: Index,
    count: u32,
}

impl Slots {
    fn iter(self) -> impl Iterator<Item = Index> + Clone {
        (0..self.count).map(move |slot| self.first.plus(slot))
    }
}

/// The slots that a nest works on together. Their fragments are listed row by row.
type Block = [Slots; 2];

fn fragments([rows, columns]: Block) -> impl Iterator<Item = [Index; 2]> {
    rows.iter().flat_map(move |row| columns.iter().map(move |column| [row, column]))
}

struct Emitter<'p, 'a> {
    graph: &'p Graph<'a>,
    plan: &'p Plan<'a>,
    code: Code,
    abi: Abi,
    /// The array of each home in registers.
    arrays: Vec<Option<u32>>,
    counters: FxHashMap<tile::Value, Value>,
    /// The packed copy that a load of weights reads: by load, stored type, and whether it is read
    /// as cooperative matrices.
    packed: FxHashMap<(tile::Value, Scalar, bool), usize>,
    /// For each nest whose loads are made an iteration early, the arrays that they wait in.
    fetched: FxHashMap<usize, Vec<Fetch>>,
    /// For each doubled buffer, by its offset, which of the two is meant: 0 or 1.
    turns: FxHashMap<u32, Value>,
    /// The nests that are known to pass their interior tests.
    inside: Vec<usize>,
    /// The nest being written.
    nest: Option<&'p Nest<'a>>,
    /// Whether its loops stay loops.
    rolled: bool,
    /// Whether its runs of columns are known to be aligned and inside their tensors.
    interior: bool,
    /// The block being written, and the accumulators of each of the nest's windows on it.
    windows: FxHashMap<tile::Value, (Block, Vec<Value>)>,
    /// What has been evaluated in that block.
    known: FxHashMap<(tile::Value, Vec<Point>), Vec<Value>>,
}

pub fn function<'a>(graph: &Graph<'a>, plan: &Plan<'a>) -> Result<lane::Function, Diagnostic> {
    let code = Code::new(plan.choices.target, plan.choices.numerics);
    let (arrays, abi) = (vec![None; plan.homes.len()], abi(graph, plan));
    let (counters, packed, nest, rolled, interior, windows, known) = Default::default();
    let (fetched, turns, inside) = Default::default();
    let mut emitter = Emitter {
        fetched,
        turns,
        inside,
        graph,
        plan,
        code,
        abi,
        arrays,
        counters,
        packed,
        nest,
        rolled,
        interior,
        windows,
        known,
    };
    emitter.body(&plan.body);
    if emitter.is_too_long() {
        return Err(Diagnostic::new(format!(
            "the kernel is too long for {} once unrolled",
            plan.choices.target.name
        ))
        .with_help("work on smaller tiles, in a loop"));
    }
    if emitter.abi.packed_weight_bytes >= TENSOR_BYTES_LIMIT {
        let found =
            format!("the kernel's packed weights take {} bytes", emitter.abi.packed_weight_bytes);
        return Err(
            Diagnostic::new(found).with_help("they must stay under 2 GiB; split the kernel")
        );
    }
    let name = graph.kernel.signature.name.clone();
    Ok(emitter.code.finish(name, emitter.abi, all_halves_may_drop_roundings(graph)))
}

/// An emitter cannot tell one narrowing from another, so it may fuse them only if all allow it.
fn all_halves_may_drop_roundings(graph: &Graph<'_>) -> bool {
    let (mut any, mut all) = (false, true);
    graph.kernel.body.walk(&mut |inst| {
        if let tile::Op::Convert(Element::F16, _) | tile::Op::Binary(tile::Binary::Div, ..) =
            inst.op
            && graph.kernel.ty(inst.results[0]).element == Element::F16
        {
            any = true;
            all &= graph.allows(inst.results[0], tile::FastMath::DROPPED_ROUNDINGS);
        }
    });
    any && all
}

/// All of the ABI but the packed weights, which are laid out as they are first read.
fn abi(graph: &Graph<'_>, plan: &Plan<'_>) -> Abi {
    let (signature, target) = (&graph.kernel.signature, plan.choices.target);
    let mut better = target.shared_sizes_bytes.iter().copied();
    let better = better.find(|&size| plan.shared_bytes > 0 && size >= plan.shared_bytes);
    let mut abi = Abi::default();
    abi.workgroup_lanes = plan.choices.subgroups * target.subgroup_lanes;
    abi.subgroup_lanes = target.matrix_steps.first().map(|_| target.subgroup_lanes);
    abi.shared_bytes = better.unwrap_or(plan.shared_bytes);
    let numbered = |count: usize, kind: fn(u32) -> ArgumentKind| (0..count as u32).map(kind);
    numbered(signature.tensors.len(), ArgumentKind::Tensor)
        .chain(signature.weights.first().map(|_| ArgumentKind::Weights))
        .chain(numbered(signature.scalars.len(), ArgumentKind::Scalar))
        .chain(numbered(signature.grid.len(), ArgumentKind::FirstWorkgroup))
        .for_each(|kind| abi.push_argument(kind));
    abi.limit_block(target.argument_bytes);
    abi
}

impl<'p, 'a> Emitter<'p, 'a> {
    fn is_too_long(&self) -> bool {
        self.code.size() > MOST_VALUES
    }

    fn nest(&self) -> &'p Nest<'a> {
        self.nest.expect("values are evaluated inside a nest")
    }

    fn field(&self, kind: ArgumentKind) -> u32 {
        let field = self.abi.arguments.iter().position(|argument| argument.kind == kind);
        field.expect("the ABI has a field for each argument") as u32
    }

    /// A scalar argument, with what its limits say of it.
    fn argument(&mut self, number: u32) -> Value {
        let scalar = &self.graph.kernel.signature.scalars[number as usize];
        let word =
            self.code.pure(Op::Argument(self.field(ArgumentKind::Scalar(number))), Scalar::B32);
        match scalar.element {
            Element::F32 => self.code.bitcast(word, Scalar::F32),
            Element::I32 => {
                self.code.bound(word, scalar.minimum.into(), scalar.maximum.into());
                let zeros = scalar.multiple_of.trailing_zeros().min(8);
                let units = self.code.with(Binary::ShrSigned, word, zeros);
                let index = self.code.sum(vec![(units, 1 << zeros)], 0);
                if zeros < 2 { word } else { self.code.materialise(index) }
            }
            _ => word,
        }
    }

    fn formula(&mut self, formula: &Expr) -> Value {
        let (function, pair) = match formula {
            Expr::Constant(value) => return self.code.word(*value as u32),
            Expr::Scalar(name) => {
                let number =
                    self.graph.kernel.signature.scalars.iter().position(|s| s.name == *name);
                return self.argument(number.expect("the verifier has checked the name") as u32);
            }
            Expr::Add(pair) => (tile::Binary::Add, pair),
            Expr::Sub(pair) => (tile::Binary::Sub, pair),
            Expr::Mul(pair) => (tile::Binary::Mul, pair),
            Expr::Div(pair) => (tile::Binary::Div, pair),
            other => unreachable!("{other:?} has no rule here"),
        };
        let [a, b] = pair.each_ref().map(|side| self.formula(side));
        self.code.map_binary(function, Element::I32, &[a], &[b])[0]
    }

    /// A tensor's extent, which the host has checked.
    fn extent(&mut self, formula: &Expr) -> Index {
        let value = self.formula(formula);
        self.code.bound(value, 0, LARGEST_EXTENT.into());
        self.code.index(value)
    }

    fn workgroup(&mut self, axis: u32) -> Value {
        let count = self.formula(&self.graph.kernel.signature.grid[axis as usize]);
        let count = self.code.index(count);
        let first = self
            .code
            .pure(Op::Argument(self.field(ArgumentKind::FirstWorkgroup(axis))), Scalar::B32);
        let own = self.code.pure(Op::Workgroup(axis), Scalar::B32);
        let coordinate = self.code.binary(Binary::Add, first, own);
        self.code.bound(coordinate, 0, (self.code.greatest(count) - 1).max(0));
        coordinate
    }

    /// The subgroup's number in its workgroup.
    fn subgroup(&mut self) -> Value {
        let subgroups = self.plan.choices.subgroups;
        if subgroups == 1 {
            return self.code.word(0);
        }
        let subgroup = self.code.pure(Op::Subgroup, Scalar::B32);
        self.code.bound(subgroup, 0, i64::from(subgroups) - 1);
        subgroup
    }

    /// The subgroup's place along an axis. It is a single term, so that a branch can narrow it.
    fn subgroup_along(&mut self, distribution: &Distribution, axis: Axis) -> Value {
        let ([rows, _], subgroup) = (distribution.split, self.subgroup());
        match axis {
            _ if distribution.split[axis as usize] == 1 => self.code.word(0),
            Axis::Row => self.code.with(Binary::And, subgroup, rows - 1),
            Axis::Column => self.code.with(Binary::Shr, subgroup, rows.ilog2()),
        }
    }

    /// What the lane's number adds to a coordinate.
    fn lane_part(&mut self, layout: &FragmentLayout, axis: Axis) -> Index {
        let terms = layout.lanes.iter().enumerate().filter_map(|(number, bit)| match *bit {
            Some(Bit(of, bit)) if of == axis => Some((self.code.lane_bit(number), 1 << bit)),
            _ => None,
        });
        self.code.sum(terms.collect(), 0)
    }

    /// The first row or column of the subgroup's fragments in a slot.
    fn origin(&mut self, distribution: &Distribution, axis: Axis, slot: Index) -> Index {
        let (place, size) =
            (self.subgroup_along(distribution, axis), distribution.fragment.shape());
        let own = match self.code.as_constant(place) {
            Some(place) => Index::fixed(place * size[axis as usize]),
            None => self.code.sum(vec![(place, size[axis as usize] as i32)], 0),
        };
        self.code.scale_add(slot, distribution.period(axis), own)
    }

    /// The first row and column of a fragment of a tile. An axis of extent 1 has only its 0.
    fn corner(
        &mut self,
        distribution: &Distribution,
        shape: Shape,
        slots: [Index; 2],
    ) -> [Index; 2] {
        Axis::BOTH.map(|axis| match shape[axis as usize] {
            1 => Index::ZERO,
            _ => self.origin(distribution, axis, slots[axis as usize]),
        })
    }

    /// The points that this lane holds of a fragment whose first row and column are `corner`.
    fn points(&mut self, layout: &FragmentLayout, corner: [Index; 2], shape: Shape) -> Vec<Point> {
        let base = Axis::BOTH.map(|axis| {
            let lane = self.lane_part(layout, axis);
            self.code.add(corner[axis as usize], lane)
        });
        let point = |component| {
            let offset = layout.element(0, component);
            [0, 1].map(|axis| {
                let index = base[axis].plus(offset[axis]);
                Coordinate { index, valid: self.code.is_below(index, Index::fixed(shape[axis])) }
            })
        };
        (0..layout.components()).map(point).collect()
    }

    /// The points of a block of the nest's tile that this lane holds, fragment by fragment.
    fn block_points(&mut self, layout: &FragmentLayout, block: Block) -> Vec<Point> {
        let Nest { shape, ref distribution, .. } = *self.nest();
        let points = fragments(block).flat_map(|slots| {
            let corner = self.corner(distribution, shape, slots);
            self.points(layout, corner, shape)
        });
        points.collect()
    }

    /// The coordinate of an axis of extent 1.
    fn zero(&mut self) -> Coordinate {
        Coordinate { index: Index::ZERO, valid: self.code.truth(true) }
    }

    fn is_valid(&mut self, [row, column]: Point) -> Value {
        self.code.and(row.valid, column.valid)
    }

    /// Runs `body` for each number below `count`: in a loop, if the nest keeps its loops.
    fn repeat(&mut self, count: u32, carried: &[u32], mut body: impl FnMut(&mut Self, Index)) {
        if !self.rolled || count < 2 {
            for number in 0..count {
                if !self.is_too_long() {
                    body(self, Index::fixed(number));
                }
            }
            return;
        }
        let count = self.code.word(count);
        let counter = self.code.open_loop(count, carried);
        let (outer, index) = (std::mem::take(&mut self.known), self.code.index(counter));
        body(self, index);
        let body = self.code.close();
        self.code.effect(Op::Loop { counter, count, body });
        self.known = outer;
    }

    /// Runs `side` with `true` where a condition holds, and with `false` elsewhere.
    fn branch(&mut self, condition: Value, side: impl FnMut(&mut Self, bool)) {
        self.fork(condition, false, side);
    }

    /// As `branch`, for a condition that may be likely to hold.
    fn fork(&mut self, condition: Value, is_likely: bool, mut side: impl FnMut(&mut Self, bool)) {
        if let Some(truth) = self.code.as_constant(condition) {
            return side(self, truth == 1);
        }
        let [then, otherwise] = [true, false].map(|truth| {
            match truth && is_likely {
                true => self.code.open_likely_branch(),
                false => self.code.open_branch(),
            }
            side(self, truth);
            self.known.clear();
            self.code.close()
        });
        self.code.effect(Op::If(condition, then, otherwise));
    }
}
