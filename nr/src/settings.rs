//! What a session is made for, and what changes from frame to frame.

use super::geometry::{Geometry, LONGEST_SIDE, Rule, Size};
use super::plan::{self, Controls, Forms, Plan};
use super::{Result, invalid};
use tilekiln_runtime::Numerics;

/// How a pixel is stored: little-endian, with red in the lowest bits. Its number is the `format` of
/// `k_import` and `k_export`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PixelFormat {
    /// Four halves.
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
    /// The format of [`Session::input`](super::Session::input).
    pub input: PixelFormat,
    /// The format of [`Session::output`](super::Session::output).
    pub output: PixelFormat,
    /// Whether colours are linear light of any brightness, which the network sees through a tone
    /// map. Its edit is then transferred onto the light. Otherwise they are sRGB code values from 0
    /// to 1.
    pub tone_maps: bool,
    /// Whether the output is the result less the input. It needs a format with a sign.
    pub subtracts: bool,
    /// The size of [`Session::motion`](super::Session::motion). With none, there is no history.
    pub motion: Option<Size>,
    /// The alternative forms of kernels to use.
    pub forms: Forms,
    /// See [`plan::Options`].
    #[doc(hidden)]
    pub keeps_ends: bool,
    /// See [`plan::Options`].
    #[doc(hidden)]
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

    pub(super) fn plan(&self, numerics: Numerics) -> Result<Plan> {
        let geometry = Geometry::new(self.size, self.rule, self.field)?;
        let fits = |side| (1..=LONGEST_SIDE).contains(&side);
        if let Some(motion) = self.motion.filter(|size| !(fits(size.width) && fits(size.height))) {
            return Err(invalid(format_args!(
                "the motion vectors are {motion}; each side must be from 1 to {LONGEST_SIDE}"
            )));
        }
        let options = plan::Options {
            forms: self.forms,
            has_history: self.motion.is_some(),
            slices_sums: numerics == Numerics::Vendor,
            reads_features: self.reads_features,
            keeps_ends: self.keeps_ends,
        };
        Ok(Plan::new(geometry, options))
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
