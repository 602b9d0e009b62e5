//! The named operations, against known values. A descriptor reaches the same functions as Rust.

use crate::harness::{assert_close, run};
use crate::operations::described;
use tilekiln_dsl::*;
use tilekiln_ir::Element as Format;

/// `formula` of a row of halves.
fn applied(formula: &str, x: &[f64], count: usize) -> Vec<f64> {
    let kernel = described(&format!("type = 'f16', shape = [{}]", x.len()), formula, count);
    run(&kernel, &[], |_, at| x[at % x.len()]).remove("out").unwrap()
}

fn bits(format: Format, values: Vec<f64>) -> Vec<u32> {
    values.into_iter().map(|value| format.encode(value)).collect()
}

fn half(value: f64) -> f64 {
    Format::F16.decode(Format::F16.encode(value))
}

#[test]
fn requantising_gives_the_known_codes() {
    let x = [0x1400, 0x1a00, 0x245a, 0x4c40, 0x4cc0, 0x5f40, 0x70e2, 0x9019, 0x7e00];
    let x = x.map(|bits| Format::F16.decode(bits));
    let codes = bits(Format::E4M3, applied("lane_merge(pack_next_A(e4m3_requantise(x)))", &x, 9));
    assert_eq!(codes, [0x00, 0x02, 0x09, 0x58, 0x5a, 0x7e, 0x7e, 0x80, 0x7f]);
    assert_eq!(applied("e4m3_requantise(x, nan = zero)", &[f64::NAN, 17.0], 2), [0.0, 16.0]);
}

#[test]
fn the_activation_rounds_five_times() {
    let formula = "clamped_cubic_activation(x, 2, 0.412109375, 0.0810546875)";
    let found = bits(Format::F16, applied(formula, &[-3.0, -1.0, -0.5, 0.5, 1.0, 3.0, -1.3], 7));
    assert_eq!(found, [0x8000, 0xb168, 0xb107, 0x357c, 0x3aa6, 0x4200, 0xb037]);
}

#[test]
fn the_cubic_softmax_has_the_known_exponentials() {
    let formula =
        "softmax(x, cubic, [serial(1, 7)], 0.017181396484375, 0.55615234375, 0.92724609375, 1.375)";
    let powers =
        [0x0400, 0x1c40, 0x2e00, 0x3000, 0x3200, 0x43c0, 0x5c00].map(|e| Format::F16.decode(e));
    let scale = half(1.0 / powers.iter().fold(0.0, |sum, power| half(sum + power)));
    let found = applied(formula, &[-40.0, -10.0, -1.0, 0.0, 1.0, 10.0, 40.0], 7);
    assert_eq!(found, powers.map(|power| half(power * scale)));
}

#[test]
fn softmax_and_sigmoid_match_their_formulas_without_overflow() {
    let total = 1.0 + (-1f64).exp() + (-3f64).exp();
    let wanted = [(-3f64).exp() / total, 1.0 / total, (-1f64).exp() / total];
    assert_close(&applied("softmax(x)", &[997.0, 1000.0, 999.0], 3), &wanted, 1e-3);
    let found = applied("sigmoid(x)", &[0.0, 2.0, -6e4, 6e4], 4);
    assert_eq!(found, [0.5, half(1.0 / (1.0 + (-2f64).exp())), 0.0, 1.0]);
}

#[test]
fn a_sum_keeps_its_order() {
    let sum = |order| applied(&format!("row_sum(x, {order})"), &[2048.0, 1.0, 1.0, 1.0], 1)[0];
    assert_eq!([sum("[serial(1, 4)]"), sum("[pairwise(1, 4)]")], [2048.0, 2050.0]);
}

#[test]
fn a_product_rounds_after_each_step() {
    let formula =
        |step| format!("gemm(x, broadcast(f16(1), 3, 1), accumulator = f16, step = {step})");
    assert_eq!([1, 3].map(|step| applied(&formula(step), &[2048., 1., 1.], 1)[0]), [2048., 2050.]);
}

#[test]
fn the_norm_takes_no_mean_and_overflows_only_in_a_stated_order() {
    let formula = "rms_norm(x[..2], x[2..], 7)";
    assert_eq!(applied(formula, &[3.0, 0.0, 2.0, 1.0], 2), [1.5, 0.0]);
    assert_eq!(applied(formula, &[300.0, 0.0, 2.0, 1.0], 2), [2.0, 0.0]);
    let ordered = "rms_norm(x[..2], x[2..], 7, [serial(1, 2)])";
    assert_eq!(applied(ordered, &[300.0, 0.0, 2.0, 1.0], 2), [0.0, 0.0]);
    // The squares' mean is 12.5.
    assert_eq!(
        applied("rms_layer_norm(x[..2], x[2..], 3.5)", &[3.0, 4.0, 2.0, 1.0], 2),
        [1.5, 1.0]
    );
}

#[test]
fn tables_and_patches_reach_the_right_tokens() {
    let x = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
    assert_eq!(
        applied("add_column_table(reshape(x[..4], 2, 2), x[6..])", &x, 4),
        [6., 8., 8., 10.]
    );
    let formula = "patch_expand(reshape(x, 2, 4), row_numbers(8) / 4, row_numbers(8) % 4, 2)";
    assert_eq!(applied(formula, &x, 8), [0.0, 1.0, 4.0, 5.0, 2.0, 3.0, 6.0, 7.0]);
}

#[kernel]
fn shifted(
    #[shape(1, 2, 4)] image: &Tensor<F16>,
    #[shape(1, 2, 4)]
    #[planes(1, 0)]
    plane: &mut Tensor<F16>,
    #[shape(1, 2, 4)] surface: &mut Tensor<F16>,
) {
    let (y, x) = (scalar::<I32>(0), row_numbers(4) - 1);
    let tokens = gather(image, y, x - 1, Edge::Mirror);
    plane_scatter(tokens, plane, y, x);
    surface_scatter(tokens, surface, y, x, 0.5);
}

#[test]
fn gathers_mirror_and_scatters_stay_inside() {
    let data = run(&shifted(), &[], |_, at| at as f64);
    assert_eq!(data["plane"], [4.0, 6.0, 5.0, 7.0, 0.0, 2.0, 1.0, 3.0]);
    assert_eq!(data["surface"], [4.0, 5.0, 6.0, 0.5, 0.0, 1.0, 2.0, 0.5]);
}
