//! Gives a crate's own kernels the commands of the `tilekiln` program, without its built-in ones.
//!
//! ```no_run
//! # mod kernels { pub fn all() -> Vec<tilekiln_dsl::Kernel> { Vec::new() } }
//! // src/bin/kiln.rs; then `cargo run --bin kiln -- verify --device emu:gfx1201`
//! fn main() -> std::process::ExitCode {
//!     tilekiln_commands::main(kernels::all())
//! }
//! ```

use std::process::ExitCode;
use tilekiln_dsl::Kernel;

/// Runs the command that the program's arguments name, with `kernels` as the built-in ones. Call it
/// first in `main`, and return its result: 0 when done, and 1 for bad input or a failed check. On
/// wrong usage it exits with 2.
///
/// It compiles as the crate's build script does, so it checks the binaries that the crate ships.
/// Start it in the package's folder, where that script finds descriptors and the tuning file.
pub fn main(kernels: impl IntoIterator<Item = Kernel>) -> ExitCode {
    tilekiln_cli::main(kernels.into_iter().collect())
}
