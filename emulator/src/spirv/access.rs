//! Pointers, loads and stores.
//!
//! A pointer's type says which space it is in. Function, Private and Input variables live in
//! registers, and their pointers are row numbers; all other pointers count bytes. An index outside
//! its array makes a pointer [`STRAY`], which is an error only when it is used.

use std::ops::Range;
use std::rc::Rc;

use rspirv::spirv::{Decoration, MemoryAccess, Op, StorageClass};

use super::decoder::{Decoder, Value};
use super::machine::Storage;
use super::number::{POISON, low_bits, read, signed, write};
use super::parse::Instruction;
use super::types::Type;
use super::{ensure, fail};
use crate::{Class, Error, Result};

/// A shared pointer holds its variable's number above this many bits of offset.
pub(super) const SHARED_OFFSET_BITS: u64 = 32;

const STRAY: u64 = 1 << 62;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Space {
    Registers,
    Arguments,
    Shared,
    Global,
}

impl Space {
    pub fn class(self) -> Class {
        match self {
            Space::Registers => Class::Vector,
            Space::Arguments => Class::Scalar,
            Space::Shared => Class::Shared,
            Space::Global => Class::Global,
        }
    }
}

#[cold]
fn stray() -> Error {
    Error("the pointer's index is out of bounds".into())
}

#[inline(always)]
pub(super) fn check_alignment(address: u64, alignment_bytes: u64) -> Result<()> {
    let aligned = address & (alignment_bytes - 1) == 0;
    ensure!(aligned, "address {address:#x} is not aligned to {alignment_bytes} bytes");
    Ok(())
}

/// The alignment that memory operands promise, or 1.
pub(super) fn promised_alignment(operands: &[u32]) -> Result<u64> {
    match *operands {
        [flags, bytes, ..] if flags & MemoryAccess::ALIGNED.bits() != 0 => {
            ensure!(bytes.is_power_of_two(), "the alignment, {bytes}, is not a power of two");
            Ok(bytes.into())
        }
        _ => Ok(1),
    }
}

impl Storage<'_> {
    #[inline(always)]
    fn shared_range(&self, address: u64, len: usize) -> Result<Range<usize>> {
        let index = (address >> SHARED_OFFSET_BITS) as usize;
        let variable = self.shared_variables.get(index).ok_or_else(stray)?;
        let offset = (address & low_bits(SHARED_OFFSET_BITS)) as usize;
        let start = variable.start + offset;
        ensure!(
            start + len <= variable.end,
            "{len} bytes at offset {offset} are out of bounds of a shared variable of {} bytes",
            variable.len()
        );
        Ok(start..start + len)
    }

    #[inline(always)]
    pub fn bytes(&mut self, space: Space, address: u64, len: usize) -> Result<&[u8]> {
        match space {
            Space::Global => {
                self.counts.global_read_bytes += len as u64;
                self.global.bytes(address, len)
            }
            Space::Shared => Ok(&self.shared[self.shared_range(address, len)?]),
            Space::Arguments => {
                let rest = self.arguments.get(address as usize..);
                rest.and_then(|rest| rest.get(..len)).ok_or_else(stray)
            }
            Space::Registers => fail("the pointer must be to shared or global memory"),
        }
    }

    #[inline(always)]
    pub fn bytes_mut(&mut self, space: Space, address: u64, len: usize) -> Result<&mut [u8]> {
        match space {
            Space::Global => {
                self.counts.global_written_bytes += len as u64;
                self.global.bytes_mut(address, len)
            }
            Space::Shared => {
                let range = self.shared_range(address, len)?;
                Ok(&mut self.shared[range])
            }
            Space::Arguments | Space::Registers => {
                fail("the pointer must be to shared or global memory")
            }
        }
    }
}

/// One index of an access chain.
struct Index {
    row: usize,
    bits: u32,
    stride: u64,
    /// Indices from here up are out of bounds.
    length: Option<u64>,
}

impl Index {
    #[inline(always)]
    fn apply(&self, address: u64, index: u64) -> u64 {
        let index = signed(index, self.bits) as u64;
        match self.length {
            Some(length) if index >= length => STRAY,
            _ => address.wrapping_add(index.wrapping_mul(self.stride)),
        }
    }
}

