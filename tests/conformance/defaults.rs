//! With no option set, a kernel means what a Rust or NumPy user reads in it.

use crate::launch::{bytes, run};
use crate::{Where, modelled, real_devices, targets};
use std::path::Path;
use tilekiln_dsl::*;
use tilekiln_runtime::Numerics;

fn case(name: &str) -> Kernel {
    Kernel::from_descriptor_file(
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cases/{name}.toml")),
    )
}

/// `out = value`, for tensors `x` and `out` of this type and width.
fn formula(element: &str, width: u32, value: &str) -> Kernel {
    let text = format!(
        "version = 1
        tensor = [{{ name = 'x', type = '{element}', shape = [2, {width}] }},
                  {{ name = 'out', type = '{element}', shape = [2, {width}], output = true }}]
        phase = [{{ name = 'result', value = '{value}', epilogue = ['store(out)'] }}]"
    );
    Kernel::from_descriptor("formula.toml", text)
}

fn places() -> Vec<Where> {
    [real_devices(), modelled("emu", &targets())].concat()
}

/// For each pair, all of `out` is the second within a relative error where all of `x` is the first.
#[track_caller]
fn check(kernel: &Kernel, pairs: &[(f64, f64)], error: f64) {
    let signature = kernel.build().unwrap().signature;
    let [x, out] = &signature.tensors[..] else { panic!("a case has two tensors") };
    let elements: i32 = x.extents.iter().map(|extent| extent.as_constant().unwrap()).product();
    for place in places() {
        for &(input, right) in pairs {
            let inputs = [bytes(x.element, (0..elements).map(|_| x.element.encode(input)))];
            let right = out.element.decode(out.element.encode(right));
            for &bits in &run(kernel, &place, Numerics::default(), &inputs)[0] {
                let got = out.element.decode(bits);
                let is_near = got == right || (got - right).abs() <= error * right.abs();
                assert!(
                    is_near || got.is_nan() && right.is_nan(),
                    "{place:?}: {input} gives {got}, not {right}"
                );
            }
        }
    }
}

#[test]
fn what_cannot_be_meant_is_an_error_at_its_place() {
    for (name, place, message) in [
        ("literal_too_large", "100000", "1e5 is too large for f16"),
        ("literal_mask", "-1e9", "-1e9 is too large for f16"),
        ("range_outside", "x[.., 768", "768..1536 lies outside axis 1 of `x`"),
        ("misspelt_override", "Result", "did you mean `result`?"),
    ] {
        let [error] = &case(name).build().unwrap_err()[..] else { panic!("{name} has one error") };
        let text = std::fs::read_to_string(&*error.location.file).unwrap();
        let line = text.lines().nth(error.location.line as usize - 1).unwrap();
        let rest = &line[error.location.column as usize - 1..];
        assert!(rest.starts_with(place) && error.to_string().contains(message), "{rest}\n{error}");
    }
}

#[test]
fn norms_sum_and_apply_their_epsilon_in_f32() {
    check(&case("literal_too_small"), &[(0.0, 0.0)], 0.0);
    check(&case("half_rms_norm"), &[(10.0, 1.0)], 0.001);
    check(
        &formula("f16", 768, "rms_layer_norm(x, 2, epsilon = 1e-8)"),
        &[(-300.0, -2.0), (0.0, 0.0)],
        0.0,
    );
    // Halves would pass 65,504 on the way.
    check(
        &formula("f16", 64, "row_sum(select(column_numbers(64) < 32, x, -x))"),
        &[(60000.0, 0.0)],
        0.0,
    );
}

#[test]
fn the_mean_of_a_constant_row_is_that_constant() {
    check(&case("constant_layer_norm"), &[(1000.0, 0.5)], 0.0);
    for element in ["f16", "f32"] {
        check(
            &formula(element, 1000, "layer_norm(x, 1, 0.5, epsilon = 1e-12)"),
            &[(1000.1, 0.5)],
            0.0,
        );
    }
    check(&formula("f32", 1000, "row_mean(x)"), &[0.1, 3e38, f64::INFINITY].map(|x| (x, x)), 0.0);
    let with_nan = "row_mean(select(column_numbers(8) == 3, x, 1))";
    check(&formula("f32", 8, with_nan), &[(f64::NAN, f64::NAN), (9.0, 2.0)], 0.0);
}

#[test]
fn quotients_and_roots_are_correctly_rounded() {
    check(&case("quotient"), &[(41.0, 2.0), (1e38, 2.0)], 0.0);
    check(&formula("f32", 8, "x / x"), &[(1e38, 1.0)], 0.0);
    check(&formula("f32", 8, "sqrt(x * x)"), &[(41.0, 41.0), (4093.0, 4093.0)], 0.0);
}

#[test]
fn all_readers_of_a_product_see_one_value() {
    check(&case("scaled_softmax"), &[(1.7e10, 1.0 / 768.0)], 1e-6);
    let written_twice = "exp(x * 0.36067376 - row_max(0.36067376 * x[.., ..]))";
    check(&formula("f32", 8, written_twice), &[(1.7e10, 1.0)], 0.0);
}

#[test]
fn clamp_and_relu_keep_nan() {
    check(&case("clamp_nan"), &[(f64::NAN, f64::NAN), (-3.0, -1.0), (f64::INFINITY, 1.0)], 0.0);
    check(&formula("f16", 8, "relu(x)"), &[(f64::NAN, f64::NAN), (-3.0, 0.0), (2.0, 2.0)], 0.0);
    check(&formula("f32", 8, "clamp(2, x, 3)"), &[(f64::NAN, f64::NAN), (2.5, 2.5)], 0.0);
    check(&formula("f32", 8, "min(max(x, -1), 1)"), &[(f64::NAN, -1.0)], 0.0);
}

#[test]
fn a_wide_shift_shifts_everything_out() {
    check(&case("wide_shift"), &[(32.0, 0.0), (3.0, 24.0)], 0.0);
    check(&formula("u8", 8, "255 >> x"), &[(32.0, 0.0), (7.0, 1.0)], 0.0);
    check(
        &formula("i32", 8, "(-8 >> x) + (1 << x)"),
        &[(33.0, -1.0), (-1.0, -1.0), (2.0, 2.0)],
        0.0,
    );
}

#[kernel]
fn rounded_product(#[shape(16, 16)] x: &Tensor<F16>, #[shape(16, 16)] out: &mut Tensor<F32>) {
    let x = x.load((.., ..));
    let sum = gemm(x, x, scalar::<F32>(8204.0));
    out.store((.., ..), sum.to::<F16>().to::<F32>() + 0.5);
}

#[kernel]
fn long_sum(#[shape(16, 32)] x: &Tensor<F16>, #[shape(16, 16)] out: &mut Tensor<F16>) {
    let x = x.load((.., ..));
    out.store((.., ..), gemm(x, x.transpose(), scalar::<F16>(2048.0)));
}

#[test]
fn a_product_rounds_where_the_kernel_says_and_nowhere_else() {
    check(&rounded_product(), &[(1.0, 8224.5)], 0.0);
    // Each 16 products add 1, which a half of this size would lose.
    check(&long_sum(), &[(0.25, 2050.0)], 0.0);
}
