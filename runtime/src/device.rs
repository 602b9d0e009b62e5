//! An open device.

use crate::backend::Backend;
use crate::layouts::Probed;
use crate::{Buffer, Description, Error, Kernel, Launch, Listing, LoadOptions, Program, Report};
use crate::{Recording, Result, choice};
use std::fmt;
use std::sync::Arc;
use tilekiln_ir::Target;

/// Something that runs kernels. A clone is the same device.
#[derive(Clone)]
pub struct Device {
    pub(crate) backend: Arc<dyn Backend>,
    name: Arc<str>,
    /// The targets that `auto` found not to work here.
    avoided: Arc<[&'static str]>,
    pub(crate) probed: Arc<Probed>,
}

impl Device {
    /// Opens a device by its name:
    ///
    /// - `auto`: the best one present. [`Auto`](crate::Auto) can test it first, and explain it.
    /// - `cpu`: the tile interpreter.
    /// - `vulkan`, `cuda` or `hip`, with `:N` for a device other than the first.
    /// - `sim:TARGET`: that target's lane IR in the simulator.
    /// - `emu:TARGET`: that target's finished binary in the emulator. With `:inexact` after it,
    ///   matrix instructions add with the errors of real units. With `:shuffled`, a target that assumes
    ///   layouts finds other ones.
    pub fn open(name: &str) -> Result<Device> {
        choice::open(name)
    }

    /// The devices present, and the drivers that could not be used. It leaves out `sim:` and
    /// `emu:`, which exist for every target.
    pub fn list() -> Vec<Listing> {
        choice::list()
    }

    pub(crate) fn new(name: impl Into<Arc<str>>, backend: impl Backend + 'static) -> Device {
        let (avoided, probed) = Default::default();
        Device { backend: Arc::new(backend), name: name.into(), avoided, probed }
    }

    pub(crate) fn avoiding(self, targets: impl Iterator<Item = &'static str>) -> Device {
        Device { avoided: targets.collect(), ..self }
    }

    /// The targets that [`Device::load`] chooses from, fastest first: those of its description,
    /// less any that failed a self-test, or a probe of their layouts.
    pub fn targets(&self) -> Vec<&'static str> {
        let mut names = self.description().targets();
        let is_ruled_out = |name| Target::named(name).is_some_and(|it| self.probed.rules_out(it));
        names.retain(|name| !self.avoided.contains(name) && !is_ruled_out(name));
        names
    }

    /// The name that opens this device, such as `vulkan:0`. It is never `auto`. An adopted device
    /// is `vulkan:adopted` or `cuda:adopted`, which open nothing.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it is, and what it can do.
    pub fn description(&self) -> &Description {
        self.backend.description()
    }

    /// A new buffer that holds `bytes`.
    pub fn upload(&self, bytes: &[u8]) -> Result<Buffer> {
        let buffer = self.allocate(bytes.len())?;
        buffer.write(0, bytes)?;
        Ok(buffer)
    }

    /// A new buffer of zeros.
    pub fn zeroed(&self, bytes: usize) -> Result<Buffer> {
        const PIECE_BYTES: usize = 16 << 20;
        let buffer = self.allocate(bytes)?;
        let zeros = vec![0; bytes.min(PIECE_BYTES)];
        for offset in (0..bytes).step_by(PIECE_BYTES) {
            buffer.write(offset, &zeros[..PIECE_BYTES.min(bytes - offset)])?;
        }
        Ok(buffer)
    }

    /// Prepares a program to run here. A target or a binary that does not fit is refused.
    pub fn load(&self, program: &Program, options: &LoadOptions) -> Result<Kernel> {
        Kernel::load(self, program, options)
            .map_err(|error| error.about(format_args!("{} on {}", program.name(), self.name)))
    }

    /// Runs launches in order, and waits for the last. Gives one report for each. They are queued
    /// together, except that Vulkan gets at most about half a second of work in one submission.
    pub fn run(&self, launches: &[Launch]) -> Result<Vec<Report>> {
        self.check_can_run(launches)?;
        if launches.is_empty() {
            return Ok(Vec::new());
        }
        self.backend.run(launches).map_err(|error| error.during(launches).about(&self.name))
    }

    /// As [`Device::run`], but with no reports, so CUDA and HIP record no event.
    pub fn run_untimed(&self, launches: &[Launch]) -> Result<()> {
        self.check_can_run(launches)?;
        if launches.is_empty() {
            return Ok(());
        }
        self.backend.run_untimed(launches).map_err(|error| error.during(launches).about(&self.name))
    }

    /// Prepares launches to be run together many times. Between runs, their buffers' contents may
    /// change, but not their scalars.
    pub fn record(&self, launches: Vec<Launch>) -> Result<Recording> {
        self.check_can_run(&launches)?;
        Recording::new(self, launches).map_err(|error| error.about(&self.name))
    }

    pub(crate) fn check_can_run(&self, launches: &[Launch]) -> Result<()> {
        self.check_owns(launches)?;
        let Some(launch) = launches.iter().find(|launch| !launch.is_placed) else { return Ok(()) };
        Err(Error::invalid(format_args!(
            "{} was bound to a buffer that had no memory; push it to that buffer's graph, and run \
             the graph",
            launch.kernel.signature().name
        )))
    }

    pub(crate) fn check_owns(&self, launches: &[Launch]) -> Result<()> {
        if let Some(launch) = launches.iter().find(|launch| !launch.kernel.device().is(self)) {
            let (name, here) = (&launch.kernel.signature().name, &self.name);
            return Err(Error::invalid(format_args!(
                "{name} was loaded on another device, so it cannot run on this {here}"
            )));
        }
        Ok(())
    }

    /// Whether the two came from one call to `open`.
    pub(crate) fn is(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.backend, &other.backend)
    }

    /// A new buffer of unspecified contents.
    #[doc(hidden)]
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.check_allocation(bytes)?;
        let allocation = self.backend.allocate(bytes).map_err(|error| error.about(&self.name))?;
        Ok(Buffer::new(self, allocation.into(), bytes))
    }

    pub(crate) fn check_allocation(&self, bytes: usize) -> Result<()> {
        let (name, most) = (&self.name, self.description().allocation_bytes);
        if bytes as u64 > most {
            return Err(Error::unsupported(format_args!(
                "{name}: a buffer of {bytes} bytes is more than the device's limit of {most}"
            )));
        }
        Ok(())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.name)
    }
}
