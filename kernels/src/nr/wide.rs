//! Level 4, whose blocks of 512 channels take four launches each, and its ways into and out of
//! the bottleneck.
//!
//! A name that ends in `2` spreads its work over more workgroups than its sibling does.

use super::block::Paths;
use super::formulas::{HEAD, allow_rough_halves, quantise, quantise_number, split_head};
use super::levels::{Merge, pool};
use super::linear::{gains, long_dot, matrix, sliced_dot};
use super::window::{Attention, TOKENS, Window, halve};
use tilekiln_dsl::*;

const CHANNELS: i32 = 512;
/// Channels in a group of the feed-forward part.
const GROUP: i32 = 64;
/// Output channels in one product.
const COLUMNS: i32 = 128;

/// The feed-forward part up to `w3`: one matrix, and then a path for each group of its channels.
struct Groups {
    w0: Weights<E4M3>,
    paths: Paths,
}

impl Groups {
    fn declare() -> Groups {
        let w0 = matrix("w0", &[CHANNELS, CHANNELS], 1.0);
        Groups { w0, paths: Paths::declare(CHANNELS / GROUP, [GROUP, 4 * GROUP, GROUP]) }
    }

    /// These channels of the result, for the `rows` tokens that `x` loads.
    #[piece]
    fn apply(&self, x: impl Fn(Span) -> Tile<E4M3>, rows: i32, group: Span) -> Tile<E4M3> {
        let u = quantise_number(long_dot(x, CHANNELS, &self.w0, group, zeros([rows, GROUP])));
        quantise(self.paths.apply(group.start() / GROUP, u, zeros([rows, GROUP])))
    }
}

/// The feed-forward groups of a 512-channel block, for 64 tokens and one group in a workgroup
#[kernel]
pub fn k_ffwd2(
    #[shape(tokens, CHANNELS)] x: &Tensor<E4M3>,
    #[shape(tokens, CHANNELS)] out: &mut Tensor<E4M3>,
) {
    let (rows, group) = (grid(tiles(tokens, 64)), grid(tiles(CHANNELS, GROUP)));
    out.store((rows, group), Groups::declare().apply(|inner| x.load((rows, inner)), 64, group));
}

/// The feed-forward groups of a 512-channel block, for 16 tokens and every group in a workgroup
#[kernel]
pub fn k_ffwd(
    #[shape(tokens, CHANNELS)] x: &Tensor<E4M3>,
    #[shape(tokens, CHANNELS)] out: &mut Tensor<E4M3>,
) {
    let (rows, groups) = (grid(tiles(tokens, 16)), Groups::declare());
    for group in tiles(CHANNELS, GROUP) {
        out.store((rows, group), groups.apply(|inner| x.load((rows, inner)), 16, group));
    }
}

/// As `k_ffwd`, on an input that is seen as an image: a workgroup takes 4×4 of its tokens
#[kernel]
pub fn k_ffwd_inpview(
    #[shape(height, width, CHANNELS)] x: &Tensor<E4M3>,
    #[shape(height, width, CHANNELS)] out: &mut Tensor<E4M3>,
) {
    let (token, groups) = (row_numbers(16), Groups::declare());
    let column = grid(tiles(width, 4)).start() + (token & 3);
    let row = grid(tiles(height, 4)).start() + (token >> 2);
    for group in tiles(CHANNELS, GROUP) {
        let load = |inner| x.load((row, column, inner));
        out.store((row, column, group), groups.apply(load, 16, group));
    }
}

/// These `columns` of `residual × gain + x × matrix`.
fn project(x: impl Fn(Span) -> Tile<E4M3>, residual: Tile<E4M3>, columns: Span) -> Tile<F16> {
    allow_rough_halves();
    allow_half_sums();
    let matrix = matrix("matrix", &[CHANNELS, CHANNELS], 1.0);
    let seed = residual.to::<F16>() * gains("gain", CHANNELS).load(columns);
    long_dot(x, CHANNELS, &matrix, columns, seed)
}

/// out = residual × gain + x × matrix on 512 channels, for 64 tokens × 128 in a workgroup
#[kernel]
pub fn k_conv_res2(
    #[shape(tokens, CHANNELS)] x: &Tensor<E4M3>,
    #[shape(tokens, CHANNELS)] residual: &Tensor<E4M3>,
    #[shape(tokens, CHANNELS)] out: &mut Tensor<E4M3>,
) {
    let (rows, columns) = (grid(tiles(tokens, 64)), grid(tiles(CHANNELS, COLUMNS)));
    let z = project(|inner| x.load((rows, inner)), residual.load((rows, columns)), columns);
    out.store((rows, columns), quantise(z));
}

/// out = residual × gain + x × matrix on 512 channels, for 16 tokens in a workgroup
#[kernel]
pub fn k_conv_res(
    #[shape(tokens, CHANNELS)] x: &Tensor<E4M3>,
    #[shape(tokens, CHANNELS)] residual: &Tensor<E4M3>,
    #[shape(tokens, CHANNELS)] out: &mut Tensor<E4M3>,
) {
    let rows = grid(tiles(tokens, 16));
    for columns in tiles(CHANNELS, COLUMNS) {
        let z = project(|inner| x.load((rows, inner)), residual.load((rows, columns)), columns);
        out.store((rows, columns), quantise(z));
    }
}

