//! A value's elements at given points, in their carrier type.

use super::{Coordinate, Emitter, Index, Point};
use crate::layout::carrier;
use rustc_hash::FxHashMap;
use tilekiln_ir::Element;
use tilekiln_ir::lane::{self, Scalar};
use tilekiln_ir::tile::{Axis, Binary, FastMath, Nan, Op, Shape, Unary, Value};

impl Emitter<'_, '_> {
    pub(super) fn carrier(&self, value: Value) -> Scalar {
        carrier(self.code.target, self.graph.kernel.ty(value).element)
    }

    /// Points that are known not to be valid get zero.
    pub(super) fn evaluate(&mut self, value: Value, points: &[Point]) -> Vec<lane::Value> {
        let (mut distinct, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut number = |point: &Point| {
            let is_possible = point.iter().all(|at| self.code.as_constant(at.valid) != Some(0));
            is_possible.then(|| {
                *numbers.entry(*point).or_insert_with(|| {
                    distinct.push(*point);
                    distinct.len() - 1
                })
            })
        };
        let numbers: Vec<Option<usize>> = points.iter().map(&mut number).collect();
        let key = (value, distinct);
        if !key.1.is_empty() && !self.known.contains_key(&key) {
            let values =
                self.read_home(value, &key.1).unwrap_or_else(|| self.compute(value, &key.1));
            self.known.insert(key.clone(), values);
        }
        let zero = self.code.constant(self.carrier(value), 0);
        let values = self.known.get(&key).map_or(&[][..], Vec::as_slice);
        numbers.into_iter().map(|number| number.map_or(zero, |number| values[number])).collect()
    }

    /// As `evaluate`, at points of a tile that `value` is repeated to.
    pub(super) fn broadcast(&mut self, value: Value, points: &[Point]) -> Vec<lane::Value> {
        let points = self.projected(self.graph.shape(value), points);
        self.evaluate(value, &points)
    }

    pub(super) fn projected(&mut self, shape: Shape, points: &[Point]) -> Vec<Point> {
        let zero = self.zero();
        points
            .iter()
            .map(|point| [0, 1].map(|i| if shape[i] == 1 { zero } else { point[i] }))
            .collect()
    }

    /// The tile that a view shows, and its points there.
    pub(super) fn through_view(
        &mut self,
        value: Value,
        points: &[Point],
    ) -> Option<(Value, Vec<Point>)> {
        let moved = |f: &dyn Fn(Point) -> Point| points.iter().copied().map(f).collect();
        Some(match *self.graph.op(value)? {
            Op::Broadcast(tile, _) => (tile, self.projected(self.graph.shape(tile), points)),
            Op::Transpose(tile) => (tile, moved(&|[row, column]| [column, row])),
            Op::Slice { tile, start, .. } => {
                let shift = |at: Coordinate, by| Coordinate { index: at.index.plus(by), ..at };
                (tile, moved(&|[row, column]| [shift(row, start[0]), shift(column, start[1])]))
            }
            Op::Reshape(tile, [_, columns]) => {
                let renumber = |&point: &Point| {
                    let number = self.code.scale_add(point[0].index, columns, point[1].index);
                    let (row, column) = self.code.divide(number, self.graph.shape(tile)[1]);
                    let valid = self.is_valid(point);
                    [row, column].map(|index| Coordinate { index, valid })
                };
                (tile, points.iter().map(renumber).collect())
            }
            _ => return None,
        })
    }

    fn compute(&mut self, value: Value, points: &[Point]) -> Vec<lane::Value> {
        if let Some((tile, points)) = self.through_view(value, points) {
            return self.broadcast(tile, &points);
        }
        let Some(op) = self.graph.op(value) else {
            return vec![self.counters[&value]; points.len()];
        };
        let element = |operand: Value| self.graph.kernel.ty(operand).element;
        let allowed = self.graph.kernel.allowed(value);
        let (is_rough, is_loose) =
            (allowed.has(FastMath::APPROXIMATE_DIVISION), allowed.has(FastMath::DROPPED_ROUNDINGS));
        match *op {
            Op::Constant(of, bits) => vec![self.code.element_constant(of, bits); points.len()],
            Op::Argument(number) => vec![self.argument(number); points.len()],
            Op::Workgroup(axis) => vec![self.workgroup(axis); points.len()],
            Op::Iota(axis, _) => points
                .iter()
                .map(|point| self.code.materialise(point[axis as usize].index))
                .collect(),
            Op::Unary(Unary::Sqrt, a) if is_rough => {
                let a = self.broadcast(a, points);
                self.code.approximate_roots(&a)
            }
            Op::Unary(function, a) => {
                let (of, a) = (element(a), self.broadcast(a, points));
                self.code.map_unary(function, of, &a)
            }
            Op::Binary(Binary::Mul, a, b) if is_loose && (self.mixes(a) || self.mixes(b)) => {
                let [a, b] = [a, b].map(|operand| self.broadcast(operand, points));
                let zeros = vec![self.code.constant(Scalar::F32, 0); points.len()];
                self.code.multiply_add(&a, &b, &zeros)
            }
            Op::Binary(Binary::Div, a, b) if is_rough && element(a).is_float() => {
                let [a, b] = [a, b].map(|operand| self.broadcast(operand, points));
                self.code.approximate_quotients(&a, &b)
            }
            Op::Binary(function, a, b) => {
                let (of, [a, b]) =
                    (element(a), [a, b].map(|operand| self.broadcast(operand, points)));
                self.code.map_binary(function, of, &a, &b)
            }
            Op::Compare(relation, a, b) => {
                let (of, [a, b]) =
                    (element(a), [a, b].map(|operand| self.broadcast(operand, points)));
                self.code.map_compare(relation, of, &a, &b)
            }
            Op::Fma(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|operand| self.broadcast(operand, points));
                match is_loose {
                    true => self.code.multiply_add(&a, &b, &c),
                    false => self.code.map_fma(&a, &b, &c),
                }
            }
            Op::Select(condition, a, b) => {
                let [condition, a, b] =
                    [condition, a, b].map(|operand| self.broadcast(operand, points));
                self.code.map_select(&condition, &a, &b)
            }
            Op::Convert(Element::F16, a)
                if allowed.has(FastMath::HALF_SUMS) && self.narrows_roughly(a) =>
            {
                let a = self.broadcast(a, points);
                self.code.narrow_roughly(&a)
            }
            Op::Requantise(nan, a) => {
                let (nan, a) = (self.nan_rule(nan, a), self.broadcast(a, points));
                self.code.requantise(nan, &a)
            }
            Op::Convert(to, a) => {
                let (from, a) = (element(a), self.broadcast(a, points));
                self.code.map_convert(&a, from, to)
            }
            Op::Bitcast(to, a) => {
                let (from, a) = (element(a), self.broadcast(a, points));
                self.code.map_bitcast(&a, from, to)
            }
            Op::Concat(axis, ref parts) => self.concat(axis, parts, points),
            Op::Load(source, ref access) => self.load(value, source, access, points),
            Op::Broadcast(..) | Op::Transpose(_) | Op::Reshape(..) | Op::Slice { .. } => {
                unreachable!("views are followed above")
            }
            Op::Reduce(..)
            | Op::Gemm { .. }
            | Op::Store(..)
            | Op::Atomic(..)
            | Op::For { .. }
            | Op::If { .. } => {
                unreachable!("the plan gives this a home or a window")
            }
            Op::RmsNorm { .. } | Op::SoftmaxCubic(..) => {
                unreachable!("expansion leaves no compound operation")
            }
        }
    }

