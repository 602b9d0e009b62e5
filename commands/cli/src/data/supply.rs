//! Where a command gets its cases: from the user's files, or from a seed.

use super::source::Sources;
use super::{Case, folder, synthetic};
use crate::catalog::Entry;
use crate::options::{Files, Inputs, Scalars};
use crate::usage::{self, Usage};
use anyhow::{Result, ensure};
use tilekiln_ir::tile;
use tilekiln_runtime::plan::read_weights;

pub struct Supply {
    pub sources: Sources,
    /// They come before any others.
    set: Scalars,
    pub seed: u64,
}

impl Supply {
    /// Synthetic cases at these sizes.
    pub fn seeded(set: Scalars, seed: u64) -> Supply {
        Supply { sources: Sources::default(), set, seed }
    }

    /// `stated`, with what is set.
    pub fn scalars(&self, stated: Option<&Scalars>) -> Scalars {
        stated.into_iter().chain([&self.set]).flat_map(Scalars::clone).collect()
    }

    /// For the kernels that a command line names. With no names, they are all built-in ones.
    pub fn for_kernels(
        (files, inputs): (&Files, &Inputs),
        names: &[String],
        entries: &[Entry],
    ) -> Result<Supply> {
        let has_files = files.input.is_some() || files.weights.is_some();
        let unnamed = "--in and --weights hold the arguments of a kernel; name that kernel";
        ensure!(!has_files || !names.is_empty(), Usage(unnamed.into()));
        Supply::open((files, inputs), entries.iter().map(|entry| &*entry.ir))
    }

    /// For these kernels.
    pub fn open<'k>(
        (files, inputs): (&Files, &Inputs),
        kernels: impl Iterator<Item = &'k tile::Kernel>,
    ) -> Result<Supply> {
        refuse_unused(files, kernels)?;
        let sources = Sources::open(files.input.as_deref(), files.weights.as_deref())?;
        Ok(Supply { sources, set: inputs.scalars(None), seed: inputs.seed })
    }

    /// Whether the tensors come from files, whose shapes then replace a kernel's own cases.
    pub fn has_inputs(&self) -> bool {
        self.sources.inputs.is_some()
    }

    /// The case in the files, or else a synthetic one at the sizes `stated`. `--set` comes first.
    pub fn case(&self, kernel: &tile::Kernel, stated: Option<&Scalars>) -> Result<Case> {
        let Some(source) = &self.sources.inputs else {
            return self.synthetic(kernel, self.scalars(stated), 0);
        };
        let case = folder::case(&kernel.signature, source, self.scalars(None))?;
        self.with_weights(kernel, case)
    }

    /// Synthetic tensors at exactly these sizes. Each `number` gives other values.
    pub fn synthetic(&self, kernel: &tile::Kernel, scalars: Scalars, number: u64) -> Result<Case> {
        let case = synthetic::case(kernel, scalars, self.seed.wrapping_add(number))?;
        self.with_weights(kernel, case)
    }

    fn with_weights(&self, kernel: &tile::Kernel, mut case: Case) -> Result<Case> {
        if let Some(source) = &self.sources.weights {
            case.weights =
                read_weights(&kernel.signature, &kernel.signature.weight_names(""), source)?;
        }
        Ok(case)
    }
}

/// Refuses the options that none of `kernels` has a use for.
pub fn refuse_unused<'k>(
    files: &Files,
    kernels: impl Iterator<Item = &'k tile::Kernel>,
) -> Result<()> {
    let (mut has_weights, mut reads_tensors) = (false, false);
    for kernel in kernels {
        reads_tensors |= (0..kernel.signature.tensors.len()).any(|number| kernel.reads(number));
        has_weights |= !kernel.signature.weights.is_empty();
    }
    if !has_weights {
        usage::refuse(&["weights"], "on a kernel that has no weights (tensors come from --in)")?;
    }
    if files.input.is_some() || !(reads_tensors || has_weights && files.weights.is_none()) {
        usage::refuse(&["seed"], "where no input is synthetic")?;
    }
    Ok(())
}
