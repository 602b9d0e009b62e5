//! Launches that are prepared once and run many times.

use crate::backend::Recorded;
use crate::{Api, Device, Error, Launch, Report, Result};
use std::fmt;
use std::sync::Arc;

/// Launches that run in order. On CUDA and HIP they are one driver graph from their second run on.
/// On Vulkan they are one command buffer, once they are known to take well under half a second on
/// the device.
pub struct Recording {
    pub(crate) device: Device,
    pub(crate) launches: Arc<[Launch]>,
    pub(crate) recorded: Option<Box<dyn Recorded>>,
}

impl Recording {
    pub(crate) fn new(device: &Device, launches: Vec<Launch>) -> Result<Recording> {
        let launches: Arc<[Launch]> = launches.into();
        let record = || device.backend.record(&launches).map_err(|error| error.during(&launches));
        let recorded = if launches.is_empty() { None } else { record()? };
        Ok(Recording { device: device.clone(), launches, recorded })
    }

    /// Its launches.
    pub fn launches(&self) -> &[Launch] {
        &self.launches
    }

    /// Runs the launches, and waits for the last.
    pub fn run(&mut self) -> Result<()> {
        self.run_with_progress(|_| ())
    }

    /// As [`Recording::run`]. A device that runs on the host calls `progress` before each launch,
    /// with the number of those that are done. A driver's queue is not held up for that.
    pub fn run_with_progress(&mut self, mut progress: impl FnMut(usize)) -> Result<()> {
        if let Some(recorded) = &mut self.recorded {
            return recorded.run().map_err(|error| self.failure(error));
        }
        if !matches!(self.device.description().api, Api::Cpu | Api::Simulator | Api::Emulator) {
            return self.device.run_untimed(&self.launches);
        }
        self.launches.iter().enumerate().try_for_each(|(done, launch)| {
            progress(done);
            launch.run().map(drop)
        })
    }

    /// As [`Recording::run`], and gives one report for each launch. On CUDA and HIP that takes an
    /// event after each, and no driver graph, so the whole is slower.
    pub fn run_timed(&mut self) -> Result<Vec<Report>> {
        let Some(recorded) = &mut self.recorded else { return self.device.run(&self.launches) };
        recorded.run_timed().map_err(|error| self.failure(error))
    }

    /// Says which device and kernels an error in running it is about.
    pub(crate) fn failure(&self, error: Error) -> Error {
        error.during(&self.launches).about(self.device.name())
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recording({} launches on {})", self.launches.len(), self.device.name())
    }
}
