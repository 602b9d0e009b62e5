//! Attention with an online softmax, so that no row of scores is ever whole.

use std::f64::consts::LOG2_E;
use tilekiln_dsl::*;

/// Channels in a head.
const WIDTH: i32 = 64;

/// Below every score of f16 inputs, and finite, so that differences of it are never NaN.
const NO_SCORE: f64 = -1e30;

/// out = softmax(q × kᵀ / 8) × v for each head of 64 channels, with any number of keys
#[kernel]
#[test_case(heads = 2, queries = 37, keys = 75)]
#[test_case(heads = 1, queries = 70, keys = 5)]
#[test_case(heads = 1, queries = 3, keys = 0)]
#[bench_case(heads = 16, queries = 2048, keys = 2048)]
pub fn attention(
    #[shape(heads, queries, WIDTH)]
    #[synthetic(amplitude = 2.0)]
    q: &Tensor<F16>,
    #[shape(heads, keys, WIDTH)]
    #[synthetic(amplitude = 2.0)]
    k: &Tensor<F16>,
    #[shape(heads, keys, WIDTH)] v: &Tensor<F16>,
    #[shape(heads, queries, WIDTH)]
    #[tolerance(rms = 0.003, max = 0.03)]
    out: &mut Tensor<F16>,
) {
    let height = tunable("queries", &[64, 128]);
    let rows = grid(tiles(queries, height));
    let head = grid(range(heads));
    let query = q.load((head, rows, ..));
    let mut peak = full::<F32>([height, 1], NO_SCORE);
    let mut total = zeros::<F32>([height, 1]);
    let mut sum = zeros::<F32>([height, WIDTH]);
    for block in tiles(keys, tunable("keys", &[64, 32])) {
        let products = gemm(query, k.load((head, block, ..)).transpose(), scalar::<F32>(0.0));
        let scaled = products * (LOG2_E / f64::from(WIDTH).sqrt());
        let scores = select(block.column_numbers().lt(keys), scaled, NO_SCORE);
        let next_peak = peak.max(scores.row_max());
        let rescale = (peak - next_peak).exp2();
        let probabilities = (scores - next_peak).exp2();
        total = total * rescale + probabilities.row_sum();
        sum = gemm(probabilities.to::<F16>(), v.load((head, block, ..)), sum * rescale);
        peak = next_peak;
    }
    // The largest probability is 1, so the total is less only if there are no keys. That gives zeros.
    out.store((head, rows, ..), (sum * (1.0 / total.max(1.0))).to::<F16>());
}
