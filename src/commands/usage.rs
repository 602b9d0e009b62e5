//! Wrong usage that the parser cannot see by itself, such as an option that would have no effect.

use anyhow::Result;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use std::fmt::Display;

/// An error with which the program ends as it does for the parser's own.
pub fn error(message: impl Display) -> anyhow::Error {
    clap::Error::raw(ErrorKind::ArgumentConflict, format!("{message}\n")).into()
}

/// Tells the options that the user wrote from defaults. It adds none to a command.
pub struct Given(ArgMatches);

impl Given {
    /// Whether the user wrote `--option`, whose field has the same name.
    pub fn has(&self, option: &str) -> bool {
        let id = option.replace('-', "_");
        self.0.value_source(&id) == Some(ValueSource::CommandLine)
    }

    /// Refuses each of `options` that the user wrote. `why` says when it has no effect.
    pub fn refuse(&self, options: &[&str], why: impl Display) -> Result<()> {
        match options.iter().find(|option| self.has(option)) {
            Some(option) => Err(error(format_args!("--{option} has no effect {why}"))),
            None => Ok(()),
        }
    }
}

impl Args for Given {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Given, clap::Error> {
        Ok(Given(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}
