//! A plan's tensors, and the names by which steps find them.

use super::super::document::{Content, Node, every, refuse_at};
use super::super::syntax::{Argument, Form, Term};
use super::Wiring;
use super::expressions::Value;
use crate::suggest;
use std::collections::{BTreeMap, BTreeSet};
use tilekiln_ir::plan::{Function, Number, Role, Tensor};
use tilekiln_ir::signature::LARGEST_EXTENT;
use tilekiln_ir::storage::Storage;
use tilekiln_ir::{Element, Location};

/// The type, shape and storage of a tensor.
#[derive(Clone)]
pub struct Shape {
    pub element: Element,
    pub extents: Vec<Number>,
    pub storage: Storage,
}

/// A tensor, as some step or output reads it.
#[derive(Clone)]
pub struct Source {
    pub tensor: usize,
    /// Those that it is reshaped to.
    pub extents: Option<Vec<Number>>,
}

/// The inputs or outputs of a step, in order.
pub type Named = Vec<(String, Source)>;

pub struct Slot {
    pub name: String,
    pub role: Role,
    /// An input that is only named takes it from its first reader.
    pub shape: Option<Shape>,
    pub is_read: bool,
    pub is_written: bool,
}

#[derive(Default)]
pub struct Tensors {
    pub slots: Vec<Slot>,
    /// What the steps so far have given, by full name.
    given: BTreeMap<String, Source>,
    /// The steps that had an error. Their readers stay silent.
    failed: BTreeSet<String>,
}

impl Tensors {
    pub fn add(&mut self, name: String, role: Role, shape: Option<Shape>) -> Source {
        self.slots.push(Slot { name, role, shape, is_read: false, is_written: false });
        Source { tensor: self.slots.len() - 1, extents: None }
    }

    pub fn shape(&self, source: &Source) -> Option<Shape> {
        let own = self.slots[source.tensor].shape.clone()?;
        Some(Shape { extents: source.extents.clone().unwrap_or(own.extents), ..own })
    }

    /// As `shape`, where it must be known by now.
    pub fn known(&self, source: &Source, place: &Location) -> Option<Shape> {
        self.shape(source).or_else(|| {
            let name = &self.slots[source.tensor].name;
            let fix = format!(
                "declare it: `inputs = [{{ name = \"{name}\", type = ..., shape = [...] }}]`"
            );
            refuse_at(place, format!("the shape of `{name}` is not known yet"), fix)
        })
    }

    /// Names a step's outputs. The step's own name stands for the first.
    pub fn publish(&mut self, step: &str, outputs: Option<&Named>) {
        let Some(outputs) = outputs else {
            self.failed.insert(step.to_owned());
            return;
        };
        self.given.extend(outputs.first().map(|(_, first)| (step.to_owned(), first.clone())));
        self.given.extend(outputs.iter().map(|(name, it)| (format!("{step}.{name}"), it.clone())));
    }

    pub fn finish(self) -> Option<Vec<Tensor>> {
        self.slots.into_iter().map(|slot| Some(slot.shape?.named(slot.name, slot.role))).collect()
    }
}

impl Shape {
    pub fn named(self, name: String, role: Role) -> Tensor {
        Tensor { name, element: self.element, extents: self.extents, storage: self.storage, role }
    }
}

