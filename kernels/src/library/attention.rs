//! Attention with grouped heads: `heads / kv_heads` neighbouring heads share their keys and values.
//!
//! A cache is `[slots, kv_heads, width]`. A query that sees no key gives zeros.

use std::f64::consts::{LOG2_E, TAU};
use tilekiln_dsl::*;

/// An online softmax: each query's greatest score, total and weighted sum of values.
type Softmax = [Tile<F32>; 3];

fn start([rows, width]: [i32; 2]) -> Softmax {
    // The peak is finite, so that a difference from it is never NaN.
    [full([rows, 1], f64::from(f32::MIN)), zeros([rows, 1]), zeros([rows, width])]
}

fn attend<E: Float>([peak, total, sum]: Softmax, scores: Tile<F32>, values: Tile<E>) -> Softmax {
    let scale = LOG2_E / f64::from(values.shape()[1]).sqrt();
    let next = peak.max(scores.row_max() * scale);
    let (shares, rescale) = (fma(scores, scale, -next).exp2(), (peak - next).exp2());
    [next, total * rescale + shares.row_sum(), gemm(shares.to(), values, sum * rescale)]
}

fn finish<E: Float>([_, total, sum]: Softmax) -> Tile<E> {
    (sum * (1.0 / total.max(0.5))).to()
}

/// Causal attention. The last query sees every key, and each one before it sees one fewer
#[kernel]
#[test_case(queries = 37, keys = 140)]
#[test_case(queries = 5, keys = 3)]
#[bench_case(queries = 2048, keys = 2048)]
pub fn flash_attention<E: Float>(
    #[constant] heads: i32,
    #[constant] kv_heads: i32,
    #[constant] width: i32,
    #[shape(queries, heads, width)] q: &Tensor<E>,
    #[shape(keys, kv_heads, width)] k: &Tensor<E>,
    #[shape(keys, kv_heads, width)] v: &Tensor<E>,
    #[shape(queries, heads, width)] out: &mut Tensor<E>,
) {
    let (height, step) = (tunable("queries", &[64, 128]), tunable("keys", &[64, 32]));
    let (rows, head) = (grid(tiles(queries, height)), grid(range(heads)));
    let (query, group) = (q.load((rows, head, ..)), head / (heads / kv_heads));
    let scores = |part: Span| gemm(query, k.load((part, group, ..)).transpose(), scalar(0.0));
    let (last, mut softmax) = (rows + (keys - queries), start(query.shape()));
    let seen_by_all = last.start().max(0) / step * step;
    for part in tiles(seen_by_all, step) {
        softmax = attend(softmax, scores(part), v.load((part, group, ..)));
    }
    for part in tiles(last.start() + height - seen_by_all, step) {
        let part = part + seen_by_all;
        let is_seen = part.column_numbers().le(last.row_numbers());
        let masked = select(is_seen, scores(part), f64::NEG_INFINITY);
        softmax = attend(softmax, masked, v.load((part, group, ..)));
    }
    out.store((rows, head, ..), finish::<E>(softmax));
}

/// Attention for the newest token of each sequence, whose keys and values lie in pages of a cache
#[kernel]
#[test_case(sequences = 3, pages = 9, slots = 64)]
#[bench_case(sequences = 32, pages = 128, slots = 65536)]
pub fn paged_attention<E: Float>(
    #[constant] heads: i32,
    #[constant] kv_heads: i32,
    #[constant] width: i32,
    #[constant] page: i32,
    #[shape(sequences, heads, width)] q: &Tensor<E>,
    #[shape(slots, kv_heads, width)] k: &Tensor<E>,
    #[shape(slots, kv_heads, width)] v: &Tensor<E>,
    #[shape(sequences, pages)]
    #[synthetic(minimum = 0, maximum = slots / page - 1)]
    table: &Tensor<I32>,
    #[shape(sequences)]
    #[synthetic(minimum = 1, maximum = pages * page)]
    lengths: &Tensor<I32>,
    #[shape(sequences, heads, width)] out: &mut Tensor<E>,
) {
    let (group, sequence) = (grid(range(kv_heads)), grid(range(sequences)));
    let own = span(group * (heads / kv_heads), heads / kv_heads);
    let (query, length) = (q.load((sequence, own, ..)), lengths.load(sequence).min(pages * page));
    let mut softmax = start(query.shape());
    for part in tiles(length, tunable("keys", &[64, 32, 128])) {
        let key = part.row_numbers();
        let slot =
            select(key.lt(length), table.load((sequence, key / page)) * page + key % page, -1);
        let scores = gemm(query, k.load((slot, group, ..)).transpose(), scalar::<F32>(0.0));
        let masked = select(part.column_numbers().lt(length), scores, f64::NEG_INFINITY);
        softmax = attend(softmax, masked, v.load((slot, group, ..)));
    }
    out.store((sequence, own, ..), finish::<E>(softmax));
}

/// Turns the halves of each query and key by its position, and puts keys and values in a cache
#[kernel]
#[test_case(tokens = 1, slots = 5)]
#[bench_case(tokens = 2048, slots = 2048)]
pub fn rope<E: Float>(
    #[constant] heads: i32,
    #[constant] kv_heads: i32,
    #[constant] width: i32,
    #[constant] theta: f64,
    #[shape(tokens, heads + 2 * kv_heads, width)] qkv: &Tensor<E>,
    #[shape(tokens)]
    #[synthetic(minimum = 0, maximum = 4095)]
    positions: &Tensor<I64>,
    #[shape(tokens)]
    #[synthetic(minimum = 0, maximum = slots - 1)]
    places: &Tensor<I64>,
    #[shape(tokens, heads, width)] q: &mut Tensor<E>,
    #[shape(slots, kv_heads, width)]
    #[intended(unwritten)]
    k: &mut Tensor<E>,
    #[shape(slots, kv_heads, width)]
    #[intended(unwritten)]
    v: &mut Tensor<E>,
) {
    let (token, half) = (grid(range(tokens)), width / 2);
    let rate = (column_numbers(half).to::<F32>() * (-theta.log2() / f64::from(half))).exp2();
    let turns = positions.load(token).to::<I32>().to::<F32>() * (rate * (1.0 / TAU));
    let (angle, place) = ((turns - turns.round()) * TAU, places.load(token));
    let (sin, cos) = (angle.sin(), angle.cos());
    for (out, row, own) in [(q, token.to(), span(0, heads)), (k, place, span(heads, kv_heads))] {
        let [a, b] = [0, half].map(|at| qkv.load((token, own, span(at, half))).to::<F32>());
        out.store((row, .., ..half), (a * cos - b * sin).to::<E>());
        out.store((row, .., half..width), (b * cos + a * sin).to::<E>());
    }
    v.store((place, .., ..), qkv.load((token, span(heads + kv_heads, kv_heads), ..)));
}
