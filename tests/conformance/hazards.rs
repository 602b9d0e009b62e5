//! Faults that users of similar compilers have met, each tried on every target.

use crate::launch::{bytes, everywhere, run};
use tilekiln_dsl::*;
use tilekiln_runtime::{Element, Numerics};

fn encoded(element: Element, values: impl IntoIterator<Item = i32>) -> Vec<u8> {
    bytes(element, values.into_iter().map(|value| element.encode(value.into())))
}

/// Checks a kernel's outputs, each of `element`, on every device and in both modes.
#[track_caller]
fn gives(kernel: &Kernel, inputs: &[Vec<u8>], element: Element, answers: &[Vec<f64>]) {
    for place in everywhere() {
        for &numerics in Numerics::COMPILED {
            let decode =
                |output: Vec<u32>| output.into_iter().map(|bits| element.decode(bits)).collect();
            let outputs: Vec<Vec<f64>> =
                run(kernel, &place, numerics, inputs).into_iter().map(decode).collect();
            assert_eq!(outputs, answers, "on {place:?} in {numerics}");
        }
    }
}

#[kernel]
fn product(
    #[constant] k: i32,
    #[constant] n: i32,
    #[shape(16, k)] a: &Tensor<F16>,
    #[shape(k, n)] b: &Tensor<F16>,
    #[shape(16, n)] wide: &mut Tensor<F32>,
    #[shape(16, n)] narrow: &mut Tensor<F32>,
) {
    let (a, b) = (a.load((.., ..)), b.load((.., ..)));
    wide.store((.., ..), gemm(a, b, zeros::<F32>([16, n])));
    narrow.store((.., ..), gemm_in_steps(a, b, zeros::<F16>([16, n]), 16).to::<F32>());
}

/// The identity times a ramp shows a misread or transposed fragment, which equal inputs hide.
fn check_ramp(columns: i32) {
    let identity = encoded(Element::F16, (0..256).map(|i| i32::from(i / 16 == i % 16)));
    let ramp: Vec<f64> = (0..16 * columns).map(f64::from).collect();
    let inputs = [identity, encoded(Element::F16, 0..16 * columns)];
    gives(&product(16, columns), &inputs, Element::F32, &[ramp.clone(), ramp]);
}

#[test]
fn fragments_are_read_as_the_hardware_lays_them_out() {
    check_ramp(16);
}

#[test]
fn matrices_come_from_several_places_in_rows_of_72_bytes() {
    check_ramp(36);
}

#[test]
fn a_ragged_k_is_not_dropped() {
    let ones = encoded(Element::F16, [1; 16 * 24]);
    gives(
        &product(24, 16),
        &[ones.clone(), ones],
        Element::F32,
        &[vec![24.0; 256], vec![24.0; 256]],
    );
}

#[kernel]
fn seeded(#[shape(32, 32)] a: &Tensor<E4M3>, #[shape(32, 32)] c: &mut Tensor<F32>) {
    let a = a.load((.., ..));
    c.store((.., ..), gemm(a, a, full::<F32>([32, 32], 1.0 + 2f64.powi(-20))));
}

/// This holds the compiler to it. Real FP8 units may keep fewer bits, which no emulator shows.
#[test]
fn an_f32_accumulator_of_fp8_products_is_not_narrowed() {
    gives(&seeded(), &[vec![0; 1024]], Element::F32, &[vec![1.0 + 2f64.powi(-20); 1024]]);
}

#[kernel]
fn few_write_and_all_read(#[shape(48)] few: &mut Tensor<I32>, #[shape(512)] all: &mut Tensor<I32>) {
    let numbers = column_numbers(512);
    when(grid(range(3)).lt(3), || few.store_where(numbers, numbers, numbers.lt(48)));
    all.store(.., few.load(numbers % 48));
}

#[test]
fn a_barrier_follows_a_conditional_write() {
    let answers = [48, 512].map(|count| (0..count).map(|i| f64::from(i % 48)).collect());
    gives(&few_write_and_all_read(), &[], Element::I32, &answers);
}

#[kernel]
fn windows(#[shape(480 * 270)] out: &mut Tensor<I32>) {
    let number = grid(range(480 * 270));
    out.store(number, number);
}

#[test]
fn a_grid_may_be_longer_than_the_device_allows() {
    let outputs = run(&windows(), &("vulkan".into(), Some("spirv-portable")), Numerics::Fast, &[]);
    assert!(outputs[0].iter().copied().eq(0..480 * 270));
}

#[kernel]
fn brain(
    #[shape(16, 24)] a: &Tensor<F32>,
    #[shape(24, 16)] b: &Tensor<BF16>,
    #[shape(16, 16)] c: &mut Tensor<F32>,
) {
    let a = a.load((.., ..)).to::<BF16>();
    c.store((.., ..), gemm(a, b.load((.., ..)), zeros::<F32>([16, 16])));
}

