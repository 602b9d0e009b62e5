//! RDNA4's and CDNA4's conversions between E4M3 and f32, on which those of f16 are built.

use super::{Operand, Result, Translator};
use inkwell::values::InstructionOpcode as Opcode;
use tilekiln_ir::lane::{Conversion, Op, Scalar, Type, Value};

/// 448, the largest E4M3 value, as an f16 and as an f32.
const E4M3_LIMIT_F16: u32 = 0x5f00;
const E4M3_LIMIT_F32: u32 = 448f32.to_bits();

impl<'c> Translator<'c, '_> {
    /// The vector and component that a component is a copy of.
    pub(super) fn origin(&self, value: Value, component: u8) -> (Value, u8) {
        let mut origin = (value, component);
        while let Some(Op::Compose(parts)) = self.definitions[origin.0.index()] {
            origin = parts[usize::from(origin.1)];
        }
        origin
    }

    /// Two codes as two f32. The instruction reads either half of a word, so none is moved for it.
    fn decode_to_f32(&self, codes: Value) -> Result<Operand<'c>> {
        let (source, byte) = self.origin(codes, 0);
        let ty = self.held_type(Type::Vector(Scalar::F32, 2));
        let is_in_place = byte % 2 == 0 && self.origin(codes, 1) == (source, byte + 1);
        let word = if is_in_place {
            self.extract(self.get(source), (byte / 4).into())?
        } else {
            self.get(codes)
        };
        let is_high = is_in_place && byte % 4 == 2;
        if self.processor.names_half_registers() {
            // With the intrinsic, LLVM 22 cuts a constant word to its low half. For that half it takes
            // an encoding that reaches only 128 registers, and then fails on any other.
            let text = match is_high {
                true => "v_cvt_pk_f32_fp8_e64 $0, $1.h op_sel:[1,0]",
                false => "v_cvt_pk_f32_fp8_e64 $0, $1.l",
            };
            return self.instruction(text, "=v,v", ty, &[word]);
        }
        self.call("amdgcn.cvt.pk.f32.fp8", ty, &[word, self.truth(is_high)])
    }

    pub(super) fn decode_e4m3(&self, codes: Value) -> Result<Operand<'c>> {
        let (wide, ty) = (self.decode_to_f32(codes)?, self.held_type(Type::Vector(Scalar::F16, 2)));
        // Every E4M3 value is an f16, so the direction of this rounding does not matter.
        self.call("amdgcn.cvt.pkrtz", ty, &[self.extract(wide, 0)?, self.extract(wide, 1)?])
    }

    /// The components of `halves` as f32, if all were decoded from E4M3. The way through f16
    /// changes no value, so it is left out.
    pub(super) fn widen_e4m3(&self, halves: Value) -> Result<Option<Vec<Operand<'c>>>> {
        let mut wide = Vec::new();
        for component in 0..self.function.ty(halves).components() as u8 {
            let (pair, at) = self.origin(halves, component);
            let Some(&Op::Convert(Conversion::FromE4m3, codes)) = self.definitions[pair.index()]
            else {
                return Ok(None);
            };
            wide.push(self.extract(self.decode_to_f32(codes)?, at.into())?);
        }
        Ok(Some(wide))
    }

    /// `v_cvt_pk_fp8_f32` gives NaN on overflow, so the input is clamped first, by the minimum and
    /// maximum that keep NaN. Halves are clamped two at a time, before they are widened.
    pub(super) fn saturate_to_e4m3(&self, a: Operand<'c>, from: Type) -> Result<Operand<'c>> {
        let is_half = from.scalar() == Scalar::F16;
        let (limit, sign) =
            if is_half { (E4M3_LIMIT_F16, 1 << 15) } else { (E4M3_LIMIT_F32, 1 << 31) };
        let a = self.overloaded("maximum", &[a, self.constant(from, limit | sign)?])?;
        self.overloaded("minimum", &[a, self.constant(from, limit)?])
    }

    /// Sets the `FP16_OVFL` bit of the `MODE` register.
    pub(super) fn saturate(&self) -> Result<()> {
        let (register, bit) = (1, 23);
        self.invoke("amdgcn.s.setreg", None, &[self.word(register | bit << 6), self.word(1)])
            .map(drop)
    }

    /// On RDNA4 the instruction is named here, on whole registers. LLVM 22 selects its intrinsic
    /// with half a register as the result, and can then write the wrong half, lose one, or crash.
    pub(super) fn encode_e4m3(&self, a: Operand<'c>, from: Type) -> Result<Operand<'c>> {
        let wide =
            |index| self.cast(Opcode::FPExt, self.extract(a, index)?, self.context.f32_type());
        let word = self.held_type(Scalar::B32.into());
        if !self.processor.names_half_registers() {
            return (0..from.components() / 2).try_fold(self.word(0), |codes, pair| {
                let operands = [wide(2 * pair)?, wide(2 * pair + 1)?, codes, self.truth(pair == 1)];
                self.call("amdgcn.cvt.pk.fp8.f32", word, &operands)
            });
        }
        let text = "v_cvt_pk_fp8_f32 $0.l, $1, $2";
        let low = self.instruction(text, "=v,v,v", word, &[wide(0)?, wide(1)?])?;
        if from.components() == 2 {
            return Ok(low);
        }
        let text = "v_cvt_pk_fp8_f32 $0.h, $1, $2 op_sel:[0,0,1]";
        self.instruction(text, "=v,v,v,0", word, &[wide(2)?, wide(3)?, low])
    }
}
