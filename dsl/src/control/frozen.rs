//! Keeps the body of a run-time `for` from changing what the loop does not carry.
//!
//! The body runs once, at build time, so such a change would be made once and not in each round.
//! For every outer variable that the body names and does not assign, the macros hold a shared
//! borrow while it runs. Whatever the method or closure, rustc then refuses the change:
//!
//! ```compile_fail,E0502
//! # use tilekiln_dsl::*;
//! #[piece]
//! fn swapped(mut tiles: [Tile<F32>; 2]) {
//!     for _ in range(3) { tiles.swap(0, 1); }
//! }
//! ```
//! ```compile_fail,E0502
//! # use tilekiln_dsl::*;
//! #[piece]
//! fn reversed(tiles: &mut [Tile<F32>]) {
//!     for _ in range(3) { tiles.reverse(); continue; }
//! }
//! ```
//! ```compile_fail,E0502
//! # use tilekiln_dsl::*;
//! #[piece]
//! fn replaced(mut previous: Option<Tile<I32>>) {
//!     for i in range(3) { assert!(previous.replace(i).is_none()); }
//! }
//! ```
//! ```compile_fail,E0502
//! # use tilekiln_dsl::*;
//! #[piece]
//! fn counted(mut sum: Tile<I32>, mut count: i32) {
//!     let mut next = || { count += 1; count };
//!     for _ in range(3) { sum += next(); }
//! }
//! ```
//! ```compile_fail,E0502
//! # use tilekiln_dsl::*;
//! struct Walk { sum: Tile<I32>, step: i32 }
//! impl Walk {
//!     fn next(&mut self) -> i32 { self.step += 1; self.step }
//!     #[piece]
//!     fn walk(&mut self) {
//!         for _ in range(3) { let step = self.next(); self.sum += step; }
//!     }
//! }
//! ```
//! ```compile_fail,E0502
//! # use tilekiln_dsl::*;
//! struct Walk { sum: Tile<I32>, steps: Vec<i32> }
//! #[piece]
//! fn walk(walk: &mut Walk) {
//!     for _ in range(3) { let Walk { steps, .. } = walk; steps.pop(); walk.sum += 1; }
//! }
//! ```
//!
//! A loop that runs at build time holds no borrow, so there the same bodies compile:
//!
//! ```
//! # use tilekiln_dsl::*;
//! struct Walk { sum: Tile<I32>, step: i32 }
//! impl Walk {
//!     fn next(&mut self) -> i32 { self.step += 1; self.step }
//!     #[piece]
//!     fn walk(&mut self, tiles: &mut [Tile<F32>], mut previous: Option<i32>, mut count: i32) {
//!         let mut next = || { count += 1; count };
//!         for i in 0..3 {
//!             tiles.swap(0, 1);
//!             tiles.reverse();
//!             assert!(previous.replace(i).is_none());
//!             let step = self.next() + next();
//!             self.sum += step;
//!         }
//!     }
//! }
//! ```

use super::rewritten::{Probe, Variables};
use crate::{Element, Tensor};
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::rc::Rc;

/// When a loop runs.
pub trait Timing: Copy + Default {
    /// What it holds of a variable that its body must not change.
    type Guard<'a>: Default;
}

/// On the device.
#[derive(Clone, Copy, Default)]
pub struct RunTimeLoop;

/// While the kernel is built.
#[derive(Clone, Copy, Default)]
pub struct BuildTimeLoop;

impl Timing for RunTimeLoop {
    type Guard<'a> = FrozenByRunTimeLoop<'a>;
}

impl Timing for BuildTimeLoop {
    type Guard<'a> = ();
}

/// A shared borrow. rustc's error shows this name.
#[derive(Default)]
pub struct FrozenByRunTimeLoop<'a>(PhantomData<&'a ()>);

/// With this the borrow lasts to the end of the body, on every path.
impl Drop for FrozenByRunTimeLoop<'_> {
    fn drop(&mut self) {}
}

/// `result`, which was computed while `_guard` was held.
pub fn guarded<G, T>(_guard: G, result: T) -> T {
    result
}

/// Any variable.
pub trait Frozen {
    /// The borrow.
    type Guard;
    /// Borrows it, if the loop is a run-time one.
    fn freeze(self) -> Self::Guard;
    /// The borrow does all that is needed.
    fn watch(self, name: &'static str, variables: &mut Variables<'_>);
}

impl<'a, When: Timing, T: ?Sized> Frozen for &Probe<(When, &'a T)> {
    type Guard = When::Guard<'a>;
    fn freeze(self) -> Self::Guard {
        Default::default()
    }

    fn watch(self, _: &'static str, _: &mut Variables<'_>) {}
}

/// A type for which a borrow is the wrong guard.
pub trait Exception {
    /// Notes it, so that the loop can check it as it is built.
    fn note(&self, name: &'static str, variables: &mut Variables<'_>);
}

/// A body may lend an output to a function, but not exchange it for another.
impl<E: Element> Exception for &mut Tensor<E> {
    fn note(&self, name: &'static str, variables: &mut Variables<'_>) {
        variables.outputs.push((name, self.number));
    }
}

/// A cell changes behind a shared borrow.
macro_rules! cells {
    ($($cell:ty),*) => {$(
        impl<T> Exception for $cell {
            fn note(&self, name: &'static str, variables: &mut Variables<'_>) {
                variables.cells.push(name);
            }
        }
    )*};
}
cells!(Cell<T>, &Cell<T>, Rc<Cell<T>>, RefCell<T>, &RefCell<T>, Rc<RefCell<T>>);

/// As [`Frozen`], for an [`Exception`].
pub trait Watched {
    /// Borrows nothing.
    fn freeze(self);
    /// Adds it to `variables`.
    fn watch(self, name: &'static str, variables: &mut Variables<'_>);
}

impl<T: Exception> Watched for Probe<(RunTimeLoop, &T)> {
    fn freeze(self) {}

    fn watch(self, name: &'static str, variables: &mut Variables<'_>) {
        self.0.1.note(name, variables);
    }
}
