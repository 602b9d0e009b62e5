//! The `tilekiln` program. Its exit status is 0 when done, 1 for bad input or a failed check, and
//! 2 for wrong usage.

mod auto;
mod commands;
mod data;
mod files;
mod options;
mod phases;
mod pictures;
mod plan;
mod spool;
mod terminal;
mod tuning;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use commands::{
    bench, build, check, devices, driver_stats, emit, explain, kernels, new, nr, run, stats,
    targets, tune, verify,
};
use std::process::ExitCode;
use tilekiln::catalog;

const EXAMPLES: &str = "\
A KERNEL is a built-in name or the path of a descriptor.

Examples:
  tilekiln nr --synthetic 1 -o card.png       run the NR network on a test card
  tilekiln run dec1                           run on synthetic inputs, on the best device
  tilekiln new my.toml                        start a kernel of your own
  tilekiln verify --device emu:gfx1201        check AMD's binaries without the GPU
  tilekiln tune my.toml                       find its best schedule on this GPU
  tilekiln emit matmul_f16 --target sm_89     print PTX
  tilekiln build my.toml --target all --out compiled";

/// A tile-kernel compiler: one kernel source for SPIR-V, AMDGCN and PTX
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    tuning: tuning::File,
}

#[derive(Subcommand)]
enum Command {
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
    /// Print the JSON Schema of descriptors, for editors
    Schema,
    /// Show a kernel's phases, FLOPs and weights, and where a target keeps its tiles
    Explain(explain::Options),
    /// Run a kernel or a plan, on files or on synthetic inputs
    Run(run::Options),
    /// Run the NR network on a picture or a sequence
    Nr(Box<nr::Options>),
    /// Compare a device's results with the interpreter's
    Verify(verify::Options),
    /// Time kernels, or the NR network, on a device
    Bench(bench::Options),
    /// Show a binary's resources, and count the instructions that it executes
    Stats(stats::Options),
    /// Search for the best schedules, and write them to the tuning file
    Tune(tune::Options),
    #[command(hide = true)]
    DriverStats(driver_stats::Options),
}

fn main() -> ExitCode {
    tilekiln_driver::serve_if_worker();
    let Err(error) = execute(parse()) else { return ExitCode::SUCCESS };
    terminal::print_error(&error);
    ExitCode::FAILURE
}

/// Exits on wrong usage.
fn parse() -> Cli {
    let matches = Cli::command().get_matches();
    if let Some(twice) = matches.subcommand().and_then(|(_, own)| options::set_twice(own)) {
        clap::Error::raw(ErrorKind::ArgumentConflict, twice + "\n").exit();
    }
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn execute(Cli { command, tuning }: Cli) -> anyhow::Result<()> {
    match &command {
        Command::Kernels(_) | Command::Targets(_) | Command::New(_) | Command::Schema => {}
        Command::Tune(_) => tuning.load_if_present()?,
        Command::Build(build::Options { kernels, .. })
        | Command::Check(check::Options { kernels, .. }) => tuning.load_and_check(kernels)?,
        _ => tuning.load()?,
    }
    match command {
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
        Command::Nr(options) => nr::execute(&options),
        Command::Verify(options) => verify::execute(&options),
        Command::Bench(options) => bench::execute(&options),
        Command::Stats(options) => stats::execute(&options),
        Command::Tune(options) => tune::execute(&options, tuning.path()),
        Command::DriverStats(options) => driver_stats::execute(&options),
    }
}
