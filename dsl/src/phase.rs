//! Marks where a descriptor's phases end, for tools that explain or trace a kernel. A build that
//! does not ask for marks is not changed by them.

use crate::{Any, Tile, context};
use tilekiln_ir::tile::{Op, Value};

/// One end of a phase. A phase in an unrolled repeat has one for each round.
#[derive(Clone, Debug)]
pub struct Phase {
    /// The phase's name.
    pub name: String,
    /// A copy of its result, made where the phase ends.
    pub value: Value,
    /// Its repeats, outermost first.
    pub rounds: Vec<Round>,
}

/// One of the repeats around a phase.
#[derive(Clone, Debug)]
pub struct Round {
    /// The counter's name.
    pub counter: String,
    /// The round's number, if the repeat is unrolled. Otherwise it is a loop in the IR.
    pub unrolled: Option<u32>,
}

pub(crate) fn is_marking() -> bool {
    context::peek(|context| context.phases.as_ref().map(drop)).is_some()
}

pub(crate) fn mark(name: &str, result: Tile<Any>, rounds: Vec<Round>) -> Option<()> {
    let value = context::emit(Op::Broadcast(result.value?, result.ty()?.shape))?;
    let phase = Phase { name: name.to_owned(), value, rounds };
    context::peek(|context| context.phases.as_mut().map(|phases| phases.push(phase)))
}
