//! Element types and the numerics modes.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The type of one element of a tile or tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Element {
    /// A truth value. Tiles hold it; tensors do not.
    Bool,
    /// An unsigned byte.
    U8,
    /// An unsigned 16-bit integer.
    U16,
    /// An unsigned 32-bit integer.
    U32,
    /// A signed 32-bit integer, the type of indices.
    I32,
    /// OCP FP8 E4M3: no infinity, and 448 at most.
    E4M3,
    /// IEEE binary16.
    F16,
    /// IEEE binary32.
    F32,
    /// bfloat16: the upper half of an f32.
    BF16,
    /// A signed byte.
    I8,
    /// A signed 64-bit integer.
    I64,
    /// OCP FP8 E5M2: the upper half of an f16.
    E5M2,
}

impl Element {
    /// Every element type.
    pub const ALL: &[Element] = {
        use Element::*;
        &[Bool, U8, U16, U32, I32, E4M3, F16, F32, BF16, I8, I64, E5M2]
    };

    /// Its size in memory.
    pub fn bytes(self) -> u32 {
        match self {
            Element::Bool | Element::U8 | Element::I8 | Element::E4M3 | Element::E5M2 => 1,
            Element::U16 | Element::F16 | Element::BF16 => 2,
            Element::U32 | Element::I32 | Element::F32 => 4,
            Element::I64 => 8,
        }
    }

    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Element::E4M3 | Element::E5M2 | Element::F16 | Element::F32 | Element::BF16)
    }

    /// Whether it is an integer type with negative values.
    pub fn is_signed(self) -> bool {
        matches!(self, Element::I8 | Element::I32 | Element::I64)
    }

    /// Whether it is an integer type.
    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Element::Bool
    }

    /// Its name in descriptors, manifests and messages.
    pub fn name(self) -> &'static str {
        match self {
            Element::Bool => "bool",
            Element::U8 => "u8",
            Element::U16 => "u16",
            Element::U32 => "u32",
            Element::I32 => "i32",
            Element::E4M3 => "e4m3",
            Element::F16 => "f16",
            Element::F32 => "f32",
            Element::BF16 => "bf16",
            Element::I8 => "i8",
            Element::I64 => "i64",
            Element::E5M2 => "e5m2",
        }
    }

    /// The bits of the one element that `bytes` hold, little-endian.
    #[inline]
    pub fn read_bits(bytes: &[u8]) -> u32 {
        bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte))
    }

    /// Makes `bytes`, which are one element, hold `bits`.
    #[inline]
    pub fn write_bits(bytes: &mut [u8], bits: u32) {
        bytes.iter_mut().zip(bits.to_le_bytes()).for_each(|(byte, new)| *byte = new);
    }

    /// The one element that `bytes` hold. An `I64` beyond 2^53 is rounded.
    #[inline]
    pub fn read(self, bytes: &[u8]) -> f64 {
        bytes.try_into().map_or_else(
            |_| self.decode(Element::read_bits(bytes)),
            |wide| i64::from_le_bytes(wide) as f64,
        )
    }

    /// Makes `bytes`, which are one element, hold `value` as [`Element::encode`] rounds it.
    #[inline]
    pub fn write(self, bytes: &mut [u8], value: f64) {
        match self {
            Element::I64 => bytes.copy_from_slice(&(value as i64).to_le_bytes()),
            _ => Element::write_bits(bytes, self.encode(value)),
        }
    }

    /// The number that `bits` encode. Here and in [`Element::encode`], an `I64` has only the values of
    /// an `I32`.
    pub fn decode(self, bits: u32) -> f64 {
        match self {
            Element::Bool | Element::U8 | Element::U16 | Element::U32 => f64::from(bits),
            Element::I32 | Element::I64 => f64::from(bits as i32),
            Element::I8 => f64::from(bits as i8),
            Element::E5M2 => Element::F16.decode(bits << 8),
            Element::E4M3 if bits & 0x7f == 0x7f => f64::NAN,
            // Its fields line up with a half's, whose exponent bias is larger by 8.
            Element::E4M3 => Element::F16.decode((bits & 0x7f) << 7 | (bits & 0x80) << 8) * 256.0,
            Element::F16 => half::f16::from_bits(bits as u16).to_f64(),
            Element::F32 => f64::from(f32::from_bits(bits)),
            Element::BF16 => Element::F32.decode(bits << 16),
        }
    }

    /// The bits of `value` in this type, rounded once, ties to even.
    ///
    /// E4M3 saturates and keeps NaN. Integers round toward zero and saturate, and NaN gives 0.
    pub fn encode(self, value: f64) -> u32 {
        match self {
            Element::Bool => u32::from(value != 0.0),
            Element::U8 => u32::from(value as u8),
            Element::U16 => u32::from(value as u16),
            Element::U32 => value as u32,
            Element::I32 | Element::I64 => value as i32 as u32,
            Element::I8 => u32::from(value as i8 as u8),
            Element::E5M2 => Element::F16.encode(round_to(value, 2, -14)) >> 8,
            Element::E4M3 if value.is_nan() => 0x7f,
            Element::E4M3 => {
                let half = Element::F16.encode(round_to(value.clamp(-448.0, 448.0), 3, -6) / 256.0);
                (half >> 7 & 0x7f) | (half >> 8 & 0x80)
            }
            // `half` narrows an f64 by way of f32, which would round twice.
            Element::F16 => u32::from(half::f16::from_f64(round_to(value, 10, -14)).to_bits()),
            Element::F32 => (value as f32).to_bits(),
            Element::BF16 => Element::F32.encode(round_to(value, 7, -126)) >> 16,
        }
    }
}

