//! Weights to GGUF's block formats.

use super::Gguf;
use tilekiln_dsl::*;

/// Each row of 32 weights as one block, with the scale that suits its largest magnitude
#[kernel]
#[test_case(blocks = 70)]
#[bench_case(blocks = 4096 * 128)]
pub fn quantise<E: Float>(
    #[constant] format: Gguf,
    #[shape(blocks, 32)] w: &Tensor<E>,
    #[shape(blocks * format.bytes(32))] out: &mut Tensor<U8>,
) {
    let rows = grid(tiles(blocks, 32));
    let [a, b] = [0, 16].map(|first| w.load((rows, span(first, 16))).to::<F32>());
    let (low, high) = (a.min(b).row_min(), a.max(b).row_max());
    let peak = select::<F32>(high.ge(-low), high, low);
    let scale = if format == Gguf::Q4_0 { peak / -8.0 } else { peak.abs() / 127.0 };
    let inverse = select::<F32>(scale.eq(0.0), 0.0, 1.0 / scale);
    let [a, b] = [a, b].map(|half| (half * inverse).round().to::<I32>());
    let nibbles = || (a.min(7) + 8) | ((b.min(7) + 8) << 4);
    let codes = if format == Gguf::Q4_0 { nibbles() } else { concat_columns([a, b]) };
    let bits = scale.to::<F16>().bitcast::<U16>().to::<I32>() >> (column_numbers(2) * 8);
    let (bytes, size) = (concat_columns([bits.to::<U8>(), codes.to::<U8>()]), format.bytes(32));
    let at = column_numbers(32 * size);
    out.store(span(rows.start() * size, 32 * size), bytes.load((at / size, at % size)));
}
