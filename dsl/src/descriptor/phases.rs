//! Runs a descriptor's phases in order. Neighbours that name the same repeat form one loop.

use super::datum::{Datum, tile};
use super::document::{Content, Node, every, refuse_at, unknown};
use super::files::item_with_keys;
use super::scope::{IT, Scope};
use super::syntax::{Argument, Form, Term};
use crate::context::{at, has_failed, peek};
use crate::control::Nth;
use crate::control::trace_loop;
use crate::fast_math::with_flags;
use crate::phase::{self, Round};
use crate::{Any, I32, Span, Tile, range, tiles};
use tilekiln_ir::tile::{FastMath, Type};

const DEEPEST_REPEAT: usize = 4;

/// What a repeat or an axis of the grid runs over.
pub struct Counting {
    pub count: Tile<I32>,
    /// The length of each item, if items are spans.
    pub length: Option<i32>,
}

impl Counting {
    pub fn of(over: &Datum) -> Option<Counting> {
        let Datum::Tiles(extent, length) = over else {
            if !matches!(over, Datum::Number(_) | Datum::Tile(_) | Datum::Buffer(..)) {
                return over.wrong("a count, or `tiles(extent, length)`,");
            }
            return Some(Counting { count: over.typed()?, length: None });
        };
        let spans = match **extent {
            Datum::Number(_) => tiles(extent.whole()?, *length),
            _ => tiles(extent.typed::<I32>()?, *length),
        };
        Some(Counting { count: spans.count(), length: Some(*length) })
    }

    pub fn item(number: Tile<I32>, length: Option<i32>) -> Option<Datum> {
        match length {
            Some(length) => number.value.map(|_| Datum::Span(Span::nth(number, length))),
            None => tile(number),
        }
    }
}

struct Phase<'a> {
    name: &'a str,
    node: &'a Node,
    /// Its repeats' counters and ranges, outermost first.
    repeats: Vec<(&'a str, &'a Node)>,
    /// How many of them start it anew from its `initial` value. It is carried over the others.
    restarts: usize,
    /// Whether its keys are sound. If not, it is poison to later phases.
    sound: bool,
    allowed: FastMath,
}

/// The flags that an `allow` lists.
pub fn flags(names: &Node) -> Option<FastMath> {
    let flags = every(names.list()?.iter().map(|name| name.choice("flag", &FastMath::NAMED)))?;
    Some(flags.into_iter().fold(FastMath::NONE, |all, flag| all | flag))
}

pub fn run_all(scope: &mut Scope<'_>) -> Option<()> {
    let root = scope.root;
    let phases = every(root.items("phase").iter().map(|node| Phase::read(scope, node)))?;
    if phases.is_empty() {
        return refuse_at(&root.place, "this descriptor has no phase", "add a `[[phase]]`");
    }
    run(scope, &phases, 0);
    Some(())
}

