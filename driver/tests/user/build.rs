#[path = "src/kernels.rs"] mod kernels;
fn main() {
    let scale = tilekiln_dsl::Kernel::from_descriptor_file("scale.toml");
    tilekiln_driver::build_script([kernels::product(), scale]);
}
