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
    #[shape(blocks, format.bytes(32))] out: &mut Tensor<U8>,
) {
    let rows = grid(tiles(blocks, 64));
    let load = |first, count| w.load((rows, span(first, count))).to::<F32>();
    let (low, high) = (load(0, 32).row_min(), load(0, 32).row_max());
    let peak = select::<F32>(high.ge(-low), high, low);
    let scale = if format == Gguf::Q4_0 { peak / -8.0 } else { peak.abs() / 127.0 };
    let inverse = select::<F32>(scale.eq(0.0), 0.0, 1.0 / scale);
    let code = |first, count| (load(first, count) * inverse).round().to::<I32>();
    let nibble = |first| code(first, 16).min(7) + 8;
    let codes = if format == Gguf::Q4_0 { nibble(0) | (nibble(16) << 4) } else { code(0, 32) };
    let bits = scale.to::<F16>().bitcast::<U16>().to::<I32>() >> (column_numbers(2) * 8);
    out.store((rows, ..2), bits.to::<U8>());
    out.store((rows, 2..format.bytes(32)), codes.to::<U8>());
}
