//! Arithmetic, comparisons and conversions.
//!
//! No instruction has a fast-math flag, so LLVM keeps every rounding, save the one that
//! [`Translator::narrow`] guards.

use super::{Operand, Result, Translator};
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::types::{BasicType, BasicTypeEnum};
use inkwell::values::InstructionOpcode as Opcode;
use inkwell::{FloatPredicate, IntPredicate};
use tilekiln_ir::lane::{Binary, Compare, Conversion, Op, Scalar, Type, Unary, Value};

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
        match binary {
            Binary::Add if is_float => plain(Opcode::FAdd),
            Binary::Sub if is_float => plain(Opcode::FSub),
            Binary::Mul if is_float => plain(Opcode::FMul),
            Binary::Div if is_float => plain(Opcode::FDiv),
            Binary::Min if is_float => intrinsic("minimumnum"),
            Binary::Max if is_float => intrinsic("maximumnum"),
            Binary::Add => plain(Opcode::Add),
            Binary::Sub => plain(Opcode::Sub),
            Binary::Mul => plain(Opcode::Mul),
            Binary::MulHigh => {
                let wide = self.context.i64_type();
                let product = self.apply(
                    Opcode::Mul,
                    self.cast(Opcode::ZExt, a, wide)?,
                    self.cast(Opcode::ZExt, b, wide)?,
                )?;
                let high = self.apply(Opcode::LShr, product, wide.const_int(32, false).into())?;
                self.cast(Opcode::Trunc, high, a.get_type())
            }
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

    /// The sum and the limits, if the lesser of `above` and `high` is a matrix step's result between two
    /// constants. LLVM would first quiet it, though it cannot be a signalling NaN.
    pub(super) fn clamped_sum(&self, above: Value, high: Value) -> Option<[Value; 3]> {
        let &Op::Binary(Binary::Max, sum, low) = self.definitions[above.index()]? else {
            return None;
        };
        let [least, most] = [low, high].map(|it| match self.definitions[it.index()] {
            Some(&Op::Constant(bits)) => f32::from_bits(bits),
            _ => f32::NAN,
        });
        let is_sum = matches!(self.definitions[self.origin(sum, 0).0.index()], Some(Op::Mma(..)));
        (self.function.ty(sum) == Scalar::F32.into() && is_sum && least < most)
            .then_some([sum, low, high])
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
            Conversion::Float if to.scalar() == Scalar::F32 => match self.widen_e4m3(value)? {
                Some(wide) => self.assemble(ty, &wide),
                None => self.cast(Opcode::FPExt, a, ty),
            },
            Conversion::Float => self.narrow(value, to),
            Conversion::Resize if to.scalar() == Scalar::B32 => {
                self.cast(Opcode::ZExt, self.exact_bits(value)?, ty)
            }
            // A byte is already held in a word, so for it this does nothing.
            Conversion::Resize => self.cast(Opcode::Trunc, a, ty),
            Conversion::FromUnsigned => self.cast(Opcode::UIToFP, a, ty),
            Conversion::FromSigned => self.cast(Opcode::SIToFP, a, ty),
            Conversion::ToUnsigned => self.call("fptoui.sat.i32.f32", ty, &[a]),
            Conversion::ToSigned => self.call("fptosi.sat.i32.f32", ty, &[a]),
            Conversion::ToBf16 => {
                let pair = self.cast(Opcode::FPTrunc, a, self.context.bf16_type().vec_type(2))?;
                self.cast(Opcode::BitCast, pair, ty)
            }
            Conversion::RoughHalves => {
                self.call("amdgcn.cvt.pkrtz", ty, &[self.extract(a, 0)?, self.extract(a, 1)?])
            }
            Conversion::ToE4m3 => self.encode_e4m3(self.saturate_to_e4m3(a, from)?, from),
            Conversion::InRangeToE4m3 | Conversion::FiniteToE4m3 => self.encode_e4m3(a, from),
            Conversion::FromE4m3 => self.decode_e4m3(value),
        }
    }

    /// F32 to F16. LLVM merges this with a product before it into `v_fma_mixlo_f16`, whatever the
    /// flags, and that instruction need not round to f32 first.
    fn narrow(&self, value: Value, to: Type) -> Result<Operand<'c>> {
        let component = |index: u8| {
            let wide = self.extract(self.get(value), index.into())?;
            let source = self.definitions[self.origin(value, index).0.index()];
            let is_no_product =
                matches!(source, Some(Op::Mma(..) | Op::Load(..) | Op::Constant(_)));
            let is_safe = is_no_product || self.function.fuses_narrowing;
            let wide = if is_safe { wide } else { self.opaque(wide)? };
            self.cast(Opcode::FPTrunc, wide, self.context.f16_type())
        };
        let halves: Result<Vec<_>> = (0..to.components() as u8).map(component).collect();
        self.assemble(self.held_type(to), &halves?)
    }

    /// An F32 or B32 that LLVM knows nothing of, at the cost of no instruction. `llvm.arithmetic.fence`
    /// would do, but fails to compile where the value is alike in all lanes.
    pub(super) fn opaque(&self, value: Operand<'c>) -> Result<Operand<'c>> {
        self.instruction("", "=v,0", value.get_type(), &[value])
    }

    /// Inline assembly whose only effect is its result.
    pub(super) fn instruction(
        &self,
        text: &str,
        registers: &str,
        result: BasicTypeEnum<'c>,
        operands: &[Operand<'c>],
    ) -> Result<Operand<'c>> {
        let types: Vec<_> = operands.iter().map(|operand| operand.get_type().into()).collect();
        let operands: Vec<_> = operands.iter().map(|&operand| operand.into()).collect();
        let (ty, text, registers) = (result.fn_type(&types, false), text.into(), registers.into());
        let code = self.context.create_inline_asm(ty, text, registers, false, false, None, false);
        let call = self.builder.build_indirect_call(ty, code, &operands, "")?;
        // A `memory` of 0 means none.
        for name in ["memory", "nounwind", "willreturn"] {
            let kind = Attribute::get_named_enum_kind_id(name);
            call.add_attribute(AttributeLoc::Function, self.context.create_enum_attribute(kind, 0));
        }
        Ok(call.try_as_basic_value().basic().ok_or("inline assembly has no result")?)
    }
}
