//! Device memory. Both drivers align it to at least 256 bytes.

use super::context::Context;
use super::driver::{Handle, call};
use crate::Result;
use crate::backend::Allocation;
use std::sync::Arc;

pub(super) struct DeviceMemory {
    context: Arc<Context>,
    address: u64,
}

impl DeviceMemory {
    pub fn new(context: &Arc<Context>, bytes: usize) -> Result<DeviceMemory> {
        // CUDA refuses a size of zero, and HIP answers it with a null pointer.
        let (mut address, size) = (0, bytes.max(1));
        // SAFETY: the pointer is to a device address.
        let made =
            context.with(|driver| unsafe { call!(driver.common.allocate, &mut address, size) });
        made.map_err(|error| error.about(format_args!("a buffer of {bytes} bytes")))?;
        Ok(DeviceMemory { context: context.clone(), address })
    }
}

impl Allocation for DeviceMemory {
    fn address(&self) -> u64 {
        self.address
    }

    fn write(&self, offset_bytes: usize, bytes: &[u8]) -> Result<()> {
        let address = self.address + offset_bytes as u64;
        // SAFETY: the range is inside the allocation, and the length is the slice's.
        self.context.with(|driver| unsafe {
            call!(driver.common.upload, address, bytes.as_ptr(), bytes.len())?;
            // The copy may return once the bytes are staged, before they reach the device.
            call!(driver.common.wait, Handle::DEFAULT_STREAM)
        })
    }

    fn read(&self, offset_bytes: usize, bytes: &mut [u8]) -> Result<()> {
        let address = self.address + offset_bytes as u64;
        // SAFETY: the range is inside the allocation, and the length is the slice's.
        self.context.with(|driver| unsafe {
            call!(driver.common.download, bytes.as_mut_ptr(), address, bytes.len())
        })
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: the address is an allocation's, and every launch that used it is over.
        let _ = self.context.with(|driver| unsafe { call!(driver.common.free, self.address) });
    }
}
