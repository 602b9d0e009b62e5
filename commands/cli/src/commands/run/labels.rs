//! The names of a classifier's classes.

use crate::files::has_extension;
use anyhow::{Context, Result};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;
use tilekiln_ir::input;

const LARGEST_BYTES: u64 = 64 << 20;

/// A model's `config.json`.
#[derive(Deserialize)]
struct Configuration {
    id2label: BTreeMap<u64, String>,
}

/// Each class's name by its number, with nothing in it that a terminal would obey.
pub fn read(path: &Path) -> Result<BTreeMap<u64, String>> {
    let shown = path.display().to_string();
    let bytes = input::read(path, LARGEST_BYTES).with_context(|| format!("cannot read {shown}"))?;
    let text = input::text(&shown, &bytes)?;
    let names: Vec<(u64, String)> = match has_extension(path, "json") {
        true => {
            Vec::from_iter(serde_json::from_str::<Configuration>(text).context(shown)?.id2label)
        }
        false => (0..).zip(text.lines().map(str::to_owned)).collect(),
    };
    Ok(names
        .into_iter()
        .map(|(class, name)| (class, name.trim().replace(char::is_control, " ")))
        .collect())
}
