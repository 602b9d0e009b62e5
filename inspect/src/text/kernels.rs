//! The tables of kernels, and of the files that hold nothing else.

use super::files;
use super::page::{Page, cell, counted, hex};
use crate::bundle::{Bundle, Code, Entry};
use crate::code_object::CodeObject;
use crate::manifest::Manifest;
use crate::spirv::Module;
use crate::{Kernel, Resources};
use std::fmt;

/// A summary has room for a network's kernels, but not for a maths library's.
const SUMMARY_KERNELS: usize = 50;
const SUMMARY_BUNDLES: usize = 8;

/// The columns of [`figures`].
pub const FIGURES: [&str; 10] = [
    ">vgpr", ">agpr", ">sgpr", ">vspill", ">sspill", ">shared", ">scratch", ">kernarg", ">lanes",
    ">code",
];

pub fn figures(r: &Resources) -> [Option<u64>; 10] {
    let counts = [r.vgprs, r.agprs, r.sgprs, r.vgpr_spills, r.sgpr_spills];
    let sizes = [r.shared_bytes, r.scratch_bytes, r.kernarg_bytes, r.workgroup_lanes];
    joined(counts.into_iter().chain(sizes).map(|figure| figure.map(u64::from)), [r.code_bytes])
}

/// The cells of a row that comes in two parts.
pub fn joined<T: Default, const N: usize>(
    first: impl IntoIterator<Item = T>,
    second: impl IntoIterator<Item = T>,
) -> [T; N] {
    let mut cells = first.into_iter().chain(second);
    std::array::from_fn(|_| cells.next().unwrap_or_default())
}

pub fn bundles(page: &mut Page, bundles: &[Bundle]) -> fmt::Result {
    let shown = page.shown(bundles.len(), SUMMARY_BUNDLES);
    for Bundle { offset_bytes, bytes, compression, entries } in &bundles[..shown] {
        let packed = compression.as_ref();
        let packed = cell(packed.map(|c| format!(", {} of {}", c.method, c.decompressed_bytes)));
        let heading = format!("offload bundle at {offset_bytes:#x}, {bytes} bytes{packed}");
        page.under(heading, |page| entries.iter().try_for_each(|each| entry(page, each)))?;
    }
    page.rest(bundles.len() - shown)
}

fn entry(page: &mut Page, entry: &Entry) -> fmt::Result {
    let heading = format!("{} at {}, {} bytes", entry.target, hex(entry.offset_bytes), entry.bytes);
    page.under(heading, |page| match &entry.contents {
        Some(Code::CodeObject(object)) => code_object(page, object),
        Some(Code::Spirv(module)) => spirv(page, module),
        None => Ok(()),
    })
}

pub fn code_object(page: &mut Page, object: &CodeObject) -> fmt::Result {
    let target = object.target.as_deref().or(object.processor.as_deref());
    let target = cell(target.map(|target| format!(" for {target}")));
    page.line(format_args!("AMD code object of version {}{target}", object.code_object_version))?;
    if page.is_full {
        files::elf_sections(page, &object.sections)?;
    }
    kernels(page, object.kernels.iter().map(|kernel| (kernel, Default::default())))
}

pub fn spirv(page: &mut Page, module: &Module) -> fmt::Result {
    let Module { spirv_version, instructions, addressing_model, memory_model, .. } = module;
    page.line(format_args!("SPIR-V {spirv_version} module of {instructions} instructions"))?;
    page.line(format_args!("memory model: {addressing_model}, {memory_model}"))?;
    page.line(format_args!("capabilities: {}", module.capabilities.join(", ")))?;
    if !module.extensions.is_empty() {
        page.line(format_args!("extensions: {}", module.extensions.join(", ")))?;
    }
    kernels(page, module.kernels.iter().map(|e| (&e.kernel, [&e.execution_model, "", ""])))
}

pub fn manifest(page: &mut Page, manifest: &Manifest) -> fmt::Result {
    let binaries = &manifest.binaries;
    let count = counted(binaries.len(), "binary");
    page.line(format_args!("manifest with {count}"))?;
    kernels(page, binaries.iter().map(|b| (&b.kernel, ["", &b.target, &b.numerics])))?;
    let mut missing = binaries.iter().filter(|binary| binary.file_bytes.is_none());
    if let Some(first) = missing.next() {
        let files = counted(1 + missing.count(), "file");
        page.under(format_args!("{files} missing, such as {}", first.file), |_| Ok(()))?;
    }
    Ok(())
}

/// Each kernel comes with its execution model, its target and its mode, where they differ.
fn kernels<'a>(
    page: &mut Page,
    kernels: impl ExactSizeIterator<Item = (&'a Kernel, [&'a str; 3])> + Clone,
) -> fmt::Result {
    let (count, shown) = (kernels.len(), page.shown(kernels.len(), SUMMARY_KERNELS));
    let rows = kernels.clone().take(shown).map(|(kernel, labels)| {
        let labels = [kernel.name.as_str()].into_iter().chain(labels).map(str::to_owned);
        joined(labels, figures(&kernel.resources).map(cell))
    });
    page.under(counted(count, "kernel"), |page| {
        page.table::<14>(joined(["name", "model", "target", "numerics"], FIGURES), rows)?;
        page.rest(count - shown)
    })?;
    if page.is_full || count == 1 {
        kernels.into_iter().try_for_each(|(kernel, labels)| arguments(page, kernel, labels))?;
    }
    Ok(())
}

fn arguments(page: &mut Page, kernel: &Kernel, [_, target, numerics]: [&str; 3]) -> fmt::Result {
    let mut heading = format!("arguments of {}", kernel.demangled.as_ref().unwrap_or(&kernel.name));
    if !target.is_empty() {
        heading += &format!(" for {target}, {numerics}");
    }
    let rows = kernel.arguments.iter().map(|a| {
        let descriptor = cell(a.descriptor.map(|[set, binding]| format!("{set}.{binding}")));
        let texts = [&a.name, &a.type_name, &a.address_space].map(|text| cell(text.as_ref()));
        joined([cell(a.offset_bytes), cell(a.bytes), descriptor, a.kind.clone()], texts)
    });
    page.under(heading, |page| {
        if kernel.demangled.is_some() {
            page.line(format_args!("symbol {}", kernel.symbol))?;
        }
        page.table([">offset", ">bytes", "binding", "kind", "name", "type", "space"], rows)
    })
}