impl Wiring<'_> {
    pub(super) fn describe(&self, Shape { element, extents, storage }: &Shape) -> String {
        let extents: Vec<_> = self.numbers.all(extents).iter().map(f64::to_string).collect();
        match storage {
            Storage::Planes { slot_bits } => {
                format!("{element} [{}] in planes {slot_bits:?}", extents.join(", "))
            }
            _ => format!("{element} [{}]", extents.join(", ")),
        }
    }

    /// The tensor that a string names.
    pub(super) fn source(&mut self, node: &Node) -> Option<Source> {
        let text = self.text(node)?;
        if !text.contains('(') {
            return self.find(text.trim(), &node.place);
        }
        let term = self.term(&Node { place: node.place.clone(), content: Content::Text(text) })?;
        self.source_of(&term)
    }

    pub(super) fn source_of(&mut self, term: &Term) -> Option<Source> {
        match &*term.form {
            Form::Name(name) => self.find(name, &term.place),
            Form::Call(name, arguments) if name == "reshape" && arguments.len() == 2 => {
                self.reshape(arguments)
            }
            _ => refuse_at(
                &term.place,
                "this is not a tensor",
                "write its name, or `reshape(name, [extent, ...])`",
            ),
        }
    }

    /// Within a group, names start at the group. States are seen everywhere.
    fn find(&mut self, name: &str, place: &Location) -> Option<Source> {
        let (level, Tensors { slots, given, failed }) = (self.levels.last()?, &self.tensors);
        let full = format!("{}{name}", level.path);
        let ports = slots.iter().enumerate().take_while(|(_, slot)| slot.role != Role::Result);
        let states = ports.filter(|(_, slot)| slot.role == Role::State);
        let input = level.inputs.iter().find(|input| input.0 == name).map(|input| &input.1);
        let state = || {
            states
                .clone()
                .find(|it| it.1.name == name)
                .map(|it| Source { tensor: it.0, extents: None })
        };
        if let Some(found) = input.or(given.get(&full)).cloned().or_else(state) {
            return Some(found);
        }
        let mut ends = full.match_indices('.').map(|it| it.0).chain([full.len()]);
        if ends.any(|end| failed.contains(&full[..end])) {
            return None;
        }
        let steps = given.keys().filter_map(|other| other.strip_prefix(&level.path));
        let steps =
            steps.filter(|other| other.matches('.').count() <= name.matches('.').count().max(1));
        let names = level
            .inputs
            .iter()
            .map(|it| it.0.as_str())
            .chain(states.map(|it| &*it.1.name))
            .chain(steps);
        let whole = if self.levels.len() == 1 { "plan" } else { "group" };
        let found = format!("`{name}` is no input of the {whole}, or output of an earlier step");
        refuse_at(place, found, suggest::choices(name, names))
    }

    /// One extent may be -1, for what the others leave.
    fn reshape(&mut self, arguments: &[Argument]) -> Option<Source> {
        let (source, place) = (self.source_of(&arguments[0].term)?, &arguments[1].term.place);
        let (shape, extents) =
            (self.tensors.known(&source, place)?, self.evaluate(&arguments[1].term)?);
        let mut extents = self.extents(&extents, place)?;
        let count = self.numbers.product(&shape.extents);
        if let Some(open) = self.numbers.all(&extents).iter().position(|&extent| extent == -1.0) {
            let others = self.numbers.product(&[&extents[..open], &extents[open + 1..]].concat());
            let quotient = self.numbers.apply(Function::Div, count, others);
            extents[open] = self.numbers.of_one(Function::Floor, quotient);
        }
        self.check_extents(&extents, place)?;
        let (name, wanted) =
            (&self.tensors.slots[source.tensor].name, self.numbers.product(&extents));
        let what = || format!("the number of elements in `{name}`");
        if shape.storage != Storage::RowMajor || !self.numbers.require([count, wanted], what) {
            let found = format!("`{name}` is {}", self.describe(&shape));
            let allowed = format!(
                "only a row-major tensor of {} elements can have this shape",
                self.numbers.value(wanted)
            );
            return refuse_at(place, found, allowed);
        }
        Some(Source { extents: Some(extents), ..source })
    }

    pub(super) fn extents(&mut self, list: &Value, place: &Location) -> Option<Vec<Number>> {
        match list {
            Value::List(items) if (1..=16).contains(&items.len()) => {
                every(items.iter().map(|item| self.as_number(item, place)))
            }
            other => self.fixed(other, place, |found| found.wrong("a list of 1 to 16 extents")),
        }
    }

    pub(super) fn check_extents(&mut self, extents: &[Number], place: &Location) -> Option<()> {
        let is_extent = |it: &f64| it.fract() == 0.0 && (0.0..=LARGEST_EXTENT.into()).contains(it);
        let Some(wrong) = self.numbers.all(extents).into_iter().find(|it| !is_extent(it)) else {
            return Some(());
        };
        let allowed = format!("it must be a whole number from 0 to {LARGEST_EXTENT}");
        refuse_at(place, format!("this shape has the extent {wrong}"), allowed)
    }
}
