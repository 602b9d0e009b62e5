//! The EXIF data of a JPEG or a PNG.

use super::{Picture, Samples};
use exif::{In, Reader, Tag, Value};
use tilekiln::nr::Size;

pub struct Exif(Option<exif::Exif>);

impl Exif {
    /// A fault in a maker's own fields does not hide the others.
    pub fn parse(data: Option<&[u8]>) -> Exif {
        Exif(data.and_then(|data| {
            // Some writers give a PNG the prefix of JPEG's segment.
            let data = data.strip_prefix(b"Exif\0\0").unwrap_or(data);
            let read = Reader::new().continue_on_error(true).read_raw(data.to_vec());
            read.or_else(|error| error.distill_partial_result(drop)).ok()
        }))
    }

    /// Cameras say so by naming DCF's option file, and embed no profile.
    pub fn is_adobe_rgb(&self) -> bool {
        let index = self.value(Tag::InteroperabilityIndex);
        matches!(index, Some(Value::Ascii(texts)) if texts == &[b"R03"])
    }

    pub fn turn_upright(&self, picture: Picture) -> Picture {
        let orientation = self.value(Tag::Orientation).and_then(|value| value.get_uint(0));
        let Some(orientation @ 2..=8) = orientation else { return picture };
        let (Size { width, height }, is_turned) = (picture.size, orientation >= 5);
        let size = if is_turned { Size::new(height, width) } else { picture.size };
        let samples = Samples::gather(&picture, size, |x, y| {
            let (x, y) = if is_turned { (y, x) } else { (x, y) };
            let x = if matches!(orientation, 2 | 3 | 7 | 8) { i64::from(width) - 1 - x } else { x };
            let y =
                if matches!(orientation, 3 | 4 | 6 | 7) { i64::from(height) - 1 - y } else { y };
            [x, y]
        });
        Picture { size, samples, ..picture }
    }

    fn value(&self, tag: Tag) -> Option<&Value> {
        Some(&self.0.as_ref()?.get_field(tag, In::PRIMARY)?.value)
    }
}
