//! Collects a graph's buffers and launches, and gives them memory.

use super::liveness::{self, Assignment, Request};
use super::{Graph, Port};
use crate::{Buffer, Device, Error, Launch, Result};
use std::collections::BTreeMap;

/// A [`Graph`] that is being put together.
///
/// Its buffers have no memory until [`GraphBuilder::build`]. Before that they can be bound, but
/// neither read nor written, and a launch that is bound to one can only be pushed. Its launches may
/// also use any other buffer of the device, whose memory is never shared.
#[derive(Debug)]
pub struct GraphBuilder {
    device: Device,
    launches: Vec<Launch>,
    buffers: Vec<Planned>,
    /// The place of each of `buffers`, by its identity.
    places: BTreeMap<usize, usize>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    cleared: Vec<Buffer>,
}

#[derive(Debug)]
struct Planned {
    buffer: Buffer,
    is_transient: bool,
    /// The first and the last launch that use it.
    life: Option<[usize; 2]>,
}

impl GraphBuilder {
    /// A graph with no launches yet.
    pub fn new(device: &Device) -> GraphBuilder {
        let (launches, buffers, places, inputs, outputs, cleared) = Default::default();
        GraphBuilder { device: device.clone(), launches, buffers, places, inputs, outputs, cleared }
    }

    /// A buffer for an intermediate result. It holds its contents from the first launch that uses
    /// it, which must write all that is ever read, to the last. Other buffers have its memory before
    /// and after.
    pub fn transient(&mut self, bytes: usize) -> Result<Buffer> {
        self.add(bytes, true)
    }

    /// A buffer with memory of its own, which starts as zeros and lasts from run to run.
    pub fn persistent(&mut self, bytes: usize) -> Result<Buffer> {
        self.add(bytes, false)
    }

    /// As [`GraphBuilder::persistent`], but it is filled with zeros before each run, for launches
    /// to add to.
    pub fn cleared(&mut self, bytes: usize) -> Result<Buffer> {
        let buffer = self.persistent(bytes)?;
        self.cleared.push(buffer.clone());
        Ok(buffer)
    }

    /// Names a buffer that a host writes before a run. It is then persistent.
    pub fn input(&mut self, port: Port) {
        self.keep(&port.buffer);
        self.inputs.push(port);
    }

    /// Names a buffer that a host reads after a run. It is then persistent.
    pub fn output(&mut self, port: Port) {
        self.keep(&port.buffer);
        self.outputs.push(port);
    }

    /// As [`GraphBuilder::output`], after the buffer's last launch. If it is transient, it has the memory of
    /// those that ended before it began.
    pub(crate) fn result(&mut self, port: Port) {
        if let Some(place) = self.place(&port.buffer) {
            self.buffers[place].life.iter_mut().for_each(|life| life[1] = liveness::AFTER_THE_RUN);
        }
        self.outputs.push(port);
    }

    /// Has any buffer filled with zeros before each run.
    pub(crate) fn clear(&mut self, buffer: &Buffer) {
        self.cleared.push(buffer.clone());
    }

    /// Adds a launch, which sees what the earlier ones wrote. Its workspace, if it needs one,
    /// becomes a transient buffer.
    pub fn push(&mut self, mut launch: Launch) -> Result<()> {
        self.device.check_owns(std::slice::from_ref(&launch))?;
        let is_foreign = |buffer: &Buffer| !buffer.has_memory() && self.place(buffer).is_none();
        if let Some(number) = launch.tensors.iter().position(is_foreign) {
            return Err(refusal(&launch, number, "is a buffer of another graph that is not built"));
        }
        let bytes = launch.workspace_bytes();
        launch.unplace((bytes > 0).then(|| self.transient(bytes)).transpose()?);
        let now = self.launches.len();
        for buffer in launch.tensors.iter().chain(&launch.workspace) {
            if let Some(place) = self.place(buffer) {
                self.buffers[place].life.get_or_insert([now; 2])[1] = now;
            }
        }
        self.launches.push(launch);
        Ok(())
    }

    /// The launches so far.
    pub fn launches(&self) -> &[Launch] {
        &self.launches
    }

    /// The memory that [`GraphBuilder::build`] would allocate for its buffers.
    pub fn memory_bytes(&self) -> u64 {
        self.assignment().allocation_bytes.iter().map(|&bytes| bytes as u64).sum()
    }

    /// Gives the buffers memory, and records the launches.
    pub fn build(mut self) -> Result<Graph> {
        self.check_first_uses()?;
        let Assignment { allocation_bytes, allocations } = self.assignment();
        let memory = allocation_bytes.into_iter().map(|bytes| self.device.zeroed(bytes));
        let memory = memory.collect::<Result<Vec<_>>>()?;
        for (planned, allocation) in self.buffers.iter().zip(allocations) {
            planned.buffer.take_memory_of(&memory[allocation]);
        }
        for launch in &mut self.launches {
            launch.place().map_err(|error| error.about(&launch.kernel.signature().name))?;
        }
        let has_run = self.cleared.iter().any(|buffer| self.place(buffer).is_none());
        let GraphBuilder { device, launches, inputs, outputs, cleared, .. } = self;
        Ok(Graph { recording: device.record(launches)?, inputs, outputs, cleared, has_run })
    }

    fn add(&mut self, bytes: usize, is_transient: bool) -> Result<Buffer> {
        self.device.check_allocation(bytes)?;
        let buffer = Buffer::without_memory(&self.device, bytes);
        self.places.insert(buffer.identity(), self.buffers.len());
        self.buffers.push(Planned { buffer: buffer.clone(), is_transient, life: None });
        Ok(buffer)
    }

    fn place(&self, buffer: &Buffer) -> Option<usize> {
        self.places.get(&buffer.identity()).copied()
    }

    fn keep(&mut self, buffer: &Buffer) {
        if let Some(place) = self.place(buffer) {
            self.buffers[place].is_transient = false;
        }
    }

    fn assignment(&self) -> Assignment {
        let request = |Planned { buffer, is_transient, life }: &Planned| Request {
            bytes: buffer.bytes,
            life: life.filter(|_| *is_transient && buffer.bytes > 0),
        };
        liveness::assign(&self.buffers.iter().map(request).collect::<Vec<_>>())
    }

    /// A launch that reads a transient buffer before any has written it would see another's contents.
    fn check_first_uses(&self) -> Result<()> {
        let mut is_defined: Vec<bool> = self.buffers.iter().map(|it| !it.is_transient).collect();
        for launch in &self.launches {
            for (number, tensor) in launch.kernel.signature().tensors.iter().enumerate() {
                let place = self.place(&launch.tensors[number]);
                let Some(place) = place.filter(|_| launch.sizes.tensor_bytes[number] > 0) else {
                    continue;
                };
                is_defined[place] |= tensor.writable;
                if !is_defined[place] {
                    let why = "is a transient buffer that no earlier launch writes; make it \
                               persistent, or push its writer first";
                    return Err(refusal(launch, number, why));
                }
            }
        }
        Ok(())
    }
}

fn refusal(launch: &Launch, tensor: usize, why: &str) -> Error {
    let signature = launch.kernel.signature();
    let name = &signature.tensors[tensor].name;
    Error::invalid(format_args!("tensor `{name}` {why}")).about(&signature.name)
}
