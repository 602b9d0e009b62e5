//! `tilekiln emit`.

use crate::catalog::catalog;
use crate::options::Mode;
use crate::{terminal, usage};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::slice;
use tilekiln_driver::{Compiler, Stage};

#[derive(clap::Args)]
pub struct Options {
    /// A built-in name, or the path of a descriptor
    kernel: String,
    /// The target; the tile IR is the same for all
    #[arg(long, default_value = "spirv-portable")]
    target: String,
    /// Tile IR, placed IR, lane IR, an AMD target's LLVM IR, or the binary as text
    #[arg(long, default_value = "asm", value_parser = stage_parser())]
    stage: Stage,
    /// With `--stage placed`: print the kernel after each pass, under that pass's name
    #[arg(long)]
    each_pass: bool,
    #[command(flatten)]
    mode: Mode,
}

fn stage_parser() -> impl TypedValueParser<Value = Stage> {
    PossibleValuesParser::new(["tile", "placed", "lane", "llvm", "asm"])
        .try_map(|name| name.parse())
}

pub fn execute(options: &Options) -> Result<()> {
    if matches!(options.stage, Stage::Tile) {
        let why = "on the tile IR, which is the same for every mode and schedule";
        usage::refuse(&["numerics", "tuning"], why)?;
    }
    if options.stage != Stage::Placed {
        usage::refuse(&["each-pass"], "without --stage placed, which is what the passes work on")?;
    }
    let stage = if options.each_pass { Stage::Passes } else { options.stage };
    let kernel = catalog().source(&options.kernel)?;
    let target = tilekiln_driver::Options::new(&options.target, options.mode.numerics)?;
    let compiler = Compiler::new().with_tuning(catalog().tuning(slice::from_ref(&options.kernel)));
    terminal::print(compiler.emit(&kernel, &target, stage)?)
}
