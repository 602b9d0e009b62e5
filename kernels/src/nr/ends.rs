//! Blocks 0 and 70, which turn pixels into features and the head into pixels, and block 66.
//!
//! A tensor that a launch does not use has an extent of zero.

use super::block::Block;
use super::formulas::{limit, quantise};
use super::levels::{Merge, cells, double, pool, skip_gains};
use super::linear::dot;
use super::window::{Window, halve};
use std::f64::consts::TAU;
use tilekiln_dsl::*;

/// The picture, mirrored to the field's size, and the reprojected history at the frame's size.
pub struct Pictures<'a> {
    pub picture: &'a Tensor<F32>,
    pub history: &'a Tensor<F32>,
    pub frame: [Tile<I32>; 2],
}

/// Three normally distributed values for each pixel, by the Box-Muller transform.
#[piece]
fn noise(window: &Window, seed: Tile<U32>) -> [Tile<F32>; 3] {
    const KEYS: [[u32; 2]; 4] = [
        [0x2C92_77B5, 0xAC56_4B05],
        [0xFA6D_C5F9, 0x4712_A88E],
        [0xCAA5_B80D, 0x21DD_796B],
        [0x8323_2C31, 0x3463_E0AC],
    ];
    let mix = |v: Tile<U32>| ((v >> ((v >> 28u32) + 4u32)) ^ v) * 0x108E_F2D9u32;
    let place = (window.x.to::<U32>() * 0x8DA6_B343u32) ^ (window.y.to::<U32>() * 0xD816_3841u32);
    let hash = mix(place ^ (seed * 0x9E37_79B9u32) ^ 0x243F_6A88u32);
    let hash = hash ^ (hash >> 22u32);
    let [u0, u1, u2, u3] = KEYS.map(|[factor, term]| {
        let m = mix(hash * factor + term);
        (((m >> 30u32) ^ (m >> 8u32)) + 1u32).to::<F32>() * 0.5f64.powi(24)
    });
    let [r0, r1] = [u0, u2].map(|u| (u.ln() * -2.0).max(0.0).sqrt());
    [r0 * (u1 * TAU).cos(), r0 * (u1 * TAU).sin(), r1 * (u3 * TAU).cos()]
}

/// Mirrors an index that is not negative into `extent`, as often as it takes.
fn reflect(index: Tile<I32>, extent: Tile<I32>) -> Tile<I32> {
    mirror(index % (2 * extent - 2), extent)
}

impl Pictures<'_> {
    /// Each pixel's 16 features: noise, 1, its colour, its history's colour, and the controls.
    #[piece]
    pub fn features(
        &self,
        window: &Window,
        controls: &Tensor<F16>,
        seed: &Tensor<U32>,
    ) -> Tile<F16> {
        let lane = column_numbers(16);
        let channel = select(lane.lt(7), lane - 4, lane - 7);
        let (y, x) = (reflect(window.y, self.frame[0]), reflect(window.x, self.frame[1]));
        let is_history = lane.ge(7) & self.history.load((y, x, 3)).gt(0.0);
        let own = window.load(self.picture, channel);
        let colour = select(is_history, self.history.load((y, x, channel)), own).to::<F16>();
        let mut features = select(lane.lt(10), (colour - 0.5) * 0.125, controls.load(lane - 10));
        for (number, values) in (0..).zip(noise(window, seed.load(0))) {
            features = select(lane.eq(number), values.to::<F16>(), features);
        }
        select(lane.eq(3), 1.0, features)
    }

    /// Adds the head's correction to the picture, and blends the history in by its fourth column.
    #[piece]
    fn compose(&self, window: &Window, head: Tile<F16>) -> Tile<F16> {
        let blend_scale = Weights::<F16>::declare("blend_scale", &[1], 0.5..=1.0);
        let (head, past) = (head.to::<F32>(), window.load(self.history, ..));
        let picture = window.load(self.picture, 0..4).to::<F16>().to::<F32>();
        let image = limit((head * 0.03125 + (picture * 0.125 - 0.0625)) * 8.0 + 0.5, 0.0, 1.0);
        let keep = limit(blend_scale.load(0).to::<F32>(), 0.0, 1.0) * sigmoid(head.column(3));
        let has_past = window.load(self.history, 3).gt(0.0);
        let blended = select(has_past, fma(keep, past - image, image), image);
        select(column_numbers(4).lt(3), narrow_toward_zero(blended), 1.0)
    }
}

fn narrow_toward_zero(x: Tile<F32>) -> Tile<F16> {
    let nearest = x.to::<F16>();
    let smaller = (nearest.bitcast::<U16>() - 1u32).bitcast::<F16>();
    select(nearest.to::<F32>().abs().gt(x.abs()), smaller, nearest)
}

/// The input of block 0: the features, through the adapter.
pub fn adapt(features: Tile<F16>) -> Tile<F16> {
    dot(features, Weights::declare("adapter", &[16, 32], -2.0..=2.0).load((.., ..)))
}

/// Block 0 from its input. `out` is the skip of block 70, and `pooled` the input of block 1.
#[piece]
pub fn first_block(window: &Window, x: Tile<F16>, out: &Tensor<E4M3>, pooled: &Tensor<E4M3>) {
    let z = Block::declare(32).apply_to_halves(x, quantise(x));
    window.store(out, .., quantise(z));
    store_pooled(window, z, pooled);
}

