//! `tilekiln run PLAN`. Every step is bound before the first runs, and nothing returns to the host
//! between them.

use super::{Options, Output, Results, labels};
use crate::commands::Origin;
use crate::data::npy::{self, Array};
use crate::options::Scalars;
use crate::plan::Plan;
use crate::terminal::{self, Progress};
use crate::usage;
use anyhow::{Context, Result};
use serde::Serialize;
use std::path::PathBuf;
use tilekiln_ir::plan::{Role, Tensor};

/// An output of so few elements is printed.
const MOST_PRINTED: usize = 16;
/// The steps of a longer plan are only in the JSON.
const MOST_LISTED: usize = 16;

#[derive(Serialize)]
struct Report<'a> {
    plan: &'a str,
    /// Absent where the inputs came from files.
    seed: Option<u64>,
    parameters: &'a Scalars,
    seconds: f64,
    steps: Vec<StepReport<'a>>,
    outputs: Vec<Output>,
    trace: Vec<Output>,
}

#[derive(Serialize)]
struct StepReport<'a> {
    name: &'a str,
    #[serde(flatten)]
    origin: Origin,
    scalars: &'a Scalars,
    seconds: f64,
}

pub fn execute(source: &tilekiln_dsl::Plan, options: &Options) -> Result<()> {
    let opened = Plan::with_options(source, &options.files, &options.inputs)?;
    let (shapes, plan) = (&opened.shapes, &opened.shapes.plan);
    let inner =
        plan.tensors_of(Role::Result).filter(|(at, _)| plan.outputs.iter().all(|it| it.0 != *at));
    let is_printed = |it: &Tensor| shapes.bytes(it) <= MOST_PRINTED * it.element.bytes() as usize;
    if inner.clone().next().is_none() {
        usage::refuse(&["trace"], "on a plan that has no intermediate tensor")?;
    }
    if plan.tensors_of(Role::State).next().is_none() {
        usage::refuse(&["state"], "on a plan that has no state")?;
    }
    if !plan.outputs.iter().any(|(_, it)| is_printed(it) && it.element.is_integer()) {
        usage::refuse(
            &["labels"],
            format_args!("without an output of at most {MOST_PRINTED} integers"),
        )?;
    }
    let labels = options.labels.as_deref().map(labels::read).transpose()?;
    let outputs =
        plan.outputs.iter().map(|(_, it)| (&*it.name, it.element, shapes.stored_shape(it)));
    let mut results = Results::new(options, &opened.sources, outputs.collect())?;
    let file_of =
        |state: &Tensor| Some(options.state.as_ref()?.join(format!("state_{}.npy", state.name)));
    let states: Vec<(_, _, PathBuf)> =
        plan.tensors_of(Role::State).filter_map(|(at, it)| Some((at, it, file_of(it)?))).collect();

    let device = options.placement.open_for(options.mode.numerics)?;
    let progress = Progress::show(format_args!("running {} on {}", options.kernel, device.name()));
    let mut bound = opened.bind(
        &device,
        &options.placement.load_options(options.mode.numerics),
        options.trace,
    )?;
    for (at, state, path) in states.iter().filter(|it| it.2.exists()) {
        let bytes = Array::read(path)?.into_bytes(state.element, &shapes.stored_shape(state));
        bound.buffers[*at].write(0, &bytes.with_context(|| path.display().to_string())?)?;
    }
    let times = bound.graph.run_timed()?;
    drop(progress);

    for (at, output) in &plan.outputs {
        let bytes = bound.buffers[*at].download()?;
        let added = results.add(
            false,
            &output.name,
            output.element,
            shapes.stored_shape(output),
            &bytes,
        )?;
        added.values.extend(npy::decode(output.element, &bytes).take_while(|_| is_printed(output)));
        if let Some(labels) = labels.as_ref().filter(|_| output.element.is_integer()) {
            let label =
                |&class: &f64| labels.get(&(class as u64)).filter(|_| class >= 0.0).cloned();
            added.labels = added.values.iter().map(label).collect();
        }
    }
    for (at, tensor) in inner.filter(|_| options.trace) {
        results.add(
            true,
            &tensor.name,
            tensor.element,
            shapes.stored_shape(tensor),
            &bound.buffers[at].download()?,
        )?;
    }
    for (at, state, path) in states {
        let header = npy::header(state.element, &shapes.stored_shape(state));
        results.files.add_parts(path, &[&header, &bound.buffers[at].download()?])?;
    }
    let (outputs, trace) = results.finish()?;
    let launches = plan.steps.iter().zip(&shapes.steps).zip(bound.graph.launches()).zip(times);
    let steps = Vec::from_iter(launches.map(|(((step, sizes), launch), report)| {
        let (origin, seconds) = (Origin::of(launch.kernel()), report.time.as_secs_f64());
        StepReport { name: &step.name, origin, scalars: &sizes.scalars, seconds }
    }));
    let (seconds, parameters) = (steps.iter().map(|step| step.seconds).sum(), &shapes.parameters());
    let (plan, seed) = (&options.kernel, options.seed());
    let report = Report { plan, seed, parameters, seconds, steps, outputs, trace };
    options.format.print(&report, text(&report, options))
}

fn text(report: &Report, options: &Options) -> String {
    let Report { plan, parameters, seconds, steps, outputs, trace, .. } = report;
    let rows = steps.iter().map(|step| {
        let scalars = terminal::settings(step.scalars);
        [format!("  {}", step.name), step.origin.to_string(), scalars, terminal::time(step.seconds)]
    });
    let all = || format!("  {}\n", Origin { kernel: "all".into(), ..steps[0].origin.clone() });
    format!(
        "{plan}: {} on {}: {} for {} launch{}\n{}{}{}",
        terminal::settings(parameters),
        options.source(),
        terminal::time(*seconds),
        steps.len(),
        if steps.len() == 1 { "" } else { "es" },
        if steps.len() > MOST_LISTED { all() } else { terminal::table(rows) },
        super::listing(outputs, trace),
        String::from_iter(outputs.iter().map(Output::elements))
    )
}
