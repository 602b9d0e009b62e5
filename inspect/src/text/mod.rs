//! Reports as people read them.

mod comparison;
mod files;
mod kernels;
mod page;
mod scan;

use crate::Report;
use crate::report::Contents;
use page::{Page, counted};
use std::fmt::{self, Display};

impl Report {
    /// A summary, or if `is_full` every row of every table. Its first line says what the file is.
    pub fn text(&self, is_full: bool) -> impl Display {
        fmt::from_fn(move |out| {
            let page = &mut Page::new(out, is_full);
            match &self.0 {
                Contents::Pe(pe) => files::pe(page, pe),
                Contents::Elf(host) => files::host(page, host),
                Contents::Weights(listing) => files::weights(page, listing),
                Contents::Bundles { bundles } => {
                    page.line(counted(bundles.len(), "offload bundle"))?;
                    kernels::bundles(page, bundles)
                }
                Contents::CodeObject(object) => kernels::code_object(page, object),
                Contents::Spirv(module) => kernels::spirv(page, module),
                Contents::Manifest(manifest) => kernels::manifest(page, manifest),
            }
        })
    }
}
