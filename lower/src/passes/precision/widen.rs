//! Chooses the f16 values to compute in f32, on a target whose products add into f32.

use super::sums;
use crate::analysis::graph::Graph;
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::target::Halves;
use tilekiln_ir::tile::{Binary, FastMath, Inst, Op, SCALAR, Value};
use tilekiln_ir::{Element, Target};

// What an element costs, in halves of an instruction.
const PAIRED: u32 = 1;
const SINGLE: u32 = 2;
const NARROWING: u32 = 3;

struct Widener<'g, 'a> {
    graph: &'g Graph<'a>,
    target: &'g Target,
    /// The instructions that read each value; none stands for a yield.
    readers: FxHashMap<Value, Vec<Option<&'a Inst>>>,
    /// The halves that the target has as f32 anyway.
    sums: FxHashSet<Value>,
}

pub fn choose(graph: &Graph<'_>, target: &Target) -> FxHashSet<Value> {
    let sums = sums(graph, Element::F16, FastMath::DROPPED_ROUNDINGS);
    let mut widener = Widener { graph, target, readers: <_>::default(), sums };
    let mut arithmetic = Vec::new();
    graph.kernel.body.walk(&mut |inst| {
        widener.record(inst);
        arithmetic.extend(inst.results.first().filter(|&&result| widener.is_arithmetic(result)));
    });
    let mut wide = widener.after_sums(&arithmetic);
    if target.halves == Halves::Packed {
        for &value in arithmetic.iter().rev() {
            if !widener.readers(value).any(|reader| widener.takes_f32(reader, value, &wide)) {
                wide.remove(&value);
            }
        }
        for group in widener.groups(&arithmetic, &wide) {
            if !widener.pays(&group) {
                group.iter().for_each(|value| _ = wide.remove(value));
            }
        }
        wide.extend(arithmetic.iter().filter(|&&value| widener.converts_on_the_way(value)));
    }
    wide.extend(widener.sums);
    wide
}

