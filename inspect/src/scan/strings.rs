//! Runs of printable ASCII characters, in one byte each or in the two of UTF-16.

use super::Window;
use serde::{Serialize, Serializer};
use std::fmt::{self, Write};

pub struct Strings<'a> {
    pub window: Window<'a>,
    pub shortest: usize,
}

#[derive(Serialize)]
pub struct Found<'a> {
    pub offset_bytes: u64,
    pub encoding: &'static str,
    pub text: Text<'a>,
}

/// The bytes of a run. The zeros of UTF-16 are left out when it is shown.
pub struct Text<'a>(&'a [u8]);

impl<'a> Strings<'a> {
    /// In the order of their offsets.
    pub fn iter(&self) -> impl Iterator<Item = Found<'a>> {
        let (mut narrow, mut wide) = (self.runs::<1>().peekable(), self.runs::<2>().peekable());
        let merged = std::iter::from_fn(move || {
            let next_wide = wide.peek().map_or(u64::MAX, |found| found.offset_bytes);
            narrow.next_if(|found| found.offset_bytes <= next_wide).or_else(|| wide.next())
        });
        merged.take(self.window.limit)
    }

    fn runs<const WIDTH: usize>(&self) -> impl Iterator<Item = Found<'a>> {
        let (Window { bytes, offset, .. }, shortest) = (self.window, self.shortest.max(1));
        let encoding = if WIDTH == 1 { "ascii" } else { "utf-16le" };
        let is_character = |unit: &&[u8; WIDTH]| {
            matches!(unit[0], b' '..=b'~') && (WIDTH == 1 || unit[WIDTH - 1] == 0)
        };
        let mut at = 0;
        std::iter::from_fn(move || {
            while at < bytes.len() {
                let start = at;
                let length = bytes[at..].as_chunks().0.iter().take_while(is_character).count();
                at += (length * WIDTH).max(1);
                if length >= shortest {
                    let (offset_bytes, text) = (offset + start as u64, Text(&bytes[start..at]));
                    return Some(Found { offset_bytes, encoding, text });
                }
            }
            None
        })
    }
}

impl Serialize for Strings<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match str::from_utf8(self.0) {
            Ok(text) if self.0.last() != Some(&0) => f.write_str(text),
            _ => self.0.iter().step_by(2).try_for_each(|&byte| f.write_char(byte.into())),
        }
    }
}

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
