//! Correctly rounded operations, for devices whose own instructions are not.
//!
//! Nothing here needs a multiply-add to be fused, or a device to keep f32 subnormals. Quotients and
//! roots start from the hardware's estimate, which may be 6 units in the last place off, and are
//! corrected by an integer residual. That is small, so 32-bit arithmetic that wraps gives it.

use super::Code;
use tilekiln_ir::lane::{Binary, Compare, Conversion, Op, Scalar, Unary, Value};

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7f80_0000;
const ONE: u32 = 0x3f80_0000;
const MANTISSA_BITS: u32 = 23;
const LEADING_BIT: u32 = 1 << MANTISSA_BITS;
const BIAS: u32 = 127;

/// The magnitude of a finite f32 other than zero, normalised even if it is subnormal.
struct Unpacked {
    /// Biased, and below 1 for a subnormal.
    exponent: Value,
    /// From 2^23 up to 2^24.
    significand: Value,
}

impl Code {
    /// `a / b`, correctly rounded for every input.
    pub(super) fn exact_quotient(&mut self, a: Value, b: Value) -> Value {
        if self.target.ieee_division {
            return self.binary(Binary::Div, a, b);
        }
        let [a, b] = [a, b].map(|float| self.bitcast(float, Scalar::B32));
        let [a_size, b_size] = [a, b].map(|bits| self.with(Binary::And, bits, !SIGN));
        let [x, Unpacked { exponent, significand: divisor }] =
            [a_size, b_size].map(|size| self.unpack(size));
        // A smaller dividend is doubled, so that the quotient is from 1 up to 2.
        let difference = self.binary(Binary::Sub, x.significand, divisor);
        let is_smaller = self.with(Binary::ShrSigned, difference, 31);
        let again = self.and(x.significand, is_smaller);
        let dividend = self.binary(Binary::Add, x.significand, again);
        let exponent = self.with(Binary::Sub, exponent, BIAS);
        let exponent = self.binary(Binary::Sub, x.exponent, exponent);
        let exponent = self.binary(Binary::Add, exponent, is_smaller);

        let [top, bottom] = [dividend, divisor].map(|integer| self.integer_to_float(integer));
        let reciprocal = self.unary(Unary::ApproximateReciprocal, bottom);
        let estimate = self.binary(Binary::Mul, top, reciprocal);
        let scaled = self.with(Binary::Shl, dividend, 24);
        let quotient = self.corrected(estimate, reciprocal, |code, quotient| {
            let taken = code.binary(Binary::Mul, quotient, divisor);
            code.binary(Binary::Sub, scaled, taken)
        });
        let size = self.round_and_pack(exponent, quotient);

        // Subtracting from infinity's bits exchanges it with zero, and keeps a NaN one.
        let [a_ordinary, b_ordinary] = [a_size, b_size].map(|size| self.is_ordinary(size));
        let [one, infinity] = [ONE, INFINITY].map(|bits| self.word(bits));
        let inverse = self.binary(Binary::Sub, infinity, b_size);
        let [left, right] =
            [(a_ordinary, a_size), (b_ordinary, inverse)].map(|(ordinary, bits)| {
                let bits = self.select(ordinary, one, bits);
                self.bitcast(bits, Scalar::F32)
            });
        let special = self.binary(Binary::Mul, left, right);
        let (special, ordinary) =
            (self.bitcast(special, Scalar::B32), self.and(a_ordinary, b_ordinary));
        let (size, signs) = (self.select(ordinary, size, special), self.binary(Binary::Xor, a, b));
        let sign = self.with(Binary::And, signs, SIGN);
        let bits = self.binary(Binary::Or, size, sign);
        self.bitcast(bits, Scalar::F32)
    }

    /// The square root of `a`, correctly rounded for every input.
    pub(super) fn exact_root(&mut self, a: Value) -> Value {
        if self.target.ieee_division {
            return self.unary(Unary::Sqrt, a);
        }
        let bits = self.bitcast(a, Scalar::B32);
        let Unpacked { exponent, significand } = self.unpack(bits);
        // An odd power of two gives a factor to the significand, which then stands for 1 up to 4.
        let twice_exponent = self.with(Binary::Add, exponent, BIAS);
        let is_odd = self.with(Binary::And, twice_exponent, 1);
        let square = self.binary(Binary::Shl, significand, is_odd);
        let float = self.integer_to_float(square);
        let float = self.times(float, 2f32.powi(-23));
        let inverse = self.unary(Unary::ApproximateRsqrt, float);
        let estimate = self.binary(Binary::Mul, float, inverse);
        let (scaled, slope) =
            (self.with(Binary::Shl, square, 25), self.times(inverse, 2f32.powi(-25)));
        let root = self.corrected(estimate, slope, |code, root| {
            let taken = code.binary(Binary::Mul, root, root);
            code.binary(Binary::Sub, scaled, taken)
        });
        // A root is never a tie, subnormal or too large. Its leading bit adds 1 to the exponent.
        let root = self.with(Binary::Add, root, 2);
        let root = self.with(Binary::Shr, root, 2);
        let exponent = self.with(Binary::ShrSigned, twice_exponent, 1);
        let exponent = self.with(Binary::Sub, exponent, 1);
        let field = self.with(Binary::Shl, exponent, MANTISSA_BITS);
        let root = self.binary(Binary::Add, field, root);

        let [negative_zero, nan] = [SIGN, f32::NAN.to_bits()].map(|bits| self.word(bits));
        let is_negative = self.compare(Compare::Less, negative_zero, bits);
        let (special, ordinary) = (self.select(is_negative, nan, bits), self.is_ordinary(bits));
        let bits = self.select(ordinary, root, special);
        self.bitcast(bits, Scalar::F32)
    }

