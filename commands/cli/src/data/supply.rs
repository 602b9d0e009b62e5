//! Where a command gets its cases: from the user's files, or from a seed.

use super::source::Sources;
use super::{Case, folder, synthetic};
use crate::catalog::Entry;
use crate::options::{Files, Inputs, Scalars};
use crate::usage::{self, Usage};
use anyhow::{Result, ensure};
use tilekiln_ir::tile;

pub struct Supply<'a> {
    pub sources: Sources,
    inputs: &'a Inputs,
}

impl<'a> Supply<'a> {
    /// For the kernels that a command line names. With no names, they are all built-in ones.
    pub fn for_kernels(
        (files, inputs): (&Files, &'a Inputs),
        names: &[String],
        entries: &[Entry],
    ) -> Result<Supply<'a>> {
        let has_files = files.input.is_some() || files.weights.is_some();
        let unnamed = "--in and --weights hold the arguments of a kernel; name that kernel";
        ensure!(!has_files || !names.is_empty(), Usage(unnamed.into()));
        Supply::open((files, inputs), entries.iter().map(|entry| &*entry.ir))
    }

    /// Refuses the options that none of `kernels` has a use for.
    pub fn open<'k>(
        (files, inputs): (&Files, &'a Inputs),
        kernels: impl Iterator<Item = &'k tile::Kernel>,
    ) -> Result<Supply<'a>> {
        let (mut has_weights, mut reads_tensors) = (false, false);
        for kernel in kernels {
            let mut tensors = 0..kernel.signature.tensors.len();
            reads_tensors |= tensors.any(|number| synthetic::reads(kernel, number));
            has_weights |= !kernel.signature.weights.is_empty();
        }
        if !has_weights {
            usage::refuse(
                &["weights"],
                "on a kernel that has no weights (tensors come from --in)",
            )?;
        }
        if files.input.is_some() || !(reads_tensors || has_weights && files.weights.is_none()) {
            usage::refuse(&["seed"], "where no input is synthetic")?;
        }
        let sources = Sources::open(files.input.as_deref(), files.weights.as_deref())?;
        Ok(Supply { sources, inputs })
    }

    /// Whether the tensors come from files, whose shapes then replace a kernel's own cases.
    pub fn has_inputs(&self) -> bool {
        self.sources.inputs.is_some()
    }

    /// The case in the files, or else a synthetic one at the sizes `stated`. `--set` comes first.
    pub fn case(&self, kernel: &tile::Kernel, stated: Option<&Scalars>) -> Result<Case> {
        let Some(source) = &self.sources.inputs else {
            return self.synthetic(kernel, self.inputs.scalars(stated), 0);
        };
        let case = folder::case(&kernel.signature, source, self.inputs.scalars(None))?;
        self.with_weights(kernel, case)
    }

    /// Synthetic tensors at exactly these sizes. Each `number` gives other values.
    pub fn synthetic(&self, kernel: &tile::Kernel, scalars: Scalars, number: u64) -> Result<Case> {
        let case = synthetic::case(kernel, scalars, self.inputs.seed.wrapping_add(number))?;
        self.with_weights(kernel, case)
    }

    fn with_weights(&self, kernel: &tile::Kernel, mut case: Case) -> Result<Case> {
        if let Some(source) = &self.sources.weights {
            case.weights = folder::weights(&kernel.signature, source)?;
        }
        Ok(case)
    }
}
