//! `tilekiln stats`: what a binary declares, and what it executes in the emulator or is estimated to
//! take on a GPU.

pub(super) mod estimate;
pub(super) mod registers;

use crate::catalog::{Entry, catalog};
use crate::data::Case;
use crate::data::supply::Supply;
use crate::options::{Files, Format, Inputs, Mode, Scalars, targets_named};
use crate::plan::{self, Alike, Plan};
use crate::terminal::{self, Progress};
use crate::usage;
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use estimate::Estimate;
use registers::Registers;
use serde::Serialize;
use std::collections::BTreeMap;
use tilekiln_ir::target::Gpu;
use tilekiln_ir::{Numerics, Target, lane};
use tilekiln_lower::{place, to_lanes};
use tilekiln_runtime::{Binary, Device, LoadOptions};

#[derive(clap::Args)]
pub struct Options {
    /// Built-in names, paths of descriptors, or one plan [default: every built-in kernel]
    kernels: Vec<String>,
    /// Targets joined by commas, or `all`
    #[arg(long, required_unless_present = "gpu", value_delimiter = ',')]
    target: Vec<String>,
    /// Estimate the time on this GPU at the benchmark's sizes, in place of counting
    #[arg(long, conflicts_with_all = ["target", "input", "weights", "seed"], value_parser = gpu_parser())]
    gpu: Option<&'static Gpu>,
    #[command(flatten)]
    mode: Mode,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    kernel: String,
    /// Those of a plan that have this kernel and the same scalars.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    steps: Vec<String>,
    target: &'static str,
    numerics: Numerics,
    binary_bytes: usize,
    workgroup_lanes: u32,
    shared_bytes: u32,
    /// Workgroup barriers in the program's text.
    barriers: usize,
    /// Absent where only a driver or a missing tool could tell.
    registers: Option<Registers>,
    scalars: Scalars,
    workgroups: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    per_workgroup: Option<Executed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimate: Option<Estimate>,
}

/// Means over the workgroups of one launch.
#[derive(Serialize)]
struct Executed {
    instructions: BTreeMap<&'static str, f64>,
    /// Of the vector instructions, PTX's `mov`s.
    moves: f64,
    global_read_bytes: f64,
    global_written_bytes: f64,
}

pub(super) fn gpu_parser() -> impl TypedValueParser<Value = &'static Gpu> {
    let named =
        |name: String| Gpu::all().iter().find(|gpu| gpu.name == name).unwrap_or(&Gpu::all()[0]);
    PossibleValuesParser::new(Gpu::all().iter().map(|gpu| gpu.name)).map(named)
}

pub fn execute(options: &Options) -> Result<()> {
    let targets =
        options.gpu.map_or_else(|| targets_named(&options.target), |gpu| Ok(vec![gpu.target()]))?;
    if let Some(plan) = plan::among(&options.kernels)? {
        return of_plan(&plan, &targets, options);
    }
    let (entries, mut reports) = (catalog().find_all(&options.kernels)?, Vec::new());
    let supply =
        Supply::for_kernels((&options.files, &options.inputs), &options.kernels, &entries)?;
    for entry in &entries {
        let case = options
            .gpu
            .is_none()
            .then(|| supply.case(&entry.ir, entry.ir.signature.test_cases.first()))
            .transpose()?;
        for target in &targets {
            let usual = || supply.scalars(crate::data::bench_case(&entry.ir.signature));
            let scalars = case.as_ref().map_or_else(usual, |case| case.scalars.clone());
            let report = measure(entry, scalars, case.as_ref(), target, options)?;
            options.format.print_early(text(&report, target))?;
            reports.push(report);
        }
    }
    options.format.print(&reports, "")
}

