//! The commands that suit any kernel, for the `tilekiln` program and for `tilekiln-commands`.
//!
//! This crate is internal to tilekiln and may change in any release.

#![allow(missing_docs, reason = "a doc comment on an option is its help text")]

pub mod auto;
pub mod catalog;
pub mod cli;
pub mod commands;
pub mod data;
mod files;
pub mod options;
mod phases;
mod plan;
pub mod terminal;
pub mod tuning;
pub mod usage;

use catalog::Catalog;
use clap::{CommandFactory, Parser, Subcommand};
use commands::{bench, export};
use std::process::ExitCode;
use tilekiln_dsl::Kernel;

/// Compile, check, time and tune this program's kernels
#[derive(Parser)]
#[command(
    version,
    after_help = "A KERNEL is a name that `kernels` lists, or the path of a descriptor."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    tuning: tuning::File,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Shared(cli::Command),
    /// Time kernels on a device
    Bench(bench::Options),
    /// Write a plan as files that your own Vulkan, CUDA or HIP host can replay
    Export(export::Options),
}

/// Runs the command that the program's arguments name, with `kernels` as the built-in ones.
pub fn main(kernels: Vec<Kernel>) -> ExitCode {
    tilekiln_driver::serve_if_worker();
    Catalog { kernels, ..Catalog::default() }.install();
    let Cli { command, tuning } = cli::parse(Cli::command());
    cli::status(match command {
        Command::Shared(command) => command.execute(&tuning),
        Command::Bench(options) => tuning.load().and_then(|()| bench::execute(&options)),
        Command::Export(options) => tuning.load().and_then(|()| export::execute(&options)),
    })
}
