//! `tilekiln kernels`.

use crate::catalog::{Entry, catalog};
use crate::options::Format;
use crate::terminal;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Options {
    /// List the kernels of the library instead, which are compiled only when they are named
    #[arg(long)]
    library: bool,
    #[command(flatten)]
    format: Format,
}

pub fn execute(options: &Options) -> Result<()> {
    let entries = match options.library {
        true => catalog().library.iter().map(Entry::new).collect::<Result<_>>()?,
        false => catalog().find_all(&[])?,
    };
    let signatures: Vec<_> = entries.iter().map(|entry| entry.program.signature()).collect();
    let rows =
        signatures.iter().map(|signature| [signature.name.clone(), signature.summary.clone()]);
    options.format.print(&signatures, terminal::table(rows))
}
