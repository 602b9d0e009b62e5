//! OpenEXR, which holds linear light that is premultiplied by alpha.

mod dwa;
mod layer;

use super::{Picture, Profile, Samples, SizeCheck, size_of};
use anyhow::{Result, anyhow};
use exr::block::UncompressedBlock;
use exr::block::lines::LineRef;
use exr::block::reader::{ChunksReader, Reader};
use exr::error::Error;
use exr::meta::attribute::{Chromaticities, SampleType};
use exr::meta::header::Header;
use exr::prelude::{Image, ImageAttributes, LayerAttributes, SpecificChannels, Vec2};
use exr::prelude::{WritableImage, f16};
use layer::Layer;
use std::io::Cursor;
use tilekiln::nr::Size;

/// Attributes that name the colour space.
const COLOUR_SPACES: [&str; 2] = ["colorInteropID", "oiio:ColorSpace"];

/// What an EXR's result takes from it, besides the profile.
#[derive(Debug, PartialEq)]
pub struct Original {
    image: ImageAttributes,
    layer: LayerAttributes,
    /// The pixels as they were stored, if they have alpha.
    premultiplied: Vec<[f32; 4]>,
}

impl Original {
    /// The display window's size, and the place of its corner in the data window.
    pub fn display_window(&self) -> (Size, [i64; 2]) {
        let (window, data) = (self.image.display_window, self.layer.layer_position);
        let corner = [(window.position.0, data.0), (window.position.1, data.1)];
        (size_of(window.size.0, window.size.1), corner.map(|(a, b)| i64::from(a) - i64::from(b)))
    }
}

pub fn decode(file: &[u8], check: SizeCheck) -> Result<Picture> {
    let reader = exr::block::read(Cursor::new(file), false).map_err(explain)?;
    let layer = Layer::choose(reader.headers())?;
    let header = reader.headers()[layer.part].clone();
    let size = size_of(header.layer_size.0, header.layer_size.1);
    check(size)?;
    let mut pixels = read_pixels(reader, &header, &layer).map_err(explain)?;
    let premultiplied = if layer.alpha.is_some() { pixels.clone() } else { Vec::new() };
    for pixel in &mut pixels {
        *pixel = if layer.alpha.is_some() { straight(*pixel) } else { opaque(*pixel) };
    }
    let stated = header.shared_attributes.chromaticities;
    let primaries = stated.map(|it| [it.red, it.green, it.blue, it.white].map(|xy| [xy.0, xy.1]));
    let (image, attributes) = kept_attributes(header);
    Ok(Picture {
        size,
        samples: Samples::Floats(pixels.into_flattened()),
        has_alpha: layer.alpha.is_some(),
        is_light: true,
        profile: Profile { primaries, ..Profile::default() },
        exr: Some(Box::new(Original { image, layer: attributes, premultiplied })),
    })
}

fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::NotSupported(feature) => anyhow!(
            "this EXR has a feature that cannot be read ({feature}); save it as flat RGB with ZIP \
             compression"
        ),
        error => anyhow!(error).context("this EXR is damaged"),
    }
}

fn read_pixels(
    reader: Reader<Cursor<&[u8]>>,
    header: &Header,
    layer: &Layer,
) -> Result<Vec<[f32; 4]>, Error> {
    let (size, [red, green, blue]) = (header.layer_size, layer.colours.map(Some));
    // Zeroed memory is not touched until a pixel comes, so a header alone takes none.
    let (mut pixels, mut count) = (vec![[0.0; 4]; size.area()], 0);
    let mut chunks = reader.filter_chunks(false, |_, tile, block| {
        block.layer == layer.part && tile.is_largest_resolution_level()
    })?;
    while let Some(chunk) = chunks.next().transpose()? {
        // A chunk says itself where it belongs, and a damaged one may be wrong.
        if chunk.layer_index != layer.part {
            continue;
        }
        dwa::check_counters(header, &chunk)?;
        let block = UncompressedBlock::decompress_chunk(chunk, chunks.meta_data(), false)?;
        count += block.index.pixel_size.area();
        for line in block.lines(&header.channels) {
            let (at, place) = (line.location.position, line.location.channel);
            let channels = [red, green, blue, layer.alpha].into_iter().enumerate();
            for (channel, _) in channels.filter(|(_, source)| *source == Some(place)) {
                let samples = samples(&line, header.channels.list[place].sample_type)?;
                let row = pixels[at.1 * size.0..][at.0..size.0].iter_mut();
                row.zip(samples).for_each(|(pixel, sample)| pixel[channel] = sample);
            }
        }
    }
    if count == size.area() { Ok(pixels) } else { Err(Error::Invalid("pixels are missing".into())) }
}

