//! Memory on a device.

use crate::backend::{Allocation, host_bytes};
use crate::{Device, Error, Result};
use std::fmt;
use std::sync::Arc;

/// Memory on one device. A clone is the same memory, which lives until the last clone and the last
/// launch that uses it are dropped.
#[derive(Clone)]
pub struct Buffer {
    pub(crate) allocation: Arc<dyn Allocation>,
    pub(crate) device: Device,
    pub(crate) bytes: usize,
}

impl Buffer {
    /// Its size.
    pub fn size_bytes(&self) -> usize {
        self.bytes
    }

    /// Copies `bytes` into it, from `offset_bytes` on.
    pub fn write(&self, offset_bytes: usize, bytes: &[u8]) -> Result<()> {
        self.check_range(offset_bytes, bytes.len())?;
        if bytes.is_empty() { Ok(()) } else { self.allocation.write(offset_bytes, bytes) }
    }

    /// Fills `bytes` from it, from `offset_bytes` on.
    pub fn read(&self, offset_bytes: usize, bytes: &mut [u8]) -> Result<()> {
        self.check_range(offset_bytes, bytes.len())?;
        if bytes.is_empty() { Ok(()) } else { self.allocation.read(offset_bytes, bytes) }
    }

    /// All its contents.
    pub fn download(&self) -> Result<Vec<u8>> {
        let mut bytes = host_bytes(self.bytes)?;
        self.read(0, &mut bytes)?;
        Ok(bytes)
    }

    /// Whether two buffers of one device have memory in common.
    pub(crate) fn overlaps(&self, other: &Buffer) -> bool {
        let [own, others] = [self, other].map(|buffer| {
            let start = buffer.allocation.address();
            start..start + buffer.bytes as u64
        });
        let share_addresses = own.start.max(others.start) < own.end.min(others.end);
        Arc::ptr_eq(&self.allocation, &other.allocation) || own.start != 0 && share_addresses
    }

    pub(crate) fn check_range(&self, offset: usize, length: usize) -> Result<()> {
        if offset.checked_add(length).is_some_and(|end| end <= self.bytes) {
            return Ok(());
        }
        let size = self.bytes;
        Err(Error::invalid(format_args!(
            "{length} bytes at offset {offset} are not inside a buffer of {size} bytes"
        )))
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes on {})", self.bytes, self.device.name())
    }
}
