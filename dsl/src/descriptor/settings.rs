//! What a caller, such as a plan's step, says of a descriptor: its parameters, and what it is given.

use super::call::Call;
use super::datum::Datum;
use super::document::{Content, Entry, Node, every, refuse_at, unknown};
use super::scope::Scope;
use super::syntax::Form;
use crate::context::refuse;
use std::collections::{BTreeMap, BTreeSet};
use tilekiln_ir::Element;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub parameters: Vec<Entry>,
    /// The tensors and the parts of weights' keys that it names, with a tensor's type and extents.
    pub given: BTreeMap<String, Option<(Element, Vec<u32>)>>,
}

/// What a build has learnt beside the kernel.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Each answer that `inferred` and `given` took from the settings.
    pub answers: BTreeSet<String>,
    /// Whether either was called.
    pub has_asked: bool,
    /// The scalars that stand for any number of leading axes.
    pub leading: Vec<String>,
    /// For a phase that is read after an outer repeat, over how many more than its innermost it is carried.
    pub carried: BTreeMap<String, usize>,
}

impl Settings {
    /// Replaces the parameters of a descriptor.
    pub fn apply(&self, root: &mut Node) -> Option<()> {
        let set = self.parameters.iter().map(|Entry { key, place, node }| {
            if let Some(own) = root.get_mut("parameters").and_then(|table| table.get_mut(key)) {
                *own = node.clone();
                return Some(());
            }
            if root.items("scalar").iter().any(|scalar| scalar.name() == Some(key)) {
                let found = format!("`{key}` is a scalar, and not a parameter");
                return refuse_at(
                    place,
                    found,
                    "a launch sets it, as a plan's step does in `scalars`",
                );
            }
            unknown(place, "parameter", key, root.entries("parameters").iter().map(|it| &it.key))
        });
        every(set).map(drop)
    }
}

fn is_text(node: Option<&Node>, wanted: &str) -> bool {
    matches!(node, Some(Node { content: Content::Text(text), .. }) if text.trim() == wanted)
}

/// The type or extent of the first given tensor that is declared with this parameter.
pub fn inferred(call: &mut Call) -> Option<Datum> {
    let (root, settings) = (call.scope.root, call.scope.settings);
    let Some(name) = call.scope.defining().map(str::to_owned) else {
        return refuse("there is no parameter to infer", "write one: `width = \"inferred(64)\"`");
    };
    call.scope.findings.has_asked = true;
    let found = root.items("tensor").iter().find_map(|tensor| {
        let (element, extents) = settings.given.get(tensor.name()?)?.as_ref()?;
        if is_text(tensor.get("type"), &name) {
            return Some((Datum::Operation(element.name()), element.to_string()));
        }
        // From the last axis, since the first may stand for several.
        let mut axes = tensor.items("shape").iter().rev().zip(extents.iter().rev());
        let (_, &extent) = axes.find(|(axis, _)| is_text(Some(axis), &name))?;
        Some((Datum::Number(extent.into()), extent.to_string()))
    });
    let Some((value, text)) = found else { return call.get("otherwise", |it| Some(it.clone())) };
    call.scope.findings.answers.insert(format!("{name}={text}"));
    Some(value)
}

/// A value that serves alone, and that a plan's step must replace.
pub fn required(call: &mut Call) -> Option<Datum> {
    call.scope.findings.has_asked = true;
    match call.scope.defining() {
        Some(name) if !call.scope.settings.given.is_empty() => {
            refuse(format!("`{name}` is not set"), "add it to the step's `parameters`")
        }
        _ => call.get("otherwise", |it| Some(it.clone())),
    }
}

/// Reports the first condition of `requires` that fails, with the values of the parameters that it names.
pub fn check_requirements(scope: &mut Scope<'_>) -> Option<()> {
    for Entry { key, place, node } in scope.root.entries("requires") {
        let condition = Node { place: place.clone(), content: Content::Text(key.clone()) };
        let help = node.text()?;
        if scope.read(&condition, Datum::truth)? {
            continue;
        }
        let words = BTreeSet::from_iter(key.split(|c: char| c != '_' && !c.is_alphanumeric()));
        let values =
            words.into_iter().filter_map(|name| match scope.parameter(name, place)?? {
                Datum::Number(number) => Some(format!("`{name}` is {number}")),
                Datum::Operation(operation) => Some(format!("`{name}` is {operation}")),
                _ => None,
            });
        let found = [format!("`{key}` does not hold")].into_iter().chain(values);
        return refuse_at(place, Vec::from_iter(found).join("; "), help);
    }
    Some(())
}

/// Whether the caller names this tensor, or this first part of weights' keys.
pub fn given(call: &mut Call) -> Option<Datum> {
    let (root, term) = (call.scope.root, call.term("name")?);
    let keys =
        root.items("weight").iter().filter_map(|it| it.get("key").or(it.get("name"))?.text());
    let parts = keys.filter_map(|key| key.split('.').next());
    let names: BTreeSet<_> =
        root.items("tensor").iter().filter_map(Node::name).chain(parts).collect();
    let Form::Name(name) = &*term.form else {
        return refuse_at(&term.place, "this is not a name", "write that of a tensor or a weight");
    };
    if !names.contains(name.as_str()) {
        return unknown(&term.place, "tensor or weight", name, names);
    }
    call.scope.findings.has_asked = true;
    let is_given = call.scope.settings.given.keys().any(|it| it.split('.').next() == Some(name));
    call.scope.findings.answers.extend(is_given.then(|| name.clone()));
    Some(Datum::Truth(is_given))
}
