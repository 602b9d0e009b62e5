//! Finds a descriptor and those that it extends, and merges them into one tree.

use super::document::{Content, Entry, Node, every, refuse_at, unknown};
use super::overrides::Override;
use crate::context::report;
use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use tilekiln_ir::input::{self, LARGEST_TOML_BYTES};
use tilekiln_ir::{Diagnostic, Location};

const VERSION: f64 = 1.0;
const MOST_FILES: usize = 16;
const MOST_ITEMS: usize = 4096;

/// Lists of named items, whose order matters.
pub const LISTS: [&str; 5] = ["scalar", "tensor", "weight", "grid", "phase"];
/// Tables, whose order does not.
const TABLES: [&str; 6] =
    ["parameters", "requires", "definitions", "layouts", "repeats", "defaults"];
const OTHER_KEYS: [&str; 7] =
    ["version", "extends", "summary", "allow", "weight_image", "test_case", "bench_case"];

/// Descriptors that are embedded in the program: each one's path and text.
pub type Library = &'static [(&'static str, &'static str)];

#[derive(Clone, Debug)]
pub struct File {
    pub path: PathBuf,
    pub origin: Origin,
    pub library: Library,
}

#[derive(Clone, Debug)]
pub enum Origin {
    Given(String),
    Disk,
    /// From the library. What it extends is there too, so it never depends on the disk.
    Embedded(Cow<'static, str>),
}

pub struct Merged {
    pub root: Node,
    pub overrides: Vec<Override>,
}

impl File {
    /// Reads it, and adds every path that is read from the disk to `read`.
    pub fn load(&self, read: &mut Vec<PathBuf>) -> Option<Merged> {
        let mut trees = vec![self.tree(read)?];
        let mut file = self.clone();
        while let Some(extends) = trees.last()?.get("extends") {
            if trees.len() == MOST_FILES {
                let found =
                    format!("`extends` goes in a circle, or through over {MOST_FILES} files");
                return refuse_at(&extends.place, found, "the last descriptor must extend nothing");
            }
            file = file.base(extends)?;
            trees.push(file.tree(read)?);
        }
        let root = Node { place: trees[0].place.clone(), content: Content::Table(vec![]) };
        let mut merged = Merged { root, overrides: vec![] };
        let last = trees.len() - 1;
        for (depth, mut tree) in trees.into_iter().rev().enumerate() {
            if depth > 0 {
                Override::collect(&mut merged.overrides, &tree, &merged.root, depth == last);
            }
            share_flags(&mut tree)?;
            merge_table(&mut merged.root, tree, &merge_section)?;
        }
        Some(merged)
    }

    fn base(&self, extends: &Node) -> Option<File> {
        let name = extends.text()?;
        let path = self.path.parent().unwrap_or(Path::new("")).join(name);
        let on_disk = !matches!(self.origin, Origin::Embedded(_)) && path.is_file();
        if on_disk {
            return Some(File { path, origin: Origin::Disk, ..*self });
        }
        let wanted = name.trim_start_matches("../").trim_start_matches("./");
        let beside = self.library.iter().find(|file| Path::new(file.0) == path);
        match beside.or_else(|| self.library.iter().find(|f| Path::new(f.0).ends_with(wanted))) {
            Some(&(path, text)) => {
                Some(File { path: path.into(), origin: Origin::Embedded(text.into()), ..*self })
            }
            None => refuse_at(
                &extends.place,
                format!("there is no descriptor at {}", path.display()),
                "`extends` is a path from this file's folder, such as \"base.toml\"",
            ),
        }
    }

    fn tree(&self, read: &mut Vec<PathBuf>) -> Option<Node> {
        let tree = self.document(read)?;
        check_version(&tree, "descriptor")?;
        if let (Some(step), None) = (tree.get("step"), tree.get("phase")) {
            let help = "name one of its kernels";
            return refuse_at(&step.place, "this is a plan, and not one kernel", help);
        }
        check_misplaced(&tree)?;
        tree.with_keys(&[&OTHER_KEYS[..], &LISTS, &TABLES].concat()).cloned()
    }

