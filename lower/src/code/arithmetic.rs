//! The tile IR's element-wise operations on lists of scalars. Neighbours in a list share one
//! instruction where they can: halves go in pairs.

use super::Code;
use tilekiln_ir::lane::{Binary, Compare, Op, Scalar, Type, Unary, Value};
use tilekiln_ir::{Element, tile};

impl Code {
    /// Applies `f` to each group of `width` neighbours, as vectors; a short group is padded.
    pub(super) fn in_groups<const N: usize>(
        &mut self,
        width: usize,
        operands: [&[Value]; N],
        mut f: impl FnMut(&mut Code, [Value; N]) -> Value,
    ) -> Vec<Value> {
        let count = operands[0].len();
        let mut results = Vec::with_capacity(count);
        for first in (0..count).step_by(width) {
            let vectors = operands.map(|list| {
                let group: Vec<Value> =
                    (0..width).map(|i| list[(first + i).min(count - 1)]).collect();
                self.vector(&group)
            });
            let result = f(self, vectors);
            for i in 0..width.min(count - first) {
                results.push(self.component(result, i as u32));
            }
        }
        results
    }

    /// Applies `f` to the operands at each place.
    pub fn each<const N: usize>(
        &mut self,
        operands: [&[Value]; N],
        mut f: impl FnMut(&mut Code, [Value; N]) -> Value,
    ) -> Vec<Value> {
        (0..operands[0].len()).map(|i| f(self, operands.map(|list| list[i]))).collect()
    }

    /// Applies a floating-point instruction, to pairs where the operands are halves.
    fn floats<const N: usize>(
        &mut self,
        operands: [&[Value]; N],
        op: impl Fn([Value; N]) -> Op,
    ) -> Vec<Value> {
        let paired = operands[0].len() > 1 && self.scalar(operands[0][0]) == Scalar::F16;
        let apply = |code: &mut Code, values: [Value; N]| code.pure(op(values), code.ty(values[0]));
        if paired { self.in_groups(2, operands, apply) } else { self.each(operands, apply) }
    }

    pub(super) fn float(&mut self, number: f32) -> Value {
        self.constant(Scalar::F32, number.to_bits())
    }

