//! Loops that end on a condition.
//!
//! The IR's `break` gives the values with which its iteration began. Where the body has changed them
//! since, the rest of it becomes a branch, and a flag makes the next iteration break at its start.

use super::{Carry, OpenLoop, Range, close, open, range, values};
use crate::context::{attempt, peek, refuse};
use crate::{Bool, I32, Tile, scalar};
use tilekiln_ir::Element;
use tilekiln_ir::tile::{Block, Inst, Op, SCALAR, Type, Value};

#[derive(Debug)]
pub(super) struct Exit {
    stays: Tile<Bool>,
    /// The carried tiles there.
    values: Option<Vec<Value>>,
}

/// A range without end, for a loop that [`break_if`] leaves. It counts from 0.
#[track_caller]
pub fn forever() -> Range<Tile<I32>> {
    range(i32::MAX)
}

/// Leaves the innermost run-time `for` or `while` if `condition`, a scalar, holds. Variables keep the
/// values that they have here. It is a statement of the loop's body, in a `#[kernel]` or `#[piece]`.
///
/// ```
/// # use tilekiln_dsl::*;
/// #[piece]
/// fn halvings(mut x: Tile<F32>) -> Tile<I32> {
///     let mut count = scalar::<I32>(0);
///     while x.gt(1.0).holds() {
///         x *= 0.5;
///         count += 1;
///         break_if(count.eq(100));
///     }
///     count
/// }
/// ```
#[track_caller]
pub fn break_if(condition: Tile<Bool>) {
    if condition.value.is_some() {
        refuse::<()>(
            "this `break_if` is not a statement of a run-time loop",
            "put it in the loop's own body, outside any closure, in a `#[kernel]` or `#[piece]`",
        );
    }
}

impl Tile<Bool> {
    /// Makes a run-time loop of `while condition.holds() { .. }`, in a `#[kernel]` or `#[piece]`.
    #[track_caller]
    pub fn holds(self) -> bool {
        refuse(
            "`holds` is not the whole condition of a `while` in a `#[kernel]` or `#[piece]`",
            "join conditions with `&` before it; for an `if`, use `branch` or `when`",
        )
        .unwrap_or(false)
    }
}

/// As [`repeat`](super::repeat), for as long as `condition` gives a scalar that holds.
#[track_caller]
pub fn repeat_while<T: Carry>(
    mut carried: T,
    condition: impl Fn(&T) -> Tile<Bool>,
    body: impl Fn(T) -> T,
) -> T {
    let (mut open, _) = OpenLoop::enter(forever(), &mut carried);
    open.exit(!condition(&carried), &mut carried);
    let mut carried = body(carried);
    open.leave(&mut carried);
    carried
}

impl OpenLoop {
    #[track_caller]
    pub(super) fn exit(&mut self, condition: Tile<Bool>, carried: &mut dyn Carry) {
        let values = values(carried);
        let is_unchanged = self.exits.is_empty() && values.as_ref() == Some(&self.params);
        let Some(value) = condition.value else { return };
        // Another shape is left for the operation to refuse.
        if is_unchanged || condition.shape() != [1, 1] {
            attempt(|builder| builder.push(Op::Break(value)));
        } else {
            self.exits.push(Exit { stays: !condition, values });
            open(&[], false);
        }
    }

    /// Closes the branches and the body, and adds the flag to what the loop carries.
    #[track_caller]
    pub(super) fn close_exits(&mut self, last: Option<Vec<Value>>) -> Option<Block> {
        let flagged = |values: Option<Vec<Value>>, flag: bool| {
            Some([values?, vec![scalar::<Bool>(flag).value?]].concat())
        };
        let mut yields = flagged(last, false);
        while let Some(Exit { stays, values }) = self.exits.pop() {
            let then = close(yields);
            open(&[], false);
            yields = match (stays.value, then, close(flagged(values, true))) {
                (Some(condition), Some(then), Some(otherwise)) => {
                    attempt(|builder| builder.push(Op::If { condition, then, otherwise }))
                }
                _ => None,
            };
        }
        let flag =
            peek(|context| Some(context.builder.add_param(Type::new(Element::Bool, SCALAR))));
        let mut body = close(yields)?;
        self.initial = flagged(self.initial.take(), false);
        body.insts.insert(
            0,
            Inst { results: Vec::new(), op: Op::Break(flag?), location: crate::context::here() },
        );
        Some(body)
    }
}
