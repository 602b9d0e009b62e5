//! Pictures in files: PNG, JPEG, EXR and `.npy`.
//!
//! A file is known by its first bytes, and its size is checked before its pixels are allocated.

mod exif;
mod exr;
mod jpeg;
mod npy;
mod png;
mod profile;
mod tensors;
#[cfg(test)]
mod tests;

pub use tensors::CODECS;

use anyhow::{Context, Result, anyhow, bail, ensure};
use profile::Profile;
use std::fs::File;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use tilekiln::nr::{FIELD_PIXELS_LIMIT, LONGEST_SIDE, PixelFormat, Size};
use tilekiln_ir::input;

const LARGEST_FILE_BYTES: u64 = 2 << 30;
/// The most that a decoder holds at once: four f64, and two copies as f32.
const DECODING_BYTES_PER_PIXEL: u64 = 64;

/// Refuses a size that is not wanted.
pub type SizeCheck<'a> = &'a dyn Fn(Size) -> Result<()>;

/// RGBA pixels, row by row from the top. Colours are not premultiplied by alpha.
#[derive(Debug, PartialEq)]
pub struct Picture {
    pub size: Size,
    pub samples: Samples,
    /// Without it, alpha is opaque and is not written.
    pub has_alpha: bool,
    /// Whether colours are linear light, and not code values. Bytes are always code values.
    pub is_light: bool,
    profile: Profile,
    exr: Option<Box<exr::Original>>,
}

#[derive(Debug, PartialEq)]
pub enum Samples {
    Bytes(Vec<u8>),
    Floats(Vec<f32>),
}

impl Samples {
    pub fn format(&self) -> PixelFormat {
        match self {
            Samples::Bytes(_) => PixelFormat::Rgba8Srgb,
            Samples::Floats(_) => PixelFormat::Rgba32Float,
        }
    }

    pub fn from_buffer(format: PixelFormat, bytes: Vec<u8>) -> Samples {
        if format != PixelFormat::Rgba32Float {
            return Samples::Bytes(bytes);
        }
        Samples::Floats(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    pub fn to_buffer(&self) -> Vec<u8> {
        match self {
            Samples::Bytes(bytes) => bytes.clone(),
            Samples::Floats(floats) => floats.iter().flat_map(|x| x.to_le_bytes()).collect(),
        }
    }

    /// Pixels of `size`, each from the place in `picture` that `source` gives for its x and y.
    /// Outside the picture they are black and transparent.
    fn gather(picture: &Picture, size: Size, source: impl Fn(i64, i64) -> [i64; 2]) -> Samples {
        fn pick<T: Copy + Default>(rgba: &[T], at: impl Iterator<Item = Option<usize>>) -> Vec<T> {
            at.flat_map(|at| at.map_or([T::default(); 4], |at| rgba.as_chunks().0[at])).collect()
        }
        let [width, height] = [picture.size.width, picture.size.height].map(i64::from);
        let places = (0..size.height).flat_map(|y| (0..size.width).map(move |x| (x, y)));
        let places = places.map(|(x, y)| {
            let [x, y] = source(x.into(), y.into());
            ((0..width).contains(&x) && (0..height).contains(&y)).then(|| (y * width + x) as usize)
        });
        match &picture.samples {
            Samples::Bytes(bytes) => Samples::Bytes(pick(bytes, places)),
            Samples::Floats(floats) => Samples::Floats(pick(floats, places)),
        }
    }
}

/// A kind of file to write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Png,
    Jpeg,
    Exr,
    Npy,
}

impl Kind {
    pub fn of(path: &Path) -> Result<Kind> {
        Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Kind::Png,
            Some("jpg" | "jpeg") => Kind::Jpeg,
            Some("exr") => Kind::Exr,
            Some("npy") => Kind::Npy,
            _ => bail!("{}: an output's name ends in .png, .jpg, .exr or .npy", path.display()),
        })
    }

    /// The format in which to make the result of `input`. It refuses what this kind cannot hold.
    pub fn format_for(self, input: &Picture) -> Result<PixelFormat> {
        if let Some((size, _)) = input.display_window(self) {
            let fits = size.width.max(size.height) <= LONGEST_SIDE;
            ensure!(
                fits && size.area() < FIELD_PIXELS_LIMIT,
                "its display window of {size} is larger than any frame; write EXR"
            );
            check_room(size)?;
        }
        let profile = &input.profile;
        let carried = match self {
            Kind::Png if profile.cicp.is_some() || profile.gamma.is_some() => Ok(()),
            Kind::Png | Kind::Jpeg => profile.to_icc().map(drop),
            Kind::Exr => profile.without_curve().and_then(|_| profile.linearise(&mut [])),
            Kind::Npy => Ok(()),
        };
        carried.context("its colour profile would be lost; write the input's own format")?;
        Ok(match self {
            Kind::Jpeg if input.has_alpha => bail!("JPEG would lose the picture's alpha; use PNG"),
            Kind::Jpeg => PixelFormat::Rgba8Srgb,
            Kind::Png => input.samples.format(),
            Kind::Exr | Kind::Npy => PixelFormat::Rgba32Float,
        })
    }
}

impl Picture {
    /// Code values of sRGB.
    fn new(size: Size, samples: Samples, has_alpha: bool) -> Picture {
        let profile = Profile::default();
        Picture { size, samples, has_alpha, is_light: false, profile, exr: None }
    }

