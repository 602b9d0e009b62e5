//! Errors that point at a place in a user's kernel.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// A place in a Rust file or a descriptor. Lines and columns count from 1; line 0 is "unknown".
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Location {
    /// The file's path.
    pub file: Arc<str>,
    /// The line.
    pub line: u32,
    /// The column, in characters.
    pub column: u32,
}

impl Location {
    /// A place in `file`.
    pub fn new(file: impl Into<Arc<str>>, line: u32, column: u32) -> Self {
        Location { file: file.into(), line, column }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// What is wrong with a kernel, where, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The place.
    pub location: Location,
    /// What was found.
    pub message: String,
    /// What is allowed, or the fix.
    pub help: Option<String>,
}

impl Diagnostic {
    /// An error with no place yet.
    pub fn new(message: impl Into<String>) -> Self {
        Diagnostic { location: Location::default(), message: message.into(), help: None }
    }

    /// A fault of the compiler's own.
    pub fn internal(message: impl fmt::Display) -> Self {
        Diagnostic::new(format!("internal compiler error: {message}"))
            .with_help("this is a fault in tilekiln, not in the kernel; please report it")
    }

    /// Gives the error a place, unless it has one.
    #[must_use]
    pub fn at(mut self, location: &Location) -> Self {
        if self.location.line == 0 {
            self.location = location.clone();
        }
        self
    }

    /// Says what is allowed, or the fix.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.location.line != 0 {
            write!(f, "{}: ", self.location)?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl std::error::Error for Diagnostic {}
