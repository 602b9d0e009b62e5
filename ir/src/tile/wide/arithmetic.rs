//! The arithmetic of `i64` on pairs of `u32`. It relies on a shift by 32 or more leaving zero.

use super::{Pair, Result};
use crate::Element::{self, BF16, Bool, F32, I32, U32};
use crate::tile::Binary::{self, Add, And, Max, Min, Mul, MulHigh, Or, Shl, Shr, Sub, Xor};
use crate::tile::Compare::{self, Equal, Less, LessEqual, NotEqual};
use crate::tile::sequence::Sequence;
use crate::tile::{Fold, Op, SCALAR, Type, Unary, Value};

const WORD_RANGE: f64 = 4_294_967_296.0;

impl Sequence {
    fn word(&mut self, number: u32) -> Value {
        self.builder.constant(U32, number.into())
    }

    pub(super) fn wide_constant(&mut self, number: i64) -> Pair {
        [number as u32, (number >> 32) as u32].map(|half| self.word(half))
    }

    fn on_both(&mut self, function: Binary, a: Pair, b: Pair) -> Result<Pair> {
        Ok([self.binary(function, a[0], b[0])?, self.binary(function, a[1], b[1])?])
    }

    fn wide_select(&mut self, condition: Value, a: Pair, b: Pair) -> Result<Pair> {
        Ok([self.select(condition, a[0], b[0])?, self.select(condition, a[1], b[1])?])
    }

    /// A word shifted right by its sign.
    fn shift_signed(&mut self, word: Value, count: Value) -> Result<Value> {
        let [word, count] = [self.convert(I32, word)?, self.convert(I32, count)?];
        let shifted = self.binary(Shr, word, count)?;
        self.convert(U32, shifted)
    }

    /// All ones where the word's top bit is set, and zero elsewhere.
    fn sign(&mut self, word: Value) -> Result<Value> {
        let count = self.word(31);
        self.shift_signed(word, count)
    }

    fn negated_by(&mut self, a: Pair, sign: Value) -> Result<Pair> {
        let flipped = self.on_both(Xor, a, [sign; 2])?;
        self.wide_binary(Sub, flipped, [sign; 2])
    }

    pub(super) fn wide_unary(&mut self, function: Unary, a: Pair) -> Result<Pair> {
        let sign = if function == Unary::Abs { self.sign(a[1])? } else { self.word(u32::MAX) };
        if function == Unary::Not {
            self.on_both(Xor, a, [sign; 2])
        } else {
            self.negated_by(a, sign)
        }
    }

    pub(super) fn wide_binary(&mut self, function: Binary, a: Pair, b: Pair) -> Result<Pair> {
        match function {
            Add | Sub => {
                let [low, high] = self.on_both(function, a, b)?;
                let wraps = if function == Add {
                    self.compare(Less, low, a[0])
                } else {
                    self.compare(Less, a[0], b[0])
                }?;
                let carry = self.convert(U32, wraps)?;
                Ok([low, self.binary(function, high, carry)?])
            }
            Mul => {
                let [first, second] = self.on_both(Mul, a, [b[1], b[0]])?;
                let (cross, carry) =
                    (self.binary(Add, first, second)?, self.binary(MulHigh, a[0], b[0])?);
                Ok([self.binary(Mul, a[0], b[0])?, self.binary(Add, cross, carry)?])
            }
            Binary::Div | Binary::Rem => self.divide(a, b, function == Binary::Rem),
            Min | Binary::Minimum => {
                self.wide_compare(Less, a, b).and_then(|less| self.wide_select(less, a, b))
            }
            Max | Binary::Maximum => {
                self.wide_compare(Less, a, b).and_then(|less| self.wide_select(less, b, a))
            }
            And | Or | Xor | MulHigh => self.on_both(function, a, b),
            Shl | Shr => {
                let (zero, most, count) = (self.word(0), self.word(64), self.with(Min, b[0], 64)?);
                let is_small = self.compare(Equal, b[1], zero)?;
                let count = self.select(is_small, count, most)?;
                if function == Shl { self.shift_left(a, count) } else { self.shift_right(a, count) }
            }
        }
    }

