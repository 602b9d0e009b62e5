//! f16 arithmetic for targets that have none, in modules that declare no f16 type.
//!
//! Halves are moved and kept as their bits. An operation widens them, computes in f32 and rounds
//! the result, which for a sum or product of halves is the same as rounding once. `PackHalf2x16`
//! may round either way, so it is given only values that a half can hold.

use crate::Selector;
use crate::types::{Kind, Native};
use crate::values::{Byte, Register};
use crate::writer::ids;
use rspirv::spirv::{GlslStd450Op as Glsl, Op, Word};
use tilekiln_ir::Element;
use tilekiln_ir::lane::{Scalar, Value};

const PAIR: Native = Native(Kind::F32, 2);
const EXPONENT: u32 = 0x7f80_0000;
const LEAST_NORMAL: f32 = 1.0 / 16384.0;
/// The least magnitude that rounds to infinity.
const TOO_LARGE: f32 = 65520.0;

impl Selector<'_> {
    /// Whether `value` is halves, and the target has no arithmetic for them.
    pub fn is_emulated(&self, value: Value) -> bool {
        !self.function.target.f16_arithmetic && self.function.ty(value).scalar() == Scalar::F16
    }

    /// Each component of a vector of halves, as an f32.
    pub fn widened(&mut self, value: Value) -> Vec<Word> {
        self.values.of(value).chunks(2).map(|half| self.widen(half)).collect()
    }

    fn widen(&mut self, half: &[Byte]) -> Word {
        if let Some(bits) = Byte::number(half) {
            return self.float(Element::F16.decode(bits) as f32);
        }
        let (word, at) = match Byte::run(half) {
            Some((source, at)) if at % 2 == 0 => (self.word_around(source, at.into()), at % 4 / 2),
            _ => (self.merge(half), 0),
        };
        if let Some(pair) = self.packed.get(&word) {
            return pair[usize::from(at)];
        }
        let ty = self.out.ty(PAIR);
        let pair = self.out.extended_once(Glsl::UnpackHalf2x16, ty, &[word]);
        self.extract(Register(pair, PAIR), at.into()).0
    }

    /// Defines one or two halves by f32 of the same values.
    pub fn define_halves(&mut self, result: Value, floats: &[Word]) {
        let (pair, ty) = ([floats[0], floats[floats.len() - 1]], self.out.ty(PAIR));
        let vector = self.out.compute(Op::CompositeConstruct, ty, ids(&pair));
        let ty = self.out.ty(Kind::U32.into());
        let word = self.out.extended(Glsl::PackHalf2x16, ty, &[vector]);
        self.packed.insert(word, pair);
        self.define(result, Kind::U32.into(), &[word]);
    }

    /// The half nearest to an f32, ties to even, as an f32. `x` is scaled so that the half's last
    /// place is 1, since no driver can fold a rounding to a whole number.
    pub fn round_to_half(&mut self, x: Word) -> Word {
        let [word, single] = [Kind::U32, Kind::F32].map(|kind| self.out.ty(kind.into()));
        let bits = self.cast(Register(x, Kind::F32.into()), Kind::U32.into());
        let binade = self.out.unless_zero(Op::BitwiseAnd, bits, EXPONENT);
        let least = self.out.number(LEAST_NORMAL.to_bits());
        let binade = self.out.extended(Glsl::UMax, word, &[binade, least]);
        let [ten_places, two_biases] = [10 << 23, 254 << 23].map(|bits| self.out.number(bits));
        let place = self.out.scalar(Op::ISub, Kind::U32, &[binade, ten_places]);
        let inverse = self.out.scalar(Op::ISub, Kind::U32, &[two_biases, place]);
        let [place, inverse] = [place, inverse]
            .map(|bits| self.cast(Register(bits, Kind::U32.into()), Kind::F32.into()));
        let places = self.multiply(x, inverse);
        let whole = self.out.extended(Glsl::RoundEven, single, &[places]);
        let place = self.infinite_if_too_large(x, place);
        self.multiply(whole, place)
    }

    /// As `round_to_half`, for an f32 that has no more bits than a half, but may be too large.
    pub fn overflow_to_half(&mut self, x: Word) -> Word {
        let one = self.float(1.0);
        let factor = self.infinite_if_too_large(x, one);
        self.multiply(x, factor)
    }

    /// Whether `value` is known to be powers of two from 1 up, whose products are never rounded.
    pub fn only_scales_up(&self, value: Value) -> bool {
        let is_power = |bits: u32| bits & 0x3ff == 0 && (0x3c00..0x7c00).contains(&bits);
        self.values.of(value).chunks(2).all(|half| Byte::number(half).is_some_and(is_power))
    }

    fn infinite_if_too_large(&mut self, x: Word, factor: Word) -> Word {
        let [limit, infinity] = [TOO_LARGE, f32::INFINITY].map(|number| self.float(number));
        let single = self.out.ty(Kind::F32.into());
        let size = self.out.extended(Glsl::FAbs, single, &[x]);
        let overflows = self.out.scalar(Op::FOrdGreaterThanEqual, Kind::Bool, &[size, limit]);
        self.out.scalar(Op::Select, Kind::F32, &[overflows, infinity, factor])
    }

    fn float(&mut self, number: f32) -> Word {
        self.out.constant(Kind::F32, number.to_bits())
    }
}
