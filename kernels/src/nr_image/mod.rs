//! The eight NR kernels that surround the network. `docs/nr.md` says which we define ourselves.

mod colour;
mod flags;
mod history;
mod picture;
mod pixels;
mod repack;

use tilekiln_dsl::Kernel;

/// The pixels of a row that one workgroup takes.
const RUN: i32 = 256;

pub fn all() -> [Kernel; 8] {
    [
        picture::k_import(),
        picture::k_export(),
        picture::k_mean(),
        history::k_reproject(),
        repack::k_repack(),
        flags::k_flag_wait(),
        flags::k_flag_set(),
        flags::k_align_probe(),
    ]
}
