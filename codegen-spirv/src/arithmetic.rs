//! Arithmetic and comparisons.
//!
//! A driver may fuse, reassociate or cancel any floating-point operation without `NoContraction`,
//! so all have it: lowering has stated what fuses.

use crate::types::{Kind, Native};
use crate::values::Register;
use crate::writer::ids;
use crate::{Result, Selector};
use rspirv::spirv::{Decoration, GlslStd450Op as Glsl, Op, Word};
use tilekiln_ir::lane::{Binary, Compare, Unary, Value};

/// An instruction of the core or of the extended set.
#[derive(Clone, Copy)]
enum Code {
    Core(Op),
    Extended(Glsl),
}
use Code::{Core, Extended};

fn is_float(native: Native) -> bool {
    matches!(native.0, Kind::F16 | Kind::F32)
}

fn float_code(binary: Binary) -> Option<Code> {
    Some(match binary {
        Binary::Add => Core(Op::FAdd),
        Binary::Sub => Core(Op::FSub),
        Binary::Mul => Core(Op::FMul),
        Binary::Div => Core(Op::FDiv),
        Binary::Min => Extended(Glsl::NMin),
        Binary::Max => Extended(Glsl::NMax),
        Binary::MulHigh
        | Binary::DivSigned
        | Binary::MinSigned
        | Binary::MaxSigned
        | Binary::And
        | Binary::Or
        | Binary::Xor
        | Binary::Shl
        | Binary::Shr
        | Binary::ShrSigned => return None,
    })
}

fn integer_code(binary: Binary, is_truth: bool) -> Option<Code> {
    Some(match binary {
        Binary::Add => Core(Op::IAdd),
        Binary::Sub => Core(Op::ISub),
        Binary::Mul => Core(Op::IMul),
        Binary::MulHigh => return None,
        Binary::Div => Core(Op::UDiv),
        Binary::DivSigned => Core(Op::SDiv),
        Binary::Min => Extended(Glsl::UMin),
        Binary::Max => Extended(Glsl::UMax),
        Binary::MinSigned => Extended(Glsl::SMin),
        Binary::MaxSigned => Extended(Glsl::SMax),
        Binary::And => Core(if is_truth { Op::LogicalAnd } else { Op::BitwiseAnd }),
        Binary::Or => Core(if is_truth { Op::LogicalOr } else { Op::BitwiseOr }),
        Binary::Xor => Core(if is_truth { Op::LogicalNotEqual } else { Op::BitwiseXor }),
        Binary::Shl => Core(Op::ShiftLeftLogical),
        Binary::Shr => Core(Op::ShiftRightLogical),
        Binary::ShrSigned => Core(Op::ShiftRightArithmetic),
    })
}

