//! Correctly rounded operations, for devices whose own instructions are not.

use super::Code;
use crate::lane::{Binary, Compare, Scalar, Unary, Value};

const EXPONENT: u32 = 0x7f80_0000;
const ONE: u32 = 0x3f80_0000;

impl Code {
    /// `x + (target - factor * x) * slope`: a step of Newton's method, with an exact residual.
    fn refine(&mut self, x: Value, factor: Value, target: Value, slope: Value) -> Value {
        let negated = self.unary(Unary::Neg, factor);
        let residual = self.fma(negated, x, target);
        self.fma(residual, slope, x)
    }

    /// Whether an f32 is normal; its exponent field, in place; and it with an exponent of zero.
    fn split_float(&mut self, x: Value) -> (Value, Value, Value) {
        let bits = self.bitcast(x, Scalar::B32);
        let exponent = self.with(Binary::And, bits, EXPONENT);
        let from_least = self.with(Binary::Sub, exponent, 1 << 23);
        let normal_exponents = self.word(254 << 23);
        let is_normal = self.compare(Compare::Less, from_least, normal_exponents);
        let rest = self.with(Binary::And, bits, !EXPONENT);
        let unit = self.with(Binary::Or, rest, ONE);
        (is_normal, exponent, self.bitcast(unit, Scalar::F32))
    }

    /// Divides the significands, where no residual can underflow, and then applies the exponents.
    pub(super) fn exact_quotient(&mut self, a: Value, b: Value) -> Value {
        if self.target.ieee_division {
            return self.binary(Binary::Div, a, b);
        }
        let ((a_normal, a_exponent, x), (b_normal, b_exponent, y)) =
            (self.split_float(a), self.split_float(b));
        let divisor = self.select(b_normal, y, b);
        let (rough, one) = (self.unary(Unary::ApproximateReciprocal, divisor), self.float(1.0));
        let reciprocal = self.refine(rough, y, one, rough);
        let mut quotient = self.binary(Binary::Mul, x, reciprocal);
        for _ in 0..2 {
            quotient = self.refine(quotient, y, x, reciprocal);
        }
        // The scale may be beyond an f32's range, so it is applied in halves.
        let [high, low] = [a_exponent, b_exponent].map(|field| self.with(Binary::Shr, field, 23));
        let difference = self.binary(Binary::Sub, high, low);
        let difference = self.with(Binary::MaxSigned, difference, -252i32 as u32);
        let half = self.with(Binary::ShrSigned, difference, 1);
        for exponent in [half, self.binary(Binary::Sub, difference, half)] {
            let field = self.with(Binary::Shl, exponent, 23);
            let bits = self.with(Binary::Add, field, ONE);
            let scale = self.bitcast(bits, Scalar::F32);
            quotient = self.binary(Binary::Mul, quotient, scale);
        }
        let (special, normal) = (self.binary(Binary::Mul, a, rough), self.and(a_normal, b_normal));
        self.select(normal, quotient, special)
    }

    pub(super) fn exact_root(&mut self, a: Value) -> Value {
        if self.target.ieee_division {
            return self.unary(Unary::Sqrt, a);
        }
        // Scaled toward 1, so that residuals neither underflow nor overflow.
        let [one, half] = [1.0, 0.5].map(|number| self.float(number));
        let is_small = self.compare(Compare::Less, a, one);
        let [before, after] = [64, -32].map(|exponent| {
            let [up, down] = [exponent, -exponent].map(|e| self.float(2f32.powi(e)));
            self.select(is_small, up, down)
        });
        let x = self.binary(Binary::Mul, a, before);
        let inverse = self.unary(Unary::ApproximateRsqrt, x);
        let slope = self.binary(Binary::Mul, inverse, half);
        let mut root = self.binary(Binary::Mul, x, inverse);
        for _ in 0..2 {
            root = self.refine(root, root, x, slope);
        }
        let root = self.binary(Binary::Mul, root, after);
        let (is_normal, special) = (self.split_float(a).0, self.unary(Unary::ApproximateSqrt, a));
        self.select(is_normal, root, special)
    }

    /// `a * b + c` of widened halves, rounded to odd, so that narrowing it rounds only once.
    pub(super) fn fma_to_odd(&mut self, a: Value, b: Value, c: Value) -> Value {
        // The product is exact. Knuth's two-sum finds what the addition lost.
        let product = self.binary(Binary::Mul, a, b);
        let sum = self.binary(Binary::Add, product, c);
        let c_part = self.binary(Binary::Sub, sum, product);
        let product_part = self.binary(Binary::Sub, sum, c_part);
        let lost_of_product = self.binary(Binary::Sub, product, product_part);
        let lost_of_c = self.binary(Binary::Sub, c, c_part);
        let lost = self.binary(Binary::Add, lost_of_product, lost_of_c);

        let [sum_bits, lost_bits] = [sum, lost].map(|x| self.bitcast(x, Scalar::B32));
        let signs = self.binary(Binary::Xor, sum_bits, lost_bits);
        let rounded_away = self.with(Binary::Shr, signs, 31);
        let truncated = self.binary(Binary::Sub, sum_bits, rounded_away);
        let odd = self.with(Binary::Or, truncated, 1);
        let odd = self.bitcast(odd, Scalar::F32);
        let (zero, size) = (self.float(0.0), self.unary(Unary::Abs, lost));
        let inexact = self.compare(Compare::Less, zero, size);
        self.select(inexact, odd, sum)
    }
}
