//! Loads, stores, atomics and rearrangements, and the checks on a launch.

use crate::harness::{bits, kernel, run};
use tilekiln_interpret::Interpreter;
use tilekiln_ir::Element::F32;
use tilekiln_ir::storage::Storage;

#[test]
fn each_edge_rule_reads_its_own_places() {
    let read = |edge: &str, start: i32, x: &[u32]| {
        let text = format!(
            "kernel edges scalar n: i32 tensor x: u8[n] tensor y: u8[9] writable {{
               %y: u8[1x9] = load x[{start} + column {edge}]
               store y[column] 1x9, %y
             }}"
        );
        run(&text, &[x.len() as u32], &[x, &[99; 9]])
    };
    assert_eq!(read("", -3, &[1, 2, 3]), [0, 0, 0, 1, 2, 3, 0, 0, 0]);
    assert_eq!(read("clamp", -3, &[1, 2, 3]), [1, 1, 1, 1, 2, 3, 3, 3, 3]);
    assert_eq!(read("mirror", -3, &[1, 2, 3]), [2, 3, 2, 1, 2, 3, 2, 1, 1]);
    assert_eq!(read("mirror", -3, &[7]), [7; 9]);
    assert_eq!(read("mirror", i32::MAX - 1, &[1, 2, 3]), [1; 9]);
    assert_eq!(read("clamp", i32::MAX - 1, &[1, 2, 3]), [3, 3, 1, 1, 1, 1, 1, 1, 1]);
    for edge in ["", "clamp", "mirror"] {
        assert_eq!(read(edge, -3, &[]), [0; 9]);
    }
}

/// Runs `body`, which makes the 2×3 tile `%y` from `%x`, the numbers 1 to 6 in that shape.
fn rearranged(body: &str) -> Vec<u32> {
    let text = format!(
        "kernel moves tensor y: i32[2, 3] writable weight x: i32[2, 3] {{
           %x: i32[2x3] = load x[row, column]
           %rows: i32[2x1] = iota row
           %columns: i32[1x3] = iota column
           {body}
           store y[row, column] 2x3, %y
         }}"
    );
    run(&text, &[], &[&[99; 6], &[1, 2, 3, 4, 5, 6]])
}

#[test]
fn tiles_are_rearranged() {
    let transposed = "%t: i32[3x2] = transpose %x  %y: i32[2x3] = reshape %t";
    assert_eq!(rearranged(transposed), [1, 4, 2, 5, 3, 6]);
    let beside = "%s: i32[2x2] = slice %x at 0, 1  %y: i32[2x3] = concat column %s, %rows";
    assert_eq!(rearranged(beside), [2, 3, 0, 5, 6, 1]);
    let above = "%s: i32[1x3] = slice %x at 1, 0  %y: i32[2x3] = concat row %s, %columns";
    assert_eq!(rearranged(above), [4, 5, 6, 0, 1, 2]);
    assert_eq!(rearranged("%y: i32[2x3] = sub %columns, %rows"), [0, 1, 2, u32::MAX, 0, 1]);
    let chosen = "%is: bool[1x3] = less %columns, 1  %y: i32[2x3] = select %is, %rows, %x";
    assert_eq!(rearranged(chosen), [0, 2, 3, 1, 5, 6]);
    assert_eq!(rearranged("%y: i32[2x3] = mul %x, %x"), [1, 4, 9, 16, 25, 36]);
}

#[test]
fn gathers_take_index_tiles_and_masks() {
    assert_eq!(rearranged("%y: i32[2x3] = load x[column, row]"), [1, 4, 0, 2, 5, 0]);
    assert_eq!(rearranged("%y: i32[2x3] = gather %x[row, %rows + column]"), [1, 2, 3, 5, 6, 0]);
    let masked = "%i: i32[2x3] = rem %x, 3  %is: bool[2x3] = not_equal %x, 5
                  %y: i32[2x3] = gather x[1, %i] where %is";
    assert_eq!(rearranged(masked), [5, 6, 4, 5, 0, 4]);
    let holed = "%is: bool[1x3] = not_equal %columns, 1  %y: i32[2x3] = load x[row, 1] where %is";
    assert_eq!(rearranged(holed), [2, 0, 2, 5, 0, 5]);
}

