//! `tilekiln check`.

use super::warnings;
use crate::catalog::catalog;
use crate::options::{Format, Modes, target_named};
use crate::plan;
use crate::terminal::{self, Progress};
use crate::usage;
use anyhow::{Result, ensure};
use serde::Serialize;
use tilekiln_driver::{Compiler, Diagnostic, Location};

#[derive(clap::Args)]
pub struct Options {
    /// Built-in names, or paths of descriptors or plans
    #[arg(required = true)]
    pub kernels: Vec<String>,
    /// Also compile for these targets, joined by commas, or for `all`
    #[arg(long, value_delimiter = ',')]
    target: Vec<String>,
    #[command(flatten)]
    modes: Modes,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report<'a> {
    kernel: &'a str,
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
}

#[derive(Serialize)]
struct Problem {
    location: Option<Location>,
    message: String,
    help: Option<String>,
}

pub fn execute(options: &Options) -> Result<()> {
    if options.target.is_empty() {
        usage::refuse(&["numerics"], "without --target, since nothing is compiled")?;
    }
    let targets = tilekiln_driver::Options::list(&options.target, &options.modes.all())?;
    let mut reports = Vec::new();
    for kernel in &options.kernels {
        let mut warnings = Vec::new();
        let outcome = check(kernel, &targets, &mut warnings);
        warnings.iter().for_each(terminal::print_warning);
        match &outcome {
            Ok(()) => options.format.print_early(format_args!("{kernel}: ok\n"))?,
            Err(error) => terminal::print_error(error),
        }
        let errors = outcome.err().iter().flat_map(problems).collect();
        reports.push(Report {
            kernel,
            errors,
            warnings: warnings.into_iter().map(problem).collect(),
        });
    }
    options.format.print(&reports, "")?;
    let failed = reports.iter().filter(|report| !report.errors.is_empty()).count();
    ensure!(failed == 0, "{failed} of {} kernels failed the check", reports.len());
    Ok(())
}

fn check(
    name: &str,
    targets: &[tilekiln_driver::Options],
    warned: &mut Vec<Diagnostic>,
) -> Result<()> {
    let kernels = match plan::find(name) {
        Some(plan) => {
            let kernels = plan::build(&plan, &Default::default())?.kernels.into_iter();
            kernels.map(|(_, ir)| catalog().entry_of(ir)).collect::<Result<_>>()?
        }
        None => vec![catalog().find(name)?],
    };
    let mut found = Vec::new();
    for (entry, target) in kernels.iter().flat_map(|e| targets.iter().map(move |t| (e, t))) {
        let _progress = Progress::show(format_args!("compiling {name} for {}", target.target()));
        let compiler = Compiler::new().with_tuning(entry.tuning.clone());
        let (all, new) = match compiler.compile_tile(&entry.ir, target) {
            Ok(binary) => {
                let made_for = (target_named(target.target())?, target.numerics());
                (&mut *warned, warnings::of(&entry.ir, &entry.tuning, made_for, &binary.bytes)?)
            }
            Err(error) => (&mut found, error.diagnostics().to_vec()),
        };
        let new: Vec<_> = new.into_iter().filter(|it| !all.contains(it)).collect();
        all.extend(new);
    }
    if found.is_empty() { Ok(()) } else { Err(tilekiln_driver::Error::from(found).into()) }
}

fn problems(error: &anyhow::Error) -> Vec<Problem> {
    let diagnostics = match error.downcast_ref::<tilekiln_driver::Error>() {
        Some(error) => error.diagnostics().to_vec(),
        None => vec![Diagnostic::new(format!("{error:#}"))],
    };
    diagnostics.into_iter().map(problem).collect()
}

fn problem(Diagnostic { location, message, help, .. }: Diagnostic) -> Problem {
    Problem { location: (location.line != 0).then_some(location), message, help }
}
