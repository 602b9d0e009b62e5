//! JPEG. A picture is turned upright as its EXIF data says.

use super::exif::Exif;
use super::{Picture, Profile, Samples, SizeCheck, size_of, to_rgba};
use anyhow::{Context, Result, ensure};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

const DAMAGED: &str = "this JPEG is damaged, or of a kind that cannot be read";
const QUALITY: u8 = 95;

pub fn decode(file: &[u8], check: SizeCheck) -> Result<Picture> {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    // Some writers pad their segments, which a strict decoder refuses.
    let mut decoder =
        JpegDecoder::new_with_options(ZCursor::new(file), options.set_strict_mode(false));
    decoder.decode_headers().context(DAMAGED)?;
    let (width, height) = decoder.output_dimensions().context(DAMAGED)?;
    let size = size_of(width, height);
    check(size)?;
    // Unless it is strict, it fills what is damaged or missing with grey.
    decoder.set_options(options.set_strict_mode(true));
    let bytes = decoder.decode().context(DAMAGED)?;
    let channels = bytes.len() / (width * height).max(1);
    ensure!([1, 3].contains(&channels), DAMAGED);

    let exif = Exif::parse(decoder.exif().map(Vec::as_slice));
    let profile = match decoder.icc_profile() {
        None if exif.is_adobe_rgb() => Profile::adobe_rgb(),
        icc => Profile::from_icc(icc.as_deref()),
    };
    let samples = Samples::Bytes(to_rgba(&bytes, channels, 255));
    Ok(exif.turn_upright(Picture { profile, ..Picture::new(size, samples, false) }))
}

pub fn encode(picture: &Picture, rgba: &[u8]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let (width, height) = (picture.size.width.try_into()?, picture.size.height.try_into()?);
    let mut encoder = jpeg_encoder::Encoder::new(&mut file, QUALITY);
    if let Some(icc) = picture.profile.to_icc()? {
        encoder.add_icc_profile(&icc)?;
    }
    encoder.encode(rgba, width, height, jpeg_encoder::ColorType::Rgba)?;
    Ok(file)
}
