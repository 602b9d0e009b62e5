//! Errors, printed as rustc prints its own.

use std::path::Path;
use std::{env, fmt, fs, io};
use tilekiln_ir::{Diagnostic, Location};

/// Why something could not be compiled: one diagnostic or more.
///
/// Its text starts with `error:`, and shows each place with its line of source.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Vec<Diagnostic>);

impl Error {
    /// The diagnostics, in the order they were found.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }

    pub(crate) fn io(action: &str, path: &Path, cause: &io::Error) -> Error {
        Diagnostic::new(format!("cannot {action} {}: {cause}", path.display())).into()
    }

    /// All values, or all distinct diagnostics.
    pub(crate) fn collect<T>(
        results: impl IntoIterator<Item = Result<T, Error>>,
    ) -> Result<Vec<T>, Error> {
        let (mut values, mut diagnostics) = (Vec::new(), Vec::new());
        for result in results {
            for diagnostic in result.map_or_else(
                |error| error.0,
                |value| {
                    values.push(value);
                    Vec::new()
                },
            ) {
                if !diagnostics.contains(&diagnostic) {
                    diagnostics.push(diagnostic);
                }
            }
        }
        if diagnostics.is_empty() { Ok(values) } else { Err(Error(diagnostics)) }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Error {
        Error(vec![diagnostic])
    }
}

impl From<Vec<Diagnostic>> for Error {
    fn from(diagnostics: Vec<Diagnostic>) -> Error {
        if diagnostics.is_empty() {
            return Diagnostic::internal("an error has no diagnostic").into();
        }
        Error(diagnostics)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, diagnostic) in self.0.iter().enumerate() {
            let Location { line, column, .. } = diagnostic.location;
            let margin = " ".repeat(line.to_string().len());
            write!(f, "{}error: {}", if number == 0 { "" } else { "\n\n" }, diagnostic.message)?;
            if line != 0 {
                write!(f, "\n{margin}--> {}", diagnostic.location)?;
            }
            if let Some(text) = source_line(&diagnostic.location) {
                let before = text.chars().take(column.saturating_sub(1) as usize);
                let indent: String = before.map(|c| if c == '\t' { c } else { ' ' }).collect();
                write!(f, "\n{margin} |\n{line} | {text}\n{margin} | {indent}^")?;
            }
            diagnostic.help.iter().try_for_each(|help| write!(f, "\n{margin} = help: {help}"))?;
        }
        Ok(())
    }
}

/// The same as its `Display`, so that `main` may return it.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// rustc names a file from the workspace's root, which may lie above the working folder.
fn source_line(location: &Location) -> Option<String> {
    const LONGEST_LINE_BYTES: usize = 240;
    let index = location.line.checked_sub(1)? as usize;
    let here = env::current_dir().ok()?;
    let path = here.ancestors().map(|up| up.join(&*location.file)).find(|path| path.is_file())?;
    let text = fs::read_to_string(path).ok()?;
    text.lines().nth(index).filter(|line| line.len() <= LONGEST_LINE_BYTES).map(str::to_owned)
}