    fn times(&mut self, x: Value, factor: f32) -> Value {
        let factor = self.float(factor);
        self.binary(Binary::Mul, x, factor)
    }

    fn integer_to_float(&mut self, signed: Value) -> Value {
        self.pure(Op::Convert(Conversion::FromSigned, signed), Scalar::F32)
    }

    fn clamp_signed(&mut self, x: Value, least: i32, most: i32) -> Value {
        let above = self.with(Binary::MaxSigned, x, least as u32);
        self.with(Binary::MinSigned, above, most as u32)
    }

    /// Whether these are the bits of a finite f32 above zero.
    fn is_ordinary(&mut self, bits: Value) -> Value {
        let (from_least, count) = (self.with(Binary::Sub, bits, 1), self.word(INFINITY - 1));
        self.compare(Compare::Less, from_least, count)
    }

    fn unpack(&mut self, size: Value) -> Unpacked {
        // A subnormal's bits count units of 2^-149, and converting that count normalises it.
        let (least_normal, count) = (self.word(LEADING_BIT), self.integer_to_float(size));
        let count = self.bitcast(count, Scalar::B32);
        let normalised = self.with(Binary::Sub, count, 149 << MANTISSA_BITS);
        let is_subnormal = self.compare(Compare::Less, size, least_normal);
        let bits = self.select(is_subnormal, normalised, size);
        let mantissa = self.with(Binary::And, bits, LEADING_BIT - 1);
        Unpacked {
            exponent: self.with(Binary::ShrSigned, bits, MANTISSA_BITS),
            significand: self.with(Binary::Or, mantissa, LEADING_BIT),
        }
    }

    /// A number from 1 up to 2, in units of 2^-25 and rounded to odd. `residual` takes a guess in
    /// units of 2^-24, and its result times `slope` is about what the guess lacks.
    fn corrected(
        &mut self,
        estimate: Value,
        slope: Value,
        residual: impl Fn(&mut Code, Value) -> Value,
    ) -> Value {
        // Adding this leaves a small number's nearest integer in the low bits.
        const SHIFTER: f32 = 1.5 * LEADING_BIT as f32;
        let bits = self.bitcast(estimate, Scalar::B32);
        let significand = self.with(Binary::Sub, bits, ONE - LEADING_BIT);
        let guess = self.with(Binary::Shl, significand, 1);
        let rest = residual(self, guess);
        let (rest, shifter) = (self.integer_to_float(rest), self.float(SHIFTER));
        let step = self.fma(rest, slope, shifter);
        let step = self.bitcast(step, Scalar::B32);
        let step = self.with(Binary::Sub, step, SHIFTER.to_bits());
        let near = self.binary(Binary::Add, guess, step);
        let rest = residual(self, near);
        let (side, twice) = (self.clamp_signed(rest, -1, 1), self.with(Binary::Shl, near, 1));
        self.binary(Binary::Add, twice, side)
    }

    /// The bits of the f32 nearest to a result of [`Code::corrected`] with this biased exponent.
    fn round_and_pack(&mut self, exponent: Value, significand: Value) -> Value {
        // Two bits are dropped from a normal number, and more from a subnormal.
        let [three, one] = [3, 1].map(|number| self.word(number));
        let dropped = self.binary(Binary::Sub, three, exponent);
        let dropped = self.clamp_signed(dropped, 2, 28);
        let kept = self.binary(Binary::Shr, significand, dropped);
        let (is_odd, unit) = (self.and(kept, one), self.binary(Binary::Shl, one, dropped));
        let half = self.with(Binary::Shr, unit, 1);
        let mut sum = self.with(Binary::Sub, significand, 1);
        for term in [half, is_odd] {
            sum = self.binary(Binary::Add, sum, term);
        }
        let rounded = self.binary(Binary::Shr, sum, dropped);
        // The leading bit, and any carry, add to the exponent.
        let exponent = self.with(Binary::Sub, exponent, 1);
        let exponent = self.clamp_signed(exponent, 0, 254);
        let field = self.with(Binary::Shl, exponent, MANTISSA_BITS);
        let bits = self.binary(Binary::Add, field, rounded);
        self.with(Binary::Min, bits, INFINITY)
    }
}
