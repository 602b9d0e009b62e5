//! A file's kernels beside ours of the same name and target.

use crate::{Report, Resources};
use serde::Serialize;
use std::collections::BTreeMap;

/// One of our binaries that a comparison needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted<'a> {
    /// The kernel's name in our spelling.
    pub kernel: String,
    /// The target's name, which may not be one of ours.
    pub target: &'a str,
    /// The mode, if the file states one.
    pub numerics: Option<&'a str>,
}

/// Each kernel of a file, with ours.
#[derive(Debug, Serialize)]
pub struct Comparison<'a> {
    #[serde(rename = "comparison")]
    pub(crate) rows: Vec<Row<'a>>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Row<'a> {
    pub name: &'a str,
    pub our_name: String,
    pub target: Option<&'a str>,
    pub theirs: Resources,
    pub ours: Option<Resources>,
    /// Why there is none of ours.
    pub unmatched: Option<String>,
}

impl<'a> Comparison<'a> {
    /// `ours` is asked once for each binary, and gives its resources or why there are none. A
    /// SPIR-V module, which states no target, is taken to be for `spirv_target`.
    pub fn new(
        report: &'a Report,
        spirv_target: Option<&'a str>,
        mut ours: impl FnMut(&Wanted) -> Result<Resources, String>,
    ) -> Comparison<'a> {
        let mut known = BTreeMap::new();
        let rows = report.compiled().map(|compiled| {
            let (kernel, numerics) = (compiled.kernel, compiled.numerics);
            let target = if compiled.is_spirv { spirv_target } else { compiled.target };
            let our_name = kernel.our_spelling();
            let found = match target {
                Some(target) => {
                    let wanted = Wanted { kernel: our_name.clone(), target, numerics };
                    known.entry(wanted).or_insert_with_key(&mut ours).clone()
                }
                None if compiled.is_spirv => Err("name a SPIR-V target with --target".into()),
                None => Err("the file does not state the target".into()),
            };
            let (ours, unmatched) = (found.as_ref().ok().copied(), found.err());
            Row { name: &kernel.name, our_name, target, theirs: kernel.resources, ours, unmatched }
        });
        Comparison { rows: rows.collect() }
    }
}
