//! The built-in kernels.

#[test]
fn every_kernel_builds() {
    for kernel in tilekiln_kernels::all() {
        assert_eq!(kernel.build().unwrap().signature.name, kernel.name());
    }
}
