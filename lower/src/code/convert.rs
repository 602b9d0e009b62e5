//! Conversions between element types.

use super::Code;
use tilekiln_ir::lane::{Binary, Compare, Conversion, Op, Scalar, Type, Value};
use tilekiln_ir::placed::carrier;
use tilekiln_ir::target::Halves;
use tilekiln_ir::{Element, tile};

pub(super) const PAIR: Type = Type::Vector(Scalar::F16, 2);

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

    /// Floats as halves, each rounded up or down.
    pub fn narrow_roughly(&mut self, values: &[Value]) -> Vec<Value> {
        self.in_groups(2, [values], |code, [pair]| {
            code.pure(Op::Convert(Conversion::RoughHalves, pair), PAIR)
        })
    }

    /// The same elements as another of the scalar types that can hold them: for a truth value an
    /// integer, for FP8 its code or a float, and for a half or a bf16 an f32.
    pub fn recast(&mut self, values: &[Value], of: Element, to: Scalar) -> Vec<Value> {
        match (of, self.scalar(values[0]), to) {
            (_, from, _) if from == to => values.to_vec(),
            (Element::Bool, Scalar::Bool, _) => self.numbers_for(values, to, 1),
            (Element::Bool, ..) => self.are_not_zero(values),
            (Element::E4M3, Scalar::B8, _) => {
                let halves = self.decode(values);
                self.resize(&halves, to)
            }
            (Element::E5M2, Scalar::B8, _) => {
                let halves = self.as_high_parts(values, Scalar::F16);
                self.resize(&halves, to)
            }
            (Element::E5M2, _, Scalar::B8) => {
                let halves = self.resize(values, Scalar::F16);
                self.each([&halves], |code, [half]| {
                    let bytes = code.bitcast(half, Type::Vector(Scalar::B8, 2));
                    code.component(bytes, 1)
                })
            }
            (Element::BF16, Scalar::B16, _) => self.as_high_parts(values, Scalar::F32),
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

    /// The floats whose upper halves are these, and whose lower halves are zero.
    fn as_high_parts(&mut self, values: &[Value], to: Scalar) -> Vec<Value> {
        let zeros = vec![self.constant(self.scalar(values[0]), 0); values.len()];
        self.joined(&zeros, values, to)
    }

    /// Floats from their lower and upper halves, a word at a time.
    fn joined(&mut self, low: &[Value], high: &[Value], to: Scalar) -> Vec<Value> {
        let (each, mut floats) = (4 / to.bytes() as usize, Vec::new());
        for (low, high) in low.chunks(each).zip(high.chunks(each)) {
            let parts: Vec<Value> = low.iter().zip(high).flat_map(|(&a, &b)| [a, b]).collect();
            let word = self.vector(&parts);
            let word = self.bitcast(word, Type::Vector(to, low.len() as u8));
            floats.extend(self.components(word));
        }
        floats
    }

    /// A byte under the exponent of 1,024 is that much more than itself, so no conversion is needed.
    fn bytes_to_halves(&mut self, bytes: &[Value], is_signed: bool) -> Vec<Value> {
        let [bias, exponent] = [u32::from(is_signed) << 7, 0x64]
            .map(|it| vec![self.constant(Scalar::B8, it); bytes.len()]);
        let bytes = if is_signed {
            self.map_binary(tile::Binary::Xor, Element::U8, bytes, &bias)
        } else {
            bytes.to_vec()
        };
        let halves = self.joined(&bytes, &exponent, Scalar::F16);
        let excess =
            vec![self.constant(Scalar::F16, 0x6400 | u32::from(is_signed) << 7); bytes.len()];
        self.map_binary(tile::Binary::Sub, Element::F16, &halves, &excess)
    }

    fn round_to_bf16(&mut self, floats: &[Value]) -> Vec<Value> {
        if self.target.narrows_to_bf16 {
            return self.in_groups(2, [floats], |code, [pair]| {
                code.pure(Op::Convert(Conversion::ToBf16, pair), Type::Vector(Scalar::B16, 2))
            });
        }
        self.each([floats], |code, [float]| {
            let word = code.bitcast(float, Scalar::B32);
            let kept = code.with(Binary::Shr, word, 16);
            let (is_odd, raised) =
                (code.with(Binary::And, kept, 1), code.with(Binary::Add, word, 0x7fff));
            let (rounded, nan) = (code.binary(Binary::Add, raised, is_odd), code.word(0x7fc0_0000));
            let is_number = code.compare(Compare::Equal, float, float);
            let word = code.select(is_number, rounded, nan);
            let halves = code.bitcast(word, Type::Vector(Scalar::B16, 2));
            code.component(halves, 1)
        })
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
        let (stored, scalar) = (self.recast(values, from, Scalar::of(from)), Scalar::of(to));
        let cast = if stored.len() > 1 && to.bytes() == 2 {
            self.in_groups(2, [&stored], |code, [pair]| code.bitcast(pair, Type::Vector(scalar, 2)))
        } else {
            self.each([&stored], |code, [value]| code.bitcast(value, scalar))
        };
        self.recast(&cast, to, carrier(self.target, to))
    }

    pub fn map_convert(&mut self, values: &[Value], from: Element, to: Element) -> Vec<Value> {
        use Element::{BF16, Bool, E4M3, F16, F32, I8, I32, U8, U32};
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
            (BF16, _) => {
                let floats = self.recast(values, from, Scalar::F32);
                self.map_convert(&floats, F32, to)
            }
            (_, BF16) => {
                let floats = self.map_convert(values, from, F32);
                self.round_to_bf16(&floats)
            }
            (_, Bool) => self.are_not_zero(values),
            (U8 | I8, F16) if self.target.halves != Halves::Emulated => {
                self.bytes_to_halves(values, from == I8)
            }
            (I8, _) if to != U8 => {
                let words = self.resize(values, Scalar::B32);
                let words = self.each([&words], |code, [word]| {
                    let high = code.with(Binary::Shl, word, 24);
                    code.with(Binary::ShrSigned, high, 24)
                });
                self.map_convert(&words, I32, to)
            }
            (F16 | F32, I8) => {
                let words = self.map_convert(values, from, I32);
                let words = self.each([&words], |code, [word]| {
                    let word = code.with(Binary::MaxSigned, word, i8::MIN as u32);
                    code.with(Binary::MinSigned, word, i8::MAX as u32)
                });
                self.resize(&words, scalar)
            }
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
}
