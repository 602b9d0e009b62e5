//! Gives the [tilings](crate::analysis::tilings) of the grid and of loops the policy's extents, where
//! they can have them. Smaller tiles fill a chip, and larger ones share more of their operands.

use super::change_blocks;
use crate::analysis::tilings::{Driver, Tiling, tilings};
use tilekiln_ir::expr::Expr;
use tilekiln_ir::placed::{Kernel, Notes};
use tilekiln_ir::tile::{self, Binary, Inst, Op, SCALAR, Type, Value, ValueInfo};
use tilekiln_ir::{Diagnostic, Element};

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let (tiles, steps) = (kernel.policy.tiles, kernel.policy.steps);
    if tiles == [None; 3] && steps == 1 {
        return Ok(());
    }
    // One at a time, since each changes what the others may be.
    let mut done = Vec::new();
    while let Some(tiling) = tilings(&kernel.tile).into_iter().find(|it| !done.contains(&it.driver))
    {
        done.push(tiling.driver);
        let extent = match tiling.driver {
            Driver::Grid(axis) => tiles[axis as usize].unwrap_or(tiling.extent),
            Driver::Loop(_) => tiling.extent.saturating_mul(steps),
        };
        if let Some(count) = tiling.count_with(extent).filter(|_| extent != tiling.extent) {
            resize(kernel, &tiling, extent, count);
        }
    }
    Ok(())
}

fn resize(kernel: &mut Kernel, tiling: &Tiling, extent: u32, count: u32) {
    let resized = |tile: usize, shape: &mut tile::Shape| {
        (0..2).filter(|&axis| tiling.axes[tile][axis]).for_each(|axis| shape[axis] = extent)
    };
    kernel
        .tile
        .values
        .iter_mut()
        .enumerate()
        .for_each(|(it, info)| resized(it, &mut info.ty.shape));
    let (mut body, mut store) = (std::mem::take(&mut kernel.tile.body), kernel.tile.values.len());
    walk(&mut body, &mut |inst| match &mut inst.op {
        Op::Store(_, access, _) => {
            resized(store, &mut access.shape);
            store += 1;
        }
        Op::Load(_, tile::Access { shape, .. })
        | Op::Atomic(_, _, tile::Access { shape, .. }, _)
        | Op::Broadcast(_, shape)
        | Op::Slice { shape, .. } => *shape = kernel.shape(inst.results[0]),
        Op::Iota(axis, length) => *length = kernel.shape(inst.results[0])[*axis as usize],
        _ => {}
    });
    let [new_extent, new_count] = [extent, count].map(|number| {
        let value =
            kernel.add_value(ValueInfo::new(Type::new(Element::I32, SCALAR)), Notes::default());
        let (op, location) = (Op::Constant(Element::I32, number), kernel.tile.location.clone());
        body.insts.insert(0, Inst { results: vec![value], op, location });
        value
    });
    let is_start = |results: &[Value]| tiling.starts.contains(&results[0]);
    change_blocks(&mut body, &mut |block| {
        for inst in &mut block.insts {
            match &mut inst.op {
                Op::Binary(Binary::Mul, _, factor) if is_start(&inst.results) => {
                    *factor = new_extent
                }
                Op::For { count, body, .. } if tiling.driver == Driver::Loop(body.params[0]) => {
                    *count = new_count
                }
                _ => {}
            }
        }
    });
    if let Driver::Grid(axis) = tiling.driver {
        kernel.tile.signature.grid[axis as usize] = Expr::Constant(count as i32);
    }
    kernel.tile.body = body;
}

/// In the order of [`tile::Block::walk`], by which stores are numbered.
fn walk(block: &mut tile::Block, change: &mut impl FnMut(&mut Inst)) {
    for inst in &mut block.insts {
        change(inst);
        inst.op.blocks_mut().into_iter().for_each(|it| walk(it, change));
    }
}
