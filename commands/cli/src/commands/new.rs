//! `tilekiln new` and `tilekiln schema`. No file is ever replaced.

use crate::files::has_extension;
use crate::terminal;
use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use std::path::PathBuf;
use tilekiln_system::files;

const TEMPLATE: &str = include_str!("../../schema/new.toml");
const SCHEMAS: [(&str, &str); 2] = [
    ("descriptor", include_str!("../../schema/descriptor.schema.json")),
    ("plan", include_str!("../../schema/plan.schema.json")),
];
/// What the template's first line refers to.
const SCHEMA_FILE: &str = "descriptor.schema.json";

#[derive(clap::Args)]
pub struct Options {
    /// The file to write, such as my_layer.toml; its stem is the kernel's name
    path: PathBuf,
}

pub fn execute(options: &Options) -> Result<()> {
    let (mut path, given) = (options.path.clone(), options.path.display());
    ensure!(path.file_name().is_some() && !path.is_dir(), "{given} is a folder; name a file in it");
    if path.extension().is_none() {
        path.set_extension("toml");
    }
    let (shown, schema) = (path.display(), path.with_file_name(SCHEMA_FILE));
    ensure!(has_extension(&path, "toml"), "{shown} must end in .toml");
    let is_new = files::create(&path, TEMPLATE.as_bytes())?;
    ensure!(is_new, "{shown} exists already; choose another name");
    let also =
        files::create(&schema, self::schema()?.as_bytes()).context("the schema is missing")?;
    let also = if also { format!(", and {} for editors", schema.display()) } else { String::new() };
    terminal::print(format_args!("Wrote {shown}{also}. Try:\n  tilekiln run {shown}\n"))
}

pub fn print_schema() -> Result<()> {
    terminal::print(schema()?)
}

/// One schema, which accepts either kind of file.
fn schema() -> Result<String> {
    let mut definitions = Map::new();
    for (name, text) in SCHEMAS {
        let mut own: Map<String, Value> = serde_json::from_str(text)?;
        if let Some(Value::Object(parts)) = own.remove("definitions") {
            definitions.extend(parts);
        }
        definitions.insert(name.into(), own.into());
    }
    let kinds = SCHEMAS.map(|(name, _)| json!({ "$ref": format!("#/definitions/{name}") }));
    let whole = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "anyOf": kinds, "definitions": definitions });
    Ok(format!("{whole:#}\n"))
}
