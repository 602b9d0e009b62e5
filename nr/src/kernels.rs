//! The generated launchers of the network's kernels, and their embedded binaries.

use tilekiln_runtime::{Library, Result};

tilekiln_runtime::include_launchers!();

/// The kernels and binaries that this crate embeds, for a program that also runs them by name.
pub fn library() -> Result<Library> {
    __tilekiln::LIBRARY.clone()
}
