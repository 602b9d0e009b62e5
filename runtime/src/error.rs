//! The runtime's one error type.

use crate::Launch;
use std::fmt;
use tilekiln_ir::Diagnostic;

/// The result of a call to the runtime.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in words for a user, and its kind for a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, an argument or a file is wrong. Nothing has run.
    Invalid,
    /// The driver or the device is not there.
    Unavailable,
    /// The device cannot run this target or binary, or the program has none for it.
    Unsupported,
    /// The device, its driver or the compiler failed.
    Failed,
}

impl Error {
    /// An error with these fields.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Error { kind, message: message.to_string() }
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Error::new(ErrorKind::Invalid, message)
    }

    /// Arguments that the signature refuses.
    pub(crate) fn refusal(Diagnostic { message, help, .. }: Diagnostic) -> Self {
        Error::invalid(help.into_iter().fold(message, |message, help| format!("{message}; {help}")))
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Error::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn unsupported(message: impl fmt::Display) -> Self {
        Error::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn failed(message: impl fmt::Display) -> Self {
        Error::new(ErrorKind::Failed, message)
    }

    /// Puts the kernel, device or file that it is about before the message.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Error::new(self.kind, format_args!("{subject}: {}", self.message))
    }

    /// Names the kernels that were running, unless it is about one of them already. A driver that
    /// loses its device does not say which was at fault.
    pub(crate) fn during(self, launches: &[Launch]) -> Self {
        let mut names: Vec<_> = launches.iter().map(|l| &*l.kernel.signature().name).collect();
        if names.iter().any(|name| self.message.starts_with(&format!("{name}: "))) {
            return self;
        }
        names.sort_unstable();
        names.dedup();
        self.about(names.join(" or "))
    }

    /// Says that there is no such thing, and which there are.
    pub(crate) fn unknown<'a>(
        thing: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let known = known.into_iter().collect::<Vec<_>>().join(", ");
        let known = if known.is_empty() { "none" } else { &known };
        Error::invalid(format_args!("there is no {thing} `{name}`; there are: {known}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
