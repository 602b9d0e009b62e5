//! `tilekiln bench`.

use super::Origin;
use crate::catalog::{self, Entry};
use crate::data::synthetic;
use crate::options::{Format, Inputs, Mode, Placement, Scalars};
use crate::terminal::{self, Progress};
use anyhow::Result;
use serde::Serialize;
use std::time::{Duration, Instant};
use tilekiln_ir::interpret::Interpreter;
use tilekiln_runtime::{Device, Launch};

/// A GPU raises its clocks only under load.
const WARM_UP: Duration = Duration::from_millis(200);
const MEASUREMENT: Duration = Duration::from_secs(1);
const LEAST_RUNS: usize = 3;
const MOST_RUNS: usize = 1000;

#[derive(clap::Args)]
pub struct Options {
    /// Built-in names, or paths of descriptors [default: every built-in kernel]
    kernels: Vec<String>,
    /// Timed launches [default: about a second's worth, and at least 3]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    runs: Option<u16>,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    mode: Mode,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    origin: Origin,
    scalars: Scalars,
    /// By the host's clock, with loading: some drivers compile at load, and some at launch.
    first_launch_seconds: f64,
    runs: usize,
    median_seconds: f64,
    least_seconds: f64,
    most_seconds: f64,
    flops: u64,
    teraflops_per_second: f64,
}

pub fn execute(options: &Options) -> Result<()> {
    let (entries, device) = (catalog::find_all(&options.kernels)?, options.placement.open()?);
    let mut reports = Vec::new();
    for entry in &entries {
        let report = bench(entry, &device, options)?;
        options.format.print_early(text(&report))?;
        reports.push(report);
    }
    options.format.print(&reports, "")
}

fn bench(entry: &Entry, device: &Device, options: &Options) -> Result<Report> {
    let signature = entry.program.signature();
    let _progress = Progress::show(format_args!("timing {} on {}", signature.name, device.name()));
    let defaults = signature.bench_case.as_ref().or(signature.test_cases.first());
    let case = synthetic::case(&entry.ir, options.inputs.scalars(defaults), options.inputs.seed)?;
    let weights: Vec<_> = case.weights.iter().map(Vec::as_slice).collect();
    let flops =
        Interpreter::new(&entry.ir)?.flops(&case.sizes.scalar_bits, &case.tensors, &weights)?;

    let start = Instant::now();
    let kernel =
        device.load(&entry.program, &options.placement.load_options(options.mode.numerics))?;
    let loading = start.elapsed();
    let launch = case.bind(&kernel)?.launch;
    let start = Instant::now();
    launch.run()?;
    let first_launch_seconds = (loading + start.elapsed()).as_secs_f64();

    let times = sorted_times(&launch, options.runs)?;
    let runs = times.len();
    let median_seconds = (times[(runs - 1) / 2] + times[runs / 2]) / 2.0;
    Ok(Report {
        origin: Origin::of(&kernel),
        scalars: case.scalars,
        first_launch_seconds,
        runs,
        median_seconds,
        least_seconds: times[0],
        most_seconds: times[runs - 1],
        flops,
        teraflops_per_second: flops as f64 / median_seconds.max(1e-9) / 1e12,
    })
}

/// At least one time, in seconds.
fn sorted_times(launch: &Launch, runs: Option<u16>) -> Result<Vec<f64>> {
    let start = Instant::now();
    while start.elapsed() < WARM_UP {
        launch.run()?;
    }
    let (mut times, start) = (Vec::new(), Instant::now());
    let wants_more = |done: usize| match runs {
        Some(runs) => done < runs.into(),
        None => done < LEAST_RUNS || (done < MOST_RUNS && start.elapsed() < MEASUREMENT),
    };
    while wants_more(times.len()) {
        times.push(launch.run()?.time.as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok(times)
}

fn text(report: &Report) -> String {
    let Report { origin, runs, teraflops_per_second: rate, .. } = report;
    let [median, least, most, first] = [
        report.median_seconds,
        report.least_seconds,
        report.most_seconds,
        report.first_launch_seconds,
    ]
    .map(terminal::time);
    // Three significant digits, from a software driver's rate to a GPU's.
    let decimals = (2.0 - rate.log10().floor()).clamp(0.0, 9.0) as usize;
    format!(
        "{origin}\n  {}: median {median} ({least} to {most} in {runs} runs), \
         {rate:.decimals$} TFLOP/s\n  loading and the first launch: {first}\n",
        terminal::settings(&report.scalars)
    )
}
