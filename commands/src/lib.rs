//! Gives a crate's own kernels the commands of the `tilekiln` program, without its built-in ones.
//!
//! ```no_run
//! # mod kernels { pub fn all() -> Vec<tilekiln_dsl::Kernel> { Vec::new() } }
//! // src/bin/kiln.rs; then `cargo run --bin kiln -- verify --device emu:gfx1201`
//! fn main() -> std::process::ExitCode {
//!     tilekiln_commands::main(kernels::all())
//! }
//! ```

// The hidden modules serve the `tilekiln` program, and may change in any release.
#[doc(hidden)]
pub mod auto;
#[doc(hidden)]
pub mod catalog;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod commands;
#[doc(hidden)]
pub mod data;
mod files;
#[doc(hidden)]
pub mod options;
mod phases;
mod plan;
#[doc(hidden)]
pub mod terminal;
#[doc(hidden)]
pub mod tuning;
#[doc(hidden)]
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

/// Runs the command that the program's arguments name, with `kernels` as the built-in ones. Call it
/// first in `main`, and return its result: 0 when done, and 1 for bad input or a failed check. On
/// wrong usage it exits with 2.
///
/// It compiles as the crate's build script does, so it checks the binaries that the crate ships.
/// Start it in the package's folder, where that script finds descriptors and the tuning file.
pub fn main(kernels: impl IntoIterator<Item = Kernel>) -> ExitCode {
    tilekiln_driver::serve_if_worker();
    Catalog { kernels: kernels.into_iter().collect(), ..Catalog::default() }.install();
    let Cli { command, tuning } = cli::parse(Cli::command());
    cli::status(match command {
        Command::Shared(command) => command.execute(&tuning),
        Command::Bench(options) => tuning.load().and_then(|()| bench::execute(&options)),
        Command::Export(options) => tuning.load().and_then(|()| export::execute(&options)),
    })
}
