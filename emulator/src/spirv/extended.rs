//! The GLSL.std.450 instructions. Functions are computed in f64 and rounded once, which is more
//! accurate than Vulkan requires. `FMin`, `FMax` and `FClamp` of a NaN are undefined, and give NaN.

use rspirv::spirv::GlslStd450Op as Glsl;

use super::decoder::{Decoder, Span};
use super::number::{Codec, signed};
use super::parse::Instruction;
use super::{ensure, fail};
use crate::float::F16;
use crate::{Class, MatrixSums, Result};

/// The lesser number, where -0 is below +0; NaN only if both are.
fn least(a: f64, b: f64) -> f64 {
    if b < a || a.is_nan() || (a == b && b.is_sign_negative()) { b } else { a }
}

fn greatest(a: f64, b: f64) -> f64 {
    -least(-a, -b)
}

fn unless_nan(operands: [f64; 3], result: f64) -> f64 {
    if operands[0].is_nan() || operands[1].is_nan() || operands[2].is_nan() {
        f64::NAN
    } else {
        result
    }
}

impl Decoder<'_> {
    pub fn extended(&mut self, i: &Instruction) -> Result<()> {
        let (set, number) = (self.sets.get(&i.word(0)?).copied().unwrap_or_default(), i.word(1)?);
        if set.starts_with("NonSemantic.") {
            return Ok(());
        }
        let Some(function) = Glsl::from_u32(number).filter(|_| set == "GLSL.std.450") else {
            return fail(format!("instruction {number} of set {set:?} is not emulated"));
        };
        self.glsl_float(function, &Instruction { words: i.words_from(2).to_vec(), ..i.clone() })
    }

    fn glsl_float(&mut self, function: Glsl, i: &Instruction) -> Result<()> {
        let unary: fn(f64) -> f64 = match function {
            Glsl::FAbs => f64::abs,
            Glsl::FSign => |a| if a == 0.0 { a } else { a.signum() },
            Glsl::Floor => f64::floor,
            Glsl::Ceil => f64::ceil,
            Glsl::Trunc => f64::trunc,
            Glsl::Round => f64::round,
            Glsl::RoundEven => f64::round_ties_even,
            Glsl::Fract => |a| a - a.floor(),
            Glsl::Sqrt => f64::sqrt,
            Glsl::InverseSqrt => |a| a.sqrt().recip(),
            Glsl::Exp => f64::exp,
            Glsl::Exp2 => f64::exp2,
            Glsl::Log => f64::ln,
            Glsl::Log2 => f64::log2,
            Glsl::Sin => f64::sin,
            Glsl::Cos => f64::cos,
            Glsl::Tanh => f64::tanh,
            Glsl::NMin => return self.compute(i, 2, |a, b, _| least(a, b)),
            Glsl::NMax => return self.compute(i, 2, |a, b, _| greatest(a, b)),
            Glsl::NClamp => return self.compute(i, 3, |a, b, c| least(greatest(a, b), c)),
            Glsl::FMin => return self.compute(i, 2, |a, b, c| unless_nan([a, b, c], least(a, b))),
            Glsl::FMax => {
                return self.compute(i, 2, |a, b, c| unless_nan([a, b, c], greatest(a, b)));
            }
            Glsl::FClamp => {
                return self
                    .compute(i, 3, |a, b, c| unless_nan([a, b, c], least(greatest(a, b), c)));
            }
            Glsl::Fma => {
                // Most drivers fuse that of f32. Mesa splits that of f16.
                let codec = self.arithmetic_codec(i)?;
                if self.operand(i, 0)?.ty.number.bits() == 32
                    && self.device.sums == MatrixSums::Exact
                {
                    return self.fused_multiply_add(i);
                }
                return self.compute(i, 3, move |a, b, c| codec.decode(codec.encode(a * b)) + c);
            }
            _ => return self.glsl_bits(function, i),
        };
        self.compute(i, 1, move |a, _, _| unary(a))
    }

    fn glsl_bits(&mut self, function: Glsl, i: &Instruction) -> Result<()> {
        let bits = self.operand(i, i.words.len().saturating_sub(1))?.ty.number.bits();
        let int = move |value| signed(value, bits);
        let highest_bit = |value: u64| value.checked_ilog2().map_or(u64::MAX, u64::from);
        let class = Class::Vector;
        match function {
            Glsl::SAbs => self.map(i, class, 1, move |a, _, _| int(a).unsigned_abs()),
            Glsl::SSign => self.map(i, class, 1, move |a, _, _| int(a).signum() as u64),
            Glsl::UMin => self.map(i, class, 2, |a, b, _| a.min(b)),
            Glsl::UMax => self.map(i, class, 2, |a, b, _| a.max(b)),
            Glsl::UClamp => self.map(i, class, 3, |a, b, c| a.max(b).min(c)),
            Glsl::SMin => self.map(i, class, 2, move |a, b, _| int(a).min(int(b)) as u64),
            Glsl::SMax => self.map(i, class, 2, move |a, b, _| int(a).max(int(b)) as u64),
            Glsl::SClamp => {
                self.map(i, class, 3, move |a, b, c| int(a).max(int(b)).min(int(c)) as u64)
            }
            Glsl::FindILsb => {
                self.map(i, class, 1, move |a, _, _| highest_bit(a & a.wrapping_neg()))
            }
            Glsl::FindUMsb => self.map(i, class, 1, move |a, _, _| highest_bit(a)),
            Glsl::FindSMsb => {
                self.map(i, class, 1, move |a, _, _| highest_bit(int(a).max(!int(a)) as u64))
            }
            Glsl::Ldexp => {
                let codec = self.arithmetic_codec(i)?;
                self.map(i, class, 2, move |a, exponent, _| {
                    codec.encode(codec.decode(a) * 2f64.powi(int(exponent).clamp(-400, 400) as i32))
                })
            }
            Glsl::PackHalf2x16 => {
                let (pair, result) = (self.operand(i, 0)?.span(), self.result(i)?.span());
                let (low, high) = halves(pair)?;
                let half = |bits| u64::from(F16.encode_toward_zero(Codec::F32.decode(bits)));
                self.map_into(
                    i,
                    Some(Class::Conversion),
                    result,
                    [low, high, high],
                    move |a, b, _| half(a) | half(b) << 16,
                )
            }
            Glsl::UnpackHalf2x16 => {
                let (sources, (low, high)) = (self.sources(i, 1)?, halves(self.result(i)?.span())?);
                let widen = |shift: u32| {
                    move |a: u64, _, _| F16.decode((a >> shift) as u32).to_bits().into()
                };
                self.map_into(i, Some(Class::Conversion), low, sources, widen(0))?;
                self.map_into(i, None, high, sources, widen(16))
            }
            _ => fail(format!("GLSL.std.450 {function:?} is not emulated")),
        }
    }
}

fn halves(pair: Span) -> Result<(Span, Span)> {
    ensure!(pair.rows == 2, "it needs a vector of two components");
    Ok((Span { rows: 1, ..pair }, Span { row: pair.row + 1, rows: 1, ..pair }))
}
