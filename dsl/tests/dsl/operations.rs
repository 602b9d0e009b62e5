//! Each general operation, from both front ends, on the matrix [[1, 2, 3], [4, 5, 6]].

use crate::harness::{assert_close, run};
use tilekiln_dsl::*;

type Formula = fn(Tile<F32>) -> Tile<F32>;

#[kernel]
fn applied(
    #[constant] case: usize,
    #[shape(2, 3)] x: &Tensor<F32>,
    #[shape(CASES[case].2.len() as i32)] out: &mut Tensor<F32>,
) {
    let result = CASES[case].1(x.load((.., ..)));
    out.store(.., result.reshape([1, CASES[case].2.len() as i32]));
}

fn first(x: Tile<F32>) -> Tile<F32> {
    x.slice(..1, ..)
}

const CASES: &[(&str, Formula, &[f64])] = &[
    ("10 - x[0] / 2 * -3", |x| 10 - first(x) / 2 * -3, &[11.5, 13.0, 14.5]),
    ("6 / x[0]", |x| 6.0 / first(x), &[6.0, 3.0, 2.0]),
    ("f32(1 << i32(x[0]) ^ 7 % 4)", |x| ((1 << first(x).to::<I32>()) ^ 3).to(), &[1., 7., 11.]),
    (
        "f32(u32(x[0]) * 0xffffffff >> 31)",
        |x| ((first(x).to::<U32>() * 0xffff_ffff) >> 31).to(),
        &[1.; 3],
    ),
    ("f32(x[0] >= 2 && !(x[0] > 2))", |x| (first(x).ge(2) & !first(x).gt(2)).to(), &[0., 1., 0.]),
    ("f32(x[0] <= 1 || x[0] == 3)", |x| (first(x).le(1) | first(x).eq(3)).to(), &[1., 0., 1.]),
    ("select(x[0] != 2, 0.5, x[0])", |x| select(first(x).ne(2), 0.5, first(x)), &[0.5, 2., 0.5]),
    ("clamp(x, 2, 5)", |x| x.clamp(2, 5), &[2., 2., 3., 4., 5., 5.]),
    ("fma(x[0], x[0], 1)", |x| fma(first(x), first(x), 1), &[2., 5., 10.]),
    ("abs(floor(x[0] / -2))", |x| (first(x) / -2).floor().abs(), &[1., 1., 2.]),
    ("round(x[0] / 2)", |x| (first(x) / 2).round(), &[0., 1., 2.]),
    ("sqrt(x[1, 0]) + rsqrt(x[1, 0])", |x| x.load((1, 0)).sqrt() + x.load((1, 0)).rsqrt(), &[2.5]),
    ("log2(exp2(x[0]) * 2)", |x| (first(x).exp2() * 2).log2(), &[2., 3., 4.]),
    ("exp(x[0, 1]) + ln(x[0, 1])", |x| x.load((0, 1)).exp() + x.load((0, 1)).ln(), &[8.082203]),
    ("sin(x[0, 0]) - cos(x[0, 0])", |x| x.load((0, 0)).sin() - x.load((0, 0)).cos(), &[0.301169]),
    ("tanh(x[0, 0])", |x| x.load((0, 0)).tanh(), &[0.761594]),
    (
        "bitcast(bitcast(x[0], i32) + 0x800000, f32)",
        |x| (first(x).bitcast::<I32>() + (1 << 23)).bitcast(),
        &[2., 4., 6.],
    ),
    ("x[.., 1] + x[1, ..1]", |x| x.load((.., 1)).slice(..2, ..1) + x.load((1, ..1)), &[6., 9.]),
    ("transpose(x)", Tile::transpose, &[1., 4., 2., 5., 3., 6.]),
    ("broadcast(x[.., 1], 2, 2)", |x| x.column(1).broadcast([2, 2]), &[2., 2., 5., 5.]),
    (
        "concat_rows([x[1], x[0]])",
        |x| concat_rows([x.slice(1.., ..), first(x)]),
        &[4., 5., 6., 1., 2., 3.],
    ),
    (
        "concat_columns([row_sum(x), row_min(x), row_max(x)])",
        |x| concat_columns([x.row_sum(), x.row_min(), x.row_max()]),
        &[6., 1., 3., 15., 4., 6.],
    ),
    ("gemm(x, transpose(x), 1)", |x| gemm(x, x.transpose(), scalar(1)), &[15., 33., 33., 78.]),
    ("x[1, span(1, 4)]", |x| x.load((1, span(1, 4))), &[5., 6., 0., 0.]),
    (
        "x[0, at_edge(-2..4, clamp)]",
        |x| x.load((0, Edge::Clamp.at(-2..4))),
        &[1., 1., 1., 2., 3., 3.],
    ),
    (
        "x[0, at_edge(-2..4, mirror)]",
        |x| x.load((0, Edge::Mirror.at(-2..4))),
        &[3., 2., 1., 2., 3., 2.],
    ),
    (
        "x[0, mirror(column_numbers(span(-2, 6)), 3)]",
        |x| x.load((0, mirror(span(-2, 6).column_numbers(), 3))),
        &[3., 2., 1., 2., 3., 2.],
    ),
    (
        "x[.., 2 - column_numbers(3)]",
        |x| x.load((.., 2 - column_numbers(3))),
        &[3., 2., 1., 6., 5., 4.],
    ),
    ("x[1 - row_numbers(2), 1..]", |x| x.load((1 - row_numbers(2), 1..3)), &[5., 6., 2., 3.]),
    ("load(x[1], mask = x[0] < 3)", |x| x.load_where((1, ..), first(x).lt(3)), &[4., 5., 0.]),
];

