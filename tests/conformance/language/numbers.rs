//! Types, and element-wise functions.

use super::{Array, case, check, check_with, ptx};
use tilekiln_runtime::Element::{BF16, E5M2, F16, F32, I8, I32, I64, U8, U32};

fn product(a: &Array, b: &Array, row: usize, column: usize) -> f64 {
    (0..a.shape[1]).map(|k| a.at(row, k) * b.at(k, column)).sum()
}

#[test]
fn products_of_bytes_are_exact_and_wrap() {
    for (element, least, most) in [(I8, -128, 127), (U8, 0, 255)] {
        let [a, b] = [[20, 96], [96, 40]].map(|shape| Array::random(element, shape, least, most));
        let sum = |row, column| i32::MAX.wrapping_add(product(&a, &b, row, column) as i32).into();
        let outputs = [("gemm(a, b, 2147483647)", Array::new(I32, [20, 40], sum))];
        check(&[("a", &a), ("b", &b)], &outputs);
        let text = ptx(&super::descriptor(&[("a", &a), ("b", &b)], &outputs), "sm_80");
        assert!(text.contains("m16n8k32.row.col.s32") && !text.contains("f16"), "{text}");
    }
}

#[test]
fn signed_bytes_wrap_and_keep_their_sign() {
    let (a, b) = (
        Array::new(I8, [1, 256], |_, at| at as f64 - 128.0),
        Array::random(I8, [1, 256], -128, 127),
    );
    let each = |function: fn(i8, i8) -> i8| {
        Array::new(I8, a.shape, |_, at| function(a.at(0, at) as i8, b.at(0, at) as i8).into())
    };
    check(
        &[("a", &a), ("b", &b)],
        &[
            ("a * b - abs(a)", each(|a, b| a.wrapping_mul(b).wrapping_sub(a.wrapping_abs()))),
            ("min(a >> 2, b) / 3", each(|a, b| (a >> 2).min(b) / 3)),
            ("f16(a)", a.map(F16, |x| x)),
            ("i8(f32(a) * 1.5)", a.map(I8, |x| x * 1.5)),
        ],
    );
}

#[test]
fn integers_of_64_bits_have_all_their_bits() {
    let values = [
        0,
        1,
        -1,
        7,
        -1000,
        1 << 31,
        (1 << 32) + 5,
        -(1 << 40) - 3,
        0x1234_5678_9abc_def1,
        i64::MIN,
        i64::MAX,
    ];
    let pairs = Vec::from_iter(values.iter().flat_map(|&a| values.map(|b| (a, b))));
    let each =
        |function: fn(i64, i64) -> i64| Array::wide(pairs.iter().map(|&(a, b)| function(a, b)));
    let (a, b) = (each(|a, _| a), each(|_, b| b));
    check(
        &[("a", &a), ("b", &b)],
        &[
            (
                "a * b + a - 5000000000",
                each(|a, b| a.wrapping_mul(b).wrapping_add(a).wrapping_sub(5_000_000_000)),
            ),
            ("a / b", each(|a, b| if b == 0 { a } else { a.wrapping_div(b) })),
            ("a % b", each(|a, b| if b == 0 { 0 } else { a.wrapping_rem(b) })),
            ("(a << (b & 63)) ^ (a >> (b & 63))", each(|a, b| (a << (b & 63)) ^ (a >> (b & 63)))),
            (
                "select(a < b, abs(a), max(-a, b))",
                each(|a, b| if a < b { a.wrapping_abs() } else { a.wrapping_neg().max(b) }),
            ),
            (
                "i64(f32(a)) + i64(i32(b))",
                each(|a, b| (a as f32 as i64).wrapping_add((b as i32).into())),
            ),
            (
                "concat_columns([row_sum(a), row_max(b)])",
                Array::wide([pairs.iter().fold(0, |sum, it| it.0.wrapping_add(sum)), i64::MAX]),
            ),
        ],
    );
}

#[test]
fn e5m2_and_bf16_round_once_to_the_nearest() {
    // Every E5M2 and every tie between two, each with its neighbours in f32.
    let near = |row: usize, code: usize| {
        let value = F16.decode((code as u32) << 7) as f32;
        f64::from([value, value.next_up(), value.next_down(), value * (1.0 + 1.0 / 256.0)][row])
    };
    let x = Array::new(F32, [4, 512], near).map(F32, |x| if x.abs() < 1e-30 { 0.0 } else { x });
    let codes = x.map(E5M2, |x| x);
    check(
        &[("x", &x), ("codes", &codes)],
        &[
            ("e5m2(x)", codes.clone()),
            ("f32(codes)", codes.map(F32, |x| x)),
            ("bf16(x)", x.map(BF16, |x| x)),
        ],
    );
    let [a, b] = [[16, 64], [64, 24]].map(|shape| Array::random(E5M2, shape, -8, 8));
    check(
        &[("a", &a), ("b", &b)],
        &[("gemm(a, b)", Array::new(F32, [16, 24], |r, c| product(&a, &b, r, c)).within(1e-5))],
    );
}

