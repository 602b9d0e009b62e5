//! What the lowering promises besides right answers: counts, limits and clear refusals.

use crate::launch::{bytes, run};
use crate::{modelled, targets};
use tilekiln_dsl::*;
use tilekiln_ir::Schedule;
use tilekiln_ir::lane::{self, Function, Op};
use tilekiln_ir::{Element, Numerics, Target};
use tilekiln_lower::lower;
use tilekiln_random::{Case, run_simulated};

fn lowered(kernel: &Kernel, target: &str, subgroups: Option<u32>) -> Result<Function, Diagnostic> {
    let mut schedule = Schedule::default();
    schedule.subgroups = subgroups;
    lower(&kernel.build().unwrap(), Target::named(target).unwrap(), Numerics::Exact, &schedule)
}

fn built_in(name: &str, target: &str, schedule: &Schedule) -> Function {
    let kernel = tilekiln_kernels::all().into_iter().find(|kernel| kernel.name() == name);
    lower(
        &kernel.unwrap().build().unwrap(),
        Target::named(target).unwrap(),
        Numerics::Exact,
        schedule,
    )
    .unwrap()
}

fn count(function: &Function, is: fn(&Op) -> bool) -> usize {
    let mut count = 0;
    lane::walk(&function.body, &mut |inst| count += usize::from(is(&inst.op)));
    count
}

#[test]
fn a_product_feeds_the_next_in_registers() {
    for target in ["gfx1100", "gfx1201", "gfx942", "sm_75", "sm_80", "sm_89"] {
        let mut schedule = Schedule::default();
        (schedule.chain_products, schedule.stage_weights, schedule.teams) =
            (Some(true), Some(false), Some(1));
        let function = built_in("mlp_64", target, &schedule);
        assert_eq!(function.abi.shared_bytes, 0, "{target}");
        // Only RDNA3 wants each operand in both halves of a subgroup.
        let shuffles = count(&function, |op| matches!(op, Op::ShuffleXor(..)));
        assert_eq!(shuffles > 0, target == "gfx1100", "{target}");
    }
}

