//! Interval arithmetic on one element, with every rounding made at both ends.
//!
//! Rounding is monotonic, so an operation that a device must round correctly maps a point to a
//! point. An interval only opens where `fast` has a choice.

use super::facts::power;
use tilekiln_ir::Element::{self, Bool, F16, F32, I64};
use tilekiln_ir::tile::{Binary, Compare, Unary};

/// The numbers from `low` to `high`, of which there may be none, and perhaps NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Interval {
    pub low: f64,
    pub high: f64,
    pub nan: bool,
}

const INFINITY: f64 = f64::INFINITY;

/// What an interval's inside may give where its ends give only NaN, or none.
const ZERO_OR_NAN: Interval = Interval { low: 0.0, high: 0.0, nan: true };

/// `a + b`, rounded to odd, so that rounding it to a narrower type rounds only once.
fn add(a: f64, b: f64) -> f64 {
    let sum = a + b;
    let part = sum - a;
    let lost = (a - (sum - part)) + (b - part);
    match lost.abs() > 0.0 && sum.to_bits() & 1 == 0 {
        true if lost > 0.0 => sum.next_up(),
        true => sum.next_down(),
        false => sum,
    }
}

fn nearest(element: Element, number: f64) -> f64 {
    if element == I64 { number as i64 as f64 } else { element.decode(element.encode(number)) }
}

/// The greatest f16 or f32 that is not above `number`.
fn below(element: Element, number: f64) -> f64 {
    let bits = element.encode(number);
    match element.decode(bits) {
        near if near <= number => near,
        near if near.is_sign_negative() => element.decode(bits + 1),
        _ => element.decode(bits - 1),
    }
}

impl Interval {
    pub const EMPTY: Interval = Interval { low: INFINITY, high: -INFINITY, nan: false };
    const ANYTHING: Interval = Interval { low: -INFINITY, high: INFINITY, nan: true };

    pub fn point(number: f64) -> Interval {
        match number.is_nan() {
            true => Interval { nan: true, ..Interval::EMPTY },
            false => Interval { low: number, high: number, nan: false },
        }
    }

    /// Whatever a device may hold for this type.
    pub fn any(element: Element) -> Interval {
        match element {
            Bool => Interval { low: 0.0, high: 1.0, nan: false },
            _ if element.is_float() => Interval::ANYTHING,
            _ => Interval { nan: false, ..Interval::ANYTHING }.rounded(element),
        }
    }

    /// An f64 does not tell one large `i64` from the next, so those may be any.
    pub fn held_as(self, element: Element) -> Interval {
        if element == I64 && self.magnitude() >= power(53) { Interval::any(I64) } else { self }
    }

    /// Its one value, if it has only one.
    pub fn as_point(self) -> Option<f64> {
        match self.nan {
            true => self.is_empty().then_some(f64::NAN),
            false => (self.low == self.high).then_some(self.low),
        }
    }

    fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub fn contains(self, number: f64) -> bool {
        if number.is_nan() { self.nan } else { self.low <= number && number <= self.high }
    }

    pub fn magnitude(self) -> f64 {
        self.high.max(-self.low)
    }

    pub fn or(self, other: Interval) -> Interval {
        let low = if other.low < self.low { other.low } else { self.low };
        let high = if other.high > self.high { other.high } else { self.high };
        Interval { low, high, nan: self.nan || other.nan }
    }

    /// Of a function that never falls, and is a number wherever its argument is.
    fn rising(self, function: impl Fn(f64) -> f64) -> Interval {
        match self.is_empty() {
            true => self,
            false => Interval { low: function(self.low), high: function(self.high), ..self },
        }
    }

    /// Of a function that is monotonic in each operand.
    fn corners(self, other: Interval, function: impl Fn(f64, f64) -> f64) -> Interval {
        let mut all = Interval { nan: self.nan || other.nan, ..Interval::EMPTY };
        if !self.is_empty() && !other.is_empty() {
            for a in [self.low, self.high] {
                for b in [other.low, other.high] {
                    all = all.or(Interval::point(function(a, b)));
                }
            }
        }
        all
    }

    /// With room for a relative and an absolute error.
    pub fn widened(self, relative: f64, absolute: f64) -> Interval {
        let room = |end: f64| if end.is_finite() { end.abs() * relative + absolute } else { 0.0 };
        Interval { low: self.low - room(self.low), high: self.high + room(self.high), ..self }
    }

