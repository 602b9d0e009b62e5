//! Errors, and the rule that keeps a file's text from acting on a terminal.

use std::fmt::{self, Display};

/// Why a file cannot be read: the place, from the outside in, and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

/// The result of reading.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message may quote a file, and a library's may quote much of it.
const LONGEST_MESSAGE_BYTES: usize = 1000;

impl Error {
    pub(crate) fn new(message: impl Display) -> Error {
        let message = message.to_string();
        Error(printable(&message[..message.floor_char_boundary(LONGEST_MESSAGE_BYTES)]))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Error {
        Error::new(format_args!("is cut short or damaged ({error})"))
    }
}

/// Returns an error with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error::new(format_args!($($message)*)))
    };
}
pub(crate) use refuse;

pub(crate) trait Within<T> {
    /// Puts the part of the file that was being read before an error.
    fn within(self, place: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> Within<T> for Result<T, E> {
    fn within(self, place: impl Display) -> Result<T> {
        self.map_err(|error| Error(format!("{}: {}", Error::new(place), error.into())))
    }
}

/// `text` with escapes in place of control characters, invisible ones such as those that reverse
/// a line, and bytes that are not UTF-8. Letters of any script stay as they are.
pub fn printable(text: impl AsRef<[u8]>) -> String {
    let mut safe = String::with_capacity(text.as_ref().len());
    for chunk in text.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                ' '..='~' => safe.push(character),
                _ => safe.extend(character.escape_debug()),
            }
        }
        safe.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn only_what_could_act_on_a_terminal_is_escaped() {
        assert_eq!(printable("a\\b \"ядро\" 核"), "a\\b \"ядро\" 核");
        assert_eq!(printable("\x1b[2J\n\x7f\u{9b}\u{202e}"), r"\u{1b}[2J\n\u{7f}\u{9b}\u{202e}");
        assert_eq!(printable(b"a\xff\x9b"), r"a\xff\x9b");
    }
}
