//! Requantising, reductions, the norm and the cubic softmax, and what expansion leaves of them.

use crate::harness::{bits, kernel, map, noise, run, values};
use tilekiln_ir::Element::{E4M3, F16, F32};
use tilekiln_ir::Numerics;
use tilekiln_ir::tile::{expand, verify};

/// The order in which the Ray Reconstruction layers add a row of `32 × groups` values.
fn tree_order(groups: usize) -> String {
    format!("order(2 by 16, {groups} by 16 pairwise, 2 by 8, 4 by 2 pairwise, 2 by 1)")
}

fn half(value: f64) -> f64 {
    F16.decode(F16.encode(value))
}

fn tree_sum(row: &[f64]) -> f64 {
    let add = |a: f64, b: f64| half(a + b);
    let a = |g: usize, i: usize| add(row[32 * g + i], row[32 * g + 16 + i]);
    let b = |i| match row.len() / 32 {
        2 => add(a(0, i), a(1, i)),
        3 => add(add(a(0, i), a(1, i)), a(2, i)),
        4 => add(add(a(0, i), a(1, i)), add(a(2, i), a(3, i))),
        _ => add(add(add(a(0, i), a(1, i)), add(a(2, i), a(3, i))), a(4, i)),
    };
    let c = |i| add(b(i), b(i + 8));
    add(add(add(c(0), c(2)), add(c(4), c(6))), add(add(c(1), c(3)), add(c(5), c(7))))
}

/// Runs `operation` on `%x`, whose rows have `columns` halves. `%gain` is its first row.
fn on_rows(operation: &str, x: &[f64], columns: usize, result_columns: usize) -> Vec<f64> {
    let rows = x.len() / columns;
    let text = format!(
        "kernel rows tensor x: f16[{rows}, {columns}]
         tensor y: f16[{rows}, {result_columns}] writable {{
           %x: f16[{rows}x{columns}] = load x[row, column]
           %gain: f16[1x{columns}] = load x[0, column]
           %y: f16[{rows}x{result_columns}] = {operation}
           store y[row, column] {rows}x{result_columns}, %y
         }}"
    );
    values(F16, &run(&text, &[], &[&bits(F16, x), &vec![0; rows * result_columns]]))
}

fn halves(count: usize) -> Vec<f64> {
    noise(7).take(count).map(|bits| half(f64::from(bits as i32) / 1e9)).collect()
}

#[test]
fn requantising_gives_the_known_codes() {
    let halves = [0x1400, 0x1a00, 0x245a, 0x4c40, 0x4cc0, 0x5f40, 0x70e2, 0x9019, 0xfc00, 0xfe01];
    let codes = map("e4m3_requantise %a", F16, E4M3, &[&halves]);
    assert_eq!(codes, [0x00, 0x02, 0x09, 0x58, 0x5a, 0x7e, 0x7e, 0x80, 0xfe, 0x7f]);
}

#[test]
fn requantising_an_f32_rounds_once_keeps_subnormals_and_saturates() {
    let tie = 2f64.powi(-10);
    let inputs = bits(F32, &[1.0625001, tie, tie + 2f64.powi(-30), 466.0, f64::NAN, -0.0]);
    assert_eq!(map("e4m3_requantise %a", F32, E4M3, &[&inputs]), [0x39, 0, 1, 0x7e, 0x7f, 0x80]);
    // This rule narrows to f16 first, which makes ties of the first and third.
    let narrowed = map("e4m3_requantise %a nan_to_zero", F32, E4M3, &[&inputs]);
    assert_eq!(narrowed, [0x38, 0, 0, 0x7e, 0, 0x80]);
}

#[test]
fn reductions_keep_their_order() {
    // Above 2048 a half holds only even numbers, so each order loses its own share of the ones.
    let row = [2048.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0];
    let sum = |order: &str| on_rows(&format!("reduce add %x {order}"), &row, 7, 1)[0];
    assert_eq!(sum("order(7 by 1)"), 2048.0);
    assert_eq!(sum("order(7 by 1 pairwise)"), 2052.0);
    assert_eq!(sum("order(4 by 2, 2 by 1)"), 2052.0);
    assert_eq!(sum("order(5 by 1, 2 by 1)"), 2050.0);
    assert_eq!(
        on_rows("reduce max %x", &[1.0, f64::NAN, 3.0, -4.0, -6.0, -5.0], 3, 1),
        [3.0, -4.0]
    );
    assert_eq!(on_rows("reduce min %x", &[5.0, 6.0], 1, 1), [5.0, 6.0]);
    for groups in 2..=5 {
        let (x, operation) =
            (halves(9 * 32 * groups), format!("reduce add %x {}", tree_order(groups)));
        let wanted: Vec<f64> = x.chunks(32 * groups).map(tree_sum).collect();
        assert_eq!(on_rows(&operation, &x, 32 * groups, 1), wanted);
    }
}