#[tilekiln_dsl::kernel]
fn rounded_twice(
    #[shape(1, 99)] x: &tilekiln_dsl::Tensor<tilekiln_dsl::BF16>,
    #[shape(1, 99)] out: &mut tilekiln_dsl::Tensor<tilekiln_dsl::BF16>,
) {
    let x = x.load((.., ..));
    out.store((.., ..), (x * x + 3.0).max(-x));
}

#[test]
fn bf16_has_arithmetic_and_the_hardware_conversion() {
    let (x, round) = (Array::random(BF16, [1, 99], -200, 200), |x| BF16.decode(BF16.encode(x)));
    check_with(&rounded_twice(), &[], &[&x, &x], &[("out", x.map(BF16, |x| round(x * x) + 3.0))]);
    for target in ["sm_80", "sm_89", "sm_90"] {
        let text = ptx(&case("bf16_cast"), target);
        assert!(text.contains("cvt.rn.bf16x2.f32") && !text.contains("selp"), "{text}");
    }
}

#[test]
fn truth_values_compare() {
    let x = Array::random(F32, [2, 768], -4, 4).map(F32, |x| x / 2.0);
    let wanted = x.map(F32, |x| if (x > 0.0) == (x > 1.0) { x } else { 0.0 });
    check_with(&case("bool_compare"), &[], &[&x, &x], &[("out", wanted)]);
    check(
        &[("x", &x)],
        &[("u8((x > 1) < (x > 0))", x.map(U8, |x| f64::from(x > 0.0 && x <= 1.0)))],
    );
}

/// By its Taylor series, which f64 sums well enough up to 4.
fn erf(x: f64) -> f64 {
    let terms = (0..99).scan(x, |term, n| {
        let next = *term * -x * x / f64::from(n + 1);
        Some(std::mem::replace(term, next) / f64::from(2 * n + 1))
    });
    if x.abs() > 4.0 { x.signum() } else { terms.sum::<f64>() * std::f64::consts::FRAC_2_SQRT_PI }
}

#[test]
fn erf_is_near_even_where_it_is_small() {
    let x = Array::new(F32, [2, 500], |row, at| {
        if row == 0 { (at as f64 - 249.5) / 50.0 } else { 0.9f64.powi(at as i32) }
    });
    check(
        &[("x", &x)],
        &[
            ("erf(x) / x", x.map(F32, |x| erf(x) / x).within(1e-6)),
            ("leaky_relu(x, 0.25)", x.map(F32, |x| x.max(x / 4.0))),
        ],
    );
}

#[test]
fn pow_has_the_special_cases_of_c() {
    let values = [
        0.0,
        -0.0,
        1.0,
        -1.0,
        0.5,
        -0.5,
        2.0,
        -2.0,
        3.0,
        -3.0,
        2.5,
        7.25,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ];
    let (y, x) = (Array::row(F32, &values), Array::row(F32, &values).transposed());
    let wanted = Array::new(F32, [15, 15], |row, column| values[row].powf(values[column]));
    check(
        &[("x", &x), ("y", &y)],
        &[("pow(x, y)", wanted.within(3e-6)), ("pow(y, 3)", y.map(F32, |y| y * y * y))],
    );
}

#[test]
fn mulhi_gives_the_upper_word() {
    let [a, b] = [1 << 31, 1 << 30].map(|size| Array::random(I32, [1, 64], -size, size - 1));
    let each = |element, function: fn(i64, i64) -> i64| {
        Array::new(element, a.shape, |_, at| {
            function(a.at(0, at) as i64, b.at(0, at) as i64) as f64
        })
    };
    let unsigned = |a, b| ((u64::from(a as u32) * u64::from(b as u32)) >> 32) as i64;
    check(
        &[("a", &a), ("b", &b)],
        &[
            ("mulhi(a, b)", each(I32, |a, b| (a * b) >> 32)),
            ("i64(mulhi(u32(a), u32(b)))", each(I64, unsigned)),
        ],
    );
}

#[test]
fn philox_gives_the_published_vectors() {
    // Random123's known answers for philox4x32 with 10 rounds: counter, key and result.
    let vectors: [[u32; 10]; 3] = [
        [0, 0, 0, 0, 0, 0, 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8],
        [!0, !0, !0, !0, !0, !0, 0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd],
        [
            0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0, 0xd16cfe09,
            0x94fdcceb, 0x5001e420, 0x24126ea1,
        ],
    ];
    let x = Array::new(U32, [6, 3], |word, case| vectors[case][word].into());
    check(
        &[("x", &x)],
        &[
            (
                "concat_rows(philox([x[0], x[1], x[2], x[3]], [x[4], x[5]]))",
                Array::new(U32, [4, 3], |word, case| vectors[case][6 + word].into()),
            ),
            (
                "random_uniform(x[0, 0], 0, column_numbers(4))",
                Array::new(F32, [1, 4], |_, word| {
                    f64::from(vectors[0][6 + word] >> 8) / f64::from(1 << 24)
                }),
            ),
        ],
    );
}
