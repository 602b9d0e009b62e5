//! Finds the tiles that follow from weights alone, and are worth preparing.

use crate::analysis::graph::Graph;
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::tile::{Access, Axis, Inst, Op, SCALAR, Source, Type, Value};
use tilekiln_ir::{Element, Numerics};

/// A prepared weight takes no more than this, or else than twice the weights that it is made of.
const SMALL_BYTES: u64 = 4 << 20;
const MOST_PREPARED: usize = 1024;
/// How many operations are looked at in all. What is left then stays in the kernel.
const MOST_EFFORT: usize = 1 << 20;

/// What differs between two computations of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variable {
    Workgroup(u32),
    Counter(Value),
}

/// A variable that takes each of `count` values from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bounded {
    pub is: Variable,
    pub count: u32,
}

/// A tile to prepare.
pub struct Chosen {
    pub value: Value,
    /// The values that lead to it, and itself, each after its operands.
    pub slice: Vec<Value>,
    /// The variables of each of those, outermost first.
    pub variables: FxHashMap<Value, Vec<Bounded>>,
    /// The weights that it is made of: at least one.
    pub weights: Vec<u32>,
}

/// What is known of a value that no launch can change.
#[derive(Clone)]
struct Static {
    variables: Vec<Bounded>,
    reads_weights: bool,
    /// Its place in the kernel's text.
    position: usize,
}

struct Chooser<'a> {
    graph: &'a Graph<'a>,
    statics: FxHashMap<Value, Static>,
    /// The values that the rest of the kernel reads.
    needed: FxHashSet<Value>,
    effort: usize,
}

pub fn tiles(graph: &Graph<'_>, numerics: Numerics) -> Vec<Chosen> {
    let (mut barred, mut effort) = (FxHashSet::default(), 0);
    while effort < MOST_EFFORT {
        let (statics, needed) = Default::default();
        let mut chooser = Chooser { graph, statics, needed, effort };
        let order = chooser.survey(&barred);
        let (chosen, kept) = chooser.choose(&order);
        // All readers of a value see the same one, so what `fast` may round its own way is never
        // computed both in the kernel and in a preparation.
        let inside = chosen.iter().flat_map(|tile| &tile.slice);
        let twice: Vec<_> = inside.filter(|it| kept.contains(it) && rounds(graph, **it)).collect();
        if twice.is_empty() || numerics != Numerics::Fast {
            return chosen;
        }
        barred.extend(twice);
        effort = chooser.effort + graph.kernel.values.len();
    }
    Vec::new()
}

