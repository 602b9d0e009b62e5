//! The types that instructions name (PTX ISA, "Fundamental Types").

use super::real::Real;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Predicate,
    /// Unsigned or untyped.
    Unsigned,
    Signed,
    /// One number, or a packed pair.
    Real(Real),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u32,
}

impl Type {
    /// The type of this name, given without its dot.
    pub fn named(name: &str) -> Option<Type> {
        let (kind, bits) = match name {
            "pred" => (Kind::Predicate, 1),
            "b8" | "u8" => (Kind::Unsigned, 8),
            "b16" | "u16" => (Kind::Unsigned, 16),
            "b32" | "u32" => (Kind::Unsigned, 32),
            "b64" | "u64" => (Kind::Unsigned, 64),
            "s8" => (Kind::Signed, 8),
            "s16" => (Kind::Signed, 16),
            "s32" => (Kind::Signed, 32),
            "s64" => (Kind::Signed, 64),
            _ => {
                let (name, count) = name.strip_suffix("x2").map_or((name, 1), |name| (name, 2));
                let real = Real::named(name).filter(|real| real.bits() * count <= 32)?;
                (Kind::Real(real), real.bits() * count)
            }
        };
        Some(Type { kind, bits })
    }

    pub fn real(self) -> Option<Real> {
        if let Kind::Real(real) = self.kind { Some(real) } else { None }
    }

    /// How many numbers one value holds.
    pub fn count(self) -> u32 {
        self.real().map_or(1, |real| self.bits / real.bits())
    }

    /// The reading of a value of this type as an integer.
    pub fn integer(self) -> Integer {
        let sign = if self.kind == Kind::Signed { 1 << (self.bits - 1) } else { 0 };
        Integer { mask: low_bits(self.bits), sign }
    }
}

/// Reads integers of one width and signedness without branching.
#[derive(Clone, Copy)]
pub struct Integer {
    mask: u64,
    sign: u64,
}

impl Integer {
    /// A number that sorts as the value does.
    #[inline]
    pub fn rank(self, value: u64) -> u64 {
        value & self.mask ^ self.sign
    }

    /// The value in 64 bits.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        self.rank(value).wrapping_sub(self.sign)
    }

    /// The value as a number.
    #[inline]
    pub fn exact(self, value: u64) -> i128 {
        i128::from(self.rank(value)) - i128::from(self.sign)
    }

    /// The nearest value of the type.
    #[inline]
    pub fn clamp(self, value: i128) -> u64 {
        value.clamp(-i128::from(self.sign), (self.mask ^ self.sign).into()) as u64
    }

    #[inline]
    pub fn min(self, a: u64, b: u64) -> u64 {
        if self.rank(a) < self.rank(b) { a } else { b }
    }

    #[inline]
    pub fn max(self, a: u64, b: u64) -> u64 {
        if self.rank(a) < self.rank(b) { b } else { a }
    }
}

/// A mask of the lowest `count` bits.
#[inline]
pub fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}
