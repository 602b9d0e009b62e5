//! Strided tensors, large ones, and indices of 64 bits.

use super::{Array, case, check, check_with, ptx};
use crate::launch::launch;
use crate::modelled;
use tilekiln_dsl::*;
use tilekiln_runtime::{Element as Type, Numerics};

#[kernel]
fn viewed(
    #[shape(m, 32)]
    #[strides(down, across)]
    #[offset(start)]
    a: &Tensor<F16>,
    #[shape(32, 16)] b: &Tensor<F16>,
    #[shape(m, 16)]
    #[strides(1, m + 1)]
    c: &mut Tensor<F32>,
) {
    let rows = grid(tiles(m, 16));
    c.store((rows, ..), gemm(a.load((rows, ..)), b.load((.., ..)), scalar::<F32>(0.0)));
}

#[test]
fn a_transposed_sliced_or_repeated_tensor_needs_no_copy() {
    let (a, b) =
        (Array::random(Type::F16, [1, 1600], 0, 9), Array::random(Type::F16, [32, 16], 0, 9));
    for [down, across, start] in [[40, 1, 8], [1, 21, 3], [0, 2, 1537]] {
        let sum = |column, row| {
            (0..32).map(|k| a.at(0, start + row * down + k * across) * b.at(k, column)).sum()
        };
        let wanted =
            Array::new(
                Type::F32,
                [16, 21],
                |column, row| if row < 20 { sum(column, row) } else { -1.0 },
            );
        let scalars =
            [("m", 20), ("down", down as i32), ("across", across as i32), ("start", start as i32)];
        check_with(
            &viewed(),
            &scalars,
            &[&a, &b, &wanted.map(Type::F32, |_| -1.0)],
            &[("c", wanted)],
        );
    }
    let (scalars, tensors) = (
        [("m", 20), ("down", 0), ("across", 2), ("start", 1538)],
        [a.bytes, b.bytes, vec![0; 1344]],
    );
    let error =
        launch(&viewed(), &("cpu".into(), None), Numerics::Fast, &scalars, &tensors).unwrap_err();
    assert!(error.to_string().contains("3202 bytes, but its buffer has 3200"), "{error}");
}

#[test]
fn an_index_of_64_bits_never_wraps_into_a_table() {
    let (ids, table) =
        (Array::wide([2, -1, (1 << 32) + 1, 0, i64::MIN]), Array::row(Type::F32, &[5.0, 6.0, 7.0]));
    check(
        &[("ids", &ids), ("table", &table)],
        &[("table[0, ids]", Array::row(Type::F32, &[7.0, 0.0, 0.0, 5.0, 0.0]))],
    );
}

/// Exchanges the first row and a chosen one.
#[kernel]
fn exchange(
    row: Tile<I32>,
    #[shape(rows, width)]
    #[large]
    table: &mut Tensor<U32>,
) {
    let part = span(width - 40, 64);
    let (first, chosen) = (table.load((0, part)), table.load((row, part)));
    table.store((0, part), chosen);
    table.store((row, part), first);
}

#[test]
fn only_a_large_tensor_has_offsets_of_64_bits() {
    let table = Array::random(Type::U32, [3, 50], 0, 999);
    let wanted = Array::new(Type::U32, [3, 50], |row, column| {
        table.at(if column < 10 { row } else { 2 - row }, column)
    });
    check_with(
        &exchange(),
        &[("row", 2), ("rows", 3), ("width", 50)],
        &[&table],
        &[("table", wanted)],
    );
    let tensors = case("big_table").build().unwrap().signature.tensors;
    assert_eq!(Vec::from_iter(tensors.iter().map(|tensor| tensor.large)), [false, true, false]);
    assert!(ptx(&case("big_table"), "sm_89").contains("mul.hi.u32"));
}

#[test]
#[ignore = "takes 9 GB of memory; `scripts/test --long` runs it"]
fn the_last_row_of_the_big_table_is_reached() {
    let (id, row) =
        (Array::row(Type::I32, &[262_207.0]), Array::random(Type::BF16, [1, 5376], 1, 99));
    let mut table = vec![0; 262_208 * row.bytes.len()];
    table[262_207 * row.bytes.len()..].copy_from_slice(&row.bytes);
    let tensors = [id.bytes, table, vec![0; row.bytes.len()]];
    for place in
        [vec![("cpu".into(), None)], modelled("emu", &["sm_89", "gfx1201", "spirv-portable"])]
            .concat()
    {
        let found = launch(&case("big_table"), &place, Numerics::Fast, &[], &tensors).unwrap();
        row.expect(&found[2], &place.0);
    }
}
