//! The `cuda` and `hip` devices: the vendors' own drivers, opened at run time.
//!
//! HIP copies CUDA's driver API, so one back end serves both, and [`driver::Vendor`] holds the
//! differences. All work goes to the default stream, which orders it, and is waited for. Each
//! object holds its context, and enters it for every call, so any thread may use or drop it.

#![allow(unsafe_code)]

mod context;
mod cuda;
mod driver;
mod hip;
mod memory;
mod module;
mod timer;

use crate::backend::{Allocation, Backend, Loaded, lock, required};
use crate::{Description, Error, Launch, Numerics, Program, Report, Result};
use context::Context;
pub(crate) use cuda::CUDA;
use driver::Loader;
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
                let module: &Module = launch.code()?;
                for dispatch in launch.dispatches() {
                    module.launch(&current, dispatch).map_err(|error| launch.failure(error))?;
                }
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
}
