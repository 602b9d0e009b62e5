//! Memory on a device.

use crate::backend::{Allocation, host_bytes};
use crate::{Device, Error, Result};
use std::fmt;
use std::sync::{Arc, OnceLock};

/// Memory on one device. A clone is the same memory, which lives until the last clone and the last
/// launch that uses it are dropped.
#[derive(Clone)]
pub struct Buffer {
    /// A graph sets it for its own buffers when it is built, and may give several the same one.
    memory: Arc<OnceLock<Arc<dyn Allocation>>>,
    pub(crate) device: Device,
    pub(crate) bytes: usize,
}

impl Buffer {
    pub(crate) fn new(device: &Device, allocation: Arc<dyn Allocation>, bytes: usize) -> Buffer {
        Buffer { memory: Arc::new(allocation.into()), device: device.clone(), bytes }
    }

    pub(crate) fn without_memory(device: &Device, bytes: usize) -> Buffer {
        Buffer { memory: Arc::default(), device: device.clone(), bytes }
    }

    /// Its size.
    pub fn size_bytes(&self) -> usize {
        self.bytes
    }

    /// Copies `bytes` into it, from `offset_bytes` on.
    pub fn write(&self, offset_bytes: usize, bytes: &[u8]) -> Result<()> {
        self.check_range(offset_bytes, bytes.len())?;
        if bytes.is_empty() { Ok(()) } else { self.allocation()?.write(offset_bytes, bytes) }
    }

    /// Fills `bytes` from it, from `offset_bytes` on.
    pub fn read(&self, offset_bytes: usize, bytes: &mut [u8]) -> Result<()> {
        self.check_range(offset_bytes, bytes.len())?;
        if bytes.is_empty() { Ok(()) } else { self.allocation()?.read(offset_bytes, bytes) }
    }

    /// All its contents.
    pub fn download(&self) -> Result<Vec<u8>> {
        let mut bytes = host_bytes(self.bytes)?;
        self.read(0, &mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn allocation(&self) -> Result<&dyn Allocation> {
        let missing = || Error::invalid("the buffer has no memory until its graph is built");
        self.memory.get().map(Arc::as_ref).ok_or_else(missing)
    }

    pub(crate) fn has_memory(&self) -> bool {
        self.memory.get().is_some()
    }

    /// Gives a buffer without memory, and its clones, the start of one that is at least as large.
    pub(crate) fn take_memory_of(&self, other: &Buffer) {
        if let Some(allocation) = other.memory.get() {
            self.memory.get_or_init(|| allocation.clone());
        }
    }

    /// Zero on a device that has no addresses, and for a buffer without memory.
    #[doc(hidden)]
    pub fn address(&self) -> u64 {
        self.memory.get().map_or(0, |allocation| allocation.address())
    }

    /// A number that only its clones share, for as long as it lives.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.memory).addr()
    }

    /// Whether two buffers of one device have memory in common.
    pub(crate) fn overlaps(&self, other: &Buffer) -> bool {
        let (Some(own), Some(others)) = (self.memory.get(), other.memory.get()) else {
            return self.identity() == other.identity();
        };
        let [a, b] = [self, other].map(|it| it.address()..it.address() + it.bytes as u64);
        Arc::ptr_eq(own, others) || a.start != 0 && a.start.max(b.start) < a.end.min(b.end)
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