    /// Whether it is an f32 sum that the kernel lets `fast` round toward zero.
    fn narrows_roughly(&self, value: Value) -> bool {
        let is_wide = self.graph.kernel.ty(value).element == Element::F32;
        self.code.target.narrows_roughly
            && is_wide
            && self.graph.is_sum_with(value, FastMath::HALF_SUMS)
    }

    /// Whether it is a tile of widened halves with several columns, which a multiply-add can read as they are.
    fn mixes(&self, value: Value) -> bool {
        let is_widened = matches!(self.graph.op(value), Some(&Op::Convert(Element::F32, half))
            if self.graph.kernel.ty(half).element == Element::F16);
        self.code.target.mixed_fma && is_widened && self.graph.shape(value)[1] > 1
    }

    /// The cheapest rule that does for this input what `nan` asks. A NaN loses to a constant.
    fn nan_rule(&self, nan: Nan, input: Value) -> Nan {
        let is_number = |value| match self.graph.op(value) {
            Some(&Op::Constant(of, bits)) => !of.decode(bits).is_nan(),
            _ => false,
        };
        match self.graph.op(input) {
            Some(&Op::Binary(Binary::Min | Binary::Max, a, b))
                if nan != Nan::InRange && (is_number(a) || is_number(b)) =>
            {
                Nan::Absent
            }
            _ => nan,
        }
    }

    fn concat(&mut self, axis: Axis, parts: &[Value], points: &[Point]) -> Vec<lane::Value> {
        let mut joined = vec![self.code.constant(self.carrier(parts[0]), 0); points.len()];
        let mut start = 0u32;
        for &part in parts {
            let extent = self.graph.shape(part)[axis as usize];
            let (mut moved, mut inside) = (points.to_vec(), Vec::new());
            for at in moved.iter_mut().map(|point| &mut point[axis as usize]) {
                at.index = at.index.plus(start.wrapping_neg());
                let is_inside = self.code.is_below(at.index, Index::fixed(extent));
                at.valid = self.code.and(at.valid, is_inside);
                inside.push(is_inside);
            }
            let values = self.broadcast(part, &moved);
            joined = self.code.map_select(&inside, &values, &joined);
            start += extent;
        }
        joined
    }
}
