//! Our own transcendental functions, as branch-free sequences of primitive operations.
//!
//! Each step is correctly rounded, so every device gives the same bits, and no result that is a
//! normal number depends on whether f32 subnormals are flushed. The polynomials are minimax fits
//! of relative error, lowest power first. [`super::expand`] states the bounds.

use super::{Binary, Builder, Compare, FastMath, Op, Unary, Value};
use crate::Element::{self, F32, I32};
use crate::{Diagnostic, Numerics};
use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

type Result<T = Value> = std::result::Result<T, Diagnostic>;

/// `2^f` for `|f| <= 1/2`.
const EXP2: [f32; 7] = [1.0, LN_2, 0.24022648, 0.055503596, 0.009618499, 0.001339097, 0.0001532931];

/// `log2(1 + f) / f - LOG2_E` for `1 + f` between the roots of 1/2 and 2.
const LOG2: [f32; 10] = [
    2.022038e-8,
    -0.72134733,
    0.4808979,
    -0.36069852,
    0.28858593,
    -0.23958136,
    0.20425735,
    -0.19107397,
    0.18823656,
    -0.11224987,
];

/// `(sin(r) - r) / r³` in powers of `r²`, for `|r| <= 0.8`.
const SIN: [f32; 3] = [-0.16666654, 0.008332098, -0.00019506023];

/// `cos(r)` in powers of `r²`, for `|r| <= 0.8`.
const COS: [f32; 5] = [1.0, -0.5, 0.041666646, -0.0013887291, 2.4428646e-5];

/// `(tanh(r) - r) / r³` in powers of `r²`, for `|r| <= TANH_LIMIT`.
const TANH: [f32; 6] =
    [-0.33333293, 0.13332097, -0.05384211, 0.021266857, -0.007352475, 0.0015516276];
const TANH_LIMIT: f32 = 0.8125;

/// Three numbers whose sum is π/2 to 72 bits.
const QUARTER_TURN: [f32; 3] = [FRAC_PI_2, -4.371139e-8, -1.7151245e-15];

const MANTISSA_BITS: i32 = 23;
const SIGN: i32 = i32::MIN;

/// A builder with short names for element-wise operations.
pub(super) struct Sequence {
    pub builder: Builder,
    pub numerics: Numerics,
}

impl Sequence {
    /// Adds `function`, or what stands for it in these numerics.
    pub fn unary(&mut self, function: Unary, x: Value) -> Result {
        let exact = self.numerics == Numerics::Exact;
        match function {
            Unary::Tanh if exact => self.tanh(x),
            Unary::Tanh => {
                // No hardware has it, so `fast` makes it from what hardware has.
                self.builder.allowed |=
                    FastMath::APPROXIMATE_DIVISION | FastMath::DROPPED_ROUNDINGS;
                self.tanh(x)
            }
            Unary::Rsqrt if exact => {
                let root = self.unary(Unary::Sqrt, x)?;
                self.quotient(1.0, root)
            }
            Unary::Exp2 if exact => self.exp2(x),
            Unary::Log2 if exact => self.log2(x),
            Unary::Sin | Unary::Cos if exact => self.sinusoid(x, function == Unary::Cos),
            Unary::Rsqrt | Unary::Exp2 | Unary::Log2 | Unary::Sin | Unary::Cos => {
                self.builder.value(Op::Unary(function, x))
            }
            Unary::Neg | Unary::Abs | Unary::Not | Unary::Floor | Unary::Round | Unary::Sqrt => {
                self.builder.value(Op::Unary(function, x))
            }
        }
    }

    pub fn allows(&self, flags: FastMath) -> bool {
        self.builder.allowed.has(flags)
    }

    pub fn binary(&mut self, function: Binary, a: Value, b: Value) -> Result {
        self.builder.value(Op::Binary(function, a, b))
    }

    /// `function` of `a` and a constant of its type.
    pub fn with(&mut self, function: Binary, a: Value, constant: impl Into<f64>) -> Result {
        let b = self.builder.constant(self.builder.ty(a).element, constant.into());
        self.binary(function, a, b)
    }

    pub fn quotient(&mut self, dividend: f32, divisor: Value) -> Result {
        let dividend = self.float(dividend);
        self.binary(Binary::Div, dividend, divisor)
    }

    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Result {
        self.builder.value(Op::Fma(a, b, c))
    }

