//! Arguments, global and shared memory, and private arrays.
//!
//! A plain global access is `base + zext(offset) + constant`, which one instruction holds as a
//! scalar base, a 32-bit register and an immediate. A guarded one goes through a buffer resource
//! with an offset past its end, where the hardware reads zero and drops stores: that takes no
//! branch, so LLVM can issue a run of such loads before it waits for the first.

use super::{Operand, Result, Translator};
use crate::llvm::raw;
use inkwell::types::BasicType;
use inkwell::values::{BasicValue, InstructionOpcode, PointerValue};
use inkwell::{AddressSpace, AtomicRMWBinOp};
use tilekiln_ir::lane::{Address, Atomic, Scalar, Space, Type, Value};
use tilekiln_ir::signature::TENSOR_BYTES_LIMIT;

const BUFFER_RESOURCE_SPACE: u16 = 8;

impl<'c> Translator<'c, '_> {
    pub(super) fn argument(&self, field: u32) -> Result<Operand<'c>> {
        Ok(self.kernel.get_nth_param(field).ok_or("an argument is not in the ABI")?)
    }

    pub(super) fn allocate_arrays(&mut self) -> Result<()> {
        for array in &self.function.arrays {
            let ty = self.held_type(array.ty).array_type(array.length);
            self.arrays.push(self.builder.build_alloca(ty, "")?);
        }
        Ok(())
    }

    pub(super) fn element(&self, array: u32, index: Value) -> Result<PointerValue<'c>> {
        let ty = self.function.arrays[array as usize].ty;
        let stride_bytes = if ty.scalar() == Scalar::B8 { ty.bytes().max(4) } else { ty.bytes() };
        let offset =
            self.apply(InstructionOpcode::Mul, self.get(index), self.word(stride_bytes))?;
        Ok(self.offset(self.arrays[array as usize], offset))
    }

    fn offset(&self, pointer: PointerValue<'c>, bytes: Operand<'c>) -> PointerValue<'c> {
        let bytes = bytes.into_int_value();
        if bytes.is_null() {
            return pointer;
        }
        raw::offset_pointer(self.context, &self.builder, pointer, bytes)
    }

    fn pointer(&self, address: Address) -> Result<PointerValue<'c>> {
        let (start, index_type) = match address.space {
            Space::Shared => (self.shared.ok_or("no shared memory")?, self.context.i32_type()),
            Space::Global(field) => {
                (self.argument(field)?.into_pointer_value(), self.context.i64_type())
            }
        };
        let offsets = [self.get(address.offset_bytes), self.word(address.constant_bytes)];
        offsets.into_iter().try_fold(start, |pointer, bytes| {
            Ok(self.offset(pointer, self.cast(InstructionOpcode::ZExt, bytes, index_type)?))
        })
    }

    /// The operands of a buffer instruction: resource, offset, scalar offset and cache policy.
    fn buffer_place(&self, field: u32, address: Address, guard: Value) -> Result<[Operand<'c>; 4]> {
        let description = [
            self.argument(field)?,
            self.context.i16_type().const_zero().into(),
            self.context.i64_type().const_int(TENSOR_BYTES_LIMIT, false).into(),
            self.word(self.processor.buffer_flags()),
        ];
        let ty = self.context.ptr_type(AddressSpace::from(BUFFER_RESOURCE_SPACE));
        let resource = self.call("amdgcn.make.buffer.rsrc.p8.p1", ty, &description)?;
        let outside = self.word(TENSOR_BYTES_LIMIT as u32);
        let offset = self.select(self.get(guard), self.get(address.offset_bytes), outside)?;
        let constant = self.word(address.constant_bytes).into_int_value();
        let offset = self.builder.build_int_nuw_add(offset.into_int_value(), constant, "")?;
        Ok([resource, offset.into(), self.word(0), self.word(0)])
    }

    pub(super) fn load(&self, at: Address, guard: Option<Value>, ty: Type) -> Result<Operand<'c>> {
        let stored = self.bits_type(ty.bytes());
        if let (Space::Global(field), Some(guard)) = (at.space, guard) {
            let name = format!("amdgcn.raw.ptr.buffer.load.{}", self.suffix(stored));
            return self.hold(self.call(&name, stored, &self.buffer_place(field, at, guard)?)?, ty);
        }
        let bits = self.guarded(guard, || {
            let bits = self.builder.build_load(stored, self.pointer(at)?, "")?;
            bits.as_instruction_value().ok_or("no load")?.set_alignment(ty.bytes())?;
            Ok(Some(bits))
        })?;
        self.hold(bits.ok_or("a load has no result")?, ty)
    }

    pub(super) fn store(&self, at: Address, value: Value, guard: Option<Value>) -> Result<()> {
        let bits = self.exact_bits(value)?;
        if let (Space::Global(field), Some(guard)) = (at.space, guard) {
            let name = format!("amdgcn.raw.ptr.buffer.store.{}", self.suffix(bits.get_type()));
            let place = self.buffer_place(field, at, guard)?;
            return self.invoke(&name, None, &[&[bits], &place[..]].concat()).map(drop);
        }
        let store = || {
            let store = self.builder.build_store(self.pointer(at)?, bits)?;
            store.set_alignment(self.function.ty(value).bytes())?;
            Ok(None)
        };
        self.guarded(guard, store).map(drop)
    }

    pub(super) fn atomic(
        &self,
        atomic: Atomic,
        at: Address,
        operand: Value,
        guard: Option<Value>,
    ) -> Result<Operand<'c>> {
        let operand = self.get(operand);
        let operation = match atomic {
            Atomic::Add if operand.is_float_value() => AtomicRMWBinOp::FAdd,
            Atomic::Add => AtomicRMWBinOp::Add,
            Atomic::Exchange => AtomicRMWBinOp::Xchg,
        };
        let old = self.guarded(guard, || {
            let pointer = self.pointer(at)?;
            Ok(Some(raw::atomic(self.context, &self.builder, operation, pointer, operand)))
        })?;
        Ok(old.ok_or("an atomic operation has no result")?)
    }
}