#[test]
fn stores_leave_out_what_is_masked_or_outside() {
    let text = "kernel holes tensor y: u16[2, 3] writable grid 2 {
      %group: i32 = workgroup 0
      %columns: i32[1x5] = iota column
      %is: bool[1x5] = not_equal %columns, 2
      %value: u16[1x5] = convert %columns
      store y[%group + row, -1 + column] where %is 3x5, %value
    }";
    assert_eq!(run(text, &[], &[&[9; 6]]), [1, 9, 3, 1, 9, 3]);
}

#[test]
fn planes_are_read_and_written_in_their_order() {
    let copy = |from: &str, to: &str, x: &[u32]| {
        let text = format!(
            "kernel planes tensor x: u8[2, 3, 16] {from} tensor y: u8[2, 3, 16] writable {to}
             grid 2 {{
               %line: i32 = workgroup 0
               %x: u8[4x16] = load x[%line, row, column]
               store y[%line, row, column] 4x16, %x
             }}"
        );
        run(&text, &[], &[x, &[0; 96]])
    };
    let (dense, planes) = ((0..96).collect::<Vec<u32>>(), "planes(0, 2, 1)");
    let stored = copy("", planes, &dense);
    assert_eq!(stored[..10], [0, 1, 4, 5, 2, 3, 6, 7, 16, 17]);
    let storage = Storage::Planes { slot_bits: vec![0, 2, 1] };
    for &i in &dense {
        assert_eq!(stored[storage.offset(&[2, 3, 16], &[i / 48, i / 16 % 3, i % 16]) as usize], i);
    }
    assert_eq!(copy(planes, "", &stored), dense);
}

#[test]
fn atomics_give_what_was_there() {
    let text =
        "kernel tickets tensor counter: i32[1] writable tensor y: i32[3, 3] writable grid 3 {
      %group: i32 = workgroup 0
      %places: i32[1x3] = iota column
      %place: i32[1x3] = div %places, 2
      %ticket: i32[1x3] = atomic add counter[%place], 10
      %old: i32[1x3] = atomic exchange y[%group, column], %ticket
      %sum: i32[1x3] = atomic add y[%group, column], %old
    }";
    assert_eq!(run(text, &[], &[&[100], &[1; 9]]), [101, 111, 1, 121, 131, 1, 141, 151, 1]);
    let text =
        "kernel sum tensor y: f32[1] writable grid 5 { %old: f32 = atomic add y[0], f32(0.5) }";
    assert_eq!(run(text, &[], &[&[0]]), bits(F32, &[2.5]));
}

#[test]
fn arguments_that_do_not_fit_are_refused_before_anything_is_written() {
    let text = "kernel k scalar n: i32 maximum 2000000000 multiple_of 2
      tensor y: f16[n] writable weight w: u8[3] grid 8 / n { store y[0] 1x1, f16(1.0) }";
    let interpreter = Interpreter::new(&kernel(text)).unwrap();
    let refusal = |scalars: &[i32], sizes: &[usize], weights: &[&[u8]]| {
        let scalars: Vec<u32> = scalars.iter().map(|&scalar| scalar as u32).collect();
        let mut tensors: Vec<Vec<u8>> = sizes.iter().map(|&size| vec![0; size]).collect();
        let mut views: Vec<&mut [u8]> = tensors.iter_mut().map(|it| &mut it[..]).collect();
        let error = interpreter.run(&scalars, &mut views, weights).unwrap_err();
        assert!(tensors.concat().iter().all(|&byte| byte == 0));
        error.message
    };
    let w: &[&[u8]] = &[&[0; 3]];
    assert_eq!(refusal(&[], &[4], w), "the kernel was given 0 scalars, but it takes 1");
    assert_eq!(refusal(&[2], &[4, 4], w), "the kernel was given 2 tensors, but it takes 1");
    assert_eq!(refusal(&[2], &[4], &[]), "the kernel was given 0 weights, but it takes 1");
    assert_eq!(refusal(&[2], &[3], w), "`y` was given 3 bytes");
    assert_eq!(refusal(&[2], &[4], &[&[0; 4]]), "`w` was given 4 bytes");
    assert_eq!(refusal(&[3], &[6], w), "`n` is 3");
    assert_eq!(refusal(&[2000000002], &[6], w), "`n` is 2000000002");
    assert_eq!(refusal(&[-2], &[4], w), "an extent of `y`, `n`, is -2");
    assert_eq!(refusal(&[1 << 30], &[4], w), "`y` has the extents [1073741824]");
    assert!(refusal(&[0], &[0], w).starts_with("an axis of the grid, `8 / n`, overflows"));
}
