//! A plan as a command line names it: at its sizes, with its inputs and the source of its weights.

mod data;

use crate::catalog::{Entry, catalog};
use crate::data::picture::Form;
use crate::data::source::{Source, Sources};
use crate::options::{Files, Inputs, Scalars};
use crate::usage::Usage;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use tilekiln_driver::Error;
use tilekiln_dsl::__private::Built;
use tilekiln_dsl::Kernel;
use tilekiln_ir::plan::{self, Role, Step};
use tilekiln_runtime::Program;
use tilekiln_runtime::plan::{Shapes, StepSizes};

pub struct Plan {
    pub shapes: Shapes,
    /// Its distinct kernels.
    pub entries: Vec<Entry>,
    pub kernels: Vec<Kernel>,
    pub sources: Sources,
    /// Of whatever has no source.
    seed: u64,
    /// The inputs that came from files, by their places in the plan.
    inputs: BTreeMap<usize, Vec<u8>>,
}

/// The steps that have one kernel and the same scalars.
pub struct Alike<'a> {
    pub entry: &'a Entry,
    pub sizes: &'a StepSizes,
    /// Their places in the plan.
    pub steps: Vec<usize>,
}

/// The built-in plan of this name, or the plan at this path.
pub fn find(name: &str) -> Option<tilekiln_dsl::Plan> {
    let plan = tilekiln_dsl::Plan::find(Path::new(name), catalog().plans)?;
    Some(plan.with_kernels(catalog().shelf().kernels).with_library(catalog().descriptors))
}

/// The plan among a command's KERNELs. It must be the only one.
pub fn among(names: &[String]) -> Result<Option<tilekiln_dsl::Plan>> {
    let Some(plan) = names.iter().find_map(|name| find(name)) else { return Ok(None) };
    ensure!(names.len() == 1, Usage(format!("`{}` is a plan; name it alone", plan.name())));
    Ok(Some(plan))
}

pub fn build(source: &tilekiln_dsl::Plan, set: &Scalars) -> Result<Built> {
    let source =
        set.iter().fold(source.clone(), |plan, (name, &value)| plan.with_parameter(name, value));
    Ok(source.build().map_err(Error::from)?)
}

impl Plan {
    /// `set` comes before the shapes of the inputs in `sources`, and those before the file's own parameters.
    pub fn open(
        source: &tilekiln_dsl::Plan,
        mut set: Scalars,
        sources: Sources,
        seed: u64,
    ) -> Result<Plan> {
        let (mut built, mut arrays) = (build(source, &set)?, Vec::new());
        if let Some(files) = &sources.inputs {
            let (plan, mut given) = (&built.plan, Vec::new());
            let (values, names) = (
                plan.values(&set),
                Vec::from_iter(plan.tensors_of(Role::Input).map(|it| &*it.1.name)),
            );
            for (at, plan::Tensor { name, element, extents, storage, .. }) in
                plan.tensors_of(Role::Input)
            {
                let channels = extents.last().map(|last| values[last.0 as usize] as u32);
                let array = files.input(
                    name,
                    Form { element: *element, axes: extents.len(), channels },
                    &names,
                )?;
                given.push((at, storage.extents_of(array.shape())));
                arrays.push((at, array, files));
            }
            set = Shapes::variables(plan, set, &given)?;
            if plan
                .variables
                .iter()
                .any(|(name, value)| set.get(name).is_some_and(|it| it != value))
            {
                built = build(source, &set)?;
            }
        }
        let (kernels, irs): (Vec<_>, Vec<_>) = built.kernels.into_iter().unzip();
        let entries =
            irs.into_iter().map(|ir| catalog().entry_of(ir)).collect::<Result<Vec<_>>>()?;
        let shapes = Shapes::new(&Arc::new(built.plan), &programs(&entries), &Scalars::new())?;
        let inputs = arrays.into_iter().map(|(at, array, files): (_, _, &Source)| {
            let tensor = &shapes.plan.tensors[at];
            let bytes = array.into_bytes(tensor.element, &shapes.stored_shape(tensor));
            Ok((at, bytes.with_context(|| files.place(&tensor.name))?))
        });
        let inputs = inputs.collect::<Result<_>>()?;
        Ok(Plan { shapes, entries, kernels, sources, seed, inputs })
    }

    /// For a command that has `--in`, `--weights`, `--set` and `--seed`.
    pub fn with_options(
        source: &tilekiln_dsl::Plan,
        files: &Files,
        inputs: &Inputs,
    ) -> Result<Plan> {
        let sources = Sources::open(files.input.as_deref(), files.weights.as_deref())?;
        let plan = Plan::open(source, inputs.scalars(None), sources, inputs.seed)?;
        crate::data::supply::refuse_unused(files, plan.entries.iter().map(|entry| &*entry.ir))?;
        Ok(plan)
    }

    pub fn steps(&self) -> &[Step] {
        &self.shapes.plan.steps
    }

    /// In the order of their first steps.
    pub fn distinct(&self) -> Vec<Alike<'_>> {
        let (mut all, mut places) = (Vec::<Alike>::new(), BTreeMap::new());
        for (at, (step, sizes)) in self.steps().iter().zip(&self.shapes.steps).enumerate() {
            let place = *places.entry(Arc::as_ptr(sizes)).or_insert(all.len());
            if place == all.len() {
                all.push(Alike { entry: &self.entries[step.kernel], sizes, steps: Vec::new() });
            }
            all[place].steps.push(at);
        }
        all
    }
}

fn programs(entries: &[Entry]) -> Vec<Program> {
    entries.iter().map(|entry| entry.program.clone()).collect()
}
