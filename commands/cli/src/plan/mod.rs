//! A plan whose steps fit together: every input has a source of its own type, shape and storage.

mod coverage;
pub mod graph;

use crate::catalog::{Entry, catalog, specialisation, specialised};
use crate::options::Scalars;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::Path;
use tilekiln_driver::{Diagnostic, Error};
use tilekiln_dsl::__private::choices;
use tilekiln_dsl::__private::plan::{self as file, Word};
use tilekiln_ir::Element;
use tilekiln_ir::storage::Storage;
use tilekiln_runtime::Sizes;

pub struct Plan {
    pub parameters: Scalars,
    pub steps: Vec<Step>,
    /// Each is `step.tensor`.
    pub outputs: Vec<String>,
}

pub struct Step {
    pub name: String,
    pub entry: Entry,
    pub scalars: Scalars,
    pub sizes: Sizes,
    /// For each of the kernel's tensors, its buffer: an input of the plan, or `step.tensor`.
    pub buffers: Vec<String>,
}

impl Plan {
    /// The built-in plan of this name, or the plan at this path. Anything else gives `None`.
    pub fn find(name: &str, set: &Scalars) -> Result<Option<Plan>> {
        let is_named = |path: &str| Path::new(path).file_stem().is_some_and(|stem| stem == name);
        let (path, text) = match catalog().plans.iter().find(|plan| is_named(plan.0)) {
            Some(&(path, text)) => (Path::new(path), Some(text)),
            None if file::is_plan(Path::new(name)) => (Path::new(name), None),
            None => return Ok(None),
        };
        let written = file::read(path, text, set).map_err(Error::from)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        Ok(Some(Wiring::default().plan(written, folder).map_err(Error::from)?))
    }
}

/// What a buffer holds.
#[derive(Clone, PartialEq)]
struct Form(Element, Vec<u32>, Storage);

impl std::fmt::Display for Form {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:?}", self.0, self.1)?;
        match &self.2 {
            Storage::Planes { slot_bits } => write!(f, " in planes {slot_bits:?}"),
            _ => Ok(()),
        }
    }
}

#[derive(Default)]
struct Wiring {
    /// The buffers so far. An input of the plan takes its form from its first reader.
    buffers: BTreeMap<String, Option<Form>>,
    /// Each step so far, and whether its outputs are known. Readers of the others stay silent.
    steps: BTreeMap<String, bool>,
    errors: Vec<Diagnostic>,
}

impl Wiring {
    fn refuse(&mut self, at: &Word, found: impl Into<String>, allowed: impl Into<String>) {
        self.errors.push(Diagnostic::new(found).with_help(allowed).at(&at.place));
    }

    fn plan(mut self, written: file::Plan, folder: &Path) -> Result<Plan, Vec<Diagnostic>> {
        for input in &written.inputs {
            if self.buffers.insert(input.text.clone(), None).is_some() {
                self.refuse(input, format!("`{}` is listed twice", input.text), "remove one");
            }
        }
        let mut steps = Vec::new();
        for step @ file::Step { name, .. } in &written.steps {
            if self.steps.contains_key(&name.text) {
                let help = "rename one, and say which `kernel` it runs";
                self.refuse(name, format!("there is already a step `{}`", name.text), help);
                continue;
            }
            let wired = self.step(step, folder);
            self.steps.insert(name.text.clone(), wired.is_some());
            steps.extend(wired);
        }
        for output in &written.outputs {
            if self.knows(output) && !output.text.contains('.') {
                let found = format!("`{}` is an input of the plan", output.text);
                self.refuse(output, found, "an output is written as `step.tensor`");
            }
        }
        let is_sound = self.errors.is_empty();
        for input in &written.inputs {
            if is_sound && self.buffers[&input.text].is_none() {
                self.refuse(input, format!("no step reads `{}`", input.text), "remove it");
            }
        }
        let mut outputs: Vec<_> = written.outputs.into_iter().map(|word| word.text).collect();
        if let (Some(last), true) = (steps.last(), outputs.is_empty()) {
            let written = crate::data::outputs(last.entry.program.signature());
            outputs.extend(written.map(|number| last.buffers[number].clone()));
        }
        let plan = Plan { parameters: written.parameters, steps, outputs };
        if self.errors.is_empty() { Ok(plan) } else { Err(self.errors) }
    }

