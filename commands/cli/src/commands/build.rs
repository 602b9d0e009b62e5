//! `tilekiln build`.

use super::warnings;
use crate::catalog::{self, catalog};
use crate::options::{Format, Mode, target_named};
use crate::terminal::{self, Progress};
use anyhow::{Context, Result};
use std::path::PathBuf;
use tilekiln_driver::{BinaryEntry, Compiler};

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
    let tuning = catalog().tuning(&options.kernels);
    let report =
        Compiler::new().with_tuning(tuning.clone()).build(&kernels, &targets, &options.out)?;
    let mut found = Vec::new();
    for kernel in &kernels {
        let ir = catalog::tile_ir(kernel)?;
        let entries = report
            .manifest
            .kernels
            .iter()
            .filter(|entry| entry.signature.name == ir.signature.name);
        let is_new = |binary: &&BinaryEntry| {
            targets
                .iter()
                .any(|it| (it.target(), it.numerics()) == (&binary.target, binary.numerics))
        };
        for binary in entries.flat_map(|entry| &entry.binaries).filter(is_new) {
            let path = options.out.join(&binary.file);
            let bytes =
                std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            found.extend(warnings::of(
                &ir,
                &tuning,
                (target_named(&binary.target)?, binary.numerics),
                &bytes,
            )?);
        }
    }
    drop(progress);
    found.iter().for_each(terminal::print_warning);
    let files = report.files.iter().map(String::as_str).chain(["manifest.json"]);
    let lines = files.map(|file| format!("{}\n", options.out.join(file).display()));
    options.format.print(&report.manifest, lines.collect::<String>())
}
