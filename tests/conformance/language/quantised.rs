//! The block formats, against their definitions.

use super::{Array, check, check_with};
use tilekiln_dsl as dsl;
use tilekiln_kernels::library::{self, Gguf};
use tilekiln_runtime::Element::{BF16, E4M3, E5M2, F16, F32, I32, U8};

/// Three rows of three blocks, each with a finite f16 and `codes` bytes.
fn blocks(codes: usize) -> Array {
    let bytes = Array::random(U8, [3, 3 * (2 + codes)], 0, 255);
    let finite = |byte: f64| f64::from(byte as u8 & 0x8f | 0x30);
    Array::new(U8, bytes.shape, |row, at| {
        if at % (2 + codes) == 1 { finite(bytes.at(row, at)) } else { bytes.at(row, at) }
    })
}

#[test]
fn gguf_blocks_give_their_weights_and_zero_past_the_end() {
    let (q4, q8) = (blocks(16), blocks(32));
    let weights = |element, array: &Array, code: fn(&[f64], usize) -> f64| {
        Array::new(element, [3, 112], |row, column| {
            let Some(block) = array
                .line(row)
                .chunks(array.shape[1] / 3)
                .nth((column + 16) / 32)
                .map(<[f64]>::to_vec)
            else {
                return 0.0;
            };
            F16.decode((block[0] + 256.0 * block[1]) as u32) * code(&block[2..], (column + 16) % 32)
        })
    };
    let nibble =
        |codes: &[f64], at: usize| f64::from((codes[at % 16] as u8 >> (at / 16 * 4)) & 15) - 8.0;
    let byte = |codes: &[f64], at: usize| f64::from(codes[at] as u8 as i8);
    check(
        &[("q4", &q4), ("q8", &q8)],
        &[
            ("load_q4_0(q4[..], 16..128)", weights(F16, &q4, nibble)),
            ("load_q4_0(q4[..], 16..128, f32)", weights(F32, &q4, nibble)),
            ("load_q8_0(q8[..], 16..128)", weights(F16, &q8, byte)),
            ("load_q8_0(q8[..], 16..128, bf16)", weights(BF16, &q8, byte)),
        ],
    );
}

#[test]
fn gptq_has_a_zero_point_for_each_group_and_column() {
    let [codes, zeros] =
        [[8, 24], [2, 3]].map(|shape| Array::random(I32, shape, i32::MIN.into(), i32::MAX.into()));
    let scales = Array::random(F16, [2, 24], -99, 99);
    let field = |word: f64, number: usize| (word as i32 >> (number % 8 * 4)) & 15;
    let weight = |k: usize, n: usize| {
        f64::from(field(codes.at(k / 8, n), k) - (field(zeros.at(k / 32, n / 8), n) + 1) % 16)
            * scales.at(k / 32, n)
    };
    check(
        &[("codes", &codes), ("zeros", &zeros), ("scales", &scales)],
        &[("load_gptq(codes, zeros, scales, 32, 0..64, 0..24)", Array::new(F16, [64, 24], weight))],
    );
}

#[test]
fn mx_formats_have_a_power_of_two_for_each_32() {
    let (fp4, scales) = (
        Array::random(U8, [2, 48], 0, 255),
        Array::new(U8, [2, 3], |row, block| {
            [[127.0, 90.0, 255.0], [130.0, 200.0, 126.0]][row][block]
        }),
    );
    let [e4m3, e5m2] = [E4M3, E5M2].map(|element| Array::random(element, [2, 96], -400, 400));
    let scaled = |element, value: &dyn Fn(usize, usize) -> f64| {
        Array::new(element, [2, 96], |row, at| match scales.at(row, at / 32) {
            255.0 => f64::NAN,
            code => value(row, at) * (code - 127.0).exp2(),
        })
    };
    let e2m1 = |row, at: usize| {
        let code = usize::from(fp4.at(row, at / 2) as u8 >> (at % 2 * 4));
        [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][code & 7] * if code & 8 == 0 { 1.0 } else { -1.0 }
    };
    check(
        &[("fp4", &fp4), ("a", &e4m3), ("b", &e5m2), ("scales", &scales)],
        &[
            ("load_mxfp4(fp4[..], scales, 0..96, bf16)", scaled(BF16, &e2m1)),
            ("load_mxfp8(a[..], scales, 0..96, f32)", scaled(F32, &|row, at| e4m3.at(row, at))),
            ("load_mxfp8(b[..], scales, 0..96, bf16)", scaled(BF16, &|row, at| e5m2.at(row, at))),
        ],
    );
}

#[test]
fn the_librarys_products_can_add_to_their_output() {
    let (x, w) = (Array::random(F16, [1, 32], -3, 3), Array::random(F16, [11, 32], -3, 4));
    // Q8_0 blocks of the same weights, with a scale of 1.
    let byte = |row, at: usize| if at < 2 { [0, 0x3c][at] } else { w.at(row, at - 2) as i8 as u8 };
    let blocks = Array::new(U8, [11, 34], |row, at| byte(row, at).into());
    let before = Array::random(F32, [1, 11], -99, 99);
    let product = |row| (0..32).map(|k| x.at(0, k) * w.at(row, k)).sum::<f64>();
    let after = [("out", Array::new(F32, [1, 11], |_, row| before.at(0, row) + product(row)))];
    let sizes = [("n", 11), ("m", 1)];
    for (kernel, sizes, weights) in [
        (library::gemv::<dsl::F16, dsl::F16, dsl::F32>(32, true), &sizes[..1], &w),
        (library::gemv_gguf::<dsl::F16, dsl::F32>(Gguf::Q8_0, 32, true), &sizes[..1], &blocks),
        (library::linear::<dsl::F16, dsl::F16, dsl::F32>(32, true), &sizes[..], &w),
    ] {
        check_with(&kernel, sizes, &[&x, weights, &before], &after);
    }
}