    fn step(&mut self, step: &file::Step, folder: &Path) -> Option<Step> {
        let entry = self.kernel(&step.kernel, folder)?;
        let (scalars, sizes) = self.sizes(step, &entry)?;
        let (name, tensors) = (step.name.text.clone(), &entry.program.signature().tensors);
        let inputs = || tensors.iter().filter(|tensor| !tensor.writable).map(|t| &t.name);
        let unknown = step.inputs.iter().filter(|(key, _)| !inputs().any(|name| *name == key.text));
        let unknown: Vec<_> = unknown.collect();
        for (key, _) in &unknown {
            let found = format!("`{}` has no input `{}`", step.kernel.text, key.text);
            self.refuse(key, found, choices(&key.text, inputs()));
        }
        if let Some(view) = tensors.iter().find(|it| matches!(it.storage, Storage::Strided { .. }))
        {
            let found = format!("`{}` has the strided tensor `{}`", step.kernel.text, view.name);
            self.refuse(
                &step.kernel,
                found,
                "a plan's buffers are dense: remove its `strides`".to_owned(),
            );
        }
        let (mut buffers, mut made) = (Vec::new(), Vec::new());
        for (tensor, extents) in tensors.iter().zip(&sizes.extents) {
            let form = Form(tensor.element, extents.clone(), tensor.storage.clone());
            if tensor.writable {
                buffers.push(format!("{name}.{}", tensor.name));
                made.extend(buffers.last().map(|buffer| (buffer.clone(), Some(form))));
            } else if let Some((_, from)) = step.inputs.iter().find(|i| i.0.text == tensor.name) {
                self.connect(from, &tensor.name, form);
                buffers.push(from.text.clone());
            } else if unknown.is_empty() {
                let found = format!("the step `{name}` has no source for `{}`", tensor.name);
                self.refuse(&step.name, found, format!("add it to the step's `inputs`, as {form}"));
            }
        }
        self.buffers.extend(made);
        // After an error nothing runs, but the step's outputs still serve to check its readers.
        buffers.resize(tensors.len(), String::new());
        Some(Step { name, entry, scalars, sizes, buffers })
    }

    fn kernel(&mut self, kernel: &Word, folder: &Path) -> Option<Entry> {
        let (name, values) = match specialisation(&kernel.text, folder) {
            Some((name, values)) => (name, Some(values)),
            None => (&*kernel.text, None),
        };
        let (path, built_in) = (folder.join(name), &catalog().kernels);
        let entry = |source| Entry::new(&values.into_iter().try_fold(source, specialised)?);
        let found = if let Some(source) = catalog().built_in(name) {
            if values.is_some() { entry(source.clone()) } else { catalog().find(name) }
        } else if path.is_file() {
            entry(catalog().descriptor(&path))
        } else if let Some(source) = catalog().in_library(name) {
            entry(source.clone())
        } else {
            let found =
                format!("`{name}` is no built-in kernel, and there is no {}", path.display());
            self.refuse(kernel, found, choices(name, built_in.iter().map(|kernel| kernel.name())));
            return None;
        };
        let diagnostics = |error: anyhow::Error| match error.downcast_ref::<Error>() {
            Some(error) => error.diagnostics().to_vec(),
            None => vec![Diagnostic::new(format!("{error:#}")).at(&kernel.place)],
        };
        found.map_err(|error| self.errors.extend(diagnostics(error))).ok()
    }

    fn sizes(&mut self, step: &file::Step, entry: &Entry) -> Option<(Scalars, Sizes)> {
        let (signature, before) = (entry.program.signature(), self.errors.len());
        for (key, value) in &step.scalars {
            let Some(scalar) = signature.scalars.iter().find(|s| s.name == key.text) else {
                let found = format!("`{}` has no scalar `{}`", step.kernel.text, key.text);
                let names = signature.scalars.iter().map(|scalar| &scalar.name);
                self.refuse(key, found, choices(&key.text, names));
                continue;
            };
            let bits = scalar.element.encode(*value);
            if !scalar.element.is_float() && scalar.element.decode(bits) != *value {
                let allowed = format!("it must be a whole number that fits {}", scalar.element);
                self.refuse(key, format!("`{}` is {value}", key.text), allowed);
            } else if let Err(error) = scalar.check(bits) {
                self.errors.push(error.at(&key.place));
            }
        }
        if self.errors.len() > before {
            return None;
        }
        let scalars = step.scalars.iter().map(|(key, value)| (key.text.clone(), *value)).collect();
        let sizes = Sizes::new(signature, &scalars);
        let help = "change the step's `scalars`";
        let sizes = sizes.map_err(|error| self.refuse(&step.name, error.to_string(), help)).ok()?;
        Some((scalars, sizes))
    }

    fn connect(&mut self, from: &Word, tensor: &str, form: Form) {
        if !self.knows(from) {
            return;
        }
        let given = self.buffers.entry(from.text.clone()).or_default().get_or_insert(form.clone());
        if *given != form {
            let found = format!("`{}` is {given}, but `{tensor}` takes {form}", from.text);
            self.refuse(from, found, "nothing is converted: change the source, or the scalars");
        }
    }

    /// Whether a buffer exists by now. If not, an error has been recorded.
    fn knows(&mut self, buffer: &Word) -> bool {
        let (name, is_known) = (&buffer.text, self.buffers.contains_key(&buffer.text));
        let step = name.split_once('.').and_then(|(step, _)| self.steps.get(step));
        if !is_known && step != Some(&false) {
            let found = format!("`{name}` is no input of the plan, or output of an earlier step");
            self.refuse(buffer, found, choices(name, self.buffers.keys()));
        }
        is_known
    }
}
