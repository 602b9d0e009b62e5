//! Chooses each GEMM's MMA instruction, and the order in which it takes K.

use crate::analysis::graph::Graph;
use tilekiln_ir::lane::Role;
use tilekiln_ir::layout::{Basis, Input};
use tilekiln_ir::placed::{Kernel, Mma};
use tilekiln_ir::storage::Storage;
use tilekiln_ir::target::MatrixStep;
use tilekiln_ir::tile::{FastMath, Op, Source, Type};
use tilekiln_ir::{Diagnostic, Element, Target};

/// Plain multiply-adds take at most this many bits of K in a step.
const PLAIN_K_BITS: u32 = 3;

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let (graph, target) = (Graph::new(&kernel.tile), kernel.target);
    kernel.tile.body.walk(&mut |inst| {
        let (Op::Gemm { a, step, .. }, gemm) = (&inst.op, &inst.results) else { return };
        let is_in_order = matches!(graph.op(*a), Some(&Op::Load(Source::Tensor(number), _))
            if graph.kernel.signature.tensors[number as usize].storage == Storage::RowMajor);
        let mut mma =
            choose(target, graph.kernel.ty(*a), *step, graph.allows(gemm[0], FastMath::HALF_SUMS));
        // An A that is loaded for this GEMM alone can be loaded as the instruction likes it.
        if mma.step.is_some() && !mma.opaque && !(is_in_order && graph.is_fresh_load(*a)) {
            mma = Mma::new(target, mma.step, chained_order(&mma));
        }
        kernel.notes[gemm[0].index()].mma = Some(mma.into());
    });
    Ok(())
}

/// The first instruction that takes `a`, as it is or else widened, and rounds only where the kernel does: after every
/// `rounds_every` products, or with `f16_sums` about as often.
fn choose(target: &Target, a: Type, rounds_every: Option<u32>, f16_sums: bool) -> Mma {
    let depth = a.shape[1];
    let rounds_inside = rounds_every.filter(|&every| !f16_sums && every < depth);
    let serves = |step: &MatrixStep| {
        let k = step.shape[2];
        let operand = step.operand == a.element
            || step.operand == Element::F16 && matches!(a.element, Element::E4M3 | Element::E5M2);
        let accumulator = match (step.accumulator, rounds_every) {
            (Element::F16, Some(every)) if f16_sums => every <= 64,
            (Element::F16, Some(every)) => every.min(depth.max(k)) == k,
            (Element::F16, None) => false,
            _ => rounds_inside.is_none_or(|every| every % k == 0),
        };
        operand && accumulator
    };
    let steps = || target.matrix_steps.iter();
    let step = steps()
        .position(|it| it.operand == a.element && serves(it))
        .or_else(|| steps().position(serves));
    let k_bits = match step {
        Some(number) => target.matrix_steps[number].shape[2].ilog2(),
        None => rounds_inside.map_or(PLAIN_K_BITS, u32::trailing_zeros).min(PLAIN_K_BITS),
    };
    Mma::new(target, step.map(|number| number as u32), (0..k_bits).collect())
}

/// The order of K in which each lane's columns of A are those that it has of the accumulator.
fn chained_order(mma: &Mma) -> Vec<u32> {
    let (a, c) = (mma.layout(Role::A), mma.layout(Role::Accumulator));
    let column = |basis: &Basis| basis[1].checked_ilog2();
    let mut order = vec![None; mma.k_order.len()];
    for (of_a, of_c) in a.bases(Input::Lane).iter().zip(c.bases(Input::Lane)) {
        column(of_a).into_iter().for_each(|k| order[k as usize] = column(of_c));
    }
    // The accumulator's own registers come first, so that its pairs stay pairs.
    let own: Vec<u32> = c.bases(Input::Register).iter().filter_map(column).collect();
    let rest = (0..order.len() as u32)
        .rev()
        .filter(|bit| !order.contains(&Some(*bit)) && !own.contains(bit));
    let mut free = own.iter().copied().chain(rest);
    order.iter().filter_map(|bit| bit.or_else(|| free.next())).collect()
}
