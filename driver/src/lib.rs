//! Compiles tilekiln kernels to binaries and manifests, from a build script or a program.
//!
//! A build script calls [`build_script`]. A program calls [`serve_if_worker`], and then uses a
//! [`Compiler`]. The same kernel and options give the same bytes from any folder.
//!
//! ```standalone_crate
//! use tilekiln_driver::{Compiler, Numerics, Options, Stage};
//!
//! fn main() -> Result<(), tilekiln_driver::Error> {
//!     tilekiln_driver::serve_if_worker();
//! #   let folder = tempfile::tempdir().unwrap();
//! #   std::fs::copy("tests/user/scale.toml", folder.path().join("scale.toml")).unwrap();
//! #   std::env::set_current_dir(&folder).unwrap();
//!     let kernel = tilekiln_dsl::Kernel::from_descriptor_file("scale.toml");
//!     let compiler = Compiler::new().with_cache("cache");
//!     let options = Options::new("gfx1201", Numerics::Fast)?;
//!     let binary = compiler.compile(&kernel, &options)?;
//!     println!("{:?}", binary.resources());
//!     println!("{}", compiler.emit(&kernel, &options, Stage::Asm)?);
//!     compiler.build(&[kernel], &[options], "out".as_ref())?;
//! #   assert!(std::fs::read("out/gfx1201/scale.hsaco").unwrap() == binary.bytes);
//!     Ok(())
//! }
//! ```

mod build_script;
mod cache;
mod compiler;
mod config;
mod earlier;
mod error;
mod folder;
mod job;
mod launchers;
mod options;
mod source;
#[cfg(test)]
mod source_hash;
mod tuning;
mod watch;
mod worker;

pub use build_script::{build_script, build_script_for_part, build_script_with_plans};
pub use compiler::{Binary, Compiler, Stage};
pub use config::Config;
pub use error::Error;
pub use folder::Report;
pub use options::Options;
pub use tilekiln_codegen_amdgcn::Resources;
pub use tilekiln_ir::manifest::{BinaryEntry, KernelEntry, Manifest};
pub use tilekiln_ir::{Diagnostic, Location, Numerics};
pub use tuning::Tuning;
pub use worker::{serve_as_worker, serve_if_worker};
