//! CUDA's copies, graphs and page-locked memory. The runtime uses none; the benchmark's peers do.
//!
//! All streams of a device share its one queue, which is an order that any of them allows.

use crate::entry::export;
use crate::machine::{Object, Work, bad_handle};
use crate::shared::give;
use crate::{Code, Refusal, require};

export! { Cuda, machine:
    fn cuStreamBeginCapture_v2(stream: u64, mode: i32) {
        require((0..=2).contains(&mode), Code::VALUE, "the mode is unknown")?;
        machine.idle_stream(stream)?;
        *machine.capture(stream)? = Some(Vec::new());
        Ok(())
    }

    fn cuStreamEndCapture(stream: u64, graph: *mut u64) {
        let work = machine.capture(stream)?.take();
        let work = work.ok_or(Refusal(Code::VALUE, "the stream is not capturing".into()))?;
        give(graph, machine.create(Object::Graph { work, is_instantiated: false })?)
    }

    fn cuGraphInstantiateWithFlags(instance: *mut u64, graph: u64, flags: u64) {
        require(flags == 0, Code::VALUE, "only the default flags are played")?;
        let Object::Graph { work, is_instantiated: false } = machine.object(graph)? else {
            return Err(bad_handle());
        };
        let copy = Object::Graph { work: work.clone(), is_instantiated: true };
        give(instance, machine.create(copy)?)
    }

    fn cuGraphLaunch(instance: u64, stream: u64) {
        let Object::Graph { work, is_instantiated: true } = machine.object(instance)? else {
            return Err(bad_handle());
        };
        work.clone().into_iter().try_for_each(|work| machine.queue(stream, work))
    }

    fn cuGraphDestroy(graph: u64) {
        machine.wait()?;
        machine.destroy(graph, |it| matches!(it, Object::Graph { is_instantiated: false, .. }))
    }

    fn cuGraphExecDestroy(instance: u64) {
        machine.wait()?;
        machine.destroy(instance, |it| matches!(it, Object::Graph { is_instantiated: true, .. }))
    }

    fn cuEventSynchronize(event: u64) {
        machine.event(event)?;
        machine.wait()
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

    fn cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: u64) {
        machine.queue(stream, Work::Fill { to, value, bytes })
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
