//! The 71-block Neural Rendering network, from a picture to a picture.

#[doc(hidden)]
pub mod weights;

pub use tilekiln_runtime::{Error, ErrorKind, Result};
pub use weights::Weights;

/// An error in what the caller gave.
fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
