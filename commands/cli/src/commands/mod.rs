//! One module for each command: its options, and its `execute`.

pub mod bench;
pub mod build;
pub mod check;
pub mod devices;
pub mod emit;
pub mod explain;
pub mod export;
pub mod kernels;
pub mod new;
pub mod run;
pub mod stats;
pub mod targets;
pub mod tune;
pub mod verify;
mod warnings;

use serde::Serialize;
use std::fmt;
use tilekiln_runtime::{Api, Description, Kernel, Numerics};

/// What ran, and where. Every report of a run starts with it.
#[derive(Clone, Serialize)]
pub struct Origin {
    pub kernel: String,
    pub device: String,
    pub device_name: String,
    /// What the times are times of.
    pub runs_on: &'static str,
    pub target: Option<&'static str>,
    pub numerics: Numerics,
}

impl Origin {
    pub fn of(kernel: &Kernel) -> Origin {
        let device = kernel.device();
        Origin {
            kernel: kernel.signature().name.clone(),
            device: device.name().into(),
            device_name: device.description().name.clone(),
            runs_on: runs_on(device.description()),
            target: kernel.target(),
            numerics: kernel.numerics(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {} ({}; {})", self.kernel, self.device, self.device_name, self.runs_on)?;
        match self.target {
            Some(target) => write!(f, ", {target}, {}", self.numerics),
            None if self.numerics == Numerics::Vendor => write!(f, ", vendor"),
            None => write!(f, ", exact"),
        }
    }
}

pub(crate) fn runs_on(device: &Description) -> &'static str {
    match device.api {
        Api::Cpu | Api::Simulator | Api::Emulator => "CPU",
        _ if device.software => "software driver",
        _ => "hardware",
    }
}
