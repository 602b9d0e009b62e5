//! Folds pure operations, and bounds integers. Floating-point arithmetic is never folded.

use super::Code;
use tilekiln_ir::Element;
use tilekiln_ir::lane::{Binary, Compare, Conversion, Op, Scalar, Type, Unary, Value};

/// The least and greatest values of a signed 32-bit number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: i64,
    pub high: i64,
}

impl Range {
    pub const ANY: Range = Range { low: i32::MIN as i64, high: i32::MAX as i64 };

    /// The range of a result that, but for wrapping, lies between these.
    pub fn new(low: i64, high: i64) -> Range {
        let range = Range { low, high };
        if range.fits() { range } else { Range::ANY }
    }

    pub fn fits(self) -> bool {
        self.low >= Range::ANY.low && self.high <= Range::ANY.high
    }

    fn is_natural(self) -> bool {
        self.low >= 0
    }
}

pub fn evaluate(function: Binary, a: u32, b: u32) -> Option<u32> {
    Some(match function {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::MulHigh => ((u64::from(a) * u64::from(b)) >> 32) as u32,
        Binary::Div => a.checked_div(b)?,
        Binary::DivSigned => (a as i32).checked_div(b as i32)? as u32,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::MinSigned => (a as i32).min(b as i32) as u32,
        Binary::MaxSigned => (a as i32).max(b as i32) as u32,
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a.checked_shl(b)?,
        Binary::Shr => a.checked_shr(b)?,
        Binary::ShrSigned => (a as i32).checked_shr(b)? as u32,
    })
}

fn float_element(scalar: Scalar) -> Element {
    if scalar == Scalar::F16 { Element::F16 } else { Element::F32 }
}

impl Code {
    pub(super) fn range(&self, value: Value) -> Range {
        self.facts[value.index()].range
    }

    /// Records that `value` lies from `low` to `high`.
    pub fn bound(&mut self, value: Value, low: i64, high: i64) {
        let range = &mut self.facts[value.index()].range;
        *range = Range { low: low.max(range.low), high: high.min(range.high) };
    }

    /// Sets the greatest value of `value`, and gives the one before. For a branch that tests it.
    pub fn assume_at_most(&mut self, value: Value, high: i64) -> i64 {
        std::mem::replace(&mut self.facts[value.index()].range.high, high)
    }

    /// A value that `op` always equals, if there is a simpler one.
    pub(super) fn simplify(&mut self, op: &Op, ty: Type) -> Option<Value> {
        match *op {
            Op::Binary(function, a, b) if matches!(ty.scalar(), Scalar::B32 | Scalar::Bool) => {
                self.simplify_binary(function, a, b, ty)
            }
            Op::Compare(relation, a, b) if self.scalar(a) == Scalar::B32 => {
                self.decide(relation, a, b).map(|truth| self.truth(truth))
            }
            Op::Select(_, a, b) if a == b => Some(a),
            Op::Select(condition, a, b) => {
                self.as_constant(condition).map(|truth| if truth == 1 { a } else { b })
            }
            Op::Unary(Unary::Neg, a) => {
                let sign = 1 << (8 * ty.scalar().bytes() - 1);
                self.as_constant(a).map(|bits| self.constant(ty, bits ^ sign))
            }
            Op::ShuffleXor(a, _) => self.as_constant(a).map(|_| a),
            Op::Bitcast(a) => self.simplify_bitcast(a, ty),
            Op::Convert(conversion, a) => self.simplify_conversion(conversion, a, ty),
            Op::Compose(ref parts) => {
                let first = parts[0].0;
                let whole = parts.iter().enumerate().all(|(i, &part)| part == (first, i as u8));
                if whole && self.ty(first) == ty {
                    return Some(first);
                }
                let bits = self.as_constant(first)?;
                let alike = parts.iter().all(|part| self.as_constant(part.0) == Some(bits));
                alike.then(|| self.constant(ty, bits))
            }
            _ => None,
        }
    }

    fn simplify_bitcast(&mut self, a: Value, ty: Type) -> Option<Value> {
        let (from, to) = (8 * self.scalar(a).bytes(), 8 * ty.scalar().bytes());
        match self.definition(a) {
            _ if self.ty(a) == ty => Some(a),
            Some(&Op::Bitcast(inner)) => Some(self.bitcast(inner, ty)),
            Some(&Op::Constant(bits)) if to >= from => {
                let repeated = (0..to / from).fold(0, |all, i| all | bits << (i * from));
                Some(self.constant(ty, repeated))
            }
            _ => None,
        }
    }

    fn simplify_conversion(&mut self, conversion: Conversion, a: Value, ty: Type) -> Option<Value> {
        match (conversion, self.definition(a)?) {
            (Conversion::Float, &Op::Constant(bits)) => {
                let number = float_element(self.scalar(a)).decode(bits);
                Some(self.constant(ty, float_element(ty.scalar()).encode(number)))
            }
            (Conversion::Resize, &Op::Constant(bits)) => {
                Some(self.constant(ty, bits & u32::MAX >> (32 - 8 * ty.bytes())))
            }
            // Widening is exact, so narrowing undoes it.
            (Conversion::Float | Conversion::Resize, &Op::Convert(first, narrow))
                if first == conversion
                    && self.ty(narrow) == ty
                    && ty.bytes() < self.ty(a).bytes() =>
            {
                Some(narrow)
            }
            _ => None,
        }
    }

