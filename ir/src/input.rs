//! Reads what comes from outside, within a stated size. `docs/limits.md` lists the limits.

use crate::{Diagnostic, Location};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// The most that a descriptor, a plan, a `tilekiln.toml` or a tuning file may have.
pub const LARGEST_TOML_BYTES: u64 = 1 << 20;

/// An empty vector with room for `bytes`, or an error where `Vec::with_capacity` would abort.
pub fn room(bytes: u64) -> io::Result<Vec<u8>> {
    let mut memory = Vec::new();
    memory.try_reserve_exact(usize::try_from(bytes).unwrap_or(usize::MAX)).map_err(|_| {
        io::Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {bytes} bytes"))
    })?;
    Ok(memory)
}

/// As `vec![byte; bytes]`, with an error where that would abort.
pub fn filled(byte: u8, bytes: usize) -> io::Result<Vec<u8>> {
    let mut memory = room(bytes as u64)?;
    memory.resize(bytes, byte);
    Ok(memory)
}

/// A whole file. One that is too large is refused unread, and a pipe or a device at the limit.
pub fn read(path: &Path, most_bytes: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    read_rest(file, if metadata.is_file() { metadata.len() } else { 0 }, most_bytes)
}

/// As [`read`], from a reader that is known to hold at least `least_bytes`.
pub fn read_rest(reader: impl Read, least_bytes: u64, most_bytes: u64) -> io::Result<Vec<u8>> {
    let check = |bytes: u64| match bytes <= most_bytes {
        true => Ok(()),
        false => {
            let message = format!("this file is too large; the limit is {most_bytes} bytes");
            Err(io::Error::new(ErrorKind::FileTooLarge, message))
        }
    };
    check(least_bytes)?;
    let mut bytes = room(least_bytes)?;
    reader.take(most_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
    check(bytes.len() as u64).map(|()| bytes)
}

/// The text of the file `name`, without the mark that some editors put first.
pub fn text<'a>(name: &str, bytes: &'a [u8]) -> Result<&'a str, Diagnostic> {
    let refusal = |found, line, column| {
        let error = Diagnostic::new(found).with_help("save the file as UTF-8");
        Err(error.at(&Location::new(name, line, column)))
    };
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 1..=255, ..] | [1..=255, 0, ..] = bytes {
        return refusal("this file is in UTF-16", 1, 1);
    }
    let Some(chunk) = bytes.utf8_chunks().next() else { return Ok("") };
    let valid = chunk.valid().trim_start_matches('\u{feff}');
    if chunk.invalid().is_empty() {
        return Ok(valid);
    }
    let line = valid.split('\n').count();
    let column = valid.chars().rev().take_while(|&c| c != '\n').count() + 1;
    refusal("this character is not UTF-8", line as u32, column as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_stops_one_byte_past_the_limit() {
        assert_eq!(read_rest(&[7; 4][..], 4, 4).unwrap(), [7; 4]);
        for least_bytes in [0, u64::MAX] {
            let error = read_rest(io::repeat(7), least_bytes, 4).unwrap_err();
            assert_eq!(error.to_string(), "this file is too large; the limit is 4 bytes");
        }
        assert_eq!(room(u64::MAX).unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
}
