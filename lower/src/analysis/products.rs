//! Finds the floating-point products that have one reader, and so may fuse into it.
//!
//! A product that is written twice is one value to its author, as in `x * c - row_max(x * c)`. So
//! readers are counted for all products that may be equal.

use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::mem::discriminant;
use tilekiln_ir::tile::{Binary, Kernel, Op, Source, Value};

/// The factors of each such product, given how often each value is read.
pub fn lone_products(kernel: &Kernel, uses: &[u32]) -> FxHashMap<Value, [Value; 2]> {
    // Equal values have equal fingerprints. Others may too, which only costs a fusion.
    let mut prints: Vec<u64> =
        (0..kernel.values.len()).map(|it| FxBuildHasher.hash_one(it)).collect();
    let (mut readers, mut products) = (FxHashMap::<u64, u32>::default(), Vec::new());
    kernel.body.walk(&mut |inst| {
        let Some(&result) = inst.results.first().filter(|_| inst.op.blocks().is_empty()) else {
            return;
        };
        let (ty, operands) = (kernel.ty(result), inst.op.operands());
        let mut operands: Vec<u64> = operands.iter().map(|it| prints[it.index()]).collect();
        operands.sort_unstable();
        let detail = match inst.op {
            Op::Constant(_, number) | Op::Argument(number) | Op::Workgroup(number) => number.into(),
            Op::Unary(function, _) => function as u64,
            Op::Binary(function, ..) | Op::Reduce(function, ..) => function as u64,
            Op::Butterfly { mask, .. } => mask.into(),
            Op::Slice { start, .. } => FxBuildHasher.hash_one(start),
            Op::Load(Source::Tile(_), _) => 0,
            Op::Load(source, _) => FxBuildHasher.hash_one(source),
            _ => 0,
        };
        let print = match inst.op {
            Op::Broadcast(..) => operands[0],
            _ => FxBuildHasher.hash_one((discriminant(&inst.op), ty.element, detail, operands)),
        };
        prints[result.index()] = print;
        if let (Op::Binary(Binary::Mul, a, b), true) = (&inst.op, ty.element.is_float()) {
            *readers.entry(print).or_default() += uses[result.index()];
            products.push((result, [*a, *b]));
        }
    });
    let is_lone =
        |product: Value| uses[product.index()] == 1 && readers[&prints[product.index()]] == 1;
    products.into_iter().filter(|&(product, _)| is_lone(product)).collect()
}