impl Selector<'_> {
    /// One instruction, which a driver may not merge with another.
    fn strict(&mut self, code: Code, native: Native, operands: &[Word]) -> Word {
        let ty = self.out.ty(native);
        let id = match code {
            Core(op) => self.out.compute(op, ty, ids(operands)),
            Extended(function) => self.out.extended(function, ty, operands),
        };
        if is_float(native) {
            self.out.decorate(id, Decoration::NoContraction);
        }
        id
    }

    /// Defines `result` by one instruction.
    fn apply(&mut self, code: Code, result: Value, operands: &[Word]) {
        let native = self.native(result);
        let id = self.strict(code, native, operands);
        self.define(result, native, &[id]);
    }

    /// The product of two f32.
    pub fn multiply(&mut self, a: Word, b: Word) -> Word {
        self.strict(Core(Op::FMul), Kind::F32.into(), &[a, b])
    }

    /// Defines halves by `compute` on the f32 of each of their components.
    fn emulate<const N: usize>(
        &mut self,
        result: Value,
        operands: [Value; N],
        compute: impl Fn(&mut Self, [Word; N]) -> Word,
    ) {
        let operands = operands.map(|value| self.widened(value));
        let component = |at| compute(self, operands.each_ref().map(|floats| floats[at]));
        let floats: Vec<_> = (0..operands[0].len()).map(component).collect();
        self.define_halves(result, &floats);
    }

    pub fn unary(&mut self, unary: Unary, result: Value, a: Value) {
        let mut operands = Vec::new();
        let code = match unary {
            Unary::Neg => Core(Op::FNegate),
            Unary::Abs => Extended(Glsl::FAbs),
            Unary::Floor => Extended(Glsl::Floor),
            Unary::Round => Extended(Glsl::RoundEven),
            Unary::Sqrt | Unary::ApproximateSqrt => Extended(Glsl::Sqrt),
            Unary::ApproximateReciprocal => {
                operands.push(self.out.constant(Kind::F32, 1f32.to_bits()));
                Core(Op::FDiv)
            }
            Unary::ApproximateRsqrt => Extended(Glsl::InverseSqrt),
            Unary::ApproximateExp2 => Extended(Glsl::Exp2),
            Unary::ApproximateLog2 => Extended(Glsl::Log2),
            Unary::ApproximateSin => Extended(Glsl::Sin),
            Unary::ApproximateCos => Extended(Glsl::Cos),
        };
        if self.is_emulated(result) {
            // Halves are only negated, or lose their sign.
            return self.emulate(result, [a], |this, a| this.strict(code, Kind::F32.into(), &a));
        }
        operands.push(self.operand(a));
        self.apply(code, result, &operands);
    }

    pub fn binary(&mut self, binary: Binary, result: Value, operands: [Value; 2]) -> Result {
        let native = self.native(result);
        if binary == Binary::MulHigh {
            let [a, b] = operands.map(|value| {
                let word = self.operand(value);
                self.out.scalar(Op::UConvert, Kind::U64, &[word])
            });
            let (product, width) =
                (self.out.scalar(Op::IMul, Kind::U64, &[a, b]), self.out.number(32));
            let high = self.out.scalar(Op::ShiftRightLogical, Kind::U64, &[product, width]);
            self.apply(Core(Op::UConvert), result, &[high]);
            return Ok(());
        }
        let code = if is_float(native) || self.is_emulated(result) {
            float_code(binary)
        } else {
            integer_code(binary, native.0 == Kind::Bool)
        };
        let Some(code) = code else { return self.unsupported(binary, result) };
        if self.is_emulated(result) {
            let round: fn(&mut Self, Word) -> Word = match binary {
                Binary::Min | Binary::Max => |_, exact| exact,
                Binary::Mul if self.only_scales_up(operands[1]) => Self::overflow_to_half,
                _ => Self::round_to_half,
            };
            self.emulate(result, operands, |this, floats| {
                let wide = this.strict(code, Kind::F32.into(), &floats);
                round(this, wide)
            });
            return Ok(());
        }
        let mut operands = operands.map(|value| self.operand(value));
        if binary == Binary::Div && is_float(native) {
            // Given a zero that it can foresee, lavapipe takes 0 / x for 0 and x / 0 for undefined.
            // No other SPIR-V target has `ieee_division`, so none pays for this.
            operands = operands.map(|id| {
                let hidden = self.hide(Register(id, native));
                self.cast(hidden, native)
            });
        }
        self.apply(code, result, &operands);
        Ok(())
    }

    pub fn fma(&mut self, result: Value, operands: [Value; 3]) {
        if self.is_emulated(result) {
            return self.emulate(result, operands, |this, [a, b, c]| {
                let product = this.multiply(a, b);
                let product = this.round_to_half(product);
                let sum = this.strict(Core(Op::FAdd), Kind::F32.into(), &[product, c]);
                this.round_to_half(sum)
            });
        }
        let operands = operands.map(|value| self.operand(value));
        self.apply(Extended(Glsl::Fma), result, &operands);
    }

    pub fn compare(&mut self, compare: Compare, result: Value, operands: [Value; 2]) {
        let (float, integer) = match compare {
            Compare::Equal => (Op::FOrdEqual, Op::IEqual),
            Compare::NotEqual => (Op::FUnordNotEqual, Op::INotEqual),
            Compare::Less => (Op::FOrdLessThan, Op::ULessThan),
            Compare::LessEqual => (Op::FOrdLessThanEqual, Op::ULessThanEqual),
            Compare::LessSigned => (Op::FOrdLessThan, Op::SLessThan),
            Compare::LessEqualSigned => (Op::FOrdLessThanEqual, Op::SLessThanEqual),
        };
        if self.is_emulated(operands[0]) {
            let operands = operands.map(|value| self.widened(value)[0]);
            return self.apply(Core(float), result, &operands);
        }
        let op = if is_float(self.native(operands[0])) { float } else { integer };
        let operands = operands.map(|value| self.operand(value));
        self.apply(Core(op), result, &operands);
    }

    pub fn select(&mut self, result: Value, operands: [Value; 3]) {
        let (native, operands) = (self.native(result), operands.map(|value| self.operand(value)));
        let ty = self.out.ty(native);
        let id = self.out.compute(Op::Select, ty, ids(&operands));
        self.define(result, native, &[id]);
    }
}
