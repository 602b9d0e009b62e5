//! `tilekiln verify`: compares a device with the interpreter, and the interpreter with itself.

mod audit;
mod locate;
#[cfg(test)]
mod tests;

use crate::catalog::{Entry, catalog};
use crate::data::compare::{Difference, Mismatch, default_tolerance};
use crate::data::supply::Supply;
use crate::data::{self, Case};
use crate::options::{Files, Format, Inputs, Modes, Placement, Scalars};
use crate::plan::{self, Plan};
use crate::terminal::{self, Progress};
use anyhow::{Context, Result, ensure};
use audit::Finding;
use locate::Divergence;
use serde::Serialize;
use std::collections::BTreeSet;
use tilekiln_ir::plan::Step;
use tilekiln_ir::signature::Tolerance;
use tilekiln_ir::{Element, Numerics, Target, tile};
use tilekiln_runtime::{Api, Device, Kernel, LoadOptions};

/// Follows each buffer, on devices that do not catch a write past its end themselves.
const GUARD: [u8; 256] = [0xff; 256];

#[derive(clap::Args)]
pub struct Options {
    /// Built-in names, paths of descriptors, or one plan [default: every built-in kernel]
    kernels: Vec<String>,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    modes: Modes,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    format: Format,
}

struct Subject<'a> {
    entry: &'a Entry,
    source: &'a tilekiln_dsl::Kernel,
    step: Option<&'a str>,
}

/// One kernel, in one mode, on one test case.
#[derive(Serialize)]
struct Check {
    kernel: String,
    /// Of a plan, the first that has this kernel and these scalars.
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<String>,
    device: String,
    target: Option<&'static str>,
    numerics: Numerics,
    scalars: Scalars,
    /// Why it failed, if it did.
    error: Option<String>,
    /// The races, unwritten elements and vacuous comparisons that the kernel does not intend.
    findings: Vec<Finding>,
    outputs: Vec<Output>,
    /// Where it goes wrong. Only the first failure of a kernel in a mode is traced.
    first_difference: Option<Divergence>,
}

#[derive(Serialize)]
struct Output {
    name: String,
    #[serde(flatten)]
    difference: Difference,
    /// Zero where every element must be equal.
    tolerance: Tolerance,
}

/// A test case, and what the interpreter leaves in each tensor.
pub(super) struct Reference {
    case: Case,
    tensors: Vec<Vec<u8>>,
    pub(super) findings: Vec<Finding>,
    /// Of each tensor, the elements whose value depends on the order of workgroups.
    racing: Vec<Vec<usize>>,
}

pub fn execute(options: &Options) -> Result<()> {
    let (meant, mut checks) = (options.modes.of_interpreter(), Vec::new());
    let plan = plan::among(&options.kernels)?;
    let plan =
        plan.map(|it| Plan::with_options(&it, &options.files, &options.inputs)).transpose()?;
    let kernels = plan.is_none().then(|| {
        let entries = catalog().find_all(&options.kernels)?;
        let supply =
            Supply::for_kernels((&options.files, &options.inputs), &options.kernels, &entries)?;
        anyhow::Ok((entries, supply))
    });
    let (kernels, device) = (kernels.transpose()?, options.placement.open_for(meant)?);
    let on_cpu = device.description().api == Api::Cpu;
    ensure!(
        on_cpu || meant != Numerics::Vendor,
        "only the `cpu` device has `vendor` numerics; use it, or `exact` or `fast`"
    );
    let modes = if on_cpu { vec![meant] } else { options.modes.all() };
    let mut check = |subject: Subject, cases| {
        let references = references(subject.entry, cases, meant)?;
        modes.iter().try_for_each(|&numerics| {
            verify(&subject, &references, &device, numerics, options)
                .map(|more| checks.extend(more))
        })
    };
    if let Some((entries, supply)) = &kernels {
        for (entry, source) in entries.iter().zip(&catalog().sources(&options.kernels)?) {
            check(Subject { entry, source, step: None }, cases(entry, supply)?)?;
        }
    } else if let Some(plan) = &plan {
        // Errors add up along a network, so each step is judged on the interpreter's inputs to it.
        let firsts = BTreeSet::from_iter(plan.distinct().iter().map(|alike| alike.steps[0]));
        plan.each_case(|at, case| {
            let Step { name, kernel, .. } = &plan.steps()[at];
            let subject = Subject {
                entry: &plan.entries[*kernel],
                source: &plan.kernels[*kernel],
                step: Some(name),
            };
            if firsts.contains(&at) { check(subject, vec![case.clone()]) } else { Ok(()) }
        })?;
    }
    let failed = checks.iter().filter(|check| check.error.is_some()).count();
    let (all, name, product) = (checks.len(), device.name(), &device.description().name);
    let summary = format!("{} of {all} checks passed on {name} ({product})\n", all - failed);
    options.format.print(&checks, summary)?;
    ensure!(failed == 0, "{failed} of {all} checks failed");
    Ok(())
}

