//! Operations that move elements about or fold them.

use super::generator::Generator;
use tilekiln_ir::Element::{Bool, F16, F32, I32, I64, U32};
use tilekiln_ir::tile::{Axis, Binary, Fold, Op, SCALAR, Type, Value};

pub(super) const REDUCTIONS: &[Binary] = &[Binary::Add, Binary::Add, Binary::Min, Binary::Max];

impl Generator {
    pub fn broadcast(&mut self, Type { element, shape }: Type) -> Option<Value> {
        let a = self.tile(element, self.dice.pick(&[[shape[0], 1], [1, shape[1]], SCALAR]));
        Some(self.push(Op::Broadcast(a, shape)))
    }

    pub fn transpose(&mut self, Type { element, shape }: Type) -> Option<Value> {
        let a = self.tile(element, [shape[1], shape[0]]);
        Some(self.push(Op::Transpose(a)))
    }

    pub fn reshape(&mut self, Type { element, shape }: Type) -> Option<Value> {
        let count = shape[0] * shape[1];
        let shapes = (1..=count).filter(|rows| count % rows == 0).map(|rows| [rows, count / rows]);
        let from =
            self.dice.try_pick(shapes.filter(|&from| from != shape && self.size.allows(from)))?;
        let a = self.tile(element, from);
        Some(self.push(Op::Reshape(a, shape)))
    }

    pub fn slice(&mut self, Type { element, shape }: Type) -> Option<Value> {
        let margin = |extent| self.dice.pick(&[0, 0, extent, 16, self.dice.between(1, 20)]);
        let margins = shape.map(margin);
        let whole =
            Some([0, 1].map(|i| shape[i] + margins[i])).filter(|&whole| self.size.allows(whole))?;
        let start = margins.map(|most| self.dice.pick(&[0, most, self.dice.between(0, most)]));
        let tile = self.tile(element, whole);
        Some(self.push(Op::Slice { tile, start, shape }))
    }

    pub fn concat(&mut self, Type { element, shape }: Type) -> Option<Value> {
        let axis = self.dice.try_pick(Axis::BOTH.into_iter().filter(|&a| shape[a as usize] > 1))?;
        let (mut left, mut parts) = (shape[axis as usize], vec![]);
        while left > 0 {
            let cut = self.dice.pick(&[left.div_ceil(2), 16, self.dice.between(1, left)]);
            let is_last = parts.len() == 3 || !parts.is_empty() && self.dice.percent(65);
            let mut part = shape;
            part[axis as usize] = if is_last { left } else { cut.min(left) };
            left -= part[axis as usize];
            parts.push(self.tile(element, part));
        }
        Some(self.push(Op::Concat(axis, parts)))
    }

    pub fn butterfly(&mut self, Type { element, shape }: Type) -> Option<Value> {
        let columns = Some(shape[1]).filter(|&it| it > 1 && it.is_power_of_two())?;
        let (mut tile, bit) =
            (self.tile(element, shape), 1 << self.dice.between(0, columns.ilog2() - 1));
        let (mask, mut run) =
            (self.dice.pick(&[bit, 2 * bit - 1, self.dice.between(0, columns - 1)]), 1);
        if self.dice.percent(30) {
            // Each run becomes its first element.
            while run < bit {
                let (other, column) = (
                    self.push(Op::Butterfly { tile, mask: run, run }),
                    self.push(Op::Iota(Axis::Column, columns)),
                );
                let side = self.with_constant(Binary::And, column, run);
                let is_right = self.convert(side, Bool);
                (tile, run) = (self.push(Op::Select(is_right, other, tile)), 2 * run);
            }
        }
        Some(self.push(Op::Butterfly { tile, mask, run }))
    }

    /// A vector from the rows of a tile, or from its columns.
    pub fn reduce(&mut self, Type { element, shape }: Type) -> Option<Value> {
        let is_wanted = shape[1] == 1 || shape[0] == 1 && self.dice.percent(30);
        if !is_wanted || ![U32, I32, I64, F16, F32].contains(&element) {
            return None;
        }
        let (kept, folded) = (shape[0] * shape[1], self.extent(shape[0] * shape[1]));
        let is_upright = shape[1] == 1;
        let a = self.tile(element, if is_upright { [kept, folded] } else { [folded, kept] });
        let a = match element.is_float() && self.dice.percent(25) {
            true => self.push(Op::Binary(Binary::Mul, a, a)),
            false => a,
        };
        let a = if is_upright { a } else { self.push(Op::Transpose(a)) };
        let sums = self.push(Op::Reduce(self.dice.pick(REDUCTIONS), a, self.order(folded)));
        Some(if is_upright { sums } else { self.push(Op::Transpose(sums)) })
    }

    fn order(&self, mut length: u32) -> Vec<Fold> {
        if self.dice.percent(40) {
            return Fold::default_order(length);
        }
        let mut order = vec![];
        while length > 1 {
            let stride = self.dice.pick(&[1, 1, 2, 4, 8, 16, 32, self.dice.between(1, 9)]);
            let whole = length.div_ceil(stride);
            let count = self.dice.pick(&[2, 2, 4, 8, whole, whole, self.dice.between(2, 7)]);
            let fold = Fold { stride, count, pairwise: self.dice.percent(40) };
            if stride < length {
                length = fold.length_after(length);
                order.push(fold);
            }
        }
        order
    }

    /// An operation that divides each row by a sum over it.
    pub fn row_operation(&mut self, Type { element, shape }: Type) -> Option<Value> {
        (element == F16).then(|| {
            let (x, order) = (self.tile(F16, shape), self.order(shape[1]));
            if self.dice.percent(50) {
                let scalars = [0.125, 0.5, 0.875, 1.375].map(|number| self.constant(F16, number));
                let order = if self.dice.percent(30) { vec![] } else { order };
                return self.push(Op::SoftmaxCubic(x, scalars, order));
            }
            let (gain, epsilon) = (self.tile(F16, [1, shape[1]]), self.constant(F16, 0.001));
            self.push(Op::RmsNorm { x, gain, epsilon, order })
        })
    }
}