#[test]
fn the_norm_rounds_where_it_states_and_overflows_to_zero() {
    let mut x = halves(8 * 96);
    x[96..192].fill(200.0);
    x[192..288].fill(0.001953125);
    let got = on_rows(&format!("rms_norm %x, %gain, f16(0x0800) {}", tree_order(3)), &x, 96, 96);
    for (row, got) in x.chunks(96).zip(got.chunks(96)) {
        let squares: Vec<f64> = row.iter().map(|x| half(x * x)).collect();
        let total = half(tree_sum(&squares) + 2f64.powi(-13));
        let r = half((1.0 / (total as f32).sqrt()).into());
        let wanted: Vec<f64> =
            row.iter().zip(&x).map(|(x, gain)| half(x * half(r * gain))).collect();
        assert_eq!(got, wanted);
    }
    assert_eq!(got[96..192], [0.0; 96]);
}

#[test]
fn the_cubic_softmax_has_the_known_exponentials() {
    let scores = [-40.0, -10.0, -1.0, 0.0, 1.0, 10.0, 40.0, f64::NAN];
    let e = values(F16, &[0x0400, 0x1c40, 0x2e00, 0x3000, 0x3200, 0x43c0, 0x5c00, 0x0400]);
    let (scores, e) = (scores.repeat(12), e.repeat(12));
    let constants = "f16(0x2466), f16(0x3873), f16(0x3b6b), f16(0x3d80)";
    let got = on_rows(&format!("softmax_cubic %x, {constants} {}", tree_order(3)), &scores, 96, 96);
    let factor = half((1.0 / tree_sum(&e) as f32).into());
    assert_eq!(got, e.iter().map(|e| half(e * factor)).collect::<Vec<_>>());
}

#[test]
fn the_clamped_cubic_has_its_known_values() {
    let text = "kernel activation tensor u: f16[7] writable {
      %u: f16[1x7] = load u[column]
      %c.1: f16[1x7] = max %u, f16(-2.0)
      %c: f16[1x7] = min %c.1, f16(2.0)
      %t.1: f16[1x7] = abs %c
      %t.2: f16[1x7] = mul f16(0x2d30), %t.1
      %t: f16[1x7] = sub f16(0x3698), %t.2
      %g.1: f16[1x7] = mul %c, %t
      %g: f16[1x7] = add f16(0.5), %g.1
      %out: f16[1x7] = mul %u, %g
      store u[column] 1x7, %out
    }";
    let got = run(text, &[], &[&bits(F16, &[-3.0, -1.0, -0.5, 0.5, 1.0, 3.0, -1.3])]);
    assert_eq!(got, [0x8000, 0xb168, 0xb107, 0x357c, 0x3aa6, 0x4200, 0xb037]);
}

#[test]
fn expansion_leaves_hardware_functions_only_in_fast_and_keeps_names_and_places() {
    let original = kernel(crate::text::EVERYTHING);
    for numerics in [Numerics::Exact, Numerics::Fast] {
        let expanded = expand(&original, numerics).unwrap();
        verify(&expanded).unwrap();
        let text = expanded.to_string();
        let has = |name: &str| text.contains(&format!("= {name} "));
        assert_eq!(["rms_norm", "softmax_cubic", "tanh"].map(has), [false; 3]);
        let is_fast = numerics == Numerics::Fast;
        assert_eq!(["rsqrt", "exp2", "log2", "sin", "cos"].map(has), [is_fast; 5]);
        assert!(text.contains("%normed: f16[4x8] = mul %x, %normed."), "{text}");
        let lines = |kernel: &tilekiln_ir::tile::Kernel| {
            let mut lines = std::collections::BTreeSet::new();
            kernel.body.walk(&mut |inst| _ = lines.insert(inst.location.line));
            lines
        };
        assert_eq!(lines(&expanded), lines(&original));
    }
}
