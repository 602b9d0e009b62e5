//! `tilekiln export`, which takes `nr` in a plan's place, with options of its own.

use super::nr;
use anyhow::Result;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use tilekiln_cli::commands::export;

pub enum Options {
    Plan(export::Options),
    Nr(nr::export::Options),
}

pub fn execute(options: &Options) -> Result<()> {
    match options {
        Options::Plan(options) => export::execute(options),
        Options::Nr(options) => nr::export::execute(options),
    }
}

impl Args for Options {
    fn augment_args(command: Command) -> Command {
        let nr = nr::export::Options::augment_args(Command::new("nr"));
        export::Options::augment_args(command)
            .subcommand(nr.about("Export one frame of the NR network"))
            .args_conflicts_with_subcommands(true)
            .subcommand_negates_reqs(true)
            .disable_help_subcommand(true)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Options::augment_args(command)
    }
}

impl FromArgMatches for Options {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        match matches.subcommand() {
            Some((_, own)) => FromArgMatches::from_arg_matches(own).map(Options::Nr),
            None => FromArgMatches::from_arg_matches(matches).map(Options::Plan),
        }
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Options::from_arg_matches(matches).map(|options| *self = options)
    }
}
