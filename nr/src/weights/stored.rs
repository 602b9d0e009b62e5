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
    read_within(path, LARGEST_FILE_BYTES)
}

pub(super) fn read_within(path: &Path, most_bytes: u64) -> Result<Vec<u8>, Fault> {
    let unreadable = |error| format!("cannot be read: {error}");
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("is not a regular file".into());
    }
    if metadata.len() > most_bytes {
        return Err(format!("has {} bytes, far more than these weights take", metadata.len()));
    }
    tilekiln_ir::input::read(path, most_bytes).map_err(unreadable)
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
    tilekiln_inspect::weights::cut_short(name).to_string()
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
