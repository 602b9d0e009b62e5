//! The interpreter's faster ways must give the bits of the plain ones.

use crate::harness::{assert_same, map, run};
use tilekiln_ir::Element::{self, E4M3, F16, U16};

/// Each operation takes the result of the one before as `%a`.
const CHAIN: [(&str, Element); 9] = [
    ("fma %a, f16(0.3), f16(1.25)", F16),
    ("mul %a, %a", F16),
    ("bitcast %a", U16),
    ("shl %a, u16(3)", U16),
    ("bitcast %a", F16),
    ("fma %a, %a, f16(-7.0)", F16),
    ("sub f16(0.5), %a", F16),
    ("neg %a", F16),
    ("convert %a", E4M3),
];

#[test]
fn a_chain_on_halves_gives_what_its_operations_give_one_by_one() {
    let halves: Vec<u32> = (0..1 << 16).filter(|&bits| !F16.decode(bits).is_nan()).collect();
    let (mut wanted, mut from, mut lines) = (halves.clone(), F16, String::new());
    for (number, (operation, to)) in CHAIN.into_iter().enumerate() {
        let linked = operation.replace("%a", &format!("%v{number}"));
        lines += &format!("%v{}: {to}[1x1024] = {linked}\n", number + 1);
        (wanted, from) = (map(operation, from, to, &[&wanted]), to);
        // Storing the first result too keeps a part of the chain beside its table.
        let text = format!(
            "kernel chain tensor x: f16[{n}] tensor first: f16[{n}] writable
             tensor last: {to}[{n}] writable grid 64 {{
               %group: i32 = workgroup 0
               %at: i32 = mul %group, 1024
               %v0: f16[1x1024] = load x[%at + column]
               {lines}
               store first[%at + column] 1x1024, %v1
               store last[%at + column] 1x1024, %v{last}
             }}",
            n = halves.len(),
            last = number + 1,
        );
        assert_same(operation, to, &run(&text, &[], &[&halves, &halves, &halves]), &wanted);
    }
}

#[test]
fn tiles_of_whole_vectors_are_transposed() {
    let text = "kernel turn tensor x: i32[16, 12] tensor y: i32[12, 16] writable {
      %x: i32[16x12] = load x[row, column]
      %y: i32[12x16] = transpose %x
      store y[row, column] 12x16, %y
    }";
    let numbers = Vec::from_iter(0..16 * 12);
    let wanted: Vec<u32> = numbers.iter().map(|at| at % 16 * 12 + at / 16).collect();
    assert_eq!(run(text, &[], &[&numbers, &numbers]), wanted);
}

#[test]
fn requantising_makes_nan_zero_and_converts_any_other_half() {
    let halves = Vec::from_iter(0..1 << 16);
    let numbers = halves.iter().map(|&bits| F16.decode(bits));
    let wanted: Vec<u32> = numbers.map(|x| if x.is_nan() { 0 } else { E4M3.encode(x) }).collect();
    assert_eq!(map("e4m3_requantise %a nan_to_zero", F16, E4M3, &[&halves]), wanted);
}
