//! The driver, as programs and build scripts use it.

mod build_script;
mod cache;
mod folder;
#[path = "../user/src/kernels.rs"]
mod kernels;
mod tuning;

use tilekiln_driver::{Numerics, Options};
use tilekiln_dsl::Kernel;

const SCALE: &str = include_str!("../user/scale.toml");

fn scale(text: &str) -> Kernel {
    Kernel::from_descriptor("scale.toml", text)
}

fn fast(target: &str) -> Options {
    Options::new(target, Numerics::Fast).unwrap()
}