    pub fn compare(&mut self, comparison: Compare, a: Value, b: Value) -> Result {
        self.builder.value(Op::Compare(comparison, a, b))
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Result {
        self.builder.value(Op::Select(condition, a, b))
    }

    pub fn convert(&mut self, element: Element, x: Value) -> Result {
        self.builder.value(Op::Convert(element, x))
    }

    pub fn bitcast(&mut self, element: Element, x: Value) -> Result {
        self.builder.value(Op::Bitcast(element, x))
    }

    fn float(&mut self, value: f32) -> Value {
        self.builder.constant(F32, value.into())
    }

    /// `below` where `x < limit`, and `otherwise` elsewhere and for NaN.
    fn where_below(&mut self, x: Value, limit: f32, below: Value, otherwise: Value) -> Result {
        let limit = self.float(limit);
        let is_below = self.compare(Compare::Less, x, limit)?;
        self.select(is_below, below, otherwise)
    }

    fn polynomial(&mut self, coefficients: &[f32], x: Value) -> Result {
        let mut sum = self.float(coefficients[coefficients.len() - 1]);
        for &coefficient in coefficients.iter().rev().skip(1) {
            let coefficient = self.float(coefficient);
            sum = self.fma(sum, x, coefficient)?;
        }
        Ok(sum)
    }

    /// `r + r³ p(r²)`, given `r` and its square.
    fn odd_polynomial(&mut self, coefficients: &[f32], r: Value, square: Value) -> Result {
        let tail = self.polynomial(coefficients, square)?;
        let tail = self.binary(Binary::Mul, tail, square)?;
        self.fma(r, tail, r)
    }

    /// `x`, negated where the i32 `sign` is negative.
    fn flip(&mut self, x: Value, sign: Value) -> Result {
        let sign = self.with(Binary::And, sign, SIGN)?;
        let bits = self.bitcast(I32, x)?;
        let bits = self.binary(Binary::Xor, bits, sign)?;
        self.bitcast(F32, bits)
    }

    fn exp2(&mut self, x: Value) -> Result {
        // At 128 the sum of exponents below is infinity's. Unlike `Min`, this keeps a NaN.
        let top = self.float(128.0);
        let overflows = self.compare(Compare::Less, top, x)?;
        let limited = self.select(overflows, top, x)?;
        let whole = self.unary(Unary::Round, limited)?;
        let fraction = self.binary(Binary::Sub, limited, whole)?;
        let power = self.polynomial(&EXP2, fraction)?;
        let exponent = self.convert(I32, whole)?;
        let exponent = self.with(Binary::Shl, exponent, MANTISSA_BITS)?;
        let bits = self.bitcast(I32, power)?;
        let bits = self.binary(Binary::Add, bits, exponent)?;
        let power = self.bitcast(F32, bits)?;
        let zero = self.float(0.0);
        self.where_below(x, -126.0, zero, power)
    }

    fn log2(&mut self, x: Value) -> Result {
        let bits = self.bitcast(I32, x)?;
        let exponent = self.with(Binary::Sub, bits, FRAC_1_SQRT_2.to_bits())?;
        let exponent = self.with(Binary::Shr, exponent, MANTISSA_BITS)?;
        let scale = self.with(Binary::Shl, exponent, MANTISSA_BITS)?;
        let mantissa = self.binary(Binary::Sub, bits, scale)?;
        let mantissa = self.bitcast(F32, mantissa)?;
        let f = self.with(Binary::Sub, mantissa, 1)?;
        let tail = self.polynomial(&LOG2, f)?;
        let tail = self.binary(Binary::Mul, tail, f)?;
        let slope = self.float(LOG2_E);
        let fraction = self.fma(f, slope, tail)?;
        let whole = self.convert(F32, exponent)?;
        let logarithm = self.binary(Binary::Add, whole, fraction)?;

        let ordinary = self.where_below(x, f32::INFINITY, logarithm, x)?;
        let [least, pole, nan] =
            [-f32::MIN_POSITIVE, f32::NEG_INFINITY, f32::NAN].map(|value| self.float(value));
        let is_negative = self.compare(Compare::LessEqual, x, least)?;
        let special = self.select(is_negative, nan, pole)?;
        self.where_below(x, f32::MIN_POSITIVE, special, ordinary)
    }

    /// The `i32` count of quarter turns nearest to `angle`, and the angle that is left.
    fn quarter_turns(&mut self, angle: Value) -> Result<[Value; 2]> {
        let turns = self.with(Binary::Mul, angle, FRAC_2_PI)?;
        let turns = self.unary(Unary::Round, turns)?;
        let mut rest = angle;
        for part in QUARTER_TURN {
            let part = self.float(-part);
            rest = self.fma(turns, part, rest)?;
        }
        // Far outside the accurate range, the rest would be large and the polynomials unbounded.
        let rest = self.with(Binary::Max, rest, -1)?;
        Ok([self.convert(I32, turns)?, self.with(Binary::Min, rest, 1)?])
    }

    fn sinusoid(&mut self, x: Value, is_cosine: bool) -> Result {
        let magnitude = self.unary(Unary::Abs, x)?;
        let [turns, rest] = self.quarter_turns(magnitude)?;
        let square = self.binary(Binary::Mul, rest, rest)?;
        let sine = self.odd_polynomial(&SIN, rest, square)?;
        let cosine = self.polynomial(&COS, square)?;

        let turns = if is_cosine { self.with(Binary::Add, turns, 1)? } else { turns };
        let parity = self.with(Binary::And, turns, 1)?;
        let zero = self.builder.constant(I32, 0.0);
        let is_even = self.compare(Compare::Equal, parity, zero)?;
        let value = self.select(is_even, sine, cosine)?;
        let mut sign = self.with(Binary::Shl, turns, 30)?;
        if !is_cosine {
            let bits = self.bitcast(I32, x)?;
            sign = self.binary(Binary::Xor, sign, bits)?;
        }
        let value = self.flip(value, sign)?;
        let nan = self.float(f32::NAN);
        self.where_below(magnitude, f32::INFINITY, value, nan)
    }

    fn tanh(&mut self, x: Value) -> Result {
        let magnitude = self.unary(Unary::Abs, x)?;
        // `1 - 2 / (e^2x + 1)` cancels near zero, so a polynomial serves there.
        let square = self.binary(Binary::Mul, x, x)?;
        let near = self.odd_polynomial(&TANH, magnitude, square)?;
        let exponent = self.with(Binary::Mul, magnitude, 2.0 * LOG2_E)?;
        let power = self.unary(Unary::Exp2, exponent)?;
        let divisor = self.with(Binary::Add, power, 1)?;
        let shortfall = self.quotient(-2.0, divisor)?;
        let far = self.with(Binary::Add, shortfall, 1)?;
        let value = self.where_below(magnitude, TANH_LIMIT, near, far)?;
        let sign = self.bitcast(I32, x)?;
        self.flip(value, sign)
    }
}
