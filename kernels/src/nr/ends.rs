//! Blocks 0 and 70, which turn pixels into features and the head into pixels, and block 66.
//!
//! `replays` takes the features from a tensor, and `keeps` stores the features or the head. Both
//! serve comparisons with a reference. A tensor that a launch does not use has an extent of zero.

use super::block::Block;
use super::formulas::{limit, quantise};
use super::levels::{Merge, cells, double, pool, skip_gains};
use super::linear::dot;
use super::window::{Window, halve};
use std::f64::consts::TAU;
use tilekiln_dsl::*;

/// The picture, mirrored to the field's size, and the reprojected history at the frame's size.
struct Pictures<'a> {
    picture: &'a Tensor<F32>,
    history: &'a Tensor<F32>,
    frame: [Tile<I32>; 2],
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
    fn features(&self, window: &Window, controls: &Tensor<F16>, seed: &Tensor<U32>) -> Tile<F16> {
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

/// The input of block 0: the features, made or replayed, through the adapter.
#[piece]
fn adapt(
    window: &Window,
    make: impl Fn() -> Tile<F16>,
    (replays, replayed): (Tile<I32>, &Tensor<F16>),
    (keeps, kept): (Tile<I32>, &Tensor<F16>),
) -> Tile<F16> {
    let adapter = Weights::declare("adapter", &[16, 32], -2.0..=2.0);
    let features = branch(replays.eq(1), || window.load(replayed, ..), make);
    when(keeps.eq(1), || window.store(kept, .., features));
    dot(features, adapter.load((.., ..)))
}

/// The results of block 0: the skip of block 70, and the input of block 1.
fn store_first(window: &Window, z: Tile<F16>, pooled: &Tensor<E4M3>) {
    let [y, x] = cells(window);
    pooled.store((y, x, ..), pool(window, z));
}

/// The decoder's share of block 70's input.
fn upsample_last(window: &Window, decoded: &Tensor<E4M3>) -> Tile<F16> {
    let up_scale = Weights::declare("up_scale", &[32], 0.75..=1.25);
    double(window, decoded, ..).to::<F16>() * up_scale.load(..)
}

/// The result of block 70.
#[piece]
fn store_last(
    window: &Window,
    z: Tile<F16>,
    pictures: &Pictures<'_>,
    (keeps, kept): (Tile<I32>, &Tensor<F16>),
    result: &Tensor<F16>,
) {
    let head = dot(z, Weights::declare("head", &[32, 16], -0.25..=0.25).load((.., ..4)));
    when(keeps.eq(1), || window.store(kept, .., head));
    window.store(result, .., pictures.compose(window, head));
}

/// Block 0: features from the picture, an adapter, a Swin block of 32 channels, and pooling
#[kernel]
#[test_case(
    height = 8,
    width = 16,
    frame_height = 3,
    frame_width = 13,
    has_history = 1,
    replays = 0,
    keeps = 1
)]
#[test_case(
    height = 16,
    width = 8,
    frame_height = 9,
    frame_width = 8,
    has_history = 0,
    replays = 1,
    keeps = 0
)]
#[bench_case(
    height = 128,
    width = 128,
    frame_height = 128,
    frame_width = 128,
    has_history = 1,
    replays = 0,
    keeps = 0
)]
pub fn k_pre_block_1h_32_fp8(
    #[limits(0..=1)] has_history: Tile<I32>,
    #[limits(0..=1)] replays: Tile<I32>,
    #[limits(0..=1)] keeps: Tile<I32>,
    #[shape(height, width, 3)]
    #[synthetic(mean = 0.5, amplitude = 0.25)]
    picture: &Tensor<F32>,
    #[shape(has_history * frame_height, frame_width, 4)] history: &Tensor<F32>,
    #[shape(6)] controls: &Tensor<F16>,
    #[shape(1)] seed: &Tensor<U32>,
    #[shape(replays * height, width, 16)] replayed: &Tensor<F16>,
    #[shape(keeps * height, width, 16)]
    #[tolerance(rms = 0.001, max = 0.02)]
    features: &mut Tensor<F16>,
    #[shape(height, width, 32)]
    #[tolerance(rms = 0.06, max = 1.0)]
    out: &mut Tensor<E4M3>,
    #[shape(halve(height), halve(width), 32)]
    #[tolerance(rms = 0.06, max = 1.0)]
    pooled: &mut Tensor<E4M3>,
) {
    let window = Window::of_grid([height, width], [scalar(0); 2]);
    let pictures = Pictures { picture, history, frame: [frame_height, frame_width] };
    let make = || pictures.features(&window, controls, seed);
    let x = adapt(&window, make, (replays, replayed), (keeps, features));
    let z = Block::declare(32).apply_to_halves(x, quantise(x));
    window.store(out, .., quantise(z));
    store_first(&window, z, pooled);
}

