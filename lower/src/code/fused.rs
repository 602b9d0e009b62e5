//! Multiply-adds that round once, for devices that may round the product first.
//!
//! Both rest on rounding to odd, which keeps enough of a sum for a later rounding to be right
//! (Boldo and Melquiond, "Emulation of FMA and correctly rounded sums").

use super::Code;
use tilekiln_ir::lane::{Binary, Compare, Scalar, Unary, Value};

const EXPONENT: u32 = 0x7f80_0000;
const MANTISSA_BITS: u32 = 23;
const BIAS: u32 = 127;

/// An addend with an exponent this far above a product's is their rounded sum.
const DOMINANT: i32 = 28;
/// One this far below it can only break a tie, as any smaller one would.
const NEGLIGIBLE: i32 = -60;

impl Code {
    /// `a * b + c` of f32, rounded once. Where an operand or the result is subnormal, it may be
    /// rounded twice: a device may flush those anyway.
    pub fn exact_fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        if self.target.fused_f32_fma {
            return self.fma(a, b, c);
        }
        // The work is done near 1, where nothing overflows or underflows.
        let [a_field, b_field, c_field] = [a, b, c].map(|float| self.exponent_field(float));
        let exponent = self.binary(Binary::Add, a_field, b_field);
        let exponent = self.with(Binary::Sub, exponent, 2 * BIAS);
        let addend_field = self.binary(Binary::Sub, c_field, exponent);
        let addend_field =
            self.with(Binary::MaxSigned, addend_field, BIAS.wrapping_add_signed(NEGLIGIBLE));
        let unit = self.word(BIAS);
        let [x, y, addend] = [(a, unit), (b, unit), (c, addend_field)]
            .map(|(float, field)| self.with_exponent_field(float, field));
        let (product, product_error) = self.two_product(x, y);
        let (high, sum_error) = self.two_sum(addend, product);
        let low = self.sum_to_odd(sum_error, product_error);
        let mut sum = self.binary(Binary::Add, high, low);
        // The scale may be beyond an f32's range, so it is applied in halves.
        let half = self.with(Binary::ShrSigned, exponent, 1);
        for part in [half, self.binary(Binary::Sub, exponent, half)] {
            let field = self.with(Binary::Add, part, BIAS);
            let scale = self.with(Binary::Shl, field, MANTISSA_BITS);
            let scale = self.bitcast(scale, Scalar::F32);
            sum = self.binary(Binary::Mul, sum, scale);
        }

        let [a_normal, b_normal, c_normal] = [a_field, b_field, c_field].map(|field| {
            let (from_least, count) = (self.with(Binary::Sub, field, 1), self.word(254));
            self.compare(Compare::Less, from_least, count)
        });
        let dominant = self.word(BIAS.wrapping_add_signed(DOMINANT));
        let is_near = self.compare(Compare::LessSigned, addend_field, dominant);
        let is_near = self.and(is_near, c_normal);
        let (no_bits, zero) = (self.word(0), self.float(0.0));
        let c_is_tiny = self.compare(Compare::Equal, c_field, no_bits);
        let c_is_zero = self.compare(Compare::Equal, c, zero);
        let product = self.binary(Binary::Mul, a, b);
        let unfused = self.binary(Binary::Add, product, c);
        // A product that underflows keeps its sign beside a zero, and one that overflows still
        // loses to an infinity.
        let without_c = self.select(c_is_zero, product, unfused);
        let apart = self.select(c_is_tiny, without_c, c);
        let (sum, are_normal) = (self.select(is_near, sum, apart), self.and(a_normal, b_normal));
        self.select(are_normal, sum, unfused)
    }

    /// `a * b + c` of widened halves, rounded to odd, so that narrowing it rounds only once.
    pub(super) fn fma_to_odd(&mut self, a: Value, b: Value, c: Value) -> Value {
        let exact_product = self.binary(Binary::Mul, a, b);
        self.sum_to_odd(exact_product, c)
    }

    fn exponent_field(&mut self, float: Value) -> Value {
        let bits = self.bitcast(float, Scalar::B32);
        let field = self.with(Binary::And, bits, EXPONENT);
        self.with(Binary::Shr, field, MANTISSA_BITS)
    }

    fn with_exponent_field(&mut self, float: Value, field: Value) -> Value {
        let bits = self.bitcast(float, Scalar::B32);
        let rest = self.with(Binary::And, bits, !EXPONENT);
        let field = self.with(Binary::Shl, field, MANTISSA_BITS);
        let bits = self.binary(Binary::Or, rest, field);
        self.bitcast(bits, Scalar::F32)
    }

    /// The rounded product and its error, by Dekker's method. Each factor is cut into two parts of
    /// 12 bits, so every multiply-add here is exact, fused or not.
    fn two_product(&mut self, x: Value, y: Value) -> (Value, Value) {
        let [[x_high, x_low], [y_high, y_low]] = [x, y].map(|float| {
            let bits = self.bitcast(float, Scalar::B32);
            let high = self.with(Binary::And, bits, !0xfff);
            let high = self.bitcast(high, Scalar::F32);
            [high, self.binary(Binary::Sub, float, high)]
        });
        let product = self.binary(Binary::Mul, x, y);
        let mut error = self.unary(Unary::Neg, product);
        for (a, b) in [(x_high, y_high), (x_high, y_low), (x_low, y_high), (x_low, y_low)] {
            error = self.fma(a, b, error);
        }
        (product, error)
    }

    /// The rounded sum and its error, by Knuth's method.
    fn two_sum(&mut self, a: Value, b: Value) -> (Value, Value) {
        let sum = self.binary(Binary::Add, a, b);
        let b_part = self.binary(Binary::Sub, sum, a);
        let a_part = self.binary(Binary::Sub, sum, b_part);
        let lost_of_a = self.binary(Binary::Sub, a, a_part);
        let lost_of_b = self.binary(Binary::Sub, b, b_part);
        (sum, self.binary(Binary::Add, lost_of_a, lost_of_b))
    }

    /// `a + b` if an f32 holds that, and otherwise its neighbour whose last bit is set.
    fn sum_to_odd(&mut self, a: Value, b: Value) -> Value {
        let (sum, lost) = self.two_sum(a, b);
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
