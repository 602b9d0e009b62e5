//! Products, on one block of accumulators at a time.

use super::{Block, Emitter, Index, Point, fragments};

use crate::code::Code;
use crate::layout::Product;
use crate::plan::Form;
use tilekiln_ir::lane::{Op, Role, Scalar, Space, Type, Value};
use tilekiln_ir::tile::{self, Axis, FastMath, Source};
use tilekiln_ir::{Element, Numerics};

/// A product in the making.
#[derive(Clone, Copy)]
struct Work<'p> {
    product: &'p Product,
    a: tile::Value,
    b: tile::Value,
    block: Block,
    /// The block's accumulators.
    sums: u32,
}

impl<'p> Emitter<'p, '_> {
    /// A block of a value as accumulators of this type.
    pub(super) fn accumulators(
        &mut self,
        value: tile::Value,
        ty: Type,
        block: Block,
    ) -> Vec<Value> {
        // Weights are packed in whatever type the accumulators have.
        if let Some(&tile::Op::Convert(Element::F32, narrow)) = self.graph.op(value)
            && self.graph.is_light(value)
            && self.graph.kernel.ty(narrow).element == Element::F16
        {
            return self.accumulators(narrow, ty, block);
        }
        let is_kept = self.home_where(value, |form| *form == Form::Accumulators(ty)).is_some();
        let is_fused = self
            .plan
            .products
            .get(&value)
            .is_some_and(|product| product.ty(Role::Accumulator) == ty)
            && !self.windows.contains_key(&value)
            && self.home_of(value).is_none();
        if is_kept || is_fused {
            return self.own_accumulators(value, block);
        }
        let nest = self.nest();
        let corners: Vec<_> = fragments(block)
            .map(|slots| self.corner(&nest.distribution, nest.shape, slots))
            .collect();
        if let Some(matrices) = self.load_matrices(value, ty, &corners) {
            return matrices;
        }
        let layout = &nest.distribution.fragment;
        // Every row or column of a fragment gets an axis of extent 1, so every lane has it after.
        let points = self.block_points(layout, block);
        let values = self.broadcast(value, &points);
        let values = self.code.resize(&values, ty.scalar());
        self.pack(ty, layout, &values)
    }

    /// A block of a value that comes as accumulators: from its home, or by multiplying.
    pub(super) fn own_accumulators(&mut self, value: tile::Value, block: Block) -> Vec<Value> {
        let Some(home) = self.home_where(value, |form| matches!(form, Form::Accumulators(_)))
        else {
            return self.multiply(value, block);
        };
        let (array, shape) = (self.array(home), self.graph.shape(value));
        // A nest that makes an operand pads K with slots that the home lacks. Any one serves there.
        let last = self.nest().distribution.slots(shape)[1] - 1;
        let get = |[row, column]: [Index; 2]| {
            let column =
                column.as_constant().map_or(column, |slot| Index::fixed(last.min(slot as u32)));
            let element = self.element_number(shape, [row, column]);
            self.code.get(array, element)
        };
        fragments(block).map(get).collect()
    }

    fn multiply(&mut self, gemm: tile::Value, block: Block) -> Vec<Value> {
        let Some(&tile::Op::Gemm { a, b, c, step }) = self.graph.op(gemm) else {
            unreachable!("this value is a product");
        };
        let product = &self.plan.products[&gemm];
        let (ty, count) = (product.ty(Role::Accumulator), block[0].count * block[1].count);
        let work = Work { product, a, b, block, sums: self.code.array(ty, count) };
        for (number, sum) in self.accumulators(c, ty, block).into_iter().enumerate() {
            self.code.set(work.sums, Index::fixed(number as u32), sum);
        }
        // A run is the products between two roundings that the instruction does not make itself.
        let rounds =
            !self.graph.allows(gemm, FastMath::HALF_SUMS) && product.accumulator == Scalar::F32;
        let (depth, step) = (self.graph.shape(a)[1], step.filter(|_| rounds));
        let run = step.unwrap_or(depth).min(depth);
        let emit_run = |this: &mut Self, start: Index, length: u32| {
            let size = product.depth();
            this.repeat(length / size, &[work.sums], |this, number| {
                let k = this.code.scale_add(number, size, start);
                this.step(&work, k);
            });
            if !length.is_multiple_of(size) {
                this.step(&work, start.plus(length / size * size));
            }
            for number in (0..count).map(Index::fixed).filter(|_| step.is_some()) {
                let sum = this.code.get(work.sums, number);
                let rounded = this.round_to_halves(sum);
                this.code.set(work.sums, number, rounded);
            }
        };
        self.repeat(depth / run, &[work.sums], |this, number| {
            let start = this.code.scale(number, run);
            emit_run(this, start, run);
        });
        if depth % run > 0 {
            emit_run(self, Index::fixed(depth / run * run), depth % run);
        }
        (0..count).map(|number| self.code.get(work.sums, Index::fixed(number))).collect()
    }

    fn round_to_halves(&mut self, sum: Value) -> Value {
        let round = |code: &mut Code, floats: &[Value]| {
            let halves = code.resize(floats, Scalar::F16);
            code.resize(&halves, Scalar::F32)
        };
        if let Type::Matrix(..) = self.code.ty(sum) {
            return self.code.map_matrix(sum, |code, element| round(code, &[element])[0]);
        }
        let floats = self.code.components(sum);
        let rounded = round(&mut self.code, &floats);
        self.code.vector(&rounded)
    }

    /// One step from `k` on, for the whole block. B comes in a few fragments at a time.
    fn step(&mut self, work: &Work<'p>, k: Index) {
        let (Work { product, block: [rows, columns], .. }, nest) = (*work, self.nest());
        let corner = |this: &mut Self, slots| this.corner(&nest.distribution, nest.shape, slots);
        let is_held = |form: &Form| matches!(form, Form::Operands(held) if held == product);
        let a: Vec<Value> = if let Some(home) = self.home_where(work.a, is_held) {
            let (array, steps) =
                (self.array(home), self.graph.shape(work.a)[1].div_ceil(product.depth()));
            let step = self.code.divide(k, product.depth()).0;
            let get = |row| {
                let element = self.code.scale_add(row, steps, step);
                self.code.get(array, element)
            };
            rows.iter().map(get).collect()
        } else {
            let corners: Vec<_> =
                rows.iter().map(|row| [corner(self, [row, Index::ZERO])[0], k]).collect();
            self.operands(work.a, product, Role::A, &corners)
        };
        let corners: Vec<_> =
            columns.iter().map(|column| [k, corner(self, [Index::ZERO, column])[1]]).collect();
        for (pair, corners) in corners.chunks(2).enumerate() {
            let b = self.operands(work.b, product, Role::B, corners);
            for (column, b) in (2 * pair as u32..).zip(b) {
                for (row, &a) in (0..).zip(&a) {
                    let number = Index::fixed(row * columns.count + column);
                    let sum = self.code.get(work.sums, number);
                    let sum = self.multiply_add(work, a, b, sum);
                    self.code.set(work.sums, number, sum);
                }
            }
        }
    }

    /// The fragments of an operand that start at these rows and columns.
    fn operands(
        &mut self,
        value: tile::Value,
        product: &Product,
        role: Role,
        corners: &[[Index; 2]],
    ) -> Vec<Value> {
        let (ty, layout, shape) = (product.ty(role), product.layout(role), self.graph.shape(value));
        if let Some(matrices) = self.load_matrices(value, ty, corners) {
            return matrices;
        }
        let points: Vec<Point> =
            corners.iter().flat_map(|&corner| self.points(layout, corner, shape)).collect();
        let k = if role == Role::A { Axis::Column } else { Axis::Row };
        let values = self.operand_elements(value, product, k, &points);
        self.pack(ty, layout, &values)
    }

    /// An operand's elements in the product's type, with zeros past the end of K.
    pub(super) fn operand_elements(
        &mut self,
        value: tile::Value,
        product: &Product,
        k: Axis,
        points: &[Point],
    ) -> Vec<Value> {
        // An axis of extent 1 is repeated over the fragment, but K must not be.
        let inside: Vec<Value> = points.iter().map(|point| point[k as usize].valid).collect();
        let points = self.projected(self.graph.shape(value), points);
        let (base, base_points) = self.beneath_views(value, &points);
        let home = self.home_of(base);
        let buffer = home.and_then(|home| self.plan.buffer(home));
        let values = match (buffer, self.graph.op(base)) {
            (Some(buffer), _) if buffer.scalar == product.operand => {
                let places = self.shared_places(buffer, &base_points);
                self.code.load(Space::Shared, buffer.scalar, &places)
            }
            (_, Some(tile::Op::Load(Source::Weight(_), _))) if home.is_none() => {
                self.load_weight(base, product.operand, &base_points)
            }
            _ => {
                let values = self.evaluate(value, &points);
                self.code.recast(&values, self.graph.kernel.ty(value).element, product.operand)
            }
        };
        let zeros = vec![self.code.constant(product.operand, 0); values.len()];
        self.code.map_select(&inside, &values, &zeros)
    }

    /// The first value that has a home or is not a view, and these points of `value` in it.
    pub(super) fn beneath_views(
        &mut self,
        value: tile::Value,
        points: &[Point],
    ) -> (tile::Value, Vec<Point>) {
        match self.through_view(value, points).filter(|_| self.home_of(value).is_none()) {
            Some((tile, points)) => {
                let points = self.projected(self.graph.shape(tile), &points);
                self.beneath_views(tile, &points)
            }
            None => (value, points.to_vec()),
        }
    }

    fn multiply_add(&mut self, work: &Work<'p>, a: Value, b: Value, sum: Value) -> Value {
        let product = work.product;
        if let Some(step) = product.step {
            let operands = if product.exchanged { [b, a, sum] } else { [a, b, sum] };
            return self.code.pinned(Op::Mma(step, operands), self.code.ty(sum));
        }
        let [a, b, mut sums] = [a, b, sum].map(|vector| self.code.components(vector));
        let find = |role, at| {
            let layout = product.layout(role);
            (0..layout.components())
                .position(|component| layout.element(0, component) == at)
                .unwrap_or(0)
        };
        // An f32 holds any product of halves, so it does not matter whether that is fused.
        let of_halves =
            matches!(self.graph.kernel.ty(work.a).element, Element::E4M3 | Element::F16);
        let must_fuse = self.code.numerics == Numerics::Exact && !of_halves;
        let fma = if must_fuse { Code::exact_fma } else { Code::fma };
        for k in 0..product.depth() {
            for (component, sum) in (0..).zip(&mut sums) {
                let [row, column] = product.c.element(0, component);
                *sum = fma(
                    &mut self.code,
                    a[find(Role::A, [row, k])],
                    b[find(Role::B, [k, column])],
                    *sum,
                );
            }
        }
        self.code.vector(&sums)
    }
}
