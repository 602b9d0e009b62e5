//! `--device auto` tests a device with the built-in matrix products.

#![allow(unsafe_code)]

use tilekiln::catalog;
use tilekiln_cli::auto::chooser;
use tilekiln_cli::catalog::Entry;
use tilekiln_dsl::{E4M3, F16, F32, Float, Tensor, gemm, grid, kernel, select, tiles, zeros};
use tilekiln_runtime::{Auto, Device, ErrorKind, LoadOptions, Numerics, RejectionKind};

/// A product on a device that loads its first tile of `b` again in place of the others.
#[kernel]
fn stale(
    #[shape(m, k)] a: &Tensor<F16>,
    #[shape(k, n)] b: &Tensor<F16>,
    #[shape(m, n)] c: &mut Tensor<F16>,
) {
    let (rows, columns) = (grid(tiles(m, 32)), grid(tiles(n, 32)));
    let first = b.load((tilekiln_dsl::span(0, 32), columns));
    let mut sum = zeros::<F32>([32, 32]);
    for inner in tiles(k, 32) {
        sum = gemm(a.load((rows, inner)), first, sum);
    }
    c.store((rows, columns), sum.to::<F16>());
}

/// A product on a device that swaps two 8×8 fragments of `a`, once.
#[kernel]
fn swapped<E: Float>(
    #[shape(m, k)] a: &Tensor<E>,
    #[shape(k, n)] b: &Tensor<E>,
    #[shape(m, n)] c: &mut Tensor<F16>,
) {
    let (rows, columns) = (grid(tiles(m, 32)), grid(tiles(n, 32)));
    let mut sum = zeros::<F32>([32, 32]);
    for inner in tiles(k, 32) {
        let (y, x) = (rows.row_numbers(), inner.column_numbers());
        let moved = a.load((y, select(y.lt(8) & x.lt(16), x ^ 8, x)));
        sum = gemm(moved, b.load((inner, columns)), sum);
    }
    c.store((rows, columns), sum.to::<F16>());
}

fn test(auto: &Auto, target: &str) -> tilekiln_runtime::Result<Vec<String>> {
    auto.test(&Device::open(&format!("emu:{target}")).unwrap(), target)
}

#[test]
fn right_devices_pass_and_fp8_ones_run_the_fp8_product_too() {
    catalog::BUILT_IN.clone().install();
    let auto = chooser().unwrap();
    assert_eq!(test(&auto, "spirv-xe2").unwrap(), ["matmul_f16"]);
    assert_eq!(test(&auto, "sm_89").unwrap(), ["matmul_f16", "matmul_e4m3"]);
}

#[test]
fn inexact_matrix_sums_pass_and_a_swapped_fragment_does_not() {
    catalog::BUILT_IN.clone().install();
    for (target, wrong) in [
        ("gfx1100", swapped::<F16>()),
        ("spirv-rdna3", swapped::<F16>()),
        ("sm_89", swapped::<E4M3>()),
    ] {
        let device = Device::open(&format!("emu:{target}:inexact")).unwrap();
        assert_eq!(chooser().unwrap().test(&device, target).unwrap()[0], "matmul_f16");
        let auto = Auto::new().self_test(Entry::new(&wrong).unwrap().program);
        let error = auto.test(&device, target).unwrap_err();
        assert!(error.to_string().contains("of 19152 results are wrong"), "{error}");
    }
}

#[test]
fn a_wrong_product_fails_and_its_device_is_not_taken() {
    let auto = Auto::new().self_test(Entry::new(&stale()).unwrap().program);
    let error = test(&auto, "spirv-xe2").unwrap_err();
    assert!(error.to_string().contains("of 19152 results are wrong"), "{error}");
    let error = auto.target("spirv-lavapipe").open().unwrap_err().to_string();
    assert!(error.contains("with spirv-lavapipe: stale: "), "{error}");
}

#[test]
fn a_device_whose_matrix_steps_are_wrong_loads_portable_code_from_then_on() {
    let wrong = Entry::new(&stale().named("matmul_f16")).unwrap().program;
    let mut product = catalog::find("matmul_f16").unwrap().program;
    for target in ["spirv-lavapipe", "spirv-lavapipe-known", "spirv-lavapipe-matrix2"] {
        // SAFETY: our compiler made it of a kernel with the same tensors and scalars.
        product = unsafe { product.with_binary(wrong.binary(target, Numerics::Fast).unwrap()) };
    }
    // lavapipe stands in for a GPU.
    let mut listings = Device::list();
    listings.retain_mut(|listing| {
        let Ok(description) = &mut listing.description else { return false };
        description.software = false;
        description.fits("spirv-lavapipe").is_ok()
    });
    let auto = Auto::new().self_test(product.clone());
    let (device, choice) = auto.open_among(&listings).unwrap();
    assert_eq!(choice.target, Some("spirv-portable"), "{choice}");
    assert_eq!(choice.rejected[0].kind, RejectionKind::Failed);
    assert_eq!(device.load(&product, &LoadOptions::new()).unwrap().target(), choice.target);
}

#[test]
fn a_kernel_that_is_no_product_is_the_callers_mistake() {
    let auto = Auto::new().self_test(catalog::find("attention").unwrap().program);
    assert_eq!(auto.open().unwrap_err().kind(), ErrorKind::Invalid);
}