/// Block 70: a merge with block 0, a Swin block of 32 channels, the head, and the output picture
#[kernel]
#[test_case(
    height = 8,
    width = 16,
    frame_height = 7,
    frame_width = 13,
    shift_y = 4,
    shift_x = 0,
    has_history = 1,
    keeps = 1
)]
#[test_case(
    height = 8,
    width = 8,
    frame_height = 8,
    frame_width = 5,
    shift_y = 0,
    shift_x = 4,
    has_history = 0,
    keeps = 0
)]
#[bench_case(
    height = 128,
    width = 128,
    frame_height = 128,
    frame_width = 128,
    shift_y = 4,
    shift_x = 4,
    has_history = 1,
    keeps = 0
)]
pub fn k_post_block_1h_32_fp8(
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_y: Tile<I32>,
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_x: Tile<I32>,
    #[limits(0..=1)] has_history: Tile<I32>,
    #[limits(0..=1)] keeps: Tile<I32>,
    #[shape(height, width, 3)]
    #[synthetic(mean = 0.5, amplitude = 0.25)]
    picture: &Tensor<F32>,
    #[shape(has_history * frame_height, frame_width, 4)] history: &Tensor<F32>,
    #[shape(halve(height), halve(width), 32)] decoded: &Tensor<E4M3>,
    #[shape(height, width, 32)] skip: &Tensor<E4M3>,
    #[shape(keeps * height, width, 4)]
    #[tolerance(rms = 0.06, max = 0.5)]
    kept_head: &mut Tensor<F16>,
    #[shape(frame_height, frame_width, 4)]
    #[tolerance(rms = 0.007, max = 0.05)]
    result: &mut Tensor<F16>,
) {
    let window = Window::of_grid([height, width], [shift_y, shift_x]);
    let pictures = Pictures { picture, history, frame: [frame_height, frame_width] };
    let upsampled = upsample_last(&window, decoded);
    let x = fma(window.load(skip, ..).to(), skip_gains(32).load(..), upsampled);
    let z = Block::declare(32).apply_to_halves(x, quantise(x));
    store_last(&window, z, &pictures, (keeps, kept_head), result);
}

/// The Swin block of 32 channels whose input is made on the way: block 0 if `is_first`, block 70
/// if `is_last`, and otherwise block 66
#[kernel]
#[test_case(
    is_first = 1,
    is_last = 0,
    height = 8,
    width = 16,
    frame_height = 3,
    frame_width = 13,
    shift_y = 0,
    shift_x = 0,
    has_history = 1,
    replays = 0,
    keeps = 1
)]
#[test_case(
    is_first = 0,
    is_last = 0,
    height = 12,
    width = 4,
    frame_height = 0,
    frame_width = 0,
    shift_y = 4,
    shift_x = 0,
    has_history = 0,
    replays = 0,
    keeps = 0
)]
#[test_case(
    is_first = 0,
    is_last = 1,
    height = 8,
    width = 8,
    frame_height = 7,
    frame_width = 5,
    shift_y = 4,
    shift_x = 4,
    has_history = 1,
    replays = 0,
    keeps = 1
)]
#[bench_case(
    is_first = 1,
    is_last = 0,
    height = 128,
    width = 128,
    frame_height = 128,
    frame_width = 128,
    shift_y = 0,
    shift_x = 0,
    has_history = 1,
    replays = 0,
    keeps = 0
)]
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
    #[limits(0..=1)] replays: Tile<I32>,
    #[limits(0..=1)] keeps: Tile<I32>,
    #[shape((is_first + is_last) * height, width, 3)]
    #[synthetic(mean = 0.5, amplitude = 0.25)]
    picture: &Tensor<F32>,
    #[shape(has_history * frame_height, frame_width, 4)] history: &Tensor<F32>,
    #[shape(is_first * 6)] controls: &Tensor<F16>,
    #[shape(is_first)] seed: &Tensor<U32>,
    #[shape(replays * height, width, 16)] replayed: &Tensor<F16>,
    #[shape((1 - is_first - is_last) * halve(height), halve(width), 64)] coarse: &Tensor<E4M3>,
    #[shape(is_last * halve(height), halve(width), 32)] decoded: &Tensor<E4M3>,
    #[shape((1 - is_first) * height, width, 32)] skip: &Tensor<E4M3>,
    #[shape(is_first * keeps * height, width, 16)]
    #[tolerance(rms = 0.001, max = 0.02)]
    features: &mut Tensor<F16>,
    #[shape((1 - is_last) * height, width, 32)]
    #[tolerance(rms = 0.06, max = 1.0)]
    out: &mut Tensor<E4M3>,
    #[shape(is_first * halve(height), halve(width), 32)]
    #[tolerance(rms = 0.06, max = 1.0)]
    pooled: &mut Tensor<E4M3>,
    #[shape(is_last * keeps * height, width, 4)]
    #[tolerance(rms = 0.06, max = 0.5)]
    kept_head: &mut Tensor<F16>,
    #[shape(is_last * frame_height, frame_width, 4)]
    #[tolerance(rms = 0.007, max = 0.05)]
    result: &mut Tensor<F16>,
) {
    let window = Window::of_grid([height, width], [shift_y, shift_x]);
    let pictures = Pictures { picture, history, frame: [frame_height, frame_width] };
    let (is_first, is_last) = (is_first.eq(1), is_last.eq(1));
    let make = || pictures.features(&window, controls, seed);
    let adapted = || adapt(&window, make, (replays, replayed), (keeps, features));
    let merged = || {
        let merge = Merge::declare(32);
        let last = || upsample_last(&window, decoded);
        let upsampled = branch(is_last, last, || merge.upsample(&window, coarse));
        merge.add_skip(window.load(skip, ..), span(0, 32), upsampled)
    };
    let x = branch(is_first, adapted, merged);
    let z = Block::declare(32).apply_to_halves(x, quantise(x));
    let finish = || store_last(&window, z, &pictures, (keeps, kept_head), result);
    branch(is_last, finish, || window.store(out, .., quantise(z)));
    when(is_first, || store_first(&window, z, pooled));
}
