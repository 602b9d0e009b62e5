//! Conversions between element types, and E4M3 in software.
//!
//! In registers an E4M3 value has a *carrier*: its code where the target multiplies codes, and
//! otherwise the half of the same value, which is what the matrix units then take.

use super::Code;
use crate::lane::{Binary, Compare, Conversion, Op, Scalar, Type, Unary, Value};
use crate::lower::layout::{carrier, in_memory};
use crate::{Element, tile};

const PAIR: Type = Type::Vector(Scalar::F16, 2);
const SIGNS: u32 = 0x8000_8000;

impl Code {
    fn converted(&mut self, conversion: Conversion, values: &[Value], to: Scalar) -> Vec<Value> {
        self.each([values], |code, [value]| code.pure(Op::Convert(conversion, value), to))
    }

    /// Integers, or floats, at another width.
    pub fn resize(&mut self, values: &[Value], to: Scalar) -> Vec<Value> {
        match (self.scalar(values[0]), to) {
            (from, _) if from == to => values.to_vec(),
            (Scalar::F32, Scalar::F16) => {
                values.chunks(2).flat_map(|pair| self.narrow_pair(pair)).collect()
            }
            (Scalar::F16, Scalar::F32) => self.converted(Conversion::Float, values, to),
            (Scalar::B32, _) | (_, Scalar::B32) => self.converted(Conversion::Resize, values, to),
            _ => {
                let words = self.resize(values, Scalar::B32);
                self.resize(&words, to)
            }
        }
    }

    fn narrow_pair(&mut self, pair: &[Value]) -> Vec<Value> {
        let folds = |value: &Value| {
            matches!(
                self.definition(*value),
                Some(Op::Constant(_) | Op::Convert(Conversion::Float, _))
            )
        };
        if pair.len() == 1 || pair.iter().any(folds) {
            return self.converted(Conversion::Float, pair, Scalar::F16);
        }
        self.in_groups(2, [pair], |code, [pair]| {
            code.pure(Op::Convert(Conversion::Float, pair), PAIR)
        })
    }

    /// The same elements as another of the scalar types that can hold them: for a truth value an
    /// integer, for E4M3 its code or a float, and for a half or a bf16 an f32.
    pub fn recast(&mut self, values: &[Value], of: Element, to: Scalar) -> Vec<Value> {
        match (of, self.scalar(values[0]), to) {
            (_, from, _) if from == to => values.to_vec(),
            (Element::Bool, Scalar::Bool, _) => self.numbers_for(values, to, 1),
            (Element::Bool, ..) => self.are_not_zero(values),
            (Element::E4M3, Scalar::B8, _) => {
                let halves = self.decode(values);
                self.resize(&halves, to)
            }
            (Element::BF16, Scalar::B16, _) => {
                let words = self.resize(values, Scalar::B32);
                self.each([&words], |code, [word]| {
                    let high = code.with(Binary::Shl, word, 16);
                    code.bitcast(high, Scalar::F32)
                })
            }
            (Element::BF16, ..) => {
                let words = self.each([values], |code, [float]| {
                    let word = code.bitcast(float, Scalar::B32);
                    code.with(Binary::Shr, word, 16)
                });
                self.resize(&words, to)
            }
            (Element::E4M3, _, Scalar::B8) => self.encode(values),
            _ => self.resize(values, to),
        }
    }

    fn numbers_for(&mut self, truths: &[Value], to: Scalar, one: u32) -> Vec<Value> {
        let (one, zero) = (self.constant(to, one), self.constant(to, 0));
        self.each([truths], |code, [truth]| code.select(truth, one, zero))
    }

    fn are_not_zero(&mut self, values: &[Value]) -> Vec<Value> {
        let scalar = match self.scalar(values[0]) {
            Scalar::B8 | Scalar::B16 => Scalar::B32,
            other => other,
        };
        let (values, zero) = (self.resize(values, scalar), self.constant(scalar, 0));
        self.each([&values], |code, [value]| code.compare(Compare::NotEqual, value, zero))
    }

    /// A constant of the tile IR, in its carrier.
    pub fn element_constant(&mut self, of: Element, bits: u32) -> Value {
        match (of, carrier(self.target, of)) {
            (Element::E4M3, Scalar::F16) => {
                self.constant(Scalar::F16, Element::F16.encode(of.decode(bits)))
            }
            (_, scalar) => self.constant(scalar, bits),
        }
    }

