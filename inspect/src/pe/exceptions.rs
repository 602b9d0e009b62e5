//! A PE file's exception table, which gives the bounds of every function that has a frame. The
//! records are those of Microsoft's "x64 exception handling" and "ARM64 exception handling".

use super::image::Image;
use crate::Result;
use crate::budget::Budget;
use crate::error::{Within, refuse};
use object::pe;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Function {
    pub start: u32,
    pub end: u32,
    /// The address of its unwind record, unless the table's entry holds all of that.
    pub unwind: Option<u32>,
    /// On x86-64, the size of its prologue.
    pub prologue_bytes: Option<u8>,
    /// On x86-64, the address of its exception or termination handler.
    pub handler: Option<u32>,
}

pub fn read(image: &Image, budget: &mut Budget) -> Result<Vec<Function>> {
    let mut functions = Vec::new();
    let (start, bytes) = image.directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION).unwrap_or_default();
    let words = image.at(start, bytes)?.as_chunks().0;
    let (width, function): (_, fn(&Image, [u32; 3]) -> _) = match image.machine() {
        pe::IMAGE_FILE_MACHINE_AMD64 => (3, x64),
        pe::IMAGE_FILE_MACHINE_ARM64 => (2, |image, entry| arm(image, entry, 4)),
        pe::IMAGE_FILE_MACHINE_ARMNT => (2, |image, entry| arm(image, entry, 2)),
        _ => return Ok(functions),
    };
    if !(bytes as usize).is_multiple_of(4 * width) {
        refuse!("claims {bytes} bytes, but its entries have {} each", 4 * width);
    }
    for (number, entry) in words.chunks(width).enumerate() {
        let entry = [0, 1, 2].map(|i| entry.get(i).map_or(0, |&word| u32::from_le_bytes(word)));
        // An incremental link leaves room for more.
        if entry != [0; 3] {
            let function = function(image, entry).within(format_args!("entry {number}"))?;
            budget.push(&mut functions, function)?;
        }
    }
    Ok(functions)
}

fn x64(image: &Image, [start, end, unwind]: [u32; 3]) -> Result<Function> {
    let mut function =
        Function { start, end, unwind: Some(unwind), prologue_bytes: None, handler: None };
    // An odd address leads to another entry of the table.
    if unwind & 1 == 0 {
        let [version_and_flags, prologue_bytes, codes, _] = image.word(unwind)?.to_le_bytes();
        function.prologue_bytes = Some(prologue_bytes);
        if matches!(version_and_flags >> 3, 1..=3) {
            let after_codes = 4 + 2 * u32::from(codes).next_multiple_of(2);
            function.handler = Some(image.word(unwind.wrapping_add(after_codes))?);
        }
    }
    Ok(function)
}

fn arm(image: &Image, [start, packed, _]: [u32; 3], unit_bytes: u32) -> Result<Function> {
    let unwind = Some(packed).filter(|packed| packed & 3 == 0);
    let units = match unwind {
        Some(record) => image.word(record)? & 0x3ffff,
        None => packed >> 2 & 0x7ff,
    };
    // The lowest bit marks Thumb code.
    let start = start & !1;
    let end = start.wrapping_add(units * unit_bytes);
    Ok(Function { start, end, unwind, prologue_bytes: None, handler: None })
}
