//! Checked access to a file's bytes.

use crate::Result;
use crate::error::refuse;

/// Little-endian fields from the front of some bytes. A method gives `None` at their end.
pub struct Cursor<'a> {
    bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Cursor { bytes, at: 0 }
    }

    pub fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        let taken = self.bytes[self.at..].get(..usize::try_from(count).ok()?)?;
        self.at += taken.len();
        Some(taken)
    }

    pub fn number(&mut self, bytes: u64) -> Option<u64> {
        Some(self.take(bytes)?.iter().rev().fold(0, |n, &byte| n << 8 | u64::from(byte)))
    }

    /// Bytes that follow their own count, which takes `count_bytes`.
    pub fn counted(&mut self, count_bytes: u64) -> Option<&'a [u8]> {
        self.number(count_bytes).and_then(|count| self.take(count))
    }
}

/// The part of `whole` that a header gives by its offset and size.
pub fn part(whole: &[u8], offset: u64, bytes: u64) -> Result<&[u8]> {
    let mut cursor = Cursor::new(whole);
    let Some(part) = cursor.take(offset).and_then(|_| cursor.take(bytes)) else {
        refuse!(
            "is cut short: it claims {bytes} bytes at offset {offset}, but the end is at {}",
            whole.len()
        )
    };
    Ok(part)
}

/// The bytes that are left for parts that must not overlap. Without this count, many headers could
/// have the same bytes read again and again.
pub struct Unclaimed(pub usize);

impl Unclaimed {
    pub fn claim<'a>(&mut self, part: &'a [u8]) -> Result<&'a [u8]> {
        let Some(left) = self.0.checked_sub(part.len()) else { refuse!("overlaps another part") };
        self.0 = left;
        Ok(part)
    }
}
