//! Wrong usage that the parser cannot see: above all, an option that would have no effect.

use crate::options;
use anyhow::Result;
use clap::ArgMatches;
use clap::parser::ValueSource;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::OnceLock;

static GIVEN: OnceLock<BTreeSet<String>> = OnceLock::new();

/// An error that ends the program with status 2.
#[derive(Debug)]
pub struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Notes which options of the command are on the command line, as against having their default.
pub(crate) fn read(command: &ArgMatches) -> Result<()> {
    // `export nr` is a command within a command.
    if let Some((_, inner)) = command.subcommand() {
        return read(inner);
    }
    let is_typed = |id: &&str| command.value_source(id) == Some(ValueSource::CommandLine);
    let ids = command.ids().map(clap::Id::as_str).filter(is_typed);
    GIVEN.get_or_init(|| {
        ids.map(|id| if id == "input" { "in" } else { id }.replace('_', "-")).collect()
    });
    options::set_twice(command).map_or(Ok(()), |twice| Err(Usage(twice).into()))
}

/// Fails if one of these long options was given. `why` says where it has no effect, and why.
pub fn refuse(options: &[&str], why: impl fmt::Display) -> Result<()> {
    let is_given = |option: &&&str| GIVEN.get().is_some_and(|given| given.contains(**option));
    options.iter().find(is_given).map_or(Ok(()), |option| {
        Err(Usage(format!("--{option} has no effect {why}; leave it out")).into())
    })
}
