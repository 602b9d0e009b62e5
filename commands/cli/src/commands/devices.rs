//! `tilekiln devices`: each device, and why `auto` takes it or does not.

use crate::options::Format;
use crate::{auto, terminal, usage};
use anyhow::Result;
use serde::Serialize;
use tilekiln_runtime::{Api, Auto, Choice, Description, Device, Listing, Rejection};

#[derive(clap::Args)]
pub struct Options {
    /// Run no kernel: `auto` trusts what the drivers say
    #[arg(long)]
    no_self_test: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Row {
    name: String,
    /// Whether `auto` takes it.
    auto: bool,
    /// The target that `auto` takes on it.
    auto_target: Option<&'static str>,
    /// The kernels that `auto` found to be right with that target.
    self_tests: Vec<String>,
    /// Why `auto` passes over it, or over its better targets.
    rejected: Vec<Rejection>,
    /// The targets that fit, fastest first.
    targets: Vec<&'static str>,
    description: Option<Description>,
    error: Option<String>,
}

pub fn execute(options: &Options) -> Result<()> {
    if options.no_self_test {
        usage::refuse(&["tuning"], "with --no-self-test, since no kernel runs")?;
    }
    let listings = Device::list();
    let chooser = if options.no_self_test { Auto::new() } else { auto::chooser()? };
    let (_, choice) = chooser.open_among(&listings)?;
    let rows: Vec<_> = listings.into_iter().map(|listing| row(listing, &choice)).collect();
    options
        .format
        .print(&rows, terminal::table(rows.iter().map(|row| [row.name.clone(), text(row)])))
}

fn row(listing: Listing, choice: &Choice) -> Row {
    let auto = listing.name == choice.device;
    Row {
        auto,
        auto_target: choice.target.filter(|_| auto),
        self_tests: if auto { choice.self_tests.clone() } else { Vec::new() },
        rejected: choice.rejected.iter().filter(|r| r.device == listing.name).cloned().collect(),
        name: listing.name,
        targets: listing.description.iter().flat_map(Description::targets).collect(),
        error: listing.description.as_ref().err().map(ToString::to_string),
        description: listing.description.ok(),
    }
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
    let mut text =
        format!("{} ({}): runs {targets}", description.name, super::runs_on(description));
    if let Some(target) = row.auto_target {
        text += &format!("; `auto` takes it with {target}");
        if !row.self_tests.is_empty() {
            text += &format!(", tested with {}", row.self_tests.join(", "));
        }
    } else if row.auto {
        text += "; `auto` takes it, since no GPU is usable";
    }
    for Rejection { target, reason, .. } in &row.rejected {
        let reason = reason.replace('\n', " ");
        text += &format!("; `auto` skips {}: {reason}", target.unwrap_or("it"));
    }
    text
}
