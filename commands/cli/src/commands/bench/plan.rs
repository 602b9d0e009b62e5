//! `tilekiln bench PLAN`.

use super::{Options, Spread, measure};
use crate::commands::Origin;
use crate::options::Scalars;
use crate::plan::Plan;
use crate::terminal::{self, Progress};
use anyhow::Result;
use serde::Serialize;
use std::time::Instant;

#[derive(Serialize)]
struct Report<'a> {
    /// Its `kernel` is the plan's name.
    #[serde(flatten)]
    origin: Origin,
    parameters: Scalars,
    /// By the host's clock, with compiling and packing.
    first_run_seconds: f64,
    /// Whole runs, by the host's clock.
    runs: usize,
    #[serde(flatten)]
    spread: Spread,
    tensor_bytes: u64,
    steps: Vec<Step<'a>>,
}

#[derive(Serialize)]
struct Step<'a> {
    name: &'a str,
    kernel: &'a str,
    /// By the device's timer, in runs of their own, since timing each launch slows the whole.
    median_seconds: f64,
}

pub fn execute(source: &tilekiln_dsl::Plan, options: &Options) -> Result<()> {
    let plan = Plan::with_options(source, &options.files, &options.inputs)?;
    let device = options.placement.open_for(options.mode.numerics)?;
    let progress = Progress::show(format_args!("timing {} on {}", source.name(), device.name()));
    let start = Instant::now();
    let mut graph =
        plan.bind(&device, &options.placement.load_options(options.mode.numerics), false)?.graph;
    graph.run()?;
    let first_run_seconds = start.elapsed().as_secs_f64();
    let whole = measure(options.runs, || {
        let start = Instant::now();
        Ok(graph.run().map(|()| start.elapsed().as_secs_f64())?)
    })?;
    let timed = measure(options.runs, || Ok(graph.run_timed()?))?;
    drop(progress);

    let steps = plan.steps().iter().enumerate().map(|(at, step)| Step {
        name: &step.name,
        kernel: &plan.shapes.plan.kernels[step.kernel],
        median_seconds: Spread::of(timed.iter().map(|run| run[at].time.as_secs_f64()).collect())
            .median_seconds,
    });

    let report = Report {
        origin: Origin { kernel: source.name().into(), ..Origin::of(graph.launches()[0].kernel()) },
        parameters: plan.shapes.parameters(),
        first_run_seconds,
        runs: whole.len(),
        spread: Spread::of(whole),
        tensor_bytes: plan.shapes.memory().peak_bytes,
        steps: steps.collect(),
    };
    options.format.print(&[&report], text(&report))
}

fn text(report: &Report) -> String {
    let Report { origin, runs, steps, .. } = report;
    let (times, first) = (report.spread.text(*runs), terminal::time(report.first_run_seconds));
    let all: f64 = steps.iter().map(|step| step.median_seconds).sum();
    let rows = steps.iter().map(|Step { name, kernel, median_seconds }| {
        let share = format!("{:4.1}%", 100.0 * median_seconds / all.max(1e-12));
        [format!("    {name}"), (*kernel).into(), terminal::time(*median_seconds), share]
    });
    format!(
        "{origin}\n{}  {}: {times}, in {} of tensors\n  loading and the first run: {first}\n",
        terminal::table(rows),
        terminal::settings(&report.parameters),
        terminal::size(report.tensor_bytes)
    )
}
