//! A frame's picture and motion vectors.

use super::names::{Names, Pattern};
use super::options::Options;
use crate::pictures::{Kind, Picture, Samples, check_room};
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use tilekiln::nr::{Geometry, Settings, Size};
use tilekiln_cli::data::npy::Array;

/// Pairs of f32.
pub struct Motion {
    pub size: Size,
    pub bytes: Vec<u8>,
}

impl Motion {
    fn uniform(vector: [f32; 2]) -> Motion {
        Motion { size: Size::new(1, 1), bytes: vector.map(f32::to_le_bytes).concat() }
    }

    fn read(path: &Path) -> Result<Motion> {
        let (array, name) = (Array::read(path)?, path.display());
        let [height, width, 2] = array.shape[..] else {
            bail!("{name}: its shape is {:?}, but motion is [height, width, 2]", array.shape);
        };
        let numbers = array.numbers().with_context(|| name.to_string())?;
        let bytes = numbers.into_iter().flat_map(|n| (n as f32).to_le_bytes()).collect();
        Ok(Motion { size: Size::new(width.try_into()?, height.try_into()?), bytes })
    }
}

impl Options {
    pub fn picture(&self, names: &Names) -> Result<Picture> {
        self.as_asked(self.stored_picture(names)?, names)
    }

    fn stored_picture(&self, names: &Names) -> Result<Picture> {
        let check = |size| {
            let Settings { rule, field, .. } = self.shape.settings(size);
            Ok(Geometry::new(size, rule, field).map(drop)?)
        };
        Ok(match &names.input {
            Some(path) => Picture::read(path, &check)?,
            None => {
                let size = self.size.or(self.shape.field).unwrap_or(Size::new(256, 256));
                check(size).and_then(|()| check_room(size))?;
                Picture::test_card(size, names.number)
            }
        })
    }

    fn as_asked(&self, mut picture: Picture, names: &Names) -> Result<Picture> {
        if self.look.tone_map {
            picture.take_as_light().with_context(|| names.shown_input())?;
        }
        if let (Samples::Floats(samples), Some(path)) = (&picture.samples, &names.input)
            && let Some(sample) = samples.iter().find(|x| !(0.0..=1.0).contains(*x))
            && !picture.is_light
        {
            bail!(
                "{}: it holds {sample}, but code values are from 0 to 1; for linear light, add \
                 --tone-map",
                path.display()
            );
        }
        Ok(picture)
    }

    pub fn motion_path(&self, names: &Names) -> Option<PathBuf> {
        let path = self.history.motion.as_ref()?;
        Some(Pattern::of(path).map_or_else(|| path.clone(), |pattern| pattern.path(names.number)))
    }

    pub fn motion(&self, names: &Names) -> Result<Motion> {
        match self.motion_path(names) {
            Some(path) => Motion::read(&path),
            None if names.input.is_none() => Ok(Motion::uniform([-2.0, -1.0])),
            None => Ok(Motion::uniform([0.0, 0.0])),
        }
    }

    /// Reads every input once, so that a bad one is found before any work, and gives the settings
    /// that suit them all.
    pub fn settings(&self, frames: &[Names]) -> Result<Settings> {
        let last = frames.last().and_then(|names| names.output.as_deref()).unwrap_or(&self.output);
        let has_history = frames.len() > 1 && !self.history.no_history;
        let motion = has_history.then(|| self.motion(&frames[1])).transpose()?.map(|it| it.size);
        let mut all_are_exr = true;
        let mut suiting = |names: &Names| -> Result<Settings> {
            let picture = self.stored_picture(names)?;
            all_are_exr &= picture.is_light;
            let picture = self.as_asked(picture, names)?;
            let mut settings = self.shape.settings(picture.size);
            settings.input = picture.samples.format();
            let kind = Kind::of(names.output.as_deref().unwrap_or(last))?;
            settings.output = kind.format_for(&picture).with_context(|| names.shown_input())?;
            (settings.tone_maps, settings.motion) = (picture.is_light, motion);
            settings.keeps_ends = self.dump.is_some();
            settings.reads_features = self.replay.is_some();
            Ok(settings)
        };
        let settings = suiting(&frames[0])?;
        for names in &frames[1..] {
            let (number, own) = (names.number, suiting(names)?);
            let describe = |it: &Settings| format!("{} in {:?}", it.size, it.input);
            ensure!(
                own == settings,
                "frame {number} is {}, and the first is {}; a sequence has one size and one kind",
                describe(&own),
                describe(&settings)
            );
            if let Some(first) = motion {
                let size = self.motion(names)?.size;
                ensure!(size == first, "the motion of frame {number} is {size}, not {first}");
            }
        }
        self.refuse_unused_for_light(settings.tone_maps, all_are_exr)?;
        Ok(settings)
    }
}
