//! Atomic operations, from several workgroups at once.

use super::{Array, case, check_with, ptx};
use tilekiln_dsl::*;
use tilekiln_runtime::Element as Type;

/// Each row of `out` gathers `x` by another operation.
#[kernel]
fn gathered<E: Element>(
    #[constant] rows: i32,
    #[shape(6, 40)] x: &Tensor<E>,
    #[shape(rows, 5)] out: &mut Tensor<E>,
) {
    let (values, bin) = (x.load((grid(range(6)), ..)), column_numbers(40) % 5);
    out.atomic_add((0, bin), values);
    out.atomic_min((1, bin), values);
    out.ordered(MemoryOrder::Release).atomic_max((2, bin), values);
    if rows > 3 {
        out.atomic_and((3, bin), values | values.max(-values));
        out.ordered(MemoryOrder::Acquire).atomic_or((4, bin), values);
        out.ordered(MemoryOrder::Relaxed).atomic_xor((5, bin), values);
    }
}

#[test]
fn updates_from_many_lanes_all_count() {
    let kernels = [
        (Type::I32, gathered::<I32>(6)),
        (Type::F32, gathered::<F32>(3)),
        (Type::F16, gathered::<F16>(3)),
        (Type::BF16, gathered::<BF16>(3)),
    ];
    let functions: [fn(i32, i32) -> i32; 6] =
        [|a, b| a + b, i32::min, i32::max, |a, b| a & (b | b.abs()), |a, b| a | b, |a, b| a ^ b];
    for (element, kernel) in kernels {
        let (x, shape) =
            (Array::random(element, [6, 40], -5, 5), [if element == Type::I32 { 6 } else { 3 }, 5]);
        let folded = |row: usize, bin| {
            (bin..240)
                .step_by(5)
                .map(|at| x.at(at / 40, at % 40) as i32)
                .fold(3, functions[row])
                .into()
        };
        check_with(
            &kernel,
            &[],
            &[&x, &Array::new(element, shape, |_, _| 3.0)],
            &[("out", Array::new(element, shape, folded))],
        );
    }
    let x = Array::random(Type::F16, [1, 64], -99, 99);
    check_with(&case("atomic_f16"), &[], &[&x, &x], &[("out", x.map(Type::F16, |x| 2.0 * x))]);
}

/// Every workgroup triples the same word, and tries until nobody came between.
#[kernel]
fn tripled(#[shape(1, 2)] word: &mut Tensor<I32>) {
    grid(range(9));
    let (mut expected, mut is_done) = (scalar::<I32>(0), scalar::<Bool>(false));
    while (!is_done).holds() {
        let found = word.atomic_compare_exchange((0, 1), expected, expected * 3);
        (expected, is_done) = (found, found.eq(expected));
    }
}

#[test]
fn compare_and_swap_makes_any_update() {
    let row = |last| Array::row(Type::I32, &[7.0, last]);
    check_with(&tripled(), &[], &[&row(2.0)], &[("word", row(2.0 * 3f64.powi(9)))]);
}

#[kernel]
fn histogram(#[shape(n)] x: &Tensor<U8>, #[shape(256)] counts: &mut Tensor<U32>) {
    let part = grid(tiles(n, 1024));
    counts.atomic_add(select(part.column_numbers().lt(n), x.load(part).to::<I32>(), -1), 1);
}

#[test]
fn a_histogram_pays_no_fence() {
    let x = Array::random(Type::U8, [1, 3000], 0, 255);
    let counts = Array::new(Type::U32, [1, 256], |_, bin| {
        x.line(0).iter().filter(|&&x| x == bin as f64).count() as f64
    });
    check_with(
        &histogram(),
        &[("n", 3000)],
        &[&x, &counts.map(Type::U32, |_| 0.0)],
        &[("counts", counts)],
    );
    let text = ptx(&histogram(), "sm_89");
    assert!(text.contains("red.relaxed.gpu") && !text.contains("acq_rel"), "{text}");
}
