//! The built-in kernels, and the binaries that `cargo build` made of them.

use anyhow::Result;
use embedded::{FILES, MANIFEST};
use std::sync::LazyLock;
use tilekiln_cli::catalog::{Catalog, Entry};
use tilekiln_driver::Tuning;
use tilekiln_runtime::Library;

mod embedded {
    include!(concat!(env!("OUT_DIR"), "/tilekiln.rs"));
}

const TUNING: &str = include_str!(concat!(env!("OUT_DIR"), "/tuning.toml"));

/// All that the `tilekiln` program has built in.
pub static BUILT_IN: LazyLock<Catalog> = LazyLock::new(|| Catalog {
    kernels: tilekiln_kernels::all(),
    library: tilekiln_kernels::library::all(),
    descriptors: tilekiln_kernels::DESCRIPTORS,
    plans: tilekiln_kernels::PLANS,
    self_tests: &["matmul_f16", "matmul_e4m3"],
    embedded: Some(library),
    pictures: None,
    tuning: Tuning::parse("the built-in tuning", TUNING).expect("the build script read this text"),
});

/// This package's binaries, and those of `tilekiln-nr`.
fn library() -> tilekiln_runtime::Result<Library> {
    let libraries = [tilekiln_runtime::built_library!(MANIFEST, FILES)?, tilekiln_nr::library()?];
    Ok(libraries.iter().flat_map(Library::programs).cloned().collect())
}

/// The built-in kernel of this name, or the descriptor at this path.
pub fn find(name: &str) -> Result<Entry> {
    BUILT_IN.find(name)
}