/// One report for the steps that are alike. Counting a whole network would take the emulator hours, so
/// each kernel is counted on its own test case, unless `--in` gives the plan's inputs.
fn of_plan(
    source: &tilekiln_dsl::Plan,
    targets: &[&'static Target],
    options: &Options,
) -> Result<()> {
    let (plan, mut reports) =
        (Plan::with_options(source, &options.files, &options.inputs)?, Vec::new());
    let mut add = |Alike { entry, sizes, steps }: &Alike, case: Option<&Case>| {
        targets.iter().try_for_each(|target| {
            let scalars = case.map_or(&sizes.scalars, |case| &case.scalars).clone();
            let steps = steps.iter().map(|&at| plan.steps()[at].name.clone()).collect();
            let report = Report { steps, ..measure(entry, scalars, case, target, options)? };
            options.format.print_early(text(reports.push_mut(report), target))
        })
    };
    let distinct = plan.distinct();
    if options.files.input.is_some() {
        plan.each_case(|at, case| {
            distinct.iter().filter(|it| it.steps[0] == at).try_for_each(|it| add(it, Some(case)))
        })?;
    } else {
        usage::refuse(
            &["weights"],
            "on a plan without --in, whose kernels are counted on their test cases",
        )?;
        for alike in &distinct {
            let (ir, supply) =
                (&alike.entry.ir, Supply::seeded(Scalars::new(), options.inputs.seed));
            let stated = ir.signature.test_cases.first().or(Some(&alike.sizes.scalars));
            add(
                alike,
                options.gpu.is_none().then(|| supply.case(ir, stated)).transpose()?.as_ref(),
            )?;
        }
    }
    let times = reports
        .iter()
        .filter_map(|it| Some(it.estimate.as_ref()?.microseconds * it.steps.len() as f64));
    let (time, memory) =
        (terminal::time(times.sum::<f64>() / 1e6), terminal::size(plan.shapes.memory().peak_bytes));
    let time = options
        .gpu
        .map(|gpu| format!(", and an estimated {time} on {}", gpu.name))
        .unwrap_or_default();
    let (name, steps, kernels) = (source.name(), plan.steps().len(), plan.entries.len());
    options.format.print(
        &reports,
        format!("{name}: {steps} launches of {kernels} kernels, {memory} of tensors{time}\n"),
    )
}

/// Counts on a case, if there is one.
fn measure(
    entry: &Entry,
    scalars: Scalars,
    case: Option<&Case>,
    target: &'static Target,
    options: &Options,
) -> Result<Report> {
    let (signature, numerics) = (entry.program.signature(), options.mode.numerics);
    let _progress = Progress::show(format_args!("measuring {} on {}", signature.name, target.name));

    let sizes = crate::data::sizes(signature, &scalars)?;
    let binary = entry.program.binary(target.name, numerics)?;
    let workgroups = binary
        .entry
        .abi
        .launched_grid(signature, &sizes.scalar_bits)?
        .map(u64::from)
        .iter()
        .product::<u64>();
    let (schedule, mut barriers) = (entry.tuning.schedule(&signature.name, target.name), 0);
    let placed = place(&entry.ir, target, numerics, &schedule, &mut |_, _| {})?;
    lane::walk(&to_lanes(&placed)?.body, &mut |inst| {
        let waits = matches!(inst.op, lane::Op::Barrier(scope) if scope != lane::Barrier::Subgroup);
        barriers += usize::from(waits);
    });
    let registers = Registers::of(target, &binary.bytes)?;
    Ok(Report {
        kernel: signature.name.clone(),
        steps: Vec::new(),
        target: target.name,
        numerics,
        binary_bytes: binary.bytes.len(),
        workgroup_lanes: binary.entry.abi.workgroup_lanes,
        shared_bytes: binary.entry.abi.shared_bytes,
        barriers,
        workgroups,
        per_workgroup: case.map(|case| count(entry, &binary, case, workgroups)).transpose()?,
        estimate: options
            .gpu
            .map(|gpu| Estimate::new(&placed, gpu, &scalars, registers.as_ref()))
            .transpose()?,
        registers,
        scalars,
    })
}

fn count(entry: &Entry, binary: &Binary, case: &Case, workgroups: u64) -> Result<Executed> {
    let program = crate::catalog::with_own_binary(entry.program.clone(), binary.clone());
    let device = Device::open(&format!("emu:{}", binary.entry.target))?;
    let kernel = device.load(&program, &LoadOptions::new().numerics(binary.entry.numerics))?;
    let counts = case.bind(&kernel)?.launch.run()?.counts.unwrap_or_default();
    let mean = |count: u64| count as f64 / workgroups.max(1) as f64;
    Ok(Executed {
        instructions: counts.instructions.iter().map(|(&class, &n)| (class, mean(n))).collect(),
        moves: mean(counts.moves),
        global_read_bytes: mean(counts.global_read_bytes),
        global_written_bytes: mean(counts.global_written_bytes),
    })
}

fn text(report: &Report, target: &Target) -> String {
    let Report { kernel, numerics, workgroup_lanes, shared_bytes, barriers, workgroups, .. } =
        report;
    let registers = report.registers.as_ref().map(ToString::to_string);
    let registers = registers.as_deref().unwrap_or(registers::why_unknown(target));
    let mut text = format!(
        "{kernel} for {}, {numerics}: {} bytes\n  \
         {workgroup_lanes} lanes, {shared_bytes} shared bytes, {barriers} barriers\n  {registers}\n",
        target.name, report.binary_bytes,
    );
    if !report.steps.is_empty() {
        text += &format!("  for {}\n", report.steps.join(", "));
    }
    let settings = terminal::settings(&report.scalars);
    if let Some(Executed { instructions, global_read_bytes, global_written_bytes, .. }) =
        &report.per_workgroup
    {
        let rows = instructions.iter().map(|(&class, &count)| (class, count)).chain([
            ("all instructions", instructions.values().sum()),
            ("global bytes read", *global_read_bytes),
            ("global bytes written", *global_written_bytes),
        ]);
        let rows = terminal::table(
            rows.map(|(name, count)| [format!("    {name}"), format!("{count:10.0}")]),
        );
        text += &format!(
            "  executed per workgroup in the emulator (mean of {workgroups}, with {settings}):\n{rows}"
        );
    }
    if let Some(estimate) = &report.estimate {
        text += &format!(
            "  estimated for {} ({workgroups} workgroups, with {settings}):\n{estimate}",
            estimate.gpu
        );
    }
    text
}
