//! Marks traced tiles and the ends of a descriptor's phases, for tools that explain or trace a
//! kernel. A build that does not ask for marks is not changed by them.

use crate::{Any, Element, Location, Tile, context};
use tilekiln_ir::tile::{Op, Value, check_identifier};

/// A traced tile, or one end of a phase. A phase in an unrolled repeat has one for each round.
#[derive(Clone, Debug)]
pub struct Phase {
    /// The phase's name.
    pub name: String,
    /// A copy of its result, made where the phase ends.
    pub value: Value,
    /// A phase's repeats, outermost first. A traced tile has the IR's loops around it instead.
    pub rounds: Option<Vec<Round>>,
}

/// One of the repeats around a phase.
#[derive(Clone, Debug)]
pub struct Round {
    /// The counter's name.
    pub counter: String,
    /// The round's number, if the repeat is unrolled. Otherwise it is a loop in the IR.
    pub unrolled: Option<u32>,
}

/// Names a tile for debugging, and gives it back. `run --trace` writes its value in every
/// workgroup and round, and a failed `verify` names the first traced tile that differs. The
/// binaries of a normal build are the same with and without it.
#[track_caller]
pub fn trace<E: Element>(name: &str, tile: Tile<E>) -> Tile<E> {
    if let Err(error) = check_identifier(name) {
        context::report::<()>(error);
    } else if is_marking() {
        // The Rust line, even in an operation that a descriptor calls.
        let caller = std::panic::Location::caller();
        let place = Location::new(caller.file(), caller.line(), caller.column());
        context::at(&place, || mark(name, tile.retyped(), None));
    }
    tile
}

pub(crate) fn is_marking() -> bool {
    context::peek(|context| context.phases.as_ref().map(drop)).is_some()
}

pub(crate) fn mark(name: &str, result: Tile<Any>, rounds: Option<Vec<Round>>) -> Option<()> {
    let value = context::emit(Op::Broadcast(result.value?, result.ty()?.shape))?;
    let phase = Phase { name: name.to_owned(), value, rounds };
    context::peek(|context| context.phases.as_mut().map(|phases| phases.push(phase)))
}
