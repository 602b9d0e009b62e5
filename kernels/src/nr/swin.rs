//! The kernels that run one whole block on levels 0 to 3. A workgroup takes one window.
//!
//! A tensor that a launch does not use has an extent of zero.

use super::block::Block;
use super::formulas::quantise;
use super::levels::{Merge, store_down};
use super::window::{Window, halve};
use tilekiln_dsl::*;

/// One plain Swin block of 32 channels
#[kernel]
pub fn k_swin_1h_32_fp8(
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_y: Tile<I32>,
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_x: Tile<I32>,
    #[shape(height, width, 32)] x: &Tensor<E4M3>,
    #[shape(height, width, 32)] out: &mut Tensor<E4M3>,
) {
    let window = Window::of_grid([height, width], [shift_y, shift_x]);
    let z = Block::declare(32).apply(window.load(x, ..));
    window.store(out, .., quantise(z));
}

/// A Swin block of 32 channels, which may also pool into the next level
#[kernel]
pub fn k_swin_var_32_false(
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_y: Tile<I32>,
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_x: Tile<I32>,
    #[limits(0..=1)] pools: Tile<I32>,
    #[shape(height, width, 32)] x: &Tensor<E4M3>,
    #[shape(height, width, 32)] out: &mut Tensor<E4M3>,
    #[shape(pools * halve(height), halve(width), 64)] next: &mut Tensor<E4M3>,
) {
    let window = Window::of_pooling_grid([height, width], [shift_y, shift_x], pools);
    let z = Block::declare(32).apply(window.load(x, ..));
    window.store(out, .., quantise(z));
    when(pools.eq(1), || store_down(&window, z, next));
}

/// A Swin block with a path and a head for every 32 channels, which may first merge the coarser
/// level with the skip `x`, or pool into the next level
#[kernel]
pub fn k_swin_var(
    #[constant] channels: i32,
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_y: Tile<I32>,
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_x: Tile<I32>,
    #[limits(0..=1)] merges: Tile<I32>,
    #[limits(0..=1)] pools: Tile<I32>,
    #[shape(height, width, channels)] x: &Tensor<E4M3>,
    #[shape(merges * halve(height), halve(width), 2 * channels)] coarse: &Tensor<E4M3>,
    #[shape(height, width, channels)] out: &mut Tensor<E4M3>,
    #[shape(pools * halve(height), halve(width), 2 * channels)] next: &mut Tensor<E4M3>,
) {
    let window = Window::of_pooling_grid([height, width], [shift_y, shift_x], pools);
    let merged = || {
        let merge = Merge::declare(channels);
        let upsampled = merge.upsample(&window, coarse);
        quantise(merge.add_skip(window.load(x, ..), span(0, channels), upsampled))
    };
    let xq = branch(merges.eq(1), merged, || window.load(x, ..));
    let z = Block::declare(channels).apply(xq);
    window.store(out, .., quantise(z));
    when(pools.eq(1), || store_down(&window, z, next));
}
