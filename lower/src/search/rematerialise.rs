//! Finds the tiles that can be computed again from tensors, so that nothing need hold them.

use crate::analysis::graph::{Graph, is_elementwise, is_view};
use tilekiln_ir::placed::{Buffer, Kernel, Placement};
use tilekiln_ir::tile::{Op, Source, Value};

/// A GEMM's subgroups each compute the operands that they read, so those must be nearly free.
const MOST_OPERATIONS_WITH_GEMMS: usize = 3;
const MOST_OPERATIONS: usize = 64;

/// The operations that each reader of a buffer's tile would repeat, if they are few, and lead back to
/// tensors that nothing writes. Smaller tiles, such as a row's sum, stay where they are.
pub(super) fn cone(choices: &Kernel, graph: &Graph<'_>, buffer: &Buffer) -> Option<Vec<Value>> {
    let value = buffer.origin.filter(|&it| {
        !buffer.is_variable && choices.notes(it).placement != Some(Placement::Rematerialised)
    })?;
    let has_gemms = choices.notes.iter().any(|notes| notes.mma.is_some());
    let most = if has_gemms { MOST_OPERATIONS_WITH_GEMMS } else { MOST_OPERATIONS };
    let elements = |value| graph.shape(value).iter().product::<u32>();
    let (mut cone, mut next) = (vec![value], 0);
    while let Some(&member) = cone.get(next) {
        let op = graph.op(member).filter(|_| !graph.is_pinned(member) && cone.len() <= most)?;
        let is_plain =
            matches!(op, Op::Load(Source::Tensor(_) | Source::Weight(_), _) | Op::Concat(..));
        if !is_plain && !is_elementwise(op) && !is_view(op) {
            return None;
        }
        for operand in op.operands() {
            let is_small = elements(operand) < elements(member) && !matches!(op, Op::Concat(..));
            if !graph.is_rematerialisable(operand) && !is_small && !cone.contains(&operand) {
                cone.push(operand);
            }
        }
        next += 1;
    }
    Some(cone)
}

pub(super) fn note(choices: &mut Kernel, cone: &[Value]) {
    cone.iter()
        .for_each(|value| choices.notes[value.index()].placement = Some(Placement::Rematerialised));
}
