//! Moves what a kernel computes from weights alone to load time.
//!
//! Such a tile becomes a load of a new, *prepared* weight, which holds the tile for every value of the
//! loop counters and workgroup numbers that it depends on. A kernel of its own, the *preparation*,
//! fills that weight in `exact` when the weights are packed.
//!
//! It comes before the passes, so that the search sees the kernel that a user with prepared weights
//! would have written.

mod choose;
mod preparation;

use crate::analysis::graph::Graph;
use crate::passes::specialise;
use choose::{Chosen, Variable};
use preparation::Table;
use rustc_hash::FxHashMap;
use tilekiln_ir::signature::Weight;
use tilekiln_ir::tile::{Block, Inst, Kernel, Op, Source, Type, Value, ValueInfo};
use tilekiln_ir::{Diagnostic, Numerics};

/// The kernel with prepared weights after its own, and the preparation of each.
pub fn prepare(kernel: Kernel, numerics: Numerics) -> Result<(Kernel, Vec<Kernel>), Diagnostic> {
    if kernel.signature.weights.is_empty() {
        return Ok((kernel, Vec::new()));
    }
    let mut known = kernel.clone();
    specialise(&mut known);
    let graph = Graph::new(&known);
    let chosen = choose::tiles(&graph, numerics);
    if chosen.is_empty() {
        return Ok((kernel, Vec::new()));
    }
    let (mut prepared, mut preparations) = (known.clone(), Vec::new());
    // Hosts unpack an image before anything is prepared.
    prepared.signature.weight_image_bytes = None;
    prepared.signature.weights.iter_mut().for_each(|weight| weight.image = None);
    let mut loads = FxHashMap::default();
    for tile in &chosen {
        let (table, number) = (Table::of(&graph, tile), prepared.signature.weights.len());
        let name = fresh_name(&prepared, tile);
        preparations.push(table.preparation(&graph, tile, &name)?);
        prepared.signature.weights.push(Weight::new(name, table.ty.element, table.shape()));
        loads.insert(tile.value, (table, number as u32));
    }
    replace(&mut prepared.body, &mut prepared.values, &loads)?;
    prepared.remove_unused();
    Ok((prepared, preparations))
}

fn fresh_name(kernel: &Kernel, tile: &Chosen) -> String {
    let signature = &kernel.signature;
    let (scalars, tensors) = (signature.scalars.iter(), signature.tensors.iter());
    let taken = scalars.map(|it| &it.name).chain(tensors.map(|it| &it.name));
    let taken: Vec<_> = taken.chain(signature.weights.iter().map(|it| &it.name)).collect();
    let source = &signature.weights[tile.weights[0] as usize].name;
    let mut name = format!("{source}_prepared{}", signature.weights.len());
    while taken.contains(&&name) {
        name.push('_');
    }
    name
}

fn replace(
    block: &mut Block,
    values: &mut Vec<ValueInfo>,
    loads: &FxHashMap<Value, (Table, u32)>,
) -> Result<(), Diagnostic> {
    for mut inst in std::mem::take(&mut block.insts) {
        inst.op.blocks_mut().into_iter().try_for_each(|inner| replace(inner, values, loads))?;
        if let Some((table, weight)) = inst.results.first().and_then(|result| loads.get(result)) {
            let mut add = |op| {
                let (result, location) = (Value(values.len() as u32), inst.location.clone());
                values.push(ValueInfo::new(Type::INDEX));
                block.insts.push(Inst { results: vec![result], op, location });
                Ok(result)
            };
            let numbers = table.variables().map(|variable| match variable.is {
                Variable::Workgroup(axis) => add(Op::Workgroup(axis)),
                Variable::Counter(counter) => Ok(counter),
            });
            let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
            inst.op = Op::Load(Source::Weight(*weight), table.access(&numbers, &mut add)?);
        }
        block.insts.push(inst);
    }
    Ok(())
}
