//! `tilekiln stats`: what a binary declares, and what it executes in the emulator.

pub(super) mod registers;

use crate::catalog::{Entry, catalog};
use crate::data::Case;
use crate::data::supply::Supply;
use crate::options::{Files, Format, Inputs, Mode, Scalars, targets_named};
use crate::terminal::{self, Progress};
use anyhow::Result;
use registers::Registers;
use serde::Serialize;
use std::collections::BTreeMap;
use tilekiln_ir::{Numerics, Target, lane};
use tilekiln_lower::lower;
use tilekiln_runtime::{Device, LoadOptions};

#[derive(clap::Args)]
pub struct Options {
    /// Built-in names, or paths of descriptors [default: every built-in kernel]
    kernels: Vec<String>,
    /// Targets joined by commas, or `all`
    #[arg(long, required = true, value_delimiter = ',')]
    target: Vec<String>,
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
    per_workgroup: Executed,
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

pub fn execute(options: &Options) -> Result<()> {
    let (targets, mut reports) = (targets_named(&options.target)?, Vec::new());
    let entries = catalog().find_all(&options.kernels)?;
    let supply =
        Supply::for_kernels((&options.files, &options.inputs), &options.kernels, &entries)?;
    for entry in &entries {
        let case = supply.case(&entry.ir, entry.ir.signature.test_cases.first())?;
        for target in &targets {
            let report = measure(entry, &case, target, options)?;
            options.format.print_early(text(&report, target))?;
            reports.push(report);
        }
    }
    options.format.print(&reports, "")
}

fn measure(
    entry: &Entry,
    case: &Case,
    target: &'static Target,
    options: &Options,
) -> Result<Report> {
    let (signature, numerics) = (entry.program.signature(), options.mode.numerics);
    let _progress = Progress::show(format_args!("counting {} on {}", signature.name, target.name));
    let binary = entry.program.binary(target.name, numerics)?;
    let program = crate::catalog::with_own_binary(entry.program.clone(), binary.clone());

    let device = Device::open(&format!("emu:{}", target.name))?;
    let kernel = device.load(&program, &LoadOptions::new().numerics(numerics))?;
    let counts = case.bind(&kernel)?.launch.run()?.counts.unwrap_or_default();
    let workgroups = case.sizes.grid.into_iter().map(u64::from).product::<u64>();
    let mean = |count: u64| count as f64 / workgroups.max(1) as f64;

    let (schedule, mut barriers) = (entry.tuning.schedule(&signature.name, target.name), 0);
    lane::walk(&lower(&entry.ir, target, numerics, &schedule)?.body, &mut |inst| {
        let waits = matches!(inst.op, lane::Op::Barrier(scope) if scope != lane::Barrier::Subgroup);
        barriers += usize::from(waits);
    });
    Ok(Report {
        kernel: signature.name.clone(),
        target: target.name,
        numerics,
        binary_bytes: binary.bytes.len(),
        workgroup_lanes: binary.entry.abi.workgroup_lanes,
        shared_bytes: binary.entry.abi.shared_bytes,
        barriers,
        registers: Registers::of(target, &binary.bytes)?,
        scalars: case.scalars.clone(),
        workgroups,
        per_workgroup: Executed {
            instructions: counts.instructions.iter().map(|(&class, &n)| (class, mean(n))).collect(),
            moves: mean(counts.moves),
            global_read_bytes: mean(counts.global_read_bytes),
            global_written_bytes: mean(counts.global_written_bytes),
        },
    })
}

fn text(report: &Report, target: &Target) -> String {
    let Report { kernel, numerics, workgroup_lanes, shared_bytes, barriers, workgroups, .. } =
        report;
    let registers = report.registers.as_ref().map(ToString::to_string);
    let registers = registers.as_deref().unwrap_or(registers::why_unknown(target));
    let Executed { instructions, global_read_bytes, global_written_bytes, .. } =
        &report.per_workgroup;
    let rows = instructions.iter().map(|(&class, &count)| (class, count)).chain([
        ("all instructions", instructions.values().sum()),
        ("global bytes read", *global_read_bytes),
        ("global bytes written", *global_written_bytes),
    ]);
    let rows = rows.map(|(name, count)| [format!("    {name}"), format!("{count:10.0}")]);
    format!(
        "{kernel} for {}, {numerics}: {} bytes\n  \
         {workgroup_lanes} lanes, {shared_bytes} shared bytes, {barriers} barriers\n  {registers}\n  \
         executed per workgroup in the emulator (mean of {workgroups}, with {}):\n{}",
        target.name,
        report.binary_bytes,
        terminal::settings(&report.scalars),
        terminal::table(rows)
    )
}
