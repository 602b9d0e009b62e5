//! Cooperative matrices. Inputs are small integers, so every expected result is exact.

use tilekiln_emulator::spirv::{Device, Layouts, MatrixConfiguration, Number};
use tilekiln_emulator::{Class, float};

use crate::harness::{SUBGROUP_SIZES, device, glsl, launch, noise, with_phis};

pub const TYPES: &str = "
#define A coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA>
#define B coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB>
#define C coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator>
#define H coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator>
";

fn small_integers(count: usize) -> Vec<i32> {
    noise(count).iter().map(|word| (word % 13) as i32 - 5).collect()
}

fn encode(number: Number, values: &[i32]) -> Vec<u32> {
    let (bits, code): (usize, fn(i32) -> u32) = match number {
        Number::F16 => (16, |value| float::F16.encode(value.into())),
        Number::Bf16 => (16, |value| float::BF16.encode(value.into())),
        Number::E4M3 => (8, |value| float::E4M3.encode(value.into())),
        Number::Int(8) => (8, |value| value as u8 as u32),
        Number::Int(_) => (32, |value| value as u32),
        _ => (32, |value| (value as f32).to_bits()),
    };
    let word =
        |values: &[i32]| (0..).zip(values).map(|(at, &v)| code(v) << (at * bits)).sum::<u32>();
    values.chunks(32 / bits).map(word).collect()
}

/// Two steps of a product of a row-major A and a column-major B, whose lines are 64 elements.
fn product_shader(
    shape: MatrixConfiguration,
    names: [&str; 2],
    per_word: u32,
    size: u32,
) -> Vec<u8> {
    let (MatrixConfiguration { m, n, k, .. }, [operand, accumulator]) = (shape, names);
    let body = format!(
        "coopmat<{operand}, gl_ScopeSubgroup, {m}, {k}, gl_MatrixUseA> a;
        coopmat<{operand}, gl_ScopeSubgroup, {k}, {n}, gl_MatrixUseB> b;
        #define Sum coopmat<{accumulator}, gl_ScopeSubgroup, {m}, {n}, gl_MatrixUseAccumulator>
        Sum sum = Sum(3);
        for (uint at = 0; at < 2 * {k}; at += {k}) {{
            coopMatLoad(a, x, at / {per_word}, 64 / {per_word}, 0);
            coopMatLoad(b, Quads(source).at, (64 * {m} + at) / {per_word} / 4, 16 / {per_word}, 1);
            sum = coopMatMulAdd(a, b, sum);
        }}
        coopMatStore(sum, y, 0, {}, 0);",
        if shape.accumulator == Number::F16 { n / 2 } else { n }
    );
    with_phis(&glsl(size, "", &body))
}

#[test]
fn products_of_every_type() {
    use Number::{Bf16, E4M3, F16, F32, Int};
    for ([m, n, k], operand, accumulator, names, per_word) in [
        ([16, 16, 16], F16, F32, ["float16_t", "float"], 2),
        ([8, 8, 8], F16, F16, ["float16_t", "float16_t"], 2),
        ([8, 16, 16], Bf16, F32, ["bfloat16_t", "float"], 2),
        ([16, 8, 32], E4M3, F32, ["floate4m3_t", "float"], 4),
        ([16, 8, 32], Int(8), Int(32), ["int8_t", "int"], 4),
    ] {
        let shape = MatrixConfiguration { m, n, k, operand, accumulator };
        let module = product_shader(shape, names, per_word, 64);
        let [m, n, k] = [m, n, k].map(|side| side as usize);
        let values = small_integers(64 * (m + n));
        let term = |at: usize, l: usize| values[at / n * 64 + l] * values[(m + at % n) * 64 + l];
        let sums: Vec<_> =
            (0..m * n).map(|at| (0..2 * k).fold(3, |s, l| s + term(at, l))).collect();
        let (input, expected) = (encode(operand, &values), encode(accumulator, &sums));
        for (seed, size) in (0..).zip(SUBGROUP_SIZES) {
            let device = Device { matrices: vec![shape], ..device(size, seed) };
            let (output, counts) = launch(&module, &device, 1, &input, expected.len()).unwrap();
            assert_eq!(output, expected, "{device:?}");
            assert_eq!(counts.of(Class::Matrix), u64::from(2 * 64 / size));
        }
    }
}

/// A device that also has f16 accumulators.
fn with_half_sums(size: u32, seed: u64) -> Device {
    let mut device = device(size, seed);
    device.matrices.push(MatrixConfiguration { accumulator: Number::F16, ..device.matrices[0] });
    device
}

#[test]
fn elements_keep_their_places() {
    let body = "C parts[2];
        for (uint i = 0; i < 2; i++) coopMatLoad(parts[i], fx, 256 * i, 16, 0);
        for (int i = 0; i < parts[0].length(); i++) parts[1][i] = max(parts[1][i], parts[0][i]);
        H mixed = H(parts[0] * 2.0 - parts[1]) * -H(parts[1]);
        coopMatStore(mixed, staged, 0, 3, 1);
        subgroupBarrier();
        coopMatLoad(mixed, staged, 0, 3, 0);
        coopMatStore(C(mixed) + C(1.0), fy, 0, 16, 0);";
    let values = small_integers(512);
    let element = |at: usize| {
        let (first, second) = (values[at], values[at].max(values[256 + at]));
        (first * 2 - second) * -second + 1
    };
    let transposed: Vec<_> = (0..256).map(|at| element(at % 16 * 16 + at / 16)).collect();
    let [input, expected] = [&values, &transposed].map(|values| encode(Number::F32, values));
    for (seed, size) in (0..).zip(SUBGROUP_SIZES) {
        let module = glsl(size, &format!("{TYPES} shared uvec4 staged[48];"), body);
        assert_eq!(
            launch(&module, &with_half_sums(size, seed), 1, &input, 256).unwrap().0,
            expected
        );
    }
}

