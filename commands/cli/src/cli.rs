//! The commands that every program has, and how a program starts and ends.

use crate::commands::{
    build, check, devices, emit, explain, kernels, new, run, stats, targets, tune, verify,
};
use crate::usage::{self, Usage};
use crate::{terminal, tuning};
use anyhow::Result;
use clap::error::ErrorKind;
use clap::{FromArgMatches, Subcommand};
use std::process::ExitCode;

#[derive(Subcommand)]
pub enum Command {
    /// List the built-in kernels
    Kernels(kernels::Options),
    /// List the targets
    Targets(targets::Options),
    /// List the devices present, and the targets that fit them
    Devices(devices::Options),
    /// Write binaries and their manifest
    Build(build::Options),
    /// Print one stage of a kernel's compilation
    Emit(emit::Options),
    /// Report what is wrong with kernels or plans
    Check(check::Options),
    /// Write a small descriptor to start from
    New(new::Options),
    /// Print the JSON Schema of descriptors and plans, for editors
    Schema,
    /// Show a kernel's phases, weights and tiles, or a plan's steps, time and memory
    Explain(explain::Options),
    /// Run a kernel or a plan, on files or on synthetic inputs
    Run(run::Options),
    /// Compare a device's results with the interpreter's
    Verify(verify::Options),
    /// Show a binary's resources, and count the instructions that it executes
    Stats(stats::Options),
    /// Search for the best schedules, and write them to the tuning file
    Tune(tune::Options),
}

impl Command {
    pub fn execute(self, tuning: &tuning::File) -> Result<()> {
        match &self {
            Command::Kernels(_) | Command::Targets(_) | Command::New(_) | Command::Schema => {
                usage::refuse(&["tuning"], "on a command that compiles nothing")?;
            }
            Command::Tune(_) => tuning.load_if_present()?,
            Command::Build(build::Options { kernels, .. })
            | Command::Check(check::Options { kernels, .. }) => tuning.load_and_check(kernels)?,
            _ => tuning.load()?,
        }
        match self {
            Command::Kernels(options) => kernels::execute(&options),
            Command::Targets(options) => targets::execute(&options),
            Command::Devices(options) => devices::execute(&options),
            Command::Build(options) => build::execute(&options),
            Command::Emit(options) => emit::execute(&options),
            Command::Check(options) => check::execute(&options),
            Command::New(options) => new::execute(&options),
            Command::Schema => new::print_schema(),
            Command::Explain(options) => explain::execute(&options),
            Command::Run(options) => run::execute(&options),
            Command::Verify(options) => verify::execute(&options),
            Command::Stats(options) => stats::execute(&options),
            Command::Tune(options) => tune::execute(&options, tuning.path()),
        }
    }
}

/// Reads the program's arguments. It exits on wrong usage.
pub fn parse<T: FromArgMatches>(command: clap::Command) -> T {
    let matches = command.get_matches();
    if let Some(Err(wrong)) = matches.subcommand().map(|(_, own)| usage::read(own)) {
        clap::Error::raw(ErrorKind::ArgumentConflict, format!("{wrong}\n")).exit();
    }
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Prints the error, if there is one.
pub fn status(outcome: Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    terminal::print_error(&error);
    if error.is::<Usage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}
