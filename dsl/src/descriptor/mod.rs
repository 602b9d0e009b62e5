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
mod syntax;

pub(crate) use added::Added;
pub use added::Operation;
pub(crate) use files::{File, Library, Origin};

use crate::{context, declare};
use document::{Entry, every};
use files::{LISTS, Merged};
use scope::{Kind, Scope};

/// Builds the kernel that `file` describes.
pub(crate) fn build(file: &File, added: &[Added]) -> Option<()> {
    let Merged { root, overrides } = file.load(&mut Vec::new())?;
    context::at(&root.place, || {
        let mut scope = Scope::new(&root, added);
        let defaults =
            every(root.entries("defaults").iter().map(|of| call::check_defaults(added, of)));
        declare_names(&mut scope).and(defaults)?;
        if let Some(summary) = root.get("summary").and_then(|summary| summary.text()) {
            let summary = summary.replace(char::is_control, " ");
            let line = summary.split_whitespace().collect::<Vec<_>>().join(" ");
            context::update(|context| context.builder.signature.summary = line);
        }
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
        Some(())
    })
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
    for Entry { key, place, .. } in
        root.entries("parameters").iter().chain(root.entries("definitions"))
    {
        if !scope.used.contains(key) {
            scope.trial(|scope| scope.look_up(key, place).map(drop));
        }
    }
}
