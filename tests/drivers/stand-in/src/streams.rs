//! CUDA's copies and page-locked memory. The runtime uses none; cudarc and the benchmark's peers do.
//!
//! All streams of a device share its one queue, which is an order that any of them allows.

use crate::entry::export;
use crate::machine::Work;
use crate::shared::give;
use crate::{Code, require};

export! { Cuda, machine:
    fn cuEventSynchronize(event: u64) {
        machine.event(event)?;
        machine.wait()
    }

    fn cuEventQuery(event: u64) {
        machine.event(event)?;
        machine.wait()
    }

    fn cuStreamWaitEvent(stream: u64, event: u64, flags: u32) {
        require(flags == 0, Code::VALUE, "only the default flags are played")?;
        machine.idle_stream(stream)?;
        machine.event(event).map(drop)
    }

    fn cuMemAllocHost_v2(address: *mut u64, bytes: usize) {
        require(bytes > 0, Code::VALUE, "the size is zero")?;
        give(address, machine.allocate_on_host(bytes)?)
    }

    fn cuMemFreeHost(address: u64) {
        machine.free_on_host(address)
    }

    fn cuMemsetD8_v2(to: u64, value: u8, bytes: usize) {
        machine.range(to, bytes).map(|to| to.fill(value))
    }

    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: u64) {
        machine.queue(stream, Work::Copy { to, from, bytes })
    }

    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: u64) {
        machine.idle_stream(stream)?;
        machine.range(to, bytes).map(|to| from.copy_to(to.as_mut_ptr(), bytes))
    }

    fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize, stream: u64) {
        machine.idle_stream(stream)?;
        machine.range(from, bytes).map(|from| to.copy_from(from.as_ptr(), bytes))
    }
}
