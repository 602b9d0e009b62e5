//! The tables of PE, ELF and weights files.

use super::kernels;
use super::page::{Page, cell, counted, hex};
use crate::elf::{Host, Section};
use crate::pe::{Library, Pe};
use crate::weights::Listing;
use object::pe::{IMAGE_SCN_MEM_EXECUTE, IMAGE_SCN_MEM_READ, IMAGE_SCN_MEM_WRITE};
use std::fmt;

pub fn pe(page: &mut Page, pe: &Pe) -> fmt::Result {
    let Pe { class, machine, image_base, entry_point, .. } = pe;
    let kind = if pe.is_library { "library" } else { "program" };
    page.line(format_args!(
        "{class} {kind} for {machine}, image base {image_base:#x}, entry point {entry_point:#x}"
    ))?;
    let rows = pe.sections.iter().map(|s| {
        let flags =
            [(IMAGE_SCN_MEM_READ, 'r'), (IMAGE_SCN_MEM_WRITE, 'w'), (IMAGE_SCN_MEM_EXECUTE, 'x')];
        let access = flags.map(|(bit, flag)| if s.characteristics & bit == 0 { '-' } else { flag });
        let [loaded, stored] = [s.virtual_bytes, s.bytes].map(|bytes| bytes.to_string());
        [
            s.name.clone(),
            hex(s.address),
            loaded,
            hex(s.offset_bytes),
            stored,
            access.iter().collect(),
        ]
    });
    page.under(counted(rows.len(), "section"), |page| {
        page.table(["name", ">address", ">bytes", ">offset", ">in file", "access"], rows)
    })?;
    let rows = pe.exports.iter().map(|e| {
        [e.ordinal.to_string(), hex(e.address), cell(e.name.as_ref()), cell(e.forward.as_ref())]
    });
    page.under(counted(rows.len(), "export"), |page| {
        page.long_table([">ordinal", ">address", "name", "forwarded to"], rows)
    })?;
    imports(page, &pe.imports)?;
    let rows = pe.resources.iter().map(|r| {
        let [name, language] = [&r.name, &r.language].map(ToString::to_string);
        [r.type_name(), name, language, hex(r.offset_bytes), r.bytes.to_string()]
    });
    page.under(counted(rows.len(), "resource"), |page| {
        page.long_table(["type", "name", ">language", ">offset", ">bytes"], rows)
    })?;
    let full = usize::from(page.is_full) * usize::MAX;
    let rows = pe.relocations.iter().map(|r| [hex(r.address), r.kind.name()]);
    page.under(counted(rows.len(), "relocation"), |page| {
        page.table([">address", "type"], rows.take(full))
    })?;
    let rows = pe.exceptions.iter().map(|f| {
        let [unwind, handler] = [f.unwind, f.handler].map(|address| cell(address.map(hex)));
        [hex(f.start), hex(f.end), unwind, cell(f.prologue_bytes), handler]
    });
    page.under(counted(rows.len(), "function") + " in the exception table", |page| {
        page.table([">start", ">end", ">unwind", ">prologue", ">handler"], rows.take(full))
    })?;
    kernels::bundles(page, &pe.bundles)?;
    pe.weights.iter().try_for_each(|listing| {
        page.under(format_args!("resource {}", cell(listing.resource.as_ref())), |page| {
            weights(page, listing)
        })
    })
}

fn imports(page: &mut Page, libraries: &[Library]) -> fmt::Result {
    let symbols = libraries.iter().map(|library| library.symbols.len()).sum();
    let heading =
        format!("{} from {}", counted(symbols, "import"), counted(libraries.len(), "library"));
    let name = |library: &Library| {
        library.library.clone() + if library.is_delayed { " (delayed)" } else { "" }
    };
    page.under(heading, |page| {
        if !page.is_full {
            let rows = libraries.iter().map(|l| [name(l), l.symbols.len().to_string()]);
            return page.table(["library", ">imports"], rows);
        }
        libraries.iter().try_for_each(|library| {
            let rows = library.symbols.iter();
            let rows = rows.map(|s| [hex(s.slot), cell(s.ordinal), cell(s.name.as_ref())]);
            page.under(name(library), |page| page.table([">slot", ">ordinal", "name"], rows))
        })
    })
}

pub fn host(page: &mut Page, host: &Host) -> fmt::Result {
    let bundles = counted(host.bundles.len(), "offload bundle");
    page.line(format_args!("ELF file for machine {}, with {bundles}", host.machine))?;
    elf_sections(page, &host.sections)?;
    kernels::bundles(page, &host.bundles)
}

pub fn elf_sections(page: &mut Page, sections: &[Section]) -> fmt::Result {
    let row =
        |s: &Section| [s.name.clone(), hex(s.address), hex(s.offset_bytes), s.bytes.to_string()];
    page.under(counted(sections.len(), "section"), |page| {
        page.long_table(["name", ">address", ">offset", ">in file"], sections.iter().map(row))
    })
}

pub fn weights(page: &mut Page, listing: &Listing) -> fmt::Result {
    let (records, bytes) = (counted(listing.records.len(), "record"), &listing.accounting);
    page.line(format_args!("weights {} with {records}", listing.layout))?;
    let rows = [
        ("header", bytes.header_bytes),
        ("names and sizes", bytes.index_bytes),
        ("records", bytes.record_bytes),
        ("less their overlap", bytes.overlap_bytes),
        ("unused", bytes.unused_bytes),
        ("total", bytes.total_bytes),
    ];
    let rows = rows.iter().map(|(part, bytes)| [part.to_string(), bytes.to_string()]);
    page.under("accounting", |page| page.table(["part", ">bytes"], rows))?;
    let rows = listing.records.iter();
    let rows = rows.map(|r| [r.name.clone(), hex(r.offset_bytes), r.bytes.to_string()]);
    page.under(records, |page| page.long_table(["name", ">offset", ">bytes"], rows))
}
