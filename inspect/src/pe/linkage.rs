//! What a PE file exports and imports.

use super::image::Image;
use crate::budget::Budget;
use crate::bytes::Cursor;
use crate::error::{Within, refuse};
use crate::{Error, Result};
use object::read::pe::{DelayLoadImportTable, ExportTable, ImportTable};
use object::{LittleEndian, pe};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Export {
    pub ordinal: u32,
    pub name: Option<String>,
    pub address: u32,
    /// The export of another library that it stands for.
    pub forward: Option<String>,
}

/// The imports from one library.
#[derive(Debug, Serialize)]
pub struct Library {
    pub library: String,
    /// Whether it is loaded at the first call.
    pub is_delayed: bool,
    pub symbols: Vec<Import>,
}

/// It has a name or an ordinal.
#[derive(Debug, Serialize)]
pub struct Import {
    pub name: Option<String>,
    pub ordinal: Option<u16>,
    /// The place that gets its address.
    pub slot: u32,
}

/// One row for each name, and one for each address that has none, by ordinal.
pub fn exports(image: &Image, budget: &mut Budget) -> Result<Vec<Export>> {
    let mut exports = Vec::new();
    let Some((start, bytes)) = image.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT) else {
        return Ok(exports);
    };
    image.at(start, bytes)?;
    // The directory's size tells forwarders from code, but need not cover the tables.
    let table = ExportTable::parse(image.from(start)?, start)?;
    let mut add = |index: usize, name: Option<u32>| {
        let Some(address) = table.addresses().get(index) else {
            refuse!("a name belongs to entry {index}, but there are {}", table.addresses().len())
        };
        let address = address.get(LittleEndian);
        let forward = Some(address).filter(|address| address.wrapping_sub(start) < bytes);
        let mut text = |at: Option<u32>| at.map(|at| budget.name_at(image.from(at)?)).transpose();
        let ordinal = table.ordinal_base().wrapping_add(index as u32);
        let export = Export { ordinal, name: text(name)?, address, forward: text(forward)? };
        budget.push(&mut exports, export)
    };
    let mut is_named = vec![false; 1 << 16];
    for (name, index) in table.name_iter() {
        add(index.into(), Some(name))?;
        is_named[usize::from(index)] = true;
    }
    for (index, address) in table.addresses().iter().enumerate() {
        if address.get(LittleEndian) != 0 && is_named.get(index) != Some(&true) {
            add(index, None)?;
        }
    }
    exports.sort_by_key(|export| export.ordinal);
    Ok(exports)
}

pub fn imports(image: &Image, budget: &mut Budget) -> Result<Vec<Library>> {
    let mut libraries = Vec::new();
    at_once(image, &mut libraries, budget).within("the imports")?;
    delayed(image, &mut libraries, budget).within("the delayed imports")?;
    Ok(libraries)
}

fn at_once(image: &Image, libraries: &mut Vec<Library>, budget: &mut Budget) -> Result<()> {
    let Some((start, bytes)) = image.directory(pe::IMAGE_DIRECTORY_ENTRY_IMPORT) else {
        return Ok(());
    };
    image.at(start, bytes)?;
    for descriptor in ImportTable::new(image.from(start)?, start, start).descriptors()? {
        let descriptor = descriptor?;
        let [name, names, slots] =
            [descriptor.name, descriptor.original_first_thunk, descriptor.first_thunk]
                .map(|address| address.get(LittleEndian));
        // Some linkers write one table, which the loader overwrites.
        let names = if names == 0 { slots } else { names };
        let library = library(image, [name, names, slots], 0, budget)?;
        budget.push(libraries, library)?;
    }
    Ok(())
}

fn delayed(image: &Image, libraries: &mut Vec<Library>, budget: &mut Budget) -> Result<()> {
    let Some((start, bytes)) = image.directory(pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT) else {
        return Ok(());
    };
    image.at(start, bytes)?;
    for descriptor in DelayLoadImportTable::new(image.from(start)?, start, start).descriptors()? {
        let descriptor = descriptor?;
        // The first form of this table held whole addresses.
        let is_relative = descriptor.attributes.get(LittleEndian) & 1 != 0 || image.is_64;
        let base = if is_relative { 0 } else { image.base as u32 };
        let addresses = [
            descriptor.dll_name_rva,
            descriptor.import_name_table_rva,
            descriptor.import_address_table_rva,
        ];
        let addresses = addresses.map(|address| address.get(LittleEndian).wrapping_sub(base));
        let library = Library { is_delayed: true, ..library(image, addresses, base, budget)? };
        budget.push(libraries, library)?;
    }
    Ok(())
}

/// Each address is looked up anew, since a library's names need not lie in one section.
fn library(
    image: &Image,
    [name, names, mut slot]: [u32; 3],
    base: u32,
    budget: &mut Budget,
) -> Result<Library> {
    let library = budget.name_at(image.from(name)?)?;
    let width = if image.is_64 { 8 } else { 4 };
    let mut symbols = Vec::new();
    let mut read = || {
        let mut cursor = Cursor::new(image.from(names)?);
        loop {
            let (name, ordinal) = match cursor.number(width) {
                None => refuse!("its list of symbols is cut short"),
                Some(0) => return Ok::<_, Error>(()),
                Some(entry) if entry >> (8 * width - 1) == 1 => (None, Some(entry as u16)),
                Some(entry) => {
                    let hint_and_name = image.from((entry as u32).wrapping_sub(base))?;
                    (Some(budget.name_at(hint_and_name.get(2..).unwrap_or_default())?), None)
                }
            };
            budget.push(&mut symbols, Import { name, ordinal, slot })?;
            slot = slot.wrapping_add(width as u32);
        }
    };
    read().within(format_args!("`{library}`"))?;
    Ok(Library { library, is_delayed: false, symbols })
}