#[test]
fn without_teams_dec1_needs_little_shared_memory_and_few_barriers() {
    let mut schedule = Schedule::default();
    (schedule.teams, schedule.stage_weights) = (Some(1), Some(false));
    for target in ["gfx1201", "sm_89"] {
        let function = built_in("dec1", target, &schedule);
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
fn a_tile_too_large_for_shared_memory_is_read_again_from_its_tensor() {
    let abi = |target| lowered(&transposed(), target, None).unwrap().abi;
    assert!(abi("gfx1201").shared_bytes >= 128 * 96 * 4);
    assert_eq!((abi("spirv-portable").shared_bytes, abi("spirv-portable").workspace_bytes), (0, 0));
    let wanted: Vec<u32> =
        (0..96 * 128).map(|at| at % 128 * 96 + at / 128).map(|it| (it as f32).to_bits()).collect();
    let x = bytes(Element::F32, (0..128 * 96).map(|it| (it as f32).to_bits()));
    assert!(
        run(&transposed(), &modelled("sim", &["spirv-portable"])[0], Numerics::Exact, &[x])[0]
            == wanted
    );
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

#[kernel]
fn pitched(
    #[limits(0..=200)] k: Tile<I32>,
    #[shape(64, 200 - k)] x: &Tensor<U16>,
    #[shape(64, 64)] out: &mut Tensor<U16>,
) {
    out.store((.., ..), x.load((.., 0..64)));
}

#[test]
fn a_row_length_that_subtracts_gives_no_negative_offset() {
    let tensors = vec![bytes(Element::U16, 0..64 * 128), vec![0; 64 * 64 * 2]];
    let case = Case {
        kernel: pitched().build().unwrap(),
        scalars: vec![72],
        tensors,
        weights: vec![],
        numerics: Numerics::Exact,
    };
    let wanted = bytes(Element::U16, (0..64 * 64).map(|at| at / 64 * 128 + at % 64));
    for target in targets().into_iter().filter_map(Target::named) {
        assert!(
            run_simulated(&case, target, Numerics::Exact).unwrap()[1] == wanted,
            "{}",
            target.name
        );
    }
}

#[kernel]
fn centred(
    #[shape(128, 32)] x: &Tensor<F16>,
    #[shape(32, 96)] w: &Weights<F16>,
    #[shape(128, 96)] out: &mut Tensor<F16>,
) {
    let sum = gemm(x.load((.., ..)), w.load((.., ..)), zeros::<F16>([1, 1]));
    out.store((.., ..), sum - sum.slice(..1, ..));
}

#[test]
fn a_sum_that_only_fits_shared_memory_as_halves_stays_halves_in_fast() {
    let (kernel, target) = (centred().build().unwrap(), Target::named("spirv-rdna4").unwrap());
    let function = lower(&kernel, target, Numerics::Fast, &Schedule::default()).unwrap();
    assert!(function.abi.shared_bytes >= 128 * 96 * 2);
}

/// A product whose A is computed from a tensor: rows that are centred, or else just doubled.
#[kernel]
fn prepared(
    #[constant] depth: i32,
    #[constant] centres: bool,
    #[shape(32, depth)] x: &Tensor<F32>,
    #[shape(depth, 128)] w: &Weights<F16>,
    #[shape(32, 128)] out: &mut Tensor<F32>,
) {
    let input = x.load((.., ..));
    let a = if centres { input - input.row_max() } else { input * 2.0 };
    out.store((.., ..), gemm(a.to::<F16>(), w.load((.., ..)), scalar::<F32>(0.0)));
}

#[test]
fn subgroups_share_an_operand_that_no_product_leads_to() {
    for (depth, centres) in [(48, false), (48, true), (384, true)] {
        let small = |element: Element, count: u32| {
            bytes(element, (0..count).map(|i| element.encode(f64::from(i % 101 * i % 7))))
        };
        let case = Case {
            kernel: prepared(depth as i32, centres).build().unwrap(),
            scalars: vec![],
            tensors: vec![small(Element::F32, 32 * depth), vec![0; 32 * 128 * 4]],
            weights: vec![small(Element::F16, depth * 128)],
            numerics: Numerics::Exact,
        };
        for name in ["spirv-rdna4", "gfx1201", "sm_89"] {
            let (target, label) = (Target::named(name).unwrap(), (name, depth, centres));
            let abi = lowered(&prepared(depth as i32, centres), name, None).unwrap().abi;
            assert!(abi.workgroup_lanes >= 4 * target.subgroup_lanes, "{label:?}");
            let abi = lowered(&prepared(depth as i32, centres), name, Some(4)).unwrap().abi;
            // Rows of A are padded, so that they start in different banks.
            let matrices = if name == "spirv-rdna4" { 4 * 1024 } else { 0 };
            assert_eq!(abi.shared_bytes, 32 * (2 * depth + 16) + matrices, "{label:?}");
            let found = run_simulated(&case, target, Numerics::Fast).unwrap();
            assert!(found == case.interpret().unwrap(), "{label:?}");
        }
    }
}

#[kernel]
fn constant_operand(
    #[shape(16, 16)] a: &Tensor<E4M3>,
    #[shape(16, 16)] b: &Weights<E4M3>,
    #[shape(16, 16)] out: &mut Tensor<F32>,
) {
    out.store((.., ..), gemm(a.load((.., ..32)), b.load((..32, ..)), zeros::<F32>([16, 16])));
}

#[test]
fn spirv_with_an_e4m3_constant_is_shown_as_text() {
    let options = tilekiln_driver::Options::new("spirv-rdna4", Numerics::Fast).unwrap();
    let text = tilekiln_driver::Compiler::new()
        .emit(&constant_operand(), &options, tilekiln_driver::Stage::Asm)
        .unwrap();
    let float8 = text.lines().find(|line| line.contains("OpTypeFloat 8")).unwrap();
    let name = float8.split_whitespace().next().unwrap();
    assert!(
        text.lines().any(
            |line| line.contains("OpConstant ") && line.split_whitespace().any(|it| it == name)
        ),
        "{text}"
    );
}

#[kernel]
fn outer_product(
    #[shape(30, 1)] a: &Tensor<F16>,
    #[shape(1, 8)] b: &Tensor<F16>,
    #[shape(30, 8)] out: &mut Tensor<F32>,
) {
    out.store((.., ..), gemm(a.load((.., ..)), b.load((.., ..)), zeros::<F32>([30, 8])));
}

#[test]
fn a_lane_may_have_other_rows_of_an_operand_than_of_its_product() {
    let halves =
        |count| bytes(Element::F16, (0..count).map(|it| Element::F16.encode(f64::from(it))));
    let wanted = Vec::from_iter((0..30 * 8).map(|at| ((at / 8 * (at % 8)) as f32).to_bits()));
    let place = &modelled("sim", &["spirv-lavapipe-known"])[0];
    assert!(run(&outer_product(), place, Numerics::Exact, &[halves(30), halves(8)])[0] == wanted);
}

#[kernel]
fn added_to_its_product(
    #[shape(16, 16)] a: &Tensor<F32>,
    #[shape(16, 16)] b: &Tensor<F16>,
    #[shape(16, 16)] out: &mut Tensor<F32>,
) {
    let a = a.load((.., ..)).to::<F16>().transpose();
    out.store((.., ..), gemm(a, b.load((.., ..)), a.to::<F32>()));
}

#[test]
fn a_view_may_be_both_a_factor_and_the_addend() {
    let a = bytes(Element::F32, (0..256).map(|it| (it as f32).to_bits()));
    let identity = (0..256).map(|at| Element::F16.encode(f64::from(at % 17 == 0)));
    let inputs = [a, bytes(Element::F16, identity)];
    let wanted = Vec::from_iter((0..256).map(|at| ((at % 16 * 32 + at / 16 * 2) as f32).to_bits()));
    for place in modelled("sim", &targets()) {
        assert!(run(&added_to_its_product(), &place, Numerics::Exact, &inputs)[0] == wanted);
    }
}