/// As `k_conv_res2` on windows, each of which is also pooled into one 4×4 tile of the next level
#[kernel]
pub fn k_conv_res_views(
    #[shape(height, width, CHANNELS)] x: &Tensor<E4M3>,
    #[shape(height, width, CHANNELS)] residual: &Tensor<E4M3>,
    #[shape(height, width, CHANNELS)] out: &mut Tensor<E4M3>,
    #[shape(halve(height) / 4, halve(width) / 4, 16, CHANNELS)] pooled: &mut Tensor<E4M3>,
) {
    let window = Window::of_grid([height, width], [scalar(0); 2]);
    let columns = grid(tiles(CHANNELS, COLUMNS));
    let z = project(|inner| window.load(x, inner), window.load(residual, columns), columns);
    window.store(out, columns, quantise(z));
    let [top, left] = window.corner;
    pooled.store((top >> 3, left >> 3, .., columns), pool(&window, z));
}

/// Stores one head of window attention. Its long sums stay in f32 even in `fast`: the exponential
/// would magnify their rounding at every step.
fn attend(
    attention: &Attention,
    window: &Window,
    head: Tile<I32>,
    x: &Tensor<E4M3>,
    out: &mut Tensor<E4M3>,
) {
    allow_rough_halves();
    let (load, columns) = (|inner| window.load(x, inner), Attention::columns(head));
    let qkv = long_dot(load, CHANNELS, &attention.qkv, columns, zeros([TOKENS, 3 * HEAD]));
    let attended = fast_math_scope(|| {
        allow_half_sums();
        attention.attend(head, |part| split_head(qkv)[part as usize])
    });
    window.store(out, span(head * HEAD, HEAD), attended);
}

/// Window attention on 512 channels up to its projection, for one head in a workgroup
#[kernel]
pub fn k_qkv_attn2(
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_y: Tile<I32>,
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_x: Tile<I32>,
    #[shape(height, width, CHANNELS)] x: &Tensor<E4M3>,
    #[shape(height, width, CHANNELS)] out: &mut Tensor<E4M3>,
) {
    let window = Window::of_grid([height, width], [shift_y, shift_x]);
    attend(&Attention::declare(CHANNELS), &window, grid(range(CHANNELS / HEAD)), x, out);
}

/// Window attention on 512 channels up to its projection, for every head in a workgroup
#[kernel]
pub fn k_qkv_attn(
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_y: Tile<I32>,
    #[limits(0..=4)]
    #[multiple_of(4)]
    shift_x: Tile<I32>,
    #[shape(height, width, CHANNELS)] x: &Tensor<E4M3>,
    #[shape(height, width, CHANNELS)] out: &mut Tensor<E4M3>,
) {
    let window = Window::of_grid([height, width], [shift_y, shift_x]);
    let attention = Attention::declare(CHANNELS);
    for head in range(CHANNELS / HEAD) {
        attend(&attention, &window, head, x, out);
    }
}

/// out = x × down: the pooled tokens of block 30, from 512 channels to the bottleneck's 1024
#[kernel]
pub fn k_final_head(
    #[shape(tokens, CHANNELS)] x: &Tensor<E4M3>,
    #[shape(tokens, 2 * CHANNELS)] out: &mut Tensor<E4M3>,
) {
    allow_rough_halves();
    allow_half_sums();
    let down = matrix("down", &[CHANNELS, 2 * CHANNELS], 1.125);
    let (rows, columns) = (grid(tiles(tokens, 64)), grid(tiles(2 * CHANNELS, COLUMNS)));
    let z = long_dot(|inner| x.load((rows, inner)), CHANNELS, &down, columns, zeros([64, COLUMNS]));
    out.store((rows, columns), quantise(z));
}

/// Block 39: out = skip × merge + double(x × up), where x holds the bottleneck in 4×4 tiles
#[kernel]
pub fn k_dec_upsample(
    #[limits(0..=1)] sliced: Tile<I32>,
    #[shape(height, width, CHANNELS)] skip: &Tensor<E4M3>,
    #[shape(halve(height) * halve(width), 2 * CHANNELS)] x: &Tensor<E4M3>,
    #[shape(height, width, CHANNELS)] out: &mut Tensor<E4M3>,
) {
    allow_rough_halves();
    allow_half_sums();
    let merge = Merge::declare(CHANNELS);
    let rows = grid(tiles(halve(height) * halve(width), 64));
    let columns = grid(tiles(CHANNELS, GROUP));
    let (load, depth) = (|inner| x.load((rows, inner)), [scalar(2 * CHANNELS), 1 + 3 * sliced]);
    let upsampled = sliced_dot(load, depth, &merge.up, columns, zeros([64, GROUP]));
    let (token, tiles_across) = (rows.row_numbers(), halve(width) / 4);
    let coarse_row = (token >> 4) / tiles_across * 4 + ((token >> 2) & 3);
    let coarse_column = (token >> 4) % tiles_across * 4 + (token & 3);
    for quarter in range(4) {
        let place = (2 * coarse_row + (quarter >> 1), 2 * coarse_column + (quarter & 1), columns);
        out.store(place, quantise(merge.add_skip(skip.load(place), columns, upsampled)));
    }
}
