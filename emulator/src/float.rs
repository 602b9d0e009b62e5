//! The small floating-point formats, from their definitions (IEEE 754 and OCP OFP8).
//!
//! Every value of these formats is an `f32`, and encoding rounds once, from an `f64`.

/// A binary format of at most 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    mantissa_bits: u32,
    /// Without infinities, the top exponent holds numbers, and only all ones is NaN.
    has_infinity: bool,
}

/// IEEE binary16.
pub const F16: Format = Format { exponent_bits: 5, mantissa_bits: 10, has_infinity: true };
/// bfloat16.
pub const BF16: Format = Format { exponent_bits: 8, mantissa_bits: 7, has_infinity: true };
/// OCP E4M3.
pub const E4M3: Format = Format { exponent_bits: 4, mantissa_bits: 3, has_infinity: false };
/// OCP E5M2.
pub const E5M2: Format = Format { exponent_bits: 5, mantissa_bits: 2, has_infinity: true };

#[inline]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Format {
    const fn sign(self) -> u32 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    const fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    pub(crate) fn bits(self) -> u32 {
        1 + self.exponent_bits + self.mantissa_bits
    }

    pub(crate) fn least_normal(self) -> f64 {
        power_of_two(self.least_exponent())
    }

    /// The code after the largest number: infinity, or NaN where there is none.
    const fn overflow(self) -> u32 {
        self.sign() - if self.has_infinity { 1 << self.mantissa_bits } else { 1 }
    }

    /// The value of a code. Bits above the format's width are ignored.
    #[inline]
    pub fn decode(self, code: u32) -> f32 {
        let magnitude = code & (self.sign() - 1);
        let size = if magnitude >> self.mantissa_bits == 0 {
            let step = self.least_exponent() - self.mantissa_bits as i32;
            (f64::from(magnitude) * power_of_two(step)) as f32
        } else if magnitude < self.overflow() {
            let bias_change = ((126 + self.least_exponent()) as u32) << 23;
            f32::from_bits((magnitude << (23 - self.mantissa_bits)) + bias_change)
        } else if self.has_infinity && magnitude == self.overflow() {
            f32::INFINITY
        } else {
            f32::NAN
        };
        f32::from_bits(size.to_bits() | u32::from(code & self.sign() != 0) << 31)
    }

    /// The nearest code, ties to even. Overflow gives infinity, or NaN where there is none.
    #[inline(always)]
    pub fn encode(self, value: f64) -> u32 {
        self.round(value, true, self.overflow())
    }

    /// As [`Format::encode`], but overflow and infinity give the largest number.
    #[inline]
    pub fn encode_saturating(self, value: f64) -> u32 {
        self.round(value, true, self.overflow() - 1)
    }

    /// The nearest code that is no larger in magnitude.
    #[inline]
    pub fn encode_toward_zero(self, value: f64) -> u32 {
        self.round(value, false, self.overflow() - u32::from(value.is_finite()))
    }

    #[inline(always)]
    fn round(self, value: f64, to_nearest: bool, limit: u32) -> u32 {
        if value.is_nan() {
            return self.sign() - 1;
        }
        let (size, dropped_bits) = (value.abs(), 52 - self.mantissa_bits);
        let least_normal = power_of_two(self.least_exponent());
        let magnitude = if size >= least_normal {
            // Exponent and mantissa round as one integer, so a carry moves to the next binade.
            let bits = size.to_bits().wrapping_sub(least_normal.to_bits() - (1 << 52));
            let tie_to_even =
                ((1u64 << (dropped_bits - 1)) - 1).wrapping_add(bits >> dropped_bits & 1);
            let rounded = bits.wrapping_add(if to_nearest { tie_to_even } else { 0 });
            (rounded >> dropped_bits).min(limit.into()) as u32
        } else {
            let steps = size * power_of_two(self.mantissa_bits as i32 - self.least_exponent());
            // Beside 2^52, addition rounds to an integer and leaves it in the low bits.
            if to_nearest { (steps + power_of_two(52)).to_bits() as u32 } else { steps as u32 }
        };
        if value.is_sign_negative() { magnitude | self.sign() } else { magnitude }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_survives_a_round_trip() {
        for format in [F16, BF16, E4M3, E5M2] {
            for code in (0..2 * format.sign()).filter(|&code| !format.decode(code).is_nan()) {
                assert_eq!(format.encode(format.decode(code).into()), code, "{format:?}");
            }
        }
    }

    #[test]
    fn every_midpoint_rounds_to_even_and_its_neighbours_to_their_side() {
        for format in [F16, BF16, E4M3, E5M2] {
            for low in 0..format.overflow() - 1 {
                let middle =
                    f64::midpoint(format.decode(low).into(), format.decode(low + 1).into());
                let codes =
                    [middle.next_down(), middle, middle.next_up()].map(|x| format.encode(x));
                assert_eq!(codes, [low, low + low % 2, low + 1], "{format:?}");
                assert_eq!(format.encode_toward_zero(-middle.next_up()), low | format.sign());
            }
        }
    }

    #[test]
    fn known_codes() {
        assert_eq!(F16.decode(0x3c00), 1.0);
        assert_eq!(F16.encode(65520.0), 0x7c00);
        assert_eq!(F16.encode_toward_zero(1e9), 0x7bff);
        assert_eq!(E4M3.decode(0x7e), 448.0);
        assert_eq!(E4M3.encode(1.0625), 0x38);
        assert_eq!(E4M3.encode(1.0625001), 0x39);
        assert_eq!(E4M3.encode(466.0), 0x7f);
        assert_eq!(E4M3.encode_saturating(466.0), 0x7e);
        assert_eq!(E5M2.encode(9.0), 0x48);
    }
}