impl<'a> Phase<'a> {
    fn read(scope: &Scope<'a>, node: &'a Node) -> Option<Phase<'a>> {
        let keys = ["repeat", "initial", "gemm", "value", "epilogue", "allow"];
        let sound = item_with_keys(node, &keys).is_some();
        let counters = match node.get("repeat") {
            Some(Node { content: Content::List(counters), .. }) => &counters[..],
            Some(counter) => std::slice::from_ref(counter),
            None => &[],
        };
        if let Some(extra) = counters.get(DEEPEST_REPEAT) {
            let allowed = format!("repeats nest at most {DEEPEST_REPEAT} deep");
            return refuse_at(&extra.place, "this repeat is nested too deeply", allowed);
        }
        let declared = scope.root.entries("repeats");
        let repeats = every(counters.iter().map(|counter| {
            let name = counter.text()?;
            let found = declared.iter().find(|entry| entry.key == name).map(|e| (name, &e.node));
            found.or_else(|| {
                unknown(&counter.place, "repeat", name, declared.iter().map(|e| &e.key))
            })
        }))?;
        if let (Some(initial), [], true) = (node.get("initial"), counters, sound) {
            let found = "this phase has an `initial` value, but no `repeat`";
            return refuse_at(&initial.place, found, "add a `repeat`, or remove `initial`");
        }
        let allowed = node.get("allow").map_or(Some(FastMath::NONE), flags)?;
        let name = node.name()?;
        let restarts =
            repeats.len().saturating_sub(1 + scope.findings.carried.get(name).unwrap_or(&0));
        Some(Phase { name, node, repeats, restarts, sound, allowed })
    }

    fn counter(&self, depth: usize) -> Option<&'a str> {
        self.repeats.get(depth).map(|repeat| repeat.0)
    }

    fn mark(&self, scope: &mut Scope<'_>, result: Tile<Any>) {
        let rounds = self.repeats.iter().map(|&(counter, over)| {
            let unrolled = match scope.look_up(counter, &over.place) {
                Some(Datum::Number(number)) => Some(number as u32),
                _ => None,
            };
            Round { counter: counter.to_owned(), unrolled }
        });
        let rounds = rounds.collect();
        at(&self.node.place, || phase::mark(self.name, result, Some(rounds)));
    }

    fn run(&self, scope: &mut Scope<'a>) {
        let writes = || peek(|context| Some(context.writes));
        let before = writes();
        scope.phase = Some(self.name);
        let result = with_flags(self.allowed, || self.result(scope));
        scope.phase = None;
        if writes() != before {
            scope.needed.insert(self.name.to_owned());
        }
        if let (Some(Datum::Tile(tile)), true) = (&result, phase::is_marking()) {
            self.mark(scope, *tile);
        }
        scope.bind(self.name, result);
    }

    fn result(&self, scope: &mut Scope<'_>) -> Option<Datum> {
        let node = Some(self.node).filter(|_| self.sound)?;
        let mut result = match (node.get("gemm"), node.get("value")) {
            (Some(operands), None) => gemm(scope, operands).and_then(|term| scope.evaluate(&term)),
            (None, Some(value)) => scope.value(value),
            _ => {
                let found = format!("the phase `{}` has no single start", self.name);
                refuse_at(&node.place, found, "give it either `gemm` or `value`")
            }
        };
        for step in node.items("epilogue") {
            if let Some(Datum::Tile(tile)) = result {
                tile.named(self.name);
            }
            result = scope.with_it(result, |scope| {
                epilogue_step(scope, step).and_then(|term| scope.evaluate(&term))
            });
        }
        // A load happens in its own phase, before any later store.
        match result? {
            buffer @ Datum::Buffer(..) => at(&node.place, || tile(buffer.tile()?)),
            other => Some(other),
        }
    }
}

/// A `gemm` table as the call that it abbreviates.
fn gemm(scope: &mut Scope<'_>, operands: &Node) -> Option<Term> {
    let arguments = operands.table()?.iter().map(|entry| {
        let label = Some((entry.key.clone(), entry.place.clone()));
        Some(Argument { label, term: scope.term(&entry.node)? })
    });
    Some(Term::new(&operands.place, Form::Call("gemm".to_owned(), every(arguments)?)))
}

/// A step, with the result so far as its first operand unless it says where that goes.
fn epilogue_step(scope: &mut Scope<'_>, step: &Node) -> Option<Term> {
    let term = scope.term(step)?;
    let (name, rest) = match &*term.form {
        _ if term.mentions(IT) => return Some(term),
        Form::Name(name) => (name, &[][..]),
        Form::Call(name, arguments) => (name, &arguments[..]),
        _ => {
            let allowed = "write an operation, or an expression in which `it` is the result so far";
            return refuse_at(&step.place, "this step ignores the result so far", allowed);
        }
    };
    let it = Argument { label: None, term: Term::new(&term.place, Form::Name(IT.to_owned())) };
    Some(Term::new(&term.place, Form::Call(name.clone(), [&[it], rest].concat())))
}

fn run<'a>(scope: &mut Scope<'a>, phases: &[Phase<'a>], depth: usize) {
    let together =
        |a: &Phase, b: &Phase| a.counter(depth).is_some_and(|c| b.counter(depth) == Some(c));
    for group in phases.chunk_by(together) {
        match group[0].repeats.get(depth) {
            Some(&(counter, over)) => Loop { phases: group, depth, counter }.run(scope, over),
            None => group[0].run(scope),
        }
    }
}

/// One repeat, and the phases inside it.
struct Loop<'a, 'b> {
    phases: &'a [Phase<'b>],
    depth: usize,
    counter: &'b str,
}

/// The values of a loop's carried phases; `None` after an error.
type Carried = Vec<Option<Datum>>;

