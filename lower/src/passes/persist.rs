//! Gives each workgroup several *items*, each the work of one workgroup as the kernel was written.
//!
//! They are neighbours along the grid's longest constant axis, and run in a loop. What they have in
//! common moves before it, so weights can stay resident in shared memory, and `pipeline` can load the
//! next item's tiles early. No workgroup waits for another.

use super::change_blocks;
use crate::analysis::graph::Graph;
use rustc_hash::FxHashSet;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::placed::{Kernel, Notes};
use tilekiln_ir::tile::{self, Binary, Block, Inst, Op, SCALAR, Type, Value, ValueInfo};
use tilekiln_ir::{Diagnostic, Element};

/// The axis along which items are taken, and how many it has.
pub fn axis(kernel: &tile::Kernel) -> Option<(u32, u32)> {
    let counts = (0..).zip(&kernel.signature.grid);
    let counts =
        counts.filter_map(|(axis, it)| Some((axis, u32::try_from(it.as_constant()?).ok()?)));
    counts.filter(|it| it.1 > 1).max_by_key(|it| it.1)
}

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let Some((axis, all)) = axis(&kernel.tile).filter(|_| kernel.policy.items > 1) else {
        return Ok(());
    };
    let (items, graph, mut common) =
        (kernel.policy.items.min(all), Graph::new(&kernel.tile), FxHashSet::default());
    for inst in &kernel.tile.body.insts {
        if let [result] = inst.results[..]
            && graph.is_rematerialisable(result)
            && inst.op != Op::Workgroup(axis)
            && inst.op.operands().iter().all(|it| common.contains(it))
        {
            common.insert(result);
        }
    }
    let mut body = std::mem::take(&mut kernel.tile.body);
    let is_common = |inst: &mut Inst| inst.results.iter().any(|it| common.contains(it));
    kernel.tile.body.insts = body.insts.extract_if(.., is_common).collect();
    let (own, most) =
        (push(kernel, Op::Workgroup(axis)), push(kernel, Op::Constant(Element::I32, items)));
    let (first, mut count) = (push(kernel, Op::Binary(Binary::Mul, own, most)), most);
    if !all.is_multiple_of(items) {
        let end = push(kernel, Op::Constant(Element::I32, all));
        let left = push(kernel, Op::Binary(Binary::Sub, end, first));
        count = push(kernel, Op::Binary(Binary::Min, left, most));
    }
    let counter = index(kernel);
    change_blocks(&mut body, &mut |block| {
        let coordinates = block.insts.iter_mut().filter(|inst| inst.op == Op::Workgroup(axis));
        coordinates.for_each(|inst| inst.op = Op::Binary(Binary::Add, first, counter));
    });
    let op = Op::For { count, initial: Vec::new(), body: Block { params: vec![counter], ..body } };
    let tile = &mut kernel.tile;
    tile.body.insts.push(Inst { results: Vec::new(), op, location: tile.location.clone() });
    tile.signature.grid[axis as usize] = Expr::Constant(all.div_ceil(items) as i32);
    Ok(())
}

fn index(kernel: &mut Kernel) -> Value {
    kernel.add_value(ValueInfo::new(Type::new(Element::I32, SCALAR)), Notes::default())
}

fn push(kernel: &mut Kernel, op: Op) -> Value {
    let (value, location) = (index(kernel), kernel.tile.location.clone());
    kernel.tile.body.insts.push(Inst { results: vec![value], op, location });
    value
}
