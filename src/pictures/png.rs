//! PNG. Every colour type is read; RGB or RGBA is written, in 8 bits or 16.

use super::{Picture, Samples, SizeCheck, to_rgba, with_curve};
use anyhow::{Context, Result};
use png::{BitDepth, ColorType, Decoder, Encoder, Transformations};
use tilekiln::nr::Size;

const DAMAGED: &str = "this PNG is damaged";

pub fn decode(file: &[u8], check: SizeCheck) -> Result<Picture> {
    let mut decoder = Decoder::new(std::io::Cursor::new(file));
    decoder.set_transformations(Transformations::EXPAND);
    let header = decoder.read_header_info().context(DAMAGED)?;
    let size = Size::new(header.width, header.height);
    check(size)?;
    let mut reader = decoder.read_info().context(DAMAGED)?;
    let mut bytes = vec![0; reader.output_buffer_size().context(DAMAGED)?];
    let frame = reader.next_frame(&mut bytes).context(DAMAGED)?;
    anyhow::ensure!(Size::new(frame.width, frame.height) == size, DAMAGED);
    let channels = frame.color_type.samples();
    let samples = if frame.bit_depth == BitDepth::Sixteen {
        let fraction = |&bytes| f32::from(u16::from_be_bytes(bytes)) / 65535.0;
        let floats: Vec<f32> = bytes.as_chunks().0.iter().map(fraction).collect();
        Samples::Floats(to_rgba(&floats, channels, 1.0))
    } else {
        Samples::Bytes(to_rgba(&bytes, channels, 255))
    };
    Ok(Picture { size, samples, has_alpha: channels % 2 == 0, is_light: false })
}

pub fn encode(picture: &Picture) -> Result<Vec<u8>> {
    let (depth, data): (_, Vec<u8>) = match &picture.samples {
        Samples::Bytes(bytes) => (BitDepth::Eight, picture.stored(bytes).collect()),
        Samples::Floats(floats) => {
            let codes = with_curve(floats, if picture.is_light { srgb_encode } else { |x| x });
            let sample = |code: f32| ((f64::from(code) * 65535.0 + 0.5) as u16).to_be_bytes();
            (BitDepth::Sixteen, picture.stored(&codes).flat_map(sample).collect())
        }
    };
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, picture.size.width, picture.size.height);
    encoder.set_color(if picture.has_alpha { ColorType::Rgba } else { ColorType::Rgb });
    encoder.set_depth(depth);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&data)?;
    writer.finish()?;
    Ok(file)
}

fn srgb_encode(light: f32) -> f32 {
    if light <= 0.003_130_8 { 12.92 * light } else { 1.055 * light.powf(1.0 / 2.4) - 0.055 }
}
