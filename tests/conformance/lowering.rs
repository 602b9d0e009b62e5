//! What the lowering promises besides right answers: counts, limits and clear refusals.

use crate::launch::{bytes, run};
use crate::{modelled, targets};
use tilekiln_dsl::*;
use tilekiln_ir::lane::{self, Function, Op};
use tilekiln_ir::lower::{Schedule, lower};
use tilekiln_ir::{Element, Numerics, Target};

fn lowered(kernel: &Kernel, target: &str, subgroups: Option<u32>) -> Result<Function, Diagnostic> {
    let mut schedule = Schedule::default();
    schedule.subgroups = subgroups;
    lower(&kernel.build().unwrap(), Target::named(target).unwrap(), Numerics::Exact, &schedule)
}

fn built_in(name: &str, target: &str) -> Function {
    let kernel = tilekiln_kernels::all().into_iter().find(|kernel| kernel.name() == name);
    lowered(&kernel.unwrap(), target, None).unwrap()
}

fn count(function: &Function, is: fn(&Op) -> bool) -> usize {
    let mut count = 0;
    lane::walk(&function.body, &mut |inst| count += usize::from(is(&inst.op)));
    count
}

#[test]
fn a_product_feeds_the_next_in_registers() {
    for target in ["gfx1100", "gfx1201", "gfx942", "sm_75", "sm_80", "sm_89"] {
        let function = built_in("mlp_64", target);
        assert_eq!(function.abi.shared_bytes, 0, "{target}");
        // Only RDNA3 wants each operand in both halves of a subgroup.
        let shuffles = count(&function, |op| matches!(op, Op::ShuffleXor(..)));
        assert_eq!(shuffles > 0, target == "gfx1100", "{target}");
    }
}

#[test]
fn dec1_needs_no_more_shared_memory_and_barriers_than_it_did() {
    for target in ["gfx1201", "sm_89"] {
        let function = built_in("dec1", target);
        assert!(function.abi.shared_bytes <= 9792, "{target}: {}", function.abi.shared_bytes);
        assert!(count(&function, |op| matches!(op, Op::Barrier(_))) <= 8, "{target}");
    }
}

#[kernel]
fn transposed(#[shape(128, 96)] x: &Tensor<F32>, #[shape(96, 128)] out: &mut Tensor<F32>) {
    let tile = x.load((.., ..));
    out.store((.., ..), tile.transpose());
}

#[test]
fn a_tile_too_large_for_shared_memory_is_named_with_the_limit() {
    assert!(lowered(&transposed(), "gfx1201", None).is_ok());
    let error = lowered(&transposed(), "spirv-portable", None).unwrap_err();
    let source = std::fs::read_to_string(&*error.location.file).unwrap();
    assert!(source.lines().nth(error.location.line as usize - 1).unwrap().contains("x.load"));
    let text = error.to_string();
    assert!(text.contains("49152 bytes") && text.contains("spirv-portable has 32768"), "{text}");
    assert!(text.contains("f32[128x96]"), "{text}");
}

#[test]
fn a_schedule_beyond_the_target_is_refused() {
    let error = lowered(&transposed(), "gfx1201", Some(3)).unwrap_err().to_string();
    assert!(error.contains("3 subgroups") && error.contains("power of two up to 8"), "{error}");
}

const LINKS: i32 = 3000;

#[kernel]
fn chains(#[shape(40)] x: &Tensor<U32>, #[shape(3, 40)] out: &mut Tensor<U32>) {
    let (mut loaded, mut counted) = (x.load(..), column_numbers(40).to::<U32>());
    let mut viewed = x.load(..);
    for _ in 0..LINKS {
        loaded += 1;
        counted += 2;
        viewed = viewed.slice(.., ..).broadcast([1, 40]);
    }
    out.store((.., ..), concat_rows([loaded, counted, viewed]));
}

#[test]
fn a_very_long_chain_of_operations_does_not_overflow_the_stack() {
    let wanted: Vec<u32> =
        [LINKS, 2 * LINKS, 0].iter().flat_map(|&n| (0..40).map(move |i| i + n as u32)).collect();
    for place in modelled("sim", &targets()[..2]) {
        assert_eq!(
            run(&chains(), &place, Numerics::Exact, &[bytes(Element::U32, 0..40)])[0],
            wanted
        );
    }
}
