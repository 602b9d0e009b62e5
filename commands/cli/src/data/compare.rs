//! Measures how far an output is from its reference.
//!
//! Two NaNs are equal, and so are +0, -0 and the f32 subnormals, which devices may flush. A NaN or
//! an infinity on one side alone is beyond every tolerance.

use super::npy::decode;
use serde::Serialize;
use tilekiln_ir::Element;
use tilekiln_ir::signature::Tolerance;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Difference {
    pub elements: usize,
    /// Elements that are not equal.
    pub different: usize,
    /// Those of them where one side is NaN or infinite.
    pub not_finite: usize,
    /// The errors' root mean square, as a fraction of the reference's.
    pub rms: f64,
    /// The largest error, as a fraction of the reference's root mean square.
    pub max: f64,
    /// The first element with the largest error.
    #[serde(skip)]
    pub worst: Option<Mismatch>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mismatch {
    pub index: usize,
    pub found: f64,
    pub expected: f64,
}

impl Difference {
    pub fn between(element: Element, found: &[u8], expected: &[u8]) -> Difference {
        let flush = |x: f64| if x.abs() < f32::MIN_POSITIVE.into() { 0.0 } else { x };
        let mut difference = Difference::default();
        let (mut squares, mut error_squares, mut worst_error) = (0.0, 0.0, 0.0);
        let pairs = decode(element, found).map(flush).zip(decode(element, expected).map(flush));
        // An f64 does not tell every two `i64` apart.
        let (mut own, mut other) = (found.chunks(8), expected.chunks(8));
        for (index, (found, expected)) in pairs.enumerate() {
            let is_hidden = element == Element::I64 && own.next() != other.next();
            difference.elements += 1;
            squares += if expected.is_finite() { expected * expected } else { 0.0 };
            if (found == expected && !is_hidden) || (found.is_nan() && expected.is_nan()) {
                continue;
            }
            difference.different += 1;
            let mut error = (found - expected).abs() + f64::from(is_hidden && found == expected);
            if error.is_finite() {
                error_squares += error * error;
                difference.max = difference.max.max(error);
            } else {
                difference.not_finite += 1;
                error = f64::INFINITY;
            }
            if error > worst_error {
                (worst_error, difference.worst) =
                    (error, Some(Mismatch { index, found, expected }));
            }
        }
        if error_squares > 0.0 {
            difference.rms = (error_squares / squares).sqrt();
            difference.max /= (squares / difference.elements as f64).sqrt();
        }
        difference
    }

    pub fn is_within(&self, tolerance: Tolerance) -> bool {
        self.not_finite == 0 && self.rms <= tolerance.rms && self.max <= tolerance.max
    }
}

/// For an output that states no tolerance: a few times the noise of rounding to its type, or to
/// f16 on the way to an f32. Integers must be equal.
pub fn default_tolerance(element: Element) -> Tolerance {
    match element {
        Element::E4M3 => Tolerance::new(0.06, 1.0),
        Element::E5M2 => Tolerance::new(0.12, 2.0),
        Element::F16 => Tolerance::new(0.004, 0.04),
        Element::BF16 => Tolerance::new(0.01, 0.1),
        Element::F32 => Tolerance::new(0.002, 0.02),
        _ => Tolerance::new(0.0, 0.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(found: &[f32], expected: &[f32]) -> Difference {
        let bytes = |values: &[f32]| Vec::from_iter(values.iter().flat_map(|x| x.to_le_bytes()));
        Difference::between(Element::F32, &bytes(found), &bytes(expected))
    }

    #[test]
    fn errors_are_fractions_of_the_reference() {
        let difference = between(&[2.0, -2.0, 3.0, 2.0], &[2.0, -2.0, 2.0, 2.0]);
        assert_eq!((difference.different, difference.rms, difference.max), (1, 0.25, 0.5));
        assert_eq!(difference.worst, Some(Mismatch { index: 2, found: 3.0, expected: 2.0 }));
        assert!(difference.is_within(Tolerance::new(0.25, 0.5)));
        assert!(!difference.is_within(Tolerance::new(0.24, 0.5)));
        assert!(!difference.is_within(Tolerance::new(0.25, 0.49)));
    }

    #[test]
    fn nan_or_infinity_on_one_side_fails_any_tolerance() {
        let (nan, infinity) = (f32::NAN, f32::INFINITY);
        for [a, b] in [[nan, 1.0], [1.0, nan], [infinity, 1.0], [infinity, -infinity]] {
            assert!(!between(&[a, 1.0], &[b, 1.0]).is_within(Tolerance::new(1e9, 1e9)));
        }
        assert!(!between(&[1e-9], &[0.0]).is_within(Tolerance::new(1e9, 1e9)));
        assert_eq!(between(&[nan, infinity, 0.0], &[-nan, infinity, -0.0]).different, 0);
    }
}
