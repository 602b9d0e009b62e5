//! Refuses what a file that extends another states to no effect. Mostly it is a misspelt name,
//! which adds an item where it was meant to replace one.

use super::document::{Node, refuse_at};
use super::scope::Scope;
use crate::context::has_failed;
use crate::suggest;
use tilekiln_ir::Location;

/// Each section whose items are used by name, and what one of them is called.
const SECTIONS: [(&str, &str); 8] = [
    ("parameters", "parameter"),
    ("definitions", "definition"),
    ("repeats", "repeat"),
    ("layouts", "layout"),
    ("scalar", "scalar"),
    ("tensor", "tensor"),
    ("weight", "weight"),
    ("phase", "phase"),
];

/// An entry or item of such a file.
pub struct Override {
    section: &'static str,
    what: &'static str,
    name: String,
    place: Location,
    /// Whether the files that it extends have none of that name.
    is_new: bool,
}

fn names<'a>(tree: &'a Node, section: &str) -> Vec<(&'a str, &'a Location)> {
    if !super::files::LISTS.contains(&section) {
        return tree.entries(section).iter().map(|it| (it.key.as_str(), &it.place)).collect();
    }
    let kept = tree.items(section).iter().filter(|item| item.flag("remove") == Some(false));
    kept.filter_map(|item| Some((item.name()?, &item.get("name")?.place))).collect()
}

impl Override {
    /// Those of `tree`. A later file may well replace what read an item, so unless this one
    /// `is_last`, only its new parameters count.
    pub fn all(tree: &Node, base: &Node, is_last: bool) -> Vec<Override> {
        let mut all = Vec::new();
        for &(section, what) in &SECTIONS[..if is_last { SECTIONS.len() } else { 1 }] {
            let inherited = names(base, section);
            for (name, place) in names(tree, section) {
                let is_new = inherited.iter().all(|old| old.0 != name);
                let (name, place) = (name.to_owned(), place.clone());
                all.extend((is_last || is_new).then_some(Override {
                    section,
                    what,
                    name,
                    place,
                    is_new,
                }));
            }
        }
        all
    }

    fn is_used(&self, scope: &Scope<'_>) -> bool {
        let root = scope.root;
        match self.section {
            "layouts" => root
                .items("weight")
                .iter()
                .any(|weight| weight.get("layout").and_then(Node::text) == Some(&self.name)),
            // It holds its place in the image, or in the arguments that hosts pass.
            "weight" if root.get("weight_image").is_some() => true,
            "scalar" | "tensor" | "weight" if !self.is_new => true,
            _ => scope.needed.contains(&self.name),
        }
    }
}

/// Call it once every phase has been evaluated.
pub fn check(scope: &Scope<'_>, overrides: &[Override]) {
    if has_failed() {
        return;
    }
    for unused in overrides.iter().filter(|it| !it.is_used(scope)) {
        let Override { section, what, name, place, is_new } = unused;
        if *is_new {
            let others = names(scope.root, section).into_iter().map(|other| other.0);
            let help = suggest::choices(name, others.filter(|other| other != name));
            let found = format!("the {what} `{name}` overrides nothing, and is never used");
            refuse_at::<()>(place, found, help);
        } else {
            let found = format!("the {what} `{name}` is never used, so this changes nothing");
            refuse_at::<()>(place, found, "remove it");
        }
    }
}
