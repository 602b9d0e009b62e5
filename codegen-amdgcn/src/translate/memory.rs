//! Arguments, global and shared memory, and private arrays.
//!
//! Global accesses go through buffer resources, so an address costs one 32-bit register. With
//! pointers, LLVM keeps a 64-bit sum in each lane once a loop or branch lies between an offset and
//! its use. Under a false guard the offset is past the resource's end, where the hardware reads
//! zero and drops stores: that takes no branch, so a run of loads is issued before the first wait.
//! Only atomics, large tensors, and loads that the scalar unit can make, use `base + zext(offset) + constant`.

use super::kernel::GLOBAL_SPACE;
use super::{Operand, Result, Translator};
use crate::llvm::raw;
use inkwell::types::{BasicType, BasicTypeEnum};
use inkwell::values::{BasicValue, InstructionOpcode, PointerValue};
use inkwell::{AddressSpace, AtomicOrdering, AtomicRMWBinOp};
use tilekiln_ir::lane::{Address, Atomic, Binary, Ordering, Scalar, Space, Type, Update, Value};
use tilekiln_ir::signature::TENSOR_BYTES_LIMIT;

const BUFFER_RESOURCE_SPACE: u16 = 8;

impl<'c> Translator<'c, '_> {
    pub(super) fn argument(&self, field: u32) -> Result<Operand<'c>> {
        let abi = &self.function.abi;
        let argument = abi.arguments.get(field as usize).ok_or("an argument is not in the ABI")?;
        if !argument.in_table {
            let parameter = self.kernel.get_nth_param(abi.block_position(field));
            return Ok(parameter.ok_or("an argument is not the kernel's")?);
        }
        let ty: BasicTypeEnum<'c> = match argument.kind.bytes() {
            8 => self.context.ptr_type(AddressSpace::from(GLOBAL_SPACE)).into(),
            _ => self.context.i32_type().into(),
        };
        let table = self.argument(abi.table_field())?.into_pointer_value();
        let offset = self.context.i64_type().const_int(argument.offset_bytes.into(), false);
        let value = self.builder.build_load(ty, self.offset(table, offset.into()), "")?;
        // The scalar unit then makes the load, whatever stores and barriers come before it.
        let (load, nothing) = (value.as_instruction_value(), self.context.metadata_node(&[]));
        load.ok_or("no load")?.set_metadata(nothing, self.context.get_kind_id("invariant.load"))?;
        Ok(value)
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

    fn pointer(&self, address: Address, offset_bytes: Operand<'c>) -> Result<PointerValue<'c>> {
        let (mut start, index_type) = match address.space {
            Space::Shared => (self.shared.ok_or("no shared memory")?, self.context.i32_type()),
            Space::Global(field) => {
                (self.argument(field)?.into_pointer_value(), self.context.i64_type())
            }
        };
        if let Some(halves) = address.far_bytes {
            let words = self.assemble(self.bits_type(8), &halves.map(|half| self.get(half)))?;
            start = self.offset(start, self.cast(InstructionOpcode::BitCast, words, index_type)?);
        }
        let offsets = [offset_bytes, self.word(address.constant_bytes)];
        offsets.into_iter().try_fold(start, |pointer, bytes| {
            Ok(self.offset(pointer, self.cast(InstructionOpcode::ZExt, bytes, index_type)?))
        })
    }

    /// The operands of a buffer instruction: resource, offset, scalar offset and cache policy.
    fn buffer_place(
        &self,
        field: u32,
        at: Address,
        guard: Option<Value>,
    ) -> Result<[Operand<'c>; 4]> {
        let description = [
            self.argument(field)?,
            self.context.i16_type().const_zero().into(),
            self.context.i64_type().const_int(TENSOR_BYTES_LIMIT, false).into(),
            self.word(self.processor.buffer_flags()),
        ];
        let ty = self.context.ptr_type(AddressSpace::from(BUFFER_RESOURCE_SPACE));
        let resource = self.call("amdgcn.make.buffer.rsrc.p8.p1", ty, &description)?;
        let offset =
            self.or_else(guard, self.get(at.offset_bytes), self.word(TENSOR_BYTES_LIMIT as u32))?;
        // LLVM would rewrite a sum as a negative register plus a constant, which the hardware's
        // range check may take for an offset past the end.
        let offset = self.opaque(offset)?;
        // What the instruction's own field cannot hold goes in a scalar register.
        let immediate = at.constant_bytes % self.processor.buffer_immediate_limit_bytes();
        let near = self.word(immediate).into_int_value();
        let offset = self.builder.build_int_nuw_add(offset.into_int_value(), near, "")?;
        Ok([resource, offset.into(), self.word(at.constant_bytes - immediate), self.word(0)])
    }

    fn or_else(
        &self,
        guard: Option<Value>,
        value: Operand<'c>,
        other: Operand<'c>,
    ) -> Result<Operand<'c>> {
        guard.map_or(Ok(value), |guard| self.select(self.get(guard), value, other))
    }

    pub(super) fn load(&self, at: Address, guard: Option<Value>, ty: Type) -> Result<Operand<'c>> {
        let (bytes, stored) = (ty.bytes(), self.bits_type(ty.bytes()));
        let read = |offset| -> Result<Operand<'c>> {
            let bits = self.builder.build_load(stored, self.pointer(at, offset)?, "")?;
            bits.as_instruction_value().ok_or("no load")?.set_alignment(bytes)?;
            Ok(bits)
        };
        let offset = self.get(at.offset_bytes);
        let can_read_start = at.constant_bytes.is_multiple_of(bytes)
            && at.constant_bytes < self.function.abi.shared_bytes.saturating_sub(bytes - 1);
        // LLVM widens a run of shorter scalar loads, which may then pass the tensor's end.
        let is_scalar = bytes == 16 && guard.is_none() && self.uniform[at.offset_bytes.index()];
        let bits = match at.space {
            Space::Global(field) if !is_scalar && at.far_bytes.is_none() => {
                let name = format!("amdgcn.raw.ptr.buffer.load.{}", self.suffix(stored));
                self.call(&name, stored, &self.buffer_place(field, at, guard)?)?
            }
            // Lanes under a false guard read a harmless place, which is cheaper than a branch.
            Space::Shared if can_read_start => {
                let bits = read(self.or_else(guard, offset, self.word(0))?)?;
                self.or_else(guard, bits, stored.const_zero())?
            }
            _ => self.guarded(guard, || read(offset).map(Some))?.ok_or("a load has no result")?,
        };
        self.hold(bits, ty)
    }

    pub(super) fn store(&self, at: Address, value: Value, guard: Option<Value>) -> Result<()> {
        let bits = self.exact_bits(value)?;
        if let (Space::Global(field), None) = (at.space, at.far_bytes) {
            let name = format!("amdgcn.raw.ptr.buffer.store.{}", self.suffix(bits.get_type()));
            let place = self.buffer_place(field, at, guard)?;
            return self.invoke(&name, None, &[&[bits], &place[..]].concat()).map(drop);
        }
        let store = || {
            let store =
                self.builder.build_store(self.pointer(at, self.get(at.offset_bytes))?, bits)?;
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
        let operation = match atomic.update {
            Update::By(_) if operand.is_float_value() => AtomicRMWBinOp::FAdd,
            Update::By(Binary::Min) => AtomicRMWBinOp::UMin,
            Update::By(Binary::Max) => AtomicRMWBinOp::UMax,
            Update::By(Binary::MinSigned) => AtomicRMWBinOp::Min,
            Update::By(Binary::MaxSigned) => AtomicRMWBinOp::Max,
            Update::By(Binary::And) => AtomicRMWBinOp::And,
            Update::By(Binary::Or) => AtomicRMWBinOp::Or,
            Update::By(Binary::Xor) => AtomicRMWBinOp::Xor,
            Update::By(_) => AtomicRMWBinOp::Add,
            Update::Exchange | Update::ExchangeIf(_) => AtomicRMWBinOp::Xchg,
        };
        let ordering = match atomic.ordering {
            Ordering::Relaxed => AtomicOrdering::Monotonic,
            Ordering::Acquire => AtomicOrdering::Acquire,
            Ordering::Release => AtomicOrdering::Release,
            Ordering::AcquireRelease => AtomicOrdering::AcquireRelease,
        };
        let old = self.guarded(guard, || {
            let pointer = self.pointer(at, self.get(at.offset_bytes))?;
            let (context, builder) = (self.context, &self.builder);
            Ok(Some(match atomic.update {
                Update::ExchangeIf(expected) => raw::compare_exchange(
                    context,
                    builder,
                    ordering,
                    pointer,
                    [self.get(expected), operand],
                ),
                _ => raw::atomic(context, builder, (operation, ordering), pointer, operand),
            }))
        })?;
        Ok(old.ok_or("an atomic operation has no result")?)
    }
}