    /// `32 - count` and `count - 32`.
    fn distances(&mut self, count: Value) -> Result<Pair> {
        let width = self.word(32);
        self.on_both(Sub, [width, count], [count, width])
    }

    fn shift_left(&mut self, a: Pair, count: Value) -> Result<Pair> {
        let ([low, high], [short, past]) =
            (self.on_both(Shl, a, [count; 2])?, self.distances(count)?);
        let (near, far) = (self.binary(Shr, a[0], short)?, self.binary(Shl, a[0], past)?);
        let carried = self.binary(Or, near, far)?;
        Ok([low, self.binary(Or, high, carried)?])
    }

    fn shift_right(&mut self, a: Pair, count: Value) -> Result<Pair> {
        let ([short, past], width) = (self.distances(count)?, self.word(32));
        let (kept, carried) = (self.binary(Shr, a[0], count)?, self.binary(Shl, a[1], short)?);
        let (near, far) = (self.binary(Or, kept, carried)?, self.shift_signed(a[1], past)?);
        let is_near = self.compare(Less, count, width)?;
        Ok([self.select(is_near, near, far)?, self.shift_signed(a[1], count)?])
    }

    /// With the high words taken as `high`, which is `I32` or `U32`.
    fn ordered(&mut self, relation: Compare, high: Element, a: Pair, b: Pair) -> Result<Value> {
        let [x, y] = [self.convert(high, a[1])?, self.convert(high, b[1])?];
        let (is_tied, by_low) = (self.compare(Equal, x, y)?, self.compare(relation, a[0], b[0])?);
        let by_high = self.compare(relation, x, y)?;
        self.select(is_tied, by_low, by_high)
    }

    pub(super) fn wide_compare(&mut self, relation: Compare, a: Pair, b: Pair) -> Result<Value> {
        self.ordered(relation, I32, a, b)
    }

    /// Long division of the magnitudes, a bit in each iteration.
    fn divide(&mut self, a: Pair, b: Pair, gives_remainder: bool) -> Result<Pair> {
        let [zero, one] = [0, 1].map(|number| self.wide_constant(number));
        let is_zero = self.wide_compare(Equal, b, zero)?;
        let b = self.wide_select(is_zero, one, b)?;
        let signs = [self.sign(a[1])?, self.sign(b[1])?];
        let (dividend, divisor) = (self.negated_by(a, signs[0])?, self.negated_by(b, signs[1])?);
        let sign = self.binary(Xor, signs[0], signs[1])?;
        let ty = self.builder.ty(sign);
        let fill = |word| self.builder.value(Op::Broadcast(word, ty.shape));
        let initial = dividend.into_iter().chain(zero).map(fill).collect::<Result<_>>()?;
        let count = self.builder.constant(I32, 64.0);

        let params = self.builder.open_block(&[Type::new(I32, SCALAR), ty, ty, ty, ty]);
        let (bits, rest) = ([params[1], params[2]], [params[3], params[4]]);
        let next = self.with(Shr, bits[1], 31)?;
        let (mut bits, mut rest) =
            (self.wide_binary(Add, bits, bits)?, self.wide_binary(Add, rest, rest)?);
        rest[0] = self.binary(Or, rest[0], next)?;
        let (fits, less) =
            (self.ordered(LessEqual, U32, divisor, rest)?, self.wide_binary(Sub, rest, divisor)?);
        let (rest, digit) = (self.wide_select(fits, less, rest)?, self.convert(U32, fits)?);
        bits[0] = self.binary(Or, bits[0], digit)?;
        let body = self.builder.close_block([bits, rest].concat())?;

        let last = self.builder.push(Op::For { count, initial, body })?;
        match gives_remainder {
            true => self.negated_by([last[2], last[3]], signs[0]),
            false => self.negated_by([last[0], last[1]], sign),
        }
    }