    pub fn map_bitcast(&mut self, values: &[Value], from: Element, to: Element) -> Vec<Value> {
        let (stored, scalar) = (self.recast(values, from, in_memory(from)), in_memory(to));
        let cast = if stored.len() > 1 && to.bytes() == 2 {
            self.in_groups(2, [&stored], |code, [pair]| code.bitcast(pair, Type::Vector(scalar, 2)))
        } else {
            self.each([&stored], |code, [value]| code.bitcast(value, scalar))
        };
        self.recast(&cast, to, carrier(self.target, to))
    }

    pub fn map_convert(&mut self, values: &[Value], from: Element, to: Element) -> Vec<Value> {
        use Element::{Bool, E4M3, F16, F32, I32, U32};
        let scalar = carrier(self.target, to);
        match (from, to) {
            _ if from == to => values.to_vec(),
            (Bool, _) => {
                let one = self.element_constant(to, to.encode(1.0));
                self.numbers_for(values, scalar, self.as_constant(one).unwrap_or(1))
            }
            (E4M3, _) => {
                let halves = self.recast(values, from, Scalar::F16);
                self.map_convert(&halves, F16, to)
            }
            (_, Bool) => self.are_not_zero(values),
            (F16 | F32, E4M3) => self.quantise(values),
            _ if from.is_float() == to.is_float() => self.resize(values, scalar),
            (F16 | F32, _) => {
                let floats = self.resize(values, Scalar::F32);
                let conversion =
                    if to == I32 { Conversion::ToSigned } else { Conversion::ToUnsigned };
                let mut words = self.converted(conversion, &floats, Scalar::B32);
                if to.bytes() < 4 {
                    let largest = vec![self.word(to.encode(f64::MAX)); words.len()];
                    words = self.map_binary(tile::Binary::Min, U32, &words, &largest);
                }
                self.resize(&words, scalar)
            }
            // An integer that an f32 must round is beyond the narrower types anyway.
            _ => {
                let words = self.resize(values, Scalar::B32);
                let conversion =
                    if from == I32 { Conversion::FromSigned } else { Conversion::FromUnsigned };
                let floats = self.converted(conversion, &words, Scalar::F32);
                self.map_convert(&floats, F32, to)
            }
        }
    }

    /// Halves or f32 to the nearest E4M3 values, in their carrier.
    fn quantise(&mut self, values: &[Value]) -> Vec<Value> {
        if self.target.e4m3_conversion_width.is_some() {
            let codes = self.encode(values);
            return self.recast(&codes, Element::E4M3, carrier(self.target, Element::E4M3));
        }
        let scalar = if self.target.may_flush_f16 { Scalar::F32 } else { self.scalar(values[0]) };
        let (values, width) = (self.resize(values, scalar), 4 / scalar.bytes() as usize);
        let rounded = self.in_groups(width, [&values], |code, [word]| code.round_to_e4m3(word));
        self.resize(&rounded, Scalar::F16)
    }

    /// Rounds an f32 or a pair of halves, by adding and subtracting the power of two whose last
    /// place is E4M3's.
    fn round_to_e4m3(&mut self, value: Value) -> Value {
        let ty = self.ty(value);
        let (format, mantissa_bits, repeat) =
            if ty == PAIR { (Element::F16, 10, 0x1_0001) } else { (Element::F32, 23, 1) };
        let (sign, mantissa) = (format.encode(-0.0) * repeat, (1 << mantissa_bits) - 1);
        // Some of these patterns are subnormal, and any device may flush those of an f32.
        let limit = |code: &mut Code, [function, on_words]: [Binary; 2], word, bits| {
            if ty != PAIR {
                return code.with(on_words, word, bits);
            }
            let (float, bound) = (code.bitcast(word, ty), code.constant(ty, bits));
            let limited = code.binary(function, float, bound);
            code.bitcast(limited, Scalar::B32)
        };
        let word = self.bitcast(value, Scalar::B32);
        let size = self.with(Binary::And, word, !sign);
        // This offset carries a NaN, and nothing else, into the sign bit, so that the clamp passes
        // it. The numbers that it turns into NaN patterns are all too large, and lose.
        let offset = self.with(Binary::Add, size, mantissa * repeat);
        let clamped =
            limit(self, [Binary::Min, Binary::MinSigned], offset, format.encode(448.0) + mantissa);
        let size = self.with(Binary::Sub, clamped, mantissa * repeat);
        let binade = self.with(Binary::And, size, format.encode(f64::INFINITY) * repeat);
        let binade =
            limit(self, [Binary::Max, Binary::MaxSigned], binade, format.encode(1.0 / 64.0));
        let shifter =
            self.with(Binary::Add, binade, ((mantissa_bits - 3) << mantissa_bits) * repeat);
        let [size, shifter] = [size, shifter].map(|word| self.bitcast(word, ty));
        let (sum, back) =
            (self.binary(Binary::StrictAdd, size, shifter), self.unary(Unary::Neg, shifter));
        let rounded = self.binary(Binary::StrictAdd, sum, back);
        let rounded = self.bitcast(rounded, Scalar::B32);
        let signed = self.with_signs(rounded, word, sign);
        self.bitcast(signed, ty)
    }