#[test]
fn a_shader_that_assumes_a_layout_goes_wrong() {
    let input = encode(Number::F32, &Vec::from_iter(0..256));
    let sorted = |mut words: Vec<u32>| {
        words.sort_unstable();
        words
    };
    for guess in [
        "for (int i = 0; i < 8; i++) fy[lane * 8 + i] = c[i];",
        "H h; for (int i = 0; i < 8; i++) h[i] = float16_t(c[i]); coopMatStore(C(h), fy, 0, 16, 0);",
    ] {
        let module = glsl(32, TYPES, &format!("C c; coopMatLoad(c, fx, 0, 16, 0); {guess}"));
        let output = |seed| launch(&module, &with_half_sums(32, seed), 1, &input, 256).unwrap().0;
        assert_ne!(output(1), input);
        assert_ne!(output(1), output(2));
        assert_eq!(output(1), output(1));
        assert_eq!(sorted(output(1)), input);
    }
}

#[test]
fn a_step_rounds_once() {
    let body = "H sum = coopMatMulAdd(A(0.5), B(0.5), H(2048.0)); coopMatStore(sum, y, 0, 8, 0);";
    let output = launch(&glsl(32, TYPES, body), &with_half_sums(32, 0), 1, &[], 128).unwrap().0;
    assert_eq!(output, encode(Number::F16, &[2052; 256]));
}

#[test]
fn a_round_trip_through_f16_is_removed_for_matrices_too() {
    let body = "C c; coopMatLoad(c, fx, 0, 16, 0); coopMatStore(C(H(c)), fy, 0, 16, 0);";
    let input = encode(Number::F32, &Vec::from_iter(2048..2048 + 256));
    let output = launch(&glsl(32, TYPES, body), &with_half_sums(32, 0), 1, &input, 256).unwrap().0;
    assert_eq!(output, input);
}

#[test]
fn mesas_layouts_put_each_element_in_its_own_lane() {
    let input = encode(Number::F16, &Vec::from_iter(0..256));
    let body = "A a; coopMatLoad(a, x, 0, 8, 0);
        for (int i = 0; i < a.length(); i++) y[16 * lane + i] = uint(a[i]);";
    let module = glsl(32, TYPES, body);
    // What lane 19 holds of A, whose elements are numbered along its rows.
    for (layouts, held) in [(Layouts::RadvRdna3, 48..64), (Layouts::RadvRdna4, 56..64)] {
        let output =
            launch(&module, &Device { layouts, ..device(32, 0) }, 1, &input, 512).unwrap().0;
        assert_eq!(output[16 * 19..][..held.len()], Vec::from_iter(held));
    }
    let misfit = Device { layouts: Layouts::AnvXe2, ..device(32, 0) };
    let error = launch(&module, &misfit, 1, &input, 512).unwrap_err().to_string();
    assert!(error.contains("AnvXe2 has no"), "{error}");
}

#[test]
fn the_halves_of_an_rdna3_subgroup_must_hold_one_operand() {
    let body = "A a = A(1.0); a[3] = float16_t(lane);
        coopMatStore(coopMatMulAdd(a, B(1.0), C(0.0)), fy, 0, 16, 0);";
    let device = Device { layouts: Layouts::RadvRdna3, ..device(32, 0) };
    let error = launch(&glsl(32, TYPES, body), &device, 1, &[], 256).unwrap_err().to_string();
    assert!(error.contains("lane 16 must repeat lane 0"), "{error}");
}

#[test]
fn matrix2_maps_elements_with_their_places_and_makes_an_operand_of_a_sum() {
    let function = "float place(const in uint row, const in uint column, const in float own,
        const in float other, const in float scale) { return row == column ? own * other : scale * row; }";
    let body = "C c, mapped; coopMatLoad(c, fx, 0, 16, 0);
        coopMatPerElementNV(mapped, c, place, c + C(1.0), 2.0);
        coopMatStore(coopMatMulAdd(A(mapped), B(1.0), C(0.0)), fy, 0, 16, 0);";
    let values = small_integers(256);
    let sum = |row: usize| values[17 * row] * (values[17 * row] + 1) + 15 * 2 * row as i32;
    let sums = Vec::from_iter((0..256).map(|at| sum(at / 16)));
    let [input, expected] = [&values, &sums].map(|values| encode(Number::F32, values));
    for (seed, size) in (0..).zip(SUBGROUP_SIZES) {
        let module = glsl(size, &format!("{TYPES} {function}"), body);
        assert_eq!(launch(&module, &device(size, seed), 1, &input, 256).unwrap().0, expected);
    }
}
