//! dec1, and a block of the widest layer's size, against the NumPy reference of those layers.

use crate::files::Reference;
use crate::{Where, few_targets, is_long, modelled, real_devices, targets};
use tilekiln_ir::Target;

const WIDEST: &str = "dec4";

const CASES: [&str; 5] = [
    "--size 20 12 --shift 2 6 --seed 1",
    "--size 2 2 --shift 0 0 --seed 2",
    "--size 2 4 --shift 6 6 --seed 3",
    "--size 10 18 --shift 6 2 --seed 4",
    "--size 64 48 --shift 4 0 --seed 5",
];

fn oracle(arguments: &str) -> Reference {
    Reference::new(&format!("rr_oracle.py run {{}} {arguments}"))
}

fn check_exact(kernel: &str, reference: &Reference, place: &Where) {
    let outcome = reference.run(kernel, place, "exact");
    // Matrix units add the products of a step in an order of their own.
    let has_matrices =
        place.1.is_some_and(|name| !Target::named(name).unwrap().matrix_steps.is_empty());
    outcome.check("tokens", |d| d.differing <= if has_matrices { 0.01 } else { 0.0 });
    outcome.check("surface112", |d| d.absolute <= 1.0 / 256.0);
}

fn check_fast(kernel: &str, reference: &Reference, place: &Where) {
    let outcome = reference.run(kernel, place, "fast");
    outcome.check("tokens", |d| d.rms <= 0.06 && d.max <= 1.0);
    outcome.check("surface112", |d| d.rms <= 0.006 && d.max <= 0.08);
}

fn check_dec1(places: &[Where], cases: &[&str]) {
    for case in cases {
        let reference = oracle(case);
        for place in places {
            check_exact("dec1", &reference, place);
            // The limits for `fast` are for planes of 8×8 tokens or more.
            if !case.starts_with("--size 2 ") {
                check_fast("dec1", &reference, place);
            }
        }
    }
}

#[test]
fn dec1_on_the_cpu_and_lavapipe() {
    check_dec1(&real_devices(), &CASES);
}

#[test]
fn dec1_on_lavapipe_with_known_layouts_and_with_matrix2() {
    let places =
        ["spirv-lavapipe-known", "spirv-lavapipe-matrix2"].map(|it| ("vulkan".into(), Some(it)));
    check_dec1(&places, if is_long() { &CASES } else { &CASES[..1] });
}

#[test]
fn dec1_in_the_simulator() {
    check_dec1(&modelled("sim", &targets()), &CASES[..1]);
    check_dec1(
        &modelled("sim", &few_targets()),
        if is_long() { &CASES[1..] } else { &CASES[1..2] },
    );
}

#[test]
fn dec1_in_the_emulator() {
    check_dec1(&modelled("emu", &targets()), if is_long() { &CASES } else { &CASES[..1] });
}

#[test]
fn the_widest_block_fits_and_is_right() {
    let reference = oracle("--layer dec4 --size 10 8 --shift 2 0");
    let emulated = if is_long() { modelled("emu", &targets()) } else { Vec::new() };
    for place in [real_devices(), modelled("sim", &few_targets()), emulated].concat() {
        check_exact(WIDEST, &reference, &place);
        if is_long() {
            check_fast(WIDEST, &reference, &place);
        }
    }
}