    /// Any other type as an `i64`.
    pub(super) fn widen(&mut self, x: Value) -> Result<Pair> {
        let from = self.builder.ty(x).element;
        if !from.is_float() {
            let low = self.convert(U32, x)?;
            return Ok([
                low,
                if from.is_signed() { self.sign(low)? } else { self.with(And, low, 0)? },
            ]);
        }
        let float = self.convert(F32, x)?;
        let size = self.unary(Unary::Abs, float)?;
        let words = self.with(Mul, size, 1.0 / WORD_RANGE)?;
        let high = self.convert(U32, words)?;
        let taken = self.convert(F32, high)?;
        let taken = self.with(Mul, taken, WORD_RANGE)?;
        let rest = self.binary(Sub, size, taken)?;
        let (low, bits) = (self.convert(U32, rest)?, self.bitcast(U32, float)?);
        let (sign, most) = (self.sign(bits)?, self.wide_constant(i64::MAX));
        let (inside, end) =
            (self.negated_by([low, high], sign)?, self.on_both(Xor, most, [sign; 2])?);
        let overflows = self.compare(Less, most[1], high)?;
        self.wide_select(overflows, end, inside)
    }

    /// An `i64` as any other type.
    pub(super) fn narrow(&mut self, to: Element, a: Pair) -> Result<Value> {
        if to == Bool {
            let zero = self.wide_constant(0);
            return self.wide_compare(NotEqual, a, zero);
        } else if to.is_integer() {
            return self.convert(to, a[0]);
        }
        // The magnitude's leading bits go in one word, with a sticky last bit, so that it rounds once.
        let (sign, zero) = (self.sign(a[1])?, self.word(0));
        let size = self.negated_by(a, sign)?;
        let rough = self.convert(F32, size[1])?;
        let rough = self.bitcast(U32, rough)?;
        let exponent = self.with(Shr, rough, 23)?;
        let exponent = self.with(Max, exponent, 126)?;
        let count = self.with(Sub, exponent, 126)?;
        let short = self.distances(count)?[0];
        let ([lost, upper], lower) =
            (self.on_both(Shl, size, [short; 2])?, self.binary(Shr, size[0], count)?);
        let is_inexact = self.compare(NotEqual, lost, zero)?;
        let (sticky, leading) = (self.convert(U32, is_inexact)?, self.binary(Or, upper, lower)?);
        let leading = self.binary(Or, leading, sticky)?;
        let rounded = self.convert(if to == BF16 { BF16 } else { F32 }, leading)?;
        let rounded = self.convert(F32, rounded)?;

        let (scale, sign) = (self.with(Add, exponent, 1)?, self.with(Shl, sign, 31)?);
        let scale = self.with(Shl, scale, 23)?;
        let scale = self.binary(Or, scale, sign)?;
        let scale = self.bitcast(F32, scale)?;
        let float = self.binary(Mul, rounded, scale)?;
        self.convert(to, float)
    }

    fn reduce(&mut self, function: Binary, tile: Value) -> Result<Value> {
        let order = Fold::default_order(self.builder.ty(tile).shape[1]);
        self.builder.value(Op::Reduce(function, tile, order))
    }

    pub(super) fn wide_reduce(&mut self, function: Binary, [low, high]: Pair) -> Result<Pair> {
        if function == Add {
            // No row is long enough for a sum of 11-bit digits to overflow.
            let (zero, mut sum) = (self.word(0), [self.word(0), self.reduce(Add, high)?]);
            for place in [0, 11, 22] {
                let (digits, count) = (self.with(Shr, low, place)?, self.word(place));
                let digits = self.with(And, digits, 0x7ff)?;
                let total = self.reduce(Add, digits)?;
                let part = self.shift_left([total, zero], count)?;
                sum = self.wide_binary(Add, sum, part)?;
            }
            return Ok(sum);
        }
        let signed = self.convert(I32, high)?;
        let best = self.reduce(function, signed)?;
        let (is_tied, worst) = (
            self.compare(Equal, signed, best)?,
            self.word(if function == Min { u32::MAX } else { 0 }),
        );
        let rivals = self.select(is_tied, low, worst)?;
        Ok([self.reduce(function, rivals)?, self.convert(U32, best)?])
    }
}
