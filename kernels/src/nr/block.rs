//! The Swin block of up to 256 channels: a feed-forward part, then window attention.
//!
//! Paths and heads are never put side by side. Each adds its share to the next product, in the
//! order of its channels.

use super::formulas::*;
use super::linear::{dot, gains, matrix};
use super::window::Attention;
use tilekiln_dsl::*;

/// Hidden channels in one step of a path.
const HIDDEN_STEP: i32 = 64;

/// A stack of two-layer paths.
pub struct Paths {
    w1: Weights<E4M3>,
    w2: Weights<E4M3>,
    hidden: i32,
}

impl Paths {
    pub fn declare(count: i32, [inputs, hidden, outputs]: [i32; 3]) -> Paths {
        allow_rough_halves();
        allow_half_sums();
        let w1 = matrix("w1", &[count, inputs, hidden], 1.0);
        Paths { w1, w2: matrix("w2", &[count, hidden, outputs], 0.375), hidden }
    }

    /// `seed + act(x × w1[path]) × w2[path]`.
    #[piece]
    pub fn apply(&self, path: Tile<I32>, x: Tile<E4M3>, seed: Tile<F16>) -> Tile<F16> {
        let mut sum = seed.to::<F32>();
        for channels in tiles(self.hidden, HIDDEN_STEP) {
            let hidden = quantise_number(act(dot(x, self.w1.load((path, .., channels)))));
            sum = gemm(hidden, self.w2.load((path, channels, ..)), sum);
        }
        sum.to()
    }
}

/// The weights of a block.
pub struct Block {
    channels: i32,
    paths: Paths,
    /// What joins the paths. A block of 32 channels has one path, and no need of it.
    w3: Option<Weights<E4M3>>,
    ffn_skip: Weights<F16>,
    attention: Attention,
    proj: Weights<E4M3>,
    attn_skip: Weights<F16>,
}

impl Block {
    pub fn declare(channels: i32) -> Block {
        Block {
            channels,
            paths: Paths::declare(channels / HEAD, [channels, 128, HEAD]),
            w3: (channels > HEAD).then(|| matrix("w3", &[channels, channels], 1.0)),
            ffn_skip: gains("ffn_skip", channels),
            attention: Attention::declare(channels),
            proj: matrix("proj", &[channels, channels], 0.4375),
            attn_skip: gains("attn_skip", channels),
        }
    }

    /// The block's result for one window, before it is quantised.
    pub fn apply(&self, xq: Tile<E4M3>) -> Tile<F16> {
        self.apply_to_halves(xq.to(), xq)
    }

    /// As `apply`, after an adapter or a merge: `xq` is `x` quantised.
    #[piece]
    pub fn apply_to_halves(&self, x: Tile<F16>, xq: Tile<E4M3>) -> Tile<F16> {
        let y = self.feed_forward(xq, self.residual(x, xq) * self.ffn_skip.load(..));
        let yq = quantise_number(y);
        let seed = self.residual(y, yq) * self.attn_skip.load(..);
        self.sum_over_heads(seed, &self.proj, |head| {
            let columns = |part| span(Attention::columns(head).start() + part * HEAD, HEAD);
            self.attention
                .attend(head, |part| dot(yq, self.attention.qkv.load((.., columns(part)))))
        })
    }

    /// Only blocks of 32 channels keep their residuals as halves.
    fn residual(&self, halves: Tile<F16>, quantised: Tile<E4M3>) -> Tile<F16> {
        if self.channels == HEAD { halves } else { quantised.to() }
    }

    fn feed_forward(&self, xq: Tile<E4M3>, seed: Tile<F16>) -> Tile<F16> {
        let Some(w3) = &self.w3 else { return self.paths.apply(scalar(0), xq, seed) };
        let nothing = zeros([xq.shape()[0], HEAD]);
        self.sum_over_heads(seed, w3, |path| quantise_number(self.paths.apply(path, xq, nothing)))
    }

    /// `seed + concat(part(0), part(1), …) × matrix`, with a part for every 32 channels.
    #[piece]
    fn sum_over_heads(
        &self,
        seed: Tile<F16>,
        matrix: &Weights<E4M3>,
        part: impl Fn(Tile<I32>) -> Tile<E4M3>,
    ) -> Tile<F16> {
        if self.channels == HEAD {
            return gemm(part(scalar(0)), matrix.load((.., ..)), seed);
        }
        let mut sum = seed.to::<F32>();
        for head in range(self.channels / HEAD) {
            sum = gemm(part(head), matrix.load((span(head * HEAD, HEAD), ..)), sum);
        }
        sum.to()
    }
}
