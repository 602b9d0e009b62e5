//! One frame of the network as data: its launches, their arguments, and the buffers they share.
//!
//! A plan knows no device. It runs from block 0 to block 70, between the image kernels, which meet
//! it in five buffers of their own, the [`Ports`]. What changes from frame to frame is in those
//! buffers and never in a scalar, so launches are bound once. Only scalars and buffer sizes depend
//! on the frame's size, so a new size neither recompiles a kernel nor repacks a weight.

mod blocks;
mod buffers;

use super::geometry::{Geometry, Size};
use tilekiln_runtime::Element;

/// How many blocks the network has.
pub const BLOCKS: usize = 71;

/// A buffer's place in [`Plan::buffer_bytes`].
pub type BufferId = usize;

/// The launches and buffers of one frame.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The frame, the field and the levels.
    pub geometry: Geometry,
    /// The size of each buffer. One of no bytes stands for every tensor that a launch leaves out.
    pub buffer_bytes: Vec<u64>,
    /// The buffers that the host and the image kernels use.
    pub ports: Ports,
    /// The launches, in order.
    pub launches: Vec<Launch>,
    /// The blocks' inputs and outputs, in the order of the blocks.
    pub taps: Vec<Tap>,
}

/// Buffers that hold one thing for good. Shapes are row-major.
#[derive(Clone, Copy, Debug)]
pub struct Ports {
    /// `k_import` writes it: f32 `[field height, field width, 3]`, sRGB code values, with the
    /// frame mirrored into the padding. Blocks 0 and 70 round them to f16.
    pub picture: BufferId,
    /// `k_reproject` writes it: f32 `[frame height, frame width, 4]`, the previous result where
    /// each pixel was. The fourth channel is 1 where there is history and 0 elsewhere; there the
    /// other three are ignored. Zeros therefore mean a first frame or a reset. Block 0 does the
    /// mirroring. It has no bytes without [`Options::has_history`].
    pub history: BufferId,
    /// Block 70 writes it: f16 `[frame height, frame width, 4]`, RGB and an alpha of 1. `k_export`
    /// reads it, and so does the next frame's `k_reproject`.
    pub result: BufferId,
    /// The host writes [`Controls::to_bytes`] here.
    pub controls: BufferId,
    /// The host writes the seed of the frame's noise here, as a little-endian u32.
    pub seed: BufferId,
}

/// One launch.
///
/// Besides the network's own kernels there is `k_repack`, with the scalars `height`, `width` and
/// `to_tokens` (0 or 1) and the E4M3 tensors `source` and `destination`. One of the two is
/// `[height × width, 1024]`, row by row. The other is in 4×4 tiles, row by row, of which those at
/// the edges may be partly padding: token `(y, x)` is in row
/// `16 × (y/4 × ceil(width/4) + x/4) + 4 × (y%4) + x%4`. Padding need not be written.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The kernel's name.
    pub kernel: &'static str,
    /// Its block, and how that block's tensors become the kernel's weights.
    pub weights: WeightSet,
    /// Every scalar of the kernel.
    pub scalars: Vec<(&'static str, u32)>,
    /// Every tensor of the kernel. Each lies at the start of its buffer.
    pub tensors: Vec<(&'static str, BufferId)>,
}

/// The weights of a launch. With the kernel's name, it is a key that no frame size changes.
///
/// Each weight in the kernel's signature is the block's tensor of the name that
/// [`WeightSet::tensor_name`] gives, followed by zeros up to the weight's size. A weight that the
/// block lacks is all zeros, and the launch does not use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WeightSet {
    /// The block's number.
    pub block: usize,
    /// Pairs of a kernel's weight and a block's tensor, where their names differ.
    pub renames: &'static [(&'static str, &'static str)],
}

impl WeightSet {
    /// The name of the block's tensor that fills the kernel's `weight`.
    pub fn tensor_name<'a>(&self, weight: &'a str) -> &'a str {
        self.renames.iter().find(|pair| pair.0 == weight).map_or(weight, |pair| pair.1)
    }
}

/// Where a block's input is just before the block runs, or its output just after.
#[derive(Clone, Copy, Debug)]
pub struct Tap {
    /// The block's number.
    pub block: usize,
    /// Which of its arrays this is.
    pub role: Role,
    /// Where it is, as `[height, width, channels]`.
    pub buffer: BufferId,
    /// E4M3 or f16.
    pub element: Element,
    /// Its width and height.
    pub size: Size,
    /// Its channels.
    pub channels: u32,
}

/// An array of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Its input, before any adapter or merge.
    In,
    /// The encoder's output that it merges.
    Skip,
    /// Its output.
    Out,
    /// Its output on the next level.
    Down,
}

/// Which blocks run in the alternative forms of their kernels. Results are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Forms {
    /// Blocks 0 and 70 use `k_pre_block_1h_32_fp8` and `k_post_block_1h_32_fp8`.
    pub ends: bool,
    /// Blocks 1–3 and 67–69 use `k_swin_1h_32_fp8`.
    pub one_head: bool,
    /// Blocks of 512 channels use `k_ffwd`, `k_ffwd_inpview`, `k_conv_res` and `k_qkv_attn`.
    pub wide: bool,
    /// Blocks 31–38 use `k_expand`, `k_conv_splitk`, `k_qkv` and `k_attention`.
    pub bottleneck: bool,
}

impl Forms {
    /// Every alternative form.
    pub const ALL: Forms = Forms { ends: true, one_head: true, wide: true, bottleneck: true };
}

/// What a plan depends on, besides its geometry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The alternative forms to use.
    pub forms: Forms,
    /// Whether [`Ports::history`] exists. A still picture needs none.
    pub has_history: bool,
    /// Whether four products cut K into the slices that NVIDIA's kernels use, and add the partial
    /// sums as halves. `vendor` numerics need this, and the others must not have it.
    pub slices_sums: bool,
    /// Whether block 0 reads its features from its [`Role::In`] tap and does not make them.
    pub reads_features: bool,
    /// Whether the features and the head are stored, so that they have taps.
    pub keeps_ends: bool,
}

/// The user's settings, which every pixel's features repeat.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Controls {
    /// A preset: 0, 1 or 2.
    pub style: f64,
    /// The strength of changes in tone.
    pub tone: f64,
    /// The strength of changes in structure.
    pub structure: f64,
    /// The strength on skin, which counts only with `auto_mask`. Negative means `structure`.
    pub skin: f64,
    /// Whether the network finds skin itself.
    pub auto_mask: bool,
}

impl Default for Controls {
    fn default() -> Self {
        Controls { style: 0.0, tone: 1.0, structure: 1.0, skin: -1.0, auto_mask: false }
    }
}

impl Controls {
    /// The contents of [`Ports::controls`]: features 10 to 15, as halves.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Vec<u8> {
        let Controls { style, tone, structure, skin, auto_mask } = *self;
        let skin = if skin < 0.0 { structure } else { skin };
        let [a, b, c] = if auto_mask { [1.0, skin, structure] } else { [structure, -1.0, -1.0] };
        let lanes = [style / 128.0, tone, a, b, c, 0.0];
        let half = |lane| (Element::F16.encode(lane) as u16).to_le_bytes();
        lanes.into_iter().flat_map(half).collect()
    }
}

impl Plan {
    /// Plans a frame.
    pub fn new(geometry: Geometry, options: Options) -> Plan {
        blocks::plan(geometry, options)
    }
}
