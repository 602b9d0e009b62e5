//! Tiles of every size and shape: long rows, tall columns, flat GEMMs, and tiles that fit neither
//! registers nor shared memory.

use crate::launch::{bytes, run};
use crate::{Where, all_targets, modelled, real_devices};
use tilekiln_dsl::*;
use tilekiln_ir::lane::{self, Function, Op};
use tilekiln_ir::{Element, Numerics, Schedule, Target};
use tilekiln_lower::lower;

fn lowered(kernel: &Kernel, target: &str) -> Function {
    let target = Target::named(target).unwrap();
    lower(&kernel.build().unwrap(), target, Numerics::Fast, &Schedule::default()).unwrap()
}

fn count(function: &Function, is: fn(&Op) -> bool) -> usize {
    let mut count = 0;
    lane::walk(&function.body, &mut |inst| count += usize::from(is(&inst.op)));
    count
}

fn places() -> Vec<Where> {
    let kinds =
        if crate::is_long() { crate::targets() } else { vec!["spirv-rdna4", "gfx1201", "sm_89"] };
    [real_devices(), modelled("emu", &kinds)].concat()
}

/// Small whole numbers, in no pattern that a wrong address would keep. Their sums never round.
fn numbers(count: i32, seed: u32) -> Vec<f64> {
    let number =
        |i: u32| f64::from((i + seed).wrapping_pow(2).wrapping_mul(0x9e37_79b9) >> 29) - 3.0;
    (0..count as u32).map(number).collect()
}

/// The kernel's last tensor, which is f32, is within `error` of `wanted` everywhere.
#[track_caller]
fn check(kernel: &Kernel, numerics: Numerics, inputs: &[&[f64]], wanted: &[f64], error: f64) {
    let tensors = kernel.build().unwrap().signature.tensors;
    let encoded = tensors
        .iter()
        .zip(inputs)
        .map(|(it, all)| bytes(it.element, all.iter().map(|&x| it.element.encode(x))));
    let encoded: Vec<_> = encoded.collect();
    for place in places() {
        let found = &run(kernel, &place, numerics, &encoded)[0];
        let is_near =
            |(&bits, wanted): (&u32, &f64)| (Element::F32.decode(bits) - wanted).abs() <= error;
        let wrong = found.iter().zip(wanted).position(|pair| !is_near(pair));
        assert_eq!((wrong, found.len()), (None, wanted.len()), "{place:?} in {numerics}");
    }
}

fn matmul(a: &[f64], b: &[f64], [m, n, k]: [usize; 3]) -> Vec<f64> {
    (0..m * n).map(|at| (0..k).map(|i| a[at / n * k + i] * b[i * n + at % n]).sum()).collect()
}

#[kernel]
fn centred_rows(
    #[constant] width: i32,
    #[shape(1, width)] x: &Tensor<F32>,
    #[shape(1, width)] out: &mut Tensor<F32>,
) {
    let row = x.load((.., ..));
    out.store((.., ..), row - (row * row).row_sum() + row.row_max());
}

#[test]
fn a_long_row_passes_a_few_words_between_subgroups() {
    for width in [1000, 4096, 50257] {
        let (kernel, x) = (centred_rows(width), numbers(width, 1));
        let squares: f64 = x.iter().map(|x| x * x).sum();
        let wanted: Vec<f64> = x.iter().map(|x| x - squares + 4.0).collect();
        for &numerics in Numerics::COMPILED {
            check(&kernel, numerics, &[&x], &wanted, 0.0);
        }
        for target in ["gfx1201", "sm_89"] {
            let abi = lowered(&kernel, target).abi;
            assert!(
                (abi.workgroup_lanes > 32 || width <= 1024) && abi.shared_bytes <= 128,
                "{width} on {target}: {abi:?}"
            );
        }
    }
}

#[test]
fn code_does_not_grow_with_a_tile_that_is_worked_on_in_strips() {
    for target in ["gfx1201", "sm_89", "spirv-xe2", "spirv-portable"] {
        let [long, longest] =
            [1 << 16, 1 << 17].map(|width| count(&lowered(&centred_rows(width), target), |_| true));
        assert!(longest <= long + long / 50 && long < 2000, "{target}: {long} and {longest}");
    }
}

