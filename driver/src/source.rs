//! The text of a versioned TOML file, for errors that have a line and a column.

use crate::Error;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::ops::Range;
use std::path::Path;
use tilekiln_dsl::__private::look_alike;
use tilekiln_ir::{Diagnostic, Location, input};
use toml::Spanned;

pub struct Source<'a> {
    name: &'a str,
    text: &'a str,
    /// The help for a key that is missing.
    example: &'a str,
    line_starts: Vec<usize>,
}

/// The text of a TOML file of a sane size.
pub fn read(path: &Path) -> Result<String, Error> {
    let bytes = input::read(path, input::LARGEST_TOML_BYTES);
    let bytes = bytes.map_err(|cause| Error::io("read", path, &cause))?;
    Ok(input::text(&path.to_string_lossy(), &bytes)?.to_owned())
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, text: &'a str, example: &'a str) -> Self {
        let later = text.match_indices('\n').map(|(at, _)| at + 1);
        Source { name, text, example, line_starts: [0].into_iter().chain(later).collect() }
    }

    pub fn place(&self, span: Range<usize>) -> Location {
        let line = self.line_starts.partition_point(|&start| start <= span.start);
        let before = self.text.get(self.line_starts[line - 1]..span.start).unwrap_or_default();
        let column = before.trim_start_matches('\u{feff}').chars().count() + 1;
        Location::new(self.name, line as u32, column as u32)
    }

    pub fn error(&self, span: Range<usize>, diagnostic: Diagnostic) -> Error {
        diagnostic.at(&self.place(span)).into()
    }

    pub fn refusal(&self, cause: &toml::de::Error) -> Error {
        let mut diagnostic = Diagnostic::new(cause.message().replace(" field ", " key "));
        let span = cause.span().unwrap_or_default();
        let example = || match cause.message() {
            text if text.ends_with("expected a sequence") => Some("put it in `[` and `]`".into()),
            text => text.starts_with("missing").then(|| self.example.into()),
        };
        diagnostic.help = look_alike(self.text, span.start).or_else(example);
        self.error(span, diagnostic)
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