    pub(super) fn unary(&mut self, function: Unary, a: Value) -> Value {
        self.pure(Op::Unary(function, a), self.ty(a))
    }

    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        self.pure(Op::Fma(a, b, c), self.ty(a))
    }

    pub fn map_unary(&mut self, function: tile::Unary, of: Element, a: &[Value]) -> Vec<Value> {
        let function = match function {
            tile::Unary::Neg if of == Element::I32 => {
                let zeros = vec![self.word(0); a.len()];
                return self.map_binary(tile::Binary::Sub, of, &zeros, a);
            }
            tile::Unary::Abs if of == Element::I32 => {
                return self.each([a], |code, [a]| code.magnitude(a));
            }
            tile::Unary::Not => {
                let bits = if of == Element::Bool { 1 } else { u32::MAX >> (32 - 8 * of.bytes()) };
                let ones = vec![self.constant(self.ty(a[0]), bits); a.len()];
                return self.map_binary(tile::Binary::Xor, of, a, &ones);
            }
            tile::Unary::Sqrt => return self.each([a], |code, [a]| code.exact_root(a)),
            tile::Unary::Neg => Unary::Neg,
            tile::Unary::Abs => Unary::Abs,
            tile::Unary::Floor => Unary::Floor,
            tile::Unary::Round => Unary::Round,
            tile::Unary::Rsqrt => Unary::ApproximateRsqrt,
            tile::Unary::Exp2 => Unary::ApproximateExp2,
            tile::Unary::Log2 => Unary::ApproximateLog2,
            tile::Unary::Sin => Unary::ApproximateSin,
            tile::Unary::Cos => Unary::ApproximateCos,
            tile::Unary::Tanh => unreachable!("expansion leaves no `tanh`"),
        };
        self.floats([a], |[a]| Op::Unary(function, a))
    }

    /// The magnitude of a signed `B32`, wrapping.
    pub fn magnitude(&mut self, a: Value) -> Value {
        let zero = self.word(0);
        let negated = self.binary(Binary::Sub, zero, a);
        let magnitude = self.binary(Binary::MaxSigned, a, negated);
        if self.range(a).low > i32::MIN.into() {
            self.bound(magnitude, 0, i32::MAX.into());
        }
        magnitude
    }

    pub fn map_binary(
        &mut self,
        function: tile::Binary,
        of: Element,
        a: &[Value],
        b: &[Value],
    ) -> Vec<Value> {
        use tile::Binary as Tile;
        match of {
            Element::F16 if function == Tile::Div => {
                // An f32 has bits enough that rounding twice gives the correctly rounded quotient.
                let [a, b] = [a, b].map(|halves| self.resize(halves, Scalar::F32));
                let quotients = self.map_binary(function, Element::F32, &a, &b);
                self.resize(&quotients, Scalar::F16)
            }
            Element::F32 if function == Tile::Div => {
                self.each([a, b], |code, [a, b]| code.quotient(a, b))
            }
            Element::F16 | Element::F32 | Element::Bool => {
                self.floats([a, b], |[a, b]| Op::Binary(unsigned(function), a, b))
            }
            Element::I32 => self.each([a, b], |code, [a, b]| code.signed_binary(function, a, b)),
            Element::U32 => self.each([a, b], |code, [a, b]| code.unsigned_binary(function, a, b)),
            Element::U8 | Element::U16 => self.narrow_binary(function, a, b),
            other => unreachable!("{other:?} has no rule here"),
        }
    }

    fn quotient(&mut self, a: Value, b: Value) -> Value {
        // A power of two has an exact reciprocal.
        let divisor = self.as_constant(b).filter(|bits| bits << 9 == 0).map(f32::from_bits);
        match divisor.filter(|divisor| divisor.is_normal() && divisor.recip().is_normal()) {
            Some(divisor) => {
                let reciprocal = self.float(divisor.recip());
                self.binary(Binary::Mul, a, reciprocal)
            }
            None => self.exact_quotient(a, b),
        }
    }

    /// Products with the hardware's reciprocals, of halves or f32.
    pub fn approximate_quotients(&mut self, a: &[Value], b: &[Value]) -> Vec<Value> {
        let scalar = self.scalar(a[0]);
        let [a, b] = [a, b].map(|floats| self.resize(floats, Scalar::F32));
        let quotients = self.each([&a, &b], |code, [a, b]| {
            let reciprocal = code.unary(Unary::ApproximateReciprocal, b);
            if a == code.float(1.0) { reciprocal } else { code.binary(Binary::Mul, a, reciprocal) }
        });
        self.resize(&quotients, scalar)
    }

    pub fn approximate_roots(&mut self, a: &[Value]) -> Vec<Value> {
        self.each([a], |code, [a]| code.unary(Unary::ApproximateSqrt, a))
    }

    /// `b`, or 1 where `b` is `unwanted`.
    fn one_for(&mut self, b: Value, unwanted: u32) -> Value {
        let (unwanted, one) = (self.word(unwanted), self.word(1));
        let is_unwanted = self.compare(Compare::Equal, b, unwanted);
        self.select(is_unwanted, one, b)
    }

    fn unsigned_binary(&mut self, function: tile::Binary, a: Value, b: Value) -> Value {
        let b = match function {
            tile::Binary::Div | tile::Binary::Rem => self.one_for(b, 0),
            tile::Binary::Shl | tile::Binary::Shr => return self.shift(unsigned(function), a, b),
            _ => b,
        };
        let result = self.binary(unsigned(function), a, b);
        if function == tile::Binary::Rem { self.left_over(a, b, result) } else { result }
    }

    /// The instructions take counts below 32. Any other leaves zero.
    fn shift(&mut self, function: Binary, a: Value, count: Value) -> Value {
        let (width, zero, low_bits) =
            (self.word(32), self.word(0), self.with(Binary::And, count, 31));
        let (fits, shifted) =
            (self.compare(Compare::Less, count, width), self.binary(function, a, low_bits));
        self.select(fits, shifted, zero)
    }

    fn left_over(&mut self, a: Value, b: Value, quotient: Value) -> Value {
        let taken = self.binary(Binary::Mul, quotient, b);
        self.binary(Binary::Sub, a, taken)
    }

    /// Indices stay sums for as long as they can, so that their addresses can be compared.
    fn signed_binary(&mut self, function: tile::Binary, a: Value, b: Value) -> Value {
        use tile::Binary as Tile;
        let (x, y) = (self.index(a), self.index(b));
        let index = match (function, y.as_constant().map(|n| n as u32)) {
            (Tile::Add, _) => self.add(x, y),
            (Tile::Sub, _) => self.subtract(x, y),
            (Tile::Mul, _) => self.multiply(x, y),
            (Tile::Shl, Some(n @ 0..32)) => self.scale(x, 1 << n),
            (Tile::Shr, Some(n @ 0..31)) => self.divide(x, 1 << n).0,
            (Tile::And, Some(mask @ 0..0x4000_0000)) if (mask + 1).is_power_of_two() => {
                self.divide(x, mask + 1).1
            }
            (Tile::Div, Some(n @ 1..0x4000_0000)) if self.is_natural(x) => self.divide(x, n).0,
            (Tile::Rem, Some(n @ 1..0x4000_0000)) if self.is_natural(x) => self.divide(x, n).1,
            (Tile::Div, _) => return self.signed_quotient(a, b).0,
            (Tile::Rem, _) => {
                let (quotient, b) = self.signed_quotient(a, b);
                return self.left_over(a, b, quotient);
            }
            (Tile::Min, _) => return self.binary(Binary::MinSigned, a, b),
            (Tile::Max, _) => return self.binary(Binary::MaxSigned, a, b),
            (Tile::Shr, _) => {
                let last = self.word(31);
                let fits = self.compare(Compare::LessEqual, b, last);
                let count = self.select(fits, b, last);
                return self.binary(Binary::ShrSigned, a, count);
            }
            (
                Tile::MulHigh
                | Tile::Shl
                | Tile::And
                | Tile::Or
                | Tile::Xor
                | Tile::Minimum
                | Tile::Maximum,
                _,
            ) => {
                return self.unsigned_binary(function, a, b);
            }
        };
        self.materialise(index)
    }

    /// The quotient, and the divisor that it is by. Dividing by -1 could overflow, so it negates.
    fn signed_quotient(&mut self, a: Value, b: Value) -> (Value, Value) {
        let b = self.one_for(b, 0);
        let (safe, zero) = (self.one_for(b, u32::MAX), self.word(0));
        let quotient = self.binary(Binary::DivSigned, a, safe);
        if safe == b {
            return (quotient, b);
        }
        let negated = self.binary(Binary::Sub, zero, a);
        let kept = self.compare(Compare::Equal, safe, b);
        (self.select(kept, quotient, negated), b)
    }

    /// Bit operations work on whole words. The rest widens each element.
    fn narrow_binary(&mut self, function: tile::Binary, a: &[Value], b: &[Value]) -> Vec<Value> {
        use tile::Binary as Tile;
        let scalar = self.scalar(a[0]);
        let (bits, width) = (8 * scalar.bytes(), 4 / scalar.bytes());
        let shift = self.as_constant(b[0]).filter(|&n| n < bits && b.iter().all(|&v| v == b[0]));
        let ones = (1u32 << bits) - 1;
        let kept = match (function, shift) {
            (Tile::And | Tile::Or | Tile::Xor, _) => ones,
            (Tile::Shl, Some(n)) => ones << n & ones,
            (Tile::Shr, Some(n)) => ones >> n,
            _ => {
                let [a, b] = [a, b].map(|narrow| self.resize(narrow, Scalar::B32));
                let results = self.map_binary(function, Element::U32, &a, &b);
                return self.resize(&results, scalar);
            }
        };
        self.in_groups(width as usize, [a, b], |code, [a, b]| {
            let b = match (function, shift) {
                (Tile::Shl | Tile::Shr, Some(n)) => code.word(n),
                _ => code.bitcast(b, Scalar::B32),
            };
            let a = code.bitcast(a, Scalar::B32);
            let result = code.binary(unsigned(function), a, b);
            let result = code.with(Binary::And, result, kept * (u32::MAX / ones));
            code.bitcast(result, Type::Vector(scalar, width as u8))
        })
    }

    /// `a * b + c`, rounded once.
    pub fn map_fma(&mut self, a: &[Value], b: &[Value], c: &[Value]) -> Vec<Value> {
        if self.scalar(a[0]) == Scalar::F16 && !self.target.fused_f16_fma {
            let [a, b, c] = [a, b, c].map(|halves| self.resize(halves, Scalar::F32));
            let sums = self.each([&a, &b, &c], |code, [a, b, c]| code.fma_to_odd(a, b, c));
            return self.resize(&sums, Scalar::F16);
        }
        if self.scalar(a[0]) == Scalar::F32 {
            return self.each([a, b, c], |code, [a, b, c]| code.exact_fma(a, b, c));
        }
        self.multiply_add(a, b, c)
    }

    /// `a * b + c` by the device's instruction, which on some rounds the product too.
    pub fn multiply_add(&mut self, a: &[Value], b: &[Value], c: &[Value]) -> Vec<Value> {
        self.floats([a, b, c], |[a, b, c]| Op::Fma(a, b, c))
    }

    pub fn map_compare(
        &mut self,
        relation: tile::Compare,
        of: Element,
        a: &[Value],
        b: &[Value],
    ) -> Vec<Value> {
        let relation = match (relation, of == Element::I32) {
            (tile::Compare::Equal, _) => Compare::Equal,
            (tile::Compare::NotEqual, _) => Compare::NotEqual,
            (tile::Compare::Less, false) => Compare::Less,
            (tile::Compare::Less, true) => Compare::LessSigned,
            (tile::Compare::LessEqual, false) => Compare::LessEqual,
            (tile::Compare::LessEqual, true) => Compare::LessEqualSigned,
        };
        let wide = if of.is_integer() { Scalar::B32 } else { self.scalar(a[0]) };
        let [a, b] = [a, b].map(|list| self.resize(list, wide));
        self.each([&a, &b], |code, [a, b]| code.compare(relation, a, b))
    }

    /// Neighbours that share a condition are selected as one word.
    pub fn map_select(&mut self, conditions: &[Value], a: &[Value], b: &[Value]) -> Vec<Value> {
        let scalar = self.scalar(a[0]);
        let width = if scalar == Scalar::Bool { 1 } else { (4 / scalar.bytes()) as usize };
        let mut results = Vec::with_capacity(a.len());
        for ((conditions, a), b) in
            conditions.chunks(width).zip(a.chunks(width)).zip(b.chunks(width))
        {
            let condition = conditions[0];
            let shared = conditions.iter().all(|&other| other == condition);
            results.extend(if shared && a.len() > 1 && self.as_constant(condition).is_none() {
                self.in_groups(width, [a, b], |code, [a, b]| code.select(condition, a, b))
            } else {
                self.each([conditions, a, b], |code, [c, a, b]| code.select(c, a, b))
            });
        }
        results
    }

    /// What the lane that differs in one bit of its number has, moved a word at a time.
    pub fn exchange(&mut self, values: &[Value], lane_bit: usize) -> Vec<Value> {
        self.shuffle(values, 1 << lane_bit)
    }

    /// The same for any bits of its number.
    pub fn shuffle(&mut self, values: &[Value], lanes: u32) -> Vec<Value> {
        let width = 4 / self.scalar(values[0]).bytes();
        self.in_groups(width as usize, [values], |code, [vector]| {
            let word = code.bitcast(vector, Scalar::B32);
            let other = code.pure(Op::ShuffleXor(word, lanes), Scalar::B32);
            code.bitcast(other, code.ty(vector))
        })
    }

    /// What the lane with that bit clear has, and what the lane with it set has.
    pub fn both_lanes(&mut self, values: &[Value], lane_bit: usize) -> [Vec<Value>; 2] {
        let (others, zero) = (self.exchange(values, lane_bit), self.word(0));
        let is_clear =
            vec![self.compare(Compare::Equal, self.lane_bit(lane_bit), zero); values.len()];
        [self.map_select(&is_clear, values, &others), self.map_select(&is_clear, &others, values)]
    }
}

/// The instruction for a sum, an extreme or a bit operation.
pub fn instruction(function: tile::Binary, of: Element) -> Binary {
    match function {
        tile::Binary::Min if of.is_signed() => Binary::MinSigned,
        tile::Binary::Max if of.is_signed() => Binary::MaxSigned,
        _ => unsigned(function),
    }
}

/// The instruction for floats, truth values and unsigned integers. A remainder starts as a quotient.
fn unsigned(function: tile::Binary) -> Binary {
    match function {
        tile::Binary::Add => Binary::Add,
        tile::Binary::Sub => Binary::Sub,
        tile::Binary::Mul => Binary::Mul,
        tile::Binary::MulHigh => Binary::MulHigh,
        tile::Binary::Div | tile::Binary::Rem => Binary::Div,
        tile::Binary::Min => Binary::Min,
        tile::Binary::Max => Binary::Max,
        tile::Binary::Minimum | tile::Binary::Maximum => unreachable!("expansion leaves neither"),
        tile::Binary::And => Binary::And,
        tile::Binary::Or => Binary::Or,
        tile::Binary::Xor => Binary::Xor,
        tile::Binary::Shl => Binary::Shl,
        tile::Binary::Shr => Binary::Shr,
    }
}
