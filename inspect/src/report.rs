//! A whole file: which format it has, and the kernels in it wherever they lie.

use crate::budget::Budget;
use crate::bundle::{self, Bundle, Code};
use crate::code_object::{self, CodeObject};
use crate::error::refuse;
use crate::manifest::Manifest;
use crate::{Kernel, Result, elf, pe, spirv, weights};
use serde::Serialize;
use std::ops::Range;

/// What a file holds. It serialises as an object whose `format` says which fields it has.
#[derive(Debug, Serialize)]
pub struct Report(pub(crate) Contents);

#[derive(Debug, Serialize)]
#[serde(tag = "format", rename_all = "snake_case")]
pub(crate) enum Contents {
    Pe(pe::Pe),
    Elf(elf::Host),
    Bundles { bundles: Vec<Bundle> },
    CodeObject(CodeObject),
    Spirv(spirv::Module),
    Weights(weights::Listing),
    Manifest(Manifest),
}

/// A kernel, and what it was compiled for where the file says so.
pub(crate) struct Compiled<'a> {
    pub kernel: &'a Kernel,
    pub target: Option<&'a str>,
    pub numerics: Option<&'a str>,
    pub is_spirv: bool,
}

impl Report {
    /// Reads any format but a manifest, by its first bytes.
    pub fn read(file: &[u8]) -> Result<Report> {
        let budget = &mut Budget::default();
        Ok(Report(if bundle::is_one(file) {
            let mut bundles = Vec::new();
            bundle::read_all(file, 0, &mut bundles, budget)?;
            Contents::Bundles { bundles }
        } else if code_object::is_one(file) {
            Contents::CodeObject(code_object::read(file, budget)?)
        } else if file.starts_with(elf::MAGIC) {
            Contents::Elf(elf::read_host(file, budget)?)
        } else if spirv::is_one(file) {
            Contents::Spirv(spirv::read(file, budget)?)
        } else if weights::is_one(file) {
            Contents::Weights(weights::read(file, 0, budget)?)
        } else if file.starts_with(pe::MAGIC) {
            Contents::Pe(pe::read(file, budget)?)
        } else {
            refuse!(
                "is cut short, or is not a PE or ELF file, an offload bundle, a code object, a \
                 SPIR-V module, a manifest or a weights container; --strings, --entropy, \
                 --histogram, --find and --find-hex read any file, and PTX is plain text"
            )
        }))
    }

    /// Whether it is or holds a weights file.
    pub fn has_weights(&self) -> bool {
        match &self.0 {
            Contents::Pe(pe) => !pe.weights.is_empty(),
            contents => matches!(contents, Contents::Weights(_)),
        }
    }

    /// Every kernel, in the file's order.
    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.compiled().map(|compiled| compiled.kernel)
    }

    /// Keeps the kernels that have `part` in their name, their symbol or our spelling, and are
    /// for `target`. A SPIR-V module states no target, and its kernels pass for any.
    pub fn retain(&mut self, part: &str, target: Option<&str>) {
        let is_named = |kernel: &Kernel| {
            [&kernel.name, &kernel.symbol, &kernel.our_spelling()].iter().any(|n| n.contains(part))
        };
        let is_for = |stated: Option<&str>| target.is_none() || stated == target;
        let in_object = |object: &mut CodeObject| {
            let is_for = is_for(object.processor.as_deref());
            object.kernels.retain(|kernel| is_for && is_named(kernel));
        };
        let in_module = |module: &mut spirv::Module| module.kernels.retain(|e| is_named(&e.kernel));
        match &mut self.0 {
            Contents::Pe(pe::Pe { bundles, .. })
            | Contents::Elf(elf::Host { bundles, .. })
            | Contents::Bundles { bundles } => {
                for entry in bundles.iter_mut().flat_map(|bundle| &mut bundle.entries) {
                    match &mut entry.contents {
                        Some(Code::CodeObject(object)) => in_object(object),
                        Some(Code::Spirv(module)) => in_module(module),
                        None => {}
                    }
                }
            }
            Contents::CodeObject(object) => in_object(object),
            Contents::Spirv(module) => in_module(module),
            Contents::Manifest(manifest) => {
                manifest.binaries.retain(|b| is_for(Some(&b.target)) && is_named(&b.kernel));
            }
            Contents::Weights(_) => {}
        }
    }

    pub(crate) fn compiled(&self) -> Box<dyn Iterator<Item = Compiled<'_>> + '_> {
        type Found<'a> = Box<dyn Iterator<Item = Compiled<'a>> + 'a>;
        fn in_object(object: &CodeObject) -> Found<'_> {
            let target = object.processor.as_deref();
            let compiled =
                move |kernel| Compiled { kernel, target, numerics: None, is_spirv: false };
            Box::new(object.kernels.iter().map(compiled))
        }
        fn in_module(module: &spirv::Module) -> Found<'_> {
            let compiled =
                |kernel| Compiled { kernel, target: None, numerics: None, is_spirv: true };
            Box::new(module.kernels.iter().map(|entry| &entry.kernel).map(compiled))
        }
        match &self.0 {
            Contents::Pe(pe::Pe { bundles, .. })
            | Contents::Elf(elf::Host { bundles, .. })
            | Contents::Bundles { bundles } => {
                let entries = bundles.iter().flat_map(|bundle| &bundle.entries);
                Box::new(entries.flat_map(|entry| &entry.contents).flat_map(|code| match code {
                    Code::CodeObject(object) => in_object(object),
                    Code::Spirv(module) => in_module(module),
                }))
            }
            Contents::CodeObject(object) => in_object(object),
            Contents::Spirv(module) => in_module(module),
            Contents::Manifest(manifest) => {
                Box::new(manifest.binaries.iter().map(|binary| Compiled {
                    kernel: &binary.kernel,
                    target: Some(&binary.target),
                    numerics: Some(&binary.numerics),
                    is_spirv: false,
                }))
            }
            Contents::Weights(_) => Box::new(std::iter::empty()),
        }
    }
}

impl From<Manifest> for Report {
    fn from(manifest: Manifest) -> Report {
        Report(Contents::Manifest(manifest))
    }
}

/// Where the first section of this name lies in a PE or ELF file.
pub fn section(file: &[u8], name: &str) -> Result<Range<usize>> {
    let budget = &mut Budget::default();
    let sections: Vec<(String, u64, u64)> = if file.starts_with(pe::MAGIC) {
        let place =
            |s: pe::Section| (s.name.clone(), s.offset_bytes.into(), s.loaded_bytes().into());
        pe::sections(file, budget)?.into_iter().map(place).collect()
    } else if file.starts_with(elf::MAGIC) {
        elf::sections(file, budget)?
            .into_iter()
            .map(|s| (s.name, s.offset_bytes, s.bytes))
            .collect()
    } else {
        refuse!("has no sections, since it is not a PE or ELF file; use --range")
    };
    match sections.iter().find(|section| section.0 == name) {
        Some(&(_, _, 0)) => Ok(0..0),
        Some(&(_, offset, bytes)) => Ok(offset as usize..(offset + bytes) as usize),
        None => {
            let names = sections.iter().map(|section| section.0.as_str());
            let names: Vec<_> = names.filter(|name| !name.is_empty()).take(64).collect();
            refuse!("has no section `{name}`; it has: {}", names.join(", "))
        }
    }
}
