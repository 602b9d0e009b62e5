//! In `fast`, keeps sums, and the arithmetic that follows them, in the type that costs least.
//!
//! Where matrix units add into f16, the sums that a kernel allows stay halves. Where they add into
//! f32, arithmetic between a sum and a reader of f32 is widened, so that nothing is narrowed only
//! to be widened again.

mod retype;
mod widen;

use super::graph::Graph;
use crate::lane::Scalar;
use crate::target::Halves;
use crate::tile::{Kernel, Op, Value};
use crate::{Element, Target};
use rustc_hash::FxHashSet;

/// The products in a step of a sum that stays in halves.
const HALF_STEP: u32 = 32;

/// The same kernel, with some f16 values as f32 or the reverse.
pub fn adapt(kernel: Kernel, target: &Target) -> Kernel {
    let graph = Graph::new(&kernel);
    let adds_halves = target.matrix_steps.iter().any(|step| step.accumulator == Scalar::F16);
    let changed = match target.halves {
        Halves::Paired if adds_halves && kernel.signature.half_sums => narrowed_sums(&graph),
        Halves::Paired => return kernel,
        Halves::Packed | Halves::Emulated => widen::choose(&graph, target),
    };
    retype::apply(kernel, &changed, target)
}

/// All the f32 sums, unless some product has operands that no matrix step adds into f16.
fn narrowed_sums(graph: &Graph<'_>) -> FxHashSet<Value> {
    let mut has_other_operands = false;
    graph.kernel.body.walk(&mut |inst| {
        if let Op::Gemm { a, .. } = inst.op {
            has_other_operands |=
                matches!(graph.kernel.ty(a).element, Element::BF16 | Element::F32);
        }
    });
    if has_other_operands { FxHashSet::default() } else { sums(graph, Element::F32) }
}

/// The sums of this type, with the parameters of the loops that carry them.
fn sums(graph: &Graph<'_>, element: Element) -> FxHashSet<Value> {
    let mut sums = FxHashSet::default();
    graph.kernel.body.walk(&mut |inst| {
        for (number, &result) in inst.results.iter().enumerate() {
            if graph.kernel.ty(result).element == element && graph.is_sum(result) {
                sums.insert(result);
                if let Op::For { body, .. } = &inst.op {
                    sums.insert(body.params[number + 1]);
                }
            }
        }
    });
    sums
}
