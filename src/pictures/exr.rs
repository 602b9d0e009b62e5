//! OpenEXR, which holds linear light. The first layer with R, G and B is read.

use super::{Picture, Samples, SizeCheck, size_of, with_curve};
use anyhow::{Context, Result};
use exr::prelude::{Image, MetaData, RgbaChannels, SpecificChannels, Vec2};
use exr::prelude::{ReadChannels, ReadLayers, WritableImage, read};
use std::io::Cursor;

type Rgba = (f32, f32, f32, f32);

const DAMAGED: &str = "this EXR is damaged, or has no plain layer of R, G and B";

pub fn decode(file: &[u8], check: SizeCheck) -> Result<Picture> {
    for header in MetaData::read_from_buffered(file, false).context(DAMAGED)?.headers {
        check(size_of(header.layer_size.0, header.layer_size.1))?;
    }
    // Zeroed memory is not touched until a pixel comes, so a header alone takes none.
    let create = |size: Vec2<usize>, _: &RgbaChannels| (size.0, vec![[0.0; 4]; size.area()]);
    let set = |(width, pixels): &mut (usize, Vec<[f32; 4]>), at: Vec2<usize>, pixel: Rgba| {
        pixels[at.1 * *width + at.0] = pixel.into();
    };
    let reader = read().no_deep_data().largest_resolution_level().rgba_channels(create, set);
    let image = reader.first_valid_layer().all_attributes().from_buffered(Cursor::new(file));
    let layer = image.context(DAMAGED)?.layer_data;
    Ok(Picture {
        size: size_of(layer.size.0, layer.size.1),
        has_alpha: layer.channel_data.channels.3.is_some(),
        samples: Samples::Floats(layer.channel_data.pixels.1.into_flattened()),
        is_light: true,
    })
}

pub fn encode(picture: &Picture, rgba: &[f32]) -> Result<Vec<u8>> {
    let light = with_curve(rgba, if picture.is_light { |x| x } else { srgb_decode });
    let size = (picture.size.width as usize, picture.size.height as usize);
    let pixel = |at: Vec2<usize>| light.as_chunks::<4>().0[at.1 * size.0 + at.0];
    let mut file = Cursor::new(Vec::new());
    if picture.has_alpha {
        let channels = SpecificChannels::rgba(|at| Rgba::from(pixel(at)));
        Image::from_channels(size, channels).write().to_buffered(&mut file)?;
    } else {
        let channels = SpecificChannels::rgb(|at| (pixel(at)[0], pixel(at)[1], pixel(at)[2]));
        Image::from_channels(size, channels).write().to_buffered(&mut file)?;
    }
    Ok(file.into_inner())
}

fn srgb_decode(code: f32) -> f32 {
    if code <= 0.04045 { code / 12.92 } else { ((code + 0.055) / 1.055).powf(2.4) }
}
