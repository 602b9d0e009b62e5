//! `tilekiln explain PLAN`. Times are the cost model's, and nothing runs.

use super::{Options, drawing, titled};
use crate::commands::stats::estimate::Estimate;
use crate::data::source::Sources;
use crate::options::{Scalars, target_named};
use crate::plan::Plan;
use crate::terminal::{self, Progress};
use crate::usage;
use anyhow::Result;
use serde::Serialize;
use tilekiln_driver::Error;
use tilekiln_ir::Element;
use tilekiln_ir::plan::Role;
use tilekiln_ir::target::Gpu;

#[derive(Serialize)]
pub struct Report<'a> {
    pub plan: &'a str,
    pub summary: &'a str,
    parameters: Scalars,
    pub gpu: &'static str,
    pub microseconds: f64,
    /// What the tensors take, where those whose lives do not meet share memory.
    pub peak_bytes: u64,
    /// As they are declared.
    pub weight_bytes: u64,
    kernels: usize,
    inputs: Vec<Tensor<'a>>,
    states: Vec<Tensor<'a>>,
    outputs: Vec<Tensor<'a>>,
    pub steps: Vec<Step<'a>>,
}

#[derive(Serialize)]
pub struct Tensor<'a> {
    pub name: &'a str,
    element: Element,
    shape: Vec<u32>,
}

#[derive(Serialize)]
pub struct Step<'a> {
    pub name: &'a str,
    pub kernel: &'a str,
    scalars: &'a Scalars,
    pub reads: Vec<&'a str>,
    pub writes: Vec<Tensor<'a>>,
    /// Their names in a checkpoint.
    weights: &'a [String],
    pub microseconds: f64,
    /// Of the tensors that hold a value while it runs.
    pub live_bytes: u64,
}

pub fn execute(source: &tilekiln_dsl::Plan, options: &Options) -> Result<()> {
    usage::refuse(&["layout"], "on a plan; name one kernel")?;
    let opened = Plan::open(source, options.settings.scalars(None), Sources::default(), 0)?;
    let usual = options.gpu.unwrap_or(&Gpu::all()[0]).target();
    let target = options.target.as_deref().map_or(Ok(usual), target_named)?;
    let (gpu, numerics) = (options.gpu.unwrap_or(target.gpu), options.mode.numerics);
    // This refuses numerics that no binary has.
    tilekiln_driver::Options::new(target.name, numerics)?;
    let (shapes, plan, mut times) =
        (&opened.shapes, &opened.shapes.plan, vec![0.0; opened.steps().len()]);
    let placed = opened.entries.iter().map(|entry| {
        let _progress = Progress::show(format_args!("estimating {}", entry.program.name()));
        let schedule = entry.tuning.schedule(entry.program.name(), target.name);
        tilekiln_lower::place(&entry.ir, target, numerics, &schedule, &mut |_, _| {})
            .map_err(Error::from)
    });
    let placed = placed.collect::<Result<Vec<_>, _>>()?;
    for alike in opened.distinct() {
        let estimate = Estimate::new(
            &placed[plan.steps[alike.steps[0]].kernel],
            gpu,
            &alike.sizes.scalars,
            None,
        )?;
        alike.steps.iter().for_each(|&at| times[at] = estimate.microseconds);
    }

    let (memory, signature) =
        (shapes.memory(), |kernel: usize| &opened.entries[kernel].ir.signature);
    let shown = |it| Tensor { shape: shapes.stored_shape(it), name: &it.name, element: it.element };
    let steps = plan.steps.iter().enumerate().map(|(at, step)| {
        let used = |writes| {
            let all = step.tensors.iter().zip(&signature(step.kernel).tensors);
            all.filter(move |it| it.1.writable == writes).map(|it| &plan.tensors[*it.0])
        };
        Step {
            name: &step.name,
            kernel: &plan.kernels[step.kernel],
            scalars: &shapes.steps[at].scalars,
            reads: used(false).map(|it| &*it.name).collect(),
            writes: used(true).map(shown).collect(),
            weights: &step.weights[..step.weights.len() - 1],
            microseconds: times[at],
            live_bytes: memory.live_bytes[at],
        }
    });
    let of_role = |role| plan.tensors_of(role).map(|it| shown(it.1)).collect();
    let report = Report {
        plan: &plan.name,
        summary: &plan.summary,
        parameters: shapes.parameters(),
        gpu: gpu.name,
        microseconds: times.iter().sum(),
        peak_bytes: memory.peak_bytes,
        weight_bytes: plan
            .steps
            .iter()
            .flat_map(|it| &signature(it.kernel).weights)
            .map(|it| it.bytes())
            .sum(),
        kernels: plan.kernels.len(),
        inputs: of_role(Role::Input),
        states: of_role(Role::State),
        outputs: plan.outputs.iter().map(|it| shown(&it.1)).collect(),
        steps: steps.collect(),
    };
    if options.svg {
        terminal::print(drawing::draw(&report)?)
    } else {
        options.format.print(&report, text(&report))
    }
}

impl Report<'_> {
    /// In percent.
    pub fn share(&self, step: &Step) -> f64 {
        100.0 * step.microseconds / self.microseconds.max(1e-9)
    }

    pub fn totals(&self) -> String {
        let [peak, weights] = [self.peak_bytes, self.weight_bytes].map(terminal::size);
        let (launches, time) = (self.steps.len(), terminal::time(self.microseconds / 1e6));
        format!(
            "{launches} launches of {} kernels take an estimated {time} on {}. Peak memory is {peak}, beside {weights} of weights.",
            self.kernels, self.gpu
        )
    }
}

impl Step<'_> {
    pub fn gives(&self) -> String {
        super::joined(self.writes.iter().map(|it| format!("{} {:?}", it.element, it.shape)))
    }
}

fn text(report: &Report) -> String {
    let roles = [("input", &report.inputs), ("state", &report.states), ("output", &report.outputs)];
    let ports = roles.into_iter().flat_map(|(role, all)| {
        all.iter()
            .map(move |it| [it.name.into(), format!("{} {:?}", it.element, it.shape), role.into()])
    });
    let steps = report.steps.iter().map(|step| {
        let (time, share) =
            (terminal::time(step.microseconds / 1e6), format!("{:4.1}%", report.share(step)));
        [
            step.name.into(),
            step.kernel.into(),
            step.gives(),
            time,
            share,
            terminal::size(step.live_bytes),
        ]
    });
    let settings = Some(terminal::settings(&report.parameters)).filter(|it| !it.is_empty());
    format!(
        "{}{}{}\n{}\n{}\n{}\n{}\n",
        report.plan,
        if report.summary.is_empty() { "" } else { ": " },
        report.summary,
        settings.map(|it| format!("With {it}.\n")).unwrap_or_default(),
        titled(["tensor", "stored as", ""], ports),
        titled(["step", "kernel", "gives", "estimate", "share", "in use"], steps),
        report.totals()
    )
}
