//! Compiles the network's kernels, and generates their launchers.

use std::path::Path;

fn main() {
    // In the repository, this package and the program share `tilekiln.toml` and the tuning file.
    let is_in_repository = Path::new("../kernels/layers").is_dir();
    let folder = Path::new(if is_in_repository { ".." } else { "" });
    tilekiln_driver::build_script_for_part(
        tilekiln_kernels::all(),
        tilekiln_kernels::is_nr,
        folder,
    );
}
