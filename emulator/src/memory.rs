//! Global memory: allocations far apart in a 48-bit address space, so that a stray access faults.

use crate::{Error, Result};
use std::collections::VecDeque;

/// An AMD buffer descriptor holds no more of an address than this.
const ADDRESS_BITS: u32 = 48;

/// Address bits inside one allocation. The bits above them number the allocation.
const OFFSET_BITS: u32 = 34;

/// Lower addresses are left to a launch's own regions: its code, arguments and shared memory.
const FIRST_NUMBER: usize = 4;

const MOST_ALLOCATIONS: usize = (1 << (ADDRESS_BITS - OFFSET_BITS)) - FIRST_NUMBER;

/// Allocations start just under a multiple of 2^32, so that a lost carry into the upper half of
/// an address is a fault.
const FIRST_BYTE: u64 = (1 << 32) - 256;

const MOST_BYTES: u64 = (1 << OFFSET_BITS) - FIRST_BYTE;

/// The global memory of an emulated device.
#[derive(Debug, Default)]
pub struct Memory {
    allocations: Vec<Option<Vec<u8>>>,
    /// Oldest first. They are used again as late as can be, so that a stale address faults.
    freed: VecDeque<usize>,
}

impl Memory {
    /// The most that one allocation may have.
    pub const LARGEST_ALLOCATION_BYTES: u64 = MOST_BYTES;

    /// Takes `bytes` as a new allocation and returns its address, a multiple of 256.
    pub fn allocate(&mut self, bytes: Vec<u8>) -> Result<u64> {
        if bytes.len() as u64 > MOST_BYTES {
            return Err(Error(format!("an emulated buffer has at most {MOST_BYTES} bytes")));
        }
        let index = if self.allocations.len() < MOST_ALLOCATIONS {
            self.allocations.push(None);
            self.allocations.len() - 1
        } else {
            self.freed.pop_front().ok_or_else(|| {
                Error(format!("the emulator holds at most {MOST_ALLOCATIONS} buffers; free some"))
            })?
        };
        self.allocations[index] = Some(bytes);
        Ok((((index + FIRST_NUMBER) as u64) << OFFSET_BITS) + FIRST_BYTE)
    }

    /// Ends the allocation that starts at `address`, and returns its contents.
    pub fn free(&mut self, address: u64) -> Result<Vec<u8>> {
        let (index, offset) = split(address);
        let slot = self.allocations.get_mut(index).filter(|_| offset == 0);
        let bytes = slot
            .and_then(Option::take)
            .ok_or_else(|| Error(format!("{address:#x} is not the start of an allocation")))?;
        self.freed.push_back(index);
        Ok(bytes)
    }

    /// Lets an allocation end with the whole word at `address`, if it ends inside it. The halves of a word are
    /// updated by a compare-and-swap of all of it, and real allocations are made of whole words.
    pub(crate) fn admit_atomic(&mut self, address: u64) {
        let (index, offset) = split(address);
        if let Some(Some(bytes)) = self.allocations.get_mut(index)
            && bytes.len() > offset
            && bytes.len() < offset + 4
            && offset % 4 == 0
        {
            bytes.resize(offset + 4, 0);
        }
    }

    /// The `len` bytes at `address`, which must lie inside one allocation.
    #[inline]
    pub fn bytes(&self, address: u64, len: usize) -> Result<&[u8]> {
        let (index, offset) = split(address);
        let allocation = self.allocations.get(index).and_then(Option::as_ref);
        allocation.and_then(|a| a.get(offset..)?.get(..len)).ok_or_else(|| fault(address, len))
    }

    /// As [`Memory::bytes`], for writing.
    #[inline]
    pub fn bytes_mut(&mut self, address: u64, len: usize) -> Result<&mut [u8]> {
        let (index, offset) = split(address);
        let allocation = self.allocations.get_mut(index).and_then(Option::as_mut);
        allocation
            .and_then(|a| a.get_mut(offset..)?.get_mut(..len))
            .ok_or_else(|| fault(address, len))
    }
}

#[inline]
fn split(address: u64) -> (usize, usize) {
    let offset = (address & ((1 << OFFSET_BITS) - 1)).wrapping_sub(FIRST_BYTE);
    (((address >> OFFSET_BITS) as usize).wrapping_sub(FIRST_NUMBER), offset as usize)
}

#[cold]
fn fault(address: u64, len: usize) -> Error {
    Error(format!("{len} bytes at global address {address:#x} are not inside any allocation"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_stay_in_48_bits_and_stale_ones_fault() {
        let mut memory = Memory::default();
        let kept = memory.allocate(vec![7]).unwrap();
        let mut stale = 0;
        for _ in 0..100_000 {
            let address = memory.allocate(vec![0]).unwrap();
            assert!(address < 1 << 48 && memory.bytes(stale, 1).is_err());
            memory.free(address).unwrap();
            stale = address;
        }
        assert_eq!(memory.bytes(kept, 1).unwrap(), [7]);
    }

    #[test]
    fn a_full_memory_refuses_until_a_buffer_is_freed() {
        let mut memory = Memory::default();
        let all: Vec<_> = (0..16_380).map(|_| memory.allocate(vec![0]).unwrap()).collect();
        assert!(memory.allocate(vec![0]).unwrap_err().0.contains("at most 16380 buffers"));
        memory.free(all[5]).unwrap();
        assert_eq!(memory.allocate(vec![0]).unwrap(), all[5]);
    }
}
