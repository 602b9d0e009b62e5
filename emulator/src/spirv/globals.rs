//! The entry point's modes, and the module's constants and variables.
//!
//! Specialization constants keep their defaults. Only variables in the entry point's interface
//! exist, which from SPIR-V 1.4 on are all that it uses.

use std::iter::repeat;

use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass};

use super::access::SHARED_OFFSET_BITS;
use super::decoder::Decoder;
use super::machine::BUILT_INS;
use super::number::POISON;
use super::parse::{Instruction, literal};
use super::{ensure, fail};
use crate::Result;

/// The largest `maxComputeWorkGroupInvocations` of the devices that we emulate.
const MOST_INVOCATIONS: u64 = 1024;

impl<'a> Decoder<'a> {
    pub fn entry_point(&self, name: &str) -> Result<&'a Instruction> {
        let compute = ExecutionModel::GLCompute as u32;
        let entries = (self.module.globals.iter())
            .filter(|i| i.place.op == Op::EntryPoint && i.words.first() == Some(&compute));
        let Some(entry) = entries.clone().find(|i| i.text == name) else {
            let names: Vec<_> = entries.map(|i| &i.text).collect();
            return fail(format!("the module has no compute entry point {name:?}, only {names:?}"));
        };
        Ok(entry)
    }

    pub fn declare_globals(&mut self, entry: &Instruction) -> Result<()> {
        let globals = &self.module.globals;
        let interface = entry.words_from(2 + entry.text.len() / 4 + 1);
        // Pointers come first, as structures may refer ahead to them; modes refer to constants.
        let mut ordered: Vec<_> = globals.iter().collect();
        ordered.sort_by_key(|i| match i.place.op {
            Op::TypePointer => 0,
            Op::ExecutionMode | Op::ExecutionModeId => 2,
            _ => 1,
        });
        for i in ordered {
            let declared = match i.place.op {
                Op::Variable if !interface.contains(&i.place.id) => Ok(()),
                Op::ExecutionMode | Op::ExecutionModeId if i.word(0)? != entry.word(1)? => Ok(()),
                _ => self.declare(i),
            };
            declared.map_err(|cause| i.place.blame(cause))?;
        }
        let size = self.program.workgroup;
        let invocations = size.iter().fold(1u64, |all, &axis| all.saturating_mul(axis.into()));
        ensure!(
            (1..=MOST_INVOCATIONS).contains(&invocations),
            "the workgroup size is {size:?}; it must have 1 to {MOST_INVOCATIONS} lanes"
        );
        Ok(())
    }

    fn declare(&mut self, i: &'a Instruction) -> Result<()> {
        match i.place.op {
            Op::Capability | Op::Extension | Op::MemoryModel | Op::EntryPoint => Ok(()),
            Op::Source | Op::SourceExtension | Op::SourceContinued | Op::String => Ok(()),
            Op::Name | Op::MemberName | Op::ModuleProcessed | Op::Line | Op::NoLine => Ok(()),
            Op::TypeVoid | Op::TypeFunction | Op::TypeForwardPointer => Ok(()),
            Op::ExtInstImport => {
                self.sets.insert(i.place.id, &i.text);
                Ok(())
            }
            Op::ExtInst => self.extended(i),
            Op::ExecutionMode | Op::ExecutionModeId => self.execution_mode(i),
            Op::ConstantTrue | Op::SpecConstantTrue => self.define(i, [1]),
            Op::ConstantFalse | Op::SpecConstantFalse | Op::ConstantNull => {
                self.define(i, repeat(0))
            }
            Op::Constant | Op::SpecConstant => self.define(i, [literal(&i.words)]),
            Op::Undef => self.define(i, repeat(POISON)),
            Op::ConstantComposite | Op::SpecConstantComposite => {
                let rows = self.constituents(i)?;
                let scalars: Vec<_> = rows.iter().map_while(|&row| self.known(row)).collect();
                self.define(i, scalars)
            }
            Op::Variable => self.variable(i),
            _ => self.declare_type(i),
        }
    }

    fn execution_mode(&mut self, i: &Instruction) -> Result<()> {
        use ExecutionMode as Mode;
        match Mode::from_u32(i.word(1)?) {
            Some(Mode::LocalSize) => self.program.workgroup = [i.word(2)?, i.word(3)?, i.word(4)?],
            Some(Mode::LocalSizeId) => {
                for axis in 0..3 {
                    self.program.workgroup[axis] = self.literal(i.word(2 + axis)?)? as u32;
                }
            }
            // These ask for what the emulator always does, or allow what it never does.
            Some(Mode::RoundingModeRTE | Mode::DenormPreserve | Mode::SignedZeroInfNanPreserve) => {
            }
            Some(Mode::MaximallyReconvergesKHR | Mode::SubgroupUniformControlFlowKHR) => {}
            Some(Mode::FPFastMathDefault) => {}
            Some(mode) => return fail(format!("execution mode {mode:?} is not emulated")),
            None => return fail("the execution mode is unknown"),
        }
        Ok(())
    }

    /// Gives a variable its storage, and makes its id a constant pointer.
    pub fn variable(&mut self, i: &Instruction) -> Result<()> {
        let pointer = self.ty(i.ty)?.pointer()?;
        let ty = self.ty(pointer.pointee)?;
        let address = match pointer.class {
            StorageClass::Function | StorageClass::Private => {
                let initial = match i.words.get(1) {
                    Some(&id) => self.value(id)?,
                    None => self.poison(ty.id)?,
                };
                let storage = self.allocate(ty)?;
                self.copy(i, None, &storage, initial.rows())?;
                storage.row as u64
            }
            StorageClass::Input => {
                let decoration = self.module.decoration(i.place.id, Decoration::BuiltIn);
                let Some(built_in) = decoration.and_then(BuiltIn::from_u32) else {
                    return fail("an input must be a built-in");
                };
                let known = BUILT_INS.contains(&built_in) && ty.rows <= 3;
                ensure!(known, "built-in {built_in:?} is not emulated");
                let storage = self.allocate(ty)?;
                self.program.built_ins.push((built_in, storage.row, storage.ty.rows));
                storage.row as u64
            }
            StorageClass::PushConstant => {
                self.program.argument_bytes = ty.bytes as usize;
                0
            }
            StorageClass::Workgroup => {
                ensure!(i.words.len() == 1, "initialised shared memory is not emulated");
                // All blocks overlay each other (SPV_KHR_workgroup_memory_explicit_layout).
                let start = match self.module.decoration(ty.id, Decoration::Block) {
                    Some(_) => 0,
                    None => self.program.shared_bytes().next_multiple_of(ty.alignment_bytes as _),
                };
                let (end, limit) = (start + ty.bytes as usize, self.device.shared_limit_bytes);
                ensure!(
                    end <= limit as usize,
                    "shared memory reaches {end} bytes, but the device has {limit}"
                );
                self.program.shared_variables.push(start..end);
                (self.program.shared_variables.len() as u64 - 1) << SHARED_OFFSET_BITS
            }
            class => {
                return fail(format!(
                    "{class:?} variables are not emulated; pass device addresses in push constants"
                ));
            }
        };
        self.define(i, [address])
    }
}
