//! A plan's inputs, states and outputs.

use super::super::datum::element_names;
use super::super::document::{Content, Entry, Node, every, refuse_at};
use super::Wiring;
use super::outline::identifier;
use super::tensors::{Named, Shape, Source};
use crate::context::has_failed;
use tilekiln_ir::plan::{Role, Tensor};
use tilekiln_ir::storage::Storage;
use tilekiln_ir::{Element, Location};

/// An input's name, whether it stands alone or in a table.
fn name_of(input: &Node) -> Option<&Node> {
    if matches!(input.content, Content::Table(_)) { input.required("name") } else { Some(input) }
}

impl Wiring<'_> {
    pub(super) fn declare_ports(&mut self) -> Option<()> {
        let root = self.root;
        let inputs = root.items("inputs").iter().map(|input| {
            let (name, mut shape) = (name_of(input)?, None);
            if matches!(input.content, Content::Table(_)) {
                shape = Some(self.declared(input.with_keys(&["name", "type", "shape"])?)?);
            }
            let source = self.declare(name.text()?, &name.place, Role::Input, shape)?;
            self.level().inputs.push((name.text()?.to_owned(), source));
            Some(())
        });
        every(inputs)?;
        self.level().last = Some(self.level().inputs.clone());
        let states = root.entries("state").iter().map(|Entry { key, place, node }| {
            let shape = self.declared(node.with_keys(&["type", "shape", "from"])?)?;
            self.declare(key, place, Role::State, Some(shape))
        });
        every(states).map(drop)
    }

    fn declare(
        &mut self,
        name: &str,
        place: &Location,
        role: Role,
        shape: Option<Shape>,
    ) -> Option<Source> {
        if self.tensors.slots.iter().any(|slot| slot.name == name) {
            return refuse_at(place, format!("`{name}` is listed twice"), "remove one");
        }
        Some(self.tensors.add(identifier(name, place)?.to_owned(), role, shape))
    }

    fn declared(&mut self, table: &Node) -> Option<Shape> {
        let mut types = element_names();
        types.retain(|it| it.1 != Element::Bool);
        let (element, node) =
            (table.required("type")?.choice("type", &types), table.required("shape")?);
        let list = self.value(node)?;
        let extents = self.extents(&list, &node.place)?;
        self.check_extents(&extents, &node.place)?;
        Some(Shape { element: element?, extents, storage: Storage::RowMajor })
    }

    /// What the level's `outputs` name, each with its place; or else what its last step gave.
    pub(super) fn outputs(&mut self) -> Option<(Named, Vec<Location>)> {
        let body = self.level().body;
        let written: Vec<_> = match body.get("outputs") {
            Some(Node { content: Content::Table(entries), .. }) => {
                every(entries.iter().map(|it| Some((identifier(&it.key, &it.place)?, &it.node))))?
            }
            _ => every(body.items("outputs").iter().map(|node| {
                if node.text()?.contains(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c))
                {
                    let fix = "give it one in a table: `outputs = { name = \"...\" }`";
                    return refuse_at(&node.place, "this output has no plain name", fix);
                }
                Some((node.text()?, node))
            }))?,
        };
        if written.is_empty() {
            let (last, step) = (self.level().last.clone()?, body.items("step").last()?);
            let places = vec![step.place.clone(); last.len()];
            return Some((last, places));
        }
        let places = written.iter().map(|(_, node)| node.place.clone()).collect();
        let sources =
            written.iter().map(|(name, node)| Some(((*name).to_owned(), self.source(node)?)));
        Some((every(sources)?, places))
    }

    /// Adds the steps that update the states, and gives the plan's outputs.
    pub(super) fn finish_ports(&mut self) -> Option<Vec<(usize, Tensor)>> {
        let (root, (named, places)) = (self.root, self.outputs()?);
        let is_stated = root.get("outputs").is_some_and(|it| it.size_bytes() > 1);
        let mut outputs: Vec<(usize, Tensor)> = Vec::new();
        for ((mut name, source), place) in named.into_iter().zip(&places) {
            let slot = &self.tensors.slots[source.tensor];
            if !is_stated {
                name = format!("{}.{name}", root.items("step").last()?.name()?);
            }
            let (own, earlier) = (&slot.name, outputs.iter().find(|it| it.0 == source.tensor));
            let (found, fix) = match (slot.role, earlier) {
                (Role::State, _) if !is_stated => continue,
                (_, Some((_, earlier))) if earlier.name == name => continue,
                (_, Some(_)) => (format!("`{own}` is an output already"), "remove one"),
                (Role::Input, _) => (
                    format!("`{own}` is an input of the plan"),
                    "an output is written as `step.tensor`",
                ),
                (Role::State, _) => (
                    format!("`{own}` is a state"),
                    "give what it is taken `from`, or a step's copy of it",
                ),
                (Role::Result, None) => {
                    outputs.push((
                        source.tensor,
                        self.tensors.shape(&source)?.named(name, Role::Result),
                    ));
                    continue;
                }
            };
            return refuse_at(place, found, fix);
        }
        let inputs = root.items("inputs");
        every(
            root.entries("state").iter().zip(inputs.len()..).map(|(it, at)| self.update(it, at)),
        )?;
        let unread =
            inputs.iter().zip(&self.tensors.slots).find(|it| !it.1.is_read && !has_failed());
        if let Some((input, slot)) = unread {
            return refuse_at(
                &name_of(input)?.place,
                format!("no step reads `{}`", slot.name),
                "remove it",
            );
        } else if self.steps.is_empty() && !has_failed() {
            return refuse_at(
                &root.place,
                "every step of this plan is left out",
                "change a `when` or a `repeat`",
            );
        }
        Some(outputs)
    }

    fn update(&mut self, Entry { key, place, node }: &Entry, state: usize) -> Option<()> {
        let Some(from) = node.get("from") else {
            if self.tensors.slots[state].is_written || has_failed() {
                return Some(());
            }
            let fix = "say which tensor it is taken `from`, or give it to a step that changes it in place";
            return refuse_at(place, format!("the state `{key}` never changes"), fix);
        };
        let source = self.source(from)?;
        if self.tensors.slots[source.tensor].role == Role::State {
            return refuse_at(
                &from.place,
                "a state cannot be taken from a state",
                "name an input, or an output of a step",
            );
        }
        let wanted = self.tensors.slots[state].shape.clone()?;
        self.connect(&source, &from.place, key, &wanted)?;
        self.copy(format!("{key}.update"), [source.tensor, state], &wanted, &from.place)
    }
}