/// The case in the user's files, or else the kernel's test cases with what the user has set, each once.
fn cases(entry: &Entry, supply: &Supply) -> Result<Vec<Case>> {
    if supply.has_inputs() {
        return Ok(vec![supply.case(&entry.ir, None)?]);
    }
    let mut cases: Vec<Case> = Vec::new();
    let stated = &entry.program.signature().test_cases;
    for number in 0..stated.len().max(1) {
        let scalars = supply.scalars(stated.get(number));
        if cases.iter().all(|case| case.scalars != scalars) {
            cases.push(supply.synthetic(&entry.ir, scalars, cases.len() as u64)?);
        }
    }
    Ok(cases)
}

pub(super) fn references(
    entry: &Entry,
    cases: Vec<Case>,
    numerics: Numerics,
) -> Result<Vec<Reference>> {
    let _progress = Progress::show(format_args!("interpreting {}", entry.program.name()));
    let kernel =
        Device::open("cpu")?.load(&entry.program, &LoadOptions::new().numerics(numerics))?;
    let references = cases.into_iter().map(|mut case| {
        // All ones is NaN, so an element that a device leaves out differs.
        for number in data::outputs(&entry.ir.signature).filter(|&n| !entry.ir.reads(n)) {
            case.tensors[number].fill(0xff);
        }
        let (findings, racing) = Default::default();
        Ok(Reference { tensors: run(&kernel, case.clone())?, case, findings, racing })
    });
    let mut references = references.collect::<Result<Vec<_>>>()?;
    audit::examine(&entry.ir, &mut references)?;
    Ok(references)
}

fn verify(
    &Subject { entry, source, step }: &Subject,
    references: &[Reference],
    device: &Device,
    numerics: Numerics,
    options: &Options,
) -> Result<Vec<Check>> {
    let name = entry.program.name();
    let progress = Progress::show(format_args!("loading {name}, {numerics}"));
    let kernel = device.load(&entry.program, &options.placement.load_options(numerics));
    drop(progress);
    let mut checks: Vec<Check> = Vec::new();
    for reference in references {
        let scalars = reference.case.scalars.clone();
        let settings = terminal::settings(&scalars);
        let progress = Progress::show(format_args!("verifying {name}, {numerics}, {settings}"));
        let mut outputs = Vec::new();
        let outcome = kernel.clone().map_err(Into::into);
        let outcome =
            outcome.and_then(|kernel| compare(&entry.ir, &kernel, reference, &mut outputs));
        let mut check = Check {
            kernel: name.into(),
            step: step.map(str::to_owned),
            device: device.name().into(),
            target: kernel.as_ref().ok().and_then(Kernel::target),
            numerics,
            scalars,
            error: outcome.err().map(|error| format!("{error:#}")),
            findings: reference.findings.clone(),
            outputs,
            first_difference: None,
        };
        if let (Ok(kernel), true) = (&kernel, checks.iter().all(|check| check.wrong().is_none())) {
            check.locate(source, kernel, &reference.case);
        }
        let causes = check.findings.iter().map(Finding::to_string).chain(check.error.take());
        check.error = causes.reduce(|all, next| all + "\n    " + &next);
        drop(progress);
        options.format.print_early(text(&check))?;
        checks.push(check);
        if kernel.is_err() {
            break;
        }
    }
    Ok(checks)
}

impl Check {
    /// The tolerance of the first output that is beyond it.
    fn wrong(&self) -> Option<Tolerance> {
        let wrong = self.outputs.iter().find(|out| !out.difference.is_within(out.tolerance));
        wrong.map(|output| output.tolerance)
    }

    /// Traces the kernel, if an output is beyond its tolerance. Its tiles get the same tolerance.
    fn locate(&mut self, source: &tilekiln_dsl::Kernel, kernel: &Kernel, case: &Case) {
        let (Some(tolerance), Some(error)) = (self.wrong(), &mut self.error) else { return };
        *error += "\n    ";
        match locate::first_difference(source, kernel, case.clone(), tolerance) {
            Ok(Some(first)) => *error += &self.first_difference.insert(first).to_string(),
            Ok(None) => *error += "no traced tile differs by as much; `trace` later ones",
            Err(cause) => *error += &format!("it could not be traced: {cause:#}"),
        }
    }
}

/// Fails on the first reference that `kernel` does not meet.
pub(super) fn check(ir: &tile::Kernel, kernel: &Kernel, references: &[Reference]) -> Result<()> {
    references.iter().try_for_each(|reference| {
        let outcome = compare(ir, kernel, reference, &mut Vec::new());
        outcome.with_context(|| format!("with {}", terminal::settings(&reference.case.scalars)))
    })
}

