//! `tilekiln run PLAN`. Every step is bound before the first runs, and nothing returns to the host
//! between them.

use super::{Options, Output, Results, Sources};
use crate::commands::Origin;
use crate::data::{self, folder, synthetic};
use crate::options::Scalars;
use crate::plan::{Plan, Step};
use crate::terminal::{self, Progress};
use anyhow::{Context, Result};
use serde::Serialize;
use std::collections::BTreeMap;
use tilekiln_runtime::{Buffer, Device, Launch};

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

struct Binder<'a> {
    options: &'a Options,
    sources: Sources,
    device: Device,
    buffers: BTreeMap<&'a str, Buffer>,
}

pub fn execute(plan: &Plan, options: &Options) -> Result<()> {
    let sources = Sources::open(options)?;
    let device = options.placement.open_for(options.mode.numerics)?;
    let progress = Progress::show(format_args!("running {} on {}", options.kernel, device.name()));
    let mut binder = Binder { options, sources, device, buffers: BTreeMap::new() };
    let bound = plan.steps.iter().zip(0..).map(|(step, number)| {
        binder.bind(step, number).with_context(|| format!("step `{}`", step.name))
    });
    let (launches, origins): (Vec<_>, Vec<_>) = bound.collect::<Result<_>>()?;
    let times = binder.device.run(&launches)?;
    drop(progress);

    let mut results = Results::new(options);
    for step in &plan.steps {
        let signature = step.entry.program.signature();
        for number in data::outputs(signature) {
            let (name, tensor) = (&step.buffers[number], &signature.tensors[number]);
            let is_output = plan.outputs.contains(name);
            if is_output || options.trace {
                let shape = tensor.storage.stored_shape(&step.sizes.extents[number]);
                let bytes = binder.buffers[name.as_str()].download()?;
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

impl<'a> Binder<'a> {
    fn bind(&mut self, step: &'a Step, number: u64) -> Result<(Launch, Origin)> {
        let (signature, Options { placement, mode, inputs, .. }) =
            (step.entry.program.signature(), self.options);
        let seed = inputs.seed.wrapping_add(number << 32);
        let seeded = synthetic::case(&step.entry.ir, step.scalars.clone(), seed)?;
        for (number, (tensor, name)) in signature.tensors.iter().zip(&step.buffers).enumerate() {
            let buffer = match &self.sources.inputs {
                _ if self.buffers.contains_key(name.as_str()) => continue,
                _ if tensor.writable => self.device.zeroed(step.sizes.tensor_bytes[number])?,
                None => self.device.upload(&seeded.tensors[number])?,
                Some(source) => {
                    let shape = seeded.stored_shape(signature, number);
                    self.device.upload(&source.bytes(name, tensor.element, &shape)?)?
                }
            };
            self.buffers.insert(name, buffer);
        }
        let weights = match &self.sources.weights {
            Some(source) => folder::weights(signature, &source.of_step(&step.name))?,
            None => seeded.weights,
        };
        let kernel =
            self.device.load(&step.entry.program, &placement.load_options(mode.numerics))?;
        let buffers: Vec<_> =
            step.buffers.iter().map(|name| self.buffers[&**name].clone()).collect();
        Ok((data::launch(&kernel, &step.scalars, &buffers, &weights)?, Origin::of(&kernel)))
    }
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
