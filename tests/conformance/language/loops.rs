//! Loops that end on a condition.

use super::{Array, check_with, first_error};
use crate::launch::launch;
use crate::modelled;
use tilekiln_dsl::*;
use tilekiln_runtime::{Element as Type, Numerics};

/// Collatz's steps, until all of a row are 1, one passes 100, or one is 5 after the fourth step.
#[kernel]
fn collatz(#[shape(6, 70)] x: &Tensor<I32>, #[shape(6, 71)] out: &mut Tensor<I32>) {
    let row = grid(range(6));
    let (mut values, mut steps) = (x.load((row, ..)), scalar::<I32>(0));
    while values.row_max().gt(1).holds() {
        let next =
            select(values.eq(1), 1, select::<I32>((values & 1).eq(0), values >> 1, values * 3 + 1));
        values = next;
        break_if(values.row_max().gt(100));
        steps += 1;
        break_if(steps.gt(4) & values.eq(5).to::<I32>().row_max().eq(1));
    }
    out.store((row, ..70), values);
    out.store((row, 70), steps);
}

#[test]
fn variables_keep_the_values_that_they_have_at_a_break() {
    let x = Array::new(Type::I32, [6, 70], |row, column| {
        (1 + column % [1, 2, 4, 8, 28, 70][row]) as f64
    });
    let wanted = x.map_rows(Type::I32, |row| {
        let (mut values, mut steps) = (row.to_vec(), 0.0);
        while values.iter().any(|&x| x > 1.0) {
            for x in values.iter_mut().filter(|x| **x > 1.0) {
                *x = if *x % 2.0 == 0.0 { *x / 2.0 } else { *x * 3.0 + 1.0 };
            }
            if values.iter().any(|&x| x > 100.0) {
                break;
            }
            steps += 1.0;
            if steps > 4.0 && values.contains(&5.0) {
                break;
            }
        }
        [values, vec![steps]].concat()
    });
    check_with(&collatz(), &[], &[&x, &wanted.map(Type::I32, |_| -1.0)], &[("out", wanted)]);
}

/// Products until the sum passes a limit, or the operands end.
#[kernel]
fn until_large(
    #[shape(32, 256)] a: &Tensor<F16>,
    #[shape(256, 32)] b: &Tensor<F16>,
    #[shape(32, 32)] out: &mut Tensor<F32>,
    limit: Tile<I32>,
) {
    let mut sum = zeros::<F32>([32, 32]);
    for inner in tiles(256, 32) {
        break_if(sum.slice(..1, ..1).round().to::<I32>().gt(limit));
        sum = gemm(a.load((.., inner)), b.load((inner, ..)), sum);
    }
    out.store((.., ..), sum);
}

#[test]
fn a_loop_of_products_ends_early() {
    let [a, b] = [[32, 256], [256, 32]].map(|shape| Array::random(Type::F16, shape, 1, 2));
    let sum = |row, column, end| (0..end).map(|k| a.at(row, k) * b.at(k, column)).sum::<f64>();
    for (limit, end) in [(sum(0, 0, 96) as i32 - 1, 96), (9999, 256)] {
        let wanted = Array::new(Type::F32, [32, 32], |row, column| sum(row, column, end));
        check_with(
            &until_large(),
            &[("limit", limit)],
            &[&a, &b, &wanted.map(Type::F32, |_| 0.0)],
            &[("out", wanted)],
        );
    }
}

fn halving() -> Kernel {
    let text = "version = 1
tensor = [{ name = 'x', type = 'f32', shape = [1, 4], output = true }]
repeats = { round = 'forever()' }
phase = [
    { name = 'stop', repeat = 'round', value = 'break_if(row_max(y) < 1)' },
    { name = 'y', repeat = 'round', initial = 'x', value = 'y / 2' },
    { name = 'stored', value = 'store(y, x)' },
]";
    Kernel::from_descriptor("halving.toml", text)
}

#[kernel]
fn halving_in_rust(#[shape(1, 4)] x: &mut Tensor<F32>) {
    x.store((.., ..), repeat_while(x.load((.., ..)), |y| y.row_max().ge(1.0), |y| y / 2.0));
}

#[test]
fn a_descriptor_and_a_closure_loop_too() {
    let x = Array::row(Type::F32, &[1.0, 40.0, -3.0, 8.0]);
    for kernel in [halving(), halving_in_rust()] {
        check_with(&kernel, &[], &[&x], &[("x", x.map(Type::F32, |x| x / 64.0))]);
    }
}

#[test]
fn an_endless_loop_is_stopped_and_named() {
    let x = Array::row(Type::F32, &[f64::INFINITY; 4]);
    let emulated = if crate::is_long() { &["sm_89", "gfx1201", "spirv-portable"][..] } else { &[] };
    for place in [vec![("cpu".into(), None)], modelled("emu", emulated)].concat() {
        let error = launch(&halving(), &place, Numerics::Fast, &[], std::slice::from_ref(&x.bytes))
            .unwrap_err()
            .to_string();
        assert!(error.contains("halving") && error.contains("loop"), "{error}");
        assert!(place.0 != "cpu" || error.contains("halving.toml:5"), "{error}");
    }
}

#[kernel]
fn misplaced(#[constant] how: i32, #[shape(1)] x: &mut Tensor<I32>) {
    for i in range(3) {
        x.store(0, i);
        match how {
            0 => when(i.eq(1), || {
                break_if(i.eq(1));
            }),
            1 => {
                for _ in 0..2 {
                    break_if(i.eq(1));
                }
            }
            2 => {
                break_if(column_numbers(2).eq(i));
            }
            _ => assert!(!i.eq(1).holds()),
        }
    }
}

#[test]
fn a_misplaced_condition_is_refused() {
    for (how, words) in [
        (0, "not a statement"),
        (1, "not a statement"),
        (2, "a loop's condition"),
        (3, "not the whole condition"),
    ] {
        assert!(first_error(&misplaced(how)).contains(words), "{}", first_error(&misplaced(how)));
    }
}
