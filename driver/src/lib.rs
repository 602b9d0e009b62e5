//! Compiles tilekiln kernels to binaries and manifests, from a build script or a program.
//!
//! A build script calls [`build_script`]. A program calls [`serve_if_worker`], and then uses a
//! [`Compiler`]. The same kernel and options give the same bytes from any folder.

mod build_script;
mod cache;
mod compiler;
mod config;
mod error;
mod files;
mod folder;
mod job;
mod launchers;
mod options;
mod source;
mod tuning;
mod watch;
mod worker;

pub use build_script::build_script;
pub use compiler::{Binary, Compiler, Stage};
#[doc(hidden)]
pub use config::Config;
pub use error::Error;
pub use folder::Report;
pub use options::Options;
pub use tilekiln_codegen_amdgcn::Resources;
pub use tilekiln_ir::manifest::{BinaryEntry, KernelEntry, Manifest};
pub use tilekiln_ir::{Diagnostic, Location, Numerics};
pub use tuning::Tuning;
pub use worker::serve_if_worker;
