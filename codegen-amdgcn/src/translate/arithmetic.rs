//! Arithmetic, comparisons and conversions.
//!
//! The only fast-math flag is `contract`, in `fast`. Without it LLVM keeps every rounding, save the
//! one that [`Translator::narrow`] guards.

use super::{Operand, Result, Translator};
use crate::llvm::raw;
use inkwell::values::InstructionOpcode as Opcode;
use inkwell::{FloatPredicate, IntPredicate};
use tilekiln_ir::Numerics;
use tilekiln_ir::lane::{Binary, Compare, Conversion, Scalar, Type, Unary, Value};

/// 448, the largest E4M3 value, as an f16 and as an f32.
const E4M3_LIMIT_F16: u32 = 0x5f00;
const E4M3_LIMIT_F32: u32 = 448f32.to_bits();

impl<'c> Translator<'c, '_> {
    pub(super) fn unary(&self, unary: Unary, a: Operand<'c>) -> Result<Operand<'c>> {
        let intrinsic = match unary {
            Unary::Neg => {
                return Ok(match a {
                    Operand::VectorValue(pair) => self.builder.build_float_neg(pair, "")?.into(),
                    _ => self.builder.build_float_neg(a.into_float_value(), "")?.into(),
                });
            }
            Unary::Abs => "fabs",
            Unary::Floor => "floor",
            Unary::Round => "roundeven",
            Unary::Sqrt => "sqrt",
            Unary::ApproximateSqrt => "amdgcn.sqrt",
            Unary::ApproximateReciprocal => "amdgcn.rcp",
            Unary::ApproximateRsqrt => "amdgcn.rsq",
            Unary::ApproximateExp2 => "amdgcn.exp2",
            Unary::ApproximateLog2 => "amdgcn.log",
            // These become the hardware's instructions, after a change from radians to turns.
            Unary::ApproximateSin => "sin",
            Unary::ApproximateCos => "cos",
        };
        self.overloaded(intrinsic, &[a])
    }

    pub(super) fn binary(
        &self,
        binary: Binary,
        ty: Type,
        a: Operand<'c>,
        b: Operand<'c>,
    ) -> Result<Operand<'c>> {
        let is_float = matches!(ty.scalar(), Scalar::F16 | Scalar::F32);
        let plain = |opcode| self.apply(opcode, a, b);
        let intrinsic = |name| self.overloaded(name, &[a, b]);
        let fusible = |opcode| {
            let result = plain(opcode)?;
            if self.function.numerics == Numerics::Fast {
                raw::allow_contraction(result);
            }
            Ok(result)
        };
        match binary {
            Binary::Add if is_float => fusible(Opcode::FAdd),
            Binary::Sub if is_float => fusible(Opcode::FSub),
            Binary::Mul if is_float => fusible(Opcode::FMul),
            Binary::Div if is_float => plain(Opcode::FDiv),
            Binary::Min if is_float => intrinsic("minimumnum"),
            Binary::Max if is_float => intrinsic("maximumnum"),
            Binary::StrictAdd => plain(Opcode::FAdd),
            Binary::Add => plain(Opcode::Add),
            Binary::Sub => plain(Opcode::Sub),
            Binary::Mul => plain(Opcode::Mul),
            Binary::Div => plain(Opcode::UDiv),
            Binary::DivSigned => plain(Opcode::SDiv),
            Binary::Min => intrinsic("umin"),
            Binary::Max => intrinsic("umax"),
            Binary::MinSigned => intrinsic("smin"),
            Binary::MaxSigned => intrinsic("smax"),
            Binary::And => plain(Opcode::And),
            Binary::Or => plain(Opcode::Or),
            Binary::Xor => plain(Opcode::Xor),
            Binary::Shl => plain(Opcode::Shl),
            Binary::Shr => plain(Opcode::LShr),
            Binary::ShrSigned => plain(Opcode::AShr),
        }
    }

    pub(super) fn compare(
        &self,
        how: Compare,
        a: Operand<'c>,
        b: Operand<'c>,
    ) -> Result<Operand<'c>> {
        let (integer, float) = match how {
            Compare::Equal => (IntPredicate::EQ, FloatPredicate::OEQ),
            Compare::NotEqual => (IntPredicate::NE, FloatPredicate::UNE),
            Compare::Less => (IntPredicate::ULT, FloatPredicate::OLT),
            Compare::LessEqual => (IntPredicate::ULE, FloatPredicate::OLE),
            Compare::LessSigned => (IntPredicate::SLT, FloatPredicate::OLT),
            Compare::LessEqualSigned => (IntPredicate::SLE, FloatPredicate::OLE),
        };
        let holds = match a {
            Operand::FloatValue(a) => {
                self.builder.build_float_compare(float, a, b.into_float_value(), "")?
            }
            _ => self.builder.build_int_compare(
                integer,
                a.into_int_value(),
                b.into_int_value(),
                "",
            )?,
        };
        Ok(holds.into())
    }

    pub(super) fn convert(&self, how: Conversion, value: Value, to: Type) -> Result<Operand<'c>> {
        let (a, from, ty) = (self.get(value), self.function.ty(value), self.held_type(to));
        match how {
            Conversion::Float if to.scalar() == Scalar::F32 => self.cast(Opcode::FPExt, a, ty),
            Conversion::Float => self.narrow(a, to),
            Conversion::Resize if to.scalar() == Scalar::B32 => {
                self.cast(Opcode::ZExt, self.exact_bits(value)?, ty)
            }
            // A byte is already held in a word, so for it this does nothing.
            Conversion::Resize => self.cast(Opcode::Trunc, a, ty),
            Conversion::FromUnsigned => self.cast(Opcode::UIToFP, a, ty),
            Conversion::FromSigned => self.cast(Opcode::SIToFP, a, ty),
            Conversion::ToUnsigned => self.call("fptoui.sat.i32.f32", ty, &[a]),
            Conversion::ToSigned => self.call("fptosi.sat.i32.f32", ty, &[a]),
            Conversion::ToE4m3 => self.to_e4m3(a, from),
            Conversion::FromE4m3 => {
                let pair = self.held_type(Type::Vector(Scalar::F32, 2));
                let pair = self.call("amdgcn.cvt.pk.f32.fp8", pair, &[a, self.truth(false)])?;
                // Every E4M3 value is an f16, so the direction of this rounding does not matter.
                self.call("amdgcn.cvt.pkrtz", ty, &[self.extract(pair, 0)?, self.extract(pair, 1)?])
            }
        }
    }

    /// F32 to F16. LLVM merges this with a product before it into `v_fma_mixlo_f16`, whatever the
    /// flags, and that instruction need not round to f32 first.
    fn narrow(&self, mut a: Operand<'c>, to: Type) -> Result<Operand<'c>> {
        if self.function.numerics == Numerics::Exact {
            a = self.overloaded("arithmetic.fence", &[a])?;
        }
        self.cast(Opcode::FPTrunc, a, self.held_type(to))
    }

    /// `v_cvt_pk_fp8_f32` gives NaN on overflow, so the input is clamped first, by the minimum and
    /// maximum that keep NaN. Halves are clamped two at a time, before they are widened.
    fn to_e4m3(&self, a: Operand<'c>, from: Type) -> Result<Operand<'c>> {
        let is_half = from.scalar() == Scalar::F16;
        let (limit, sign) =
            if is_half { (E4M3_LIMIT_F16, 1 << 15) } else { (E4M3_LIMIT_F32, 1 << 31) };
        let a = self.overloaded("maximum", &[a, self.constant(from, limit | sign)?])?;
        let a = self.overloaded("minimum", &[a, self.constant(from, limit)?])?;
        let wide =
            |index| self.cast(Opcode::FPExt, self.extract(a, index)?, self.context.f32_type());
        let word = self.context.i32_type();
        (0..from.components() / 2).try_fold(word.get_poison().into(), |codes, pair| {
            let arguments = [wide(2 * pair)?, wide(2 * pair + 1)?, codes, self.truth(pair == 1)];
            self.call("amdgcn.cvt.pk.fp8.f32", word, &arguments)
        })
    }
}
