//! `tilekiln.toml`: the targets and modes that a build script compiles for.
//!
//! Every later release reads what an earlier one did. A new key needs a default; any other change
//! needs a new [`VERSION`].

use crate::Error;
use crate::options::target_named;
use crate::source::{self, Source};
use serde::Deserialize;
use std::path::Path;
use tilekiln_ir::{Diagnostic, Numerics};
use toml::Spanned;

const VERSION: i64 = 1;

const EXAMPLE: &str = "the least that it holds is `version = 1` and, on the next line, \
                       `targets = [\"spirv-portable\"]`";

/// What a `tilekiln.toml` says.
#[derive(Debug, PartialEq)]
pub struct Config {
    /// Names of targets, or `all`.
    pub targets: Vec<String>,
    /// At least one mode.
    pub numerics: Vec<Numerics>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Version1 {
    #[serde(rename = "version")]
    _version: i64,
    targets: Vec<Spanned<String>>,
    numerics: Option<Spanned<Vec<Numerics>>>,
}

impl Config {
    /// Reads the file.
    pub fn read(path: &Path) -> Result<Config, Error> {
        if !path.exists() {
            let message = format!("there is no {} beside Cargo.toml", path.display());
            return Err(Diagnostic::new(message).with_help(EXAMPLE).into());
        }
        Config::parse(&path.to_string_lossy(), &source::read(path)?)
    }

    /// As [`Config::read`], from the text of the file `name`.
    pub fn parse(name: &str, text: &str) -> Result<Config, Error> {
        let source = Source::new(name, text, EXAMPLE);
        source.check_version(VERSION)?;
        let Version1 { targets, numerics, .. } = source.parse()?;
        let targets = Error::collect(targets.into_iter().map(|name| {
            if name.get_ref() != "all" {
                target_named(name.get_ref()).map_err(|cause| source.error(name.span(), cause))?;
            }
            Ok(name.into_inner())
        }))?;
        if let Some(modes) = numerics.as_ref().filter(|modes| modes.get_ref().is_empty()) {
            let empty =
                Diagnostic::new("`numerics` is empty").with_help("list `exact`, `fast` or both");
            return Err(source.error(modes.span(), empty));
        }
        let numerics = numerics.map_or_else(|| vec![Numerics::default()], Spanned::into_inner);
        Ok(Config { targets, numerics })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_version_1_file_opens() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/v1/tilekiln.toml");
        let targets = ["spirv-portable", "gfx1201", "sm_89"].map(String::from).to_vec();
        let numerics = vec![Numerics::Exact, Numerics::Fast];
        assert_eq!(Config::read(&path), Ok(Config { targets, numerics }));
    }

    #[test]
    fn the_default_mode_is_fast() {
        let config = Config::parse("t.toml", "version = 1\ntargets = [\"all\"]").unwrap();
        assert_eq!(config.numerics, [Numerics::Fast]);
    }

    #[test]
    fn mistakes_have_a_line_and_a_column() {
        for (text, expected) in [
            (
                "version = 1\n  target = []",
                "t.toml:2:3: unknown key `target`, expected one of `version`",
            ),
            (
                "version = 1\ntargets = [\"sm_89\", \"é\"]",
                "t.toml:2:21: unknown target `é`\n  help: the",
            ),
            ("version = 1\ntargets = \"sm_89\"", "t.toml:2:11: invalid type: string \"sm_89\""),
            (
                "version = 1\ntargets = []\nnumerics = [\"quick\"]",
                "t.toml:3:13: unknown variant `quick`",
            ),
            ("version = 1\ntargets = []\nnumerics = []", "t.toml:3:12: `numerics` is empty"),
            (
                "version = 2\nnew = true",
                "t.toml:1:11: version 2 is not one that this release reads",
            ),
            ("targets = []", "t.toml:1:1: missing key `version`\n  help: the least"),
            ("version = 1\ntargets = [", "t.toml:2:12: unclosed array"),
        ] {
            let found = Config::parse("t.toml", text).unwrap_err().diagnostics()[0].to_string();
            assert!(found.starts_with(expected), "{text:?} gave {found:?}");
        }
    }
}