fn samples(line: &LineRef, kind: SampleType) -> Result<Vec<f32>, Error> {
    match kind {
        SampleType::F16 => line.read_samples().map(|it| it.map(f16::to_f32)).collect(),
        SampleType::F32 => line.read_samples().collect(),
        SampleType::U32 => line.read_samples().map(|it| it.map(|n: u32| n as f32)).collect(),
    }
}

/// Those that say where the pixels are, and what their colours mean.
fn kept_attributes(header: Header) -> (ImageAttributes, LayerAttributes) {
    let (shared, own) = (header.shared_attributes, header.own_attributes);
    let mut image = ImageAttributes::new(shared.display_window);
    image.pixel_aspect = shared.pixel_aspect;
    let mut other = own.other;
    other.retain(|name, _| COLOUR_SPACES.iter().any(|known| name.eq(known)));
    let layer = LayerAttributes {
        layer_position: own.layer_position,
        screen_window_center: own.screen_window_center,
        screen_window_width: own.screen_window_width,
        white_luminance: own.white_luminance,
        adopted_neutral: own.adopted_neutral,
        other,
        ..LayerAttributes::default()
    };
    (image, layer)
}

fn opaque([r, g, b, _]: [f32; 4]) -> [f32; 4] {
    [r, g, b, 1.0]
}

/// A pixel with no coverage may still glow, and keeps its colour.
fn straight([r, g, b, alpha]: [f32; 4]) -> [f32; 4] {
    let coverage = if alpha > 0.0 { alpha } else { 1.0 };
    [r / coverage, g / coverage, b / coverage, alpha]
}

/// What has no coverage or no edit keeps the value that it was `stored` with, to the bit.
fn premultiply(pixel: &mut [f32; 4], stored: Option<[f32; 4]>) {
    let alpha = pixel[3];
    for (channel, sample) in pixel[..3].iter_mut().enumerate() {
        let is_kept = |stored: &[f32; 4]| alpha <= 0.0 || straight(*stored)[channel] == *sample;
        let kept = stored.filter(is_kept).map(|stored| stored[channel]).filter(|it| !it.is_nan());
        *sample = kept.unwrap_or(*sample * alpha);
    }
}

pub fn encode(picture: &Picture, rgba: &[f32]) -> Result<Vec<u8>> {
    let mut light = rgba.to_vec();
    if !picture.is_light {
        picture.profile.linearise(&mut light)?;
    }
    let (pixels, original) = (light.as_chunks_mut::<4>().0, picture.exr.as_deref());
    if picture.has_alpha {
        for (at, pixel) in pixels.iter_mut().enumerate() {
            premultiply(pixel, original.map(|original| original.premultiplied[at]));
        }
    }
    let size = (picture.size.width as usize, picture.size.height as usize);
    let (mut attributes, layer) = original.map_or_else(
        || (ImageAttributes::with_size(size), LayerAttributes::default()),
        |original| (original.image.clone(), original.layer.clone()),
    );
    attributes.chromaticities = picture.profile.without_curve()?.primaries.map(|primaries| {
        let [red, green, blue, white] = primaries.map(|[x, y]| Vec2(x, y));
        Chromaticities { red, green, blue, white }
    });
    let pixel = |at: Vec2<usize>| pixels[at.1 * size.0 + at.0];
    let mut file = Cursor::new(Vec::new());
    if picture.has_alpha {
        let channels = SpecificChannels::rgba(|at| <(f32, f32, f32, f32)>::from(pixel(at)));
        let mut image = Image::from_channels(size, channels);
        (image.attributes, image.layer_data.attributes) = (attributes, layer);
        image.write().to_buffered(&mut file)?;
    } else {
        let channels = SpecificChannels::rgb(|at| (pixel(at)[0], pixel(at)[1], pixel(at)[2]));
        let mut image = Image::from_channels(size, channels);
        (image.attributes, image.layer_data.attributes) = (attributes, layer);
        image.write().to_buffered(&mut file)?;
    }
    Ok(file.into_inner())
}
