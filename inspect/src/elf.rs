//! The sections of an ELF file, and the bundles in a host program or library.

use crate::budget::Budget;
use crate::bundle::{self, Bundle};
use crate::bytes::{Unclaimed, part};
use crate::error::{Within, refuse};
use crate::{Error, Result};
use object::LittleEndian;
use object::elf::{FileHeader64, SHT_NOBITS, SHT_NULL};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use serde::Serialize;

pub const MAGIC: &[u8] = b"\x7fELF";

pub type Header = FileHeader64<LittleEndian>;

/// An ELF file that is not a code object.
#[derive(Debug, Serialize)]
pub struct Host {
    pub machine: u16,
    pub sections: Vec<Section>,
    pub bundles: Vec<Bundle>,
}

#[derive(Debug, Serialize)]
pub struct Section {
    pub name: String,
    pub address: u64,
    pub offset_bytes: u64,
    /// How many it has in the file.
    pub bytes: u64,
}

impl Section {
    /// Its bytes in the file that [`sections`] found it in.
    pub fn data<'a>(&self, file: &'a [u8]) -> &'a [u8] {
        part(file, self.offset_bytes, self.bytes).unwrap_or_default()
    }
}

pub fn header(file: &[u8]) -> Result<&Header> {
    if file.get(4..6).is_some_and(|class_and_order| class_and_order != [2, 1]) {
        refuse!("is an ELF file, but not a 64-bit little-endian one");
    }
    Header::parse(file).within("the ELF header")
}

/// Every section. It is an error if one of them, or a segment, is not all there.
pub fn sections(file: &[u8], budget: &mut Budget) -> Result<Vec<Section>> {
    let header = header(file)?;
    let headers = header.section_headers(LittleEndian, file).within("the table of sections")?;
    let segments = header.program_headers(LittleEndian, file).within("the table of segments")?;
    for (number, segment) in segments.iter().enumerate() {
        let (offset, bytes) = segment.file_range(LittleEndian);
        if bytes > 0 {
            part(file, offset, bytes).within(format_args!("segment {number}"))?;
        }
    }
    let mut sections = Vec::new();
    if headers.is_empty() {
        return Ok(sections);
    }
    let names = headers.get(header.shstrndx(LittleEndian, file)? as usize);
    let names = names.ok_or_else(|| Error::new("the section that holds their names is missing"));
    let names = names.and_then(|names| Ok(names.data(LittleEndian, file)?));
    let names = names.within("the table of sections")?;
    for (number, section) in headers.iter().enumerate() {
        let name = names.get(section.sh_name(LittleEndian) as usize..).unwrap_or_default();
        let name = budget.name_at(name).within(format_args!("section {number}"))?;
        let is_empty = matches!(section.sh_type(LittleEndian), SHT_NULL | SHT_NOBITS);
        let bytes = if is_empty { 0 } else { section.sh_size(LittleEndian) };
        let (address, offset_bytes) =
            (section.sh_addr(LittleEndian), section.sh_offset(LittleEndian));
        if bytes > 0 {
            part(file, offset_bytes, bytes).within(format_args!("section `{name}`"))?;
        }
        budget.push(&mut sections, Section { name, address, offset_bytes, bytes })?;
    }
    Ok(sections)
}

pub fn read_host(file: &[u8], budget: &mut Budget) -> Result<Host> {
    let sections = sections(file, budget)?;
    let (mut bundles, mut entries, mut unclaimed) = (Vec::new(), Vec::new(), Unclaimed(file.len()));
    for section in &sections {
        let mut read = || {
            let (data, offset) = (section.data(file), section.offset_bytes);
            if bundle::is_section(&section.name) {
                bundle::read_all(unclaimed.claim(data)?, offset, &mut bundles, budget)?;
            } else if let Some(target) = section.name.strip_prefix(bundle::MAGIC) {
                let entry =
                    bundle::entry(target.as_bytes(), offset, unclaimed.claim(data)?, budget)?;
                budget.push(&mut entries, entry)?;
            }
            Ok::<_, Error>(())
        };
        read().within(format_args!("section `{}`", section.name))?;
    }
    // With an object file for the host, the bundler adds a section to it for each target.
    if !entries.is_empty() {
        bundles.push(Bundle { offset_bytes: 0, bytes: file.len(), compression: None, entries });
    }
    Ok(Host { machine: header(file)?.e_machine(LittleEndian), sections, bundles })
}