impl<'a> Widener<'_, 'a> {
    fn is_half(&self, value: Value) -> bool {
        self.graph.kernel.ty(value).element == Element::F16
    }

    fn record(&mut self, inst: &'a Inst) {
        for operand in inst.op.operands() {
            self.readers.entry(operand).or_default().push(Some(inst));
        }
        for &value in inst.op.blocks().iter().flat_map(|block| &block.yields) {
            self.readers.entry(value).or_default().push(None);
        }
        let is_sum = match inst.op {
            Op::Convert(Element::F16, from) => self.graph.is_sum(from),
            Op::Slice { tile, .. } => self.sums.contains(&tile),
            _ => false,
        };
        let result = inst.results.first().filter(|&&result| is_sum && self.may_widen(result));
        self.sums.extend(result);
    }

    fn may_widen(&self, value: Value) -> bool {
        self.graph.allows(value, FastMath::DROPPED_ROUNDINGS)
    }

    fn readers(&self, value: Value) -> impl Iterator<Item = Option<&'a Inst>> {
        self.readers.get(&value).into_iter().flatten().copied()
    }

    fn operands(&self, value: Value) -> Vec<Value> {
        self.graph.op(value).map(Op::operands).unwrap_or_default()
    }

    /// Whether it is an f16 result of an operation that f32 has too, and that stays in its lanes.
    fn is_arithmetic(&self, value: Value) -> bool {
        use Op::*;
        let suits = matches!(
            self.graph.op(value),
            Some(
                Unary(..)
                    | Binary(..)
                    | Fma(..)
                    | Select(..)
                    | Reduce(..)
                    | Broadcast(..)
                    | Slice { .. }
            )
        );
        suits && self.is_half(value) && self.may_widen(value) && !self.sums.contains(&value)
    }

    /// The arithmetic that depends on a sum by way of arithmetic alone.
    fn after_sums(&self, arithmetic: &[Value]) -> FxHashSet<Value> {
        let mut after = FxHashSet::default();
        for &value in arithmetic {
            if self.operands(value).iter().any(|v| self.sums.contains(v) || after.contains(v)) {
                after.insert(value);
            }
        }
        after
    }

    /// Whether a reader would widen `value`, if the arithmetic in `wide` were in f32.
    fn takes_f32(&self, reader: Option<&Inst>, value: Value, wide: &FxHashSet<Value>) -> bool {
        reader.is_some_and(|Inst { op, results, .. }| match *op {
            Op::Convert(Element::F32, _) => true,
            Op::Convert(Element::E4M3, _) | Op::Requantise(..) => self.target.quantises_floats(),
            Op::Gemm { a, b, .. } => value != a && value != b,
            Op::For { ref initial, .. } => initial
                .iter()
                .zip(results)
                .any(|(&v, result)| v == value && self.sums.contains(result)),
            _ => results.first().is_some_and(|result| wide.contains(result)),
        })
    }

    /// Whether it is a multiplication that saves a conversion, by giving an f32 from halves or a
    /// half from a sum.
    fn converts_on_the_way(&self, value: Value) -> bool {
        if !matches!(self.graph.op(value), Some(Op::Binary(Binary::Mul, ..) | Op::Fma(..))) {
            return false;
        }
        let (none, mut tiles) = (FxHashSet::default(), self.operands(value));
        tiles.retain(|&operand| self.graph.shape(operand) != SCALAR);
        let scales_a_sum = matches!(tiles[..], [tile] if self.sums.contains(&tile));
        self.readers(value).all(|reader| self.takes_f32(reader, value, &none))
            || scales_a_sum && self.target.mixed_fma
    }

    /// The connected parts of `wide`.
    fn groups(&self, arithmetic: &[Value], wide: &FxHashSet<Value>) -> Vec<FxHashSet<Value>> {
        let (mut left, mut groups) = (wide.clone(), Vec::new());
        for &first in arithmetic {
            let (mut group, mut next) = (FxHashSet::default(), vec![first]);
            while let Some(value) = next.pop() {
                if left.remove(&value) {
                    group.insert(value);
                    next.extend(self.operands(value));
                    next.extend(self.readers(value).flatten().flat_map(|inst| &inst.results));
                }
            }
            groups.extend((!group.is_empty()).then_some(group));
        }
        groups
    }

    /// Whether a group takes fewer instructions in f32.
    fn pays(&self, group: &FxHashSet<Value>) -> bool {
        let size = |value| match self.graph.shape(value) {
            SCALAR => 0,
            [rows, columns] => u64::from(rows * columns),
        };
        let (mut narrow, mut wide, mut inputs) = (0, 0, FxHashSet::default());
        let mut add = |value, [as_halves, as_floats]: [u32; 2]| {
            narrow += size(value) * u64::from(as_halves);
            wide += size(value) * u64::from(as_floats);
        };
        let none = FxHashSet::default();
        for &value in group {
            match self.graph.op(value) {
                Some(Op::Broadcast(..) | Op::Slice { .. }) => {}
                // An f32 instruction takes a sign or magnitude with its operand.
                Some(Op::Unary(..)) => add(value, [PAIRED, 0]),
                Some(&Op::Reduce(_, tile, _)) => add(tile, [PAIRED, SINGLE]),
                _ => add(value, [PAIRED, SINGLE]),
            }
            if self.readers(value).any(|reader| self.takes_f32(reader, value, &none)) {
                add(value, [SINGLE, 0]);
            }
            if self.readers(value).any(|reader| !self.takes_f32(reader, value, group)) {
                add(value, [0, NARROWING]);
            }
            inputs.extend(self.operands(value).into_iter().filter(|v| !group.contains(v)));
        }
        for input in inputs.into_iter().filter(|&input| self.is_half(input)) {
            add(input, if self.sums.contains(&input) { [NARROWING, 0] } else { [0, SINGLE] });
        }
        wide <= narrow
    }
}
