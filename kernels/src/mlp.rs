//! Two chained products, whose hidden layer never reaches memory.

use tilekiln_dsl::*;

/// out = x + relu(x × up + bias) × down, on E4M3 tokens
#[kernel]
#[test_case(tokens = 134)]
#[test_case(tokens = 1)]
#[bench_case(tokens = 65536)]
pub fn mlp(
    #[constant] width: i32,
    #[shape(tokens, width)] x: &Tensor<E4M3>,
    #[shape(width, 4 * width)]
    #[synthetic(amplitude = 2.0 / f64::from(width).sqrt())]
    up: &Weights<E4M3>,
    #[shape(4 * width)]
    #[synthetic(amplitude = 0.5)]
    bias: &Weights<F16>,
    #[shape(4 * width, width)]
    #[synthetic(amplitude = 1.0 / f64::from(width).sqrt())]
    down: &Weights<E4M3>,
    #[shape(tokens, width)]
    #[tolerance(rms = 0.03, max = 0.75)]
    out: &mut Tensor<E4M3>,
) {
    // No sum of E4M3 products reaches infinity.
    allow_saturation();
    let rows = grid(tiles(tokens, if width <= 64 { 128 } else { 64 }));
    let input = x.load((rows, ..));
    let mut sum = input.to::<F32>();
    for chunk in tiles(4 * width, 32) {
        let hidden = gemm(input, up.load((.., chunk)), bias.load(chunk).to::<F32>());
        // Of an f32 this frees only the sign of a zero, which shortens a conversion in software.
        let active = fast_math_scope(|| {
            allow_dropped_roundings();
            e4m3_requantise(hidden.max(0.0))
        });
        sum = gemm(active, down.load((chunk, ..)), sum);
    }
    out.store((rows, ..), e4m3_requantise(sum));
}
