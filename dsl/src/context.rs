//! The kernel that this thread is building.
//!
//! A refused operation records its error and gives a poisoned tile. An operation on a poisoned
//! tile gives another in silence, so one mistake is reported once and independent ones are all
//! reported. Outside a build every operation gives poison.

use crate::phase::Phase;
use crate::tuning::Tunable;
use std::cell::RefCell;
use std::collections::HashMap;
use tilekiln_ir::signature::Signature;
use tilekiln_ir::tile::{self, Builder, FastMath, Op, Value};
use tilekiln_ir::{Diagnostic, Location};

/// Later errors are rarely read, and a build-time loop could make them without end.
pub(crate) const MOST_ERRORS: usize = 20;

pub(crate) struct Context {
    pub builder: Builder,
    errors: Vec<Diagnostic>,
    /// A descriptor's place, which stands in for that of the Rust code that reads it.
    place: Option<Location>,
    /// How many run-time loops and branches are open.
    pub depth: u32,
    /// The phases so far, if their ends are being marked.
    pub phases: Option<Vec<Phase>>,
    /// What the innermost fast-math scope has asked for so far.
    pub asked: FastMath,
    /// Where a descriptor last had each number, by its bits. A number has no type until later.
    pub literals: HashMap<u64, Location>,
    /// How many stores and atomic operations have been made.
    pub writes: usize,
    /// The tunable constants that were picked beforehand, and those met since.
    pub tunables: Vec<Tunable>,
}

thread_local! {
    static CURRENT: RefCell<Option<Context>> = const { RefCell::new(None) };
}

impl Context {
    fn record(&mut self, error: Diagnostic) {
        let error = error.at(&self.builder.location);
        if self.errors.len() < MOST_ERRORS && !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }
}

/// Puts back the enclosing build, even if the user's code panics.
struct Restore(Option<Context>);

impl Drop for Restore {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

/// Runs `body`, and gives the kernel that its operations make.
pub(crate) fn build(
    signature: Signature,
    location: &Location,
    body: impl FnOnce(),
) -> Result<tile::Kernel, Vec<Diagnostic>> {
    let builder = Builder::new(signature, location.clone());
    let (errors, place, depth, phases, asked, literals, writes, tunables) = Default::default();
    let context =
        Context { builder, errors, place, depth, phases, asked, literals, writes, tunables };
    let _restore = Restore(CURRENT.replace(Some(context)));
    crate::fast_math_scope(body);
    match CURRENT.take() {
        Some(Context { builder, errors, .. }) if errors.is_empty() => Ok(builder.finish()),
        Some(Context { errors, .. }) => Err(errors),
        None => Err(vec![Diagnostic::internal("the kernel under construction was lost")]),
    }
}

/// The user's place: a descriptor's, or else the caller's.
#[track_caller]
pub(crate) fn here() -> Location {
    let caller = std::panic::Location::caller();
    peek(|context| context.place.clone())
        .unwrap_or_else(|| Location::new(caller.file(), caller.line(), caller.column()))
}

/// Runs `body` with `place` as the place of all that it does.
pub(crate) fn at<T>(place: &Location, body: impl FnOnce() -> T) -> T {
    let outer = peek(|context| context.place.replace(place.clone()));
    let result = body();
    update(|context| context.place = outer);
    result
}

/// Looks at the build, if there is one. `look` must not call the DSL.
pub(crate) fn peek<T>(look: impl FnOnce(&mut Context) -> Option<T>) -> Option<T> {
    CURRENT.with_borrow_mut(|context| look(context.as_mut()?))
}

/// Changes the build, if there is one. `change` must not call the DSL.
pub(crate) fn update(change: impl FnOnce(&mut Context)) {
    CURRENT.with_borrow_mut(|context| context.as_mut().map(change));
}

/// Takes a step at the user's place, and records its error. `step` must not call the DSL.
#[track_caller]
pub(crate) fn attempt<T>(step: impl FnOnce(&mut Builder) -> Result<T, Diagnostic>) -> Option<T> {
    let location = here();
    peek(|context| {
        context.builder.location = location;
        step(&mut context.builder).map_err(|error| context.record(error)).ok()
    })
}

/// Adds an operation that has one result.
#[track_caller]
pub(crate) fn emit(op: Op) -> Option<Value> {
    attempt(|builder| builder.value(op))
}

/// Records an error.
#[track_caller]
pub(crate) fn report<T>(error: Diagnostic) -> Option<T> {
    attempt(|_| Err(error))
}

/// Records what was found, and what is allowed.
#[track_caller]
pub(crate) fn refuse<T>(found: impl Into<String>, allowed: impl Into<String>) -> Option<T> {
    report(Diagnostic::new(found).with_help(allowed))
}

/// Whether an error has been recorded.
pub(crate) fn has_failed() -> bool {
    peek(|context| Some(!context.errors.is_empty())).unwrap_or(true)
}

/// Runs `body` for its result and its errors, and forgets its operations. No tile may leave it.
pub(crate) fn trial<T>(body: impl FnOnce() -> Option<T>) -> Option<T> {
    let mark = peek(|context| Some(context.builder.open_trial()))?;
    let phases = peek(|context| context.phases.take());
    let result = body();
    update(|context| {
        context.builder.discard_trial(mark);
        context.phases = phases;
    });
    result
}

/// Fails the kernel's build with `message`, at this line, unless `condition` holds.
#[track_caller]
pub fn require(condition: bool, message: impl std::fmt::Display) {
    if !condition {
        report::<()>(Diagnostic::new(message.to_string()));
    }
}
