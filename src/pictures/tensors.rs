//! Pictures for `run`, as its inputs and outputs.

use super::{Kind, Picture, Samples};
use anyhow::{Result, ensure};
use std::path::Path;
use tilekiln::nr::{PixelFormat, Size};
use tilekiln_cli::data::picture::{Codecs, Pixels};

pub const CODECS: Codecs = Codecs { read, encode };

/// JPEG's own limit.
const LONGEST_SIDE: u32 = 65_535;
const MOST_PIXELS: u64 = 1 << 28;

fn check(size: Size) -> Result<()> {
    ensure!(
        size.width.max(size.height) <= LONGEST_SIDE && size.area() <= MOST_PIXELS,
        "it is {size}; the limit is {LONGEST_SIDE} to a side, and {MOST_PIXELS} pixels"
    );
    Ok(())
}

fn read(path: &Path) -> Result<Pixels> {
    let mut picture = Picture::read(path, &check)?;
    let rgba = match &mut picture.samples {
        Samples::Bytes(bytes) => std::mem::take(bytes)
            .as_chunks()
            .0
            .iter()
            .map(|it| it.map(|code| f32::from(code) / 255.0))
            .collect(),
        Samples::Floats(floats) => std::mem::take(floats).as_chunks().0.to_vec(),
    };
    let Picture { size: Size { width, height, .. }, has_alpha, .. } = picture;
    Ok(Pixels { width, height, rgba, has_alpha, rest: Some(Box::new(picture)) })
}

/// A PNG has 16 bits only if the picture that was read had more than 8.
fn encode(path: &Path, pixels: Pixels, like: Option<&Pixels>) -> Result<Vec<u8>> {
    let (kind, size) = (Kind::of(path)?, Size::new(pixels.width, pixels.height));
    check(size)?;
    let mut picture = Picture::new(size, Samples::Bytes(Vec::new()), pixels.has_alpha);
    if let Some(like) = like.and_then(|it| it.rest.as_ref()?.downcast_ref::<Picture>()) {
        (picture.profile, picture.is_light) = (like.profile.clone(), like.is_light);
        picture.samples = Samples::from_buffer(like.samples.format(), Vec::new());
    }
    let samples = pixels.rgba.into_flattened();
    picture.samples = if kind.format_for(&picture)? == PixelFormat::Rgba32Float {
        Samples::Floats(samples)
    } else {
        let curve = if picture.is_light { super::png::srgb_encode } else { |code| code };
        Samples::Bytes(samples.into_iter().map(|it| (curve(it) * 255.0 + 0.5) as u8).collect())
    };
    picture.encode(kind)
}