#[test]
fn bf16_operands_round_to_even_and_keep_the_range_that_a_half_lacks() {
    // 257 and 259 are ties, and 2^40 is far past 65,504.
    let (a, rounded, scale) = ([257.0, 259.0, 1.0], [256.0, 260.0, 1.0], 2f64.powi(40));
    let b = |k: usize, n: usize| ((7 * k + 3 * n) % 11) as f64 * scale;
    let inputs = [
        bytes(Element::F32, (0..384).map(|i| Element::F32.encode(a[(i / 24 + i % 24 / 2) % 3]))),
        bytes(Element::BF16, (0..384).map(|i| Element::BF16.encode(b(i / 16, i % 16)))),
    ];
    let c = (0..256).map(|i| (0..24).map(|k| rounded[(i / 16 + k / 2) % 3] * b(k, i % 16)).sum());
    gives(&brain(), &inputs, Element::F32, &[c.collect()]);
}

#[kernel]
fn reflected(#[shape(3, 4)] x: &Tensor<F32>, #[shape(2, 4)] out: &mut Tensor<F32>) {
    let columns = grid(tiles(4, 2));
    out.store(
        (.., columns),
        x.load((Edge::Mirror.at(span(2, 2)), columns)).transpose().transpose(),
    );
}

/// LLVM makes `(2 - row) × 16` a negative register plus a constant, which AMD's range check drops.
#[test]
fn an_offset_that_falls_as_the_lane_rises_is_read() {
    let wanted = [8, 9, 10, 11, 4, 5, 6, 7].map(f64::from).to_vec();
    gives(&reflected(), &[encoded(Element::F32, 0..12)], Element::F32, &[wanted]);
}

#[kernel]
fn far_index(
    #[shape(1)] row: &Tensor<I32>,
    #[shape(8, 1024)] x: &Tensor<F32>,
    #[shape(2, 4)] out: &mut Tensor<F32>,
) {
    let first = row.load(0).clamp(0, 1 << 20) - 600_000;
    out.store((.., ..), x.load((span(first, 2), span(0, 4))));
}

/// 600,000 rows are over 2^31 bytes, so the constant must not become an offset of its own.
#[test]
fn a_large_index_less_a_large_constant_does_not_wrap() {
    let wanted = (0..8).map(|i| f64::from((3 + i / 4) * 1024 + i % 4)).collect();
    let inputs = [encoded(Element::I32, [600_003]), encoded(Element::F32, 0..8 * 1024)];
    gives(&far_index(), &inputs, Element::F32, &[wanted]);
}

#[kernel]
fn masked(#[shape(2, 4)] out: &mut Tensor<F16>) {
    let is_seen = row_numbers(2).eq(1) & column_numbers(4).lt(2);
    let scores = select(is_seen, zeros::<F16>([2, 4]), f64::NEG_INFINITY);
    out.store((.., ..), softmax(scores, &[Fold::serial(1, 4)]));
}

#[test]
fn the_softmax_of_a_fully_masked_row_is_zeros() {
    gives(&masked(), &[], Element::F16, &[vec![0.0, 0.0, 0.0, 0.0, 0.5, 0.5, 0.0, 0.0]]);
}

#[kernel]
fn signed(
    #[shape(16, 16)] x: &Tensor<F16>,
    #[shape(16, 16)] c: &Tensor<F32>,
    #[shape(16, 16)] out: &mut Tensor<F32>,
) {
    let x = x.load((.., ..));
    out.store((.., ..), gemm(-x, x, -c.load((.., ..)).abs()));
}

/// AMD's matrix instructions take these signs as modifiers.
#[test]
fn signs_of_operands_survive_being_folded_into_a_product() {
    let inputs = [encoded(Element::F16, [1; 256]), encoded(Element::F32, -100..156)];
    let wanted = (-100..156).map(|c: i32| f64::from(-16 - c.abs())).collect();
    gives(&signed(), &inputs, Element::F32, &[wanted]);
}

/// The second product becomes an operand whose K is padded, and starts from a sum that is kept.
#[kernel]
fn narrow_chain(#[shape(32, 4)] x: &Tensor<F16>, #[shape(32, 4)] out: &mut Tensor<F32>) {
    let ones = full::<F16>([4, 4], 1.0);
    let first = gemm(x.load((.., ..)), ones, scalar::<F32>(0.0));
    let second = gemm((first + 1.0).to::<F16>(), ones, first);
    out.store((.., ..), gemm(second.to::<F16>(), ones, scalar::<F32>(0.0)));
}

#[test]
fn a_kept_sum_may_be_narrower_than_a_matrix_step() {
    let rows = || (0..128).map(|i| i / 4);
    let answer = rows().map(|row| f64::from(4 * (4 * (4 * row + 1) + 4 * row))).collect();
    gives(&narrow_chain(), &[encoded(Element::F16, rows())], Element::F32, &[answer]);
}
