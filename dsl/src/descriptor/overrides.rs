//! Refuses what a file that extends another states to no effect. Mostly it is a misspelt name,
//! which adds an item where it was meant to replace one.

use super::document::{Content, Node, refuse_at};
use super::scope::Scope;
use crate::context::{MOST_ERRORS, has_failed};
use crate::suggest;
use std::collections::BTreeSet;
use tilekiln_ir::Location;

/// Each section whose items are used by name, and what one of them is called.
const SECTIONS: [(&str, &str); 10] = [
    ("parameters", "parameter"),
    ("definitions", "definition"),
    ("repeats", "repeat"),
    ("layouts", "layout"),
    ("scalar", "scalar"),
    ("tensor", "tensor"),
    ("weight", "weight"),
    ("grid", "grid axis"),
    ("phase", "phase"),
    ("defaults", "table of defaults"),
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

/// Adds the words of every string in `node`, other than an item's own name.
fn add_words<'a>(node: &'a Node, words: &mut BTreeSet<&'a str>) {
    match &node.content {
        Content::Text(text) => words.extend(text.split(|c: char| c != '_' && !c.is_alphanumeric())),
        Content::List(items) => items.iter().for_each(|item| add_words(item, words)),
        Content::Table(entries) => {
            entries.iter().filter(|it| it.key != "name").for_each(|it| add_words(&it.node, words));
        }
        Content::Number(_) | Content::Truth(_) => {}
    }
}

impl Override {
    /// Adds those of `tree`, which extends `base`, to those of the files before it.
    pub fn collect(all: &mut Vec<Override>, tree: &Node, base: &Node, is_last: bool) {
        let mut words = BTreeSet::new();
        add_words(tree, &mut words);
        for (section, what) in SECTIONS {
            let inherited: BTreeSet<_> = names(base, section).into_iter().map(|it| it.0).collect();
            for (name, place) in names(tree, section) {
                let is_new = !inherited.contains(name);
                // A later file may well replace what read an item of this one.
                let is_own = is_new && words.contains(name);
                // And only some values of the parameters may need one of these.
                let is_optional = is_own && ["parameters", "definitions"].contains(&section);
                if is_last && !is_optional || is_new && section != "defaults" && !is_own {
                    let (name, place) = (name.to_owned(), place.clone());
                    all.push(Override { section, what, name, place, is_new });
                }
            }
        }
    }

    fn is_used(&self, scope: &Scope<'_>) -> bool {
        let root = scope.root;
        match self.section {
            "layouts" => root
                .items("weight")
                .iter()
                .any(|weight| weight.get("layout").and_then(Node::text) == Some(&self.name)),
            "defaults" => scope.called.contains(self.name.as_str()),
            // It holds its place in the image, or in the arguments that hosts pass.
            "weight" if root.get("weight_image").is_some() => true,
            "scalar" | "tensor" | "weight" | "grid" if !self.is_new => true,
            _ => scope.needed.contains(&self.name) || scope.absent.contains(&*self.name),
        }
    }
}

/// Call it once every phase has been evaluated.
pub fn check(scope: &Scope<'_>, overrides: &[Override]) {
    if has_failed() {
        return;
    }
    for unused in overrides.iter().filter(|it| !it.is_used(scope)).take(MOST_ERRORS) {
        let Override { section, what, name, place, is_new } = unused;
        if names(scope.root, section).iter().all(|kept| kept.0 != name) {
            continue;
        }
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
