//! The grid, run-time loops and branches.
//!
//! A body is traced once, inside a block of the IR. Every block that is opened is closed again,
//! whatever errors its body records.

pub(crate) mod exits;
pub(crate) mod frozen;
pub(crate) mod rewritten;

use crate::context::{self, attempt, peek, refuse};
use crate::declare::trace;
use crate::{Any, Bool, Element, I32, Operand, Span, Tile, scalar, span};
use std::marker::PhantomData;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::tile::{Block, Op, SCALAR, Type, Value};
use tilekiln_ir::{self as ir, Diagnostic};

/// Tiles that a loop carries or a branch gives: a tile, or a tuple, array or `Vec` of such.
pub trait Carry {
    /// Calls `visit` on each tile, in the same order every time. For a struct of your own, call
    /// `self.field.tiles(visit)` on each field. Only these are carried, so a loop that takes the
    /// whole struct as `&mut` must change nothing else in it.
    fn tiles(&mut self, visit: &mut dyn FnMut(&mut Tile<Any>));
}

impl<E: Element> Carry for Tile<E> {
    fn tiles(&mut self, visit: &mut dyn FnMut(&mut Tile<Any>)) {
        let mut tile = self.retyped();
        visit(&mut tile);
        *self = tile.retyped();
    }
}

impl<T: Carry> Carry for [T] {
    fn tiles(&mut self, visit: &mut dyn FnMut(&mut Tile<Any>)) {
        self.iter_mut().for_each(|part| part.tiles(visit));
    }
}

impl<T: Carry, const N: usize> Carry for [T; N] {
    fn tiles(&mut self, visit: &mut dyn FnMut(&mut Tile<Any>)) {
        self[..].tiles(visit);
    }
}

impl<T: Carry> Carry for Vec<T> {
    fn tiles(&mut self, visit: &mut dyn FnMut(&mut Tile<Any>)) {
        self[..].tiles(visit);
    }
}

macro_rules! carry_tuples {
    ($(($($name:ident $field:tt),*))*) => {$(
        impl<$($name: Carry),*> Carry for ($($name,)*) {
            fn tiles(&mut self, _visit: &mut dyn FnMut(&mut Tile<Any>)) {
                $(self.$field.tiles(_visit);)*
            }
        }
    )*};
}
carry_tuples!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5));

fn values(carried: &mut dyn Carry) -> Option<Vec<Value>> {
    let mut values = Vec::new();
    carried.tiles(&mut |tile| values.push(tile.value));
    values.into_iter().collect()
}

/// Gives the tiles these values in turn, and poison once there are no more.
fn assign(carried: &mut dyn Carry, values: &[Value]) {
    let mut values = values.iter().copied();
    carried.tiles(&mut |tile| *tile = Tile::new(values.next()));
}

/// What a [`Range`] yields: a number or a [`Span`].
pub trait Counter: Copy + Nth {}

mod sealed {
    pub trait Nth {
        #[track_caller]
        fn nth(number: crate::Tile<crate::I32>, step: i32) -> Self;
    }
}
pub(crate) use sealed::Nth;

impl Counter for Tile<I32> {}
impl Nth for Tile<I32> {
    fn nth(number: Tile<I32>, _: i32) -> Self {
        number
    }
}

impl Counter for Span {}
impl Nth for Span {
    fn nth(number: Tile<I32>, step: i32) -> Self {
        span(number * step, step)
    }
}

/// What a run-time loop or an axis of the grid runs over.
///
/// `for` takes one in a function marked `#[kernel]` or `#[piece]`. Elsewhere, call [`repeat`].
#[derive(Clone, Copy, Debug)]
pub struct Range<C: Counter> {
    extent: Extent,
    step: i32,
    counter: PhantomData<C>,
}

#[derive(Clone, Copy, Debug)]
enum Extent {
    Constant(i32),
    RunTime(Tile<I32>),
}

/// The numbers from 0 up to `count`.
#[track_caller]
pub fn range(count: impl Operand<I32>) -> Range<Tile<I32>> {
    Range::new(count, 1)
}

/// The spans of `length` that cover the indices from 0 up to `extent`. The last may pass the end,
/// where loads read zero and stores write nothing.
#[track_caller]
pub fn tiles(extent: impl Operand<I32>, length: i32) -> Range<Span> {
    if length < 1 {
        refuse::<()>(format!("`tiles` was given the length {length}"), "it must be at least 1");
    }
    Range::new(extent, length.max(1))
}

impl<C: Counter> Range<C> {
    #[track_caller]
    fn new(extent: impl Operand<I32>, step: i32) -> Self {
        let extent = match extent.as_number() {
            Some(number) => Extent::Constant(number as i32),
            None => Extent::RunTime(scalar(extent)),
        };
        Range { extent, step, counter: PhantomData }
    }

    #[track_caller]
    pub(crate) fn count(self) -> Tile<I32> {
        match self.extent {
            Extent::Constant(extent) => {
                scalar((extent.max(0) as u32).div_ceil(self.step as u32) as i32)
            }
            Extent::RunTime(extent) if self.step == 1 => extent,
            Extent::RunTime(extent) => (extent + (self.step - 1)) / self.step,
        }
    }
}

