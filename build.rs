//! Compiles the built-in kernels for the targets in `tilekiln.toml`.

fn main() {
    tilekiln_driver::build_script(tilekiln_kernels::all());
}
