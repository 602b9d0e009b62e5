//! Chooses a cheaper way to compute an operation, where its flags and its operands' definitions
//! allow one. After fusion those definitions may be in other regions.

use super::change_blocks;
use crate::analysis::graph::Graph;
use rustc_hash::FxHashSet;
use tilekiln_ir::placed::{Kernel, Variant};
use tilekiln_ir::tile::{Binary, FastMath, Nan, Op, Value};
use tilekiln_ir::{Diagnostic, Element, Numerics};

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let (graph, target) = (Graph::new(&kernel.tile), kernel.target);
    let lone_products =
        if kernel.numerics == Numerics::Fast { graph.lone_products() } else { <_>::default() };
    let mut without_nan = FxHashSet::default();
    kernel.tile.body.walk(&mut |inst| {
        let Some(&result) = inst.results.first() else { return };
        let (value, variant) = match inst.op {
            Op::Convert(Element::F16, sum)
                if target.narrows_roughly
                    && graph.allows(result, FastMath::HALF_SUMS)
                    && graph.kernel.ty(sum).element == Element::F32
                    && graph.is_sum_with(sum, FastMath::HALF_SUMS) =>
            {
                (result, Variant::TowardZero)
            }
            Op::Binary(Binary::Mul, a, b)
                if target.mixed_fma
                    && graph.allows(result, FastMath::DROPPED_ROUNDINGS)
                    && (is_widened(&graph, a) || is_widened(&graph, b)) =>
            {
                (result, Variant::MixedFma)
            }
            Op::Reduce(Binary::Add, tile, _) if lone_products.contains_key(&tile) => {
                (tile, Variant::FusedIntoSum)
            }
            Op::Requantise(nan, input) if nan != Nan::InRange && is_never_nan(&graph, input) => {
                return without_nan.extend([result]);
            }
            _ => return,
        };
        kernel.notes[value.index()].variant = Some(variant);
    });
    change_blocks(&mut kernel.tile.body, &mut |block| {
        for inst in &mut block.insts {
            if let Op::Requantise(nan, _) = &mut inst.op
                && without_nan.contains(&inst.results[0])
            {
                *nan = Nan::Absent;
            }
        }
    });
    Ok(())
}

/// Whether it is a tile of widened f16 with several columns.
fn is_widened(graph: &Graph<'_>, value: Value) -> bool {
    let is_from_f16 = matches!(graph.op(value), Some(&Op::Convert(Element::F32, narrow))
        if graph.kernel.ty(narrow).element == Element::F16);
    is_from_f16 && graph.shape(value)[1] > 1
}

/// A NaN loses to a constant.
fn is_never_nan(graph: &Graph<'_>, value: Value) -> bool {
    let is_number = |value| matches!(graph.op(value), Some(&Op::Constant(of, bits)) if !of.decode(bits).is_nan());
    matches!(graph.op(value), Some(&Op::Binary(Binary::Min | Binary::Max, a, b)) if is_number(a) || is_number(b))
}
