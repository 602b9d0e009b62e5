//! Atomics on shared and global memory. Lanes take their turns in rising order.

use rspirv::spirv::Op;

use super::access::check_alignment;
use super::decoder::Decoder;
use super::number::{read, signed, write};
use super::parse::Instruction;
use crate::Result;

impl Decoder<'_> {
    pub fn atomic(&mut self, i: &Instruction) -> Result<()> {
        let bits = self.ty(i.ty).map_or(64, |ty| ty.number.bits());
        let order = move |value: &u64| signed(*value, bits);
        match i.place.op {
            Op::AtomicLoad => self.update(i, 0, |old, _, _| old),
            Op::AtomicStore | Op::AtomicExchange => self.update(i, 3, |_, new, _| new),
            Op::AtomicCompareExchange => {
                self.update(i, 4, |old, new, expected| if old == expected { new } else { old })
            }
            Op::AtomicIIncrement => self.update(i, 0, |old, _, _| old.wrapping_add(1)),
            Op::AtomicIDecrement => self.update(i, 0, |old, _, _| old.wrapping_sub(1)),
            Op::AtomicIAdd => self.update(i, 3, |a, b, _| a.wrapping_add(b)),
            Op::AtomicISub => self.update(i, 3, |a, b, _| a.wrapping_sub(b)),
            Op::AtomicUMin => self.update(i, 3, |a, b, _| a.min(b)),
            Op::AtomicUMax => self.update(i, 3, |a, b, _| a.max(b)),
            Op::AtomicSMin => self.update(i, 3, move |a, b, _| std::cmp::min_by_key(a, b, order)),
            Op::AtomicSMax => self.update(i, 3, move |a, b, _| std::cmp::max_by_key(a, b, order)),
            Op::AtomicAnd => self.update(i, 3, |a, b, _| a & b),
            Op::AtomicOr => self.update(i, 3, |a, b, _| a | b),
            Op::AtomicXor => self.update(i, 3, |a, b, _| a ^ b),
            Op::AtomicFAddEXT => {
                let codec = self.ty(i.ty)?.number.codec()?;
                self.update(i, 3, move |a, b, _| codec.encode(codec.decode(a) + codec.decode(b)))
            }
            _ => self.subgroup(i),
        }
    }

    /// Replaces the pointee by `function` of itself, operand `value` and the last operand.
    fn update(
        &mut self,
        i: &Instruction,
        value: usize,
        function: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static,
    ) -> Result<()> {
        let (pointer, space, pointee) = self.pointer(i)?;
        let (value, last) = (self.scalar(i, value)?, self.scalar(i, i.words.len() - 1)?);
        let result = (i.place.op != Op::AtomicStore).then(|| self.result(i)).transpose()?;
        let (result, writes) = (result.map(|result| result.row), i.place.op != Op::AtomicLoad);
        let len = pointee.number.bytes() as usize;
        let function: Box<dyn Fn(u64, u64, u64) -> u64 + Send + Sync> = Box::new(function);
        self.emit(i, space.class(), move |context| {
            for lane in context.active_lanes() {
                let [address, value, last] =
                    [pointer, value, last].map(|row| context.row(row)[lane].get());
                check_alignment(address, len as u64)?;
                context.storage.global.admit_atomic(address);
                let mut old = 0;
                if let Some(result) = result {
                    old = read(context.storage.bytes(space, address, len)?);
                    context.row(result)[lane].set(old);
                }
                if writes {
                    write(
                        context.storage.bytes_mut(space, address, len)?,
                        function(old, value, last),
                    );
                }
            }
            Ok(())
        })
    }
}
