//! Compiles the network's kernels for the targets in `tilekiln.toml`.

#[path = "src/kernels.rs"]
mod kernels;

fn main() {
    tilekiln_driver::build_script(kernels::all());
}
