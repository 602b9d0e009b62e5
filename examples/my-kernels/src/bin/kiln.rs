#[path = "../kernels.rs"]
mod kernels;
fn main() -> std::process::ExitCode {
    tilekiln_commands::main(kernels::all())
}
