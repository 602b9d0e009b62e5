//! Reads a plan file, which chains kernels. It shares a descriptor's syntax, parameters and errors.
//!
//! It checks keys, types and formulas. Whether the steps fit together is left to the caller, which
//! knows the kernels.

use super::datum::Datum;
use super::document::{Content, Entry, Node, every, refuse_at, unknown};
use super::files::{File, Origin, check_version};
use super::scope::{Kind, Scope};
use crate::context;
use std::collections::BTreeMap;
use std::path::Path;
use tilekiln_ir::signature::Signature;
use tilekiln_ir::tile::check_identifier;
use tilekiln_ir::{Diagnostic, Location};

const KEYS: [&str; 6] = ["version", "summary", "parameters", "inputs", "outputs", "step"];
const STEP_KEYS: [&str; 4] = ["name", "kernel", "scalars", "inputs"];

/// A plan as it is written, with its formulas worked out.
#[derive(Debug)]
pub struct Plan {
    /// The parameters that are numbers.
    pub parameters: BTreeMap<String, f64>,
    /// The names of the tensors that it takes.
    pub inputs: Vec<Word>,
    /// The tensors that it gives, each as `step.tensor`.
    pub outputs: Vec<Word>,
    /// At least one step.
    pub steps: Vec<Step>,
}

/// One launch.
#[derive(Debug)]
pub struct Step {
    /// An identifier.
    pub name: Word,
    /// A built-in name, or a path from the plan's folder.
    pub kernel: Word,
    /// Scalars and their values.
    pub scalars: Vec<(Word, f64)>,
    /// Tensors, and where each comes from.
    pub inputs: Vec<(Word, Word)>,
}

/// A key or a string.
#[derive(Clone, Debug)]
pub struct Word {
    /// What is written.
    pub text: String,
    /// Where it is written.
    pub place: Location,
}

/// Whether this is a TOML file with keys that a plan has and a descriptor has not.
pub fn is_plan(path: &Path) -> bool {
    let has_steps = |root: Node| ["step", "steps", "inputs"].iter().any(|k| root.get(k).is_some());
    path.is_file() && reading(path, None, |root| Some(has_steps(root))).unwrap_or(false)
}

/// Reads the plan at `path`, or its `embedded` text. `set` replaces the values of parameters.
pub fn read(
    path: &Path,
    embedded: Option<&str>,
    set: &BTreeMap<String, f64>,
) -> Result<Plan, Vec<Diagnostic>> {
    reading(path, embedded, |mut root| {
        check_version(&root, "plan")?;
        let known_keys = root.with_keys(&KEYS).is_some();
        every(set.iter().map(|(name, &value)| set_parameter(&mut root, name, value)))?;
        plan(&root).filter(|_| known_keys)
    })
}

fn reading<T>(
    path: &Path,
    embedded: Option<&str>,
    convert: impl FnOnce(Node) -> Option<T>,
) -> Result<T, Vec<Diagnostic>> {
    let origin = embedded.map_or(Origin::Disk, |text| Origin::Given(text.into()));
    let (file, mut result) = (File { path: path.to_owned(), origin, library: &[] }, None);
    let start = Location::new(path.display().to_string(), 1, 1);
    context::build(Signature::default(), &start, || {
        result = file.document(&mut Vec::new()).and_then(convert);
    })?;
    result.ok_or_else(|| vec![Diagnostic::internal("a silent failure")])
}

fn set_parameter(root: &mut Node, name: &str, value: f64) -> Option<()> {
    fn child<'a>(node: &'a mut Node, key: &str) -> Option<&'a mut Node> {
        let Content::Table(entries) = &mut node.content else { return None };
        entries.iter_mut().find(|entry| entry.key == key).map(|entry| &mut entry.node)
    }
    if let Some(node) = child(root, "parameters").and_then(|table| child(table, name)) {
        node.content = Content::Number(value);
        return Some(());
    }
    let place = &root.get("parameters").unwrap_or(root).place;
    unknown(place, "parameter", name, root.entries("parameters").iter().map(|entry| &entry.key))
}

fn plan(root: &Node) -> Option<Plan> {
    let (mut scope, declared) = (Scope::new(root, &[]), root.entries("parameters"));
    every(declared.iter().map(|e| scope.declare(&e.key, Kind::Parameter(&e.node), &e.place)))?;
    let number = |entry: &Entry| match scope.look_up(&entry.key, &entry.place)? {
        Datum::Number(value) => Some((entry.key.clone(), value)),
        _ => None,
    };
    let parameters = declared.iter().filter_map(number).collect();
    root.get("summary").map(Node::text);
    let inputs = every(root.items("inputs").iter().map(identifier));
    let outputs = every(root.items("outputs").iter().map(word));
    let steps = every(root.items("step").iter().map(|node| step(&mut scope, node)))?;
    if steps.is_empty() {
        return refuse_at(&root.place, "this plan has no step", "add a `[[step]]`");
    }
    Some(Plan { parameters, inputs: inputs?, outputs: outputs?, steps })
}

fn step(scope: &mut Scope<'_>, node: &Node) -> Option<Step> {
    let name = identifier(node.with_keys(&STEP_KEYS)?.required("name")?);
    let kernel = node.get("kernel").map_or(name.clone(), word);
    let key = |entry: &Entry| Word { text: entry.key.clone(), place: entry.place.clone() };
    let scalar = |entry: &Entry| Some((key(entry), scope.read(&entry.node, Datum::number)?));
    let scalars = every(node.entries("scalars").iter().map(scalar));
    let inputs = every(node.entries("inputs").iter().map(|e| Some((key(e), word(&e.node)?))));
    Some(Step { name: name?, kernel: kernel?, scalars: scalars?, inputs: inputs? })
}

fn word(node: &Node) -> Option<Word> {
    Some(Word { text: node.text()?.to_owned(), place: node.place.clone() })
}

/// Names become parts of files' names.
fn identifier(node: &Node) -> Option<Word> {
    match check_identifier(node.text()?) {
        Ok(()) => word(node),
        Err(error) => context::report(error.at(&node.place)),
    }
}
