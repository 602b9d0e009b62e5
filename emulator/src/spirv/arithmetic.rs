//! Integer, logical and floating-point arithmetic, and comparisons.
//!
//! Floats round to nearest even, keep denormals and are never contracted. Integer division by zero
//! and a shift or bit field beyond the type's width give poison.

use rspirv::spirv::Op;

use super::decoder::Decoder;
use super::number::{Codec, POISON, low_bits, signed};
use super::parse::Instruction;
use super::{Number, ensure, fail};
use crate::{Class, Result};

impl Decoder<'_> {
    pub fn integer(&mut self, i: &Instruction) -> Result<()> {
        let bits = self.operand(i, 0).map_or(64, |value| value.ty.number.bits());
        let width = u64::from(bits);
        macro_rules! unsigned {
            (|$a:ident, $b:ident| $body:expr) => {
                self.map(i, Class::Vector, 2, move |$a, $b, _| $body as u64)
            };
            (|$a:ident| $body:expr) => {
                self.map(i, Class::Vector, 1, move |$a, _, _| $body as u64)
            };
        }
        macro_rules! signed {
            (|$a:ident, $b:ident| $body:expr) => {
                unsigned!(|a, b| {
                    let ($a, $b) = (signed(a, bits), signed(b, bits));
                    $body
                })
            };
        }
        match i.place.op {
            Op::IAdd => unsigned!(|a, b| a.wrapping_add(b)),
            Op::ISub => unsigned!(|a, b| a.wrapping_sub(b)),
            Op::IMul => unsigned!(|a, b| a.wrapping_mul(b)),
            Op::MatrixTimesScalar if matches!(self.ty(i.ty)?.number, Number::Int(_)) => {
                unsigned!(|a, b| a.wrapping_mul(b))
            }
            Op::SNegate => unsigned!(|a| a.wrapping_neg()),
            Op::UDiv => unsigned!(|a, b| a.checked_div(b).unwrap_or(POISON)),
            Op::UMod => unsigned!(|a, b| a.checked_rem(b).unwrap_or(POISON)),
            Op::SDiv => signed!(|a, b| a.checked_div(b).unwrap_or(POISON as i64)),
            Op::SRem => signed!(|a, b| a.checked_rem(b).unwrap_or(POISON as i64)),
            Op::SMod => signed!(|a, b| match a.checked_rem(b) {
                Some(rest) if rest != 0 && (rest < 0) != (b < 0) => rest + b,
                rest => rest.unwrap_or(POISON as i64),
            }),
            Op::IAddCarry => self.wide(i, |a, b| u128::from(a) + u128::from(b)),
            Op::ISubBorrow => self.wide(i, move |a, b| {
                u128::from(a.wrapping_sub(b) & low_bits(width)) | u128::from(a < b) << bits
            }),
            Op::UMulExtended => self.wide(i, |a, b| u128::from(a) * u128::from(b)),
            Op::SMulExtended => self.wide(i, move |a, b| {
                (i128::from(signed(a, bits)) * i128::from(signed(b, bits))) as u128
            }),
            Op::ShiftLeftLogical => unsigned!(|a, b| if b < width { a << b } else { POISON }),
            Op::ShiftRightLogical => unsigned!(|a, b| if b < width { a >> b } else { POISON }),
            Op::ShiftRightArithmetic => {
                unsigned!(|a, b| if b < width { signed(a, bits) >> b } else { POISON as i64 })
            }
            Op::BitwiseAnd | Op::LogicalAnd => unsigned!(|a, b| a & b),
            Op::BitwiseOr | Op::LogicalOr => unsigned!(|a, b| a | b),
            Op::BitwiseXor => unsigned!(|a, b| a ^ b),
            Op::Not | Op::LogicalNot => unsigned!(|a| !a),
            Op::BitCount => unsigned!(|a| a.count_ones()),
            Op::BitReverse => unsigned!(|a| a.reverse_bits() >> (64 - bits)),
            Op::BitFieldUExtract | Op::BitFieldSExtract => self.extract_field(i, width),
            Op::BitFieldInsert => self.insert_field(i, width),
            Op::IEqual | Op::LogicalEqual => unsigned!(|a, b| a == b),
            Op::INotEqual | Op::LogicalNotEqual => unsigned!(|a, b| a != b),
            Op::ULessThan => unsigned!(|a, b| a < b),
            Op::ULessThanEqual => unsigned!(|a, b| a <= b),
            Op::UGreaterThan => unsigned!(|a, b| a > b),
            Op::UGreaterThanEqual => unsigned!(|a, b| a >= b),
            Op::SLessThan => signed!(|a, b| a < b),
            Op::SLessThanEqual => signed!(|a, b| a <= b),
            Op::SGreaterThan => signed!(|a, b| a > b),
            Op::SGreaterThanEqual => signed!(|a, b| a >= b),
            _ => self.float(i),
        }
    }

    /// Defines a structure of the low and the high half of `function`.
    fn wide(
        &mut self,
        i: &Instruction,
        function: impl Fn(u64, u64) -> u128 + Copy + Send + Sync + 'static,
    ) -> Result<()> {
        let (sources, mut half) = (self.sources(i, 2)?, self.result(i)?.span());
        half.rows /= 2;
        for (class, shift) in [(Some(Class::Vector), 0), (None, half.mask.count_ones())] {
            self.map_into(i, class, half, sources, move |a, b, _| {
                (function(a, b) >> shift) as u64
            })?;
            half.row += half.rows;
        }
        Ok(())
    }

    fn extract_field(&mut self, i: &Instruction, width: u64) -> Result<()> {
        let extends = i.place.op == Op::BitFieldSExtract;
        self.map(i, Class::Vector, 3, move |base, offset, count| match count {
            _ if offset.saturating_add(count) > width => POISON,
            0 => 0,
            _ if extends => signed(base >> offset, count as u32) as u64,
            _ => base >> offset & low_bits(count),
        })
    }

    fn insert_field(&mut self, i: &Instruction, width: u64) -> Result<()> {
        let ([base, insert, offset], count) = (self.sources(i, 3)?, self.operand(i, 3)?.span());
        let result = self.result(i)?.span();
        // A step takes three operands, so the result is built up from the bits that change.
        self.map_into(i, None, result, [base, insert, offset], |base, insert, offset| {
            base ^ insert.wrapping_shl(offset as u32)
        })?;
        self.map_into(i, None, result, [result, offset, count], |changes, offset, count| {
            changes & low_bits(count).wrapping_shl(offset as u32)
        })?;
        self.map_into(i, None, result, [result, base, base], |changes, base, _| base ^ changes)?;
        self.map_into(
            i,
            Some(Class::Vector),
            result,
            [result, offset, count],
            move |value, offset, count| {
                if offset.saturating_add(count) > width { POISON } else { value }
            },
        )
    }

    // The unordered comparisons are the negations of the ordered ones.
    #[allow(clippy::neg_cmp_op_on_partial_ord)]
    fn float(&mut self, i: &Instruction) -> Result<()> {
        match i.place.op {
            Op::FAdd => self.compute(i, 2, |a, b, _| a + b),
            Op::FSub => self.compute(i, 2, |a, b, _| a - b),
            Op::FMul | Op::VectorTimesScalar | Op::MatrixTimesScalar => {
                self.compute(i, 2, |a, b, _| a * b)
            }
            Op::FDiv => self.compute(i, 2, |a, b, _| a / b),
            Op::FRem => self.compute(i, 2, |a, b, _| a % b),
            Op::FMod => self.compute(i, 2, |a, b, _| match a % b {
                rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
                rest => rest.copysign(b),
            }),
            Op::FNegate => self.compute(i, 1, |a, _, _| -a),
            Op::FmaKHR => self.fused_multiply_add(i),
            Op::Dot => self.dot(i),
            Op::IsNan => self.compare(i, 1, |a, _| a.is_nan()),
            Op::IsInf => self.compare(i, 1, |a, _| a.is_infinite()),
            Op::FOrdEqual => self.compare(i, 2, |a, b| a == b),
            Op::FOrdNotEqual => self.compare(i, 2, |a, b| a.partial_cmp(&b).is_some() && a != b),
            Op::FOrdLessThan => self.compare(i, 2, |a, b| a < b),
            Op::FOrdLessThanEqual => self.compare(i, 2, |a, b| a <= b),
            Op::FOrdGreaterThan => self.compare(i, 2, |a, b| a > b),
            Op::FOrdGreaterThanEqual => self.compare(i, 2, |a, b| a >= b),
            Op::FUnordEqual => self.compare(i, 2, |a, b| a.partial_cmp(&b).is_none() || a == b),
            Op::FUnordNotEqual => self.compare(i, 2, |a, b| a != b),
            Op::FUnordLessThan => self.compare(i, 2, |a, b| !(a >= b)),
            Op::FUnordLessThanEqual => self.compare(i, 2, |a, b| !(a > b)),
            Op::FUnordGreaterThan => self.compare(i, 2, |a, b| !(a <= b)),
            Op::FUnordGreaterThanEqual => self.compare(i, 2, |a, b| !(a < b)),
            Op::ExtInst => self.extended(i),
            _ => fail("this instruction is not emulated"),
        }
    }

    /// The codec of the first operand, which must be of a type that has arithmetic.
    pub fn arithmetic_codec(&self, i: &Instruction) -> Result<Codec> {
        let number = self.operand(i, 0)?.ty.number;
        ensure!(matches!(number, Number::F32 | Number::F16), "{number:?} has no float arithmetic");
        number.codec()
    }

    /// Defines the result as `function` of the first `count` operands, rounded once.
    pub fn compute(
        &mut self,
        i: &Instruction,
        count: usize,
        function: impl Fn(f64, f64, f64) -> f64 + Send + Sync + 'static,
    ) -> Result<()> {
        let codec = self.arithmetic_codec(i)?;
        self.map(
            i,
            Class::Vector,
            count,
            #[inline(always)]
            move |a, b, c| {
                codec.encode(function(codec.decode(a), codec.decode(b), codec.decode(c)))
            },
        )
    }

    fn compare(
        &mut self,
        i: &Instruction,
        count: usize,
        function: impl Fn(f64, f64) -> bool + Send + Sync + 'static,
    ) -> Result<()> {
        let codec = self.arithmetic_codec(i)?;
        self.map(i, Class::Vector, count, move |a, b, _| {
            function(codec.decode(a), codec.decode(b)).into()
        })
    }

    pub fn fused_multiply_add(&mut self, i: &Instruction) -> Result<()> {
        if self.ty(i.ty)?.number == Number::F16 {
            // The f64 sum is exact wherever it is near a tie of f16.
            return self.compute(i, 3, |a, b, c| a * b + c);
        }
        let float = |bits: u64| f32::from_bits(bits as u32);
        self.map(i, Class::Vector, 3, move |a, b, c| {
            float(a).mul_add(float(b), float(c)).to_bits().into()
        })
    }

    fn dot(&mut self, i: &Instruction) -> Result<()> {
        let (codec, result) = (self.arithmetic_codec(i)?, self.result(i)?.row);
        let pairs = self.operand(i, 0)?.rows().zip(self.operand(i, 1)?.rows());
        self.emit(i, Class::Vector, move |context| {
            context.set(result, |lane| {
                let value = |row| codec.decode(context.row(row)[lane].get());
                codec.encode(pairs.clone().map(|(a, b)| value(a) * value(b)).sum())
            });
            Ok(())
        })
    }
}
