//! Reductions, scans and sorts.

use super::{Array, check, descriptor, first_error};
use tilekiln_runtime::Element::{self, BF16, F16, F32, I8, I32, I64, U8, U32};

const NAN: f64 = f64::NAN;

/// The columns of a row in ascending order of `sign` times its elements, with NaNs last.
fn order(row: &[f64], sign: f64) -> Vec<f64> {
    let key = |&column: &usize| {
        (row[column].is_nan(), if row[column].is_nan() { 0.0 } else { sign * row[column] })
    };
    let mut columns = Vec::from_iter(0..row.len());
    columns.sort_by(|a, b| key(a).partial_cmp(&key(b)).unwrap());
    columns.into_iter().map(|column| column as f64).collect()
}

fn sorted(row: &[f64], sign: f64) -> Vec<f64> {
    order(row, sign).into_iter().map(|column| row[column as usize]).collect()
}

fn scanned(row: &[f64], function: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let mut sums = row.to_vec();
    (1..row.len()).for_each(|at| sums[at] = function(sums[at - 1], row[at]));
    sums
}

/// Many ties. Of floats, the first row is all NaN, and the second has some.
fn tied(element: Element, shape: [usize; 2]) -> Array {
    let x = Array::random(element, shape, if matches!(element, U8 | U32) { 0 } else { -9 }, 9);
    let is_nan = |row, column| element.is_float() && (row == 0 || row == 1 && column % 3 == 0);
    Array::new(
        element,
        shape,
        |row, column| if is_nan(row, column) { NAN } else { x.at(row, column) },
    )
}

#[test]
fn extremes_take_the_first_index_and_pass_over_nan() {
    for (element, shape) in [(F32, [5, 300]), (BF16, [4, 33]), (I8, [9, 64])] {
        let (x, y) = (tied(element, shape), tied(element, shape).transposed());
        let first = |sign| x.map_rows(I32, |row| order(row, sign)[..1].into());
        let own = if element == BF16 { F32 } else { element };
        check(
            &[("x", &x), ("y", &y)],
            &[
                ("row_argmax(x)", first(-1.0)),
                ("column_argmin(y)", first(1.0).transposed()),
                (
                    "column_max(y)",
                    x.map_rows(own, |row| sorted(row, -1.0)[..1].into()).transposed(),
                ),
                (
                    "column_sum(y)",
                    x.map_rows(own, |row| {
                        vec![if element == I8 {
                            (row.iter().sum::<f64>() as i32 as i8).into()
                        } else {
                            row.iter().sum()
                        }]
                    })
                    .transposed(),
                ),
            ],
        );
    }
}

#[test]
fn cumulative_sums_keep_nan_and_wrap() {
    for shape in [[3, 1], [5, 7], [3, 100], [2, 2048]] {
        let (x, big) = (tied(F16, shape), Array::random(I32, shape, 1 << 29, 1 << 30));
        let wrapped =
            big.map_rows(I32, |row| scanned(row, |a, b| (a as i32).wrapping_add(b as i32).into()));
        check(
            &[("x", &x), ("y", &big.transposed())],
            &[
                ("row_cumsum(x)", x.map_rows(F16, |row| scanned(row, |a, b| a + b))),
                ("column_cumsum(y)", wrapped.transposed()),
            ],
        );
    }
}

#[test]
fn a_function_of_several_tiles_keeps_the_order_of_its_sides() {
    // Maps `x -> a * x + b` compose, and do not commute.
    let compose = "[left[0] * right[0], left[1] * right[0] + right[1]]";
    for shape in [[4, 37], [1, 512]] {
        let (a, b) = (
            Array::random(U32, shape, 0, 99).map(U32, |x| 2.0 * x + 1.0),
            Array::random(U32, shape, 0, 999),
        );
        let applied = |row, last: usize| {
            (0..=last)
                .fold(0u32, |x, at| {
                    x.wrapping_mul(a.at(row, at) as u32).wrapping_add(b.at(row, at) as u32)
                })
                .into()
        };
        let whole = Array::new(U32, [shape[0], 1], |row, _| applied(row, shape[1] - 1));
        check(
            &[("a", &a), ("b", &b)],
            &[
                (&format!("row_scan([a, b], {compose})[1]"), Array::new(U32, shape, applied)),
                (&format!("row_reduce([a, b], {compose})[1]"), whole.clone()),
                (
                    &format!("column_reduce([transpose(a), transpose(b)], {compose})[1]"),
                    whole.transposed(),
                ),
            ],
        );
    }
}

#[test]
fn sorts_are_stable_and_put_nan_last() {
    for (element, shape, k) in [
        (F32, [3, 100], 5),
        (F16, [4, 64], 64),
        (U32, [1, 300], 1),
        (I64, [2, 9], 3),
        (I8, [2, 1], 1),
    ] {
        let x = tied(element, shape).map(element, |x| x + 0.0);
        check(
            &[("x", &x)],
            &[
                ("row_sort(x)", x.map_rows(element, |row| sorted(row, 1.0))),
                ("row_argsort(x)", x.map_rows(I32, |row| order(row, 1.0))),
                (
                    &format!("row_top_k(x, {k})[0]"),
                    x.map_rows(element, |row| sorted(row, -1.0)[..k].into()),
                ),
                (
                    &format!("column_top_k(transpose(x), {k})[1]"),
                    x.map_rows(I32, |row| order(row, -1.0)[..k].into()).transposed(),
                ),
            ],
        );
    }
}

#[test]
fn a_tile_has_no_empty_row_and_a_masked_one_gives_the_filler() {
    let (x, one) = (tied(F32, [3, 8]), |element, value| Array::new(element, [3, 1], |_, _| value));
    let refusal = |value| first_error(&descriptor(&[("x", &x)], &[(value, one(F32, 0.0))]));
    assert_eq!(refusal("row_sum(x[.., 0..0])"), "this tile is 3x0");
    assert_eq!(refusal("row_top_k(x, 9)[0]"), "the top 9 of 8 were asked for");
    let masked = "select(column_numbers(8) < length, x, -1e30)";
    check(
        &[("x", &x), ("length", &one(I32, 0.0))],
        &[
            ("row_sum(load(x, mask = column_numbers(8) < length))", one(F32, 0.0)),
            (&format!("row_max({masked})"), one(F32, -1e30)),
            (&format!("row_argmax({masked})"), one(I32, 0.0)),
        ],
    );
}
