//! tilekiln's commands, such as `verify`, `stats`, `bench` and `tune`, on the network's kernels.

#[path = "../src/kernels.rs"]
mod kernels;

fn main() -> std::process::ExitCode {
    tilekiln_commands::main(kernels::all())
}
