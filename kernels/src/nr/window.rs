//! Windows of 8×8 tokens, and attention inside one.

use super::formulas::*;
use super::linear::{dot, matrix};
use tilekiln_dsl::*;

/// Tokens in a window.
pub const TOKENS: i32 = 64;

/// A workgroup's window. Its tokens are numbered by 4×4 tile, and may lie outside the level.
#[derive(Clone, Copy)]
pub struct Window {
    /// The row and column of its first token.
    pub corner: [Tile<I32>; 2],
    /// The height and width of the level.
    pub extents: [Tile<I32>; 2],
    /// Each token's row.
    pub y: Tile<I32>,
    /// Each token's column.
    pub x: Tile<I32>,
}

impl Window {
    /// Adds the grid's first two axes: windows that start `shift` up and left of the level.
    pub fn of_grid(extents: [Tile<I32>; 2], shift: [Tile<I32>; 2]) -> Window {
        Window::covering(extents, extents, shift)
    }

    /// As `of_grid`, for a block that may pool. The next level is rounded up to multiples of 4, so
    /// where `pools` is 1 the windows also cover its padding.
    pub fn of_pooling_grid(
        extents: [Tile<I32>; 2],
        shift: [Tile<I32>; 2],
        pools: Tile<I32>,
    ) -> Window {
        let covered = extents.map(|extent| extent + pools * (2 * halve(extent) - extent));
        Window::covering(covered, extents, shift)
    }

    fn covering(covered: [Tile<I32>; 2], extents: [Tile<I32>; 2], shift: [Tile<I32>; 2]) -> Window {
        let [left, top] =
            [1, 0].map(|axis| grid(tiles(covered[axis] + shift[axis], 8)).start() - shift[axis]);
        let token = row_numbers(TOKENS);
        let y = top + (token >> 5) * 4 + ((token >> 2) & 3);
        let x = left + ((token >> 4) & 1) * 4 + (token & 3);
        Window { corner: [top, left], extents, y, x }
    }

    /// Whether the positions `y` and `x` lie in the level.
    pub fn holds(&self, y: Tile<I32>, x: Tile<I32>) -> Tile<Bool> {
        y.ge(0) & y.lt(self.extents[0]) & x.ge(0) & x.lt(self.extents[1])
    }

    /// The window's tokens, with zeros outside the level.
    #[track_caller]
    pub fn load<E: Element>(&self, from: &Tensor<E>, channels: impl Into<Index>) -> Tile<E> {
        from.load((self.y, self.x, channels))
    }

    /// Stores the tokens that lie in the tensor.
    #[track_caller]
    pub fn store<E: Element>(&self, to: &Tensor<E>, channels: impl Into<Index>, tile: Tile<E>) {
        to.store((self.y, self.x, channels), tile);
    }
}

/// The extent of the next level.
pub fn halve(extent: Tile<I32>) -> Tile<I32> {
    (extent + 7) / 8 * 4
}

/// The weights of window attention, up to its projection.
pub struct Attention {
    pub qkv: Weights<E4M3>,
    prior: Weights<F16>,
    scale: Weights<F16>,
}

impl Attention {
    pub fn declare(channels: i32) -> Attention {
        let heads = channels / HEAD;
        Attention {
            qkv: matrix("qkv", &[channels, 3 * channels], 1.0),
            prior: Weights::declare("prior", &[heads, TOKENS, TOKENS], -5.0..=3.0),
            scale: Weights::declare("scale", &[heads], 2.0..=8.0),
        }
    }

    /// The columns of `qkv` that belong to a head.
    pub fn columns(head: Tile<I32>) -> Span {
        span(head * (3 * HEAD), 3 * HEAD)
    }

    /// One head's output, where `part` 0 gives its queries, 1 its keys and 2 its values. A token outside
    /// the level has zeros there. It is not masked: its score is the prior alone.
    #[piece]
    pub fn attend(&self, head: Tile<I32>, part: impl Fn(i32) -> Tile<F16>) -> Tile<E4M3> {
        let (v, k) = (quantise_number(part(2)), quantise_small(unit(part(1))));
        let q = quantise_number(unit(part(0)) * self.scale.load(head));
        let e = exp_window(gemm(q, k.transpose(), self.prior.load((head, .., ..))));
        let p = quantise_small(e * reciprocal(sum64(e)));
        quantise_number(dot(p, v))
    }
}
