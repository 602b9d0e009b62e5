//! Counter-based random numbers, the same on every device.

use crate::context::{at, here};
use crate::scans::has_bit;
use crate::{F32, I32, Operand, Tile, U32, scalar, select};

const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// Philox4x32-10: four random words for each counter and key (Salmon, Moraes, Dror and Shaw,
/// "Parallel Random Numbers: As Easy as 1, 2, 3").
#[track_caller]
pub fn philox(counter: [Tile<U32>; 4], key: [Tile<U32>; 2]) -> [Tile<U32>; 4] {
    at(&here(), || {
        (0..10).fold(counter, |[a, b, c, d], round| {
            let [first, second] = [0, 1].map(|i| key[i] + KEY_STEPS[i].wrapping_mul(round));
            let [m, n] = MULTIPLIERS;
            [c.mulhi(n) ^ b ^ first, c * n, a.mulhi(m) ^ d ^ second, a * m]
        })
    })
}

/// A multiple of 2^-24 in [0, 1) for each `index` of each `stream`, such as a column and a row.
///
/// It is the top of word `index % 4` of [`philox`], with the counter `[index / 4, stream, 0, 0]`
/// and the key `[seed, 0]`. Four neighbouring columns of a span share that work.
#[track_caller]
pub fn random_uniform(
    seed: impl Operand<U32>,
    stream: impl Operand<I32>,
    index: impl Operand<I32>,
) -> Tile<F32> {
    let (index, zero) = (scalar::<I32>(index), scalar::<U32>(0));
    let [a, b, c, d] =
        philox([(index >> 2).to(), scalar::<I32>(stream).to(), zero, zero], [scalar(seed), zero]);
    let is_odd = has_bit(index, 0);
    let word: Tile<U32> = select(has_bit(index, 1), select(is_odd, d, c), select(is_odd, b, a));
    (word >> 8).to::<F32>() * 2f64.powi(-24)
}
