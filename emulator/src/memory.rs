//! Global memory: allocations far apart in a 64-bit address space, so that a stray access faults.

use crate::{Error, Result};

/// Address bits inside one allocation. The bits above them number the allocation, from 1.
const OFFSET_BITS: u32 = 36;

/// Allocations start just under a multiple of 2^32, so that a lost carry into the upper half of
/// an address is a fault.
const FIRST_BYTE: u64 = (1 << 32) - 256;

/// The global memory of an emulated device.
#[derive(Debug, Default)]
pub struct Memory {
    allocations: Vec<Option<Vec<u8>>>,
}

impl Memory {
    /// Takes `bytes` as a new allocation and returns its address, a multiple of 256.
    pub fn allocate(&mut self, bytes: Vec<u8>) -> u64 {
        self.allocations.push(Some(bytes));
        ((self.allocations.len() as u64) << OFFSET_BITS) + FIRST_BYTE
    }

    /// Ends the allocation that starts at `address`, and returns its contents.
    pub fn free(&mut self, address: u64) -> Result<Vec<u8>> {
        let (index, offset) = split(address);
        let slot = self.allocations.get_mut(index).filter(|_| offset == 0);
        slot.and_then(Option::take)
            .ok_or_else(|| Error(format!("{address:#x} is not the start of an allocation")))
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
    (((address >> OFFSET_BITS) as usize).wrapping_sub(1), offset as usize)
}

#[cold]
fn fault(address: u64, len: usize) -> Error {
    Error(format!("{len} bytes at global address {address:#x} are not inside any allocation"))
}
