//! The parts of blocks 0 and 70 as kernels of their own, for comparisons with a reference. A frame
//! keeps the features and the head in registers; these store them, or start from them.

use super::ends::{Pictures, adapt, first_block, last_block, project_head};
use super::window::{Window, halve};
use tilekiln_dsl::*;

/// The features that block 0 makes of the picture, for a dump
#[kernel]
pub fn nr_features(
    #[limits(0..=1)] has_history: Tile<I32>,
    #[shape(height, width, 3)] picture: &Tensor<F32>,
    #[shape(has_history * frame_height, frame_width, 4)] history: &Tensor<F32>,
    #[shape(6)] controls: &Tensor<F16>,
    #[shape(1)] seed: &Tensor<U32>,
    #[shape(height, width, 16)] features: &mut Tensor<F16>,
) {
    let window = Window::of_grid([height, width], [scalar(0); 2]);
    let pictures = Pictures { picture, history, frame: [frame_height, frame_width] };
    window.store(features, .., pictures.features(&window, controls, seed));
}

/// Block 0 from given features, for a replay
#[kernel]
pub fn nr_first_block(
    #[shape(height, width, 16)] features: &Tensor<F16>,
    #[shape(height, width, 32)] out: &mut Tensor<E4M3>,
    #[shape(halve(height), halve(width), 32)] pooled: &mut Tensor<E4M3>,
) {
    let window = Window::of_grid([height, width], [scalar(0); 2]);
    first_block(&window, adapt(window.load(features, ..)), out, pooled);
}

/// Block 70 up to its head, for a dump
#[kernel]
pub fn nr_head(
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_y: Tile<I32>,
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_x: Tile<I32>,
    #[shape(halve(height), halve(width), 32)] decoded: &Tensor<E4M3>,
    #[shape(height, width, 32)] skip: &Tensor<E4M3>,
    #[shape(height, width, 4)] out: &mut Tensor<F16>,
) {
    let window = Window::of_grid([height, width], [shift_y, shift_x]);
    window.store(out, .., project_head(last_block(&window, decoded, skip)));
}
