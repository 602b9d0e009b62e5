//! The `cpu` and `sim:` devices, which run the compiler's own IRs on host memory.

use crate::backend::{Allocation, Backend, Loaded, host_bytes, lock};
use crate::{Api, Buffer, Description, Error, Launch, Numerics, Program, Report, Result};
use std::any::Any;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;
use tilekiln_interpret::Interpreter;
use tilekiln_interpret::simulate;
use tilekiln_ir::{Target, lane};
use tilekiln_lower::lower;

pub(crate) struct Host {
    description: Description,
    /// A launch locks several buffers, so two at once could wait for each other.
    running: Mutex<()>,
}

enum Code {
    Tile(Box<Interpreter>),
    Lane(Box<lane::Function>),
}

struct HostMemory(Mutex<Vec<u8>>);

impl Host {
    pub fn interpreter() -> Self {
        Host { description: Description::cpu(), running: Mutex::default() }
    }

    pub fn simulator(target: &Target) -> Self {
        let name = format!("the lane simulator, as {}", target.name);
        let description = Description::of_target(Api::Simulator, name, target);
        Host { description, running: Mutex::default() }
    }
}

impl Backend for Host {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(HostMemory(Mutex::new(host_bytes(bytes)?))))
    }

    fn load(
        &self,
        program: &Program,
        target: Option<&'static Target>,
        numerics: Numerics,
    ) -> Result<Loaded> {
        let kernel = program.tile_ir()?;
        let Some(target) = target else {
            let interpreter =
                Interpreter::new(kernel).map_err(Error::failed)?.with_numerics(numerics);
            return Ok(Loaded { code: Box::new(Code::Tile(interpreter.into())), abi: None });
        };
        let schedule = program.schedules.get(target.name).cloned().unwrap_or_default();
        let function = lower(kernel, target, numerics, &schedule).map_err(Error::failed)?;
        Ok(Loaded { abi: Some(function.abi.clone()), code: Box::new(Code::Lane(function.into())) })
    }

    fn run(&self, launches: &[Launch]) -> Result<Vec<Report>> {
        let _running = lock(&self.running);
        launches.iter().map(run).collect()
    }
}

/// A tensor's bytes. Both IRs' executors take every tensor as `&mut`, so an input that shares its
/// buffer with an earlier one is copied.
enum Held<'a> {
    Locked(MutexGuard<'a, Vec<u8>>),
    Copied(Vec<u8>),
}

fn run(launch: &Launch) -> Result<Report> {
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

    let (scalars, start) = (&launch.sizes.scalar_bits, Instant::now());
    let outcome = match launch.code()? {
        Code::Tile(interpreter) => interpreter.run(scalars, &mut tensors, &weights),
        Code::Lane(function) => {
            let packed = weights.first().copied().unwrap_or_default();
            simulate::run(function, launch.sizes.grid, scalars, &mut tensors, packed)
        }
    };
    outcome.map_err(|error| launch.failure(error))?;
    Ok(Report::timed(start.elapsed()))
}

fn contents(buffer: &Buffer) -> Result<MutexGuard<'_, Vec<u8>>> {
    let memory = (&*buffer.allocation as &dyn Any).downcast_ref::<HostMemory>();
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
