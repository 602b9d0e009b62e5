//! A PE file's base relocations.

use super::image::Image;
use crate::Result;
use crate::budget::Budget;
use crate::bytes::Cursor;
use crate::error::refuse;
use object::pe::IMAGE_DIRECTORY_ENTRY_BASERELOC;
use serde::{Serialize, Serializer};

#[derive(Debug, Serialize)]
pub struct Relocation {
    pub address: u32,
    #[serde(rename = "type")]
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug)]
pub struct Kind(u16);

const PADDING: u16 = 0;
/// The one kind that takes two entries.
const HIGH_ADJUSTED: u16 = 4;

impl Kind {
    pub fn name(self) -> String {
        match self.0 {
            1 => "HIGH".into(),
            2 => "LOW".into(),
            3 => "HIGHLOW".into(),
            HIGH_ADJUSTED => "HIGHADJ".into(),
            10 => "DIR64".into(),
            // The others' meaning depends on the machine.
            other => other.to_string(),
        }
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.name())
    }
}

/// `object` has an iterator for these, but it refuses the empty blocks that some linkers write.
pub fn read(image: &Image, budget: &mut Budget) -> Result<Vec<Relocation>> {
    let mut relocations = Vec::new();
    let (start, bytes) = image.directory(IMAGE_DIRECTORY_ENTRY_BASERELOC).unwrap_or_default();
    let mut cursor = Cursor::new(image.at(start, bytes)?);
    while cursor.at < bytes as usize {
        let at = cursor.at;
        let mut block = || {
            let (page, bytes) = (cursor.number(4)?, cursor.number(4)?);
            Some((page as u32, cursor.take(bytes.checked_sub(8)?)?))
        };
        let Some((page, entries)) = block() else {
            refuse!("the block at byte {at} claims a size that does not fit the table's {bytes}")
        };
        let mut entries = entries.as_chunks().0.iter().map(|&entry| u16::from_le_bytes(entry));
        while let Some(entry) = entries.next() {
            let (kind, address) = (entry >> 12, page.wrapping_add((entry & 0xfff).into()));
            if kind != PADDING {
                budget.push(&mut relocations, Relocation { address, kind: Kind(kind) })?;
            }
            if kind == HIGH_ADJUSTED {
                entries.next();
            }
        }
    }
    Ok(relocations)
}
