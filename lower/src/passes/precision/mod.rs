//! In `fast`, keeps sums, and the arithmetic that follows them, in the type that costs least, as
//! far as their flags allow; and decides which multiplications fuse.
//!
//! Where matrix units add into f16, the sums that a kernel allows stay halves. Where they add into
//! f32, arithmetic between a sum and a reader of f32 is widened, so that nothing is narrowed only
//! to be widened again.

mod fuse;
mod retype;
mod widen;

pub use fuse::fuse;

use crate::analysis::graph::Graph;
use rustc_hash::FxHashSet;

use tilekiln_ir::target::Halves;
use tilekiln_ir::tile::{FastMath, Kernel, Op, Value};
use tilekiln_ir::{Element, Target};

/// The products in a step of a sum that stays in halves.
const HALF_STEP: u32 = 32;

/// The same kernel, with some f16 values as f32 or the reverse.
pub fn adapt(kernel: Kernel, target: &Target) -> Kernel {
    let graph = Graph::new(&kernel);
    let adds_halves = target.matrix_steps.iter().any(|step| step.accumulator == Element::F16);
    let changed = match target.halves {
        Halves::Paired if adds_halves => narrowed_sums(&graph),
        Halves::Paired => return kernel,
        Halves::Packed | Halves::Emulated => widen::choose(&graph, target),
    };
    retype::apply(kernel, &changed, target)
}

/// The f32 sums that may be halves, unless one has operands that no matrix step adds into f16.
fn narrowed_sums(graph: &Graph<'_>) -> FxHashSet<Value> {
    let sums = sums(graph, Element::F32, FastMath::HALF_SUMS);
    let has_other_operands = sums.iter().any(|&sum| {
        matches!(graph.op(sum), Some(&Op::Gemm { a, .. })
            if matches!(graph.kernel.ty(a).element, Element::BF16 | Element::F32))
    });
    if has_other_operands { FxHashSet::default() } else { sums }
}

/// The sums of this type that have this flag, with the parameters of the loops that carry them.
fn sums(graph: &Graph<'_>, element: Element, flag: FastMath) -> FxHashSet<Value> {
    let mut sums = FxHashSet::default();
    graph.kernel.body.walk(&mut |inst| {
        for (number, &result) in inst.results.iter().enumerate() {
            if graph.kernel.ty(result).element == element && graph.is_sum_with(result, flag) {
                sums.insert(result);
                if let Op::For { body, .. } = &inst.op {
                    sums.insert(body.params[number + 1]);
                }
            }
        }
    });
    sums
}