/// A descriptor that stores `formula` of `x` in `out`, whose elements are `count` f32.
pub fn described(x: &str, formula: &str, count: usize) -> Kernel {
    let text = format!(
        "version = 1
        tensor = [{{ name = 'x', {x} }}, {{ name = 'out', type = 'f32', shape = [{count}], output = true }}]
        phase = [{{ name = 'p', value = '{formula}', epilogue = ['reshape(1, {count})', 'store(out)'] }}]"
    );
    Kernel::from_descriptor("formula.toml", text)
}

#[test]
fn both_front_ends_give_the_known_values() {
    for (case, (text, _, wanted)) in CASES.iter().enumerate() {
        println!("{text}");
        for kernel in [applied(case), described("type = 'f32', shape = [2, 3]", text, wanted.len())]
        {
            assert_close(&run(&kernel, &[], |_, at| at as f64 + 1.0)["out"], wanted, 1e-5);
        }
    }
}

#[kernel]
fn writes(
    #[shape(2, 2)] square: &mut Tensor<I32>,
    #[shape(3)] sums: &mut Tensor<I32>,
    #[shape(2)] counts: &mut Tensor<I32>,
) {
    let numbers = row_numbers(2) * 2 + column_numbers(2);
    square.store_where((.., ..), numbers, numbers.ne(2));
    sums.store(0..2, numbers.row_sum());
    let before = counts.atomic_exchange(0, 7);
    sums.store(2, before + counts.atomic_add(1, 5));
}

#[test]
fn masks_columns_and_atomics_are_stored() {
    let data = run(&writes(), &[], |_, _| 10.0);
    assert_eq!(data["square"], [0.0, 1.0, 10.0, 3.0]);
    assert_eq!(data["sums"], [1.0, 5.0, 20.0]);
    assert_eq!(data["counts"], [7.0, 15.0]);
}

fn calling(step: &str) -> Kernel {
    let text = format!(
        "version = 1\ndefaults.affine.negate = false\n\
         tensor = [{{ name = 'x', type = 'f16', shape = [4] }},\n\
         {{ name = 'out', type = 'f32', shape = [4], output = true }}]\n\
         phase = [{{ name = 'p', value = 'x', epilogue = ['{step}', 'store(out)'] }}]"
    );
    let affine = |x: Tile<F32>, scale: f64, shift: i32, negate: bool| {
        x * if negate { -scale } else { scale } + shift
    };
    Kernel::from_descriptor("k.toml", text)
        .with_operation("affine", ["x", "scale", "shift", "negate"], affine)
        .with_operation("relu", ["x"], |x: Tile<Any>| x + x)
}

#[test]
fn added_operations_take_labels_and_defaults_and_hide_built_in_ones() {
    let result = |step| run(&calling(step), &[], |_, at| at as f64 - 1.0).remove("out").unwrap();
    assert_eq!(result("affine(0.5, shift = 3)"), [2.5, 3.0, 3.5, 4.0]);
    assert_eq!(result("affine(2, 0, negate = true)"), [2.0, 0.0, -2.0, -4.0]);
    assert_eq!(result("relu"), [-2.0, 0.0, 2.0, 4.0]);
}

#[test]
fn mistakes_in_calling_an_added_operation_have_places() {
    for (step, words) in [
        ("afine(1, 1)", "did you mean `affine`?"),
        ("affine(1)", "it is `affine(x, scale, shift, negate)`"),
        ("affine(1, 0.5)", "a whole number"),
        ("affine(1, 1, 1)", "`true` or `false`"),
        ("affine(i32(it), 1, 1)", "a tile of f32"),
    ] {
        let error = calling(step).build().unwrap_err()[0].to_string();
        assert!(error.starts_with("k.toml:5:") && error.contains(words), "{error}");
    }
}