    /// Its TOML, whatever keys that has.
    pub(super) fn document(&self, read: &mut Vec<PathBuf>) -> Option<Node> {
        let name = self.path.display().to_string();
        let start = Location::new(name.as_str(), 1, 1);
        let given = |text: &str| input::read_rest(text.as_bytes(), 0, LARGEST_TOML_BYTES);
        let bytes = match &self.origin {
            Origin::Given(text) => given(text),
            Origin::Embedded(text) => given(text),
            Origin::Disk => {
                read.push(self.path.clone());
                input::read(&self.path, LARGEST_TOML_BYTES)
            }
        };
        let failure = |error: io::Error| {
            let mut found = Diagnostic::new(format!("cannot read {name}: {error}"));
            if error.kind() == io::ErrorKind::NotFound && self.path.is_relative() {
                let folder = std::env::current_dir().ok();
                found.help = folder.map(|it| format!("this path starts at {}", it.display()));
            }
            found.at(&start)
        };
        let bytes = bytes.map_err(failure).map_or_else(report, Some)?;
        Node::parse(&name, input::text(&name, &bytes).map_or_else(report, Some)?)
    }
}

/// Gives a file's `allow` to those of its own phases that have none, and so to no other file's.
fn share_flags(tree: &mut Node) -> Option<()> {
    let Content::Table(entries) = &mut tree.content else { return None };
    let Some(at) = entries.iter().position(|entry| entry.key == "allow") else { return Some(()) };
    let allow = entries.remove(at);
    super::phases::flags(&allow.node)?;
    if entries.iter().all(|entry| entry.key != "phase") {
        let help = "it holds for this file's own phases; restate those that it is meant for";
        return refuse_at(&allow.place, "this file has no phase, so `allow` changes nothing", help);
    }
    for entry in entries.iter_mut().filter(|entry| entry.key == "phase") {
        let Content::List(phases) = &mut entry.node.content else { continue };
        for phase in phases.iter_mut().filter(|phase| phase.get("allow").is_none()) {
            if let Content::Table(keys) = &mut phase.content {
                keys.push(allow.clone());
            }
        }
    }
    Some(())
}

/// In TOML, a key after `[table]` belongs to that table.
fn check_misplaced(tree: &Node) -> Option<()> {
    let has_table = |node: &Node| match &node.content {
        Content::List(items) => items.iter().any(|item| matches!(item.content, Content::Table(_))),
        content => matches!(content, Content::Table(_)),
    };
    for table in ["parameters", "definitions", "repeats"] {
        for Entry { key, place, node } in tree.entries(table) {
            if has_table(node) && [&OTHER_KEYS[..], &LISTS].concat().contains(&key.as_str()) {
                let found = format!("`{key}` is inside `[{table}]` here");
                return refuse_at(place, found, "move it above the file's first `[table]`");
            }
        }
    }
    Some(())
}

pub(super) fn check_version(tree: &Node, what: &str) -> Option<()> {
    let advice = format!("write `version = {VERSION}` before the first table");
    match tree.get("version") {
        Some(Node { content: Content::Number(VERSION), .. }) => Some(()),
        Some(Node { content: Content::Number(version), place }) => {
            let allowed = format!("this tilekiln reads version {VERSION}");
            refuse_at(place, format!("this {what} has version {version}"), allowed)
        }
        Some(other) => other.wrong("a number"),
        None => refuse_at(&tree.place, format!("this {what} has no version"), advice),
    }
}

type Merge<'a> = &'a dyn Fn(&str, &mut Node, Node) -> Option<()>;

/// Merges each entry of `new` into the entry of that key, which starts as an empty table or list.
fn merge_table(old: &mut Node, new: Node, merge: Merge<'_>) -> Option<()> {
    check_count(&new, new.table()?.len())?;
    let (Content::Table(old), Content::Table(new)) = (&mut old.content, new.content) else {
        return None;
    };
    let merged = new.into_iter().map(|Entry { key, place, node }| {
        let at = old.iter().position(|entry| entry.key == key).unwrap_or_else(|| {
            let listed = matches!(node.content, Content::List(_));
            let content = if listed { Content::List(vec![]) } else { Content::Table(vec![]) };
            let node = Node { place: node.place.clone(), content };
            old.push(Entry { key: key.clone(), place: place.clone(), node });
            old.len() - 1
        });
        old[at].place = place;
        merge(&key, &mut old[at].node, node)
    });
    every(merged).map(drop)
}

fn check_count(node: &Node, count: usize) -> Option<()> {
    if count > MOST_ITEMS {
        let allowed = format!("the limit is {MOST_ITEMS}; `repeats` make loops of phases");
        return refuse_at(&node.place, format!("there are {count} items here"), allowed);
    }
    Some(())
}

fn replace(_: &str, old: &mut Node, new: Node) -> Option<()> {
    *old = new;
    Some(())
}

fn merge_section(key: &str, old: &mut Node, new: Node) -> Option<()> {
    match key {
        "defaults" => merge_table(old, new, &|_, old, new| merge_table(old, new, &replace)),
        _ if TABLES.contains(&key) => merge_table(old, new, &replace),
        _ if LISTS.contains(&key) => merge_list(key, old, &new),
        _ => replace(key, old, new),
    }
}

/// An item replaces the inherited one of its name. Otherwise it goes last, or `insert_before` one.
fn merge_list(what: &str, old: &mut Node, new: &Node) -> Option<()> {
    check_count(new, new.list()?.len())?;
    let Content::List(items) = &mut old.content else { return None };
    let mut names: Vec<_> = every(items.iter().map(|item| item.name().map(str::to_owned)))?;
    let mut seen = std::collections::BTreeSet::new();
    let merged = new.list()?.iter().map(|item| {
        let (name, place) = (item.name()?, &item.get("name")?.place);
        if !seen.insert(name) {
            return refuse_at(place, format!("there is already a {what} `{name}`"), "rename one");
        }
        let position = |names: &[String], name: &str| names.iter().position(|other| other == name);
        let (inherited, removed) = (position(&names, name), item.flag("remove")?);
        match inherited {
            Some(at) => drop((items.remove(at), names.remove(at))),
            None if removed => return unknown(place, what, name, &names),
            None => {}
        }
        let at = match item.get("insert_before") {
            Some(next) => position(&names, next.text()?)
                .or_else(|| unknown(&next.place, what, next.text()?, &names))?,
            None => inherited.unwrap_or(items.len()),
        };
        if !removed {
            items.insert(at, item.clone());
            names.insert(at, name.to_owned());
        }
        Some(())
    });
    every(merged).map(drop)
}

/// Checks the keys of an item of one of the [`LISTS`].
pub fn item_with_keys<'a>(item: &'a Node, keys: &[&str]) -> Option<&'a Node> {
    item.with_keys(&[&["name"], keys, &["insert_before", "remove"]].concat())
}