impl Decoder<'_> {
    pub fn access(&mut self, i: &Instruction) -> Result<()> {
        match i.place.op {
            Op::Variable => self.variable(i),
            Op::Undef => self.define(i, std::iter::repeat(POISON)),
            Op::AccessChain | Op::InBoundsAccessChain => self.chain(i, false),
            Op::PtrAccessChain | Op::InBoundsPtrAccessChain => self.chain(i, true),
            Op::Load => {
                let result = self.result(i)?;
                self.transfer::<false>(i, &result, i.words_from(1))
            }
            Op::Store => self.transfer::<true>(i, &self.operand(i, 1)?, i.words_from(2)),
            _ => self.atomic(i),
        }
    }

    /// The row, space and pointee of the first operand.
    pub fn pointer(&self, i: &Instruction) -> Result<(usize, Space, Rc<Type>)> {
        let value = self.operand(i, 0)?;
        let pointer = value.ty.pointer()?;
        let space = match pointer.class {
            StorageClass::Function | StorageClass::Private | StorageClass::Input => {
                Space::Registers
            }
            StorageClass::PushConstant => Space::Arguments,
            StorageClass::Workgroup => Space::Shared,
            StorageClass::PhysicalStorageBuffer => Space::Global,
            class => return fail(format!("{class:?} pointers are not emulated")),
        };
        Ok((value.row, space, self.ty(pointer.pointee)?))
    }

    /// The constant offset of a chain's structure members, and its other indices.
    fn indices(&self, i: &Instruction, steps_pointer: bool) -> Result<(u64, Vec<Index>)> {
        let (_, space, mut ty) = self.pointer(i)?;
        let unit = |rows: usize, bytes| if space == Space::Registers { rows as u64 } else { bytes };
        let (mut offset, mut indices) = (0, Vec::new());
        for position in 1..i.words.len() {
            let row = self.scalar(i, position)?;
            let bits = self.operand(i, position)?.ty.number.bits();
            if steps_pointer && position == 1 {
                let base = self.operand(i, 0)?.ty.id;
                let Some(stride) = self.module.decoration(base, Decoration::ArrayStride) else {
                    return fail(format!("the base's type, %{base}, needs an ArrayStride"));
                };
                indices.push(Index { row, bits, stride: stride.into(), length: None });
            } else if let Some((element, length, stride_bytes)) = ty.elements() {
                indices.push(Index { row, bits, stride: unit(element.rows, stride_bytes), length });
                ty = element.clone();
            } else {
                let member = ty.member(self.literal(i.word(position)?)?)?;
                offset += unit(member.row, member.offset_bytes);
                ty = member.ty;
            }
        }
        Ok((offset, indices))
    }

    fn chain(&mut self, i: &Instruction, steps_pointer: bool) -> Result<()> {
        let (base, (offset, indices)) = (self.scalar(i, 0)?, self.indices(i, steps_pointer)?);
        let start = self.known(base).map(|base| base.wrapping_add(offset));
        let folded = indices.iter().fold(start, |address, index| {
            address.zip(self.known(index.row)).map(|(address, value)| index.apply(address, value))
        });
        if let Some(address) = folded {
            return self.define(i, [address]);
        }
        let result = self.result(i)?.row;
        self.emit(i, Class::Vector, move |context| {
            let (base, address) = (context.row(base), context.row(result));
            context.set(result, |lane| base[lane].get().wrapping_add(offset));
            for index in &indices {
                let values = context.row(index.row);
                context.set(result, |lane| index.apply(address[lane].get(), values[lane].get()));
            }
            Ok(())
        })
    }

    /// Loads or stores `value` through the first operand.
    fn transfer<const STORE: bool>(
        &mut self,
        i: &Instruction,
        value: &Value,
        memory_operands: &[u32],
    ) -> Result<()> {
        let (pointer, space, pointee) = self.pointer(i)?;
        ensure!(pointee.id == value.ty.id, "the value's type is not the pointer's");
        if space == Space::Registers {
            return self.transfer_registers::<STORE>(i, pointer, value);
        }
        ensure!(!pointee.is_matrix(), "only cooperative loads and stores move matrices in memory");
        let alignment_bytes = promised_alignment(memory_operands)?.max(pointee.number.bytes());
        let scalars = pointee.scalars()?.into_iter();
        let scalars: Vec<_> = scalars.map(|(at, number)| (at, number.bytes() as usize)).collect();
        let first = value.row;
        self.emit(i, space.class(), move |context| {
            let addresses = context.row(pointer);
            for lane in context.active_lanes() {
                check_alignment(addresses[lane].get(), alignment_bytes)?;
            }
            for (row, &(offset, len)) in (first..).zip(&scalars) {
                let row = context.row(row);
                for lane in context.active_lanes() {
                    let address = addresses[lane].get().wrapping_add(offset);
                    if STORE {
                        write(context.storage.bytes_mut(space, address, len)?, row[lane].get());
                    } else {
                        row[lane].set(read(context.storage.bytes(space, address, len)?));
                    }
                }
            }
            Ok(())
        })
    }

    fn transfer_registers<const STORE: bool>(
        &mut self,
        i: &Instruction,
        pointer: usize,
        value: &Value,
    ) -> Result<()> {
        let (first, rows) = (value.row, value.ty.rows);
        let last_start = (self.program.constants.len() - rows) as u64;
        if let Some(row) = self.known(pointer).filter(|&row| row <= last_start) {
            let variable = Value { row: row as usize, ty: value.ty.clone() };
            let (target, source) = if STORE { (&variable, value) } else { (value, &variable) };
            return self.copy(i, None, target, source.rows());
        }
        self.emit(i, Class::Vector, move |context| {
            let (addresses, lanes) = (context.row(pointer), context.lanes);
            let value = context.rows(first, rows);
            for lane in context.active_lanes() {
                let address = addresses[lane].get();
                if address > last_start {
                    return Err(stray());
                }
                let variable = context.rows(address as usize, rows);
                let (target, source) = if STORE { (variable, value) } else { (value, variable) };
                for row in 0..rows {
                    target[row * lanes + lane].set(source[row * lanes + lane].get());
                }
            }
            Ok(())
        })
    }
}
