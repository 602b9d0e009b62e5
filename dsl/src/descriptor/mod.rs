//! The descriptor front end: a TOML file becomes calls of the DSL's own functions.
//!
//! Everything here runs inside a kernel's build. A function that gives `None` has recorded an
//! error, or depends on something that has.

mod added;
mod along;
mod arguments;
mod arithmetic;
mod call;
mod datum;
mod document;
mod files;
mod image;
mod memory;
mod operations;
mod overrides;
mod phases;
pub mod plan;
mod quantised;
mod scope;
mod settings;
mod syntax;

pub(crate) use added::Added;
pub use added::Operation;
pub(crate) use document::{Content, Entry, Node};
pub(crate) use files::{File, Library, Origin};
pub(crate) use settings::{Findings, Settings};

use crate::{context, declare};
use document::every;
use files::{LISTS, Merged};
use scope::{Kind, Scope};

/// Builds the kernel that `file` describes. If it fails and `findings.carried` has grown, it may not the
/// next time.
pub(crate) fn build(
    file: &File,
    added: &[Added],
    settings: &Settings,
    findings: &mut Findings,
) -> Option<()> {
    let Merged { mut root, overrides } = file.load(&mut Vec::new())?;
    settings.apply(&mut root)?;
    context::at(&root.place, || {
        let mut scope = Scope::new(&root, added, settings);
        scope.findings.carried.clone_from(&findings.carried);
        let defaults =
            every(root.entries("defaults").iter().map(|of| call::check_defaults(added, of)));
        declare_names(&mut scope).and(defaults)?;
        settings::check_requirements(&mut scope)?;
        let summary = summary(&root);
        context::update(|context| context.builder.signature.summary = summary);
        arguments::declare_all(&mut scope);
        for case in root.items("test_case") {
            arguments::case(&mut scope, case, declare::test_case);
        }
        if let Some(case) = root.get("bench_case") {
            arguments::case(&mut scope, case, declare::bench_case);
        }
        image::place_weights(&mut scope);
        phases::run_all(&mut scope);
        overrides::check(&scope, &overrides);
        check_unused(&mut scope);
        *findings = scope.findings;
        for phase in scope.read_too_late {
            *findings.carried.entry(phase).or_default() += 1;
        }
        Some(())
    })
}

/// A file's summary, on one line.
fn summary(root: &Node) -> String {
    let text = root.get("summary").and_then(Node::text).unwrap_or_default();
    text.replace(char::is_control, " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The first tensor that `file` declares and only reads.
pub(crate) fn first_input(file: &File) -> Option<String> {
    let root = file.load(&mut Vec::new())?.root;
    let tensor = root.items("tensor").iter().find(|item| item.flag("output") == Some(false))?;
    tensor.name().map(str::to_owned)
}

/// Whether `file`, or one that it extends, has this parameter.
pub(crate) fn has_parameter(file: &File, name: &str) -> bool {
    let merged = file.load(&mut Vec::new());
    merged.is_some_and(|it| it.root.entries("parameters").iter().any(|entry| entry.key == name))
}

/// Where `file`, or one that it extends, declares a tensor.
pub(crate) fn place_of_tensor(file: &File, name: &str) -> Option<tilekiln_ir::Location> {
    let root = file.load(&mut Vec::new())?.root;
    let item = root.items("tensor").iter().find(|item| item.name() == Some(name))?;
    Some(item.get("name")?.place.clone())
}

fn declare_names(scope: &mut Scope<'_>) -> Option<()> {
    let root = scope.root;
    let mut declared = Vec::new();
    for table in ["parameters", "definitions", "repeats"] {
        for Entry { key, place, node } in root.entries(table) {
            let kind = match table {
                "parameters" => Kind::Parameter(node),
                "definitions" => Kind::Definition(node),
                _ => Kind::Counter,
            };
            declared.push(scope.declare(key, kind, place));
        }
    }
    for list in LISTS {
        let kind = if list == "phase" { Kind::Phase } else { Kind::Argument };
        for item in root.items(list) {
            declared.push(scope.declare(item.name()?, kind, &item.get("name")?.place));
        }
    }
    every(declared).map(drop)
}

/// Reports mistakes in what nothing reads.
fn check_unused(scope: &mut Scope<'_>) {
    let root = scope.root;
    for name in std::mem::take(&mut scope.absent) {
        scope.bind(name, None);
    }
    for Entry { key, place, .. } in
        root.entries("parameters").iter().chain(root.entries("definitions"))
    {
        if !scope.used.contains(key) {
            scope.trial(|scope| scope.look_up(key, place).map(drop));
        }
    }
}
