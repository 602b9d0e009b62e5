//! Matrix products. Where a matrix unit may do the work, every partial sum is exact in f32, so
//! the order of additions cannot show. Rounding an f16 accumulator still does.

use super::facts::{Facts, power};
use super::generator::Generator;
use tilekiln_ir::Element::{self, BF16, E4M3, E5M2, F16, F32, I8, I32, U8};
use tilekiln_ir::tile::{Nan, Op, SCALAR, Shape, Type, Value};

/// The product of two of these, summed over any K, is exact and fits in f16.
const SMALL: Facts = Facts::finite(8.0, power(-3));

impl Generator {
    fn operand_element(&self) -> Element {
        self.dice.weighted(&[(6, F16), (5, E4M3), (2, BF16), (2, E5M2), (1, F32)])
    }

    fn gemm_op(&self, [a, b, c]: [Value; 3]) -> Op {
        let steps = [16, 16, 32, 32, 8, 64, self.ty(a).shape[1], self.dice.between(1, 40)];
        Op::Gemm { a, b, c, step: (self.ty(c).element == F16).then(|| self.dice.pick(&steps)) }
    }

    fn operand(&mut self, element: Element, shape: Shape, load_percent: u32) -> Value {
        if self.dice.percent(load_percent) {
            return self.load(Type::new(element, shape), element == F32);
        } else if self.dice.percent(30) {
            return self.tile(element, shape);
        }
        // A wider tile may be another product's result.
        let wide = self.tile(self.dice.pick(&[F16, F32]), shape);
        if element == E4M3 && self.dice.percent(60) {
            return self.push(Op::Requantise(self.dice.pick(&[Nan::Keep, Nan::Zero]), wide));
        }
        self.convert(wide, element)
    }

    fn accumulator(&mut self, Type { element, shape }: Type) -> Value {
        if self.dice.percent(50) {
            let zero = self.constant(element, 0);
            return self.spread(zero, shape);
        }
        let start = self.part(element, shape);
        self.spread(start, shape)
    }

    pub fn gemm(&mut self, ty @ Type { shape: [m, n], .. }: Type) -> Option<Value> {
        if !matches!(ty.element, F16 | F32 | I32) || m.min(n) == 1 && self.dice.percent(70) {
            return None;
        } else if ty.element == I32 {
            let (element, k) = (self.dice.pick(&[I8, U8]), self.extent(m.max(n)));
            let [a, b] = [[m, k], [k, n]].map(|shape| match self.dice.percent(60) {
                true => self.load(Type::new(element, shape), true),
                false => self.tile(element, shape),
            });
            let c = self.accumulator(ty);
            return Some(self.push(self.gemm_op([a, b, c])));
        }
        let (element, k) = (self.operand_element(), self.extent(m.max(n)));
        let (a, b) = (self.operand(element, [m, k], 30), self.operand(element, [k, n], 65));
        let mut operands = [a, b, self.accumulator(ty)];
        // No matrix unit takes f32, so those sums have one order and need not be exact.
        while element != F32 && !self.is_exact(operands) {
            let width = |&i: &usize| {
                let Facts { bound, step, special } = self.facts(operands[i]);
                (special, (bound.max(SMALL.bound) / step.min(SMALL.step)) as u64)
            };
            let widest = (0..3).max_by_key(width)?;
            operands[widest] = self.fit(operands[widest], SMALL);
        }
        Some(self.push(self.gemm_op(operands)))
    }

    fn is_exact(&self, operands: [Value; 3]) -> bool {
        let ([a, b, c], k) = (operands.map(|v| self.facts(v)), self.ty(operands[0]).shape[1]);
        let sum = a.times(b).summed(k).plus(c);
        sum.is_exact() && !sum.rounded(self.ty(operands[2]).element).special
    }

    /// A loop over K, whose accumulator passes straight from one product to the next.
    pub fn gemm_loop(&mut self, ty @ Type { shape: [m, n], .. }: Type) -> Option<Value> {
        if !matches!(ty.element, F16 | F32) || ty.shape == SCALAR || !self.may_nest() {
            return None;
        }
        let (element, k) = (self.operand_element(), self.extent(m.max(n)));
        let start = self.accumulator(ty);
        let start = self.fit(start, SMALL);
        let products = Facts::QUARTERS.times(Facts::QUARTERS).summed(k * Self::MOST_ITERATIONS);
        let results = self.repeat(&[(start, products.plus(SMALL))], |this, carried| {
            this.perhaps_break(10);
            let [a, b] = [[m, k], [k, n]].map(|shape| this.load(Type::new(element, shape), false));
            vec![this.push(this.gemm_op([a, b, carried[0]]))]
        });
        Some(results[0])
    }

    /// A loop that adds up products of weights and of other products, which teams can share.
    pub fn sum_of_parts(&mut self, ty @ Type { shape: [m, n], .. }: Type) -> Option<Value> {
        let (element, k, most) =
            (self.operand_element(), self.dice.pick(&[32, 32, 64]), self.dice.pick(&[2, 4]));
        let fits = m > 1 && self.size.allows([m, k]) && self.size.allows([k, n]);
        if !matches!(ty.element, F16 | F32) || !fits || self.nesting > 1 {
            return None;
        }
        let start = self.accumulator(ty);
        let (start, count) = (self.fit(start, SMALL), self.constant(Element::I32, most));
        let products = Facts::QUARTERS.times(Facts::QUARTERS).summed(k * most);
        let results =
            self.repeat_times((count, most), &[(start, products.plus(SMALL))], |this, carried| {
                this.pool.retain(|&it| it != carried[0]);
                let part = Type::new(this.dice.pick(&[F16, F32]), [m, k]);
                let part =
                    this.gemm(part).expect("a tile of several rows and columns can be a product");
                let part = if this.dice.percent(50) { this.combine(part) } else { part };
                let part = this.convert(part, element);
                let (a, b) = (
                    this.fit(part, Facts::QUARTERS),
                    this.load_new(Type::new(element, [k, n]), false, 0),
                );
                vec![this.push(this.gemm_op([a, b, carried[0]]))]
            });
        Some(results[0])
    }
}
