//! The bytes that `inspect` is asked about.

use anyhow::{Context, Result, ensure};
use clap::Args;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use tilekiln_ir::input;

const LARGEST_BYTES: u64 = 4 << 30;

#[derive(Args)]
pub struct Part {
    /// Read only these bytes: START..END, START.. or START+LENGTH, in decimal or 0x hex
    #[arg(long, value_parser = range)]
    range: Option<(u64, Option<u64>)>,
    /// Read only this section of a PE or ELF file
    #[arg(long, value_name = "NAME", conflicts_with = "range")]
    section: Option<String>,
}

impl Part {
    pub fn is_whole(&self) -> bool {
        self.range.is_none() && self.section.is_none()
    }

    /// Its offset in the file, and its bytes.
    pub fn read(&self, path: &Path) -> Result<(u64, Vec<u8>)> {
        // To open a pipe would be to wait for it.
        let metadata = path.metadata().context("cannot be read")?;
        ensure!(metadata.is_file(), "is not a regular file");
        let length = metadata.len();
        let (start, end) = self.range.unwrap_or_default();
        let end = end.unwrap_or(length);
        ensure!(start.max(end) <= length, "has {length} bytes, and the range goes past them");
        let mut file = File::open(path).context("cannot be read")?;
        file.seek(SeekFrom::Start(start)).context("cannot be read")?;
        let mut bytes = input::read_rest(file.take(end - start), end - start, LARGEST_BYTES)
            .context("cannot be read whole; --range reads a part")?;
        let Some(name) = &self.section else { return Ok((start, bytes)) };
        let place = tilekiln_inspect::section(&bytes, name)?;
        bytes.truncate(place.end);
        bytes.drain(..place.start);
        Ok((place.start as u64, bytes))
    }
}

fn range(text: &str) -> Result<(u64, Option<u64>), &'static str> {
    let number = |text: &str| match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    };
    let parse = || {
        if let Some((start, length)) = text.split_once('+') {
            let start = number(start)?;
            return Some((start, Some(start.checked_add(number(length)?)?)));
        }
        let (start, end) = text.split_once("..")?;
        let start = if start.is_empty() { 0 } else { number(start)? };
        let end =
            if end.is_empty() { None } else { Some(number(end).filter(|&end| end >= start)?) };
        Some((start, end))
    };
    parse()
        .ok_or("write START..END, START.. or START+LENGTH, with START first, as in `0x400..0x800`")
}
