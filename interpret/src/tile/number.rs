//! How the interpreter holds and rounds one element.
//!
//! Every element is a 32-bit *word*: a float of any width as the f32 of the same value, an integer
//! as its 32-bit form, and a truth value as 0 or 1. Widening and narrowing keep every bit, a NaN's
//! too. Nothing here branches, so loops over these functions become vector code.

const SIGN: u32 = 1 << 31;
const EXPONENT: u32 = 0xff << 23;
const NAN: u32 = 0x7fc0_0000;

#[inline(always)]
const fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

/// A float format narrower than f32.
#[derive(Clone, Copy)]
struct Format {
    mantissa_bits: u32,
    least_exponent: i32,
}

const HALF: Format = Format { mantissa_bits: 10, least_exponent: -14 };
const E4M3: Format = Format { mantissa_bits: 3, least_exponent: -6 };

impl Format {
    #[inline(always)]
    fn dropped_bits(self) -> u32 {
        23 - self.mantissa_bits
    }

    /// The difference between the two formats' exponent fields, in its place in an f32.
    #[inline(always)]
    fn bias(self) -> u32 {
        power_of_two(self.least_exponent - 1).to_bits()
    }

    /// Adding a power of two whose last place is the format's makes the processor do the rounding.
    #[inline(always)]
    fn round(self, magnitude: f32) -> f32 {
        let least = power_of_two(self.least_exponent).to_bits();
        let binade = (magnitude.to_bits() & EXPONENT).max(least).min(power_of_two(16).to_bits());
        let shifter = f32::from_bits(binade.wrapping_add(self.dropped_bits() << 23));
        (magnitude + shifter) - shifter
    }

    /// The word of a finite, positive code.
    #[inline(always)]
    fn widen(self, code: u32) -> u32 {
        let least = power_of_two(self.least_exponent);
        let fields = code << self.dropped_bits();
        let subnormal = f32::from_bits(fields | least.to_bits()) - least;
        if fields < 1 << 23 { subnormal.to_bits() } else { fields.wrapping_add(self.bias()) }
    }

    /// The code of a finite, positive word.
    #[inline(always)]
    fn narrow(self, word: u32) -> u32 {
        let least = power_of_two(self.least_exponent);
        let subnormal = (f32::from_bits(word) + least).to_bits() & !EXPONENT;
        let normal = word.wrapping_sub(self.bias());
        (if word < least.to_bits() { subnormal } else { normal }) >> self.dropped_bits()
    }
}

/// The nearest f16 value, overflowing to infinity.
#[inline(always)]
pub fn round_half(value: f32) -> f32 {
    let rounded = HALF.round(value.abs());
    (if rounded > 65504.0 { f32::INFINITY } else { rounded }).copysign(value)
}

/// The nearest E4M3 value, saturating. NaN loses its sign.
#[inline(always)]
pub fn round_e4m3(value: f32) -> f32 {
    let rounded = E4M3.round(if value.abs() < 448.0 { value.abs() } else { 448.0 });
    if value.is_nan() { f32::from_bits(NAN) } else { rounded.copysign(value) }
}

/// The nearest bf16 value.
#[inline(always)]
pub fn round_bf16(word: u32) -> u32 {
    let rounded = word.wrapping_add(0x7fff + (word >> 16 & 1)) & !0xffff;
    if word & !SIGN > EXPONENT { NAN } else { rounded }
}

/// `a * b + c` of f16 values, rounded once.
#[inline(always)]
pub fn fma_half(a: f32, b: f32, c: f32) -> f32 {
    // The product is exact, and Knuth's two-sum finds what the sum loses. A sum that is rounded to
    // odd keeps enough of that to round to f16 as the true one does.
    let product = a * b;
    let sum = product + c;
    let part = sum - product;
    let error = (product - (sum - part)) + (c - part);
    let too_large = (error.to_bits() ^ sum.to_bits()) >> 31;
    let odd = f32::from_bits(sum.to_bits().wrapping_sub(too_large) | 1);
    round_half(if error.abs() > 0.0 { odd } else { sum })
}

#[inline(always)]
pub fn widen_half(bits: u32) -> u32 {
    let code = bits & 0x7fff;
    (if code >= 0x7c00 { code << 13 | EXPONENT } else { HALF.widen(code) }) | (bits << 16 & SIGN)
}

#[inline(always)]
pub fn narrow_half(word: u32) -> u32 {
    let size = word & !SIGN;
    (if size >= EXPONENT { size >> 13 & 0x7fff } else { HALF.narrow(size) }) | (word & SIGN) >> 16
}

#[inline(always)]
pub fn widen_e4m3(bits: u32) -> u32 {
    let code = bits & 0x7f;
    (if code == 0x7f { NAN } else { E4M3.widen(code) }) | (bits << 24 & SIGN)
}

#[inline(always)]
pub fn narrow_e4m3(word: u32) -> u32 {
    let size = word & !SIGN;
    (if size >= EXPONENT { 0x7f } else { E4M3.narrow(size) }) | (word & SIGN) >> 24
}
