//! Errors, printed as rustc prints its own.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::{env, fmt, fs, io};
use tilekiln_ir::{Diagnostic, Location};

/// Later errors are rarely read, and a damaged file can have one in every line.
const MOST_DIAGNOSTICS: usize = 100;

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

    /// An error of `tilekiln_system::files`, which names the file itself.
    pub(crate) fn unwritten(cause: io::Error) -> Error {
        Diagnostic::new(cause.to_string()).into()
    }

    /// All values, or the first of the distinct diagnostics.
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
                if diagnostics.len() == MOST_DIAGNOSTICS {
                    return Err(Error(diagnostics));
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
        f.write_str(&self.0.iter().map(draw).collect::<Vec<_>>().join("\n\n"))
    }
}

/// The same as its `Display`, so that `main` may return it.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

fn draw(Diagnostic { location, message, help, .. }: &Diagnostic) -> String {
    let mut group = Group::with_title(Level::ERROR.primary_title(message));
    let (path, line) = (&*location.file, location.line as usize);
    let text = source_line(location);
    if let Some((text, word)) = text.as_ref().and_then(|t| Some((t, word_at(t, location.column)?)))
    {
        let snippet = Snippet::source(text).path(path).line_start(line);
        group = group.element(snippet.annotation(AnnotationKind::Primary.span(word)));
    } else if line != 0 {
        group = group.element(Origin::path(path).line(line).char_column(location.column as usize));
    }
    Renderer::plain().render(&[group.elements(help.iter().map(|help| Level::HELP.message(help)))])
}

/// The bytes of the name or number that starts at `column`, or else of the character there.
fn word_at(text: &str, column: u32) -> Option<Range<usize>> {
    let mut starts = text.char_indices().map(|(start, _)| start).chain([text.len()]);
    let start = starts.nth(column.checked_sub(1)? as usize)?;
    let rest = &text[start..];
    let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    Some(start..start + word.max(rest.chars().next().map_or(0, char::len_utf8)))
}

/// rustc names a file from the workspace's root, which may lie above the working folder.
fn source_line(location: &Location) -> Option<String> {
    const MOST_FILE_BYTES: u64 = 1 << 20;
    let index = location.line.checked_sub(1)? as usize;
    let here = env::current_dir().ok()?;
    let path = here.ancestors().map(|up| up.join(&*location.file)).find(|path| path.is_file())?;
    let mut bytes = Vec::new();
    fs::File::open(path).ok()?.take(MOST_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let line = text.trim_start_matches('\u{feff}').lines().nth(index)?;
    // Zero bytes are the mark of UTF-16, or of a file that is not text.
    (!line.contains('\0')).then(|| line.to_owned())
}
