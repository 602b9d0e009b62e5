//! `tilekiln kernels`.

use crate::catalog::{Entry, catalog, tile_ir};
use crate::options::Format;
use crate::terminal;
use anyhow::Result;
use std::collections::BTreeMap;

#[derive(clap::Args)]
pub struct Options {
    /// List the kernels of the library instead, which are compiled only when they are named
    #[arg(long)]
    library: bool,
    /// List the descriptors of nn/ instead, which plans use as their layers
    #[arg(long, conflicts_with = "library")]
    nn: bool,
    #[command(flatten)]
    format: Format,
}

pub fn execute(options: &Options) -> Result<()> {
    if options.nn {
        return descriptors(&options.format);
    }
    let entries = match options.library {
        true => catalog().library.iter().map(Entry::new).collect::<Result<_>>()?,
        false => catalog().find_all(&[])?,
    };
    let signatures: Vec<_> = entries.iter().map(|entry| entry.program.signature()).collect();
    let rows =
        signatures.iter().map(|signature| [signature.name.clone(), signature.summary.clone()]);
    options.format.print(&signatures, terminal::table(rows))
}

fn descriptors(format: &Format) -> Result<()> {
    let built = catalog()
        .shelf()
        .shipped()
        .map(|(name, kernel)| Ok((name, tile_ir(&kernel)?.signature)))
        .collect::<Result<BTreeMap<_, _>>>()?;
    format.print(
        &built,
        terminal::table(built.iter().map(|(&name, it)| [name.into(), it.summary.clone()])),
    )
}
