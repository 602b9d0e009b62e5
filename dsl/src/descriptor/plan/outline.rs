//! Checks a plan's keys and how its groups use each other, before any step is written out.

use super::super::document::{Content, Entry, Node, every, refuse_at, unknown};
use crate::context::report;
use std::collections::{BTreeMap, BTreeSet};
use tilekiln_ir::Location;
use tilekiln_ir::tile::check_identifier;

/// With groups and repeats written out.
pub const MOST_STEPS: usize = 50_000;
const DEEPEST_GROUP: usize = 16;

const KEYS: [&str; 9] = [
    "version",
    "summary",
    "specialise",
    "parameters",
    "inputs",
    "outputs",
    "state",
    "group",
    "step",
];
const GROUP_KEYS: [&str; 4] = ["parameters", "inputs", "outputs", "step"];
const STEP_KEYS: [&str; 11] = [
    "name",
    "kernel",
    "group",
    "repeat",
    "carry",
    "when",
    "parameters",
    "scalars",
    "inputs",
    "prefix",
    "weights",
];

pub fn check(root: &Node) -> Option<()> {
    let groups = root.entries("group");
    let own = [check_body(root, &KEYS, groups, "plan")];
    every(groups.iter().map(|it| check_body(&it.node, &GROUP_KEYS, groups, "group")).chain(own))?;
    let mut counter = Counter { root, open: Vec::new(), known: BTreeMap::new() };
    groups.iter().try_for_each(|it| counter.group(&it.key, &it.place).map(drop))?;
    counter.steps(root).map(drop)
}

/// Names become parts of files' names.
pub fn identifier<'a>(name: &'a str, place: &Location) -> Option<&'a str> {
    check_identifier(name).map_or_else(|error| report(error.at(place)), |()| Some(name))
}

pub fn too_many<T>(place: &Location) -> Option<T> {
    let allowed = format!("the limit is {MOST_STEPS}, with groups and repeats written out");
    refuse_at(place, "this plan has too many steps", allowed)
}

fn check_body(body: &Node, keys: &[&str], groups: &[Entry], what: &str) -> Option<()> {
    let (known_keys, mut names) = (body.with_keys(keys), BTreeSet::new());
    let parameters = body.entries("parameters").iter().map(|Entry { key, place, node }| {
        if matches!(node.content, Content::Table(_))
            || keys.contains(&key.as_str()) && is_list_of_names(node)
        {
            let found = format!("`{key}` is inside `[parameters]` here");
            return refuse_at(place, found, "move it above that table");
        }
        identifier(key, place).map(drop)
    });
    let steps = body.items("step").iter().map(|step| {
        let name = step.with_keys(&STEP_KEYS)?.required("name")?;
        if !names.insert(identifier(name.text()?, &name.place)?) {
            let found = format!("there is already a step `{}`", name.text()?);
            return refuse_at(&name.place, found, "rename one, and say which `kernel` it runs");
        }
        check_step(step, groups)
    });
    every(parameters.chain(steps)).and(known_keys)?;
    if body.items("step").is_empty() {
        return refuse_at(&body.place, format!("this {what} has no step"), "add a `step`");
    }
    Some(())
}

/// Such as the `outputs` that were meant for the table before.
fn is_list_of_names(node: &Node) -> bool {
    let is_name = |item: &Node| match &item.content {
        Content::Text(text) => text.contains('.') && text.starts_with(char::is_alphabetic),
        content => matches!(content, Content::Table(_)),
    };
    matches!(&node.content, Content::List(items) if items.iter().any(is_name))
}

fn check_step(step: &Node, groups: &[Entry]) -> Option<()> {
    if let (Some(carry), None) = (step.get("carry"), step.get("repeat")) {
        return refuse_at(
            &carry.place,
            "this step has a `carry`, but no `repeat`",
            "add one, or remove this",
        );
    }
    let Some(group) = step.get("group") else { return Some(()) };
    for key in ["kernel", "scalars", "weights"] {
        if let Some(node) = step.get(key) {
            let found = format!("a step that runs a group has no `{key}`");
            return refuse_at(&node.place, found, "give it to the group's own steps");
        }
    }
    let name = group.text()?;
    if groups.iter().all(|it| it.key != name) {
        return unknown(&group.place, "group", name, groups.iter().map(|it| &it.key));
    }
    Some(())
}

/// Counts steps with groups written out, and every repeat taken once.
struct Counter<'a> {
    root: &'a Node,
    open: Vec<&'a str>,
    /// Each group's steps, and how many groups deep it is.
    known: BTreeMap<&'a str, (usize, usize)>,
}

impl<'a> Counter<'a> {
    fn group(&mut self, name: &'a str, place: &Location) -> Option<(usize, usize)> {
        if let Some(first) = self.open.iter().position(|open| *open == name) {
            let circle = format!("break {} -> {name}", self.open[first..].join(" -> "));
            return refuse_at(place, format!("the group `{name}` uses itself"), circle);
        }
        let known = self.known.get(name).copied();
        if self.open.len() + known.map_or(1, |it| it.1) > DEEPEST_GROUP {
            let allowed = format!("the limit is {DEEPEST_GROUP} levels");
            return refuse_at(place, "groups are nested too deeply here", allowed);
        }
        known.or_else(|| {
            self.open.push(name);
            let (steps, depth) = self.steps(self.root.get("group")?.get(name)?)?;
            self.open.pop();
            Some(*self.known.entry(name).or_insert((steps, depth + 1)))
        })
    }

    fn steps(&mut self, body: &'a Node) -> Option<(usize, usize)> {
        body.items("step").iter().try_fold((0, 0), |(count, depth), step| {
            let inner =
                step.get("group").map_or(Some((0, 0)), |it| self.group(it.text()?, &it.place))?;
            match count + 1 + inner.0 {
                count @ ..=MOST_STEPS => Some((count, inner.1.max(depth))),
                _ => too_many(&step.place),
            }
        })
    }
}
