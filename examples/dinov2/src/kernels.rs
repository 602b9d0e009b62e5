//! The network's kernels. Those that are only a product and its epilogue are descriptors.

use std::f64::consts::LOG2_E;
use tilekiln_dsl::*;

/// Channels in a token.
const WIDTH: i32 = 384;
const HEADS: i32 = 6;
const HEAD_WIDTH: i32 = WIDTH / HEADS;
/// Pixels along the side of a patch.
const PATCH: i32 = 14;
/// The mean and the deviation of red, green and blue in ImageNet.
const COLOURS: [(f64, f64); 3] = [(0.485, 0.229), (0.456, 0.224), (0.406, 0.225)];
/// The score of a key past the last token. It is finite, so that differences are never NaN.
const MASKED: f64 = -1e30;

/// Every kernel, in the order of its first launch.
pub fn all() -> Vec<Kernel> {
    let layer = |name| {
        Kernel::from_descriptor_file(format!("{}/layers/{name}.toml", env!("CARGO_MANIFEST_DIR")))
    };
    let rest = ["project", "norm_up", "down", "final_norm"].map(layer);
    [embed(), layer("norm_qkv"), attend()].into_iter().chain(rest).collect()
}

/// x = the class token, then patch × weight + bias for each patch of normalised pixels; plus positions
#[kernel]
#[test_case(side = 6)]
#[bench_case(side = 16)]
pub fn embed(
    #[limits(1..=1024)] side: Tile<I32>,
    #[shape(PATCH * side, PATCH * side * 3)] pixels: &Tensor<U8>,
    #[shape(side * side + 1, WIDTH)] positions: &Tensor<F32>,
    #[shape(PATCH, PATCH * 3, WIDTH)] weight: &Weights<F16>,
    #[shape(WIDTH)] bias: &Weights<F32>,
    #[shape(WIDTH)] class: &Weights<F32>,
    #[shape(side * side + 1, WIDTH)] x: &mut Tensor<F32>,
) {
    let columns = grid(tiles(WIDTH, 128));
    let rows = grid(tiles(side * side + 1, 32));
    let patch = (rows.row_numbers() - 1).max(0);
    let (top, left) = (patch / side * PATCH, patch % side * (PATCH * 3));
    let gain = by_colour(COLOURS.map(|(_, deviation)| 1.0 / (255.0 * deviation)));
    let shift = by_colour(COLOURS.map(|(mean, deviation)| -mean / deviation));
    let mut sum = bias.load(columns).broadcast([32, 128]);
    for line in range(PATCH) {
        let bytes = pixels.load((top + line, span(left, PATCH * 3)));
        let normalised = (bytes.to::<F32>() * gain + shift).to::<F16>();
        sum = gemm(normalised, weight.load((line, .., columns)), sum);
    }
    let tokens = select(rows.row_numbers().eq(0), class.load(columns), sum);
    x.store((rows, columns), tokens + positions.load((rows, columns)));
}

/// One line of a patch, in which every pixel is these three numbers.
fn by_colour([red, green, blue]: [f64; 3]) -> Tile<F32> {
    let colour = column_numbers(PATCH * 3) % 3;
    select(colour.eq(0), red, select(colour.eq(1), green, scalar::<F32>(blue)))
}

/// out = softmax(q × kᵀ / 8) × v for each head, with a running softmax over 64 keys at a time
#[kernel]
#[test_case(tokens = 82)]
#[bench_case(tokens = 257)]
pub fn attend(
    #[shape(tokens, 3 * WIDTH)]
    #[synthetic(amplitude = 2.0)]
    qkv: &Tensor<F16>,
    #[shape(tokens, WIDTH)] out: &mut Tensor<F16>,
) {
    let rows = grid(tiles(tokens, 64));
    let head = grid(range(HEADS));
    let [q, k, v] = [0, 1, 2].map(|part| span(part * WIDTH + head * HEAD_WIDTH, HEAD_WIDTH));
    let slope = LOG2_E / f64::from(HEAD_WIDTH).sqrt();
    let queries = qkv.load((rows, q));
    let mut highest = full::<F32>([64, 1], MASKED);
    let mut divisor = zeros::<F32>([64, 1]);
    let mut mixed = zeros::<F32>([64, HEAD_WIDTH]);
    for keys in tiles(tokens, 64) {
        // The mask is the product's first term, and the scale is part of each exponent.
        let mask = select(keys.column_numbers().lt(tokens), 0.0, scalar::<F32>(MASKED));
        let scores = gemm(queries, qkv.load((keys, k)).transpose(), mask);
        let new_highest = highest.max(scores.row_max() * slope);
        let powers = (scores * slope - new_highest).exp2();
        let decay = (highest - new_highest).exp2();
        highest = new_highest;
        divisor = divisor * decay + powers.row_sum();
        mixed = gemm(powers.to::<F16>(), qkv.load((keys, v)), mixed * decay);
    }
    out.store((rows, q), (mixed * (1.0 / divisor)).to::<F16>());
}