    fn with_signs(&mut self, size: Value, signed: Value, signs: u32) -> Value {
        let signs = self.with(Binary::And, signed, signs);
        self.binary(Binary::Or, size, signs)
    }

    fn scaled_pair(&mut self, word: Value, factor: f64) -> Value {
        let (pair, factor) =
            (self.bitcast(word, PAIR), self.constant(PAIR, Element::F16.encode(factor)));
        self.binary(Binary::Mul, pair, factor)
    }

    /// The codes of floats. Without a native conversion, they are halves with E4M3 values.
    fn encode(&mut self, values: &[Value]) -> Vec<Value> {
        if let Some(codes) = values.iter().map(|value| self.codes.get(value).copied()).collect() {
            return codes;
        }
        if let Some(width) = self.target.e4m3_conversion_width {
            let ty = Type::Vector(Scalar::B8, width);
            let convert = |code: &mut Code, [group]: [Value; 1]| {
                code.pure(Op::Convert(Conversion::ToE4m3, group), ty)
            };
            return self.in_groups(width.into(), [values], convert);
        }
        // Divided by 256, a half has the code's exponent and mantissa in bits 7 to 13.
        self.in_groups(2, [values], |code, [pair]| {
            let word = code.bitcast(pair, Scalar::B32);
            let size = code.with(Binary::And, word, !SIGNS);
            let (scaled, nan) =
                (code.scaled_pair(size, 1.0 / 256.0), code.constant(PAIR, 0x7f << 7));
            let fields = code.binary(Binary::Min, scaled, nan);
            let fields = code.bitcast(fields, Scalar::B32);
            let fields = code.with(Binary::Shl, fields, 1);
            let signed = code.with_signs(fields, word, SIGNS);
            let bytes = code.bitcast(signed, Type::Vector(Scalar::B8, 4));
            let high = [1, 3].map(|byte| code.component(bytes, byte));
            code.vector(&high)
        })
    }

    /// The halves that codes stand for.
    fn decode(&mut self, codes: &[Value]) -> Vec<Value> {
        let halves = self.in_groups(2, [codes], |code, [pair]| {
            if code.target.e4m3_conversion_width.is_some() {
                return code.pure(Op::Convert(Conversion::FromE4m3, pair), PAIR);
            }
            let [first, second] = [0, 1].map(|byte| code.component(pair, byte));
            let bytes = code.vector(&[first, first, second, second]);
            let word = code.bitcast(bytes, Scalar::B32);
            let fields = code.with(Binary::Shr, word, 1);
            let fields = code.with(Binary::And, fields, 0x3f80_3f80);
            // Only the NaN code carries into the top exponent bit, which makes the half a NaN.
            let carry = code.with(Binary::Add, fields, 0x0080_0080);
            let nan = code.with(Binary::And, carry, 0x4000_4000);
            let size = code.binary(Binary::Or, fields, nan);
            let signed = code.with_signs(size, word, SIGNS);
            code.scaled_pair(signed, 256.0)
        });
        for (&half, &code) in halves.iter().zip(codes) {
            // A half that was made before this code may be in scope where the code is not.
            if code < half {
                self.codes.entry(half).or_insert(code);
            }
        }
        halves
    }
}