#[kernel]
fn centred_columns(
    #[constant] rows: i32,
    #[constant] columns: i32,
    #[shape(rows, columns)] x: &Tensor<F32>,
    #[shape(rows, columns)] out: &mut Tensor<F32>,
) {
    let tile = x.load((.., ..));
    out.store((.., ..), tile - tile.transpose().row_sum().transpose());
}

#[test]
fn a_column_reduction_moves_no_whole_tile() {
    for [rows, columns] in [[128, 128], [75, 200], [1000, 20]] {
        let (kernel, x, width) =
            (centred_columns(rows, columns), numbers(rows * columns, 2), columns as usize);
        let sums: Vec<f64> =
            (0..width).map(|column| x[column..].iter().step_by(width).sum()).collect();
        let wanted: Vec<f64> = x.iter().enumerate().map(|(at, x)| x - sums[at % width]).collect();
        for &numerics in Numerics::COMPILED {
            check(&kernel, numerics, &[&x], &wanted, 0.0);
        }
        for target in ["gfx1201", "sm_89", "spirv-xe2"] {
            let abi = lowered(&kernel, target).abi;
            // At most a word for each column and subgroup, and padding.
            let subgroups = (abi.workgroup_lanes / abi.subgroup_lanes.unwrap()).max(8);
            assert!(
                abi.shared_bytes <= (columns as u32 * 6 * subgroups).max(1024)
                    && abi.workspace_bytes == 0,
                "{rows}x{columns} on {target}: {abi:?}"
            );
        }
    }
}

#[kernel]
fn flat(
    #[constant] rows: i32,
    #[constant] step: i32,
    #[shape(rows, 1024)] a: &Tensor<F16>,
    #[shape(1024, 16)] b: &Tensor<F16>,
    #[shape(rows, 16)] out: &mut Tensor<F32>,
) {
    let mut sum = full::<F32>([rows, 16], 5.0);
    for inner in tiles(1024, step) {
        sum = gemm(a.load((.., inner)), b.load((inner, ..)), sum);
    }
    out.store((.., ..), gemm(a.load((.., ..256)), b.load((..256, ..)), sum));
}

#[test]
fn subgroups_split_k_where_m_and_n_are_small() {
    for (rows, step) in [(16, 64), (1, 128), (27, 64)] {
        let (kernel, a, b) = (flat(rows, step), numbers(rows * 1024, 3), numbers(1024 * 16, 4));
        let first: Vec<f64> = a.chunks(1024).flat_map(|row| &row[..256]).copied().collect();
        let [all, part] =
            [(&a, 1024), (&first, 256)].map(|(a, k)| matmul(a, &b, [rows as usize, 16, k]));
        let wanted: Vec<f64> = all.iter().zip(part).map(|(all, part)| all + part + 5.0).collect();
        check(&kernel, Numerics::Fast, &[&a, &b], &wanted, 0.0);
    }
    // Of 8 subgroups, each has at most one of the loop's 4 steps of K, and two of the last GEMM's 16.
    let function = lowered(&flat(16, 64), "gfx1201");
    assert_eq!(
        (function.abi.workgroup_lanes, count(&function, |op| matches!(op, Op::Mma(..)))),
        (256, 3)
    );
}

#[test]
fn decode_attention_uses_every_subgroup() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/decode_one_warp.toml");
    for (target, mmas) in [("sm_89", 32), ("gfx1201", 16)] {
        let function = lowered(&Kernel::from_descriptor_file(path), target);
        let found =
            (function.abi.workgroup_lanes, count(&function, |op| matches!(op, Op::Mma(..))));
        assert_eq!(found, (128, mmas), "{target}");
    }
}

const KEYS: i32 = 128;

