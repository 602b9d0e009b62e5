//! Clang's offload bundles, as its "Clang Offload Bundler" page lays them out.

use crate::budget::Budget;
use crate::bytes::{Cursor, Unclaimed, part};
use crate::code_object::{self, CodeObject};
use crate::compressed::{self, Compression};
use crate::error::{Within, refuse};
use crate::{Result, spirv};
use serde::Serialize;

pub const MAGIC: &str = "__CLANG_OFFLOAD_BUNDLE__";

#[derive(Debug, Serialize)]
pub struct Bundle {
    /// From the start of the file.
    pub offset_bytes: u64,
    /// How many it has in the file.
    pub bytes: usize,
    pub compression: Option<Compression>,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    pub target: String,
    /// From the start of the bundle, once that is decompressed.
    pub offset_bytes: u64,
    pub bytes: usize,
    /// Absent for anything else, such as the host's empty entry, or bitcode.
    pub contents: Option<Code>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "format", rename_all = "snake_case")]
pub enum Code {
    CodeObject(CodeObject),
    Spirv(spirv::Module),
}

pub fn is_one(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC.as_bytes()) || bytes.starts_with(compressed::MAGIC)
}

/// Whether HIP keeps its bundles in a section of this name. A PE file keeps eight letters of it.
pub fn is_section(name: &str) -> bool {
    matches!(name, ".hip_fat" | ".hip_fatbin")
}

/// Adds the bundles in `bytes`, which lie at `offset` in the file. A linker leaves one for each
/// source file, with zeros between them.
pub fn read_all(
    bytes: &[u8],
    offset: u64,
    bundles: &mut Vec<Bundle>,
    budget: &mut Budget,
) -> Result<()> {
    let mut at = 0;
    while let Some(zeros) = bytes[at..].iter().position(|&byte| byte != 0) {
        at += zeros;
        let offset_bytes = offset + at as u64;
        let bundle = read(&bytes[at..], offset_bytes, budget)
            .within(format_args!("the bundle at offset {offset_bytes}"))?;
        at += bundle.bytes;
        budget.push(bundles, bundle)?;
    }
    Ok(())
}

fn read(rest: &[u8], offset_bytes: u64, budget: &mut Budget) -> Result<Bundle> {
    if !rest.starts_with(compressed::MAGIC) {
        let (entries, bytes) = entries(rest, budget)?;
        return Ok(Bundle { offset_bytes, bytes, compression: None, entries });
    }
    let (compression, plain, bytes) = compressed::read(rest, budget)?;
    let (entries, _) = entries(&plain, budget)?;
    Ok(Bundle { offset_bytes, bytes, compression: Some(compression), entries })
}

/// The entries of the bundle that `rest` starts with, and its length, which no field states.
fn entries(rest: &[u8], budget: &mut Budget) -> Result<(Vec<Entry>, usize)> {
    let mut cursor = Cursor::new(rest);
    if cursor.take(MAGIC.len() as u64) != Some(MAGIC.as_bytes()) {
        refuse!("is cut short or damaged: it does not start with {MAGIC}");
    }
    let Some(count) = cursor.number(8) else { refuse!("its header is cut short") };
    let (mut headers, mut end) = (Vec::new(), 0);
    for number in 0..count {
        let mut header = || Some((cursor.number(8)?, cursor.number(8)?, cursor.counted(8)?));
        let Some((offset, bytes, target)) = header() else {
            refuse!("the header of entry {number} is cut short; it claims {count} entries")
        };
        let data = part(rest, offset, bytes).within(format_args!("entry {number} of {count}"))?;
        end = end.max(offset as usize + data.len());
        budget.push(&mut headers, (target, offset, data))?;
    }
    end = end.max(cursor.at);
    let (mut entries, mut unclaimed) = (Vec::new(), Unclaimed(end - cursor.at));
    for (number, (target, offset, data)) in headers.into_iter().enumerate() {
        unclaimed.claim(data).within(format_args!("entry {number} of {count}"))?;
        let entry = entry(target, offset, data, budget)?;
        budget.push(&mut entries, entry)?;
    }
    Ok((entries, end))
}

pub fn entry(target: &[u8], offset_bytes: u64, data: &[u8], budget: &mut Budget) -> Result<Entry> {
    let target = budget.name(target)?;
    let place = format_args!("entry `{target}`");
    let contents = if code_object::is_one(data) {
        let mut object = code_object::read(data, budget).within(place)?;
        object.processor = object.processor.or_else(|| code_object::processor(&target));
        Some(Code::CodeObject(object))
    } else if spirv::is_one(data) {
        Some(Code::Spirv(spirv::read(data, budget).within(place)?))
    } else {
        None
    };
    Ok(Entry { target, offset_bytes, bytes: data.len(), contents })
}
