//! Activations, norms, operand types and strides that no built-in layer uses.

use crate::harness::{assert_close, built, eighths, product, run};
use tilekiln_dsl::Kernel;

/// A kernel that stores an expression of `x` and `g` in `out`, all of four rows of 24.
fn expression(element: &str, value: &str) -> Kernel {
    let text = format!(
        "version = 1
        tensor = [
            {{ name = 'x', type = '{element}', shape = [4, 24] }},
            {{ name = 'g', type = 'f16', shape = [2, 24] }},
            {{ name = 'out', type = 'f32', shape = [4, 24], output = true }},
        ]
        phase = [{{ name = 'p', value = '{value}', epilogue = ['store(out)'] }}]"
    );
    Kernel::from_descriptor("expression.toml", text)
}

/// The normal distribution's share below `x`, by the midpoint rule.
fn normal_share(x: f64) -> f64 {
    let density = |step: i32| (-0.5 * (x * (f64::from(step) + 0.5) / 1e4).powi(2)).exp();
    0.5 + (0..10_000).map(density).sum::<f64>() * x / 1e4 / std::f64::consts::TAU.sqrt()
}

#[test]
fn activations_match_their_formulas() {
    type Formula = fn(f64) -> f64;
    let formulas: [(&str, Formula); 4] = [
        ("relu", |x| x.max(0.0)),
        ("silu", |x| x / (1.0 + (-x).exp())),
        ("gelu", |x| x * normal_share(x)),
        ("gelu_tanh", |x| 0.5 * x * (1.0 + (0.797_884_56 * (x + 0.044715 * x.powi(3))).tanh())),
    ];
    for (name, formula) in formulas {
        for (element, limit) in [("f32", 2e-6), ("bf16", 2e-6), ("f16", 2e-3)] {
            let kernel = expression(element, &format!("{name}(x)"));
            let data = run(&kernel, &[], |_, at| at as f64 / 8.0 - 6.0);
            let wanted: Vec<_> = data["x"].iter().copied().map(formula).collect();
            assert_close(&data["out"], &wanted, limit);
        }
    }
}

#[test]
fn activations_stay_finite_on_the_largest_halves() {
    for name in ["silu", "gelu", "gelu_tanh"] {
        let kernel = expression("f16", &format!("{name}(x)"));
        let data = run(&kernel, &[], |_, at| [65504.0, -65504.0][at % 2]);
        assert_eq!(data["out"][..2], [65504.0, 0.0], "{name}");
    }
}

#[test]
fn layer_norm_matches_its_formula_far_from_zero() {
    let kernel = expression("f32", "layer_norm(x + 100, g[0], g[1], 0.125)");
    let data = run(&kernel, &[], eighths);
    let (gain, bias) = data["g"].split_at(24);
    let rows = data["x"].chunks(24).flat_map(|row| {
        let mean = row.iter().sum::<f64>() / 24.0;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / 24.0;
        (0..24).map(move |i| (row[i] - mean) / (variance + 0.125).sqrt() * gain[i] + bias[i])
    });
    assert_close(&data["out"], &rows.collect::<Vec<_>>(), 1e-4);
}

#[test]
fn every_pair_of_operand_types_multiplies() {
    for element in ["e4m3", "f16", "bf16"] {
        for other in ["e4m3", "f16", "bf16"] {
            let value = format!("gemm(x[.., ..2], {other}(g))");
            let data = run(&expression(element, &value), &[], eighths);
            let left: Vec<_> = data["x"].chunks(24).flat_map(|row| [row[0], row[1]]).collect();
            assert_eq!(data["out"], product(&left, &data["g"], [4, 2, 24]), "{element} {other}");
        }
    }
}

#[test]
fn ten_times_the_phases_are_ten_times_the_operations() {
    let lines = |count: usize| {
        let phases: String = (0..count)
            .map(|i| format!("{{ name = 'p{}', value = 'gelu(p{i})' }},\n", i + 1))
            .collect();
        let text = format!(
            "version = 1
            tensor = [{{ name = 'x', type = 'f32', shape = [8], output = true }}]
            phase = [{{ name = 'p0', value = 'x' }}, {phases}
                {{ name = 'end', value = 'store(p{count}, x)' }}]"
        );
        built(&Kernel::from_descriptor("long.toml", text)).to_string().lines().count()
    };
    let (few, many) = (lines(20), lines(200));
    assert!((9 * few..=10 * few).contains(&many), "{few} and {many}");
}
