//! Drops the ordering of atomic operations in a kernel that cannot observe it: one that reads none of
//! their results, and no tensor that it writes. The end of the launch orders everything.

use super::change_blocks;
use crate::analysis::graph::Graph;
use tilekiln_ir::Diagnostic;
use tilekiln_ir::placed::Kernel;
use tilekiln_ir::tile::{Op, Ordering};

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let (graph, mut observes) = (Graph::new(&kernel.tile), false);
    kernel.tile.body.walk(&mut |inst| {
        observes |= match inst.op {
            Op::Atomic(..) => graph.uses(inst.results[0]) > 0,
            Op::Load(..) => graph.is_pinned(inst.results[0]),
            _ => false,
        }
    });
    change_blocks(&mut kernel.tile.body, &mut |block| {
        for inst in &mut block.insts {
            if let (Op::Atomic(atomic, ..), false) = (&mut inst.op, observes) {
                atomic.ordering = Ordering::Relaxed;
            }
        }
    });
    Ok(())
}