    pub fn rounded(self, element: Element) -> Interval {
        self.rising(|number| nearest(element, number))
    }

    /// Holds these numbers, whether they are rounded to this type in any way, or not at all.
    pub fn rounded_or_not(self, element: Element) -> Interval {
        if self.is_empty() {
            return self;
        }
        Interval { low: below(element, self.low), high: -below(element, -self.high), ..self }
    }

    pub fn plus(self, other: Interval) -> Interval {
        self.corners(other, add)
    }

    /// Exact, since no factor has more than 24 bits.
    pub fn times(self, other: Interval) -> Interval {
        let spoils = |a: Interval, b: Interval| a.contains(0.0) && b.magnitude() == INFINITY;
        let product = self.corners(other, |a, b| a * b);
        if spoils(self, other) || spoils(other, self) { product.or(ZERO_OR_NAN) } else { product }
    }

    fn negated(self) -> Interval {
        Interval { low: -self.high, high: -self.low, ..self }
    }

    /// The least or the greatest, where a NaN loses to a number.
    fn extreme(self, other: Interval, function: fn(f64, f64) -> f64) -> Interval {
        let mut all = self.corners(other, function);
        for (lost, kept) in [(self, other), (other, self)] {
            all = if lost.nan { all.or(kept) } else { all };
        }
        Interval { nan: self.nan && other.nan, ..all }
    }

    /// The result before it is rounded.
    pub fn binary(self, function: Binary, element: Element, other: Interval) -> Interval {
        match function {
            Binary::Min => self.extreme(other, f64::min),
            Binary::Max => self.extreme(other, f64::max),
            _ if !element.is_float() => match (self.as_point(), other.as_point()) {
                (Some(a), Some(b)) => {
                    wrapped(element, integer(function, element, a as i64, b as i64))
                }
                _ => Interval::any(element),
            },
            Binary::Minimum => self.corners(other, f64::min),
            Binary::Maximum => self.corners(other, f64::max),
            Binary::Add => self.plus(other),
            Binary::Sub => self.plus(other.negated()),
            Binary::Mul => self.times(other),
            _ if other.contains(0.0) => Interval::ANYTHING,
            _ if self.magnitude().min(other.magnitude()) == INFINITY => {
                self.corners(other, |a, b| a / b).or(ZERO_OR_NAN)
            }
            _ => self.corners(other, |a, b| a / b),
        }
    }

    /// The result before it is rounded. The error of a transcendental function is the largest that
    /// the Vulkan specification, the PTX ISA and AMD's ISA manuals allow.
    pub fn unary(self, function: Unary, element: Element) -> Interval {
        const ULP: f64 = power(-23);
        let natural = match self.high < 0.0 {
            true => Interval::point(f64::NAN),
            false => Interval { low: self.low.max(0.0), nan: self.nan || self.low < 0.0, ..self },
        };
        match function {
            _ if !element.is_float() => self.as_point().map_or(Interval::any(element), |a| {
                wrapped(
                    element,
                    match function {
                        Unary::Neg => -a as i64,
                        Unary::Abs => a.abs() as i64,
                        _ => !(a as i64),
                    },
                )
            }),
            _ if self.is_empty() => self,
            Unary::Neg | Unary::Not => self.negated(),
            Unary::Abs => {
                Interval { low: self.low.max(-self.high).max(0.0), high: self.magnitude(), ..self }
            }
            Unary::Floor => self.rising(f64::floor),
            Unary::Round => self.rising(f64::round_ties_even),
            Unary::Sqrt => natural.rising(f64::sqrt),
            Unary::Rsqrt => {
                natural.rising(|x| -1.0 / x.abs().sqrt()).negated().widened(2.0 * ULP, 0.0)
            }
            Unary::Exp2 => {
                let units = 3.0 + 2.0 * self.magnitude().min(150.0);
                self.rising(f64::exp2).widened(units * ULP, f32::MIN_POSITIVE.into())
            }
            Unary::Log2 => natural.rising(f64::log2).widened(3.0 * ULP, power(-21)),
            // An exponential, a sum and a quotient, of numbers that are at most 1 or 2.
            Unary::Tanh => self.rising(f64::tanh).widened(0.0, 8.0 * ULP),
            Unary::Sin | Unary::Cos if self.magnitude() == INFINITY => Interval::ANYTHING,
            Unary::Sin | Unary::Cos => {
                let middle = self.low.midpoint(self.high);
                let value = if function == Unary::Sin { middle.sin() } else { middle.cos() };
                // Their slope is at most 1, and the reduction of an angle rounds it a few times.
                let error = (self.high - middle) + power(-11) + 4.0 * ULP * self.magnitude();
                Interval { nan: self.nan, ..Interval::point(value).widened(0.0, error) }
            }
        }
    }

