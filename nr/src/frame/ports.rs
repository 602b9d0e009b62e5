//! The buffers of a frame that hold one thing for good, and their names in an export.

use crate::{PixelFormat, Pixels, Result, Settings, Size, invalid};
use tilekiln_runtime::{Buffer, Element, GraphBuilder, Port};

/// Shapes are row-major.
#[derive(Debug)]
pub(crate) struct Ports {
    pub input: Buffer,
    pub output: Buffer,
    pub motion: Buffer,
    /// `k_import` writes it: f32 `[field height, field width, 3]`, sRGB code values, with the
    /// frame mirrored into the padding. Blocks 0 and 70 round them to f16.
    pub picture: Buffer,
    /// `k_reproject` writes it: f32 `[frame height, frame width, 4]`, the previous result where
    /// each pixel was. The fourth channel is 1 where there is history and 0 elsewhere; there the
    /// other three are ignored. Block 0 does the mirroring. A still picture has none.
    pub history: Option<Buffer>,
    /// Block 70 writes it: f16 `[frame height, frame width, 4]`, RGB and an alpha of 1. `k_export`
    /// reads it, and so does the next frame's `k_reproject`.
    pub result: Buffer,
    pub controls: Buffer,
    pub seed: Buffer,
    pub exposure: Buffer,
    pub motion_scale: Buffer,
    pub has_previous: Buffer,
    /// It has no bytes, and stands for every tensor that a launch does not use.
    pub nothing: Buffer,
}

impl Ports {
    pub fn new(
        graph: &mut GraphBuilder,
        settings: &Settings,
        field: Size,
        given: Pixels,
    ) -> Result<Ports> {
        let bytes = |size: Size, each: u32| size.area() as usize * each as usize;
        let mut or_new = |name: &str, given: Option<Buffer>, needed: usize| match given {
            None => graph.persistent(needed),
            Some(buffer) if buffer.size_bytes() >= needed => Ok(buffer),
            Some(buffer) => Err(invalid(format_args!(
                "the {name} takes {needed} bytes, but its buffer has {}",
                buffer.size_bytes()
            ))),
        };
        let Settings { size, input, output, motion, .. } = *settings;
        let ports = Ports {
            input: or_new("input", given.input, bytes(size, input.bytes()))?,
            output: or_new("output", given.output, bytes(size, output.bytes()))?,
            motion: or_new("motion", given.motion, motion.map_or(0, |size| bytes(size, 8)))?,
            picture: graph.persistent(bytes(field, 12))?,
            history: motion.map(|_| graph.persistent(bytes(size, 16))).transpose()?,
            result: graph.persistent(bytes(size, 8))?,
            controls: graph.persistent(12)?,
            seed: graph.persistent(4)?,
            exposure: graph.persistent(4)?,
            motion_scale: graph.persistent(8)?,
            has_previous: graph.persistent(4)?,
            nothing: graph.persistent(0)?,
        };
        ports.name(graph, settings);
        Ok(ports)
    }

    /// The buffers of what changes from frame to frame, besides pixels and vectors.
    pub fn per_frame(&self) -> [&Buffer; 5] {
        [&self.controls, &self.seed, &self.exposure, &self.motion_scale, &self.has_previous]
    }

    fn name(&self, graph: &mut GraphBuilder, settings: &Settings) {
        let [controls, seed, exposure, motion_scale, has_previous] = self.per_frame();
        let mut inputs = vec![
            picture("input", &self.input, settings.size, settings.input),
            port("controls", "The style and the strengths", controls, Element::F16, &[6]),
            port("seed", "The seed of the noise; new for each frame", seed, Element::U32, &[1]),
            port("exposure", "What the tone map multiplies light by", exposure, Element::F32, &[1]),
        ];
        if let Some(Size { width, height }) = settings.motion {
            let vectors = "How far right and down each pixel was in the frame before";
            let previous = "0 for a first frame or after a cut, and otherwise 1";
            inputs.extend([
                port("motion", vectors, &self.motion, Element::F32, &[height, width, 2]),
                port("motion_scale", "Pixels for each unit", motion_scale, Element::F32, &[2]),
                port("has_previous", previous, has_previous, Element::U32, &[1]),
            ]);
        }
        inputs.into_iter().for_each(|port| graph.input(port));
        graph.output(picture("output", &self.output, settings.size, settings.output));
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
