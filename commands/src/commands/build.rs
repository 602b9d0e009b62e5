//! `tilekiln build`.

use crate::catalog::catalog;
use crate::options::{Format, Mode};
use crate::terminal::Progress;
use anyhow::Result;
use std::path::PathBuf;
use tilekiln_driver::Compiler;

#[derive(clap::Args)]
pub struct Options {
    /// Built-in names, or paths of descriptors [default: every built-in kernel]
    pub kernels: Vec<String>,
    /// Targets joined by commas, or `all`
    #[arg(long, required = true, value_delimiter = ',')]
    target: Vec<String>,
    /// The folder for TARGET/NAME.spv, .hsaco or .ptx, and manifest.json. Earlier builds in it are kept
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    mode: Mode,
    #[command(flatten)]
    format: Format,
}

pub fn execute(options: &Options) -> Result<()> {
    let kernels = catalog().sources(&options.kernels)?;
    let targets = tilekiln_driver::Options::list(&options.target, &[options.mode.numerics])?;
    let count = kernels.len() * targets.len();
    let progress = Progress::show(format_args!("compiling {count} binaries"));
    let compiler = Compiler::new().with_tuning(catalog().tuning(&options.kernels));
    let report = compiler.build(&kernels, &targets, &options.out)?;
    drop(progress);
    let files = report.files.iter().map(String::as_str).chain(["manifest.json"]);
    let lines = files.map(|file| format!("{}\n", options.out.join(file).display()));
    options.format.print(&report.manifest, lines.collect::<String>())
}