    pub fn compare(self, relation: Compare, other: Interval) -> Interval {
        let (numbers, nan) = (!self.is_empty() && !other.is_empty(), self.nan || other.nan);
        let meet = self.low <= other.high && other.low <= self.high;
        let differ = self.low < other.high || other.low < self.high;
        let [holds, fails] = match relation {
            Compare::Equal | Compare::NotEqual => [meet, differ],
            Compare::Less => [self.low < other.high, self.high >= other.low],
            Compare::LessEqual => [self.low <= other.high, self.high > other.low],
        };
        let (holds, fails) = (numbers && holds, numbers && fails || nan);
        let (holds, fails) =
            if relation == Compare::NotEqual { (fails, holds) } else { (holds, fails) };
        Interval { low: f64::from(!fails), high: f64::from(holds), nan: false }
    }

    /// As a number of `to`, before it is rounded if that is a float.
    pub fn converted(self, from: Element, to: Element) -> Interval {
        match to {
            Bool => self.compare(Compare::NotEqual, Interval::point(0.0)),
            _ if to.is_float() => self,
            _ if from.is_float() => {
                let numbers = Interval { nan: false, ..self.rounded(to) };
                if self.nan { numbers.or(Interval::point(0.0)) } else { numbers }
            }
            _ => self.as_point().map_or(Interval::any(to), |number| wrapped(to, number as i64)),
        }
    }

    pub fn bitcast(self, from: Element, to: Element) -> Interval {
        let number = self.as_point().filter(|number| !number.is_nan());
        // The generator casts no -0, and an interval does not keep the sign of a zero.
        number.map_or(Interval::any(to), |it| Interval::point(to.decode(from.encode(it + 0.0))))
    }

    /// The sum of `terms` in any order, where each of at most `roundings` partial sums on the way of
    /// a term is rounded, in any direction, to f16 or f32.
    pub fn sum(terms: &[Interval], element: Element, roundings: usize) -> Interval {
        if terms.iter().any(|term| term.is_empty()) {
            return Interval::point(f64::NAN);
        }
        let (digits, largest, least) = if element == F16 {
            (11, 65504.0, power(-24))
        } else {
            (24, F32.decode(0x7f7f_ffff), 0.0)
        };
        let size: f64 = terms.iter().map(|term| term.magnitude()).sum();
        // The usual bound: each rounding scales a partial sum by at most one unit in its last place.
        let growth = (1.0 + power(1 - digits)).powi(roundings as i32) - 1.0;
        let error = size * growth + least * terms.len() as f64;
        if !size.is_finite() || size + error > largest {
            return Interval::ANYTHING;
        }
        let total = terms.iter().fold(Interval::point(0.0), |total, &term| total.plus(term));
        // Multiples of a step add exactly while their sum has few enough digits.
        let step =
            (super::facts::power_below(size.max(power(-200))) * power(1 - digits)).max(least);
        let is_exact = |term: &Interval| term.low == term.high && (term.low / step).fract() == 0.0;
        if terms.iter().all(is_exact) { total } else { total.widened(0.0, error) }
    }
}

fn integer(function: Binary, element: Element, a: i64, b: i64) -> i64 {
    let (divisor, count) = (if b == 0 { 1 } else { b }, (b as u64).min(64) as u32);
    match function {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a.wrapping_mul(b),
        Binary::MulHigh if element.is_signed() => (a * b) >> 32,
        Binary::MulHigh => ((a as u64 * b as u64) >> 32) as i64,
        Binary::Div => a / divisor,
        Binary::Rem => a % divisor,
        Binary::Min | Binary::Minimum => a.min(b),
        Binary::Max | Binary::Maximum => a.max(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a.unbounded_shl(count),
        Binary::Shr => a.unbounded_shr(count),
    }
}

pub(super) fn wrapped(element: Element, number: i64) -> Interval {
    let unused = 64 - if element == Bool { 1 } else { 8 * element.bytes() };
    let raised = number << unused;
    Interval::point(if element.is_signed() {
        (raised >> unused) as f64
    } else {
        (raised as u64 >> unused) as f64
    })
}
