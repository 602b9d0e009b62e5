//! Ranges of synthetic integers, and what an output intends, in both front ends.

use crate::errors::assert_errors;
use crate::harness::built;
use tilekiln_dsl::*;

#[kernel]
fn scatter(
    #[shape(8)]
    #[synthetic(minimum = 0, maximum = n - 1)]
    places: &Tensor<I32>,
    #[shape(8)]
    #[synthetic(maximum = 255, minimum = 3)]
    values: &Weights<U8>,
    #[shape(n)]
    #[intended(race, unwritten, vacuous)]
    out: &mut Tensor<U8>,
) {
    out.store(places.load(..), values.load(..));
}

const SCATTER: &str = r#"version = 1
scalar = [{ name = "n" }]
tensor = [
    { name = "places", type = "i32", shape = [8], synthetic = { minimum = 0, maximum = "n - 1" } },
    { name = "out", type = "u8", shape = ["n"], output = true, intended = ["race", "unwritten", "vacuous"] },
]
weight = [{ name = "values", type = "u8", shape = [8], synthetic = { minimum = 3, maximum = 255 } }]
phase = [{ name = "result", value = "values", epilogue = ["store(out[places[..]])"] }]
"#;

#[test]
fn both_front_ends_declare_the_same() {
    for kernel in [scatter(), Kernel::from_descriptor("scatter.toml", SCATTER)] {
        let text = built(&kernel).to_string();
        for line in [
            "tensor places: i32[8] range(0, n - 1)\n",
            "tensor out: u8[n] writable intended(race, unwritten, vacuous)\n",
            "weight values: u8[8] range(3, 255)\n",
        ] {
            assert!(text.contains(line), "{text}");
        }
    }
}

#[test]
fn a_wrong_declaration_is_an_error_at_its_place() {
    for [old, new, place, message] in [
        ["\"race\"", "\"races\"", "races", "did you mean `race`?"],
        ["output = true, ", "", "{ name = \"out", "only an output may have it"],
        ["minimum = 3, ", "", "{ maximum", "has no `minimum`"],
        ["minimum = 3", "minimum = 3, mean = 9", "{ name = \"values", "a range replaces"],
        ["maximum = 255", "maximum = 256", "{ name = \"values", "both ends must fit u8"],
        ["maximum = 255", "maximum = 2", "{ name = \"values", "must be the smaller"],
        ["maximum = 255", "maximum = 'n'", "{ name = \"values", "uses `n`"],
        ["\"i32\"", "\"f32\"", "{ name = \"places", "only integers have a range"],
    ] {
        let text = SCATTER.replacen(old, new, 1);
        let kernel = Kernel::from_descriptor("scatter.toml", &text);
        assert_errors(kernel, "scatter.toml", &text, &[(place, message)]);
    }
}

#[kernel]
fn bare(
    #[shape(n)] x: &Tensor<F32>,
    #[shape(8)] w: &Weights<F32>,
    #[shape(n)] y: &mut Tensor<F32>,
) {
    y.store(0..8, x.load(0..8) * w.load(..));
}

#[test]
fn test_data_may_stand_apart_from_the_signature() {
    #[kernel]
    #[test_case(n = 3)]
    #[test_case(n = 9)]
    #[bench_case(n = 64)]
    fn crowded(
        #[shape(n)]
        #[synthetic(mean = 2, amplitude = 0.5)]
        x: &Tensor<F32>,
        #[shape(8)]
        #[synthetic(mean = 2, amplitude = 0.5)]
        w: &Weights<F32>,
        #[shape(n)]
        #[tolerance(rms = 0.25, max = 1)]
        y: &mut Tensor<F32>,
    ) {
        y.store(0..8, x.load(0..8) * w.load(..));
    }
    let apart = bare()
        .with_cases(["n"], &[[5]], [5])
        .with_cases(["n"], &[[3], [9]], [64])
        .with_synthetic(&["x", "w"], 2.0, 0.5)
        .with_tolerance(&["y"], 0.25, 1.0);
    assert_eq!(built(&apart).signature, built(&crowded().named("bare")).signature);
}

#[test]
fn wrong_test_data_is_reported_where_it_is_stated() {
    let first_line = line!() + 2;
    let wrong = [
        (bare().with_cases(["m"], &[[1]], [1]), "sets `m`, which is no scalar"),
        (bare().with_cases(["n"], &[[1]], [-1]), "`n`"),
        (bare().with_synthetic(&["ww"], 0.0, 1.0), "did you mean `w`? Allowed: x, y, w"),
        (bare().with_synthetic(&["w"], f64::NAN, 1.0), "`w`"),
        (bare().with_tolerance(&["x"], 0.0, 1.0), "has no output `x`"),
        (bare().with_tolerance(&["y"], -1.0, 1.0), "negative or NaN tolerance"),
    ];
    for ((kernel, words), line) in wrong.into_iter().zip(first_line..) {
        let error = kernel.build().unwrap_err()[0].to_string();
        let place = format!("declarations.rs:{line}:");
        assert!(error.contains(words) && error.contains(&place), "{error}");
    }
}
