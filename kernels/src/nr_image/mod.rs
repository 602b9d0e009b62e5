//! The eight NR kernels that surround the network. `docs/nr.md` says which we define ourselves.

mod cases;
mod colour;
mod flags;
mod history;
mod picture;
mod pixels;
mod repack;

pub use cases::all;

/// The pixels of a row that one workgroup takes.
const RUN: i32 = 256;
