//! A session's launches and buffers, named for a host that replays them.

use super::Session;
use crate::nr::{Frame, PixelFormat, Result, Settings, Size};
use tilekiln_runtime::export::{self, Port};
use tilekiln_runtime::{Buffer, Element};

impl Session {
    /// The frame of a session that was made for `settings` on an [`export::device`]. Its small
    /// inputs start as `frame` sets them.
    #[doc(hidden)]
    pub fn export(&mut self, settings: &Settings, frame: &Frame) -> Result<export::Frame> {
        self.write_frame(frame)?;
        let [controls, seed, exposure, motion_scale, has_previous] = self.frame_buffers();
        let mut inputs = vec![
            picture("input", &self.own.input, settings.size, settings.input),
            port("controls", "The style and the strengths", controls, Element::F16, &[6]),
            port("seed", "The seed of the noise; new for each frame", seed, Element::U32, &[1]),
            port("exposure", "What the tone map multiplies light by", exposure, Element::F32, &[1]),
        ];
        if let Some(Size { width, height }) = settings.motion {
            let vectors = "How far right and down each pixel was in the frame before";
            let previous = "0 for a first frame or after a cut, and otherwise 1";
            inputs.extend([
                port("motion", vectors, &self.own.motion, Element::F32, &[height, width, 2]),
                port("motion_scale", "Pixels for each unit", motion_scale, Element::F32, &[2]),
                port("has_previous", previous, has_previous, Element::U32, &[1]),
            ]);
        }
        let (size, field) = (settings.size, self.geometry().field);
        let range = if settings.tone_maps { "linear light" } else { "sRGB code values" };
        Ok(export::Frame {
            summary: format!("One NR frame of {size} (field {field}) in {range}"),
            launches: self.launches().to_vec(),
            inputs,
            outputs: vec![picture("output", &self.own.output, size, settings.output)],
            cleared: Vec::new(),
        })
    }
}

fn picture(name: &str, buffer: &Buffer, size: Size, format: PixelFormat) -> Port {
    let element = match format {
        PixelFormat::Rgba8Unorm | PixelFormat::Rgba8Srgb => Element::U8,
        PixelFormat::Rgba16Float => Element::F16,
        PixelFormat::Rgba32Float => Element::F32,
        _ => Element::U32,
    };
    let extents = [size.height, size.width, format.bytes() / element.bytes()];
    port(name, &format!("The picture, as {format:?}"), buffer, element, &extents)
}

fn port(name: &str, summary: &str, buffer: &Buffer, element: Element, extents: &[u32]) -> Port {
    let (name, summary, buffer) = (name.into(), summary.into(), buffer.clone());
    Port { name, summary, buffer, element, extents: extents.into(), storage: Default::default() }
}
