//! A plan's parameters and expressions. They mean what a descriptor's do, and keep their formulas.

use super::super::datum::Datum;
use super::super::document::{Content, Node, advanced, every, refuse_at};
use super::super::scope::Scope;
use super::super::settings::Settings;
use super::super::syntax::{Argument, Form, Term};
use super::super::{arithmetic, call};
use super::Wiring;
use super::tensors::Named;
use crate::{context, suggest};
use std::collections::BTreeMap;
use std::rc::Rc;
use tilekiln_ir::Location;
use tilekiln_ir::plan::{Function, Number};

/// In a step that repeats, the number of the round.
const INDEX: &str = "index";
const MOST_WORK_BYTES: usize = 16 << 20;
const DEEPEST_EVALUATION: u32 = 200;
const LONGEST_NAME_BYTES: usize = 1024;

#[derive(Clone)]
pub enum Value {
    Number(Number),
    Truth(bool),
    List(Rc<[Value]>),
    /// A name that the plan does not know, and its place. A descriptor may, as it knows `relu`.
    Word(Rc<(String, Location)>),
}

/// The plan itself, or one use of a group.
pub struct Level<'a> {
    pub body: &'a Node,
    /// What goes before the names of its steps, and before those of their weights.
    pub path: String,
    pub prefix: String,
    /// Its parameters so far; `None` after an error.
    pub values: BTreeMap<String, Option<Value>>,
    pending: Vec<String>,
    pub index: Option<Value>,
    pub inputs: Named,
    /// What its latest step gave, or else its inputs.
    pub last: Option<Named>,
}

impl<'a> Level<'a> {
    pub fn new(body: &'a Node, path: String, prefix: String) -> Self {
        let (values, pending, index, inputs, last) = Default::default();
        Level { body, path, prefix, values, pending, index, inputs, last }
    }
}

