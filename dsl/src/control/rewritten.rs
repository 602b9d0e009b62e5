//! What the macros make of `for` and `let`.
//!
//! A macro cannot see types, so it rewrites every `for` alike and the type of the range decides: a
//! Rust iterator runs now, and a [`Range`] traces its body once. Each `Probe` method has two
//! impls, and Rust's method lookup takes the one for `&Probe` only where the other does not apply.

use super::frozen::{BuildTimeLoop, RunTimeLoop, Timing};
use super::{Carry, Counter, OpenLoop, Range, close};
use crate::context::{self, refuse};
use crate::{Any, Bool, Element, Tile};
use tilekiln_ir::Location;

/// The outer variables that a loop's body assigns, or may change in other ways.
#[derive(Default)]
pub struct Variables<'a> {
    carried: Vec<(&'static str, &'a mut dyn Carry)>,
    build_time: Vec<&'static str>,
    pub(super) outputs: Outputs,
    pub(super) cells: Vec<&'static str>,
}

/// Variables that hold a `&mut Tensor`, each with that tensor's number.
type Outputs = Vec<(&'static str, Option<u32>)>;

impl Variables<'_> {
    fn name_tiles(&mut self) {
        for (name, variable) in &mut self.carried {
            variable.tiles(&mut |tile| *tile = tile.named(name));
        }
    }
}

impl Carry for Variables<'_> {
    fn tiles(&mut self, visit: &mut dyn FnMut(&mut Tile<Any>)) {
        self.carried.iter_mut().for_each(|(_, variable)| variable.tiles(visit));
    }
}

/// A reference to a variable of unknown type.
pub struct Probe<T>(pub T);

/// Notes a variable that holds tiles.
pub trait Carried<'a> {
    /// Adds it to `variables`.
    fn note(self, name: &'static str, variables: &mut Variables<'a>);
}

impl<'a, T: Carry> Carried<'a> for Probe<&'a mut T> {
    fn note(self, name: &'static str, variables: &mut Variables<'a>) {
        variables.carried.push((name, self.0));
    }
}

/// Notes any other variable.
pub trait BuildTime {
    /// Adds it to `variables`.
    fn note(self, name: &'static str, variables: &mut Variables<'_>);
}

impl<T> BuildTime for &Probe<T> {
    fn note(self, name: &'static str, variables: &mut Variables<'_>) {
        variables.build_time.push(name);
    }
}

/// Names a tile.
pub trait Named {
    /// Gives it the name of its variable.
    fn name(self, name: &str);
}

impl<E: Element> Named for Probe<&Tile<E>> {
    fn name(self, name: &str) {
        self.0.named(name);
    }
}

impl Named for Probe<&crate::Span> {
    fn name(self, name: &str) {
        self.0.start().named(name);
    }
}

/// Leaves anything else alone.
pub trait Unnamed {
    /// Does nothing.
    fn name(&self, _name: &str) {}
}

impl<T> Unnamed for Probe<T> {}

/// What `for` runs over.
#[diagnostic::on_unimplemented(
    message = "`for` cannot run over `{Self}`",
    note = "use `range(count)` or `tiles(extent, length)` at run time, or an iterator at build time"
)]
pub trait IntoLoop {
    /// Its state.
    type Loop: Loop;
    /// Starts it.
    #[track_caller]
    fn into_loop(self) -> Self::Loop;
}

/// A `for` in progress.
pub trait Loop {
    /// What its pattern binds.
    type Item;
    /// When it runs.
    type When: Timing;
    /// A value of that type.
    fn when(&self) -> Self::When {
        Default::default()
    }
    /// The next item. A run-time loop also gives the variables their values.
    fn advance(&mut self, variables: Variables<'_>) -> Option<Self::Item>;

    /// A `break_if` in its body.
    #[track_caller]
    fn exit(&mut self, condition: Tile<Bool>, variables: Variables<'_>);
}

/// A loop that runs while the kernel is built.
pub struct Unrolled<I>(I);

impl<I: IntoIterator> IntoLoop for I {
    type Loop = Unrolled<I::IntoIter>;
    fn into_loop(self) -> Self::Loop {
        Unrolled(self.into_iter())
    }
}

impl<I: Iterator> Loop for Unrolled<I> {
    type Item = I::Item;
    type When = BuildTimeLoop;
    fn advance(&mut self, _: Variables<'_>) -> Option<I::Item> {
        self.0.next()
    }

    fn exit(&mut self, condition: Tile<Bool>, _: Variables<'_>) {
        crate::break_if(condition);
    }
}

/// A loop that runs on the device.
pub struct Traced<C: Counter> {
    range: Range<C>,
    place: Location,
    open: Option<OpenLoop>,
    outputs: Outputs,
}

impl<C: Counter> IntoLoop for Range<C> {
    type Loop = Traced<C>;
    fn into_loop(self) -> Traced<C> {
        Traced { range: self, place: context::here(), open: None, outputs: vec![] }
    }
}

impl<C: Counter> Loop for Traced<C> {
    type Item = C;
    type When = RunTimeLoop;
    fn advance(&mut self, mut variables: Variables<'_>) -> Option<C> {
        let counter = context::at(&self.place, || {
            if let Some(open) = self.open.take() {
                open.leave(&mut variables);
                for (name, _) in self.outputs.iter().filter(|it| !variables.outputs.contains(it)) {
                    let found = format!("this run-time loop makes `{name}` another tensor");
                    refuse::<()>(found, "use one tensor with an axis more, and index that");
                }
                return None;
            }
            for name in &variables.build_time {
                let found = format!("this run-time loop changes `{name}`, a build-time value");
                refuse::<()>(found, "make it a tile with `scalar`, or unroll the loop with `0..n`");
            }
            for name in &variables.cells {
                let found = format!("this run-time loop could change `{name}`, a build-time cell");
                refuse::<()>(found, "read it before the loop, or unroll the loop with `0..n`");
            }
            self.outputs.clone_from(&variables.outputs);
            let (open, counter) = OpenLoop::enter(self.range, &mut variables);
            self.open = Some(open);
            Some(counter)
        });
        variables.name_tiles();
        counter
    }

    fn exit(&mut self, condition: Tile<Bool>, mut variables: Variables<'_>) {
        if let Some(open) = &mut self.open {
            open.exit(condition, &mut variables);
        }
    }
}

impl<C: Counter> Drop for Traced<C> {
    fn drop(&mut self) {
        if let Some(open) = &self.open {
            context::at(&self.place, || {
                (0..=open.exits.len()).for_each(|_| drop(close(None)));
                let found = "`break` or `return` leaves this run-time loop";
                refuse::<()>(found, "leave it with `break_if(condition)`");
            });
        }
    }
}
