//! What the macros make of `for` and `let`.
//!
//! A macro cannot see types, so it rewrites every `for` alike and the type of the range decides: a
//! Rust iterator runs now, and a [`Range`] traces its body once. Each `Probe` method has two
//! impls, and Rust's method lookup takes the one for `&Probe` only where the other does not apply.

use super::{Carry, Counter, OpenLoop, Range, close};
use crate::context::{self, refuse};
use crate::{Any, Element, Tile};
use tilekiln_ir::Location;

/// The outer variables that a loop's body assigns.
#[derive(Default)]
pub struct Variables<'a> {
    carried: Vec<(&'static str, &'a mut dyn Carry)>,
    build_time: Vec<&'static str>,
}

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
    /// The next item. A run-time loop also gives the variables their values.
    fn advance(&mut self, variables: Variables<'_>) -> Option<Self::Item>;
}

/// A loop that runs while the kernel is built.
pub struct Unrolled<I>(I);

impl<I> Unrolled<I> {
    /// Its body may change anything.
    pub fn steps_once(&self) {}
}

impl<I: IntoIterator> IntoLoop for I {
    type Loop = Unrolled<I::IntoIter>;
    fn into_loop(self) -> Self::Loop {
        Unrolled(self.into_iter())
    }
}

impl<I: Iterator> Loop for Unrolled<I> {
    type Item = I::Item;
    fn advance(&mut self, _: Variables<'_>) -> Option<I::Item> {
        self.0.next()
    }
}

/// A loop that runs on the device.
pub struct Traced<C: Counter> {
    range: Range<C>,
    place: Location,
    open: Option<OpenLoop>,
}

impl<C: Counter> Traced<C> {
    /// Its body changes an outer iterator or collection. Deprecation is a macro's only way to warn.
    #[deprecated = "this call is made once, at build time, and not in each round of the run-time \
                    loop; to repeat it, write the loop out with `0..n`"]
    pub fn steps_once(&self) {}
}

impl<C: Counter> IntoLoop for Range<C> {
    type Loop = Traced<C>;
    fn into_loop(self) -> Traced<C> {
        Traced { range: self, place: context::here(), open: None }
    }
}

impl<C: Counter> Loop for Traced<C> {
    type Item = C;
    fn advance(&mut self, mut variables: Variables<'_>) -> Option<C> {
        let counter = context::at(&self.place, || {
            if let Some(open) = self.open.take() {
                open.leave(&mut variables);
                return None;
            }
            for name in &variables.build_time {
                let found = format!("this run-time loop changes `{name}`, a build-time value");
                refuse::<()>(found, "make it a tile with `scalar`, or unroll the loop with `0..n`");
            }
            let (open, counter) = OpenLoop::enter(self.range, &mut variables);
            self.open = Some(open);
            Some(counter)
        });
        variables.name_tiles();
        counter
    }
}

impl<C: Counter> Drop for Traced<C> {
    fn drop(&mut self) {
        if self.open.is_some() {
            context::at(&self.place, || {
                close(None);
                let found = "`break` or `return` leaves this run-time loop";
                refuse::<()>(found, "it runs to its end: skip work with `branch` or `when`");
            });
        }
    }
}
