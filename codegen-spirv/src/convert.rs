//! Conversions, made so that no driver folds one into another.

use crate::types::{Kind, Native};
use crate::values::Register;
use crate::writer::ids;
use crate::{Result, Selector};
use rspirv::spirv::{Decoration, GlslStd450Op as Glsl, Op, Word};
use tilekiln_ir::lane::{Conversion, Scalar, Value};

impl Selector<'_> {
    pub fn convert(&mut self, conversion: Conversion, result: Value, a: Value) -> Result {
        let (op, signed) = match conversion {
            Conversion::FiniteToE4m3 => {
                self.finite_to_e4m3(result, a);
                return Ok(());
            }
            Conversion::Float
            | Conversion::ToE4m3
            | Conversion::InRangeToE4m3
            | Conversion::FromE4m3 => {
                self.convert_float(result, a, conversion != Conversion::InRangeToE4m3);
                return Ok(());
            }
            Conversion::RoughHalves => {
                let (pair, ty) =
                    (self.read(a, Native(Kind::F32, 2)), self.out.ty(Kind::U32.into()));
                let word = self.out.extended(Glsl::PackHalf2x16, ty, &[pair]);
                self.define(result, Kind::U32.into(), &[word]);
                return Ok(());
            }
            Conversion::FromUnsigned => (Op::ConvertUToF, false),
            Conversion::FromSigned => (Op::ConvertSToF, true),
            Conversion::ToUnsigned => (Op::ConvertFToU, false),
            Conversion::ToSigned => (Op::ConvertFToS, true),
            Conversion::Resize | Conversion::ToBf16 => return self.unsupported(conversion, a),
        };
        let (native, a) = (self.native(result), self.operand(a));
        let id = if native.0 == Kind::F32 {
            let ty = self.out.ty(native);
            let id = self.out.compute(op, ty, ids(&[a]));
            self.out.decorate(id, Decoration::NoContraction);
            id
        } else {
            self.saturate(op, signed, a)
        };
        self.define(result, native, &[id]);
        Ok(())
    }

    /// Converts an f32 to an integer. SPIR-V leaves the result undefined outside the range.
    fn saturate(&mut self, op: Op, signed: bool, a: Word) -> Word {
        let (least, most) =
            if signed { (i32::MIN as f32, i32::MAX as u32) } else { (0.0, u32::MAX) };
        // The greatest integer rounds up, to the first float that is too large.
        let beyond = most as f32;
        let [least, greatest, beyond] = [least, beyond.next_down(), beyond]
            .map(|bound| self.out.constant(Kind::F32, bound.to_bits()));
        let (single, most) = (self.out.ty(Kind::F32.into()), self.out.number(most));
        let clamped = self.out.extended(Glsl::NMax, single, &[a, least]);
        let clamped = self.out.extended(Glsl::NMin, single, &[clamped, greatest]);
        let whole = self.out.scalar(op, Kind::U32, &[clamped]);
        let too_large = self.out.scalar(Op::FOrdGreaterThanEqual, Kind::Bool, &[a, beyond]);
        let whole = self.out.scalar(Op::Select, Kind::U32, &[too_large, most, whole]);
        if !signed {
            return whole;
        }
        let (is_nan, zero) = (self.out.scalar(Op::IsNan, Kind::Bool, &[a]), self.out.number(0));
        self.out.scalar(Op::Select, Kind::U32, &[is_nan, zero, whole])
    }

    fn convert_float(&mut self, result: Value, a: Value, may_overflow: bool) {
        if self.is_emulated(a) {
            let floats = self.widened(a);
            return self.define(result, Kind::F32.into(), &floats);
        } else if self.is_emulated(result) {
            let bytes = self.values.of(a);
            let round = |bytes: &[_]| {
                let float = self.gather(bytes, Kind::F32.into());
                self.round_to_half(float)
            };
            let floats: Vec<_> = bytes.chunks(4).map(round).collect();
            return self.define_halves(result, &floats);
        }
        let [from, to] = [a, result].map(|value| {
            let ty = self.function.ty(value);
            Native(
                if ty.scalar() == Scalar::B8 { Kind::E4m3 } else { ty.scalar().into() },
                ty.components(),
            )
        });
        let (a, ty) = (self.read(a, from), self.out.ty(to));
        let mut converted = Register(self.change_format(a, ty), to);
        if to.0 == Kind::E4m3 && may_overflow {
            self.out.decorate(converted.0, Decoration::SaturatedToLargestFloat8NormalConversionEXT);
        }
        if (from.0, to.0) == (Kind::F32, Kind::F16) && self.widened.contains(&result) {
            converted = self.hide(converted);
        }
        self.define(result, converted.1, &[converted.0]);
    }

    /// RADV knows a saturating conversion of an f32 whose infinities were made NaN for what the hardware
    /// does by itself, and clamps nothing.
    fn finite_to_e4m3(&mut self, result: Value, a: Value) {
        let ty = self.function.ty(a);
        let (from, wide) =
            (Native(ty.scalar().into(), ty.components()), Native(Kind::F32, ty.components()));
        let [wide_type, truths, codes] =
            [Kind::F32, Kind::Bool, Kind::E4m3].map(|kind| self.out.ty(Native(kind, wide.1)));
        let mut floats = self.read(a, from);
        if from != wide {
            floats = self.change_format(floats, wide_type);
        }
        let nan = self.out.constant(Kind::F32, f32::NAN.to_bits());
        let nans = self.out.plain(
            Op::ConstantComposite,
            Some(wide_type),
            ids(&vec![nan; wide.1 as usize]),
        );
        let is_infinite = self.out.compute(Op::IsInf, truths, ids(&[floats]));
        let finite = self.out.compute(Op::Select, wide_type, ids(&[is_infinite, nans, floats]));
        let converted = self.change_format(finite, codes);
        self.out.decorate(converted, Decoration::SaturatedToLargestFloat8NormalConversionEXT);
        self.define(result, Native(Kind::E4m3, wide.1), &[converted]);
    }

    /// Converts floats to the type `ty`: a scalar, a vector or a matrix.
    pub fn change_format(&mut self, a: Word, ty: Word) -> Word {
        let id = self.out.compute(Op::FConvert, ty, ids(&[a]));
        // Mesa drops a narrowing and a widening that follow one another, unless both have this.
        self.out.decorate(id, Decoration::NoContraction);
        id
    }

    /// The same bits, as the result of an integer operation that a driver cannot see through.
    pub fn hide(&mut self, floats: Register) -> Register {
        let kind = Kind::unsigned(floats.1.bytes());
        let (bits, mut zero) = (self.cast(floats, kind.into()), self.opaque_zero());
        if kind != Kind::U32 {
            zero = self.out.scalar(Op::UConvert, kind, &[zero]);
        }
        Register(self.out.scalar(Op::BitwiseXor, kind, &[bits, zero]), kind.into())
    }

    /// A zero that is alike in all lanes: no square leaves 2 when divided by 3. Compilers follow
    /// known bits and ranges, and neither shows that.
    fn opaque_zero(&mut self) -> Word {
        let any = self.workgroup(0);
        let small = self.out.unless_zero(Op::BitwiseAnd, any, 0xff);
        let square = self.out.scalar(Op::IMul, Kind::U32, &[small, small]);
        let remainder = self.out.unless_zero(Op::UMod, square, 3);
        self.out.unless_zero(Op::ShiftRightLogical, remainder, 1)
    }
}
