//! `tilekiln devices`.

use crate::options::Format;
use crate::terminal;
use anyhow::Result;
use serde::Serialize;
use tilekiln_runtime::{Api, Description, Device};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Row {
    name: String,
    /// Whether `auto` takes it.
    auto: bool,
    /// The targets that fit, fastest first.
    targets: Vec<&'static str>,
    description: Option<Description>,
    error: Option<String>,
}

pub fn execute(options: &Options) -> Result<()> {
    let auto = Device::open("auto")?;
    let rows = Device::list().into_iter().map(|listing| Row {
        auto: listing.name == auto.name(),
        name: listing.name,
        targets: listing.description.iter().flat_map(Description::targets).collect(),
        error: listing.description.as_ref().err().map(ToString::to_string),
        description: listing.description.ok(),
    });
    let rows: Vec<_> = rows.collect();
    options
        .format
        .print(&rows, terminal::table(rows.iter().map(|row| [row.name.clone(), text(row)])))
}

fn text(row: &Row) -> String {
    let Some(description) = &row.description else {
        return format!("unavailable: {}", row.error.as_deref().unwrap_or_default());
    };
    let targets = match description.api {
        Api::Cpu => "every kernel".into(),
        _ if row.targets.is_empty() => "no target".into(),
        _ => row.targets.join(", "),
    };
    let chosen = if row.auto { "; `auto` takes it" } else { "" };
    format!("{} ({}): runs {targets}{chosen}", description.name, super::runs_on(description))
}
