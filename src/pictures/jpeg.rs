//! JPEG. A picture is turned upright as its EXIF data says.

use super::{Picture, Samples, SizeCheck, size_of, to_rgba};
use anyhow::{Context, Result, ensure};
use tilekiln::nr::Size;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

const DAMAGED: &str = "this JPEG is damaged, or of a kind that cannot be read";
const QUALITY: u8 = 95;

pub fn decode(file: &[u8], check: SizeCheck) -> Result<Picture> {
    // Unless it is strict, the decoder fills the rest of a file that is cut short with grey.
    let options = DecoderOptions::default().set_strict_mode(true);
    let options = options.set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().context(DAMAGED)?;
    let (width, height) = decoder.output_dimensions().context(DAMAGED)?;
    let orientation = decoder.exif().and_then(|exif| orientation(exif)).unwrap_or(1);
    let is_turned = orientation >= 5;
    let size = if is_turned { size_of(height, width) } else { size_of(width, height) };
    check(size)?;
    let bytes = decoder.decode().context(DAMAGED)?;
    let channels = bytes.len() / (width * height).max(1);
    ensure!([1, 3].contains(&channels), DAMAGED);

    let rgba = to_rgba(&bytes, channels, 255);
    let pixel = |x: usize, y: usize| {
        let (x, y) = if is_turned { (y, x) } else { (x, y) };
        let x = if matches!(orientation, 2 | 3 | 7 | 8) { width - 1 - x } else { x };
        let y = if matches!(orientation, 3 | 4 | 6 | 7) { height - 1 - y } else { y };
        rgba.as_chunks::<4>().0[y * width + x]
    };
    let row = |y| (0..size.width as usize).flat_map(move |x| pixel(x, y));
    let samples = Samples::Bytes((0..size.height as usize).flat_map(row).collect());
    Ok(Picture { size, samples, has_alpha: false, is_light: false })
}

fn orientation(exif: &[u8]) -> Option<u32> {
    // A fault in a maker's own fields does not hide the others.
    let read = exif::Reader::new().continue_on_error(true).read_raw(exif.to_vec());
    let exif = read.or_else(|error| error.distill_partial_result(drop)).ok()?;
    let value = exif.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0);
    value.filter(|value| (1..=8).contains(value))
}

pub fn encode(size: Size, rgba: &[u8]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let (width, height) = (size.width.try_into()?, size.height.try_into()?);
    let encoder = jpeg_encoder::Encoder::new(&mut file, QUALITY);
    encoder.encode(rgba, width, height, jpeg_encoder::ColorType::Rgba)?;
    Ok(file)
}