#[kernel]
fn flash<E: Float>(
    #[constant] queries: i32,
    #[constant] width: i32,
    #[shape(queries, width)] q: &Tensor<E>,
    #[shape(KEYS, width)] k: &Tensor<E>,
    #[shape(KEYS, width)] v: &Tensor<E>,
    #[shape(queries, width)] out: &mut Tensor<F32>,
) {
    let query = q.load((.., ..));
    let mut peak = full::<F32>([queries, 1], -1e30);
    let mut total = zeros::<F32>([queries, 1]);
    let mut sum = zeros::<F32>([queries, width]);
    for keys in tiles(KEYS, 64) {
        let scores = gemm(query, k.load((keys, ..)).transpose(), scalar::<F32>(0.0)) * (1.0 / 32.0);
        let next_peak = peak.max(scores.row_max());
        let (rescale, probabilities) = ((peak - next_peak).exp2(), (scores - next_peak).exp2());
        total = total * rescale + probabilities.row_sum();
        sum = gemm(probabilities.to::<E>(), v.load((keys, ..)), sum * rescale);
        peak = next_peak;
    }
    out.store((.., ..), sum / total);
}

#[test]
fn flash_attention_builds_for_every_target_with_wide_heads() {
    for (queries, width) in [(64, 128), (64, 256), (128, 128), (128, 256)] {
        for kernel in [flash::<F16>(queries, width), flash::<BF16>(queries, width)] {
            all_targets()
                .into_iter()
                .for_each(|target| lane::verify(&lowered(&kernel, target)).unwrap());
        }
    }
}

#[test]
fn flash_attention_is_right_with_wide_heads() {
    for (queries, width, kernel) in [
        (64, 256, flash::<F16>(64, 256)),
        (64, 128, flash::<BF16>(64, 128)),
        (16, 128, flash::<F16>(16, 128)),
    ] {
        let [q, k, v] = [(queries, 5), (KEYS, 6), (KEYS, 7)]
            .map(|(rows, seed)| numbers(rows * width, seed << 20));
        let (queries, width, keys) = (queries as usize, width as usize, KEYS as usize);
        let transposed: Vec<f64> =
            (0..width * keys).map(|at| k[at % keys * width + at / keys]).collect();
        let mut probabilities = matmul(&q, &transposed, [queries, keys, width]);
        for row in probabilities.chunks_mut(keys) {
            let total: f64 = row.iter().map(|score| (score / 32.0).exp2()).sum();
            row.iter_mut().for_each(|score| *score = (*score / 32.0).exp2() / total);
        }
        // A bf16 probability is within 2^-9 of its value, and no element of `v` is over 4.
        check(
            &kernel,
            Numerics::Fast,
            &[&q, &k, &v],
            &matmul(&probabilities, &v, [queries, width, keys]),
            0.01,
        );
    }
}

/// The largest tile that there may be comes from a GEMM, so it cannot be loaded again.
#[kernel]
fn largest(
    #[shape(512, 16)] a: &Tensor<F16>,
    #[shape(16, 256)] b: &Tensor<F16>,
    #[shape(2, 256, 512)] out: &mut Tensor<F32>,
) {
    let number = grid(range(2));
    let mut sum = zeros::<F32>([512, 256]) + number.to::<F32>();
    for _ in range(number + 1) {
        sum = gemm(a.load((.., ..)), b.load((.., ..)), sum);
    }
    out.store((number, .., ..), sum.transpose());
}

#[test]
fn a_tile_that_fits_nowhere_else_goes_to_the_workspace() {
    let (a, b) = (numbers(512 * 16, 8), numbers(16 * 256, 9));
    let product = matmul(&a, &b, [512, 256, 16]);
    let wanted = |at: usize| {
        let number = (at >> 17) as f64;
        number + (number + 1.0) * product[at % 512 * 256 + at / 512 % 256]
    };
    check(
        &largest(),
        Numerics::Fast,
        &[&a, &b],
        &(0..2 << 17).map(wanted).collect::<Vec<_>>(),
        0.0,
    );
    for target in all_targets() {
        assert_eq!(lowered(&largest(), target).abi.workspace_bytes, 4 << 17, "{target}");
    }
}
