//! The arithmetic of instructions that take more than a line, after the manuals' pseudocode.

use std::f64::consts::TAU;

use crate::float::{F16, Format};

/// The difference between the exponent biases of `f32` and `f16`, in place in an `f32`.
const REBIAS: u32 = 112 << 23;

/// The value of the `f16` in the low 16 bits. A NaN keeps its sign and payload.
#[inline(always)]
pub fn widen(code: u32) -> f32 {
    let magnitude = code & 0x7fff;
    let size = match magnitude {
        ..0x400 => (magnitude as f32 / (1 << 24) as f32).to_bits(),
        0x400..0x7c00 => (magnitude << 13) + REBIAS,
        _ => magnitude << 13 | 0x7f80_0000,
    };
    f32::from_bits(size | (code & 0x8000) << 16)
}

/// The nearest `f16`. If `saturate`, a finite value stays finite.
#[inline(always)]
pub fn narrow(value: f32, saturate: bool) -> u32 {
    let magnitude = value.to_bits() & 0x7fff_ffff;
    let size = match magnitude {
        // Adding one half leaves a count of 2^-24, correctly rounded, in the low bits.
        ..0x3880_0000 => (value.abs() + 0.5).to_bits() - 0.5f32.to_bits(),
        0x3880_0000..0x477f_f000 => (magnitude - REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13,
        0x477f_f000..0x7f80_0000 => 0x7c00 - u32::from(saturate),
        0x7f80_0000 => 0x7c00,
        _ => 0x7e00 | magnitude >> 13 & 0x1ff,
    };
    size | value.to_bits() >> 16 & 0x8000
}

/// Rounds to odd, so that a second rounding to a much narrower format acts as the only one.
#[inline(always)]
pub fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

/// `a * b + c` of three `f16` values, ready to be rounded to `f16`.
#[inline(always)]
pub fn fused_half(a: f32, b: f32, c: f32) -> f32 {
    round_to_odd(f64::from(a) * f64::from(b) + f64::from(c))
}

#[inline(always)]
pub fn flush(value: f32) -> f32 {
    if value.is_subnormal() { 0f32.copysign(value) } else { value }
}

/// `v_mad_f32`, which rounds twice and knows no subnormals.
pub fn unfused(a: f32, b: f32, c: f32) -> f32 {
    flush(flush(flush(a) * flush(b)) + flush(c))
}

/// The transcendental unit flushes `f32` subnormals in every mode.
#[inline(always)]
pub fn transcendental(value: f32, function: impl Fn(f64) -> f64) -> f32 {
    flush(function(flush(value).into()) as f32)
}

/// The sine of an angle in turns, exact at multiples of a quarter turn.
pub fn sine(turns: f64) -> f64 {
    let reduced = if turns == 0.0 { turns } else { turns - turns.round() };
    (reduced.abs().min(0.5 - reduced.abs()) * TAU).sin().copysign(reduced)
}

/// The lesser number: a NaN loses, and -0 is below +0.
#[inline(always)]
pub fn min(a: f32, b: f32) -> f32 {
    if a < b || b.is_nan() || a == b && a.is_sign_negative() { a } else { b }
}

#[inline(always)]
pub fn max(a: f32, b: f32) -> f32 {
    -min(-a, -b)
}

/// As [`min`], but a NaN wins.
pub fn minimum(a: f32, b: f32) -> f32 {
    if a.is_nan() || b.is_nan() { a + b } else { min(a, b) }
}

pub fn maximum(a: f32, b: f32) -> f32 {
    -minimum(-a, -b)
}

#[inline(always)]
pub fn median(a: f32, b: f32, c: f32) -> f32 {
    let any_nan = a.is_nan() || b.is_nan() || c.is_nan();
    if any_nan { min(min(a, b), c) } else { max(min(a, b), min(max(a, b), c)) }
}

pub fn ldexp(value: f32, exponent: i32) -> f64 {
    f64::from(value) * f64::from_bits(((exponent.clamp(-400, 400) + 1023) as u64) << 52)
}

/// A mantissa in [0.5, 1) and its exponent.
pub fn frexp(value: f32) -> (f32, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let exponent = (f64::from(value).abs().to_bits() >> 52) as i32 - 1022;
    (ldexp(value, -exponent) as f32, exponent)
}

/// The fractional part, held at or below `limit`.
pub fn fraction(value: f32, limit: f32) -> f32 {
    (value - value.floor()).clamp(0.0, limit)
}

/// Whether the value's class is among the bits of `classes`, as `v_cmp_class` numbers them.
pub fn in_class(value: f32, least_normal: f32, classes: u32) -> bool {
    let size = value.abs();
    let rank =
        u32::from(size > 0.0) + u32::from(size >= least_normal) + u32::from(size.is_infinite());
    let class = match (value.is_nan(), value.is_sign_negative()) {
        (true, _) => value.to_bits() >> 22 & 1,
        (false, true) => 5 - rank,
        (false, false) => 6 + rank,
    };
    classes >> class & 1 == 1
}

fn biased_exponent(value: f32) -> i32 {
    (value.to_bits() >> 23 & 0xff) as i32
}

/// `v_div_scale_f32`: scales `value`, which is the numerator or the denominator, so that no step
/// of the division meets a subnormal. The flag says that the quotient must be scaled back.
pub fn division_scale(value: f32, denominator: f32, numerator: f32) -> (f32, bool) {
    let is_tiny = |x: f64| x.abs() < f64::from(f32::MIN_POSITIVE);
    let scaled = |applies: bool, by| if applies { ldexp(value, by) as f32 } else { value };
    let tiny_quotient = is_tiny(f64::from(numerator) / f64::from(denominator));
    if numerator == 0.0 || denominator == 0.0 {
        (f32::NAN, false)
    } else if biased_exponent(numerator) - biased_exponent(denominator) >= 96 {
        (scaled(value == denominator, 64), true)
    } else if denominator.is_subnormal() {
        (scaled(true, 64), false)
    } else if is_tiny(1.0 / f64::from(denominator)) {
        (scaled(!tiny_quotient || value == denominator, -64), tiny_quotient)
    } else if tiny_quotient {
        (scaled(value == numerator, 64), true)
    } else {
        (scaled(biased_exponent(numerator) <= 23, 64), false)
    }
}

/// `v_div_fmas_f32` where VCC is set: undoes [`division_scale`] before the only rounding.
pub fn division_unscale(a: f32, b: f32, quotient: f32) -> f32 {
    let (product, addend) = (f64::from(a) * f64::from(b), f64::from(quotient));
    let sum = product + addend;
    let error = (product - (sum - (sum - product))) + (addend - (sum - product));
    let odd = match sum.to_bits() & 1 {
        0 if error > 0.0 => sum.next_up(),
        0 if error < 0.0 => sum.next_down(),
        _ => sum,
    };
    (odd * ldexp(1.0, if biased_exponent(quotient) > 127 { 64 } else { -64 })) as f32
}

/// `v_div_fixup`: gives the quotient its sign, and the special cases their results.
pub fn division_fixup(quotient: f32, denominator: f32, numerator: f32) -> f32 {
    let ordinary = |x: f32| x.is_finite() && x != 0.0;
    if !ordinary(numerator) || !ordinary(denominator) {
        return numerator / denominator;
    }
    let size = match biased_exponent(numerator) - biased_exponent(denominator) {
        ..-150 => 0.0,
        _ if quotient.is_nan() => f32::INFINITY,
        _ => quotient,
    };
    size.copysign(numerator.signum() * denominator.signum())
}

/// Two FP8 codes. They saturate only if the mode says so, and then only from finite values.
pub fn pack_fp8(format: Format, values: [f32; 2], saturate: bool) -> u16 {
    let [low, high] = values.map(|value| match saturate && value.is_finite() {
        true => format.encode_saturating(value.into()),
        false => format.encode(value.into()),
    });
    (low | high << 8) as u16
}

/// The `f32`s of two FP8 codes.
pub fn unpack_fp8(format: Format, codes: u16) -> u64 {
    let [low, high] = codes.to_le_bytes().map(|code| format.decode(code.into()).to_bits());
    super::wave::join(low, high)
}

pub fn pack_toward_zero(low: f32, high: f32) -> u32 {
    F16.encode_toward_zero(low.into()) | F16.encode_toward_zero(high.into()) << 16
}

/// The dot product of two pairs of `f16`, plus `c`.
pub fn dot2(a: u32, b: u32, c: f32) -> f64 {
    f64::from(widen(a) * widen(b)) + f64::from(widen(a >> 16) * widen(b >> 16)) + f64::from(c)
}

/// `v_perm_b32`: each byte of `selectors` picks a byte, a sign or a constant.
#[inline(always)]
pub fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let bytes = super::wave::join(low, high);
    let pick = |selector: u32| match selector & 0xff {
        byte @ ..8 => (bytes >> (8 * byte)) as u32 & 0xff,
        sign @ 8..12 => (bytes >> (16 * (sign - 8) + 15) & 1) as u32 * 0xff,
        12 => 0,
        _ => 0xff,
    };
    (0..4).fold(0, |word, byte| word | pick(selectors >> (8 * byte)) << (8 * byte))
}

#[inline(always)]
pub fn signed_field(value: i32, start: u32, width: u32) -> i32 {
    let spare = 32 - (width & 31);
    value.wrapping_shr(start).unbounded_shl(spare).unbounded_shr(spare)
}

#[inline(always)]
pub fn product_u24(a: u32, b: u32) -> u64 {
    u64::from(a & 0xff_ffff) * u64::from(b & 0xff_ffff)
}

#[inline(always)]
pub fn product_i24(a: i32, b: i32) -> i64 {
    i64::from(a << 8 >> 8) * i64::from(b << 8 >> 8)
}

/// `v_mad_i64_i32`, whose second result is bit 64 of the sum.
pub fn signed_wide_sum(a: i32, b: i32, c: i64) -> (i64, bool) {
    let sum = i128::from(a) * i128::from(b) + i128::from(c);
    (sum as i64, sum < 0)
}

/// A count of bits, or -1 if it ran through the whole `width`.
pub fn position(count: u32, width: u32) -> u32 {
    if count == width { u32::MAX } else { count }
}

pub fn leading_sign_bits(value: i32) -> u32 {
    position((value ^ value >> 31).leading_zeros(), 32)
}
