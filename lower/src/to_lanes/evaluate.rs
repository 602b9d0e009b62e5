//! A value's elements at given points, in their carrier type.

use super::{Coordinate, Index, Point, Writer};
use rustc_hash::FxHashMap;
use tilekiln_ir::Element;
use tilekiln_ir::lane::{self, Scalar};
use tilekiln_ir::placed::{Variant, carrier};
use tilekiln_ir::tile::{Axis, Binary, FastMath, Nan, Op, Shape, Unary, Value};

impl Writer<'_> {
    pub(super) fn carrier(&self, value: Value) -> Scalar {
        carrier(self.code.target, self.kernel.ty(value).element)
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
                self.read_buffer(value, &key.1).unwrap_or_else(|| self.compute(value, &key.1));
            self.known.insert(key.clone(), values);
        }
        let zero = self.code.constant(self.carrier(value), 0);
        let values = self.known.get(&key).map_or(&[][..], Vec::as_slice);
        numbers.into_iter().map(|number| number.map_or(zero, |number| values[number])).collect()
    }

    pub(super) fn scalar(&mut self, value: Value) -> lane::Value {
        let zero = self.zero();
        self.evaluate(value, &[[zero; 2]])[0]
    }

    /// As `evaluate`, at points of a tile that `value` is repeated to.
    pub(super) fn broadcast(&mut self, value: Value, points: &[Point]) -> Vec<lane::Value> {
        let points = self.projected(self.kernel.shape(value), points);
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
        Some(match *self.op(value)? {
            Op::Broadcast(tile, _) => (tile, self.projected(self.kernel.shape(tile), points)),
            Op::Transpose(tile) => (tile, moved(&|[row, column]| [column, row])),
            Op::Slice { tile, start, .. } => {
                let shift = |at: Coordinate, by| Coordinate { index: at.index.plus(by), ..at };
                (tile, moved(&|[row, column]| [shift(row, start[0]), shift(column, start[1])]))
            }
            Op::Reshape(tile, [_, columns]) => {
                let renumber = |&point: &Point| {
                    let number = self.code.scale_add(point[0].index, columns, point[1].index);
                    let (row, column) = self.code.divide(number, self.kernel.shape(tile)[1]);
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
        let Some(op) = self.op(value) else {
            return vec![self.counters[&value]; points.len()];
        };
        let element = |operand: Value| self.kernel.ty(operand).element;
        let (allowed, variant) =
            (self.kernel.tile.allowed(value), self.kernel.notes(value).variant);
        let (is_rough, is_loose) =
            (allowed.has(FastMath::APPROXIMATE_DIVISION), allowed.has(FastMath::DROPPED_ROUNDINGS));
        match *op {
            Op::Constant(of, bits) => vec![self.code.element_constant(of, bits); points.len()],
            Op::Argument(number) => vec![self.argument(number); points.len()],
            Op::Workgroup(axis) => vec![self.workgroup(axis); points.len()],
            Op::Iota(..) if variant == Some(Variant::Team) => {
                let team = self.team();
                vec![self.code.materialise(team); points.len()]
            }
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
            Op::Binary(Binary::Mul, a, b) if variant == Some(Variant::MixedFma) => {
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
            Op::Convert(_, a) if variant == Some(Variant::TowardZero) => {
                let a = self.broadcast(a, points);
                self.code.narrow_roughly(&a)
            }
            Op::Requantise(Nan::Keep | Nan::Absent, a) | Op::Convert(Element::E4M3, a)
                if self.saturates
                    && allowed.has(FastMath::SATURATION)
                    && matches!(element(a), Element::F16 | Element::F32) =>
            {
                let a = self.broadcast(a, points);
                self.code.requantise_finite(&a)
            }
            Op::Requantise(nan, a) => {
                let a = self.broadcast(a, points);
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
            Op::Butterfly { tile, mask, run } => self.butterfly(value, tile, [mask, run], points),
            Op::Concat(axis, ref parts) => self.concat(axis, parts, points),
            Op::Load(source, ref access) => self.load(value, source, access, points),
            Op::Broadcast(..) | Op::Transpose(_) | Op::Reshape(..) | Op::Slice { .. } => {
                unreachable!("views are followed above")
            }
            Op::Reduce(function, tile, ref order) => {
                self.reduce_serially(function, tile, order, points)
            }
            Op::Gemm { .. } => unreachable!("a region unpacks a GEMM before it reads its elements"),
            Op::Store(..) | Op::Atomic(..) | Op::For { .. } | Op::Break(_) | Op::If { .. } => {
                unreachable!("these are sinks and statements")
            }
            Op::RmsNorm { .. } | Op::SoftmaxCubic(..) => {
                unreachable!("expansion leaves no compound operation")
            }
        }
    }

    fn concat(&mut self, axis: Axis, parts: &[Value], points: &[Point]) -> Vec<lane::Value> {
        let mut joined = vec![self.code.constant(self.carrier(parts[0]), 0); points.len()];
        let mut start = 0u32;
        for &part in parts {
            let extent = self.kernel.shape(part)[axis as usize];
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