/// Rounds to a format with so many mantissa bits, whose normal numbers start at `least_exponent`.
fn round_to(value: f64, mantissa_bits: i32, least_exponent: i32) -> f64 {
    let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(least_exponent, 200);
    let step = f64::from_bits(((exponent - mantissa_bits + 1023) as u64) << 52);
    (value / step).round_ties_even() * step
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How closely compiled code keeps to the rounding that a kernel states.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Numerics {
    /// Every stated rounding is kept. Without matrix units, all devices give the same bits.
    Exact,
    /// Sums may be reordered, a product may fuse into its only reader, and transcendental functions
    /// are the hardware's. A kernel may ask for more.
    #[default]
    Fast,
    /// As `Exact`, but products of E4M3 or f16 operands are added as NVIDIA's Ada adds them into
    /// an f16 accumulator. Only the `cpu` device has it.
    Vendor,
}

impl Numerics {
    /// Every mode.
    pub const ALL: &[Numerics] = &[Numerics::Exact, Numerics::Fast, Numerics::Vendor];

    /// The modes that binaries are compiled in.
    pub const COMPILED: &[Numerics] = &[Numerics::Exact, Numerics::Fast];

    /// Its name on the command line and in manifests.
    pub fn name(self) -> &'static str {
        match self {
            Numerics::Exact => "exact",
            Numerics::Fast => "fast",
            Numerics::Vendor => "vendor",
        }
    }
}

impl fmt::Display for Numerics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::Element::{BF16, E4M3, E5M2, F16};

    #[test]
    fn halves_become_the_known_e4m3_codes() {
        let halves = [0x1400, 0x1a00, 0x245a, 0x4c40, 0x4cc0, 0x5f40, 0x70e2, 0x9019, 0xfc00];
        let codes = halves.map(|half| E4M3.encode(F16.decode(half)));
        assert_eq!(codes, [0x00, 0x02, 0x09, 0x58, 0x5a, 0x7e, 0x7e, 0x80, 0xfe]);
    }

    #[test]
    fn narrowing_rounds_once() {
        assert_eq!(E4M3.encode(1.0625001), 0x39);
        assert_eq!(F16.encode(1.0 + 2f64.powi(-11) + 2f64.powi(-40)), 0x3c01);
        assert_eq!(F16.encode(65520.0), 0x7c00);
        assert_eq!(
            [1.125, 1.1250001, 61439.0, 61440.0].map(|it| E5M2.encode(it)),
            [0x3c, 0x3d, 0x7b, 0x7c]
        );
        assert_eq!(BF16.encode(1.0 + 2f64.powi(-8) + 2f64.powi(-40)), 0x3f81);
        assert_eq!(BF16.encode(f32::MAX.into()), 0x7f80);
    }
}
