//! Arrays of `[height, width, channels]` as pictures.

use super::{Picture, Samples, SizeCheck, size_of, to_rgba};
use anyhow::{Result, bail};
use tilekiln_cli::data::npy::{self, Array};
use tilekiln_ir::Element;

pub fn decode(file: &[u8], check: SizeCheck) -> Result<Picture> {
    let array = Array::parse(file)?;
    let (height, width, channels) = match array.shape[..] {
        [height, width] => (height, width, 1),
        [height, width, channels @ 1..=4] => (height, width, channels as usize),
        ref shape => bail!("its shape is {shape:?}, but a picture is [height, width, 3 or 4]"),
    };
    let size = size_of(width as usize, height as usize);
    check(size)?;
    let white = match array.code.as_str() {
        "|u1" | "<f2" | "<f4" | "<f8" => 1.0,
        "<u2" => 65535.0,
        code => bail!("its type is {code}; use uint8, uint16, float16, float32 or float64"),
    };
    let numbers = array.numbers()?.into_iter();
    let samples = if array.code == "|u1" {
        Samples::Bytes(to_rgba(&Vec::from_iter(numbers.map(|n| n as u8)), channels, 255))
    } else {
        Samples::Floats(to_rgba(&Vec::from_iter(numbers.map(|n| n as f32 / white)), channels, 1.0))
    };
    Ok(Picture::new(size, samples, channels % 2 == 0))
}

/// Code values are the network's own halves. Light needs f32.
pub fn encode(picture: &Picture, rgba: &[f32]) -> Vec<u8> {
    let element = if picture.is_light { Element::F32 } else { Element::F16 };
    let bytes = |sample: f32| {
        element.encode(sample.into()).to_le_bytes().into_iter().take(element.bytes() as usize)
    };
    let shape = [picture.size.height, picture.size.width, picture.channels() as u32];
    npy::encode(element, &shape, &picture.stored(rgba).flat_map(bytes).collect::<Vec<_>>())
}
