//! Compiles the built-in kernels for the targets in `tilekiln.toml`, but for those that
//! `tilekiln-nr` embeds.

use std::path::Path;
use std::{env, fs, io};
use tilekiln_driver::Tuning;

fn main() -> io::Result<()> {
    let is_own = |kernel: &_| !tilekiln_kernels::is_nr(kernel);
    tilekiln_driver::build_script_for_part(tilekiln_kernels::all(), is_own, Path::new(""));
    // What the program compiles later gets the same schedules as what it embeds.
    let none = || format!("version = {}", Tuning::VERSION);
    let tuning = fs::read_to_string(Tuning::FILE).unwrap_or_else(|_| none());
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("tuning.toml"), tuning)
}
