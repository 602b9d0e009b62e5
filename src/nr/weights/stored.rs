//! What the three kinds of weights file share: records found by name, and checked reading.
//!
//! A number from a file is only ever compared with what the model or the file's length says. None
//! decides how much is allocated.

use super::records::{RECORDS, Record};
use std::path::Path;

/// A fault in a file, in words that follow its name.
pub(super) type Fault = String;

/// The model takes 148 MB, and the library that holds it little more.
const LARGEST_FILE_BYTES: u64 = 1 << 30;

/// Bytes that hold every record.
pub(super) struct Stored {
    pub bytes: Vec<u8>,
    /// Where each of [`RECORDS`] starts.
    pub starts: Vec<usize>,
}

/// The contents of a regular file of a plausible size.
pub(super) fn read_file(path: &Path) -> Result<Vec<u8>, Fault> {
    let unreadable = |error| format!("cannot be read: {error}");
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("is not a regular file".into());
    }
    if metadata.len() > LARGEST_FILE_BYTES {
        return Err(format!("has {} bytes, far more than these weights take", metadata.len()));
    }
    tilekiln_ir::input::read(path, LARGEST_FILE_BYTES).map_err(unreadable)
}

/// Little-endian fields from the front of some bytes. A method gives `None` at their end.
pub(super) struct Cursor<'a> {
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
}

/// A name from a file, made safe and short enough to print.
pub(super) fn printable(name: &[u8]) -> String {
    name[..name.len().min(64)].escape_ascii().to_string()
}

pub(super) fn check_size(record: &Record, bytes: u64) -> Result<(), Fault> {
    if bytes == record.bytes as u64 {
        return Ok(());
    }
    Err(format!(
        "record `{}` has {bytes} bytes, but in the 71-block model it has {}",
        record.name, record.bytes
    ))
}

pub(super) fn cut_short(name: &str) -> Fault {
    format!("record `{name}` is cut short; copy the file again")
}

/// The one entry of `entries` that has the record's name.
pub(super) fn find<'a, T>(
    record: &Record,
    entries: &'a [T],
    name: impl Fn(&T) -> &[u8],
) -> Result<&'a T, Fault> {
    let mut found = entries.iter().filter(|entry| name(entry) == record.name.as_bytes());
    match (found.next(), found.next()) {
        (Some(entry), None) => Ok(entry),
        (Some(_), Some(_)) => Err(format!("record `{}` is there twice", record.name)),
        (None, _) => Err(format!("record `{}` of the 71-block model is missing", record.name)),
    }
}

/// Refuses a file that has all of the model's records, and more.
pub(super) fn check_count(count: u64) -> Result<(), Fault> {
    if count == RECORDS.len() as u64 {
        return Ok(());
    }
    Err(format!("has {count} records, but the 71-block model has {}", RECORDS.len()))
}
