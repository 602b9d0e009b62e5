//! The names of a descriptor, and the evaluation of its expressions.
//!
//! Parameters and definitions are evaluated where they are first used, so their order in the file
//! changes nothing. They cannot read phases or counters, so they mean the same everywhere.

use super::added::Added;
use super::datum::Datum;
use super::document::{Node, every, refuse_at};
use super::settings::{Findings, Settings};
use super::syntax::{Form, Term};
use super::{arithmetic, call};
use crate::context::{self, refuse};
use crate::fast_math::with_flags;
use crate::suggest;
use std::collections::{BTreeMap, BTreeSet};
use tilekiln_ir::Location;
use tilekiln_ir::tile::{FastMath, check_identifier};

/// In an epilogue, the result so far.
pub const IT: &str = "it";

/// In the function of a reduction or scan, its operands.
pub const SIDES: [&str; 2] = ["left", "right"];
const DEEPEST_EVALUATION: u32 = 200;
const MOST_STEPS: usize = 200_000;
/// More than an ordinary expression has, so that only its terms count.
const BYTES_IN_A_STEP: usize = 256;

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    Parameter(&'a Node),
    Definition(&'a Node),
    /// A scalar, tensor, weight or axis of the grid.
    Argument,
    Counter,
    Phase,
}

/// Names and their values; `None` after an error.
type Frame = BTreeMap<String, Option<Datum>>;

pub struct Scope<'a> {
    pub root: &'a Node,
    pub(crate) added: &'a [Added],
    pub settings: &'a Settings,
    pub findings: Findings,
    /// The tensors and weights whose `when` is false.
    pub absent: BTreeSet<&'a str>,
    /// The carried phases that have run, and are in a repeat that they are not carried over.
    pub inner_sums: BTreeSet<&'a str>,
    /// Those of them that were read after such a repeat.
    pub read_too_late: BTreeSet<String>,
    /// The phases that are carried over nested repeats, while evaluation is between those.
    pub between_repeats: BTreeSet<&'a str>,
    declared: BTreeMap<&'a str, (Kind<'a>, &'a Location)>,
    /// One for each open repeat.
    bound: Vec<Frame>,
    /// Evaluated parameters and definitions: one frame for each open block of the IR.
    known: Vec<Frame>,
    /// The parameters and definitions that are being evaluated.
    pending: Vec<String>,
    /// Those that have been.
    pub used: BTreeSet<String>,
    /// The names that an expression has, apart from a phase's in itself; and the phases that write.
    pub needed: BTreeSet<String>,
    /// The operations that have been called.
    pub called: BTreeSet<&'static str>,
    /// The phase that is being evaluated.
    pub phase: Option<&'a str>,
    /// How many repeats are open that are not unrolled.
    pub loops: u32,
    depth: u32,
    steps: usize,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(root: &'a Node, added: &'a [Added], settings: &'a Settings) -> Self {
        let (findings, absent, inner_sums, read_too_late, between_repeats) = Default::default();
        let (declared, pending, used, needed, called, phase) = Default::default();
        let (bound, known) = (vec![Frame::new()], vec![Frame::new()]);
        Scope {
            root,
            added,
            settings,
            findings,
            absent,
            inner_sums,
            read_too_late,
            between_repeats,
            declared,
            bound,
            known,
            pending,
            used,
            needed,
            called,
            phase,
            loops: 0,
            depth: 0,
            steps: 0,
        }
    }

    pub fn declare(&mut self, name: &'a str, kind: Kind<'a>, place: &'a Location) -> Option<()> {
        check_identifier(name).map_or_else(|error| context::report(error.at(place)), Some)?;
        if [IT, "true", "false"].contains(&name) {
            return refuse_at(place, format!("`{name}` is a reserved word"), "use another name");
        }
        let Some((_, other)) = self.declared.insert(name, (kind, place)) else { return Some(()) };
        refuse_at(place, format!("`{name}` is also declared at {other}"), "rename one")
    }

    pub fn bind(&mut self, name: &str, value: Option<Datum>) {
        if let Some(Datum::Tile(tile)) = value {
            tile.named(name);
        }
        self.bound.last_mut().map(|frame| frame.insert(name.to_owned(), value));
    }

    /// The parameter or definition that is being evaluated.
    pub fn defining(&self) -> Option<&str> {
        self.pending.last().map(String::as_str)
    }

    /// Binds [`IT`], which names no tile.
    pub fn with_it<T>(&mut self, value: Option<Datum>, body: impl FnOnce(&mut Self) -> T) -> T {
        self.nested(|scope| {
            scope.bound.last_mut().map(|frame| frame.insert(IT.to_owned(), value));
            body(scope)
        })
    }

    /// Forgets afterwards the names that `body` binds.
    pub fn nested<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        self.bound.push(Frame::new());
        let result = body(self);
        self.bound.pop();
        result
    }

    /// As `nested`, inside a block of the IR, whose tiles do not outlive it.
    pub fn block<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        self.known.push(Frame::new());
        let result = self.nested(body);
        self.known.pop();
        result
    }

    /// Runs `body`, and keeps only its result and its errors.
    pub fn trial<T>(&mut self, body: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        context::trial(|| self.block(body))
    }

    /// Evaluates a value of the file, and converts it at its place.
    pub fn read<T>(&mut self, node: &Node, convert: impl FnOnce(&Datum) -> Option<T>) -> Option<T> {
        let datum = self.value(node)?;
        context::at(&node.place, || convert(&datum))
    }

    pub fn value(&mut self, node: &Node) -> Option<Datum> {
        let term = self.term(node)?;
        self.evaluate(&term)
    }

    /// Parses a value of the file. A repeat does so in each round, so its length counts as work.
    pub fn term(&mut self, node: &Node) -> Option<Term> {
        self.steps(node.size_bytes() / BYTES_IN_A_STEP, &node.place)?;
        Term::of(node)
    }

    /// Counts work, so that no descriptor takes long. Past the limit all fails, with one error.
    pub fn step(&mut self, place: &Location) -> Option<()> {
        self.steps(1, place)
    }

    pub fn steps(&mut self, count: usize, place: &Location) -> Option<()> {
        if self.steps >= MOST_STEPS {
            return None;
        }
        self.steps += count;
        if self.steps >= MOST_STEPS {
            let allowed = format!("the limit is {MOST_STEPS} terms, with repeats written out");
            return refuse_at(place, "this descriptor is too large", allowed);
        }
        Some(())
    }

    pub fn evaluate(&mut self, term: &Term) -> Option<Datum> {
        self.step(&term.place)?;
        if self.depth == DEEPEST_EVALUATION {
            self.steps = MOST_STEPS;
            let allowed = format!("the limit is {DEEPEST_EVALUATION} levels: add a phase");
            return refuse_at(&term.place, "expressions are nested too deeply here", allowed);
        }
        self.depth += 1;
        let datum = context::at(&term.place, || self.form(term));
        self.depth -= 1;
        if let Some(Datum::Number(number)) = datum {
            context::update(|it| _ = it.literals.insert(number.to_bits(), term.place.clone()));
        }
        datum
    }

    fn all(&mut self, terms: &[Term]) -> Option<Vec<Datum>> {
        every(terms.iter().map(|term| self.evaluate(term)))
    }

    fn form(&mut self, term: &Term) -> Option<Datum> {
        match &*term.form {
            Form::Number(number) => Some(Datum::Number(*number)),
            Form::Truth(truth) => Some(Datum::Truth(*truth)),
            Form::Name(name) => {
                if self.phase != Some(name) && !self.needed.contains(name) {
                    self.needed.insert(name.clone());
                }
                self.look_up(name, &term.place)
            }
            Form::List(items) => Datum::list_of(self.all(items)?),
            Form::Unary(sign, operand) => arithmetic::unary(sign, &self.evaluate(operand)?),
            Form::Binary(sign, left, right) => {
                let (left, right) = (self.evaluate(left), self.evaluate(right));
                arithmetic::binary(sign, [left?, right?])
            }
            Form::Range(start, end) => {
                let [start, end] = [start, end].map(|bound| match bound {
                    Some(bound) => match self.evaluate(bound)? {
                        found @ Datum::Tile(_) => found.wrong("`span(start, length)`, not `..`,"),
                        found => found.whole().map(Some),
                    },
                    None => Some(None),
                });
                Some(Datum::Range(start?, end?))
            }
            Form::Index(base, indices) => {
                let (base, indices) = (self.evaluate(base), self.all(indices));
                arithmetic::index(&base?, &indices?)
            }
            Form::Call(name, arguments) => call::call(self, name, arguments, &term.place),
        }
    }

    /// What a phase holds by now, whoever may read it.
    pub fn latest(&self, phase: &str) -> Option<Datum> {
        self.bound.iter().rev().find_map(|frame| frame.get(phase).cloned())?
    }

    /// The value of a parameter, if there is one of this name.
    pub fn parameter(&mut self, name: &str, place: &Location) -> Option<Option<Datum>> {
        self.is_parameter(name).then(|| {
            self.needed.insert(name.to_owned());
            self.look_up(name, place)
        })
    }

    fn is_parameter(&self, name: &str) -> bool {
        matches!(self.declared.get(name), Some((Kind::Parameter(_), _)))
    }

    pub fn look_up(&mut self, name: &str, place: &Location) -> Option<Datum> {
        let find =
            |frames: &[Frame]| frames.iter().rev().find_map(|frame| frame.get(name).cloned());
        let kind = match self.declared.get(name) {
            Some(&(kind, _)) => kind,
            None if name == IT => Kind::Phase,
            None if SIDES.contains(&name)
                && let Some(side) = find(&self.bound) =>
            {
                return side;
            }
            None if (self.defining().is_some_and(|it| self.is_parameter(it))
                || super::datum::element_names().iter().any(|it| it.0 == name))
                && let Some(operation) = call::named(self.added, name) =>
            {
                return Some(Datum::Operation(operation));
            }
            None => {
                let choices = suggest::choices(name, self.declared.keys());
                let mut help = format!("{choices}; or declare it, in `scalar` or `[parameters]`");
                if self.defining().is_some_and(|it| self.is_parameter(it))
                    && !help.starts_with("did you")
                {
                    let other =
                        || format!("{help}; or name a type, or an operation such as `relu`");
                    help = call::nearest(self.added, name).unwrap_or_else(other);
                }
                return refuse_at(place, format!("unknown name `{name}`"), help);
            }
        };
        if let (Kind::Counter | Kind::Phase, Some(user)) = (kind, self.pending.last()) {
            let allowed = "parameters and definitions cannot read phases: make it a phase";
            return refuse(format!("`{user}` depends on `{name}`"), allowed);
        }
        if self.between_repeats.contains(name) {
            let found = format!("`{name}` is read between its repeats, and also after them");
            return refuse(
                found,
                "give the outer repeat a phase of its own, which adds this one up",
            );
        }
        if let Some(value) = find(&self.bound).or_else(|| find(&self.known)) {
            return value;
        }
        let allowed = match kind {
            Kind::Parameter(node) => return self.define(name, node, true),
            Kind::Definition(node) => return self.define(name, node, false),
            Kind::Argument if self.absent.contains(name) => {
                "its `when` is false: read it on one side of a `select` by that condition"
            }
            Kind::Argument => "scalars, tensors, weights and the grid are declared in that order",
            Kind::Counter => "only phases whose `repeat` names a counter can read it",
            Kind::Phase if name == IT => "it is the result so far, in an epilogue",
            Kind::Phase => {
                self.read_too_late.extend(self.inner_sums.contains(name).then(|| name.to_owned()));
                "a phase is read by later ones; one in a repeat needs an `initial` value to be \
                 read by the next round, or after the repeat"
            }
        };
        refuse(format!("`{name}` has no value here"), allowed)
    }

    fn define(&mut self, name: &str, node: &Node, parameter: bool) -> Option<Datum> {
        if let Some(first) = self.pending.iter().position(|other| other == name) {
            let circle = format!("{} -> {name}", self.pending[first..].join(" -> "));
            return refuse(format!("`{name}` depends on itself"), format!("break {circle}"));
        }
        self.pending.push(name.to_owned());
        let convert = |datum: &Datum| match datum {
            Datum::Number(_) | Datum::Truth(_) | Datum::List(..) | Datum::Operation(_) => {
                Some(datum.clone())
            }
            _ if parameter => datum.wrong("a build-time value (move the rest to `definitions`)"),
            Datum::Tile(tile) => Some(Datum::Tile(tile.named(name))),
            _ => Some(datum.clone()),
        };
        // What one phase allows must not reach the others that read this.
        let value = with_flags(FastMath::NONE, || self.read(node, convert));
        self.pending.pop();
        self.used.insert(name.to_owned());
        // A number holds no tile, so it outlives every block.
        let lasting = matches!(value, Some(Datum::Number(_)) | None);
        let frame = if lasting { self.known.first_mut() } else { self.known.last_mut() };
        frame?.insert(name.to_owned(), value.clone());
        value
    }
}