impl<'b> Loop<'_, 'b> {
    /// The phases whose innermost repeat this is.
    fn own(&self) -> impl Iterator<Item = &Phase<'b>> {
        self.phases.iter().filter(|phase| phase.repeats.len() == self.depth + 1)
    }

    /// The phases that pass a value from round to round, each with its `initial`.
    fn carried(&self) -> impl Iterator<Item = (&Phase<'b>, &'b Node)> {
        let passing = self.phases.iter().filter(|phase| phase.restarts <= self.depth);
        passing.filter_map(|phase| Some((phase, phase.node.get("initial")?)))
    }

    fn run(&self, scope: &mut Scope<'b>, over: &Node) {
        scope.needed.insert(self.counter.to_owned());
        let starts = self.carried().map(|(phase, initial)| match phase.restarts == self.depth {
            true => with_flags(phase.allowed, || scope.value(initial)),
            false => scope.latest(phase.name),
        });
        let mut values: Carried = starts.collect();
        match scope.value(over) {
            Some(Datum::Unrolled(count)) => {
                for number in 0..count {
                    // Later rounds would only find the same mistakes again.
                    if scope.step(&over.place).is_none() || (number > 0 && has_failed()) {
                        values.fill(None);
                        break;
                    }
                    values = self.round(scope, Some(Datum::Number(number.into())), values);
                }
            }
            range => {
                let counting = range.and_then(|range| at(&over.place, || Counting::of(&range)));
                // A flag on a loop only lets it carry what a phase with that flag gives.
                let carried = self.carried().map(|(phase, _)| phase);
                let allowed = self
                    .own()
                    .chain(carried)
                    .fold(FastMath::NONE, |all, phase| all | phase.allowed);
                scope.loops += 1;
                let last = at(&self.phases[0].node.place, || {
                    with_flags(allowed, || self.looped(scope, counting, &values))
                });
                scope.loops -= 1;
                values = last.unwrap_or_else(|| vec![None; values.len()]);
            }
        }
        self.bind(scope, values, |phase| phase.restarts < self.depth);
        scope
            .inner_sums
            .extend(self.carried().map(|it| it.0).filter(|it| it.restarts > 0).map(|it| it.name));
        // What a broken phase was meant to carry is unknown, so its readers stay silent.
        self.phases.iter().filter(|phase| !phase.sound).for_each(|p| scope.bind(p.name, None));
    }

    fn bind(&self, scope: &mut Scope<'b>, values: Carried, is_between: impl Fn(&Phase) -> bool) {
        for ((phase, _), value) in self.carried().zip(values) {
            scope.bind(phase.name, value);
            scope.between_repeats.remove(phase.name);
            scope.between_repeats.extend(is_between(phase).then_some(phase.name));
        }
    }

    fn round(&self, scope: &mut Scope<'b>, counter: Option<Datum>, values: Carried) -> Carried {
        scope.nested(|scope| {
            scope.bind(self.counter, counter);
            self.bind(scope, values, |phase| phase.repeats.len() > self.depth + 1);
            run(scope, self.phases, self.depth + 1);
            self.carried().map(|(phase, _)| scope.latest(phase.name)).collect()
        })
    }

    /// Builds the loop in the IR. A trial round finds the carried types first, so that an initial
    /// value may be a number or a row of biases.
    fn looped(
        &self,
        scope: &mut Scope<'b>,
        counting: Option<Counting>,
        initial: &Carried,
    ) -> Option<Carried> {
        let types = scope.trial(|scope| {
            // A constant would be checked as one, and the first round may well lie outside an axis.
            let number = crate::scalar::<I32>(0).reshape([1, 1]);
            let counter = counting.as_ref().and_then(|c| Counting::item(number, c.length));
            let results = self.round(scope, counter, initial.clone());
            every(results.into_iter().map(|result| result?.tile()?.ty()))
        })?;
        let starts = self.carried().zip(initial).zip(types).map(|(((phase, node), value), ty)| {
            at(&node.place, || start(phase.name, value.as_ref()?, ty))
        });
        let (starts, Counting { count, length }) = (every(starts)?, counting?);
        let last = trace_loop(range(count), starts, |number, tiles| {
            let counter = Counting::item(number.named(self.counter), length);
            let values = tiles.into_iter().map(tile).collect();
            let next = scope.block(|scope| self.round(scope, counter, values));
            let next = next.into_iter().map(|value| value.as_ref().and_then(Datum::tile));
            next.map(|tile| tile.unwrap_or(Tile::new(None))).collect()
        });
        Some(last.into_iter().map(tile).collect())
    }
}

/// An initial value in the type that its phase gives.
fn start(name: &str, value: &Datum, ty: Type) -> Option<Tile<Any>> {
    let start = value.widened(ty.element)?;
    let own = start.ty()?;
    if own.element != ty.element || (0..2).any(|i| ![1, ty.shape[i]].contains(&own.shape[i])) {
        let found = format!("`{name}` starts as {own}, but each round gives {ty}");
        return crate::context::refuse(found, "`initial` must have that type, or 1 on an axis");
    }
    Some(start.broadcast(ty.shape.map(|extent| extent as i32)))
}
