//! Reads a plan file, which chains kernels. It shares a descriptor's syntax and errors.
//!
//! Groups and repeats are written out, each step's kernel is built, and the steps are checked to fit
//! together. As in a descriptor, a function that gives `None` has recorded an error.

mod expressions;
mod kernels;
mod launch;
mod numbers;
mod outline;
mod ports;
mod steps;
mod tensors;

use super::document::{Content, Node, every, unknown};
use super::files::{File, Library, Origin, check_version};
use crate::kernel::spelt_in_ascii;
use crate::shelf::Shelf;
use crate::{Kernel, context};
use expressions::Level;
use kernels::Kernels;
use numbers::Numbers;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tensors::Tensors;
use tilekiln_ir::signature::Signature;
use tilekiln_ir::{Diagnostic, Location, plan, tile};

/// A network of kernels in a TOML file. `docs/plans.md` is the reference.
///
/// Making one is cheap and cannot fail: its errors are reported when it is compiled.
#[derive(Clone, Debug)]
pub struct Plan {
    name: String,
    file: File,
    shelf: Shelf,
    set: BTreeMap<String, f64>,
}

/// A plan whose steps fit together.
#[derive(Clone, Debug)]
pub struct Built {
    /// Its launches.
    pub plan: plan::Plan,
    /// Its distinct kernels, each with its tile IR.
    pub kernels: Vec<(Kernel, tile::Kernel)>,
}

impl Plan {
    /// The plan in a file, which is read when the plan is compiled. Its name is the file's stem.
    pub fn from_file(path: impl AsRef<Path>) -> Plan {
        Plan::new(path.as_ref(), Origin::Disk)
    }

    /// The plan that `text` describes. `path` gives its name, the place in messages, and its folder.
    pub fn from_text(path: impl AsRef<Path>, text: impl Into<String>) -> Plan {
        Plan::new(path.as_ref(), Origin::Given(text.into()))
    }

    /// The one of `built_in` that has this name, or else the plan at this path, if the file is one.
    #[doc(hidden)]
    pub fn find(name: &Path, built_in: Library) -> Option<Plan> {
        match built_in.iter().find(|it| Path::new(it.0).file_stem() == Some(name.as_os_str())) {
            Some(&(path, text)) => Some(Plan::from_text(path, text)),
            None => is_plan(name).then(|| Plan::from_file(name)),
        }
    }

    fn new(path: &Path, origin: Origin) -> Plan {
        let name = spelt_in_ascii(&path.file_stem().unwrap_or_default().to_string_lossy());
        let file = File { path: path.to_owned(), origin, library: &[] };
        Plan { name, file, shelf: Shelf::default(), set: BTreeMap::new() }
    }

    /// Its name, which is also that of its launcher's module.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Lets its steps name these kernels. They hide any of the same names that it had.
    #[must_use]
    pub fn with_kernels(mut self, kernels: impl IntoIterator<Item = Kernel>) -> Plan {
        self.shelf.kernels.splice(..0, kernels);
        self
    }

    /// Lets its steps use and extend the descriptors in `library`.
    #[must_use]
    pub fn with_library(mut self, library: Library) -> Plan {
        self.shelf.descriptors = library;
        self
    }

    /// Keeps its steps from naming files.
    #[doc(hidden)]
    #[must_use]
    pub fn without_files(mut self) -> Plan {
        self.shelf.is_closed = true;
        self
    }

    /// Replaces the value of one of its parameters.
    #[must_use]
    pub fn with_parameter(mut self, name: &str, value: impl Into<f64>) -> Plan {
        self.set.insert(name.to_owned(), value.into());
        self
    }

    /// The file that building it reads, beside those of its kernels.
    pub fn file(&self) -> Option<PathBuf> {
        matches!(self.file.origin, Origin::Disk).then(|| self.file.path.clone())
    }