/// What each tensor holds after a launch.
fn run(kernel: &Kernel, mut case: Case) -> Result<Vec<Vec<u8>>> {
    let api = kernel.device().description().api;
    let guard =
        if matches!(api, Api::Cpu | Api::Simulator | Api::Emulator) { &[][..] } else { &GUARD };
    case.tensors.iter_mut().for_each(|bytes| bytes.extend(guard));
    let bound = case.bind(kernel)?;
    kernel.device().run_untimed(std::slice::from_ref(&bound.launch))?;
    let tensors = kernel.signature().tensors.iter().zip(&bound.buffers).map(|(tensor, buffer)| {
        let mut bytes = buffer.download()?;
        let after = bytes.split_off(bytes.len() - guard.len());
        ensure!(after == guard, "the kernel wrote past the end of `{}`", tensor.name);
        Ok(bytes)
    });
    tensors.collect()
}

fn compare(
    ir: &tile::Kernel,
    kernel: &Kernel,
    reference: &Reference,
    outputs: &mut Vec<Output>,
) -> Result<()> {
    let (signature, case) = (kernel.signature(), &reference.case);
    let mut found = run(kernel, case.clone())?;
    let mut failures = Vec::new();
    for (number, tensor) in signature.tensors.iter().enumerate() {
        let (name, found, expected) =
            (&tensor.name, &mut found[number], &reference.tensors[number]);
        if !tensor.writable {
            ensure!(found == expected, "the kernel changed its input `{name}`");
            continue;
        }
        // A racing element has no one right value.
        let size = tensor.element.bytes() as usize;
        for bytes in
            reference.racing[number].iter().map(|element| element * size..(element + 1) * size)
        {
            found[bytes.clone()].copy_from_slice(&expected[bytes]);
        }
        let difference = Difference::between(tensor.element, found, expected);
        let tolerance = tolerance(ir, kernel, number);
        if !difference.is_within(tolerance) {
            let shape = case.stored_shape(signature, number);
            failures.push(format!("`{name}`: {}", explain(&difference, tolerance, &shape)));
        }
        outputs.push(Output { name: name.clone(), difference, tolerance });
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n    "));
    Ok(())
}

fn tolerance(ir: &tile::Kernel, kernel: &Kernel, number: usize) -> Tolerance {
    let tensor = &ir.signature.tensors[number];
    // Floating-point sums depend on the order in which workgroups arrive.
    let mut ordered = true;
    ir.body.walk(&mut |inst| {
        let atomic = matches!(inst.op, tile::Op::Atomic(_, n, ..) if n as usize == number);
        ordered &= !(atomic && tensor.element == Element::F32);
    });
    let same_bits = kernel.target().and_then(Target::named).is_none_or(|target| {
        kernel.numerics() == Numerics::Exact && target.matrix_steps.is_empty() && ordered
    });
    let stated = tensor.tolerance.unwrap_or_else(|| default_tolerance(tensor.element));
    if same_bits { Tolerance::new(0.0, 0.0) } else { stated }
}

fn explain(difference: &Difference, tolerance: Tolerance, shape: &[u32]) -> String {
    let Difference { elements, different, not_finite, rms, max, .. } = difference;
    let mut text = format!(
        "{different} of {elements} elements differ, {not_finite} by NaN or infinity; \
         rms {rms:.2e} (limit {}), max {max:.2e} (limit {})",
        tolerance.rms, tolerance.max
    );
    if let Some(Mismatch { index, found, expected }) = difference.worst {
        text += &format!("; {:?} is {found}, not {expected}", coordinates(index, shape));
    }
    text
}

fn coordinates(index: usize, shape: &[u32]) -> Vec<usize> {
    let stride = |axis: usize| shape[axis + 1..].iter().map(|&n| n as usize).product::<usize>();
    (0..shape.len()).map(|axis| index / stride(axis) % shape[axis] as usize).collect()
}

fn text(check: &Check) -> String {
    let (target, settings) =
        (check.target.unwrap_or(&check.device), terminal::settings(&check.scalars));
    let subject = format!(
        "{} {target} {} {settings}",
        check.step.as_ref().unwrap_or(&check.kernel),
        check.numerics
    );
    if let Some(error) = &check.error {
        return format!("FAIL  {subject}\n    {error}\n");
    }
    let outputs = check.outputs.iter().map(|Output { name, difference, .. }| {
        let Difference { elements, different, rms, max, .. } = *difference;
        let share = 100.0 * different as f64 / elements as f64;
        match different {
            0 => format!("{name} equal"),
            _ => format!("{name} {share:.2}% differ, rms {rms:.1e}, max {max:.1e}"),
        }
    });
    format!("ok    {subject}: {}\n", outputs.collect::<Vec<_>>().join("; "))
}
