//! Conversions to and from E4M3, in software where the target has none.
//!
//! In registers an E4M3 value has a *carrier*: its code where the target multiplies codes, and
//! otherwise the half of the same value, which is what the matrix units then take.

use super::Code;
use super::convert::PAIR;
use tilekiln_ir::Element;
use tilekiln_ir::lane::{Binary, Conversion, Op, Scalar, Type, Unary, Value};
use tilekiln_ir::placed::carrier;
use tilekiln_ir::target::Family;
use tilekiln_ir::tile::{self, Nan};

const SIGNS: u32 = 0x8000_8000;

impl Code {
    /// What `fast` makes of the tile IR's `Requantise`. The sign of a zero may be lost.
    pub fn requantise(&mut self, nan: Nan, values: &[Value]) -> Vec<Value> {
        let is_native = self.target.e4m3_conversion_width.is_some();
        match nan {
            Nan::Keep => self.quantise(values),
            Nan::Zero => {
                let numbers = self.without_nan(values);
                self.requantise(Nan::Absent, &numbers)
            }
            Nan::Absent if is_native && !self.target.quantises_floats() => self.quantise(values),
            Nan::Absent => {
                let above = self.with_float(tile::Binary::Max, values, -448.0);
                let inside = self.with_float(tile::Binary::Min, &above, 448.0);
                self.requantise(Nan::InRange, &inside)
            }
            Nan::InRange if is_native => {
                let codes = self.encode_natively(Conversion::InRangeToE4m3, values);
                self.recast(&codes, Element::E4M3, carrier(self.target, Element::E4M3))
            }
            Nan::InRange => self.round_words(values, Code::round_in_range),
        }
    }

    /// As `requantise`, after `Op::Saturate`. An infinity gives NaN.
    pub fn requantise_finite(&mut self, values: &[Value]) -> Vec<Value> {
        self.encode_natively(Conversion::FiniteToE4m3, values)
    }

    fn format(&self, values: &[Value]) -> Element {
        if self.scalar(values[0]) == Scalar::F16 { Element::F16 } else { Element::F32 }
    }

    fn with_float(&mut self, function: tile::Binary, values: &[Value], number: f64) -> Vec<Value> {
        let format = self.format(values);
        let constants = vec![self.element_constant(format, format.encode(number)); values.len()];
        self.map_binary(function, format, values, &constants)
    }

    /// Zero for each NaN. Halves have no comparison that takes a pair, but a NaN loses to zero.
    fn without_nan(&mut self, values: &[Value]) -> Vec<Value> {
        let format = self.format(values);
        if format == Element::F16 {
            let [up, down] = [tile::Binary::Max, tile::Binary::Min]
                .map(|function| self.with_float(function, values, 0.0));
            return self.map_binary(tile::Binary::Add, format, &up, &down);
        }
        let are_numbers = self.map_compare(tile::Compare::Equal, format, values, values);
        let zeros = vec![self.float(0.0); values.len()];
        self.map_select(&are_numbers, values, &zeros)
    }

    /// Applies a rounding to each f32 or pair of halves, and gives halves.
    fn round_words(
        &mut self,
        values: &[Value],
        round: fn(&mut Code, Value) -> Value,
    ) -> Vec<Value> {
        let scalar =
            if self.target.quantises_floats() { Scalar::F32 } else { self.scalar(values[0]) };
        let (values, width) = (self.resize(values, scalar), 4 / scalar.bytes() as usize);
        let rounded = self.in_groups(width, [&values], |code, [word]| round(code, word));
        self.resize(&rounded, Scalar::F16)
    }

    /// Rounds numbers of E4M3's range, by adding and subtracting 1.5 times the power of two whose
    /// last place is E4M3's.
    fn round_in_range(&mut self, value: Value) -> Value {
        let ty = self.ty(value);
        let (format, mantissa_bits, repeat) =
            if ty == PAIR { (Element::F16, 10, 0x1_0001) } else { (Element::F32, 23, 1) };
        let word = self.bitcast(value, Scalar::B32);
        let binade = self.with(Binary::And, word, format.encode(f64::INFINITY) * repeat);
        let least = format.encode(1.0 / 64.0);
        let binade = if ty == PAIR {
            let (binade, least) = (self.bitcast(binade, ty), self.constant(ty, least));
            self.binary(Binary::Max, binade, least)
        } else {
            self.with(Binary::Max, binade, least)
        };
        let factor = format.encode(1.5 * 2f64.powi(mantissa_bits - 3));
        if ty == PAIR {
            // The product is exact, so it does not matter whether it is fused.
            let [up, down] = [factor, factor | 0x8000].map(|bits| self.constant(ty, bits));
            let sum = self.fma(binade, up, value);
            return self.fma(binade, down, sum);
        }
        let binade = self.bitcast(binade, Scalar::B32);
        let shifter = self.with(Binary::Add, binade, (factor - format.encode(1.0)) * repeat);
        let shifter = self.bitcast(shifter, ty);
        let (sum, back) =
            (self.binary(Binary::Add, value, shifter), self.unary(Unary::Neg, shifter));
        self.binary(Binary::Add, sum, back)
    }

    fn encode_natively(&mut self, conversion: Conversion, values: &[Value]) -> Vec<Value> {
        let width = self.target.e4m3_conversion_width.unwrap_or(1);
        let ty = Type::Vector(Scalar::B8, width);
        self.in_groups(width.into(), [values], |code, [group]| {
            code.pure(Op::Convert(conversion, group), ty)
        })
    }

    /// Halves or f32 to the nearest E4M3 values, in their carrier.
    pub(super) fn quantise(&mut self, values: &[Value]) -> Vec<Value> {
        if self.target.e4m3_conversion_width.is_some() {
            let codes = self.encode(values);
            return self.recast(&codes, Element::E4M3, carrier(self.target, Element::E4M3));
        }
        self.round_words(values, Code::round_to_e4m3)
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
            (self.binary(Binary::Add, size, shifter), self.unary(Unary::Neg, shifter));
        let rounded = self.binary(Binary::Add, sum, back);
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
    pub(super) fn encode(&mut self, values: &[Value]) -> Vec<Value> {
        if let Some(codes) = values.iter().map(|value| self.codes.get(value).copied()).collect() {
            return codes;
        }
        if self.target.e4m3_conversion_width.is_some() {
            return self.encode_natively(Conversion::ToE4m3, values);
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
    pub(super) fn decode(&mut self, codes: &[Value]) -> Vec<Value> {
        let halves = self.in_groups(2, [codes], |code, [pair]| {
            if code.target.e4m3_conversion_width.is_some() {
                return code.pure(Op::Convert(Conversion::FromE4m3, pair), PAIR);
            }
            let [first, second] = [0, 1].map(|byte| code.component(pair, byte));
            // Only the high byte of each half matters. SPIR-V cannot permute bytes, but can shift halves.
            let is_spirv = code.target.family == Family::Spirv;
            let low = if is_spirv { code.constant(Scalar::B8, 0) } else { first };
            let bytes = code.vector(&[low, first, if is_spirv { first } else { second }, second]);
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
