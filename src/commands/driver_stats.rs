//! `tilekiln driver-stats`: what the first Vulkan device's compiler makes of one target's modules,
//! as JSON. It is hidden, and may change: it serves `scripts/mesa-stats`.

use anyhow::{Context, Result};
use serde_json::json;
use std::path::PathBuf;
use tilekiln_cli::options::target_named;
use tilekiln_cli::{terminal, usage};
use tilekiln_runtime::{
    Device, ErrorKind, Library, Numerics, driver_compile_time, driver_statistics,
};

#[derive(clap::Args)]
pub struct Options {
    /// A folder that `tilekiln build` wrote
    folder: PathBuf,
    target: String,
    /// Give only the seconds that it takes to load them all
    #[arg(long)]
    time: bool,
}

pub fn execute(options: &Options) -> Result<()> {
    usage::refuse(&["tuning"], "on modules that are built already")?;
    target_named(&options.target)?;
    let (device, mut binaries, mut misfits) = (Device::open("vulkan")?, Vec::new(), Vec::new());
    #[allow(unsafe_code)]
    // SAFETY: the user names a folder of their own build, for the driver to compile.
    let library = unsafe { Library::open(&options.folder) }?;
    for program in library.programs() {
        for &numerics in Numerics::COMPILED.iter() {
            let binary = match program.binary(&options.target, numerics) {
                Err(error) if error.kind() == ErrorKind::Unsupported => continue,
                binary => binary?,
            };
            let name = program.name();
            if let Err(why) = device.description().fits_binary(&binary.entry) {
                misfits.push(json!({"kernel": name, "why": why.to_string()}));
                continue;
            }
            binaries.push((name, binary));
        }
    }
    if options.time {
        return terminal::print(json!(driver_compile_time(0, &binaries)?.as_secs_f64()));
    }
    let modules = binaries.iter().map(|(name, binary)| {
        let statistics = driver_statistics(0, name, binary).context(name.to_string())?;
        Ok(json!({"kernel": name, "binary": binary.entry, "statistics": statistics}))
    });
    let modules = modules.collect::<Result<Vec<_>>>()?;
    let (description, targets) = (device.description(), device.targets());
    terminal::print(
        json!({"device": description, "targets": targets, "modules": modules, "misfits": misfits}),
    )
}
