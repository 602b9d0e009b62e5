//! Lists a checkpoint's tensors. Only its headers are read.

use super::{Options, VERSION};
use anyhow::Result;
use serde::Serialize;
use std::path::Path;
use tilekiln_cli::{terminal, usage};
use tilekiln_inspect::printable;
use tilekiln_runtime::Checkpoint;

#[derive(Serialize)]
struct Listing<'a> {
    version: u32,
    file: String,
    format: &'static str,
    /// Of the tensors' elements.
    bytes: u64,
    tensors: Vec<Tensor<'a>>,
}

#[derive(Serialize)]
struct Tensor<'a> {
    name: &'a str,
    dtype: String,
    shape: &'a [u64],
    bytes: u64,
}

pub fn is_at(path: &Path) -> bool {
    Checkpoint::is_at(path) && !path.join("manifest.json").exists()
}

pub fn list(options: &Options) -> Result<()> {
    usage::refuse(
        &["all", "kernel", "target", "compare"],
        "on a checkpoint, which has no kernels and is listed whole",
    )?;
    let checkpoint = Checkpoint::open(&options.file)
        .map_err(|it| anyhow::Error::msg(printable(it.to_string())))?;
    let tensors = checkpoint.names().map(|name| {
        checkpoint.describe(name).map(|(dtype, shape, bytes)| Tensor { name, dtype, shape, bytes })
    });
    let mut tensors = tensors.collect::<Result<Vec<_>, _>>()?;
    // `layer.2` comes before `layer.10`.
    tensors.sort_by_cached_key(|it| {
        Vec::from_iter(it.name.split('.').map(|part| (part.parse::<u64>().ok(), part)))
    });
    let (file, bytes) = (
        printable(checkpoint.path().as_os_str().as_encoded_bytes()),
        tensors.iter().map(|it| it.bytes).sum(),
    );
    let rows = tensors.iter().map(|it| {
        [format!("  {}", printable(it.name)), it.dtype.clone(), format!("{:?}", it.shape)]
    });
    let text = format!(
        "{file}: a checkpoint of {} tensors, in {}\n{}",
        tensors.len(),
        terminal::size(bytes),
        terminal::table(rows)
    );
    options
        .format
        .print(&Listing { version: VERSION, file, format: "checkpoint", bytes, tensors }, text)
}
