//! Between levels: pooling on the way down, and merging with a skip on the way up.

use super::formulas::quantise;
use super::linear::{STEP, long_dot, matrix};
use super::window::{TOKENS, Window};
use tilekiln_dsl::*;

/// Channels that are pooled at once. They pass through shared memory as halves.
const STRIP: i32 = 64;

/// The row and column, on the next level, of each of a window's 4×4 cells.
pub fn cells(window: &Window) -> [Tile<I32>; 2] {
    let ([top, left], cell) = (window.corner, row_numbers(16));
    [(top >> 1) + (cell >> 2), (left >> 1) + (cell & 3)]
}

/// The mean of each 2×2 cell of a window, with zeros for cells outside the level.
#[piece]
pub fn pool(window: &Window, z: Tile<F16>) -> Tile<E4M3> {
    let cell = row_numbers(16);
    let first = (cell >> 3) * 32 + ((cell >> 1) & 1) * 16 + ((cell >> 2) & 1) * 8 + (cell & 1) * 2;
    let [a, b, c, d] = [0, 1, 4, 5].map(|offset| z.load((first + offset, ..)));
    let [y, x] = cells(window);
    quantise(select(window.holds(2 * y, 2 * x), ((a + b) + (c + d)) * 0.25, 0.0))
}

/// Stores `pool(z) × down`, which has twice the channels, on the next level.
#[piece]
pub fn store_down(window: &Window, z: Tile<F16>, next: &Tensor<E4M3>) {
    let channels = z.shape()[1];
    let down = matrix("down", &[channels, 2 * channels], 1.125);
    let strip = STRIP.min(channels);
    let pool_strip = |start| (start, pool(window, z.slice(.., start..start + strip)));
    let strips: Vec<_> = (0..channels).step_by(strip as usize).map(pool_strip).collect();
    let [y, x] = cells(window);
    for columns in tiles(2 * channels, STRIP) {
        let sum = strips.iter().fold(zeros::<F32>([1, 1]), |sum, &(start, pooled)| {
            gemm(pooled, down.load((start..start + strip, columns)), sum)
        });
        next.store((y, x, columns), quantise(sum));
    }
}

/// The coarser level's token for each of the window's, with zeros outside the level.
#[track_caller]
pub fn double(window: &Window, coarse: &Tensor<E4M3>, channels: impl Into<Index>) -> Tile<E4M3> {
    let Window { y, x, .. } = *window;
    coarse.load_where((y >> 1, x >> 1, channels), window.holds(y, x))
}

/// The weights with which a level of the decoder starts.
pub struct Merge {
    channels: i32,
    pub up: Weights<E4M3>,
    merge: Weights<F16>,
}

impl Merge {
    pub fn declare(channels: i32) -> Merge {
        let up = matrix("up", &[2 * channels, channels], 0.875);
        Merge { channels, up, merge: skip_gains(channels) }
    }

    /// `double(coarse × up)`.
    pub fn upsample(&self, window: &Window, coarse: &Tensor<E4M3>) -> Tile<F16> {
        let (channels, load) = (self.channels, |inner| double(window, coarse, inner));
        if 2 * channels < STEP {
            return gemm(load(span(0, 2 * channels)), self.up.load((.., ..)), zeros::<F32>([1, 1]))
                .to();
        }
        long_dot(load, 2 * channels, &self.up, span(0, channels), zeros([TOKENS, channels]))
    }

    /// Adds these channels of the skip to `upsampled`.
    pub fn add_skip(&self, skip: Tile<E4M3>, channels: Span, upsampled: Tile<F16>) -> Tile<F16> {
        fma(skip.to(), self.merge.load(channels), upsampled)
    }
}

/// A factor for each channel of a skip.
pub fn skip_gains(channels: i32) -> Weights<F16> {
    Weights::declare("merge", &[channels], 0.25..=0.5)
}
