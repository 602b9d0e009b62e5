//! The passes, in their order. Each changes a placed kernel, and leaves a valid one.
//!
//! They come in four stages, between which [`crate::search`] writes its choices into the kernel. A
//! pass's file tests are in `tests/passes`, in the folder of its name.

mod allocate;
mod assign_layouts;
mod block_registers;
mod coalesce;
mod fuse;
mod insert_barriers;
mod lay_out_memory;
mod pack_weights;
pub(crate) mod pipeline;
mod precision;
mod select_mma;
mod select_variants;
mod split_k;
mod split_reductions;
mod version_edges;

use tilekiln_ir::placed::{Kernel, Notes};
use tilekiln_ir::{Diagnostic, Numerics, tile};

/// One step of lowering.
pub struct Pass {
    /// Its name, in dumps and in file tests.
    pub name: &'static str,
    /// What it does. It fails only where the kernel is past a limit.
    pub run: fn(&mut Kernel) -> Result<(), Diagnostic>,
}

macro_rules! passes {
    ($($name:ident = $run:expr),* $(,)?) => { &[$(Pass { name: stringify!($name), run: $run }),*] };
}

/// What is computed, in primitive operations. The search has chosen `keeps_types`.
pub const PREPARE: &[Pass] = passes![
    expand = expand,
    adapt_precision = adapt_precision,
    fuse_multiply_adds = fuse_multiply_adds,
    select_variants = select_variants::run,
    select_mma = select_mma::run,
];

/// Which lane computes what. The search has chosen `subgroups` and `rows`.
pub const DISTRIBUTE: &[Pass] = passes![
    split_k = split_k::run,
    assign_layouts = assign_layouts::run,
    split_reductions = split_reductions::run,
];

/// Where tiles are kept. The search has chosen `unpadded`, and noted on some values that they are
/// spilled, rematerialised, narrow or prefetched. It judges a plan by what this stage leaves.
pub const PLACE: &[Pass] = passes![
    fuse = fuse::run,
    lay_out_memory = lay_out_memory::run,
    coalesce = coalesce::run,
    pipeline = pipeline::run,
    allocate = allocate::run,
];

/// What follows from the plan.
pub const FINISH: &[Pass] = passes![
    block_registers = block_registers::run,
    pack_weights = pack_weights::run,
    insert_barriers = insert_barriers::run,
    version_edges = version_edges::run,
];

/// Every pass, in order.
pub fn all() -> impl Iterator<Item = &'static Pass> {
    [PREPARE, DISTRIBUTE, PLACE, FINISH].into_iter().flatten()
}

/// Rewrites compound operations, and in `exact` the transcendental functions, as primitive ones.
fn expand(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    kernel.tile = tile::expand(&kernel.tile, kernel.numerics)?;
    kernel.notes = vec![Notes::default(); kernel.tile.values.len()];
    Ok(())
}

fn adapt_precision(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let (target, keeps_types) = (kernel.target, kernel.policy.keeps_types);
    rewrite_in_fast(kernel, |tile| if keeps_types { tile } else { precision::adapt(tile, target) })
}

fn fuse_multiply_adds(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    rewrite_in_fast(kernel, precision::fuse)
}

fn rewrite_in_fast(
    kernel: &mut Kernel,
    rewrite: impl FnOnce(tile::Kernel) -> tile::Kernel,
) -> Result<(), Diagnostic> {
    if kernel.numerics == Numerics::Fast {
        kernel.tile = rewrite(kernel.tile.clone());
        kernel.notes.resize(kernel.tile.values.len(), Notes::default());
    }
    Ok(())
}

/// Calls `change` on a block of tile IR, and then on each block inside it.
fn change_blocks(block: &mut tile::Block, change: &mut impl FnMut(&mut tile::Block)) {
    change(block);
    for inst in &mut block.insts {
        match &mut inst.op {
            tile::Op::For { body, .. } => change_blocks(body, change),
            tile::Op::If { then, otherwise, .. } => {
                [then, otherwise].into_iter().for_each(|it| change_blocks(it, change))
            }
            _ => {}
        }
    }
}
