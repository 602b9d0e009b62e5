//! `tilekiln bench`.

mod plan;

use super::Origin;
use crate::catalog::{Entry, catalog};
use crate::data::supply::Supply;
use crate::options::{Files, Format, Inputs, Mode, Placement, Scalars};
use crate::terminal::{self, Progress};
use anyhow::Result;
use serde::Serialize;
use std::time::{Duration, Instant};
use tilekiln_interpret::Interpreter;
use tilekiln_runtime::Device;

/// A GPU raises its clocks only under load.
pub(super) const WARM_UP: Duration = Duration::from_millis(200);
const MEASUREMENT: Duration = Duration::from_secs(1);
const LEAST_RUNS: usize = 3;
const MOST_RUNS: usize = 1000;

#[derive(clap::Args)]
pub struct Options {
    /// Built-in names, paths of descriptors, or one plan [default: every built-in kernel]
    pub kernels: Vec<String>,
    /// Timed launches [default: about a second's worth, and at least 3]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    pub runs: Option<u16>,
    #[command(flatten)]
    pub placement: Placement,
    #[command(flatten)]
    pub mode: Mode,
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub inputs: Inputs,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    origin: Origin,
    scalars: Scalars,
    /// By the host's clock, with loading: some drivers compile at load, and some at launch.
    first_launch_seconds: f64,
    runs: usize,
    #[serde(flatten)]
    spread: Spread,
    flops: u64,
    teraflops_per_second: f64,
}

pub fn execute(options: &Options) -> Result<()> {
    if let Some(plan) = crate::plan::among(&options.kernels)? {
        return plan::execute(&plan, options);
    }
    let entries = catalog().find_all(&options.kernels)?;
    let supply =
        Supply::for_kernels((&options.files, &options.inputs), &options.kernels, &entries)?;
    let device = options.placement.open_for(options.mode.numerics)?;
    let mut reports = Vec::new();
    for entry in &entries {
        let report = bench(entry, &supply, &device, options)?;
        options.format.print_early(text(&report))?;
        reports.push(report);
    }
    options.format.print(&reports, "")
}

fn bench(entry: &Entry, supply: &Supply, device: &Device, options: &Options) -> Result<Report> {
    let signature = entry.program.signature();
    let _progress = Progress::show(format_args!("timing {} on {}", signature.name, device.name()));
    let case = supply.case(&entry.ir, crate::data::timed_case(signature, device))?;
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

    let times = measure(options.runs, || Ok(launch.run()?.time.as_secs_f64()))?;
    let (runs, spread) = (times.len(), Spread::of(times));
    Ok(Report {
        origin: Origin::of(&kernel),
        scalars: case.scalars,
        first_launch_seconds,
        runs,
        spread,
        flops,
        teraflops_per_second: flops as f64 / spread.median_seconds.max(1e-9) / 1e12,
    })
}

/// What `run` gives after a warm-up, at least once.
pub fn measure<T>(runs: Option<u16>, mut run: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    let start = Instant::now();
    while start.elapsed() < WARM_UP {
        run()?;
    }
    let (mut outcomes, start) = (Vec::new(), Instant::now());
    let wants_more = |done: usize| match runs {
        Some(runs) => done < runs.into(),
        None => done < LEAST_RUNS || (done < MOST_RUNS && start.elapsed() < MEASUREMENT),
    };
    while wants_more(outcomes.len()) {
        outcomes.push(run()?);
    }
    Ok(outcomes)
}

/// The median, the least and the greatest of at least one time.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub median_seconds: f64,
    pub least_seconds: f64,
    pub most_seconds: f64,
}

impl Spread {
    pub fn of(mut times: Vec<f64>) -> Spread {
        times.sort_by(f64::total_cmp);
        let runs = times.len();
        let median_seconds = (times[(runs - 1) / 2] + times[runs / 2]) / 2.0;
        Spread { median_seconds, least_seconds: times[0], most_seconds: times[runs - 1] }
    }

    /// The three times as a terminal shows them.
    pub fn shown(self) -> [String; 3] {
        [self.median_seconds, self.least_seconds, self.most_seconds].map(terminal::time)
    }

    pub fn text(self, runs: usize) -> String {
        let [median, least, most] = self.shown();
        format!("median {median} ({least} to {most} in {runs} runs)")
    }
}

/// Three significant digits, from a software driver's rate to a GPU's.
pub fn rate(teraflops_per_second: f64) -> String {
    if teraflops_per_second == 0.0 {
        return "0 TFLOP/s".into();
    }
    let decimals = (2.0 - teraflops_per_second.log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{teraflops_per_second:.decimals$} TFLOP/s")
}

fn text(report: &Report) -> String {
    let Report { origin, runs, .. } = report;
    let rate = rate(report.teraflops_per_second);
    let (times, first) = (report.spread.text(*runs), terminal::time(report.first_launch_seconds));
    format!(
        "{origin}\n  {}: {times}, {rate}\n  loading and the first launch: {first}\n",
        terminal::settings(&report.scalars)
    )
}
