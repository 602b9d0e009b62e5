//! Blocks 31 to 38, of 1024 channels, in which every token attends to every other.
//!
//! Each of the four operations has two instances, whose workgroups take few or many `rows` of tokens.

use super::formulas::*;
use super::linear::{dot, gains, long_dot, matrix, sliced_dot};
use super::window::Attention;
use tilekiln_dsl::*;

const CHANNELS: i32 = 1024;
const HIDDEN: i32 = 4 * CHANNELS;
const HEADS: i32 = CHANNELS / HEAD;
/// Output channels in one product.
const COLUMNS: i32 = 128;
/// The half nearest to the root of 32.
const ROOT_OF_HEAD: f64 = 5.65625;

/// out = act(x × w1), from 1024 channels to 4096
#[kernel]
pub fn expand(
    #[constant] rows: i32,
    #[constant] share: i32,
    #[shape(tokens, CHANNELS)] x: &Tensor<E4M3>,
    #[shape(tokens, HIDDEN)] out: &mut Tensor<E4M3>,
) {
    allow_rough_halves();
    allow_half_sums();
    let w1 = matrix("w1", &[CHANNELS, HIDDEN], 1.0);
    let (own, share) = (grid(tiles(tokens, rows)), grid(tiles(HIDDEN, share)));
    for part in tiles(share.length(), COLUMNS) {
        let (load, columns) =
            (|inner| x.load((own, inner)), span(share.start() + part.start(), COLUMNS));
        let hidden = long_dot(load, CHANNELS, &w1, columns, zeros([rows, COLUMNS]));
        out.store((own, columns), quantise(act(hidden)));
    }
}

/// out = residual × gain + x × matrix, from `depth` channels to 1024, in four slices if `sliced`
#[kernel]
pub fn contract(
    #[constant] rows: i32,
    #[limits(0..=HIDDEN)]
    #[multiple_of(256)]
    depth: Tile<I32>,
    #[limits(0..=1)] sliced: Tile<I32>,
    #[shape(tokens, depth)] x: &Tensor<E4M3>,
    #[shape(tokens, CHANNELS)] residual: &Tensor<E4M3>,
    #[shape(tokens, CHANNELS)] out: &mut Tensor<E4M3>,
) {
    allow_rough_halves();
    allow_half_sums();
    let matrix = matrix("matrix", &[HIDDEN, CHANNELS], 2.0);
    let (own, columns) = (grid(tiles(tokens, rows)), grid(tiles(CHANNELS, COLUMNS)));
    let seed = residual.load((own, columns)).to::<F16>() * gains("gain", CHANNELS).load(columns);
    let load = |inner| x.load((own, inner));
    let z = sliced_dot(load, [depth, 1 + 3 * sliced], &matrix, columns, seed);
    out.store((own, columns), quantise(z));
}

/// The normalised queries and keys, and the values, of 32 heads, in two slices if `sliced`
#[kernel]
pub fn qkv(
    #[constant] rows: i32,
    #[limits(0..=1)] sliced: Tile<I32>,
    #[shape(tokens, CHANNELS)] x: &Tensor<E4M3>,
    #[shape(HEADS, tokens, HEAD)] q: &mut Tensor<E4M3>,
    #[shape(HEADS, tokens, HEAD)] k: &mut Tensor<E4M3>,
    #[shape(HEADS, tokens, HEAD)] v: &mut Tensor<E4M3>,
) {
    allow_rough_halves();
    allow_half_sums();
    let weights = matrix("qkv", &[CHANNELS, 3 * CHANNELS], 1.0);
    let scale = Weights::<F16>::declare("scale", &[HEADS], 0.75..=1.5);
    let (own, head) = (grid(tiles(tokens, rows)), grid(range(HEADS)));
    let (load, depth) = (|inner| x.load((own, inner)), [scalar(CHANNELS), 1 + sliced]);
    let columns = Attention::columns(head);
    let [queries, keys, values] =
        split_head(sliced_dot(load, depth, &weights, columns, zeros([rows, 3 * HEAD])));
    q.store((head, own, ..), quantise(unit(queries) * ROOT_OF_HEAD * scale.load(head)));
    k.store((head, own, ..), quantise(unit(keys)));
    v.store((head, own, ..), quantise(values));
}

/// Attention of every token to every token, for one of 32 heads in a workgroup
#[kernel]
pub fn attention(
    #[constant] rows: i32,
    #[shape(HEADS, tokens, HEAD)] q: &Tensor<E4M3>,
    #[shape(HEADS, tokens, HEAD)] k: &Tensor<E4M3>,
    #[shape(HEADS, tokens, HEAD)] v: &Tensor<E4M3>,
    #[shape(tokens, CHANNELS)] out: &mut Tensor<E4M3>,
) {
    allow_rough_halves();
    allow_half_sums();
    let (own, head) = (grid(tiles(tokens, rows)), grid(range(HEADS)));
    let queries = q.load((head, own, ..));
    let mut sum = zeros::<F32>([rows, HEAD]);
    let mut total = zeros::<F16>([rows, 1]);
    for keys in tiles(tokens, 64) {
        let e = exp_global(dot(queries, k.load((head, keys, ..)).transpose()));
        total += sum64(e);
        sum = gemm(quantise_small(e), v.load((head, keys, ..)), sum);
    }
    // The keys past the last token are zeros, and each has added the same weight.
    let padding = (-tokens & 63).to::<F16>();
    let attended = sum.to::<F16>() * reciprocal(total - EXP_GLOBAL_OF_ZERO * padding);
    out.store((own, span(head * HEAD, HEAD)), quantise(attended));
}
