//! Moves the operations into regions, and gives a buffer to each tile that passes between them.
//!
//! It walks the kernel backwards, so by the time it reaches a value, every region that needs it has
//! said how. A value that one region needs is computed there, a GEMM included. Any other is written
//! by a region of its own: to registers for the readers that find their elements in their own
//! lanes, and to shared memory for the rest. A value's placement note overrides that.

mod assemble;
mod control;
mod demands;
mod values;

use super::assign_layouts;
use crate::analysis::graph::Graph;
use demands::Demand;
use rustc_hash::FxHashSet;
use tilekiln_ir::lane::{Scalar, Type};
use tilekiln_ir::layout::Layout;
use tilekiln_ir::placed::in_registers;
use tilekiln_ir::placed::{Buffer, BufferId, Kernel, Memory, Placement, Region, Space, Storage};
use tilekiln_ir::tile::{self, Value};
use tilekiln_ir::{Diagnostic, Location};

/// A region in the making.
struct Draft {
    region: Region,
    /// The values that it computes, in no order.
    members: Vec<Value>,
    /// The buffers of which it reads other elements than those that it is working on.
    shifted_reads: Vec<BufferId>,
    /// The block of tile IR that it stands for.
    block: usize,
}

/// A statement in the making, with regions by their drafts' numbers.
enum Step {
    Region(usize),
    For { counter: Value, count: usize, body: Vec<Step> },
    If { condition: usize, sides: [Vec<Step>; 2] },
    Break(usize),
}

struct Fuser<'a> {
    kernel: &'a Kernel,
    graph: &'a Graph<'a>,
    drafts: Vec<Draft>,
    buffers: Vec<Buffer>,
    /// The types of the values that are added to the kernel's.
    added: Vec<tile::Type>,
    demands: Vec<Vec<Demand>>,
    /// For each value, the regions that take it as A from registers, and their GEMMs.
    as_operand: Vec<Vec<(usize, Value)>>,
    /// The tiles that a gather reads.
    gathered: FxHashSet<Value>,
    /// For each value, the longest chain of operations in one region that leads from it; and that of
    /// the value whose operands are being demanded.
    chains: Vec<u32>,
    chain: u32,
    /// The block that is being walked, and its steps so far, last first.
    block: usize,
    steps: Vec<Step>,
}

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let is_spilled =
        |value: Value| matches!(kernel.notes(value).placement, Some(Placement::Spilled(_)));
    let (graph, count) = (Graph::keeping(&kernel.tile, is_spilled), kernel.notes.len());
    let (drafts, buffers, added, gathered, chain, block, steps) = Default::default();
    let (demands, as_operand, chains) =
        (vec![Vec::new(); count], vec![Vec::new(); count], vec![0; count]);
    let mut fuser = Fuser {
        kernel,
        graph: &graph,
        drafts,
        buffers,
        added,
        demands,
        as_operand,
        gathered,
        chains,
        chain,
        block,
        steps,
    };
    let steps = fuser.block(&kernel.tile.body, &[]);
    fuser.assemble(steps).replace(kernel);
    Ok(())
}

impl Fuser<'_> {
    fn layout(&self, value: Value) -> Layout {
        self.kernel.notes(value).layout.unwrap_or_else(|| assign_layouts::alone(self.kernel, value))
    }

    fn draft(&mut self, region: Region) -> usize {
        self.drafts.push(Draft {
            region,
            members: Vec::new(),
            shifted_reads: Vec::new(),
            block: self.block,
        });
        self.drafts.len() - 1
    }

    fn region(&mut self, draft: usize) -> &mut Region {
        &mut self.drafts[draft].region
    }

    fn location(&self, value: Value) -> Location {
        self.graph.inst(value).map_or(&self.kernel.tile.location, |inst| &inst.location).clone()
    }

    fn buffer(&mut self, value: Value, storage: Storage) -> BufferId {
        let tile::ValueInfo { ty, name, .. } = self.kernel.tile.values[value.index()].clone();
        self.buffers.push(Buffer {
            name,
            ty,
            storage,
            origin: Some(value),
            is_variable: false,
            location: self.location(value),
        });
        BufferId(self.buffers.len() as u32 - 1)
    }

    /// The memory that a value is noted to be spilled to.
    fn spilled_to(&self, value: Value) -> Option<Space> {
        match self.kernel.notes(value).placement? {
            Placement::Spilled(space) => Some(space),
            Placement::Rematerialised => None,
        }
    }

    /// Dense rows, until `lay_out_memory` knows better.
    fn in_memory(&self, value: Value, space: Option<Space>) -> Storage {
        let (ty, space) = (self.kernel.ty(value), space.unwrap_or(Space::Shared));
        let scalar = Scalar::of(ty.element);
        let strides_bytes = [ty.shape[1] * scalar.bytes(), scalar.bytes()];
        Storage::Memory(Memory {
            space,
            scalar,
            layout: Layout::EMPTY,
            strides_bytes,
            offset_bytes: None,
            ring: None,
            copies: self.kernel.policy.subgroups / self.kernel.subgroups_of(value),
        })
    }

    fn in_registers(&self, value: Value) -> Storage {
        let (ty, layout) = (self.kernel.ty(value), self.layout(value));
        let components = layout.fragment_of(ty.shape).components() as u8;
        Storage::Registers(
            layout,
            Type::Vector(in_registers(self.kernel.target, ty.element), components),
        )
    }
}