fn store_pooled(window: &Window, z: Tile<F16>, pooled: &Tensor<E4M3>) {
    let [y, x] = cells(window);
    pooled.store((y, x, ..), pool(window, z));
}

/// The decoder's share of block 70's input.
fn upsample_last(window: &Window, decoded: &Tensor<E4M3>) -> Tile<F16> {
    let up_scale = Weights::declare("up_scale", &[32], 0.75..=1.25);
    double(window, decoded, ..).to::<F16>() * up_scale.load(..)
}

/// Block 70 up to its head.
#[piece]
pub fn last_block(window: &Window, decoded: &Tensor<E4M3>, skip: &Tensor<E4M3>) -> Tile<F16> {
    let upsampled = upsample_last(window, decoded);
    let x = fma(window.load(skip, ..).to(), skip_gains(32).load(..), upsampled);
    Block::declare(32).apply_to_halves(x, quantise(x))
}

/// A colour correction, and a weight for the history.
pub fn project_head(z: Tile<F16>) -> Tile<F16> {
    dot(z, Weights::declare("head", &[32, 16], -0.25..=0.25).load((.., ..4)))
}

/// Block 0: features from the picture, an adapter, a Swin block of 32 channels, and pooling
#[kernel]
pub fn k_pre_block_1h_32_fp8(
    #[limits(0..=1)] has_history: Tile<I32>,
    #[shape(height, width, 3)] picture: &Tensor<F32>,
    #[shape(has_history * frame_height, frame_width, 4)] history: &Tensor<F32>,
    #[shape(6)] controls: &Tensor<F16>,
    #[shape(1)] seed: &Tensor<U32>,
    #[shape(height, width, 32)] out: &mut Tensor<E4M3>,
    #[shape(halve(height), halve(width), 32)] pooled: &mut Tensor<E4M3>,
) {
    let window = Window::of_grid([height, width], [scalar(0); 2]);
    let pictures = Pictures { picture, history, frame: [frame_height, frame_width] };
    let features = pictures.features(&window, controls, seed);
    first_block(&window, adapt(features), out, pooled);
}

/// Block 70: a merge with block 0, a Swin block of 32 channels, the head, and the output picture
#[kernel]
pub fn k_post_block_1h_32_fp8(
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_y: Tile<I32>,
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_x: Tile<I32>,
    #[limits(0..=1)] has_history: Tile<I32>,
    #[shape(height, width, 3)] picture: &Tensor<F32>,
    #[shape(has_history * frame_height, frame_width, 4)] history: &Tensor<F32>,
    #[shape(halve(height), halve(width), 32)] decoded: &Tensor<E4M3>,
    #[shape(height, width, 32)] skip: &Tensor<E4M3>,
    #[shape(frame_height, frame_width, 4)] result: &mut Tensor<F16>,
) {
    let window = Window::of_grid([height, width], [shift_y, shift_x]);
    let pictures = Pictures { picture, history, frame: [frame_height, frame_width] };
    let head = project_head(last_block(&window, decoded, skip));
    window.store(result, .., pictures.compose(&window, head));
}

/// The Swin block of 32 channels whose input is made on the way: block 0 if `is_first`, block 70
/// if `is_last`, and otherwise block 66
#[kernel]
pub fn k_swin_var_32_true(
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_y: Tile<I32>,
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_x: Tile<I32>,
    #[limits(0..=1)] is_first: Tile<I32>,
    #[limits(0..=1)] is_last: Tile<I32>,
    #[limits(0..=1)] has_history: Tile<I32>,
    #[shape((is_first + is_last) * height, width, 3)] picture: &Tensor<F32>,
    #[shape(has_history * frame_height, frame_width, 4)] history: &Tensor<F32>,
    #[shape(is_first * 6)] controls: &Tensor<F16>,
    #[shape(is_first)] seed: &Tensor<U32>,
    #[shape((1 - is_first - is_last) * halve(height), halve(width), 64)] coarse: &Tensor<E4M3>,
    #[shape(is_last * halve(height), halve(width), 32)] decoded: &Tensor<E4M3>,
    #[shape((1 - is_first) * height, width, 32)] skip: &Tensor<E4M3>,
    #[shape((1 - is_last) * height, width, 32)] out: &mut Tensor<E4M3>,
    #[shape(is_first * halve(height), halve(width), 32)] pooled: &mut Tensor<E4M3>,
    #[shape(is_last * frame_height, frame_width, 4)] result: &mut Tensor<F16>,
) {
    let window = Window::of_grid([height, width], [shift_y, shift_x]);
    let pictures = Pictures { picture, history, frame: [frame_height, frame_width] };
    let (is_first, is_last) = (is_first.eq(1), is_last.eq(1));
    let adapted = || adapt(pictures.features(&window, controls, seed));
    let merged = || {
        let merge = Merge::declare(32);
        let last = || upsample_last(&window, decoded);
        let upsampled = branch(is_last, last, || merge.upsample(&window, coarse));
        merge.add_skip(window.load(skip, ..), span(0, 32), upsampled)
    };
    let x = branch(is_first, adapted, merged);
    let z = Block::declare(32).apply_to_halves(x, quantise(x));
    let finish = || window.store(result, .., pictures.compose(&window, project_head(z)));
    branch(is_last, finish, || window.store(out, .., quantise(z)));
    when(is_first, || store_pooled(&window, z, pooled));
}
