//! The choice of a language model's next token.

use tilekiln_dsl::*;

/// The logits that are sorted together, with the best so far.
const WINDOW: i32 = 2048;

/// Draws from the k likeliest tokens, as far as they make up top_p. A temperature of 0 takes the first
#[kernel]
#[test_case(rows = 3, vocabulary = 2500, temperature = 0.8, top_p = 0.9, seed = 7)]
#[test_case(rows = 2, vocabulary = 5, temperature = 0, top_p = 1, seed = 7)]
#[bench_case(rows = 32, vocabulary = 32000, temperature = 0.8, top_p = 0.9, seed = 7)]
pub fn sample(
    #[constant] k: i32,
    #[shape(rows, vocabulary)] logits: &Tensor<F32>,
    #[shape(rows)]
    #[synthetic(minimum = 0, maximum = 4095)]
    positions: &Tensor<I64>,
    #[shape(rows)] ids: &mut Tensor<I64>,
    temperature: Tile<F32>,
    top_p: Tile<F32>,
    seed: Tile<U32>,
) {
    let row = grid(range(rows));
    let (mut best, mut tokens) = (full::<F32>([1, k], f64::NEG_INFINITY), zeros::<I32>([1, k]));
    for part in tiles(vocabulary, WINDOW - k) {
        let is_token = part.column_numbers().lt(vocabulary);
        let more = select(is_token, logits.load((row, part)), f64::NEG_INFINITY);
        let (values, order) = concat_columns([best, more]).row_top_k(k);
        (best, tokens) =
            (values, select(order.lt(k), tokens.load((0, order)), part.start() + order - k));
    }
    let shares = ((best - best.column(0)) / temperature).exp();
    let sums = shares.row_cumsum();
    let total =
        select::<F32>(sums.ge(sums.column(k - 1) * top_p.min(1.0)), sums, f64::INFINITY).row_min();
    let draw = random_uniform(seed, row, positions.load(row).to::<I32>()) * total;
    let chosen = select::<I32>(temperature.gt(0.0), sums.gt(draw).to::<I32>().row_argmax(), 0);
    ids.store(row, tokens.load((0, chosen)).to::<I64>());
}
