#[path = "src/kernels.rs"]
mod kernels;
fn main() {
    tilekiln_driver::build_script(kernels::all());
}
