//! The error function and powers.

use crate::context::{at, here};
use crate::fast_math::hardware_reciprocal;
use crate::{F32, Float, Operand, Tile, U32, select};
use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E};

/// A larger exponent is not multiplied out.
const MOST_FACTORS: f64 = 8.0;

/// `1 - erf(scale * |x|)` over `exp(-(scale * x)²)`. The product is within 1.5e-7 (Abramowitz and
/// Stegun, formula 7.1.26).
#[track_caller]
pub(crate) fn scaled_tail<E: Float>(x: Tile<E>, scale: f64) -> Tile<E> {
    let t = hardware_reciprocal(x.abs() * (0.3275911 * scale) + 1.0);
    let mut series = t * 1.061405429;
    for coefficient in [-1.453152027, 1.421413741, -0.284496736, 0.254829592] {
        series = (series + coefficient) * t;
    }
    series
}

impl<E: Float> Tile<E> {
    /// The error function, computed in f32 with a relative error below 1e-6.
    #[track_caller]
    pub fn erf(self) -> Self {
        let x = self.widened();
        let square = x * x;
        let size = 1.0 - scaled_tail(x, 1.0) * (square * -LOG2_E).exp2();
        // Near zero that cancels, and the Taylor series is short.
        let mut series = square * (-FRAC_2_SQRT_PI / 1320.0) + FRAC_2_SQRT_PI / 216.0;
        for divisor in [-42.0, 10.0, -3.0, 1.0] {
            series = series * square + FRAC_2_SQRT_PI / divisor;
        }
        select(square.lt(0.25), x * series, select(x.lt(0.0), -size, size)).convert(self.element())
    }

    /// `x` to a power, with the special cases of C's `powf`. It is computed in f32 as
    /// `exp2(exponent * log2(|x|))`, or by multiplying for a whole number from 1 to 8.
    #[track_caller]
    pub fn pow(self, exponent: impl Operand<E>) -> Self {
        let x = self.widened();
        let is_small =
            |number: &f64| number.fract() == 0.0 && (1.0..=MOST_FACTORS).contains(number);
        let power = at(&here(), || match exponent.as_number().filter(is_small) {
            Some(number) => multiplied(x, number as u32),
            None => general(x.retyped(), x.alike(exponent).widened().retyped()).retyped(),
        });
        power.convert(self.element())
    }
}

fn multiplied<E: Float>(x: Tile<E>, factors: u32) -> Tile<E> {
    match factors {
        1 => x,
        _ if factors % 2 == 1 => x * multiplied(x, factors - 1),
        _ => multiplied(x * x, factors / 2),
    }
}

fn general(x: Tile<F32>, y: Tile<F32>) -> Tile<F32> {
    let is_one = y.eq(0.0) | x.eq(1.0) | (x.eq(-1.0) & !y.is_nan());
    let size = select(is_one, 1.0, (y * x.abs().log2()).exp2());
    let (is_whole, half) = (y.floor().eq(y), y * 0.5);
    let sign = select(is_whole & half.floor().ne(half), x.bitcast::<U32>() & (1 << 31), 0);
    let is_complex = x.lt(0.0) & x.gt(f64::NEG_INFINITY) & !is_whole;
    select(is_complex, f64::NAN, (size.bitcast::<U32>() | sign).bitcast())
}
