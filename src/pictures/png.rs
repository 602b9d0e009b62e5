//! PNG. Every colour type is read; RGB or RGBA is written, in 8 bits or 16. A picture is turned
//! upright as its EXIF data says.

use super::exif::Exif;
use super::{Picture, Profile, Samples, SizeCheck, to_rgba};
use anyhow::{Context, Result};
use png::{BitDepth, ColorType, Decoder, Encoder, Info, Transformations};
use png::{ScaledFloat, SourceChromaticities};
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
    // EXIF data may follow the pixels. They are whole, so damage from here on does not matter.
    reader.finish().ok();
    let (info, picture) = (reader.info(), Picture::new(size, samples, channels % 2 == 0));
    let exif = Exif::parse(info.exif_metadata.as_deref());
    Ok(exif.turn_upright(Picture { profile: profile(info), ..picture }))
}

fn profile(info: &Info) -> Profile {
    let cicp = info.coding_independent_code_points.map(|it| {
        let range = it.is_video_full_range_image.into();
        [it.color_primaries, it.transfer_function, it.matrix_coefficients, range]
    });
    let primaries = info.chrm_chunk.map(|it| {
        [it.red, it.green, it.blue, it.white].map(|(x, y)| [x.into_value(), y.into_value()])
    });
    let gamma = info.gama_chunk.map(ScaledFloat::into_value).filter(|gamma| *gamma > 0.0);
    let icc = Profile::from_icc(info.icc_profile.as_deref()).icc;
    Profile { cicp, icc, srgb_intent: info.srgb, gamma, primaries }
}

/// Sets every colour chunk but `cICP`, which the encoder does not write.
fn set_profile(info: &mut Info, profile: &Profile) -> Result<()> {
    // Readers ignore `cHRM` without `gAMA`, and it cannot hold the negative numbers of ACES.
    let lacks_curve = profile.gamma.is_none() && profile.cicp.is_none();
    let icc = if lacks_curve { profile.to_icc()? } else { profile.icc.clone() };
    info.srgb = profile.srgb_intent.filter(|_| icc.is_none());
    info.icc_profile = icc.map(Into::into);
    let scaled = |value: f32| ScaledFloat::from_scaled((value * 1e5).round() as u32);
    info.source_gamma = profile.gamma.map(scaled);
    info.source_chromaticities = profile.primaries.filter(|_| !lacks_curve).map(|primaries| {
        let [red, green, blue, white] = primaries.map(|[x, y]| (scaled(x), scaled(y)));
        SourceChromaticities { white, red, green, blue }
    });
    Ok(())
}

pub fn encode(picture: &Picture) -> Result<Vec<u8>> {
    let (depth, data): (_, Vec<u8>) = match &picture.samples {
        Samples::Bytes(bytes) => (BitDepth::Eight, picture.stored(bytes).collect()),
        Samples::Floats(floats) => {
            let curve = if picture.is_light { srgb_encode } else { |code| code };
            let pixel = |&[r, g, b, alpha]: &[f32; 4]| [curve(r), curve(g), curve(b), alpha];
            let codes: Vec<f32> = floats.as_chunks().0.iter().flat_map(pixel).collect();
            let sample = |code: f32| ((f64::from(code) * 65535.0 + 0.5) as u16).to_be_bytes();
            (BitDepth::Sixteen, picture.stored(&codes).flat_map(sample).collect())
        }
    };
    let mut file = Vec::new();
    let mut info = Info::with_size(picture.size.width, picture.size.height);
    set_profile(&mut info, &picture.profile)?;
    let mut encoder = Encoder::with_info(&mut file, info)?;
    encoder.set_color(if picture.has_alpha { ColorType::Rgba } else { ColorType::Rgb });
    encoder.set_depth(depth);
    let mut writer = encoder.write_header()?;
    if let Some(points) = picture.profile.cicp {
        writer.write_chunk(png::chunk::cICP, &points)?;
    }
    writer.write_image_data(&data)?;
    writer.finish()?;
    Ok(file)
}

pub fn srgb_encode(light: f32) -> f32 {
    if light <= 0.003_130_8 { 12.92 * light } else { 1.055 * light.powf(1.0 / 2.4) - 0.055 }
}
