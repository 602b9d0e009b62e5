//! Writes out a plan's steps: their conditions, their repeats and their groups.

use super::super::datum::Datum;
use super::super::document::{Entry, Node, every, refuse_at, unknown};
use super::Wiring;
use super::expressions::{Level, Value, short};
use super::outline::{MOST_STEPS, identifier, too_many};
use super::tensors::{Named, Source};
use tilekiln_ir::Location;

/// What a step is given: the name of its input, the tensor, and where each is written.
pub struct Input {
    pub name: String,
    pub source: Source,
    pub places: [Location; 2],
}

/// One round of a step.
pub struct Round<'a> {
    pub step: &'a Node,
    /// With those of its groups.
    pub name: String,
    /// What goes before the names of its weights.
    pub prefix: String,
    pub inputs: Vec<Input>,
}

/// The parts that are not empty, with dots between them.
pub fn dotted(parts: &[&str]) -> String {
    Vec::from_iter(parts.iter().copied().filter(|part| !part.is_empty())).join(".")
}

impl<'a> Wiring<'a> {
    /// `rounds` is the product of the repeats that the level is in.
    pub(super) fn run_steps(&mut self, rounds: usize) {
        for step in self.level().body.items("step") {
            let outputs = self.step(step, rounds);
            let name = format!("{}{}", self.level().path, step.name().unwrap_or_default());
            self.tensors.publish(&name, outputs.as_ref());
            (self.level().last, self.level().index) = (outputs, None);
        }
    }

    fn step(&mut self, step: &'a Node, rounds: usize) -> Option<Named> {
        let repeat = step.get("repeat");
        let count = repeat.map_or(Some(1), |node| {
            let value = self.value(node)?;
            match self.fixed(&value, &node.place, Datum::number)? {
                count if count * rounds as f64 > MOST_STEPS as f64 => too_many(&node.place),
                count if count >= 0.0 && count.fract() == 0.0 => Some(count as usize),
                count => refuse_at(
                    &node.place,
                    format!("this repeats {count} times"),
                    "write a whole number, from 0",
                ),
            }
        })?;
        let (first, mut last) = (self.first_input(step)?, None);
        for number in 0..count {
            self.rounds += 1;
            if self.rounds > MOST_STEPS {
                return if self.rounds == MOST_STEPS + 1 { too_many(&step.place) } else { None };
            }
            self.level().index =
                repeat.map(|_| Value::Number(self.numbers.constant(number as f64)));
            let own =
                dotted(&[step.name()?, &repeat.map(|_| number.to_string()).unwrap_or_default()]);
            let name = short(format!("{}{own}", self.level().path), &step.place)?;
            let runs = step.get("when").map_or(Some(true), |node| {
                let value = self.value(node)?;
                self.fixed(&value, &node.place, Datum::truth)
            })?;
            if !runs {
                continue;
            }
            let prefix = step.get("prefix").map_or(Some(own), |node| self.text(node))?;
            let prefix = short(dotted(&[&self.level().prefix, &prefix]), &step.place)?;
            let inputs = self.inputs(step, first.as_deref(), last.as_ref())?;
            let round = Round { step, name: name.clone(), prefix, inputs };
            let outputs = match step.get("group") {
                Some(group) => self.group(group, round, rounds * count)?,
                None => self.launch(&round)?,
            };
            self.tensors.publish(&name, Some(&outputs));
            last = Some(outputs);
        }
        last.or_else(|| self.passed_on(step, first.as_deref()))
    }

    /// A step that is left out stands for its first input.
    fn passed_on(&mut self, step: &Node, first: Option<&str>) -> Option<Named> {
        let source = match first.and_then(|first| step.get("inputs")?.get(first)) {
            Some(node) => Some(self.source(node)?),
            None => self.level().last.as_ref()?.first().map(|it| it.1.clone()),
        };
        Some(source.map(|source| ("out".to_owned(), source)).into_iter().collect())
    }

