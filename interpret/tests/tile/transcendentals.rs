//! The error bounds and special values of our own functions, against f64.

use crate::harness::{assert_same, bits, map};
use tilekiln_ir::Element::F32;

/// The largest error in units in the last place, for magnitudes in `range` and these signs.
fn worst_error(name: &str, reference: fn(f64) -> f64, range: [f32; 2], signs: &[u32]) -> f64 {
    let count = if std::env::var_os("TILEKILN_LONG").is_some() { 8_000_000 } else { 60_000 };
    let [low, high] = range.map(f32::to_bits);
    let magnitudes = (low..=high).step_by(((high - low) / count) as usize | 1).chain([high]);
    let inputs: Vec<u32> =
        magnitudes.flat_map(|x| signs.iter().map(move |s| x | s << 31)).collect();
    largest_error(name, reference, &inputs)
}

fn largest_error(name: &str, reference: fn(f64) -> f64, inputs: &[u32]) -> f64 {
    let outputs = map(&format!("{name} %a"), F32, F32, &[inputs]);
    let errors = inputs.iter().zip(outputs).map(|(&x, y)| {
        let wanted = reference(F32.decode(x));
        let binade = f64::from_bits(wanted.to_bits() & 0x7ff << 52).max(1e-38);
        (F32.decode(y) - wanted).abs() / (binade * f64::from(f32::EPSILON))
    });
    let worst = errors.map(f64::abs).max_by(f64::total_cmp).unwrap();
    println!("{name}: {worst:.3}");
    worst
}

#[test]
fn exp2_and_log2_are_within_about_one_unit() {
    assert!(worst_error("exp2", f64::exp2, [1e-9, 126.0], &[0, 1]) <= 1.1);
    assert!(worst_error("exp2", f64::exp2, [126.0, 127.99999], &[0]) <= 1.1);
    assert!(worst_error("log2", f64::log2, [f32::MIN_POSITIVE, f32::MAX], &[0]) <= 1.1);
    assert!(worst_error("log2", f64::log2, [0.5, 2.0], &[0]) <= 1.1);
}

#[test]
fn tanh_is_accurate_near_zero_too() {
    assert!(worst_error("tanh", f64::tanh, [1e-37, 1e37], &[0, 1]) <= 1.5);
    assert!(worst_error("tanh", f64::tanh, [0.25, 10.0], &[0]) <= 1.5);
}

#[test]
fn sin_and_cos_keep_their_bound_up_to_65536() {
    let roots = (1..41_722).map(|n| F32.encode(f64::from(n) * std::f64::consts::FRAC_PI_2));
    let roots: Vec<u32> = roots.collect();
    for (name, reference) in [("sin", f64::sin as fn(f64) -> f64), ("cos", f64::cos)] {
        assert!(worst_error(name, reference, [1e-30, 0.25], &[0, 1]) <= 1.6);
        assert!(worst_error(name, reference, [0.25, 65536.0], &[0, 1]) <= 1.6);
        assert!(largest_error(name, reference, &roots) <= 1.6);
        let far: Vec<u32> = (0x4780_0000..0x7f80_0000).step_by(100_003).collect();
        let outputs = map(&format!("{name} %a"), F32, F32, &[&far]);
        assert!(outputs.iter().all(|&y| F32.decode(y).abs() <= 1.0));
    }
}

#[test]
fn special_values_are_right() {
    let (inf, nan, least) = (f32::INFINITY, f32::NAN, f32::MIN_POSITIVE);
    let check = |name: &str, inputs: &[f32], wanted: &[f32]| {
        let got = map(&format!("{name} %a"), F32, F32, &[&bits(F32, inputs)]);
        assert_same(name, F32, &got, &bits(F32, wanted));
    };
    check("exp2", &[0.0, 10.0, -126.0, -126.00001, -1e30], &[1.0, 1024.0, least, 0.0, 0.0]);
    check("exp2", &[128.0, 1e30, inf, -inf, nan], &[inf, inf, inf, 0.0, nan]);
    check("log2", &[1.0, 8.0, least, inf, nan], &[0.0, 3.0, -126.0, inf, nan]);
    check("log2", &[0.0, -0.0, 1e-40, -1e-40, -1.0, -inf], &[-inf, -inf, -inf, -inf, nan, nan]);
    check("sin", &[0.0, -0.0, inf, -inf, nan], &[0.0, -0.0, nan, nan, nan]);
    check("cos", &[0.0, -0.0, inf, nan], &[1.0, 1.0, nan, nan]);
    check("tanh", &[0.0, -0.0, 50.0, inf, -inf, nan], &[0.0, -0.0, 1.0, 1.0, -1.0, nan]);
    check("rsqrt", &[0.0, inf, -1.0], &[inf, 0.0, nan]);
}
