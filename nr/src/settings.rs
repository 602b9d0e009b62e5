//! What a session is made for, and what changes from frame to frame.

use crate::{Geometry, LONGEST_SIDE, Result, Rule, Size, invalid};
use tilekiln_runtime::Element;

/// How a pixel is stored: little-endian, with red in the lowest bits. Its number is the `format` of
/// `k_import` and `k_export`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PixelFormat {
    /// Four f16.
    Rgba16Float = 0,
    /// Four bytes, each a fraction of 255.
    Rgba8Unorm = 1,
    /// The same, but with the tone map the colours pass through the sRGB curve to give light.
    Rgba8Srgb = 2,
    /// Three fractions of 1023, and two bits of alpha.
    Rgb10A2Unorm = 3,
    /// Unsigned floats of 11, 11 and 10 bits.
    Rg11B10Float = 4,
    /// Four f32.
    Rgba32Float = 5,
    /// Three mantissas of 9 bits that share an exponent.
    Rgb9E5Float = 6,
}

impl PixelFormat {
    /// The size of one pixel.
    pub fn bytes(self) -> u32 {
        match self {
            PixelFormat::Rgba16Float => 8,
            PixelFormat::Rgba32Float => 16,
            _ => 4,
        }
    }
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

/// What is fixed for a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The size of each picture.
    pub size: Size,
    /// How it is padded.
    pub rule: Rule,
    /// The padded size, in place of the rule's. Its sides are multiples of 16.
    pub field: Option<Size>,
    /// The format of [`Session::input`](crate::Session::input).
    pub input: PixelFormat,
    /// The format of [`Session::output`](crate::Session::output).
    pub output: PixelFormat,
    /// Whether colours are linear light of any brightness, which the network sees through a tone
    /// map. Its edit is then transferred onto the light. Otherwise they are sRGB code values from 0
    /// to 1.
    pub tone_maps: bool,
    /// Whether the output is the result less the input. It needs a format with a sign.
    pub subtracts: bool,
    /// The size of [`Session::motion`](crate::Session::motion). With none, there is no history.
    pub motion: Option<Size>,
    /// The alternative forms of kernels to use.
    pub forms: Forms,
    /// Whether two more launches store block 0's features and block 70's head, so that an
    /// [observer](crate::trace) sees them.
    pub keeps_ends: bool,
    /// Whether block 0 takes its features from an [observer](crate::trace), and does not make them.
    pub reads_features: bool,
}

impl Settings {
    /// Still pictures of 8-bit code values, padded by the vendor's rule.
    pub fn new(size: Size) -> Settings {
        Settings {
            size,
            rule: Rule::default(),
            field: None,
            input: PixelFormat::Rgba8Unorm,
            output: PixelFormat::Rgba8Unorm,
            tone_maps: false,
            subtracts: false,
            motion: None,
            forms: Forms::default(),
            keeps_ends: false,
            reads_features: false,
        }
    }

    pub(crate) fn geometry(&self) -> Result<Geometry> {
        let geometry = Geometry::new(self.size, self.rule, self.field)?;
        let fits = |side| (1..=LONGEST_SIDE).contains(&side);
        if let Some(motion) = self.motion.filter(|size| !(fits(size.width) && fits(size.height))) {
            return Err(invalid(format_args!(
                "the motion vectors are {motion}; each side must be from 1 to {LONGEST_SIDE}"
            )));
        }
        Ok(geometry)
    }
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
    /// Features 10 to 15, in f16.
    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let Controls { style, tone, structure, skin, auto_mask } = self;
        let skin = if skin < 0.0 { structure } else { skin };
        let [a, b, c] = if auto_mask { [1.0, skin, structure] } else { [structure, -1.0, -1.0] };
        let lanes = [style / 128.0, tone, a, b, c, 0.0];
        let half = |lane| (Element::F16.encode(lane) as u16).to_le_bytes();
        lanes.into_iter().flat_map(half).collect()
    }
}

/// What may change with each frame, besides the pixels and the motion vectors.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Frame {
    /// The style and the strengths.
    pub controls: Controls,
    /// The seed of the noise. Give each frame of a sequence a new one.
    pub seed: u32,
    /// What the tone map multiplies light by.
    pub exposure: f32,
    /// What turns a motion vector's x and y into pixels of the picture.
    pub motion_scale: [f32; 2],
}

impl Default for Frame {
    fn default() -> Self {
        Frame { controls: Controls::default(), seed: 0, exposure: 1.0, motion_scale: [1.0; 2] }
    }
}

impl Frame {
    /// Refuses numbers that would fill the result with NaN.
    pub fn check(&self) -> Result<()> {
        let Controls { style, tone, structure, skin, .. } = self.controls;
        let named = [("style", style), ("tone", tone), ("structure", structure), ("skin", skin)];
        let is_half = |value: f64| value.abs() <= 65504.0;
        if let Some((name, value)) = named.into_iter().find(|pair| !is_half(pair.1)) {
            return Err(invalid(format_args!("`{name}` is {value}; it must be a number near 1")));
        }
        let Frame { exposure, motion_scale, .. } = self;
        if !(exposure.is_normal() && *exposure > 0.0) {
            return Err(invalid(format_args!("the exposure is {exposure}; it must be positive")));
        }
        if !motion_scale.iter().all(|scale| scale.is_finite()) {
            return Err(invalid(format_args!("the motion's scale {motion_scale:?} is not finite")));
        }
        Ok(())
    }
}
