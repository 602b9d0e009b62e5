//! Gives each tile that is not rematerialisable a layout.
//!
//! Tiles that meet form a class and get the same layout, so that they meet in registers. Any
//! assignment gives a correct kernel; a good one leaves few conversions through shared memory.
//! A transpose that is only there to be reduced takes its operand's layout, transposed, and so
//! moves nothing.

mod choose;
mod classes;

pub use choose::{balanced, coalesced, lane_share};

use crate::analysis::graph::Graph;
use choose::{choose, with_whole_columns};
use classes::{Class, Classes};
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::Diagnostic;
use tilekiln_ir::layout::Layout;
use tilekiln_ir::placed::Kernel;
use tilekiln_ir::tile::{Axis, Op, Value};

/// The fewest columns that are worth a subgroup of their own.
pub const LEAST_COLUMNS: u32 = 16;

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let graph = Graph::new(&kernel.tile);
    let classes = Classes::new(kernel, &graph);
    let mut layouts = through_transposes(kernel, &graph, &classes);
    let layout = |value: Value| {
        let root = classes.root(value);
        let own = || choose(kernel, &classes.facts[root]);
        (!graph.is_rematerialisable(value)).then(|| *layouts.entry(root).or_insert_with(own))
    };
    let all: Vec<_> = (0..kernel.notes.len() as u32).map(Value).map(layout).collect();
    kernel.notes.iter_mut().zip(all).for_each(|(notes, layout)| notes.layout = layout);
    Ok(())
}

/// The layout of a tile that meets no other.
pub fn alone(kernel: &Kernel, value: Value) -> Layout {
    choose(kernel, &Class::of(kernel, value))
}

/// The layouts of the classes on both sides of each transpose that can stay in its registers.
fn through_transposes(
    kernel: &Kernel,
    graph: &Graph<'_>,
    classes: &Classes<'_>,
) -> FxHashMap<usize, Layout> {
    let (mut layouts, mut followers) = (FxHashMap::default(), FxHashSet::default());
    kernel.tile.body.walk(&mut |inst| {
        let Op::Transpose(tile) = inst.op else { return };
        let (from, to) = (classes.root(tile), classes.root(inst.results[0]));
        let (source, class) = (&classes.facts[from], &classes.facts[to]);
        let is_free = from != to
            && source.subgroups == class.subgroups
            && !layouts.contains_key(&to)
            && class.gemms.is_empty()
            && !graph.shape(tile).contains(&1);
        // The second case is the way back, after the reduction.
        let gains = class.reduced_rows > 0 && !class.touches_tensors
            || class.reduced_rows == 0 && followers.contains(&from);
        if !is_free || !gains || graph.is_rematerialisable(tile) {
            return;
        }
        let is_plain = source.gemms.is_empty() && source.reduced_rows == 0 && source.cuts == 0;
        let layout = match layouts.get(&from) {
            Some(&layout) => layout,
            None if is_plain => with_whole_columns(kernel, source, !class.is_ordered),
            None => choose(kernel, source),
        };
        if class.is_ordered
            && kernel.partial_columns(&layout.transposed(), graph.shape(tile)[Axis::Row as usize])
                > 1
        {
            return;
        }
        layouts.extend([(from, layout), (to, layout.transposed())]);
        followers.insert(to);
    });
    layouts
}