impl Wiring<'_> {
    /// Evaluates the level's parameters, and gives those that are numbers.
    pub(super) fn define_all(&mut self) -> Vec<(String, Number)> {
        let declared = self.level().body.entries("parameters").iter();
        let numbers = declared.filter_map(|it| match self.look_up(&it.key, &it.place)? {
            Value::Number(number) => Some((it.key.clone(), number)),
            _ => None,
        });
        numbers.collect()
    }

    /// Counts work, so that no plan takes long. Past the limit all fails, with one error.
    fn spend(&mut self, bytes: usize, place: &Location) -> Option<()> {
        if self.work > MOST_WORK_BYTES {
            return None;
        }
        self.work += bytes;
        if self.work > MOST_WORK_BYTES {
            let allowed = "the limit is 16 MiB of expressions, with groups and repeats written out";
            return refuse_at(place, "this plan is too large", allowed);
        }
        Some(())
    }

    pub(super) fn term(&mut self, node: &Node) -> Option<Term> {
        self.spend(node.size_bytes(), &node.place)?;
        Term::of(node)
    }

    pub(super) fn value(&mut self, node: &Node) -> Option<Value> {
        let term = self.term(node)?;
        self.evaluate(&term)
    }

    pub(super) fn number(&mut self, node: &Node) -> Option<Number> {
        let value = self.value(node)?;
        self.as_number(&value, &node.place)
    }

    pub(super) fn as_number(&mut self, value: &Value, place: &Location) -> Option<Number> {
        match value {
            Value::Number(number) => Some(*number),
            other => self.fixed(other, place, |datum| datum.wrong("a number")),
        }
    }

    /// Converts a value on which the plan's steps or kernels then depend.
    pub(super) fn fixed<T>(
        &mut self,
        value: &Value,
        place: &Location,
        convert: impl FnOnce(&Datum) -> Option<T>,
    ) -> Option<T> {
        let datum = self.datum(value, place)?;
        context::at(place, || convert(&datum))
    }

    fn datum(&mut self, value: &Value, place: &Location) -> Option<Datum> {
        self.spend(1, place)?;
        match value {
            Value::Number(number) => {
                Some(Datum::Number(self.numbers.fix(*number, || format!("the number at {place}"))))
            }
            Value::Truth(truth) => Some(Datum::Truth(*truth)),
            Value::List(items) => Datum::list_of(
                self.deeper(place, |this| every(items.iter().map(|it| this.datum(it, place))))?,
            ),
            Value::Word(word) => {
                refuse_at(&word.1, format!("unknown name `{}`", word.0), self.nearest(&word.0))
            }
        }
    }

    pub(super) fn nearest(&self, name: &str) -> String {
        let seen = self
            .levels
            .last()
            .into_iter()
            .chain(self.levels.first().filter(|_| self.levels.len() > 1));
        let names =
            seen.flat_map(|level| level.body.entries("parameters")).map(|it| it.key.as_str());
        let index = self.levels.last().and_then(|level| level.index.as_ref()).map(|_| INDEX);
        format!("{}; or declare it, in `parameters`", suggest::choices(name, names.chain(index)))
    }

    /// A value as a descriptor would have it written.
    pub(super) fn node(&mut self, value: &Value, place: &Location) -> Option<Node> {
        self.spend(1, place)?;
        let content = match value {
            Value::Word(word) => {
                return Some(Node {
                    place: word.1.clone(),
                    content: Content::Text(word.0.clone()),
                });
            }
            Value::List(items) => Content::List(
                self.deeper(place, |this| every(items.iter().map(|it| this.node(it, place))))?,
            ),
            Value::Truth(truth) => Content::Truth(*truth),
            Value::Number(_) => Content::Number(self.fixed(value, place, Datum::number)?),
        };
        Some(Node { place: place.clone(), content })
    }

    /// A string, with each `{expression}` in it replaced by that whole number.
    pub(super) fn text(&mut self, node: &Node) -> Option<String> {
        let (whole, mut text) = (node.text()?, String::new());
        self.spend(whole.len(), &node.place)?;
        let mut rest = whole;
        while let Some((before, after)) = rest.split_once('{') {
            let mut place = node.place.clone();
            [place.line, place.column] = whole[..whole.len() - after.len()]
                .chars()
                .fold([place.line, place.column], advanced);
            let Some((inside, after)) = after.split_once('}') else {
                return refuse_at(&place, "this `{` is never closed", "add a `}`");
            };
            let value =
                self.value(&Node { place: place.clone(), content: Content::Text(inside.into()) })?;
            text = short(
                format!("{text}{before}{}", self.fixed(&value, &place, Datum::whole)?),
                &place,
            )?;
            rest = after;
        }
        short(text + rest, &node.place)
    }

    fn deeper<T>(
        &mut self,
        place: &Location,
        body: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        if self.depth == DEEPEST_EVALUATION {
            self.work = usize::MAX;
            let allowed = format!("the limit is {DEEPEST_EVALUATION} levels");
            return refuse_at(place, "expressions are nested too deeply here", allowed);
        }
        self.depth += 1;
        let result = context::at(place, || body(self));
        self.depth -= 1;
        result
    }

    pub(super) fn evaluate(&mut self, term: &Term) -> Option<Value> {
        self.deeper(&term.place, |this| this.form(term))
    }

    fn form(&mut self, Term { place, form }: &Term) -> Option<Value> {
        match &**form {
            Form::Number(number) => Some(Value::Number(self.numbers.constant(*number))),
            Form::Truth(truth) => Some(Value::Truth(*truth)),
            Form::Name(name) => self.look_up(name, place),
            Form::List(items) => {
                let items = every(items.iter().map(|item| self.evaluate(item)))?;
                // Dropping a list recurses, and a group can wrap one again.
                let is_flat = |item: &Value| !matches!(item, Value::List(_));
                let is_table = |item: &Value| {
                    if let Value::List(row) = item { row.iter().all(is_flat) } else { true }
                };
                self.spend(
                    items
                        .iter()
                        .map(|it| if let Value::List(row) = it { row.len() } else { 0 })
                        .sum(),
                    place,
                )?;
                if !items.iter().all(is_table) {
                    return refuse_at(
                        place,
                        "this list is nested too deeply",
                        "a plan's lists hold at most lists of numbers",
                    );
                }
                Some(Value::List(items.into()))
            }
            Form::Unary(sign, operand) => match (*sign, self.evaluate(operand)?) {
                ("-", Value::Number(number)) => {
                    let factor = self.numbers.constant(-1.0);
                    Some(Value::Number(self.numbers.apply(Function::Mul, number, factor)))
                }
                (_, other) => {
                    let result = self.fixed(&other, place, |it| arithmetic::unary(sign, it))?;
                    self.known(&result)
                }
            },
            Form::Binary(sign, left, right) => {
                let (left, right) = (self.evaluate(left), self.evaluate(right));
                self.binary(sign, [left?, right?], place)
            }
            Form::Index(base, indices) => match (self.evaluate(base)?, &indices[..]) {
                (Value::List(items), [index]) => {
                    let at = self.evaluate(index)?;
                    self.fixed(&at, &index.place, |at| {
                        let found = usize::try_from(at.whole()?).ok().and_then(|at| items.get(at));
                        found
                            .cloned()
                            .or_else(|| at.wrong(&format!("an index below {}", items.len())))
                    })
                }
                (other, _) => self.fixed(&other, place, |it| it.wrong("a list, with one index,")),
            },
            Form::Range(..) => refuse_at(place, "a plan has no ranges", "write a number"),
            Form::Call(name, arguments) => self.call(name, arguments, place),
        }
    }

    fn binary(&mut self, sign: &str, operands: [Value; 2], place: &Location) -> Option<Value> {
        use Function::{Add, Div, Mul, Rem, Sub};
        let traced = [("+", Add), ("-", Sub), ("*", Mul), ("/", Div), ("%", Rem)];
        if let (Some(&(_, function)), &[Value::Number(a), Value::Number(b)]) =
            (traced.iter().find(|it| it.0 == sign), &operands)
        {
            let result = self.numbers.apply(function, a, b);
            return arithmetic::finite(self.numbers.value(result)).map(|_| Value::Number(result));
        }
        let [a, b] = operands.map(|operand| self.datum(&operand, place));
        self.known(&arithmetic::binary(sign, [a?, b?])?)
    }

    fn known(&mut self, datum: &Datum) -> Option<Value> {
        match *datum {
            Datum::Truth(truth) => Some(Value::Truth(truth)),
            _ => Some(Value::Number(self.numbers.constant(datum.number()?))),
        }
    }

    fn call(&mut self, name: &str, arguments: &[Argument], place: &Location) -> Option<Value> {
        let is_plain = arguments.iter().all(|argument| argument.label.is_none());
        match (name, arguments) {
            ("shape", [tensor]) if is_plain => {
                let source = self.source_of(&tensor.term)?;
                let extents = self.tensors.known(&source, place)?.extents;
                return Some(Value::List(extents.into_iter().map(Value::Number).collect()));
            }
            ("select", [condition, then, otherwise]) if is_plain => {
                let holds = self.evaluate(&condition.term)?;
                let holds = self.fixed(&holds, &condition.term.place, Datum::truth)?;
                return self.evaluate(&if holds { then } else { otherwise }.term);
            }
            _ => {}
        }
        let values = every(arguments.iter().map(|argument| self.evaluate(&argument.term)))?;
        let result = match (name, &values[..]) {
            _ if !is_plain => None,
            ("min", &[Value::Number(a), Value::Number(b)]) => {
                Some(self.numbers.apply(Function::Min, a, b))
            }
            ("max", &[Value::Number(a), Value::Number(b)]) => {
                Some(self.numbers.apply(Function::Max, a, b))
            }
            ("floor", &[Value::Number(a)]) => Some(self.numbers.of_one(Function::Floor, a)),
            ("round", &[Value::Number(a)]) => Some(self.numbers.of_one(Function::Round, a)),
            ("div_ceil", &[Value::Number(a), Value::Number(b)]) => {
                let quotient = self.numbers.apply(Function::Div, a, b);
                Some(self.numbers.of_one(Function::Ceil, quotient))
            }
            _ => None,
        };
        if let Some(result) = result {
            return arithmetic::finite(self.numbers.value(result)).map(|_| Value::Number(result));
        }
        let arguments = every(arguments.iter().zip(&values).map(|(argument, value)| {
            self.datum(value, place)?;
            let term = Term::of(&self.node(value, &argument.term.place)?)?;
            Some(Argument { label: argument.label.clone(), term })
        }))?;
        let settings = Settings::default();
        self.known(&call::call(
            &mut Scope::new(self.root, &[], &settings),
            name,
            &arguments,
            place,
        )?)
    }

    /// A group's parameters hide the plan's, which have all been evaluated by then.
    fn look_up(&mut self, name: &str, place: &Location) -> Option<Value> {
        let (is_top, level) = (self.levels.len() == 1, self.level());
        if let (INDEX, Some(index)) = (name, &level.index) {
            return Some(index.clone());
        } else if let Some(value) = level.values.get(name) {
            return value.clone();
        }
        let Some(node) = level.body.get("parameters").and_then(|table| table.get(name)) else {
            let word = || Some(Value::Word(Rc::new((name.to_owned(), place.clone()))));
            return self.levels[0].values.get(name).cloned().unwrap_or_else(word);
        };
        if let Some(first) = level.pending.iter().position(|other| other == name) {
            let circle = format!("break {} -> {name}", level.pending[first..].join(" -> "));
            return refuse_at(place, format!("`{name}` depends on itself"), circle);
        }
        level.pending.push(name.to_owned());
        let value = match node.content {
            Content::Number(value) if is_top => {
                Some(Value::Number(self.numbers.variable(name, value)))
            }
            _ => self.value(node),
        };
        self.level().pending.pop();
        self.level().values.insert(name.to_owned(), value.clone());
        value
    }
}

/// A name, unless it is too long.
pub fn short(name: String, place: &Location) -> Option<String> {
    if name.len() > LONGEST_NAME_BYTES {
        let allowed = format!("the limit is {LONGEST_NAME_BYTES} bytes, with those of its groups");
        return refuse_at(place, "this name is too long", allowed);
    }
    Some(name)
}
