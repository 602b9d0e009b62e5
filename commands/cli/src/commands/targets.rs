//! `tilekiln targets`.

use crate::options::Format;
use crate::terminal;
use anyhow::Result;
use serde::Serialize;
use tilekiln_ir::Target;
use tilekiln_runtime::MatrixConfiguration;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    devices: &'static str,
    extension: &'static str,
    subgroup_lanes: u32,
    shared_bytes: u32,
    matrices: Vec<MatrixConfiguration>,
}

pub fn execute(options: &Options) -> Result<()> {
    let rows = Target::all().iter().map(|target| Row {
        name: target.name,
        devices: target.devices,
        extension: target.family.extension(),
        subgroup_lanes: target.subgroup_lanes,
        shared_bytes: target.shared_bytes,
        matrices: target.matrix_steps.iter().map(MatrixConfiguration::of_step).collect(),
    });
    let rows: Vec<_> = rows.collect();
    let lines = rows.iter().map(|row| {
        let matrices: Vec<_> = row.matrices.iter().map(ToString::to_string).collect();
        [row.name.into(), row.devices.into(), matrices.join(", ")]
    });
    options.format.print(&rows, terminal::table(lines))
}
