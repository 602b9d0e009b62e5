//! The entry points that show whether a driver has the layouts that a module assumes.
//!
//! Each makes one MMA instruction's operands as the kernel does, component by component, and writes out
//! the result's. It asks the driver how many components there are, so it is valid under any layout.
//! [`LayoutProbe`] says what its buffer holds.

use crate::types::{Declaration, Kind, Native};
use crate::writer::ids;
use crate::{Result, Selector};
use rspirv::dr::Operand;
use rspirv::spirv::{BuiltIn, GlslStd450Op, LoopControl, MemoryAccess, Op, StorageClass, Word};
use tilekiln_ir::lane::{Scalar, Type};
use tilekiln_ir::manifest::MatrixConfiguration;
use tilekiln_ir::probe::LayoutProbe;
use tilekiln_ir::target::MatrixStep;

impl Selector<'_> {
    pub fn probe(&mut self, step: &MatrixStep) -> Result {
        let (types, mut operands) = (step.matrices(), Vec::new());
        for (part, ty) in (0..).zip(types) {
            let whole = self.matrix_type(ty);
            let variable = self.out.local(whole);
            self.for_each_component(variable, ty, part, |this, component, word| {
                let (number, single) =
                    (this.out.ty(Kind::U32.into()), this.out.ty(Kind::F32.into()));
                let number = this.out.compute(Op::Load, number, aligned(&[word]));
                let element = match Kind::component(ty) {
                    Kind::U32 => number,
                    Kind::U8 => this.out.scalar(Op::UConvert, Kind::U8, &[number]),
                    kind => {
                        let (float, to) = (
                            this.out.compute(Op::ConvertUToF, single, ids(&[number])),
                            this.out.ty(kind.into()),
                        );
                        if kind == Kind::F32 { float } else { this.change_format(float, to) }
                    }
                };
                this.out.effect(Op::Store, ids(&[component, element]));
            })?;
            operands.push(self.out.compute(Op::Load, whole, ids(&[variable])));
        }
        let whole = self.matrix_type(types[2]);
        let variable = self.out.local(whole);
        let sum = self.multiply_matrices(types, &operands);
        self.out.effect(Op::Store, ids(&[variable, sum]));
        self.for_each_component(variable, types[2], 3, |this, component, word| {
            let (scalar, ty) = (types[2].scalar(), this.out.ty(Kind::component(types[2]).into()));
            let element = this.out.compute(Op::Load, ty, ids(&[component]));
            if scalar == Scalar::B32 {
                return this.out.effect(Op::Store, aligned(&[word, element]));
            }
            let float = this.retype(element, scalar.into(), Scalar::F32.into());
            // A matrix unit may be a few units in the last place off.
            let half = this.out.constant(Kind::F32, 0.5f32.to_bits());
            let above = this.out.scalar(Op::FAdd, Kind::F32, &[float, half]);
            let number = this.out.scalar(Op::ConvertFToU, Kind::U32, &[above]);
            this.out.effect(Op::Store, aligned(&[word, number]));
        })?;
        let name = LayoutProbe::entry_name(MatrixConfiguration::of_step(step));
        self.out.end_entry(&name, self.function.target.subgroup_lanes);
        Ok(())
    }

    /// Reports how many components a matrix variable has, and calls `visit` with a pointer to each, and
    /// one to its word in a part of the buffer.
    fn for_each_component(
        &mut self,
        variable: Word,
        ty: Type,
        part: u32,
        visit: impl FnOnce(&mut Self, Word, Word),
    ) -> Result {
        let (whole, lanes) = (self.matrix_type(ty), self.function.target.subgroup_lanes);
        let length = self.out.scalar(Op::CooperativeMatrixLengthKHR, Kind::U32, &[whole]);
        let first_row = self.out.number(part * LayoutProbe::ROWS);
        let word = self.probed_word(first_row, lanes);
        self.out.effect(Op::Store, aligned(&[word, length]));
        let (number, most) =
            (self.out.ty(Kind::U32.into()), self.out.number(LayoutProbe::ROWS - 1));
        let count = self.out.extended(GlslStd450Op::UMin, number, &[length, most]);
        self.repeat(count, LoopControl::UNROLL, |this, index| {
            let row = this.out.unless_zero(Op::IAdd, index, part * LayoutProbe::ROWS + 1);
            let (word, element) =
                (this.probed_word(row, lanes), this.out.ty(Kind::component(ty).into()));
            let component = this.chain(StorageClass::Function, element, &[variable, index]);
            visit(this, component, word);
            Ok(())
        })
    }

    /// A pointer to this lane's word in a row of the buffer.
    fn probed_word(&mut self, row: Word, lanes: u32) -> Word {
        let (word, wide) = (Native::from(Kind::U32), self.out.ty(Kind::U64.into()));
        let block = self.out.declare(Declaration::ProbeArguments, |out| {
            let ty = out.block_type(&[(wide, 0)]);
            out.variable(StorageClass::PushConstant, ty)
        });
        self.out.uses(block);
        let zero = self.out.number(0);
        let field = self.chain(StorageClass::PushConstant, wide, &[block, zero]);
        let address = self.out.once(Op::Load, wide, ids(&[field]));
        let buffer = self.buffer_at(address, word, true);
        let lane = self.built_in(BuiltIn::SubgroupLocalInvocationId, word);
        let first = self.out.unless_zero(Op::IMul, row, lanes);
        let (index, ty) = (self.out.scalar(Op::IAdd, Kind::U32, &[first, lane]), self.out.ty(word));
        self.chain(StorageClass::PhysicalStorageBuffer, ty, &[buffer, zero, index])
    }
}

/// The operands of an access to one word of the buffer.
fn aligned(operands: &[Word]) -> Vec<Operand> {
    [ids(operands), vec![MemoryAccess::ALIGNED.into(), 4u32.into()]].concat()
}