    /// Its launches and kernels, or what is wrong with it.
    #[doc(hidden)]
    pub fn build(&self) -> Result<Built, Vec<Diagnostic>> {
        reading(&self.file, |mut root| {
            check_version(&root, "plan")?;
            outline::check(&root)?;
            let unused = self.set_parameters(&mut root);
            let mut built = Wiring::new(self, &root).plan()?;
            let is_new = |name: &String| built.plan.variables.iter().all(|it| it.0 != *name);
            let known = root.entries("parameters").iter().map(|entry| &entry.key);
            let known = known.chain(built.plan.variables.iter().map(|it| &it.0));
            let known = std::collections::BTreeSet::from_iter(known);
            let place = &root.get("parameters").unwrap_or(&root).place;
            let refuse = |name: &&String| unknown::<(), _>(place, "parameter", name, &known);
            every(unused.iter().filter(|name| is_new(name)).map(refuse))?;
            (built.plan.name, built.plan.summary) = (self.name.clone(), super::summary(&root));
            Some(built)
        })
    }

    /// Gives the names that `[parameters]` lacks. They may be sizes that a first step has brought.
    fn set_parameters(&self, root: &mut Node) -> Vec<&String> {
        let unused = self.set.iter().filter(|&(name, &value)| {
            let node = root.get_mut("parameters").and_then(|table| table.get_mut(name));
            node.map(|node| node.content = Content::Number(value)).is_none()
        });
        unused.map(|(name, _)| name).collect()
    }
}

/// Whether this is a TOML file with keys that a plan has and a descriptor has not.
fn is_plan(path: &Path) -> bool {
    let has_steps = |root: Node| ["step", "steps", "inputs"].iter().any(|k| root.get(k).is_some());
    let file = Plan::from_file(path).file;
    path.is_file() && reading(&file, |root| Some(has_steps(root))).unwrap_or(false)
}

fn reading<T>(file: &File, convert: impl FnOnce(Node) -> Option<T>) -> Result<T, Vec<Diagnostic>> {
    let (start, mut result) = (Location::new(file.path.display().to_string(), 1, 1), None);
    context::build(Signature::default(), &start, || {
        result = file.document(&mut Vec::new()).and_then(convert);
    })?;
    result.ok_or_else(|| vec![Diagnostic::internal("a silent failure")])
}

/// A plan that is being written out.
struct Wiring<'a> {
    source: &'a Plan,
    root: &'a Node,
    /// The plan's own, and then one for each group that is open.
    levels: Vec<Level<'a>>,
    numbers: Numbers,
    tensors: Tensors,
    kernels: Kernels,
    steps: Vec<plan::Step>,
    /// The rounds of steps so far, with those of groups and those that were left out.
    rounds: usize,
    /// The bytes of expressions that have been evaluated.
    work: usize,
    /// How deep evaluation is.
    depth: u32,
}

impl<'a> Wiring<'a> {
    fn new(source: &'a Plan, root: &'a Node) -> Self {
        let (numbers, tensors, kernels, steps, rounds, work, depth) = Default::default();
        let levels = vec![Level::new(root, String::new(), String::new())];
        Wiring { source, root, levels, numbers, tensors, kernels, steps, rounds, work, depth }
    }

    fn plan(mut self) -> Option<Built> {
        self.declare_ports()?;
        let parameters = self.define_all();
        self.run_steps(1);
        let outputs = self.finish_ports();
        let (mut plan, kernels) = (self.numbers.finish(), self.kernels.finish());
        plan.kernels = kernels.iter().map(|(kernel, _)| kernel.name().to_owned()).collect();
        (plan.parameters, plan.outputs, plan.steps) = (parameters, outputs?, self.steps);
        plan.tensors = self.tensors.finish()?;
        Some(Built { plan, kernels })
    }

    fn level(&mut self) -> &mut Level<'a> {
        self.levels.last_mut().expect("the plan's own level is never closed")
    }
}