/// Adds an axis to the grid, with one workgroup for each item of `range`, and gives this
/// workgroup's item. A kernel has up to three axes, and with none it is one workgroup.
#[track_caller]
pub fn grid<C: Counter>(range: Range<C>) -> C {
    let place = context::here();
    let count = context::trial(|| context::at(&place, || trace(range.count())));
    C::nth(grid_axis(count), range.step)
}

/// Adds an axis of `count` workgroups, and gives this one's number.
#[track_caller]
pub(crate) fn grid_axis(count: Option<Expr>) -> Tile<I32> {
    let Some(count) = count else { return Tile::new(None) };
    let nested = peek(|context| Some(context.depth > 0)) == Some(true);
    Tile::new(attempt(|builder| {
        let axis = builder.signature.grid.len() as u32;
        if nested {
            let found = Diagnostic::new("`grid` is called inside a run-time loop or branch");
            return Err(found.with_help("call it once, before the loop or branch"));
        }
        if axis == 3 {
            let found = Diagnostic::new("this is the grid's fourth axis");
            return Err(found.with_help("a grid has at most three: join two, or use a loop"));
        }
        builder.signature.grid.push(count);
        builder.value(Op::Workgroup(axis))
    }))
}

fn open(carried: &[Value], counted: bool) -> Vec<Value> {
    let opened = peek(|context| {
        let counter = counted.then_some(Type::new(ir::Element::I32, SCALAR));
        let types = carried.iter().map(|&value| context.builder.ty(value));
        let types: Vec<_> = counter.into_iter().chain(types).collect();
        context.depth += 1;
        Some(context.builder.open_block(&types))
    });
    opened.unwrap_or_default()
}

#[track_caller]
fn close(yields: Option<Vec<Value>>) -> Option<Block> {
    context::update(|context| context.depth -= 1);
    let sound = yields.is_some();
    attempt(|builder| builder.close_block(yields.unwrap_or_default())).filter(|_| sound)
}

/// A loop whose body is being traced.
#[derive(Debug)]
struct OpenLoop {
    count: Option<Value>,
    initial: Option<Vec<Value>>,
    /// What the carried tiles are when an iteration starts.
    params: Vec<Value>,
    /// Each has opened a block for the rest of the body.
    exits: Vec<exits::Exit>,
}

impl OpenLoop {
    #[track_caller]
    fn enter<C: Counter>(range: Range<C>, carried: &mut dyn Carry) -> (OpenLoop, C) {
        let (count, initial) = (range.count().value, values(carried));
        let params = open(initial.as_deref().unwrap_or_default(), true);
        assign(carried, params.get(1..).unwrap_or_default());
        let counter = C::nth(Tile::new(params.first().copied()), range.step);
        (
            OpenLoop {
                count,
                initial,
                params: params.into_iter().skip(1).collect(),
                exits: Vec::new(),
            },
            counter,
        )
    }

    #[track_caller]
    fn leave(mut self, carried: &mut dyn Carry) {
        let body = if self.exits.is_empty() {
            close(values(carried))
        } else {
            self.close_exits(values(carried))
        };
        let results = match (self.count, self.initial, body) {
            (Some(count), Some(initial), Some(body)) => {
                attempt(|builder| builder.push(Op::For { count, initial, body }))
            }
            _ => None,
        };
        assign(carried, &results.unwrap_or_default());
    }
}

/// A run-time loop. `body` takes an item of `range` and the carried tiles, and gives the next
/// carried tiles, in the same shapes. The result is the last of them.
///
/// `body` runs once, at build time. It is an `Fn` so that it changes nothing that is not carried.
///
/// ```compile_fail,E0594
/// # use tilekiln_dsl::*;
/// let mut rounds = 0;
/// repeat(range(4), (), |_, ()| rounds += 1);
/// ```
#[track_caller]
pub fn repeat<C: Counter, T: Carry>(range: Range<C>, carried: T, body: impl Fn(C, T) -> T) -> T {
    trace_loop(range, carried, body)
}

#[track_caller]
pub(crate) fn trace_loop<C: Counter, T: Carry>(
    range: Range<C>,
    mut carried: T,
    body: impl FnOnce(C, T) -> T,
) -> T {
    let (open, counter) = OpenLoop::enter(range, &mut carried);
    let mut carried = body(counter, carried);
    open.leave(&mut carried);
    carried
}

/// A run-time branch on a scalar, which gives the tiles of the side that is taken.
///
/// Both sides run at build time. Each is an `Fn`, since a change to an outer variable would be made
/// whatever the condition.
///
/// ```compile_fail,E0594
/// # use tilekiln_dsl::*;
/// let (mut best, next) = (scalar::<I32>(0), scalar::<I32>(1));
/// when(next.gt(best), || best = next);
/// ```
#[track_caller]
pub fn branch<T: Carry>(
    condition: Tile<Bool>,
    then: impl Fn() -> T,
    otherwise: impl Fn() -> T,
) -> T {
    open(&[], false);
    let then = close(values(&mut then()));
    open(&[], false);
    let mut result = otherwise();
    let results = match (condition.value, then, close(values(&mut result))) {
        (Some(condition), Some(then), Some(otherwise)) => {
            attempt(|builder| builder.push(Op::If { condition, then, otherwise }))
        }
        _ => None,
    };
    assign(&mut result, &results.unwrap_or_default());
    result
}

/// Does the stores of `body` only if `condition`, a scalar, holds at run time.
#[track_caller]
pub fn when(condition: Tile<Bool>, body: impl Fn()) {
    branch(condition, body, || ());
}
