//! Kernels that work on each row by itself.

use tilekiln_dsl::{self as dsl, *};

/// The softmax of each row
#[kernel]
#[test_case(rows = 3)]
#[bench_case(rows = 2048)]
pub fn softmax<E: Float>(
    #[constant] width: i32,
    #[shape(rows, width)] x: &Tensor<E>,
    #[shape(rows, width)] out: &mut Tensor<E>,
) {
    let row = grid(range(rows));
    out.store((row, ..), dsl::softmax(x.load((row, ..)), &[]));
}

/// out = x / sqrt(mean of x² + epsilon) × gain, for each row
#[kernel]
#[test_case(rows = 3)]
#[bench_case(rows = 2048)]
pub fn rms_norm<E: Float, Gain: Float, Out: Float>(
    #[constant] width: i32,
    #[constant] epsilon: f64,
    #[shape(rows, width)] x: &Tensor<E>,
    #[shape(width)] gain: &Tensor<Gain>,
    #[shape(rows, width)] out: &mut Tensor<Out>,
) {
    let row = grid(range(rows));
    let normalised = rms_layer_norm::<F32>(x.load((row, ..)).to(), gain.load(..).to(), epsilon);
    out.store((row, ..), normalised.to::<Out>());
}

/// out = (x - mean) / sqrt(variance + epsilon) × gain + bias, for each row
#[kernel]
#[test_case(rows = 3)]
#[bench_case(rows = 2048)]
pub fn layer_norm<E: Float>(
    #[constant] width: i32,
    #[constant] epsilon: f64,
    #[shape(rows, width)] x: &Tensor<E>,
    #[shape(width)] gain: &Tensor<E>,
    #[shape(width)] bias: &Tensor<E>,
    #[shape(rows, width)] out: &mut Tensor<E>,
) {
    let row = grid(range(rows));
    out.store((row, ..), dsl::layer_norm(x.load((row, ..)), gain.load(..), bias.load(..), epsilon));
}

/// The cumulative sum of each row
#[kernel]
#[test_case(rows = 3)]
#[bench_case(rows = 2048)]
pub fn cumsum<E: Element>(
    #[constant] width: i32,
    #[shape(rows, width)] x: &Tensor<E>,
    #[shape(rows, width)] out: &mut Tensor<E>,
) {
    let row = grid(range(rows));
    out.store((row, ..), x.load((row, ..)).row_cumsum());
}

/// Zero with the probability p, and otherwise x / (1 - p)
#[kernel]
#[test_case(rows = 3, width = 1031, p = 0.25, seed = 7)]
#[bench_case(rows = 2048, width = 4096, p = 0.1, seed = 7)]
pub fn dropout<E: Float>(
    #[shape(rows, width)] x: &Tensor<E>,
    #[shape(rows, width)] out: &mut Tensor<E>,
    p: Tile<F32>,
    seed: Tile<U32>,
) {
    allow_approximate_division();
    let (part, row) = (grid(tiles(width, tunable("block", &[1024, 2048]))), grid(range(rows)));
    let is_kept = random_uniform(seed, row, part.column_numbers()).ge(p);
    let kept = x.load((row, part)).to::<F32>() * (1.0 / (1.0 - p));
    out.store((row, part), select::<F32>(is_kept, kept, 0.0).to::<E>());
}

/// The row of the table for each id, or zeros if it has none
#[kernel]
#[test_case(tokens = 5, vocabulary = 7)]
#[bench_case(tokens = 2048, vocabulary = 32000)]
pub fn embedding<E: Float, Out: Float>(
    #[constant] width: i32,
    #[shape(tokens)]
    #[synthetic(minimum = 0, maximum = vocabulary - 1)]
    ids: &Tensor<I64>,
    #[shape(vocabulary, width)]
    #[large]
    table: &Tensor<E>,
    #[shape(tokens, width)] out: &mut Tensor<Out>,
) {
    let token = grid(range(tokens));
    out.store((token, ..), table.load((ids.load(token), ..)).to::<Out>());
}

/// out = silu(gate) × up, where a row of x has the gate and then up
#[kernel]
#[test_case(rows = 2)]
#[bench_case(rows = 512)]
pub fn swiglu<E: Float>(
    #[constant] width: i32,
    #[shape(rows, 2, width)] x: &Tensor<E>,
    #[shape(rows, width)] out: &mut Tensor<E>,
) {
    let (part, row) = (grid(tiles(width, tunable("block", &[2048, 1024]))), grid(range(rows)));
    let [gate, up] = [0, 1].map(|half| x.load((row, half, part)).to::<F32>());
    out.store((row, part), (silu(gate) * up).to::<E>());
}
