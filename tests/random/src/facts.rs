//! What the generator knows of a tile's values: enough to tell that a sum is exact in any order,
//! and that no f32 is subnormal.

use tilekiln_ir::Element;
use tilekiln_ir::tile::{Binary, Op, Type, Unary, Value};

/// `2^exponent`.
pub(super) const fn power(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The greatest power of two that is not above a positive number.
pub(super) fn power_below(number: f64) -> f64 {
    f64::from_bits(number.to_bits() >> 52 << 52)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    /// No finite element has a greater magnitude.
    pub bound: f64,
    /// A power of two, at most 1, that divides every finite element.
    pub step: f64,
    /// Whether an element may be NaN or infinite.
    pub special: bool,
}

impl Facts {
    /// What most inputs hold. Every floating-point type has these numbers.
    pub const QUARTERS: Facts = Facts::finite(2.0, 0.25);

    /// What every f32 is kept within, so that a product or quotient of two is not subnormal.
    pub const MODERATE: Facts = Facts { bound: power(40), step: power(-60), special: true };

    pub const fn finite(bound: f64, step: f64) -> Facts {
        Facts { bound, step, special: false }
    }

    /// All that a tile of this type may hold.
    pub fn any(element: Element) -> Facts {
        Facts::MODERATE.rounded(element)
    }

    pub fn number(number: f64) -> Facts {
        let step = (0..150).map(|i| power(-i)).find(|step| (number / step).fract() == 0.0);
        step.map_or(Facts::MODERATE, |step| Facts::finite(number.abs(), step))
    }

    pub fn within(self, other: Facts) -> bool {
        self.bound <= other.bound && self.step >= other.step && self.special <= other.special
    }

    pub fn or(self, other: Facts) -> Facts {
        Facts { bound: self.bound.max(other.bound), ..self.plus(other) }
    }

    pub fn plus(self, other: Facts) -> Facts {
        let (bound, step) = (self.bound + other.bound, self.step.min(other.step));
        Facts { bound, step, special: self.special || other.special }
    }

    pub fn times(self, other: Facts) -> Facts {
        Facts { bound: self.bound * other.bound, step: self.step * other.step, ..self.plus(other) }
    }

    /// Of a sum of so many elements, with room for rounding to f16 on the way.
    pub fn summed(self, count: u32) -> Facts {
        Facts { bound: self.bound * f64::from(count) * 1.125, ..self }
    }

    /// Whether such numbers are all f32 values, with two bits to spare for matrix units that
    /// align their terms before they add.
    pub fn is_exact(self) -> bool {
        !self.special && self.bound / self.step <= power(22)
    }

    pub fn rounded(self, element: Element) -> Facts {
        let (largest, least) = match element {
            Element::E4M3 => (448.0, power(-9)),
            Element::E5M2 => (57344.0, power(-16)),
            Element::F16 => (65504.0, power(-24)),
            Element::F32 => (f32::MAX.into(), 0.0),
            Element::BF16 => (element.decode(0x7f7f), 0.0),
            Element::Bool => return Facts::finite(1.0, 1.0),
            // Integers wrap, so only their size bounds them.
            _ => return Facts::finite(power(8 * element.bytes() as i32), 1.0),
        };
        let saturates = element == Element::E4M3 && self.special;
        let bound = if saturates { largest } else { element.decode(element.encode(self.bound)) };
        let special = self.special || bound > largest;
        Facts { bound: bound.min(largest), step: self.step.max(least), special }
    }

    /// Of the result of `op`, whose operands are described by `of`.
    pub fn of_result(op: &Op, element: Element, of: impl Fn(Value) -> (Type, Facts)) -> Facts {
        let facts = |value| of(value).1;
        let unrounded = match *op {
            _ if !element.is_float() => Facts::MODERATE,
            Op::Constant(_, bits) => Facts::number(element.decode(bits)),
            Op::Unary(function, a) => facts(a).unary(function),
            Op::Binary(Binary::Add | Binary::Sub, a, b) => facts(a).plus(facts(b)),
            Op::Binary(Binary::Mul, a, b) => facts(a).times(facts(b)),
            Op::Binary(Binary::Div, a, b) => {
                let (a, b) = (facts(a), facts(b));
                let step = power_below(a.step / b.bound.max(1.0)) * power(-24);
                Facts { bound: a.bound / b.step, step, special: true }
            }
            Op::Binary(_, a, b) | Op::Select(_, a, b) => facts(a).or(facts(b)),
            Op::Fma(a, b, c) => facts(a).times(facts(b)).plus(facts(c)),
            Op::Reduce(Binary::Add, a, _) => facts(a).summed(of(a).0.shape[1]),
            Op::Convert(_, a)
            | Op::Broadcast(a, _)
            | Op::Transpose(a)
            | Op::Reshape(a, _)
            | Op::Slice { tile: a, .. }
            | Op::Butterfly { tile: a, .. }
            | Op::Reduce(_, a, _) => facts(a),
            // It may round to f16 first.
            Op::Requantise(_, a) => facts(a).rounded(Element::F16).or(facts(a)),
            Op::Concat(_, ref parts) => {
                parts.iter().fold(Facts::number(0.0), |all, &part| all.or(facts(part)))
            }
            Op::Gemm { a, b, c, .. } => {
                facts(a).times(facts(b)).summed(of(a).0.shape[1]).plus(facts(c))
            }
            // Whoever adds one of these knows more, and says so.
            Op::Argument(_) | Op::Workgroup(_) | Op::Iota(..) | Op::Compare(..) => Facts::MODERATE,
            Op::Bitcast(..) | Op::Load(..) | Op::Store(..) | Op::Atomic(..) => Facts::MODERATE,
            Op::For { .. }
            | Op::Break(_)
            | Op::If { .. }
            | Op::RmsNorm { .. }
            | Op::SoftmaxCubic(..) => Facts::MODERATE,
        };
        unrounded.rounded(element)
    }

    /// Of a function of moderate numbers. `Exp2` is given none beyond ±30.
    fn unary(self, function: Unary) -> Facts {
        let rough = |bound, step| Facts { bound, step, special: true };
        match function {
            Unary::Neg | Unary::Abs | Unary::Not => self,
            Unary::Floor | Unary::Round => Facts { bound: self.bound.ceil(), step: 1.0, ..self },
            Unary::Sqrt => rough(self.bound.max(1.0), power(-55)),
            Unary::Rsqrt => rough(2.0 / self.step.sqrt(), power(-55)),
            Unary::Exp2 => rough(power(self.bound as i32 + 2), power(-55)),
            Unary::Log2 => rough(64.0, power(-55)),
            Unary::Sin | Unary::Cos | Unary::Tanh => {
                rough(2.0, self.step.min(power(-32)) * power(-25))
            }
        }
    }
}
