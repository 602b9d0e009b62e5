//! The `cpu` device, which interprets the tile IR, and the host memory that `sim:` uses too.

use crate::backend::{Allocation, Backend, Loaded, host_bytes, lock};
use crate::{Buffer, Description, Error, Launch, Numerics, Program, Report, Result};
use std::any::Any;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;
use tilekiln_interpret::Interpreter;
use tilekiln_ir::{Diagnostic, Target};

pub(crate) struct Host {
    description: Description,
    /// A launch locks several buffers, so two at once could wait for each other.
    running: Mutex<()>,
}

struct HostMemory(Mutex<Vec<u8>>);

impl Host {
    pub fn new() -> Self {
        Host { description: Description::cpu(), running: Mutex::default() }
    }
}

impl Backend for Host {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        allocate(bytes)
    }

    fn load(
        &self,
        program: &Program,
        _target: Option<&'static Target>,
        numerics: Numerics,
    ) -> Result<Loaded> {
        let interpreter = Interpreter::new(program.tile_ir()?).map_err(Error::failed)?;
        Ok(Loaded { code: Box::new(interpreter.with_numerics(numerics)), abi: None })
    }

    fn run(&self, launches: &[Launch]) -> Result<Vec<Report>> {
        let _running = lock(&self.running);
        let interpret = |launch: &Launch| {
            let (interpreter, scalars) = (launch.code::<Interpreter>()?, &launch.sizes.scalar_bits);
            run(launch, |tensors, weights| interpreter.run(scalars, tensors, weights))
        };
        launches.iter().map(interpret).collect()
    }
}

pub(crate) fn allocate(bytes: usize) -> Result<Box<dyn Allocation>> {
    Ok(Box::new(HostMemory(Mutex::new(host_bytes(bytes)?))))
}

/// A tensor's bytes. Both IRs' executors take every tensor as `&mut`, so an input that shares its
/// buffer with an earlier one is copied.
enum Held<'a> {
    Locked(MutexGuard<'a, Vec<u8>>),
    Copied(Vec<u8>),
}

/// Times `execute` on a launch's tensors and weights. No other launch of the device runs meanwhile.
pub(crate) fn run(
    launch: &Launch,
    execute: impl FnOnce(&mut [&mut [u8]], &[&[u8]]) -> Result<(), Diagnostic>,
) -> Result<Report> {
    let mut held: Vec<Held> = Vec::new();
    for buffer in &launch.tensors {
        let earlier = launch.tensors.iter().zip(&held).find(|(other, _)| other.overlaps(buffer));
        held.push(match earlier {
            Some((_, Held::Locked(bytes))) => Held::Copied(bytes.to_vec()),
            Some((_, Held::Copied(bytes))) => Held::Copied(bytes.clone()),
            None => Held::Locked(contents(buffer)?),
        });
    }
    let tensors = held.iter_mut().zip(&launch.sizes.tensor_bytes).map(|(held, &size)| match held {
        Held::Locked(bytes) => &mut bytes[..size],
        Held::Copied(bytes) => &mut bytes[..size],
    });
    let mut tensors: Vec<&mut [u8]> = tensors.collect();
    let weights = launch.weights.iter().map(contents).collect::<Result<Vec<_>>>()?;
    let weights: Vec<&[u8]> = weights.iter().map(|bytes| &bytes[..]).collect();

    let start = Instant::now();
    execute(&mut tensors, &weights).map_err(|error| launch.failure(error))?;
    Ok(Report::timed(start.elapsed()))
}

fn contents(buffer: &Buffer) -> Result<MutexGuard<'_, Vec<u8>>> {
    let memory = (buffer.allocation()? as &dyn Any).downcast_ref::<HostMemory>();
    Ok(lock(&memory.ok_or_else(|| Error::invalid("a buffer is not in host memory"))?.0))
}

impl Allocation for HostMemory {
    fn address(&self) -> u64 {
        // Neither executor reads an argument block.
        0
    }

    fn write(&self, offset_bytes: usize, bytes: &[u8]) -> Result<()> {
        lock(&self.0)[offset_bytes..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, offset_bytes: usize, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&lock(&self.0)[offset_bytes..][..bytes.len()]);
        Ok(())
    }
}
