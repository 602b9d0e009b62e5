//! Launches that are prepared once and run many times.

use crate::backend::Recorded;
use crate::{Api, Device, Error, Launch, Report, Result};
use std::fmt;

/// Launches that run in order. On CUDA and HIP they are queued on one stream. On Vulkan they are
/// one command buffer, once they are known to take well under half a second on the device.
pub struct Recording {
    device: Device,
    launches: Vec<Launch>,
    recorded: Option<Box<dyn Recorded>>,
}

impl Recording {
    pub(crate) fn new(device: &Device, launches: Vec<Launch>) -> Result<Recording> {
        let record = || device.backend.record(&launches).map_err(|error| error.during(&launches));
        let recorded = if launches.is_empty() { None } else { record()? };
        Ok(Recording { device: device.clone(), launches, recorded })
    }

    /// Its launches.
    pub fn launches(&self) -> &[Launch] {
        &self.launches
    }

    /// Runs the launches, waits for the last, and gives one report for each.
    pub fn run(&mut self) -> Result<Vec<Report>> {
        self.run_with_progress(|_| ())
    }

    /// As [`Recording::run`]. A device that runs on the host calls `progress` before each launch,
    /// with the number of those that are done. A driver's queue is not held up for that.
    pub fn run_with_progress(&mut self, mut progress: impl FnMut(usize)) -> Result<Vec<Report>> {
        if let Some(recorded) = &mut self.recorded {
            let about = |error: Error| error.during(&self.launches).about(self.device.name());
            return recorded.run().map_err(about);
        }
        if !matches!(self.device.description().api, Api::Cpu | Api::Simulator | Api::Emulator) {
            return self.device.run(&self.launches);
        }
        let run = |(done, launch): (usize, &Launch)| {
            progress(done);
            launch.run()
        };
        self.launches.iter().enumerate().map(run).collect()
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recording({} launches on {})", self.launches.len(), self.device.name())
    }
}
