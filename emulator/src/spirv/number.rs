//! Scalar types. A register holds a scalar's bits, zero-extended to 64.

use std::sync::LazyLock;

use super::fail;
use crate::Result;
use crate::float::{self, Format};

/// A scalar type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// A truth value.
    Bool,
    /// An integer of this many bits. Instructions decide its signedness.
    Int(u32),
    /// IEEE binary32.
    F32,
    /// IEEE binary16.
    F16,
    /// bfloat16.
    Bf16,
    /// OCP E4M3.
    E4M3,
    /// OCP E5M2.
    E5M2,
}

/// An undefined value, before it is cut to its type's width.
pub(super) const POISON: u64 = u64::MAX;

impl Number {
    pub(super) fn bits(self) -> u32 {
        match self {
            Number::Bool => 1,
            Number::Int(bits) => bits,
            Number::F32 => 32,
            Number::F16 | Number::Bf16 => 16,
            Number::E4M3 | Number::E5M2 => 8,
        }
    }

    /// The size in memory. Vulkan counts a shared boolean as 32 bits.
    pub(super) fn bytes(self) -> u64 {
        if self == Number::Bool { 4 } else { u64::from(self.bits() / 8) }
    }

    pub(super) fn mask(self) -> u64 {
        low_bits(self.bits().into())
    }

    pub(super) fn codec(self) -> Result<Codec> {
        macro_rules! small {
            ($format:expr) => {{
                static VALUES: LazyLock<Vec<f32>> =
                    LazyLock::new(|| (0..1 << 16).map(|code| $format.decode(code)).collect());
                Ok(Codec::Small($format, &VALUES))
            }};
        }
        match self {
            Number::F32 => Ok(Codec::F32),
            Number::F16 => small!(float::F16),
            Number::Bf16 => small!(float::BF16),
            Number::E4M3 => small!(float::E4M3),
            Number::E5M2 => small!(float::E5M2),
            Number::Bool | Number::Int(_) => fail(format!("{self:?} is not a floating-point type")),
        }
    }
}

/// Converts a floating-point type to and from `f64`, which is wide enough that rounding a sum,
/// product, quotient or square root twice equals rounding it once.
#[derive(Clone, Copy)]
pub(super) enum Codec {
    F32,
    Small(Format, &'static [f32]),
}

impl Codec {
    #[inline(always)]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Codec::F32 => f32::from_bits(bits as u32).into(),
            Codec::Small(_, values) => values[bits as u16 as usize].into(),
        }
    }

    #[inline(always)]
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Codec::F32 => (value as f32).to_bits().into(),
            Codec::Small(format, _) => format.encode(value).into(),
        }
    }
}

#[inline(always)]
pub(super) fn low_bits(count: u64) -> u64 {
    if count >= 64 { u64::MAX } else { !(u64::MAX << count) }
}

/// The low `bits` of `value`, from 1 to 64, as a signed integer.
#[inline(always)]
pub(super) fn signed(value: u64, bits: u32) -> i64 {
    let unused = 64u32.wrapping_sub(bits);
    (value.wrapping_shl(unused) as i64).wrapping_shr(unused)
}

/// Reads a little-endian scalar of 1, 2, 4 or 8 bytes.
#[inline(always)]
pub(super) fn read(bytes: &[u8]) -> u64 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.try_into().map_or(POISON, u64::from_le_bytes),
    }
}

/// Writes a little-endian scalar of 1, 2, 4 or 8 bytes.
#[inline(always)]
pub(super) fn write(bytes: &mut [u8], value: u64) {
    // Copies of a constant length are single moves.
    match bytes.len() {
        2 => bytes.copy_from_slice(&(value as u16).to_le_bytes()),
        4 => bytes.copy_from_slice(&(value as u32).to_le_bytes()),
        8 => bytes.copy_from_slice(&value.to_le_bytes()),
        _ => bytes[0] = value as u8,
    }
}
