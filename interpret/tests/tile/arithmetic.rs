//! Element-wise operations. `Element::encode` and `decode`, which work in f64, are the reference.

use crate::harness::{assert_same, bits, map, noise};
use tilekiln_ir::Element::{self, Bool, E4M3, F16, F32, I32, U8, U16, U32};

/// Every value of a narrow type; for a wide one, those around f16's and a seeded sample.
fn samples(element: Element) -> Vec<u32> {
    if element.bytes() < 4 {
        return (0..1 << (8 * element.bytes())).collect();
    }
    let ties = (0..1 << 16).step_by(3).map(|half| F32.encode(F16.decode(half)));
    let near = ties.flat_map(|tie| [0, 1, 0xfff, 0x1000, 0x1001].map(|low| tie | low));
    near.chain(noise(1).take(20_000)).chain(0..300).chain([u32::MAX, 1 << 31]).collect()
}

#[test]
fn conversions_round_once() {
    // These samples are words. The conformance tests convert `i64`.
    let narrow = || Element::ALL.iter().copied().filter(|it| it.bytes() <= 4);
    for from in narrow().skip(1) {
        let inputs = samples(from);
        for to in narrow() {
            let convert = |&bits: &u32| match from.is_integer() && to.is_integer() {
                true => from.decode(bits) as i64 as u32 & u32::MAX >> (32 - 8 * to.bytes()),
                false => to.encode(from.decode(bits)),
            };
            let wanted: Vec<u32> = inputs.iter().map(convert).collect();
            let got = map("convert %a", from, to, &[&inputs]);
            assert_same(&format!("{from} to {to}"), to, &got, &wanted);
        }
    }
}

#[test]
fn bitcasts_keep_every_bit() {
    for (a, b) in [(U8, E4M3), (U16, F16), (I32, F32)] {
        let inputs = samples(a);
        assert_eq!(map("bitcast %a", a, b, &[&inputs]), inputs);
        assert_eq!(map("bitcast %a", b, a, &[&inputs]), inputs);
    }
}

#[test]
fn half_arithmetic_rounds_once() {
    let [a, b, c] = [1, 2, 3].map(|seed| noise(seed).take(60_000).map(|x| x >> 16));
    let [a, b, c] = [a, b, c].map(Iterator::collect::<Vec<u32>>);
    type Reference = fn(f64, f64, f64) -> f64;
    let operations: [(&str, Reference); 7] = [
        ("add %a, %b", |a, b, _| a + b),
        ("sub %a, %b", |a, b, _| a - b),
        ("mul %a, %b", |a, b, _| a * b),
        ("div %a, %b", |a, b, _| a / b),
        ("min %a, %b", |a, b, _| a.min(b)),
        ("max %a, %b", |a, b, _| a.max(b)),
        ("fma %a, %b, %c", f64::mul_add),
    ];
    for (operation, reference) in operations {
        let at = |i: usize| reference(F16.decode(a[i]), F16.decode(b[i]), F16.decode(c[i]));
        let wanted: Vec<u32> = (0..a.len()).map(|i| F16.encode(at(i))).collect();
        assert_same(operation, F16, &map(operation, F16, F16, &[&a, &b, &c]), &wanted);
    }
}

#[test]
fn a_half_fma_lets_a_tiny_addend_break_a_tie() {
    // 3 × 683 = 2049 lies midway between two halves, and an f32 sum would lose 2^-24 beside it.
    let (a, b) = (bits(F16, &[3, 3, 3, -3]), bits(F16, &[683; 4]));
    let got = map("fma %a, %b, %c", F16, F16, &[&a, &b, &[0x0001, 0, 0x8001, 0x8001]]);
    assert_eq!(got, bits(F16, &[2050, 2048, 2048, -2050]));
}

#[test]
fn single_operations_have_their_known_values() {
    let (least, nan) = (f64::from(i32::MIN), f64::NAN);
    let cases: &[(&str, Element, [f64; 2], f64)] = &[
        ("div %a, %b", I32, [-7.0, 2.0], -3.0),
        ("div %a, %b", I32, [-7.0, 0.0], -7.0),
        ("div %a, %b", I32, [least, -1.0], least),
        ("rem %a, %b", I32, [-7.0, 2.0], -1.0),
        ("rem %a, %b", I32, [least, -1.0], 0.0),
        ("rem %a, %b", U32, [7.0, 0.0], 0.0),
        ("div %a, %b", U32, [4e9, 3.0], 1_333_333_333.0),
        ("shr %a, %b", I32, [-8.0, 33.0], -1.0),
        ("shl %a, %b", U32, [1.0, 32.0], 0.0),
        ("shr %a, %b", U8, [255.0, 33.0], 0.0),
        ("shr %a, %b", U32, [4e9, 31.0], 1.0),
        ("shl %a, %b", U8, [3.0, 7.0], 128.0),
        ("shl %a, %b", U16, [1.0, 17.0], 0.0),
        ("add %a, %b", U8, [200.0, 100.0], 44.0),
        ("sub %a, %b", U16, [1.0, 2.0], 65535.0),
        ("mul %a, %b", I32, [65536.0, 32768.0], least),
        ("min %a, %b", I32, [-1.0, 1.0], -1.0),
        ("max %a, %b", U32, [4e9, 1.0], 4e9),
        ("xor %a, %b", U8, [12.0, 10.0], 6.0),
        ("or %a, %b", U8, [12.0, 10.0], 14.0),
        ("not %a", U8, [1.0, 0.0], 254.0),
        ("abs %a", I32, [-5.0, 0.0], 5.0),
        ("neg %a", I32, [least, 0.0], least),
        ("neg %a", F16, [0.0, 0.0], -0.0),
        ("max %a, %b", F32, [nan, -1.0], -1.0),
        ("min %a, %b", F32, [1.0, nan], 1.0),
        ("round %a", F32, [2.5, 0.0], 2.0),
        ("floor %a", F32, [-0.5, 0.0], -1.0),
        ("rsqrt %a", F32, [16.0, 0.0], 0.25),
        ("fma %a, %a, %b", F32, [4097.0, -16_785_408.0], 1.0),
        ("sub f32(1.0), %a", F32, [3.0, 0.0], -2.0),
    ];
    for &(operation, element, [a, b], wanted) in cases {
        let got = map(operation, element, element, &[&[element.encode(a)], &[element.encode(b)]]);
        assert_eq!(got, [element.encode(wanted)], "{operation} of {element} {a}, {b}");
    }
}

#[test]
fn comparisons_know_signs_and_nan() {
    let compare = |element, a: f64, b: f64| {
        let (a, b) = (bits(element, &[a]), bits(element, &[b]));
        ["equal", "not_equal", "less", "less_equal"]
            .map(|name| map(&format!("{name} %a, %b"), element, Bool, &[&a, &b])[0])
    };
    assert_eq!(compare(I32, -1.0, 1.0), [0, 1, 1, 1]);
    assert_eq!(compare(U32, 4e9, 1.0), [0, 1, 0, 0]);
    assert_eq!(compare(U8, 4.0, 4.0), [1, 0, 0, 1]);
    assert_eq!(compare(F16, -0.0, 0.0), [1, 0, 0, 1]);
    assert_eq!(compare(F32, f64::NAN, f64::NAN), [0, 1, 0, 0]);
}
