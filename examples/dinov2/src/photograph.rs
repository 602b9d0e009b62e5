//! Reads a PNG or a JPEG as upright RGB. Alpha and colour profiles are ignored.

use anyhow::{Context, Result, bail, ensure};
use std::io::Cursor;
use std::path::Path;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

const MOST_PIXELS: usize = 1 << 28;

pub struct Photograph {
    /// The width and the height.
    pub size: [usize; 2],
    pub rgb: Vec<u8>,
}

/// A size, and 1 to 4 bytes for each pixel: grey or RGB, and perhaps alpha.
type Decoded = ([usize; 2], Vec<u8>);

impl Photograph {
    pub fn read(path: &Path) -> Result<Photograph> {
        let file = std::fs::read(path);
        let file =
            file.with_context(|| format!("cannot read the photograph {}", path.display()))?;
        Photograph::decode(&file).with_context(|| path.display().to_string())
    }

    fn decode(file: &[u8]) -> Result<Photograph> {
        let ([width, height], bytes) = match file {
            [0x89, b'P', b'N', b'G', ..] => png(file).context("cannot decode this PNG")?,
            [0xff, 0xd8, ..] => jpeg(file).context("cannot decode this JPEG")?,
            _ => bail!("this is neither a PNG nor a JPEG; convert it to one"),
        };
        let channels = bytes.len() / (width * height);
        let colours = if channels < 3 { [0, 0, 0] } else { [0, 1, 2] };
        let orientation = orientation(file).unwrap_or(1);
        let is_transposed = (5..=8).contains(&orientation);
        let flips = [[2, 3, 7, 8], [3, 4, 6, 7]].map(|those| those.contains(&orientation));
        let size = if is_transposed { [height, width] } else { [width, height] };
        let mut rgb = Vec::with_capacity(3 * width * height);
        for upright in (0..size[1]).flat_map(|y| (0..size[0]).map(move |x| [x, y])) {
            let along = |axis: usize, extent: usize| {
                let at = upright[axis ^ usize::from(is_transposed)];
                if flips[axis] { extent - 1 - at } else { at }
            };
            let pixel = along(1, height) * width + along(0, width);
            rgb.extend(colours.map(|colour| bytes[pixel * channels + colour]));
        }
        Ok(Photograph { size, rgb })
    }
}

/// Refuses a size before its pixels are allocated.
fn checked(width: usize, height: usize) -> Result<[usize; 2]> {
    ensure!(
        (1..=MOST_PIXELS).contains(&width.saturating_mul(height)),
        "it has {width}×{height} pixels, and 1 to {MOST_PIXELS} are allowed"
    );
    Ok([width, height])
}

fn png(file: &[u8]) -> Result<Decoded> {
    let mut decoder = png::Decoder::new(Cursor::new(file));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let (width, height) = decoder.read_header_info()?.size();
    checked(width as usize, height as usize)?;
    let mut reader = decoder.read_info()?;
    let mut bytes = vec![0; reader.output_buffer_size().context("it is too large")?];
    let frame = reader.next_frame(&mut bytes)?;
    bytes.truncate(frame.buffer_size());
    Ok((checked(frame.width as usize, frame.height as usize)?, bytes))
}

fn jpeg(file: &[u8]) -> Result<Decoded> {
    // Strictness makes an error of a file that is cut short.
    let strict = DecoderOptions::default().set_strict_mode(true);
    let any_size = strict.set_max_width(MOST_PIXELS).set_max_height(MOST_PIXELS);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), any_size);
    decoder.decode_headers()?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    Ok((checked(width, height)?, decoder.decode()?))
}

/// The orientation in the file's EXIF data, if that much of it can be read.
fn orientation(file: &[u8]) -> Option<u32> {
    let mut reader = exif::Reader::new();
    let fields = match reader.continue_on_error(true).read_from_container(&mut Cursor::new(file)) {
        Ok(fields) => fields,
        Err(partial) => partial.distill_partial_result(drop).ok()?,
    };
    fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// EXIF data whose one field is the orientation.
    fn exif(orientation: u8) -> Vec<u8> {
        [b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0", &[orientation][..], &[0; 6]].concat()
    }

    /// The letters `abc` above `def`, as each orientation shows them.
    #[test]
    fn every_orientation_of_a_png_is_turned_upright() {
        let shown = ["abc def", "cba fed", "fed cba", "def abc"];
        let turned = ["ad be cf", "da eb fc", "fc eb da", "cf be ad"];
        for (orientation, expected) in (1..).zip(shown.into_iter().chain(turned)) {
            let (mut file, mut info) = (Vec::new(), png::Info::with_size(3, 2));
            info.exif_metadata = Some(exif(orientation).into());
            let mut writer =
                png::Encoder::with_info(&mut file, info).unwrap().write_header().unwrap();
            writer.write_image_data(b"abcdef").unwrap();
            writer.finish().unwrap();
            let Photograph { size, rgb } = Photograph::decode(&file).unwrap();
            let letters = |row: &[u8]| row.iter().step_by(3).map(|&it| char::from(it)).collect();
            let rows: Vec<String> = rgb.chunks(3 * size[0]).map(letters).collect();
            assert_eq!(rows.join(" "), expected, "orientation {orientation}");
        }
    }

    #[test]
    fn a_jpeg_is_turned_upright_and_must_be_whole() {
        let (red, blue) = ([250, 0, 0], [0, 0, 250]);
        let stored = [red.repeat(32), blue.repeat(32)].concat().repeat(16);
        let mut file = Vec::new();
        let mut encoder = jpeg_encoder::Encoder::new(&mut file, 100);
        encoder.add_app_segment(1, [b"Exif\0\0", &exif(6)[..]].concat()).unwrap();
        encoder.encode(&stored, 64, 16, jpeg_encoder::ColorType::Rgb).unwrap();

        let Photograph { size, rgb } = Photograph::decode(&file).unwrap();
        assert_eq!(size, [16, 64]);
        let expected = [red.repeat(32 * 16), blue.repeat(32 * 16)].concat();
        assert!(rgb.iter().zip(expected).all(|(found, expected)| found.abs_diff(expected) < 4));
        assert!(Photograph::decode(&file[..file.len() - 40]).is_err());
    }
}
