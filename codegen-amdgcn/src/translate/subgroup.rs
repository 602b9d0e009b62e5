//! A lane's coordinates, exchanges between lanes, and matrix steps.

use super::{Operand, Result, Translator};
use crate::processor::Generation;
use inkwell::values::InstructionOpcode::{And, BitCast, LShr, Shl, Xor};
use tilekiln_ir::Element::{BF16, E4M3, E5M2, F16, F32, I8, I32, U8};
use tilekiln_ir::target::Instruction;

// Values of `dpp_ctrl`, from the ISA manuals' "Data Parallel Primitives". A row is 16 lanes.
const ROW_ROTATE_RIGHT: u32 = 0x120;
const ROW_MIRROR: u32 = 0x140;
const ROW_HALF_MIRROR: u32 = 0x141;
const ROW_XOR: u32 = 0x160;

/// The numbers `lane ^ mask` for `count` lanes from `first`, in fields of `width` bits.
fn selectors(first: u32, count: u32, width: u32, mask: u32) -> u32 {
    (0..count).map(|i| ((first + i) ^ mask) << (i * width)).sum()
}

impl<'c> Translator<'c, '_> {
    pub(super) fn workgroup(&self, axis: u32) -> Result<Operand<'c>> {
        let axis = ["x", "y", "z"][axis as usize];
        self.call(&format!("amdgcn.workgroup.id.{axis}"), self.context.i32_type(), &[])
    }

    fn lane_in_workgroup(&self) -> Result<Operand<'c>> {
        self.call("amdgcn.workitem.id.x", self.context.i32_type(), &[])
    }

    /// Read from one lane, so that LLVM keeps it and all that follows from it in scalar registers.
    pub(super) fn subgroup(&self) -> Result<Operand<'c>> {
        let lanes = self.function.target.subgroup_lanes;
        let number = self.apply(LShr, self.lane_in_workgroup()?, self.word(lanes.ilog2()))?;
        let number = self.overloaded("amdgcn.readfirstlane", &[number])?;
        // The read hides the number's range, which lets products of it use 24-bit instructions.
        let subgroups = self.function.abi.workgroup_lanes.div_ceil(lanes);
        self.apply(And, number, self.word(subgroups.next_power_of_two() - 1))
    }

    pub(super) fn lane(&self) -> Result<Operand<'c>> {
        let last = self.function.target.subgroup_lanes - 1;
        self.apply(And, self.lane_in_workgroup()?, self.word(last))
    }

    /// DPP and `v_permlanex16` stay in the vector unit; the last two forms go through LDS's crossbar.
    pub(super) fn shuffle_xor(&self, value: Operand<'c>, mask: u32) -> Result<Operand<'c>> {
        let word = self.context.i32_type();
        let unused = word.get_poison().into();
        let dpp = |control| {
            let [control, all] = [control, 0xf].map(|bits| self.word(bits));
            self.overloaded(
                "amdgcn.update.dpp",
                &[unused, value, control, all, all, self.truth(true)],
            )
        };
        let is_rdna = self.processor.generation >= Generation::Gfx10;
        match mask {
            0..4 => dpp(selectors(0, 4, 2, mask)),
            4..16 if is_rdna => dpp(ROW_XOR + mask),
            7 => dpp(ROW_HALF_MIRROR),
            8 => dpp(ROW_ROTATE_RIGHT + 8),
            15 => dpp(ROW_MIRROR),
            16..32 if is_rdna => {
                let [low, high] = [0, 8].map(|first| self.word(selectors(first, 8, 4, mask - 16)));
                let flags = [self.truth(false), self.truth(true)];
                self.overloaded(
                    "amdgcn.permlanex16",
                    &[unused, value, low, high, flags[0], flags[1]],
                )
            }
            // The offset holds five bits each to and, or and xor with the lane's number.
            4..32 => self.call("amdgcn.ds.swizzle", word, &[value, self.word(mask << 10 | 0x1f)]),
            _ => {
                let source = self.apply(Xor, self.lane()?, self.word(mask))?;
                let source_bytes = self.apply(Shl, source, self.word(2))?;
                self.call("amdgcn.ds.bpermute", word, &[source_bytes, value])
            }
        }
    }

    pub(super) fn matrix_step(
        &self,
        step: u32,
        [a, b, c]: [Operand<'c>; 3],
    ) -> Result<Operand<'c>> {
        let step = &self.function.target.matrix_steps[step as usize];
        let ([m, n, k], sum) = (step.shape, c.get_type());
        let wmma = |operands: &str| {
            let types = [sum, a.get_type()].map(|ty| self.suffix(ty)).join(".");
            self.call(&format!("amdgcn.wmma.f32.{m}x{n}x{k}.{operands}.{types}"), sum, &[a, b, c])
        };
        let mfma = |operands: &str, [a, b]: [Operand<'c>; 2]| {
            let no_broadcast = self.word(0);
            let arguments = [a, b, c, no_broadcast, no_broadcast, no_broadcast];
            self.call(
                &format!("amdgcn.mfma.{}.{m}x{n}x{k}{operands}", step.accumulator),
                sum,
                &arguments,
            )
        };
        match (step.instruction, step.operand, step.accumulator) {
            (Instruction::Wmma, F16, F32) => wmma("f16"),
            (Instruction::Wmma, E4M3, F32) => wmma("fp8.fp8"),
            (Instruction::Wmma, BF16, F32) => wmma("bf16"),
            (Instruction::Wmma, E5M2, F32) => wmma("bf8.bf8"),
            (Instruction::Wmma, I8 | U8, I32) => {
                let types = [sum, a.get_type()].map(|ty| self.suffix(ty)).join(".");
                let (is_signed, saturates) = (self.truth(step.operand == I8), self.truth(false));
                self.call(
                    &format!("amdgcn.wmma.i32.{m}x{n}x{k}.iu8.{types}"),
                    sum,
                    &[is_signed, a, is_signed, b, c, saturates],
                )
            }
            (Instruction::Mfma, I8, I32) if k == 16 => mfma("i8", [a, b]),
            (Instruction::Mfma, F16, F32) => mfma(if k == 16 { "f16" } else { ".f16" }, [a, b]),
            (Instruction::Mfma, BF16, F32) => mfma("bf16.1k", [a, b]),
            (Instruction::Mfma, E4M3, F32) | (Instruction::Mfma, I8, I32) => {
                let [a, b] = [a, b].map(|codes| self.cast(BitCast, codes, self.context.i64_type()));
                mfma(if step.operand == I8 { ".i8" } else { ".fp8.fp8" }, [a?, b?])
            }
            _ => Err(format!("AMD processors have no step like {step:?}").into()),
        }
    }
}
