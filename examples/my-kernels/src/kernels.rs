//! The kernels of tilekiln's tutorial. `build.rs` compiles them, and `kiln` checks them.

use tilekiln_dsl::*;

pub fn all() -> Vec<Kernel> {
    vec![add(), normalise(48), dense(48), attention_block(), leaky_layer()]
}

/// out = x + y
#[kernel]
fn add(
    #[shape(n)] x: &Tensor<F32>,
    #[shape(n)] y: &Tensor<F32>,
    #[shape(n)] out: &mut Tensor<F32>,
) {
    let part = grid(tiles(n, 256));
    out.store(part, x.load(part) + y.load(part));
}

fn unit_rms(x: Tile<F32>) -> Tile<F32> {
    let [_, width] = x.shape();
    x * ((x * x).row_sum() / f64::from(width) + 1e-6).rsqrt()
}

/// Scales each row to a root mean square of `gain`
#[kernel]
#[test_case(gain = 2.0, tokens = 70)]
fn normalise(
    #[constant] width: i32,
    gain: Tile<F32>,
    #[shape(tokens, width)] x: &Tensor<F16>,
    #[shape(tokens, width)] out: &mut Tensor<F16>,
) {
    let rows = grid(tiles(tokens, 32));
    let unit = unit_rms(x.load((rows, ..)).to::<F32>());
    out.store((rows, ..), (unit * gain).to::<F16>());
}

/// out = relu(x × w + bias)
#[kernel]
#[test_case(tokens = 70, inputs = 45)]
#[bench_case(tokens = 1024, inputs = 256)]
fn dense(
    #[constant] width: i32,
    #[shape(tokens, inputs)] x: &Tensor<F16>,
    #[shape(inputs, width)] w: &Tensor<F16>,
    #[shape(width)] bias: &Weights<F32>,
    #[shape(tokens, width)] out: &mut Tensor<F16>,
) {
    let rows = grid(tiles(tokens, 64));
    let mut acc = bias.load(..).broadcast([64, width]);
    for inner in tiles(inputs, 32) {
        acc = gemm(x.load((rows, inner)), w.load((inner, ..)), acc);
    }
    out.store((rows, ..), relu(acc).to::<F16>());
}

const WINDOW: i32 = 32;
const HEADS: i32 = 2;
const HEAD: i32 = 16;
const WIDTH: i32 = HEADS * HEAD;

/// out = x + attention(unit_rms(x)), within windows of 32 tokens
#[kernel]
#[test_case(tokens = 70)]
fn attention_block(
    #[shape(tokens, WIDTH)] x: &Tensor<F16>,
    #[shape(3, HEADS, WIDTH, HEAD)]
    #[synthetic(amplitude = 0.3)]
    qkv: &Weights<F16>,
    #[shape(HEADS, HEAD, WIDTH)] mix: &Weights<F16>,
    #[shape(tokens, WIDTH)] out: &mut Tensor<F16>,
) {
    let window = grid(tiles(tokens, WINDOW));
    let mut acc = x.load((window, ..)).to::<F32>();
    let unit = unit_rms(acc).to::<F16>();
    let zero = scalar::<F32>(0.0);
    for head in range(HEADS) {
        let project = |part: i32| gemm(unit, qkv.load((part, head, .., ..)), zero).to::<F16>();
        let scores = gemm(project(0), project(1).transpose(), zero) / f64::from(HEAD).sqrt();
        let scores = select(window.column_numbers().lt(tokens), scores, -1e30);
        let probabilities = trace("probabilities", softmax(scores, &[]));
        let output = trace("output", gemm(probabilities.to::<F16>(), project(2), zero));
        acc = gemm(output.to::<F16>(), mix.load((head, .., ..)), acc);
    }
    out.store((window, ..), acc.to::<F16>());
}

fn leaky(x: Tile<F32>, slope: f64) -> Tile<F32> {
    select(x.lt(0.0), x * slope, x)
}

fn leaky_layer() -> Kernel {
    Kernel::from_descriptor_file("leaky_layer.toml").with_operation("leaky", ["x", "slope"], leaky)
}