    pub fn read(path: &Path, check: SizeCheck) -> Result<Picture> {
        let read = || {
            let (mut file, mut start) = (File::open(path)?, Vec::new());
            file.by_ref().take(4).read_to_end(&mut start)?;
            decoder(&start)?;
            let least_bytes = file.metadata()?.len();
            let bytes = input::read_rest(start.chain(file), least_bytes, LARGEST_FILE_BYTES)?;
            Picture::decode(&bytes, check)
        };
        read().with_context(|| path.display().to_string())
    }

    fn decode(file: &[u8], check: SizeCheck) -> Result<Picture> {
        let decode = decoder(file)?;
        // Until it is decoded, a picture may turn out to lie on its side.
        let check_stored = |size: Size| {
            let turned = Size::new(size.height, size.width);
            check(size).or_else(|error| check(turned).map_err(|_| error))?;
            check_room(size)
        };
        // The decoders are other crates'. A fault in one must still be an error that names the file.
        let picture = catch_unwind(AssertUnwindSafe(|| decode(file, &check_stored)))
            .map_err(|_| anyhow!("its decoder gave up, so it is probably damaged"))??;
        check(picture.size)?;
        Ok(picture)
    }

    /// Takes floats as linear light, whatever curve the file states, and bytes as its sRGB codes.
    pub fn take_as_light(&mut self) -> Result<()> {
        if let Samples::Floats(_) = self.samples {
            self.profile = self.profile.without_curve()?;
        }
        self.is_light = true;
        Ok(())
    }

    /// PNG and JPEG have no windows, and so hold what a viewer shows of an EXR that has.
    fn display_window(&self, kind: Kind) -> Option<(Size, [i64; 2])> {
        let window = self.exr.as_ref()?.display_window();
        (matches!(kind, Kind::Png | Kind::Jpeg) && window != (self.size, [0, 0])).then_some(window)
    }

    /// The contents of a file. The samples are in the format that [`Kind::format_for`] gave.
    pub fn encode(&self, kind: Kind) -> Result<Vec<u8>> {
        if let Some((size, [left, top])) = self.display_window(kind) {
            let samples = Samples::gather(self, size, |x, y| [left + x, top + y]);
            let profile = self.profile.clone();
            return Picture { size, samples, profile, exr: None, ..*self }.encode(kind);
        }
        match (kind, &self.samples) {
            (Kind::Png, _) => png::encode(self),
            (Kind::Jpeg, Samples::Bytes(bytes)) => jpeg::encode(self, bytes),
            (Kind::Exr, Samples::Floats(floats)) => exr::encode(self, floats),
            (Kind::Npy, Samples::Floats(floats)) => Ok(npy::encode(self, floats)),
            _ => bail!("{kind:?} cannot hold {:?}", self.samples.format()),
        }
    }

    /// A card that moves right by 2 pixels and down by 1 in each frame.
    pub fn test_card(size: Size, frame: u32) -> Picture {
        let pixel = |x: u32, y: u32| {
            // The pattern repeats, so a long sequence may wrap around.
            let (x, y) = ((x + 1024).wrapping_sub(2 * frame), (y + 1024).wrapping_sub(frame));
            let (x, y) = (x % 4096, y % 4096);
            [5 * x + y, 3 * y + 96 * ((x / 8 + y / 8) % 2), (x * x + y * y) / 32, 255]
                .map(|n| n as u8)
        };
        let rows = (0..size.height).flat_map(|y| (0..size.width).flat_map(move |x| pixel(x, y)));
        Picture::new(size, Samples::Bytes(rows.collect()), false)
    }

    fn channels(&self) -> usize {
        3 + usize::from(self.has_alpha)
    }

    /// The channels that a file holds.
    fn stored<'a, T: Copy>(&self, rgba: &'a [T]) -> impl Iterator<Item = T> + use<'a, T> {
        let channels = self.channels();
        rgba.chunks(4).flat_map(move |pixel| pixel[..channels].iter().copied())
    }
}

/// The decoders abort when memory runs out, so it is asked for here first, and left unused.
pub fn check_room(size: Size) -> Result<()> {
    let pixels = u64::from(size.width) * u64::from(size.height);
    let room = input::room(pixels.saturating_mul(DECODING_BYTES_PER_PIXEL));
    room.map(drop).with_context(|| format!("a picture of {size}"))
}

type Decoder = fn(&[u8], SizeCheck) -> Result<Picture>;

fn decoder(start: &[u8]) -> Result<Decoder> {
    Ok(match start {
        [0x89, b'P', b'N', b'G', ..] => png::decode,
        [0xff, 0xd8, ..] => jpeg::decode,
        [0x76, 0x2f, 0x31, 0x01, ..] => exr::decode,
        [0x93, b'N', ..] => npy::decode,
        _ => bail!("this is not a PNG, JPEG, EXR or .npy file"),
    })
}

/// Pixels of grey, grey and alpha, RGB or RGBA, as RGBA.
fn to_rgba<T: Copy>(samples: &[T], channels: usize, opaque: T) -> Vec<T> {
    let pixel = |pixel: &[T]| match *pixel {
        [grey, alpha] => [grey, grey, grey, alpha],
        [r, g, b] => [r, g, b, opaque],
        [r, g, b, alpha] => [r, g, b, alpha],
        _ => [pixel[0], pixel[0], pixel[0], opaque],
    };
    samples.chunks(channels).flat_map(pixel).collect()
}

fn size_of(width: usize, height: usize) -> Size {
    let side = |side: usize| u32::try_from(side).unwrap_or(u32::MAX);
    Size::new(side(width), side(height))
}
