//! Makes two reductions of one whose rows lie across subgroups, or across lanes that cannot shuffle.
//!
//! The first folds each part of a row in registers, and leaves one word for it in memory. In the
//! second, each lane that needs a row's result folds those words, all in the same order.

use super::change_blocks;
use tilekiln_ir::Diagnostic;
use tilekiln_ir::placed::{Kernel, Notes, Variant};
use tilekiln_ir::tile::{Fold, Inst, Op, Type, ValueInfo};

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let mut body = std::mem::take(&mut kernel.tile.body);
    change_blocks(&mut body, &mut |block| {
        for mut inst in std::mem::take(&mut block.insts) {
            block.insts.extend(split(kernel, &mut inst));
            block.insts.push(inst);
        }
    });
    kernel.tile.body = body;
    Ok(())
}

/// Makes `inst` the second reduction, if there are two, and gives the first.
fn split(kernel: &mut Kernel, inst: &mut Inst) -> Option<Inst> {
    let Op::Reduce(function, tile, _) = inst.op else { return None };
    let (result, [rows, columns]) = (inst.results[0], kernel.shape(tile));
    let layout = kernel.notes(result).layout?;
    let parts = Some(kernel.partial_columns(&layout, columns)).filter(|&parts| parts > 1)?;
    kernel.notes[result.index()].variant = Some(Variant::Serial);
    if kernel.is_ordered(function, tile) {
        return None;
    }
    let name = kernel.tile.values[result.index()].name.as_ref().map(|name| format!("{name}_parts"));
    let info =
        ValueInfo { name, ..ValueInfo::new(Type::new(kernel.ty(result).element, [rows, parts])) };
    let in_team = kernel.notes(result).in_team;
    let notes = Notes {
        layout: Some(layout),
        in_team,
        variant: Some(Variant::Partial),
        ..Notes::default()
    };
    let partial = kernel.add_value(info, notes);
    let op =
        std::mem::replace(&mut inst.op, Op::Reduce(function, partial, Fold::default_order(parts)));
    Some(Inst { results: vec![partial], op, location: inst.location.clone() })
}
