//! The built-in kernels, and the binaries that `cargo build` made of them.

use anyhow::Result;
use embedded::{FILES, MANIFEST};
use std::sync::LazyLock;
use tilekiln_commands::catalog::{Catalog, Entry};
use tilekiln_driver::Tuning;

mod embedded {
    include!(concat!(env!("OUT_DIR"), "/tilekiln.rs"));
}

const TUNING: &str = include_str!(concat!(env!("OUT_DIR"), "/tuning.toml"));

pub static BUILT_IN: LazyLock<Catalog> = LazyLock::new(|| Catalog {
    kernels: tilekiln_kernels::all(),
    descriptors: tilekiln_kernels::DESCRIPTORS,
    plans: tilekiln_kernels::PLANS,
    self_tests: &["matmul_f16", "matmul_e4m3"],
    embedded: Some(|| tilekiln_runtime::built_library!(MANIFEST, FILES)),
    tuning: Tuning::parse("the built-in tuning", TUNING).expect("the build script read this text"),
});

pub fn find(name: &str) -> Result<Entry> {
    BUILT_IN.find(name)
}
