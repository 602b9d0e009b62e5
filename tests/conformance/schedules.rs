//! Every schedule, and every type that `fast` keeps a sum in, gives the interpreter's bits where
//! no sum rounds.

use crate::launch::bytes;
use tilekiln_dsl::*;
use tilekiln_ir::Schedule;
use tilekiln_ir::lane::{self, Op};
use tilekiln_ir::{Element, Numerics, Target};
use tilekiln_lower::lower;
use tilekiln_random::{Case, run_scheduled};

const TARGETS: [&str; 5] = ["sm_80", "sm_89", "gfx1100", "gfx1201", "spirv-rdna4"];

/// One loop streams two tensors, and the next streams weights through chained products.
#[kernel]
fn streams<E: Float>(
    #[shape(70, k)] a: &Tensor<E>,
    #[shape(k, n)] b: &Tensor<E>,
    #[shape(32, 96)] up: &Weights<E4M3>,
    #[shape(96, 64)] down: &Weights<E4M3>,
    #[shape(70, 64)] out: &mut Tensor<F16>,
) {
    allow_half_sums();
    let rows = grid(tiles(70, 64));
    let mut first = zeros::<F32>([64, 32]);
    for inner in tiles(k, 32) {
        first = gemm(a.load((rows, inner)), b.load((inner, 0..32)), first);
    }
    let x = e4m3_requantise_within(first.to::<F16>().min(3.0), 448.0);
    let mut sum = zeros::<F16>([64, 64]);
    for chunk in tiles(96, 32) {
        let hidden = gemm(x, up.load((.., chunk)), zeros::<F16>([1, 1]));
        sum = gemm(e4m3_requantise_nan_to_zero(hidden * 0.5 + 1.0), down.load((chunk, ..)), sum);
    }
    out.store((rows, ..), sum);
}

/// Ones among zeros, in no pattern that a wrong address would keep.
fn sparse(element: Element, count: u32, seed: u32) -> Vec<u8> {
    let is_one = |i: u32| (i + seed).wrapping_pow(2).wrapping_mul(0x9e37_79b9) >> 29 == 0;
    bytes(element, (0..count).map(|i| element.encode(f64::from(is_one(i)))))
}

fn case(element: Element, k: u32, n: u32) -> Case {
    let kernel = if element == Element::F16 { streams::<F16>() } else { streams::<E4M3>() };
    Case {
        kernel: kernel.build().unwrap(),
        scalars: vec![k, n],
        tensors: vec![
            sparse(element, 70 * k, 1),
            sparse(element, k * n, 77),
            vec![0x55; 70 * 64 * 2],
        ],
        weights: vec![sparse(Element::E4M3, 32 * 96, 5), sparse(Element::E4M3, 96 * 64, 900)],
        numerics: Numerics::Exact,
    }
}

#[test]
fn early_loads_and_staged_weights_change_no_bits() {
    // Whole steps, a ragged last step, rows that are not whole vectors, and no step at all.
    let cases = [(96, 32), (80, 48), (70, 37), (0, 32)];
    let cases = [Element::F16, Element::E4M3]
        .map(|element| cases.map(|(k, n)| case(element, k, n)))
        .concat();
    let answers: Vec<_> = cases.iter().map(|case| case.interpret().unwrap()).collect();
    assert!(answers[0] != answers[1]);
    for target in TARGETS.map(|name| Target::named(name).unwrap()) {
        for (number, schedule) in Schedule::candidates(target).iter().enumerate() {
            let numerics = Numerics::COMPILED[number / 3 % 2];
            let chosen = (0..cases.len())
                .filter(|at| number == 0 || crate::is_long() || (at + number) % 13 == 0);
            for at in chosen {
                let got = run_scheduled(&cases[at], target, numerics, schedule).unwrap();
                assert!(
                    got == answers[at],
                    "case {at} on {} in {numerics}, {schedule:?}",
                    target.name
                );
            }
        }
    }
}

/// Lanes exchange sums after the product, and that barrier already follows every read of its tiles.
#[kernel]
fn exchanges(
    #[shape(64, k)] a: &Tensor<F16>,
    #[shape(k, 64)] b: &Tensor<F16>,
    #[shape(64, 1)] out: &mut Tensor<F32>,
) {
    let mut total = zeros::<F32>([64, 1]);
    for inner in tiles(k, 32) {
        let product = gemm(a.load((.., inner)), b.load((inner, ..)), zeros::<F32>([64, 64]));
        total = total + product.row_sum() + product.transpose().row_sum();
    }
    out.store((.., ..), total);
}

#[test]
fn copied_tiles_get_a_barrier_though_the_loop_ends_in_another() {
    let case = Case {
        kernel: exchanges().build().unwrap(),
        scalars: vec![96],
        tensors: vec![
            sparse(Element::F16, 64 * 96, 1),
            sparse(Element::F16, 96 * 64, 77),
            vec![0x55; 64 * 4],
        ],
        weights: Vec::new(),
        numerics: Numerics::Exact,
    };
    let (answer, target) = (case.interpret().unwrap(), Target::named("sm_89").unwrap());
    for schedule in Schedule::candidates(target) {
        let got = run_scheduled(&case, target, Numerics::Fast, &schedule).unwrap();
        assert!(got == answer, "{schedule:?}");
    }
}

/// How many of the operations that `is` accepts are in the loops of `streams`, with 4 subgroups.
fn count(target: &str, change: fn(&mut Schedule), is: fn(&Op) -> bool) -> usize {
    let (mut schedule, mut count) = (Schedule::default(), 0);
    schedule.subgroups = Some(4);
    change(&mut schedule);
    let (kernel, target) = (streams::<F16>().build().unwrap(), Target::named(target).unwrap());
    let function = lower(&kernel, target, Numerics::Fast, &schedule).unwrap();
    lane::walk(&function.body, &mut |inst| count += usize::from(is(&inst.op)));
    count
}

#[test]
fn a_schedule_switches_early_loads_and_staging() {
    let is_copy = |op: &Op| matches!(op, Op::Copy { .. });
    let copies = [
        count("sm_89", |schedule| schedule.stage_weights = Some(true), is_copy),
        count("sm_89", |schedule| schedule.stage_weights = Some(false), is_copy),
        count("sm_89", |schedule| schedule.prefetch = Some(false), is_copy),
    ];
    assert!(copies[0] > copies[1] && copies[1] > 0 && copies[2] == 0, "{copies:?}");
    // Without asynchronous copies, the loads ahead of a loop are a second set.
    let is_load = |op: &Op| matches!(op, Op::Load(at, _) if at.space != lane::Space::Shared);
    let on_time = count("gfx1201", |schedule| schedule.prefetch = Some(false), is_load);
    assert!(count("gfx1201", |_| {}, is_load) > on_time);
}
