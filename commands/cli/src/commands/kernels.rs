//! `tilekiln kernels`.

use crate::catalog::catalog;
use crate::options::Format;
use crate::terminal;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    format: Format,
}

pub fn execute(options: &Options) -> Result<()> {
    let entries = catalog().find_all(&[])?;
    let signatures: Vec<_> = entries.iter().map(|entry| entry.program.signature()).collect();
    let rows =
        signatures.iter().map(|signature| [signature.name.clone(), signature.summary.clone()]);
    options.format.print(&signatures, terminal::table(rows))
}
