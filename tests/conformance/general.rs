//! The general kernels against NumPy, at ragged sizes.

use crate::files::{Distance, Reference, succeed, tilekiln};
use crate::{few_targets, is_long, modelled, real_devices, targets};

fn check(kernel: &str, output: &str, sizes: &[&str], is_near: fn(&Distance, &str) -> bool) {
    for (number, size) in sizes.iter().enumerate() {
        let reference = Reference::new(&format!("kernel_reference.py {{}} {kernel} {size}"));
        let mut places = real_devices();
        if number == 0 || is_long() {
            places.extend(modelled("emu", &targets()));
            // The simulator takes a minute over the widest.
            if kernel != "mlp_256" || is_long() {
                places.extend(modelled("sim", &few_targets()));
            }
        }
        for place in &places {
            for numerics in ["exact", "fast"] {
                reference.run(kernel, place, numerics).check(output, |d| is_near(d, numerics));
            }
        }
    }
}

/// An f32 sum is so near the true one that only a few halves round the other way.
fn is_rounded_alike(distance: &Distance, _: &str) -> bool {
    distance.differing <= 0.02 && distance.max <= 0.004
}

const PRODUCTS: [&str; 5] = ["131 75 141", "1 1 1", "140 128 256", "17 24 300", "3 0 5"];

#[test]
fn matmul_f16() {
    check("matmul_f16", "c", &PRODUCTS, is_rounded_alike);
}

#[test]
fn matmul_e4m3() {
    check("matmul_e4m3", "c", &PRODUCTS, is_rounded_alike);
}

#[test]
fn mlp() {
    for kernel in ["mlp_64", "mlp_256"] {
        check(kernel, "out", &["71", "1"], |distance, _| distance.differing <= 0.01);
    }
}

#[test]
fn attention() {
    // With no keys at all, the answer is zeros.
    let sizes = ["2 70 137", "1 1 1", "3 64 64", "1 5 0"];
    check("attention", "out", &sizes, |distance, _| distance.rms <= 0.001 && distance.max <= 0.01);
}

#[test]
#[ignore = "takes many minutes; `scripts/test --long` runs it"]
fn every_kernel_verifies_on_every_target() {
    for (device, _) in ["sim", "emu"].iter().flat_map(|kind| modelled(kind, &crate::all_targets()))
    {
        succeed(tilekiln().args(["verify", "--device", &device]));
    }
}
