//! The `WEIGHTS_HT` resource of a user's own library, which is read as data and never run.

use super::records::RECORDS;
use super::stored::{Cursor, Fault, Stored, check_count, check_size, cut_short, find, printable};
use object::LittleEndian;
use object::pe::{ImageDosHeader, ImageNtHeaders64, ImageResourceDirectoryEntry, RT_RCDATA};
use object::read::pe::{ImageNtHeaders, ResourceNameOrId};
use std::ops::Range;

pub(super) const MAGIC: &[u8] = b"MZ";
const RESOURCE: &str = "WEIGHTS_HT";

/// Finds the records in a file that starts with [`MAGIC`].
pub(super) fn read(bytes: Vec<u8>) -> Result<Stored, Fault> {
    let resource = resource(&bytes)
        .map_err(|error| format!("is not a whole 64-bit Windows library: {error}"))?
        .ok_or_else(|| {
            format!("has no resource {RESOURCE}; the weights are in nvngx_dlssnr.dll")
        })?;
    // A file that is cut short is read as far as it goes, so that the error can name a record.
    let mut cursor = Cursor::new(&bytes[..resource.end.min(bytes.len())]);
    cursor.take(resource.start as u64 + 8).ok_or_else(|| cut_short(&RECORDS[0].name))?;
    let mut entries = Vec::new();
    while cursor.at < resource.end && entries.len() <= RECORDS.len() {
        let expected = RECORDS.get(entries.len()).map_or("after the last", |record| &record.name);
        let name = cursor.number(8).and_then(|length| cursor.take(length));
        let name = name.ok_or_else(|| cut_short(expected))?;
        entries.push((name, contents(&mut cursor, &printable(name))?));
    }
    let mut starts = Vec::new();
    for record in RECORDS.iter() {
        let (_, place) = find(record, &entries, |entry| entry.0)?;
        check_size(record, place.len() as u64)?;
        starts.push(place.start);
    }
    check_count(entries.len() as u64)?;
    Ok(Stored { bytes, starts })
}

/// Steps over what follows a record's name, and says where the record itself is.
fn contents(cursor: &mut Cursor, name: &str) -> Result<Range<usize>, Fault> {
    let mut number = |bytes| cursor.number(bytes).ok_or_else(|| cut_short(name));
    let (outer, inner, size, _) = (number(8)?, number(8)?, number(8)?, number(4)?);
    if outer != inner || size.checked_add(40) != Some(outer) {
        return Err(format!("record `{name}` has sizes that disagree: {outer}, {inner}, {size}"));
    }
    let start = cursor.at;
    cursor.take(size).and(cursor.take(20)).ok_or_else(|| cut_short(name))?;
    Ok(start..start + size as usize)
}

/// Where the headers put the resource, which may be past the end of the file.
fn resource(file: &[u8]) -> object::Result<Option<Range<usize>>> {
    let mut offset = ImageDosHeader::parse(file)?.nt_headers_offset().into();
    let (headers, directories) = ImageNtHeaders64::parse(file, &mut offset)?;
    let sections = headers.sections(file, offset)?;
    let place = |address| sections.pe_file_range_at(address).map(|(start, _)| start as usize);
    let directory = directories.get(object::pe::IMAGE_DIRECTORY_ENTRY_RESOURCE);
    let Some(start) = directory.and_then(|entry| place(entry.address_range().0)) else {
        return Ok(None);
    };
    let tree = object::read::pe::ResourceDirectory::new(file.get(start..).unwrap_or_default());
    let is_data = |entry: &&ImageResourceDirectoryEntry| entry.name_or_id().id() == Some(RT_RCDATA);
    let is_weights = |entry: &&ImageResourceDirectoryEntry| match entry.name_or_id() {
        ResourceNameOrId::Name(name) => name.to_string_lossy(tree).is_ok_and(|n| n == RESOURCE),
        ResourceNameOrId::Id(_) => false,
    };
    // The tree's three levels are the type, the name and the language.
    let below = |entry: Option<&ImageResourceDirectoryEntry>| {
        entry.map(|entry| entry.data(tree)).transpose()
    };
    let names = below(tree.root()?.entries.iter().find(is_data))?.and_then(|data| data.table());
    let languages = below(names.and_then(|names| names.entries.iter().find(is_weights)))?;
    let leaf = below(languages.and_then(|data| data.table()?.entries.first()))?;
    Ok(leaf.and_then(|leaf| leaf.data()).and_then(|data| {
        let start = place(data.offset_to_data.get(LittleEndian))?;
        Some(start..start.saturating_add(data.size.get(LittleEndian) as usize))
    }))
}
