//! `tilekiln tune`: searches each kernel's schedules on one device, and records the best.

mod file;
mod report;
mod search;
mod timing;

use crate::catalog::{Entry, catalog};
use crate::data::supply::Supply;
use crate::options::{Files, Format, Inputs, Mode, Placement, target_named};
use crate::plan::{self, Plan};
use crate::usage;
use anyhow::{Context, Result, ensure};
use report::Report;
use search::Search;
use std::path::Path;
use tilekiln_ir::Target;
use tilekiln_runtime::plan::StepSizes;
use tilekiln_runtime::{Api, Device, Program};

#[derive(clap::Args)]
pub struct Options {
    /// Built-in names, paths of descriptors, or one plan [default: every built-in kernel]
    kernels: Vec<String>,
    /// Timed launches of each schedule [default: about half a second's worth, and at least 15]
    #[arg(long, value_parser = clap::value_parser!(u16).range(timing::LEAST_TELLING_RUNS..))]
    runs: Option<u16>,
    /// Search, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    mode: Mode,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    format: Format,
}

pub fn execute(options: &Options, path: &Path) -> Result<()> {
    let (entries, supplies) = subjects(options)?;
    let device = options.placement.open()?;
    if device.description().api == Api::Emulator {
        usage::refuse(&["runs"], "on `emu:`, where schedules are estimated and not timed")?;
    }
    for (number, name) in entries.iter().map(|entry| entry.program.name()).enumerate() {
        let is_new = entries[..number].iter().all(|entry| entry.program.name() != name);
        ensure!(is_new, "two kernels are named `{name}`, and would share an entry; give one");
    }
    ensure!(
        !matches!(device.description().api, Api::Cpu | Api::Simulator),
        "`{}` runs no binary, so it cannot rank schedules; \
         give a GPU with --device to time them, or `--device emu:TARGET` to estimate",
        device.name()
    );

    let mut searches = Vec::new();
    for (entry, supply) in entries.iter().zip(supplies.iter().cycle()) {
        let target = target_of(&entry.program, &device, options)?;
        tilekiln_driver::Options::new(target.name, options.mode.numerics)?.check_tools()?;
        let outcome = Search { entry, supply, device: &device, target, options }.run()?;
        options.format.print_early(&outcome)?;
        ensure!(
            outcome.chosen.is_some(),
            "no schedule of {} passes on {}, so {} is left as it was\n{}",
            entry.program.name(),
            target.name,
            path.display(),
            outcome.failures().trim_end()
        );
        searches.push(outcome);
    }
    let choices: Vec<_> = searches.iter().filter_map(report::Outcome::choice).collect();
    let written = !options.dry_run && file::update(path, &choices)?;
    let summary = match written {
        true => format!("wrote {}\n", path.display()),
        false => format!("{} is left as it was\n", path.display()),
    };
    options
        .format
        .print(&Report { file: path.to_string_lossy().into(), written, searches }, summary)
}

/// The kernels, and one supply for all or one for each. A plan's are tuned at the sizes of their largest steps.
fn subjects(options: &Options) -> Result<(Vec<Entry>, Vec<Supply>)> {
    let Some(source) = plan::among(&options.kernels)? else {
        let entries = catalog().find_all(&options.kernels)?;
        let supply =
            Supply::for_kernels((&options.files, &options.inputs), &options.kernels, &entries)?;
        return Ok((entries, vec![supply]));
    };
    usage::refuse(&["weights"], "on a plan, whose kernels are tuned on synthetic data")?;
    let plan = Plan::with_options(&source, &options.files, &options.inputs)?;
    let mut largest: Vec<Option<&StepSizes>> = vec![None; plan.entries.len()];
    for (step, sizes) in plan.steps().iter().zip(&plan.shapes.steps) {
        let bytes = |it: &&StepSizes| it.sizes.tensor_bytes.iter().sum::<usize>();
        largest[step.kernel] = largest[step.kernel].into_iter().chain([&**sizes]).max_by_key(bytes);
    }
    let supplies = largest
        .iter()
        .flatten()
        .map(|it| Supply::seeded(it.scalars.clone(), options.inputs.seed))
        .collect();
    Ok((plan.entries, supplies))
}

/// The target that other commands will load for a kernel.
fn target_of(program: &Program, device: &Device, options: &Options) -> Result<&'static Target> {
    if let Some(name) = options.placement.target() {
        return target_named(name);
    }
    let best = || {
        let name = device.targets().first().copied();
        target_named(name.with_context(|| format!("no target fits {}", device.name()))?)
    };
    // Only loading shows whether the device has the layouts and matrix types that a binary needs.
    let loading = options.placement.load_options(options.mode.numerics);
    let loaded = best()?.fallback.and_then(|_| device.load(program, &loading).ok()?.target());
    loaded.map_or_else(best, target_named)
}
