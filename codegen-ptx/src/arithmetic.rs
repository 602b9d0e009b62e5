//! Arithmetic, comparisons and conversions.
//!
//! `ptxas` fuses a product with a sum unless one of them names its rounding, so `.rn` is what
//! keeps them apart (PTX ISA, "Floating Point Instructions: add").

use crate::registers::{Byte, Register, Source, Width};
use crate::statement::Operand;
use crate::{Result, Selector};
use tilekiln_ir::lane::{Binary, Compare, Conversion, Scalar, Type, Unary, Value};

/// The first architecture with `min` and `max` of f16, and with `cvt` to a pair of f16.
const AMPERE: u32 = 80;

/// The register of an operand or result of arithmetic.
fn width(ty: Type) -> Width {
    if ty.scalar() == Scalar::Bool { Width::Predicate } else { Width::holding(ty) }
}

fn float_name(ty: Type) -> Option<&'static str> {
    match ty {
        Type::Vector(Scalar::F32, 1) => Some("f32"),
        Type::Vector(Scalar::F16, 1) => Some("f16"),
        Type::Vector(Scalar::F16, 2) => Some("f16x2"),
        _ => None,
    }
}

impl Selector<'_> {
    /// One instruction whose operands and result each fit a register.
    fn compute(&mut self, opcode: &str, result: Value, operands: &[Value]) {
        let operands: Vec<_> = (operands.iter())
            .map(|&value| match self.function.ty(value) {
                Type::Vector(Scalar::F32, 1) => self.single(&self.values.of(value)),
                Type::Vector(Scalar::B32, 1) => self.operand(value, Width::Word).into(),
                // Instructions on f16 take no immediates; `ptxas` folds the move.
                ty => self.held(value, width(ty)).into(),
            })
            .collect();
        let to = self.result(result, width(self.function.ty(result)));
        self.put(opcode, to, operands);
    }

    /// An f32 operand.
    pub fn single(&mut self, bytes: &[Byte]) -> Operand {
        match self.gather(bytes, Width::Word) {
            Source::Immediate(bits) => Operand::Single(bits),
            Source::Register(register) => register.into(),
        }
    }

    pub fn unary(&mut self, unary: Unary, result: Value, a: Value) -> Result {
        let Some(ty) = float_name(self.function.ty(a)) else { return self.unsupported(unary, a) };
        // Without `.ftz`, an approximation takes three more instructions to scale subnormals.
        let opcode = match unary {
            Unary::Neg => "neg",
            Unary::Abs => "abs",
            Unary::Floor => "cvt.rmi.f32",
            Unary::Round => "cvt.rni.f32",
            Unary::Sqrt => "sqrt.rn",
            Unary::ApproximateSqrt => "sqrt.approx.ftz",
            Unary::ApproximateReciprocal => "rcp.approx.ftz",
            Unary::ApproximateRsqrt => "rsqrt.approx.ftz",
            Unary::ApproximateExp2 => "ex2.approx.ftz",
            Unary::ApproximateLog2 => "lg2.approx.ftz",
            Unary::ApproximateSin => "sin.approx.ftz",
            Unary::ApproximateCos => "cos.approx.ftz",
        };
        if unary == Unary::Abs && ty != "f32" {
            self.require((6, 5));
        }
        self.compute(&format!("{opcode}.{ty}"), result, &[a]);
        Ok(())
    }

    pub fn binary(&mut self, binary: Binary, result: Value, a: Value, b: Value) -> Result {
        let ty = self.function.ty(a);
        if let Some(name) = float_name(ty) {
            return self.float_binary(binary, name, result, [a, b]);
        }
        if let (Binary::Div | Binary::DivSigned, Some(divisor @ 2..)) =
            (binary, self.values.number(b))
        {
            self.divide_by_constant(result, a, divisor, binary == Binary::DivSigned);
            return Ok(());
        }
        let bits = width(ty).ty();
        let (opcode, name) = match binary {
            Binary::Add => ("add", "s32"),
            Binary::Sub => ("sub", "s32"),
            Binary::Mul => ("mul.lo", "s32"),
            Binary::MulHigh => ("mul.hi", "u32"),
            Binary::Div => ("div", "u32"),
            Binary::DivSigned => ("div", "s32"),
            Binary::Min => ("min", "u32"),
            Binary::Max => ("max", "u32"),
            Binary::MinSigned => ("min", "s32"),
            Binary::MaxSigned => ("max", "s32"),
            Binary::And => ("and", bits),
            Binary::Or => ("or", bits),
            Binary::Xor => ("xor", bits),
            Binary::Shl => ("shl", "b32"),
            Binary::Shr => ("shr", "u32"),
            Binary::ShrSigned => ("shr", "s32"),
        };
        self.compute(&format!("{opcode}.{name}"), result, &[a, b]);
        Ok(())
    }

    fn float_binary(&mut self, binary: Binary, ty: &str, result: Value, of: [Value; 2]) -> Result {
        let (opcode, rounding) = match binary {
            Binary::Add => ("add", ".rn"),
            Binary::Sub => ("sub", ".rn"),
            Binary::Mul => ("mul", ".rn"),
            Binary::Div => ("div", ".rn"),
            Binary::Min => ("min", ""),
            Binary::Max => ("max", ""),
            Binary::MulHigh
            | Binary::DivSigned
            | Binary::MinSigned
            | Binary::MaxSigned
            | Binary::And
            | Binary::Or
            | Binary::Xor
            | Binary::Shl
            | Binary::Shr
            | Binary::ShrSigned => return self.unsupported(binary, result),
        };
        if matches!(binary, Binary::Min | Binary::Max) && ty != "f32" && self.architecture < AMPERE
        {
            self.by_way_of_f32(opcode, result, of);
        } else {
            self.compute(&format!("{opcode}{rounding}.{ty}"), result, &of);
        }
        Ok(())
    }

    fn by_way_of_f32(&mut self, opcode: &str, result: Value, operands: [Value; 2]) {
        let [a, b] = operands.map(|value| self.widen(value));
        let mut bytes = Vec::new();
        for (a, b) in a.into_iter().zip(b) {
            let to = self.register(Width::Word);
            self.put(format!("{opcode}.f32"), to, [a.into(), b.into()]);
            bytes.extend(Byte::all_of(to, 4));
        }
        self.narrow(result, &bytes);
    }

    pub fn fma(&mut self, result: Value, operands: [Value; 3]) -> Result {
        let Some(ty) = float_name(self.function.ty(result)) else {
            return self.unsupported("fma", result);
        };
        self.compute(&format!("fma.rn.{ty}"), result, &operands);
        Ok(())
    }

    pub fn compare(&mut self, compare: Compare, result: Value, a: Value, b: Value) {
        let float = float_name(self.function.ty(a));
        let ty = float.unwrap_or("u32");
        let (relation, ty) = match compare {
            Compare::Equal => ("eq", ty),
            Compare::NotEqual => (if float.is_some() { "neu" } else { "ne" }, ty),
            Compare::Less => ("lt", ty),
            Compare::LessEqual => ("le", ty),
            Compare::LessSigned => ("lt", "s32"),
            Compare::LessEqualSigned => ("le", "s32"),
        };
        self.compute(&format!("setp.{relation}.{ty}"), result, &[a, b]);
    }

    pub fn select(&mut self, result: Value, condition: Value, choices: [Value; 2]) {
        let width = Width::holding(self.function.ty(result));
        let [a, b] = choices.map(|value| self.operand(value, width));
        let (condition, to) = (self.held(condition, Width::Predicate), self.result(result, width));
        self.put(format!("selp.{}", width.ty()), to, [a.into(), b.into(), condition.into()]);
    }

    pub fn convert(&mut self, conversion: Conversion, result: Value, a: Value) -> Result {
        let from_f32 = self.function.ty(a).scalar() == Scalar::F32;
        match conversion {
            Conversion::Float if from_f32 => self.narrow(result, &self.values.of(a)),
            Conversion::Float => {
                let singles = self.widen(a);
                self.define(result, &singles);
            }
            Conversion::ToBf16 => self.pack("cvt.rn.bf16x2.f32", result, &self.values.of(a)),
            Conversion::FromUnsigned => self.compute("cvt.rn.f32.u32", result, &[a]),
            Conversion::FromSigned => self.compute("cvt.rn.f32.s32", result, &[a]),
            // These saturate, and give 0 for NaN (PTX ISA, "cvt").
            Conversion::ToUnsigned => self.compute("cvt.rzi.u32.f32", result, &[a]),
            Conversion::ToSigned => self.compute("cvt.rzi.s32.f32", result, &[a]),
            Conversion::ToE4m3 | Conversion::InRangeToE4m3 | Conversion::FiniteToE4m3
                if from_f32 =>
            {
                self.require_e4m3();
                self.pack("cvt.rn.satfinite.e4m3x2.f32", result, &self.values.of(a));
            }
            Conversion::ToE4m3 | Conversion::InRangeToE4m3 | Conversion::FiniteToE4m3 => {
                self.require_e4m3();
                self.compute("cvt.rn.satfinite.e4m3x2.f16x2", result, &[a]);
            }
            Conversion::FromE4m3 => {
                self.require_e4m3();
                self.compute("cvt.rn.f16x2.e4m3x2", result, &[a]);
            }
            Conversion::Resize | Conversion::RoughHalves => return self.unsupported(conversion, a),
        }
        Ok(())
    }

    /// The conversions came with sm_90, and reached sm_89 later (PTX ISA, "cvt").
    fn require_e4m3(&mut self) {
        self.require(if self.architecture < 90 { (8, 1) } else { (7, 8) });
    }

    /// Each component of an f16 vector as an f32.
    fn widen(&mut self, value: Value) -> Vec<Register> {
        let halves = self.all_held(value, Width::Half);
        let widen = |half: Register| {
            let to = self.register(Width::Word);
            self.put("cvt.f32.f16", to, [half.into()]);
            to
        };
        halves.into_iter().map(widen).collect()
    }

    /// Defines `result` as the f16 nearest to one or two f32.
    fn narrow(&mut self, result: Value, singles: &[Byte]) {
        if singles.len() == 8 && self.architecture >= AMPERE {
            return self.pack("cvt.rn.f16x2.f32", result, singles);
        }
        let halves = self.registers(Width::Half, self.function.ty(result));
        for (&to, single) in halves.iter().zip(singles.chunks(4)) {
            let single = self.single(single);
            self.put("cvt.rn.f16.f32", to, [single]);
        }
        self.define(result, &halves);
    }

    /// Converts two f32 to a pair. The instruction takes the upper one first.
    fn pack(&mut self, opcode: &str, result: Value, singles: &[Byte]) {
        let (low, high) = singles.split_at(4);
        let (low, high) = (self.single(low), self.single(high));
        let to = self.result(result, Width::holding(self.function.ty(result)));
        self.put(opcode, to, [high, low]);
    }
}