impl Chooser<'_> {
    /// Finds the static values, and gives them in order.
    fn survey(&mut self, barred: &FxHashSet<Value>) -> Vec<Value> {
        let (graph, mut order) = (self.graph, Vec::new());
        graph.kernel.body.walk(&mut |inst| {
            self.needed.extend(inst.op.blocks().into_iter().flat_map(|block| &block.yields));
            if let Op::For { count, body, .. } = &inst.op
                && let Some(&Op::Constant(_, count @ 1..=0x7fff_ffff)) = graph.op(*count)
            {
                let (counter, position) = (body.params[0], order.len());
                let variables = vec![Bounded { is: Variable::Counter(counter), count }];
                self.statics.insert(counter, Static { variables, reads_weights: false, position });
                order.push(counter);
            }
            match self.derive(inst, order.len()).filter(|_| !barred.contains(&inst.results[0])) {
                Some(known) => {
                    self.statics.insert(inst.results[0], known);
                    order.push(inst.results[0]);
                }
                None => self.needed.extend(inst.op.operands()),
            }
        });
        order
    }

    fn derive(&self, inst: &Inst, position: usize) -> Option<Static> {
        let mut known = Static { variables: Vec::new(), reads_weights: false, position };
        match inst.op {
            Op::Argument(_) | Op::Load(Source::Tensor(_), _) => return None,
            _ if !inst.op.is_pure() => return None,
            Op::Workgroup(axis) => {
                let count = self.graph.kernel.signature.grid.get(axis as usize)?.as_constant()?;
                let count = u32::try_from(count).ok().filter(|&count| count > 0)?;
                known.variables.push(Bounded { is: Variable::Workgroup(axis), count });
            }
            Op::Load(Source::Weight(_), _) => known.reads_weights = true,
            _ => {}
        }
        for operand in inst.op.operands() {
            let operand = self.statics.get(&operand)?;
            known.variables.extend(&operand.variables);
            known.reads_weights |= operand.reads_weights;
        }
        known.variables.sort();
        known.variables.dedup();
        Some(known)
    }

    /// The tiles to prepare, and the static values that the kernel still computes.
    fn choose(&mut self, order: &[Value]) -> (Vec<Chosen>, FxHashSet<Value>) {
        let (mut chosen, mut kept) = (Vec::new(), FxHashSet::default());
        for &value in order.iter().rev() {
            if !self.needed.contains(&value) {
                continue;
            }
            match self.worthwhile(value).filter(|_| chosen.len() < MOST_PREPARED) {
                Some(tile) => chosen.push(tile),
                None => {
                    kept.insert(value);
                    self.needed.extend(self.graph.op(value).into_iter().flat_map(Op::operands));
                }
            }
        }
        chosen.reverse();
        (chosen, kept)
    }

    /// A tile is worth it if it takes work, and a workgroup then reads no more than before. So
    /// quantised weights are still decoded in the kernel.
    fn worthwhile(&mut self, value: Value) -> Option<Chosen> {
        let (graph, kernel) = (self.graph, self.graph.kernel);
        let ty = kernel.ty(value);
        let is_smaller_before = match *graph.op(value)? {
            Op::Broadcast(..) => true,
            Op::Convert(to, from) => to.bytes() > kernel.ty(from).element.bytes(),
            _ => false,
        };
        let is_storable = !matches!(ty.element, Element::Bool | Element::I64) && ty.shape != SCALAR;
        if !self.statics[&value].reads_weights || is_smaller_before || !is_storable {
            return None;
        }
        let slice = self.slice(value)?;
        let (mut weights, mut read_bytes, mut has_work) = (Vec::new(), 0, false);
        for &part in slice.iter().filter(|part| self.statics[part].reads_weights) {
            if let Some(&Op::Load(Source::Weight(weight), _)) = graph.op(part) {
                read_bytes += bytes(kernel.ty(part));
                weights.extend((!weights.contains(&weight)).then_some(weight));
            }
            has_work |= is_work(graph, part);
        }
        let counts = self.statics[&value].variables.iter().map(|it| u64::from(it.count));
        let stored_bytes = counts.fold(bytes(ty), u64::saturating_mul);
        let sources = weights.iter().map(|&it| kernel.signature.weights[it as usize].bytes());
        let most_bytes = (2 * sources.sum::<u64>()).clamp(SMALL_BYTES, 1 << 30);
        let variables = slice.iter().map(|it| (*it, self.statics[it].variables.clone())).collect();
        (has_work && bytes(ty) <= read_bytes && stored_bytes <= most_bytes).then_some(Chosen {
            value,
            slice,
            variables,
            weights,
        })
    }

    fn slice(&mut self, value: Value) -> Option<Vec<Value>> {
        let (mut seen, mut waiting) = (FxHashSet::from_iter([value]), vec![value]);
        while let Some(next) = waiting.pop() {
            self.effort += 1;
            if self.effort > MOST_EFFORT {
                return None;
            }
            let operands = self.graph.op(next).into_iter().flat_map(Op::operands);
            waiting.extend(operands.filter(|&operand| seen.insert(operand)));
        }
        let mut slice = Vec::from_iter(seen);
        slice.sort_by_key(|part| self.statics[part].position);
        Some(slice)
    }
}

fn bytes(Type { element, shape: [rows, columns] }: Type) -> u64 {
    u64::from(rows) * u64::from(columns) * u64::from(element.bytes())
}

/// Whether it does more than packing can: that reorders a matrix's elements, and widens them.
fn is_work(graph: &Graph<'_>, value: Value) -> bool {
    let ty = graph.kernel.ty(value);
    match graph.op(value) {
        None | Some(Op::Broadcast(..) | Op::Slice { .. } | Op::Reshape(..) | Op::Concat(..)) => {
            false
        }
        Some(Op::Bitcast(..)) => false,
        Some(Op::Transpose(_)) => !ty.shape.contains(&1),
        Some(&Op::Convert(to, from)) => to.bytes() < graph.kernel.ty(from).element.bytes(),
        Some(Op::Load(_, access)) => !is_rectangle(graph, access),
        Some(_) => true,
    }
}

/// Whether it reads a part of one matrix, as that lies.
fn is_rectangle(graph: &Graph<'_>, access: &Access) -> bool {
    let matrix = [Some(Axis::Column), Some(Axis::Row)].into_iter().chain(std::iter::repeat(None));
    let is_vector = access.shape.contains(&1);
    let mut indices = access.indices.iter().rev().zip(matrix);
    access.operands().all(|operand| graph.shape(operand) == SCALAR)
        && indices.all(|(index, own)| {
            index.along.is_none() || index.along == own || is_vector && own.is_some()
        })
}

/// Whether `fast` may give it other bits than `exact` does.
fn rounds(graph: &Graph<'_>, value: Value) -> bool {
    let is_copy = |op: &Op| {
        crate::analysis::graph::is_view(op)
            || matches!(op, Op::Constant(..) | Op::Load(..) | Op::Concat(..) | Op::Select(..))
            || matches!(*op, Op::Convert(to, from) if to.bytes() > graph.kernel.ty(from).element.bytes())
    };
    graph.kernel.ty(value).element.is_float() && !graph.op(value).is_none_or(is_copy)
}
