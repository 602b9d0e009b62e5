//! The `cuda` and `hip` devices: the vendors' own drivers, opened at run time.
//!
//! HIP copies CUDA's driver API, so one back end serves both, and [`driver::Vendor`] holds the
//! differences. Work goes to the default stream, which orders it, and is waited for, unless it is
//! for a caller's stream. Each object holds its context, and enters it for every call, so any thread
//! may use or drop it.

#![allow(unsafe_code)]

mod context;
mod cuda;
mod driver;
mod hip;
mod memory;
mod module;
mod timer;

use crate::backend::{Adopter, Allocation, Backend, Loaded, Owner, lock, required};
use crate::{Description, Error, Launch, Numerics, Program, Report, Result};
use context::{Context, Current};
pub(crate) use cuda::CUDA;
use driver::{Handle, Loader, call};
pub(crate) use hip::HIP;
use memory::DeviceMemory;
use module::Module;
use std::sync::{Arc, Mutex};
use tilekiln_ir::Target;
use timer::Event;

pub(crate) struct Native {
    context: Arc<Context>,
    description: Description,
    /// Keeps another thread's launches from between a run's events.
    running: Mutex<()>,
}

/// Every device of one driver, in the order of their numbers.
pub(crate) fn describe_all(loader: &'static Loader) -> Result<Vec<Result<Description>>> {
    let driver = loader.driver()?;
    Ok((0..driver.devices).map(|number| driver.describe(number)).collect())
}

impl Native {
    pub fn open(loader: &'static Loader, number: usize) -> Result<Native> {
        let (driver, kind) = (loader.driver()?, loader.kind);
        let Some(number) = number.try_into().ok().filter(|&number| number < driver.devices) else {
            let last = driver.devices - 1;
            return Err(Error::unavailable(format_args!(
                "there is no {kind}:{number}; the last is {kind}:{last}"
            )));
        };
        let about = |error: Error| error.about(format_args!("{kind}:{number}"));
        let description = driver.describe(number).map_err(about)?;
        let context = Arc::new(Context::new(driver, number).map_err(about)?);
        Ok(Native { context, description, running: Mutex::default() })
    }

    /// # Safety
    /// `context` is one of this loader's driver, and lives as long as `owner`.
    pub unsafe fn adopt(loader: &'static Loader, context: u64, owner: Owner) -> Result<Native> {
        if context == 0 {
            return Err(Error::invalid("the context is null"));
        }
        let driver = loader.driver()?;
        // SAFETY: the caller vouches for the context.
        let (context, number) = unsafe { Context::adopt(driver, Handle(context as usize), owner) }?;
        let description = driver.describe(number)?;
        Ok(Native { context: Arc::new(context), description, running: Mutex::default() })
    }
}

impl Backend for Native {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(DeviceMemory::new(&self.context, bytes)?))
    }

    fn load(
        &self,
        program: &Program,
        target: Option<&'static Target>,
        numerics: Numerics,
    ) -> Result<Loaded> {
        let binary = program.binary_for(&self.description, required(target)?, numerics)?;
        let code = Box::new(Module::new(&self.context, program.name(), &binary)?);
        Ok(Loaded { code, abi: Some(binary.entry.abi) })
    }

    fn run(&self, launches: &[Launch]) -> Result<Vec<Report>> {
        let _running = lock(&self.running);
        let current = self.context.enter()?;
        let events = (0..=launches.len()).map(|_| Event::new(&current));
        let events = events.collect::<Result<Vec<_>>>()?;
        let queued = events[0].record().and_then(|()| {
            launches.iter().zip(&events[1..]).try_for_each(|(launch, end)| {
                queue(&current, Handle::DEFAULT_STREAM, launch)?;
                end.record()
            })
        });
        // Even after a failure, earlier launches may still be using their buffers.
        let finished = current.wait().map_err(|error| match launches {
            [only] => only.failure(error),
            _ => error,
        });
        queued.and(finished)?;
        events.windows(2).map(|pair| pair[1].since(&pair[0]).map(Report::timed)).collect()
    }

    fn adopter(&self) -> Option<&dyn Adopter> {
        Some(self)
    }
}

impl Adopter for Native {
    unsafe fn launch(&self, stream: u64, launches: &[Launch]) -> Result<()> {
        let current = self.context.enter()?;
        launches.iter().try_for_each(|launch| queue(&current, Handle(stream as usize), launch))
    }

    // A copy from the host may wait, or read its source later. A fill takes its value at once.
    unsafe fn write(&self, stream: u64, writes: &[(&dyn Allocation, &[u8])]) -> Result<()> {
        let mut words = writes.iter().flat_map(|(allocation, bytes)| {
            (allocation.address()..).step_by(4).zip(bytes.as_chunks().0)
        });
        // SAFETY: the caller vouches for the stream, and each word is inside its allocation.
        self.context.with(|driver| unsafe {
            words.try_for_each(|(address, &word)| {
                let (value, stream) = (u32::from_le_bytes(word), Handle(stream as usize));
                call!(driver.common.set_words, address, value, 1, stream)
            })
        })
    }
}

fn queue(current: &Current, stream: Handle, launch: &Launch) -> Result<()> {
    let module: &Module = launch.code()?;
    let queue = |dispatch| module.launch(current, stream, dispatch);
    launch.dispatches().iter().try_for_each(queue).map_err(|error| launch.failure(error))
}