    fn simplify_binary(&mut self, function: Binary, a: Value, b: Value, ty: Type) -> Option<Value> {
        use Binary::*;
        let ones = if ty.scalar() == Scalar::Bool { 1 } else { u32::MAX };
        let (x, y) = (self.range(a), self.range(b));
        match (function, self.as_constant(a), self.as_constant(b)) {
            (_, Some(a), Some(b)) => evaluate(function, a, b).map(|bits| self.constant(ty, bits)),
            (Add | Mul | MulHigh | And | Or | Xor, Some(_), None) => {
                Some(self.binary(function, b, a))
            }
            (Add | Sub | Or | Xor | Shl | Shr | ShrSigned, _, Some(0)) => Some(a),
            (Mul | Div | DivSigned, _, Some(1)) => Some(a),
            (Mul | MulHigh | And, _, Some(0)) => Some(b),
            (MulHigh, _, Some(1)) => Some(self.word(0)),
            (MulHigh, _, Some(n)) if n.is_power_of_two() => Some(self.with(Shr, a, 32 - n.ilog2())),
            (MulHigh, ..) if x.is_natural() && y.is_natural() && (x.high * y.high) >> 32 == 0 => {
                Some(self.word(0))
            }
            (And, _, Some(mask)) if mask == ones => Some(a),
            (Or, _, Some(mask)) if mask == ones => Some(b),
            (And | Or, ..) if a == b => Some(a),
            (And, _, Some(mask)) if ty.scalar() == Scalar::B32 => self.simplify_mask(a, mask),
            (Mul, _, Some(n)) if n.is_power_of_two() => Some(self.with(Shl, a, n.ilog2())),
            (Div, _, Some(n)) if n.is_power_of_two() => Some(self.with(Shr, a, n.ilog2())),
            (Shr, _, Some(n)) if x.is_natural() && x.high >> n.min(63) == 0 => Some(self.word(0)),
            (DivSigned, ..) if x.is_natural() && y.is_natural() => Some(self.binary(Div, a, b)),
            (ShrSigned, ..) if x.is_natural() => Some(self.binary(Shr, a, b)),
            (MinSigned | MaxSigned, ..) if x.high <= y.low || y.high <= x.low => {
                Some(if (x.high <= y.low) == (function == MinSigned) { a } else { b })
            }
            _ => None,
        }
    }

    fn simplify_mask(&mut self, a: Value, mask: u32) -> Option<Value> {
        let range = self.range(a);
        if range.is_natural() && range.high < 1 << mask.trailing_ones() {
            return Some(a);
        }
        let &Op::Binary(Binary::And, inner, first) = self.definition(a)? else { return None };
        self.as_constant(first).map(|first| self.with(Binary::And, inner, first & mask))
    }

    fn decide(&self, relation: Compare, a: Value, b: Value) -> Option<bool> {
        let (x, y) = (self.range(a), self.range(b));
        let settled = |yes: bool, no: bool| (yes || no).then_some(yes);
        let equal = x.low == x.high && x == y;
        let apart = x.high < y.low || y.high < x.low;
        match relation {
            Compare::Equal => settled(equal, apart),
            Compare::NotEqual => settled(apart, equal),
            Compare::Less | Compare::LessEqual if !(x.is_natural() && y.is_natural()) => None,
            Compare::Less | Compare::LessSigned => settled(x.high < y.low, x.low >= y.high),
            Compare::LessEqual | Compare::LessEqualSigned => {
                settled(x.high <= y.low, x.low > y.high)
            }
        }
    }

    pub(super) fn range_of(&self, op: &Op, ty: Type) -> Range {
        match *op {
            _ if ty != Scalar::B32.into() => Range::ANY,
            Op::Constant(bits) => Range::new((bits as i32).into(), (bits as i32).into()),
            Op::Convert(Conversion::Resize, a) => {
                Range::new(0, (1 << (8 * self.ty(a).bytes())) - 1)
            }
            Op::Select(_, a, b) => {
                let (x, y) = (self.range(a), self.range(b));
                Range::new(x.low.min(y.low), x.high.max(y.high))
            }
            Op::Binary(function, a, b) => binary_range(function, self.range(a), self.range(b)),
            _ => Range::ANY,
        }
    }
}

fn binary_range(function: Binary, x: Range, y: Range) -> Range {
    // For a function that is monotonic in each operand.
    let corners = |f: fn(i64, i64) -> i64| {
        let all = [f(x.low, y.low), f(x.low, y.high), f(x.high, y.low), f(x.high, y.high)];
        Range::new(
            all.into_iter().fold(i64::MAX, i64::min),
            all.into_iter().fold(i64::MIN, i64::max),
        )
    };
    let (natural, is_shift) = (x.is_natural() && y.is_natural(), y.is_natural() && y.high < 32);
    match function {
        Binary::Add => corners(|a, b| a + b),
        Binary::Sub => corners(|a, b| a - b),
        Binary::Mul => corners(|a, b| a * b),
        Binary::MinSigned => corners(i64::min),
        Binary::MaxSigned => corners(i64::max),
        Binary::Min if natural => corners(i64::min),
        Binary::Max if natural => corners(i64::max),
        Binary::Div if natural && y.low > 0 => corners(|a, b| a / b),
        Binary::DivSigned if y.low > 0 => corners(|a, b| a / b),
        Binary::Shl if is_shift => corners(|a, b| a << b),
        Binary::ShrSigned if is_shift => corners(|a, b| a >> b),
        Binary::Shr if is_shift && natural => corners(|a, b| a >> b),
        Binary::Shr if is_shift => Range::new(0, i64::from(u32::MAX) >> y.low),
        Binary::And if natural => Range::new(0, x.high.min(y.high)),
        Binary::And if y.is_natural() => Range::new(0, y.high),
        Binary::Or | Binary::Xor if natural => {
            Range::new(0, (x.high.max(y.high) as u64 + 1).next_power_of_two() as i64 - 1)
        }
        _ => Range::ANY,
    }
}
