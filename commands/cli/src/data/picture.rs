//! A picture as a tensor: `[height, width, channels]`, after any axes of extent 1.
//!
//! A `u8` holds code values from 0 to 255, and a float from 0 to 1. No colour is converted.

use super::npy;
use super::source::Stored;
use crate::catalog::catalog;
use crate::files::has_extension;
use anyhow::{Context, Result, bail, ensure};
use std::any::Any;
use std::path::Path;
use tilekiln_ir::Element;
use tilekiln_runtime::plan::dtype;

pub const EXTENSIONS: [&str; 4] = ["png", "jpg", "jpeg", "exr"];

/// A program's readers and writers of pictures.
#[derive(Clone, Copy)]
pub struct Codecs {
    pub read: fn(&Path) -> Result<Pixels>,
    /// The contents of a file of this name, with the colour profile of a picture that was read.
    pub encode: fn(&Path, Pixels, Option<&Pixels>) -> Result<Vec<u8>>,
}

pub struct Pixels {
    pub width: u32,
    pub height: u32,
    /// Row by row, from 0 to 1.
    pub rgba: Vec<[f32; 4]>,
    pub has_alpha: bool,
    /// What else its reader knows of it.
    pub rest: Option<Box<dyn Any>>,
}

/// The tensor that a picture is to be.
#[derive(Clone, Copy)]
pub struct Form {
    pub element: Element,
    pub axes: usize,
    /// Its last extent, if that is known beforehand.
    pub channels: Option<u32>,
}

pub fn is_named(path: &Path) -> bool {
    EXTENSIONS.iter().any(|extension| has_extension(path, extension)) && !path.is_dir()
}

fn codecs() -> Result<Codecs> {
    catalog()
        .pictures
        .context("this program has no codecs for pictures; use .npy files, or `tilekiln`")
}

pub fn read(path: &Path) -> Result<Pixels> {
    (codecs()?.read)(path)
}

/// The height, width and channels of a tensor that can be a picture.
pub fn sides(element: Element, shape: &[u32]) -> Result<[u32; 3]> {
    codecs()?;
    match *shape {
        [ref outer @ .., height @ (1..), width @ (1..), channels @ (1 | 3 | 4)]
            if outer.iter().all(|&extent| extent == 1)
                && (element == Element::U8 || element.is_float()) =>
        {
            Ok([height, width, channels])
        }
        _ => bail!(
            "it is {element} {shape:?}, but a picture is u8 or floats, and [height, width, 1 or 3 or 4]"
        ),
    }
}

/// The contents of the file `path`, which shows a tensor.
pub fn encode(
    path: &Path,
    element: Element,
    shape: &[u32],
    bytes: &[u8],
    like: Option<&Pixels>,
) -> Result<Vec<u8>> {
    let [height, width, channels] = sides(element, shape)?;
    let white = if element == Element::U8 { 255.0 } else { 1.0 };
    let samples: Vec<f32> = npy::decode(element, bytes).map(|it| (it / white) as f32).collect();
    let rgba = samples.chunks(channels as usize).map(|pixel| match *pixel {
        [r, g, b, alpha] => [r, g, b, alpha],
        [r, g, b] => [r, g, b, 1.0],
        _ => [pixel[0], pixel[0], pixel[0], 1.0],
    });
    let pixels =
        Pixels { width, height, rgba: rgba.collect(), has_alpha: channels == 4, rest: None };
    (codecs()?.encode)(path, pixels, like)
}

impl Pixels {
    pub fn to_array(&self, Form { element, axes, channels }: Form) -> Result<Stored> {
        let channels = channels.unwrap_or(3);
        let mut shape = vec![1; axes.saturating_sub(3)];
        shape.extend([self.height, self.width, channels].into_iter().take(axes));
        sides(element, &shape)?;
        let is_grey = || self.rgba.iter().all(|[r, g, b, _]| r == g && g == b);
        ensure!(
            channels > 1 || is_grey(),
            "it has colours, but the tensor has one channel; make it grey"
        );
        if channels < 4 && self.rgba.iter().any(|pixel| pixel[3] != 1.0) {
            crate::terminal::print_warning(
                "the picture's alpha is left out, since the tensor has no channel for it",
            );
        }
        let size = element.bytes() as usize;
        let mut bytes = tilekiln_ir::input::filled(0, self.rgba.len() * channels as usize * size)?;
        let samples = self.rgba.iter().flat_map(|pixel| &pixel[..channels as usize]);
        for (place, &sample) in bytes.chunks_exact_mut(size).zip(samples) {
            let sample = f64::from(sample);
            element
                .write(place, if element == Element::U8 { sample * 255.0 + 0.5 } else { sample });
        }
        Ok(Stored::Typed {
            dtype: dtype(element).into(),
            shape: shape.into_iter().map(u64::from).collect(),
            bytes,
        })
    }
}
