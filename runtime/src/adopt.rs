//! A caller's own device and memory. Nothing that is adopted is ever destroyed or freed here.

#![allow(unsafe_code)]

use crate::backend::{Adopter, Allocation, Owner};
use crate::native::{CUDA, Native};
use crate::vulkan::{Vulkan, VulkanDevice, VulkanFeatures};
use crate::{Buffer, Device, Error, Result};
use std::sync::Arc;
use tilekiln_ir::signature::BUFFER_ALIGNMENT;

impl Device {
    /// Runs kernels on the caller's Vulkan device. Of [`VulkanGpu::features`], it uses only what
    /// `enabled` names, and so may fall back to a slower target.
    ///
    /// `owner` is dropped once this device and all that was made from it are gone. Pass what keeps
    /// the handles alive, or `()`.
    ///
    /// # Safety
    /// - [`VulkanDevice::gpu`] is as [`VulkanGpu::features`] requires. The device was made from it
    ///   with everything in `enabled`, and the queue is one of the device's, of the stated family.
    /// - The instance and the device live until `owner` is dropped.
    /// - Calls that wait submit to the queue, so nothing else uses the queue during one. They are
    ///   those that upload, zero, pack, read, write or run, and loading that
    ///   [may wait](crate::LoadOptions::may_wait).
    ///
    /// [`VulkanGpu::features`]: crate::VulkanGpu::features
    pub unsafe fn adopt_vulkan(
        handles: &VulkanDevice,
        enabled: &VulkanFeatures,
        owner: impl Send + Sync + 'static,
    ) -> Result<Device> {
        const NAME: &str = "vulkan:adopted";
        // SAFETY: the caller vouches for the handles.
        let backend = unsafe { Vulkan::adopt(handles, enabled, Box::new(owner)) };
        Ok(Device::new(NAME, backend.map_err(|error| error.about(NAME))?))
    }

    /// Runs kernels in the caller's `CUcontext`. `owner` is as for [`Device::adopt_vulkan`].
    ///
    /// [`Device::open`] shares the CUDA runtime's context with `cuda:N`, and HIP's device N with
    /// `hip:N`. Both adopt buffers and streams, so only a context of your own needs this.
    ///
    /// # Safety
    /// `context` is one of the system's CUDA driver, or of the one that `TILEKILN_CUDA_DRIVER`
    /// names, and lives until `owner` is dropped.
    pub unsafe fn adopt_cuda(context: u64, owner: impl Send + Sync + 'static) -> Result<Device> {
        const NAME: &str = "cuda:adopted";
        // SAFETY: the caller vouches for the context.
        let backend = unsafe { Native::adopt(&CUDA, context, Box::new(owner)) };
        Ok(Device::new(NAME, backend.map_err(|error| error.about(NAME))?))
    }

    /// Makes a buffer of the caller's memory, with no copy. `address` is a `VkDeviceAddress`, a
    /// `CUdeviceptr` or a HIP device pointer. It may lie anywhere in an allocation, but must be a
    /// multiple of 16.
    ///
    /// Binding checks it as any other buffer, and finds overlaps by address. It cannot be read or
    /// written from the host. `owner` is dropped once the buffer's clones, the launches that use it
    /// and the streams that hold those are gone. Pass what keeps the memory alive, or `()`.
    ///
    /// # Safety
    /// - The range is inside one allocation that this device's kernels may read and write, and it
    ///   stays so until `owner` is dropped. On Vulkan, it is in a `VkBuffer` with the usage
    ///   `SHADER_DEVICE_ADDRESS`, which the adopted queue family owns or shares.
    /// - No launch is also given the same memory under another address.
    /// - Your own accesses to it are ordered before or after each launch that uses it. That includes
    ///   work on a non-blocking stream, which [`Device::run`] does not wait for.
    pub unsafe fn adopt_buffer(
        &self,
        address: u64,
        bytes: usize,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer> {
        self.adopter()?;
        if bytes == 0 {
            // A driver may read the start of an empty tensor, so it needs memory all the same.
            return self.zeroed(0);
        }
        let problem = if address == 0 || address.checked_add(bytes as u64).is_none() {
            "is no range of device memory"
        } else if !address.is_multiple_of(BUFFER_ALIGNMENT.into()) {
            "is misaligned; kernels need an address that is a multiple of 16"
        } else {
            let allocation = Arc::new(Adopted { address, _owner: Box::new(owner) });
            return Ok(Buffer::new(self, allocation, bytes));
        };
        let name = self.name();
        Err(Error::invalid(format_args!("{name}: {bytes} bytes at {address:#x} {problem}")))
    }

    pub(crate) fn adopter(&self) -> Result<&dyn Adopter> {
        self.backend.adopter().ok_or_else(|| {
            Error::unsupported(format_args!(
                "{} shares nothing with its caller; use `Device::adopt_vulkan`, \
                 `Device::adopt_cuda`, `cuda:N` or `hip:N`",
                self.name()
            ))
        })
    }
}

pub(crate) struct Adopted {
    address: u64,
    _owner: Owner,
}

impl Adopted {
    /// Vulkan copies between handles, and only an address is known.
    pub fn refusal() -> Error {
        Error::unsupported("only kernels reach an adopted buffer; copy it with your own API")
    }
}

impl Allocation for Adopted {
    fn address(&self) -> u64 {
        self.address
    }

    fn write(&self, _offset_bytes: usize, _bytes: &[u8]) -> Result<()> {
        Err(Adopted::refusal())
    }

    fn read(&self, _offset_bytes: usize, _bytes: &mut [u8]) -> Result<()> {
        Err(Adopted::refusal())
    }
}