    fn group_named(&self, group: &Node) -> Option<&'a Node> {
        self.root.get("group")?.get(group.text()?)
    }

    /// The names of a group's inputs.
    fn taken_by(&self, group: &'a Node) -> Option<Vec<&'a str>> {
        let Some(inputs) = group.get("inputs") else { return Some(vec!["x"]) };
        every(inputs.list()?.iter().map(|it| identifier(it.text()?, &it.place)))
    }

    fn first_input(&mut self, step: &'a Node) -> Option<Option<String>> {
        match step.get("group") {
            Some(group) => {
                Some(self.taken_by(self.group_named(group)?)?.first().map(|it| (*it).to_owned()))
            }
            None => Some(self.find_kernel(step)?.first_input.clone()),
        }
    }

    /// Without `inputs`, the first is what the step before gave. `before` is what the round before did.
    fn inputs(
        &mut self,
        step: &Node,
        first: Option<&str>,
        before: Option<&Named>,
    ) -> Option<Vec<Input>> {
        let here = &step.get("name")?.place;
        let implicit = |name: &str, from: &Named| {
            Some(Input {
                name: name.into(),
                source: from.first()?.1.clone(),
                places: [here.clone(), here.clone()],
            })
        };
        let mut inputs = Vec::new();
        match (before, step.get("carry")) {
            (Some(before), Some(carry)) => {
                for Entry { key, place, node } in carry.table()? {
                    let wanted = node.text()?;
                    let found = before.iter().find(|output| output.0 == wanted);
                    let names = before.iter().map(|output| &output.0);
                    let source =
                        found.or_else(|| unknown(&node.place, "output", wanted, names))?.1.clone();
                    inputs.push(Input {
                        name: key.clone(),
                        source,
                        places: [place.clone(), node.place.clone()],
                    });
                }
            }
            (Some(before), None) => inputs.extend(first.and_then(|first| implicit(first, before))),
            (None, _) => {}
        }
        let is_open = |name: &str, inputs: &[Input]| inputs.iter().all(|input| input.name != name);
        if let (None, Some(first)) = (step.get("inputs"), first.filter(|it| is_open(it, &inputs))) {
            inputs.extend(implicit(first, self.level().last.as_ref()?));
        }
        let written = step.entries("inputs").iter().filter(|entry| is_open(&entry.key, &inputs));
        let written = written.map(|Entry { key, place, node }| {
            Some(Input {
                name: key.clone(),
                source: self.source(node)?,
                places: [place.clone(), node.place.clone()],
            })
        });
        let written = every(written)?;
        inputs.extend(written);
        Some(inputs)
    }

    fn group(&mut self, name: &Node, round: Round<'a>, rounds: usize) -> Option<Named> {
        let body = self.group_named(name)?;
        let (taken, declared) = (self.taken_by(body)?, body.entries("parameters"));
        let mut level = Level::new(body, format!("{}.", round.name), round.prefix.clone());
        for Entry { key, place, node } in round.step.entries("parameters") {
            if declared.iter().all(|it| it.key != *key) {
                return unknown(place, "parameter", key, declared.iter().map(|it| &it.key));
            }
            level.values.insert(key.clone(), Some(self.value(node)?));
        }
        if let Some(Input { name, places, .. }) =
            round.inputs.iter().find(|it| !taken.contains(&&*it.name))
        {
            return unknown(&places[0], "input", name, &taken);
        }
        for name in taken {
            level.inputs.push((name.to_owned(), round.input(name)?.source.clone()));
        }
        level.last = Some(level.inputs.clone());
        self.levels.push(level);
        self.define_all();
        self.run_steps(rounds);
        let outputs = self.outputs();
        self.levels.pop();
        // Later rounds would only find the same mistakes again.
        outputs.map(|it| it.0).filter(|_| !crate::context::has_failed())
    }
}

impl Round<'_> {
    pub fn input(&self, name: &str) -> Option<&Input> {
        self.inputs.iter().find(|input| input.name == name).or_else(|| {
            let found = format!("the step `{}` has no source for `{name}`", self.name);
            refuse_at(&self.step.get("name")?.place, found, "add it to the step's `inputs`")
        })
    }
}
