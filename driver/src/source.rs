//! The text of a versioned TOML file, for errors that have a line and a column.

use crate::Error;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::ops::Range;
use tilekiln_ir::{Diagnostic, Location};
use toml::Spanned;

pub struct Source<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// The help for a key that is missing.
    pub example: &'a str,
}

impl Source<'_> {
    pub fn place(&self, span: Range<usize>) -> Location {
        let before = self.text.get(..span.start).unwrap_or_default().trim_start_matches('\u{feff}');
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Location::new(self.name, line as u32, column as u32)
    }

    pub fn error(&self, span: Range<usize>, diagnostic: Diagnostic) -> Error {
        diagnostic.at(&self.place(span)).into()
    }

    pub fn refusal(&self, cause: &toml::de::Error) -> Error {
        let mut diagnostic = Diagnostic::new(cause.message().replace(" field ", " key "));
        diagnostic.help = cause.message().starts_with("missing").then(|| self.example.into());
        self.error(cause.span().unwrap_or_default(), diagnostic)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(self.text).map_err(|cause| self.refusal(&cause))
    }

    /// Call it first, so that a later version's keys are not reported as mistakes.
    pub fn check_version(&self, known: i64) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Spanned<toml::Value>,
        }
        let Versioned { version } = self.parse()?;
        let diagnostic = match version.get_ref().as_integer() {
            Some(found) if found == known => return Ok(()),
            Some(found) => {
                Diagnostic::new(format!("version {found} is not one that this release reads"))
                    .with_help(format!("write `version = {known}`, or update tilekiln"))
            }
            None => Diagnostic::new("the version is not a whole number")
                .with_help(format!("write `version = {known}`")),
        };
        Err(self.error(version.span(), diagnostic))
    }
}
