//! What the verifier refuses.

use crate::harness::{kernel, noise};
use crate::text::EVERYTHING;
use tilekiln_interpret::Interpreter;
use tilekiln_ir::tile::{Block, Kernel, Op, Value, parse, verify};

#[test]
fn faulty_signatures_are_refused() {
    let cases = [
        ("scalar 1st: i32", "\"1st\" is not a valid name"),
        ("scalar a: i32 weight a: f16[1]", "two arguments are named `a`"),
        ("scalar a: f16", "the scalar `a` is f16"),
        ("scalar a: u32 minimum 1", "the u32 scalar `a` has limits"),
        ("scalar a: i32 multiple_of 0", "`a` must be a multiple of 0"),
        ("scalar a: i32 minimum 1 maximum 3 multiple_of 4", "`a` must be a multiple of 4"),
        ("tensor t: bool[1]", "`t` holds bool"),
        ("tensor t: f16[]", "`t` has no axes"),
        ("tensor t: f16[n]", "`t` uses `n`"),
        ("tensor t: f16[1 - 2]", "`t` has the extent 1 - 2"),
        ("tensor t: f16[65536, 65536]", "`t` has the extents [65536, 65536]"),
        ("tensor t: f16[1] synthetic(0, 1, 2)", "`t` has the mean 0, amplitude 1 and NaN share 2"),
        ("tensor t: f16[1] tolerance(NaN, 1)", "`t` has a negative or NaN tolerance"),
        ("tensor t: f16[8] planes(0, 0)", "the planes of `t` have the slot bits [0, 0]"),
        ("tensor t: f16[6] planes(0, 1)", "`t` has 6 channels"),
        ("scalar n: i32 tensor t: f16[n] planes(0)", "`t` has n channels"),
        ("scalar a: f32 grid a", "the grid uses `a`"),
        ("grid 1, 1, 1, 1", "the grid has 4 axes"),
        ("weight w: f16[4, 0]", "the weight `w` has the shape [4, 0]"),
        ("weight w: u8[4000000000, 4000000000, 4000000000]", "the weight `w` has the shape"),
        ("weight w: f16[4] at(0)", "`w` has a place in the weight image"),
        ("weight w: f16[4] image_bytes 8", "`w` has no place in the weight image"),
        ("weight w: f16[4] at(0) bits(row 1) image_bytes 99", "the layout of `w`"),
        ("weight w: f16[2, 1, 4] at(0) image_bytes 99", "`w` has 1 offsets"),
        ("weight w: f16[4] at(0) bits(row 0) image_bytes 15", "`w` takes the bytes 0..16"),
        ("weight w: f16[2, 1, 4] at(7, 0) image_bytes 99", "`w` takes the bytes 0..8"),
        ("weight w: f16[4] at(18446744073709551615) image_bytes 8", "`w` takes the bytes"),
        ("test (n = 1)", "in test case 1, `n` is not a scalar"),
        ("scalar n: i32 test (n = 1) test (n = 1.5)", "in test case 2, `n` is 1.5"),
        ("scalar n: i32 maximum 4 bench (n = 5)", "in the bench case, `n` is 5"),
        ("scalar n: i32 tensor t: u8[n] test (n = -1)", "in test case 1, an extent of `t`"),
    ];
    for (declarations, wanted) in cases {
        let error = parse(&format!("kernel k {declarations} {{}}")).unwrap_err();
        assert!(error.message.starts_with(wanted), "{declarations}: {error}");
    }
}

#[test]
fn faulty_programs_are_refused_where_they_are() {
    let refusal = |damage: fn(&mut Kernel)| {
        let mut kernel = kernel(
            "kernel k grid 1 {
               %a: i32 = workgroup 0
               for %i in %a { %b: i32 = abs %i }
               %c: i32 = neg %a
             }",
        );
        damage(&mut kernel);
        let error = verify(&kernel).unwrap_err();
        assert_eq!(Interpreter::new(&kernel).unwrap_err(), error);
        format!("{}: {}", error.location.line, error.message)
    };
    fn reads(kernel: &mut Kernel, value: u32) {
        *kernel.body.insts[2].op.operands_mut()[0] = Value(value);
    }
    assert_eq!(refusal(|k| reads(k, 9)), "4: there is no value 9; the kernel has 4");
    assert_eq!(refusal(|k| reads(k, 3)), "4: `c` (value 3) is used before it is defined");
    let escaped = "4: `b` (value 2) is used outside the block that defines it";
    assert_eq!(refusal(|k| reads(k, 2)), escaped);
    let twice = "4: `i` (value 1) is defined twice";
    assert_eq!(refusal(|k| k.body.insts[2].results[0] = Value(1)), twice);
    let mistyped = "3: the operation gives (i32), but its results are declared as (i32[1x2])";
    assert_eq!(refusal(|k| k.values[2].ty.shape = [1, 2]), mistyped);
    let gridless = "2: the kernel has no grid axis number 0; it has 0";
    assert_eq!(refusal(|k| k.signature.grid.clear()), gridless);
    assert!(refusal(|k| k.body.yields.push(Value(0))).ends_with("yields nothing"));
    let nest = |kernel: &mut Kernel| {
        for _ in 0..100 {
            let (inner, count) = (kernel.body.insts[1].clone(), Value(0));
            let body = Block { insts: vec![inner], ..Block::default() };
            kernel.body.insts[1].op = Op::For { count, initial: vec![], body };
        }
    };
    assert_eq!(refusal(nest), "3: loops and branches are more than 64 deep");
}

#[test]
fn damaged_kernels_are_judged_and_printed_without_a_panic() {
    let (original, mut noise) = (kernel(EVERYTHING), noise(11));
    let mut below = |limit: usize| noise.next().unwrap() as usize % limit;
    let refused = (0..2000).filter(|_| {
        let mut kernel = original.clone();
        let (values, insts) = (kernel.values.len(), kernel.body.insts.len());
        let (value, inst) = (Value(below(values + 2) as u32), &mut kernel.body.insts[below(insts)]);
        match below(6) {
            0 => inst.op.operands_mut().into_iter().for_each(|operand| *operand = value),
            1 => inst.results.push(value),
            2 => inst.results.clear(),
            3 => kernel.values[below(values)].ty.shape[below(2)] = [0, 1, u32::MAX][below(3)],
            4 => kernel.values.truncate(below(values)),
            _ => kernel.body.insts.swap(below(insts), below(insts)),
        }
        assert!(kernel.to_string().starts_with("kernel everything"));
        verify(&kernel).is_err()
    });
    assert!(refused.count() > 1500);
}
