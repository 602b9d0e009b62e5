//! `tilekiln run PLAN`. Every step is bound before the first runs, and nothing returns to the host
//! between them.

use super::{Options, Output, Results};
use crate::commands::Origin;
use crate::data;
use crate::options::Scalars;
use crate::plan::Plan;
use crate::plan::graph::Binder;
use crate::terminal::{self, Progress};
use crate::usage;
use anyhow::Result;
use serde::Serialize;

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

pub fn execute(plan: &Plan, options: &Options) -> Result<()> {
    let sources = options.supply(plan.steps.iter().map(|step| &*step.entry.ir))?.sources;
    let mut written = plan.steps.iter().flat_map(|step| {
        data::outputs(step.entry.program.signature()).map(|number| &step.buffers[number])
    });
    if written.all(|name| plan.outputs.contains(name)) {
        usage::refuse(&["trace"], "on a plan that has no intermediate tensor")?;
    }
    let device = options.placement.open_for(options.mode.numerics)?;
    let progress = Progress::show(format_args!("running {} on {}", options.kernel, device.name()));
    let (load, seed) = (options.placement.load_options(options.mode.numerics), options.inputs.seed);
    let binder = Binder { device: &device, options: load, sources, seed, traces: options.trace };
    let (mut graph, buffers) = binder.bind(plan)?;
    let times = graph.run_timed()?;
    let origins = graph.launches().iter().map(|launch| Origin::of(launch.kernel()));
    drop(progress);

    let mut results = Results::new(options);
    for step in &plan.steps {
        let signature = step.entry.program.signature();
        for number in data::outputs(signature) {
            let (name, tensor) = (&step.buffers[number], &signature.tensors[number]);
            let is_output = plan.outputs.contains(name);
            if is_output || options.trace {
                let shape = step.sizes.stored_shape(step.entry.program.signature(), number);
                let bytes = buffers[name.as_str()].download()?;
                results.add(!is_output, name, tensor.element, shape, &bytes)?;
            }
        }
    }
    let (outputs, trace) = results.finish()?;
    let steps = plan.steps.iter().zip(origins).zip(times).map(|((step, origin), report)| {
        let seconds = report.time.as_secs_f64();
        StepReport { name: &step.name, origin, scalars: &step.scalars, seconds }
    });
    let steps: Vec<_> = steps.collect();
    let (seconds, parameters) = (steps.iter().map(|step| step.seconds).sum(), &plan.parameters);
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
    format!(
        "{plan}: {} on {}: {} for {} launches\n{}{}",
        terminal::settings(parameters),
        options.source(),
        terminal::time(*seconds),
        steps.len(),
        terminal::table(rows),
        super::listing(outputs, trace)
    )
}
