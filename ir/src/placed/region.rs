//! Fused loop nests.

use super::{BufferId, Kernel, Storage};
use crate::lane::{Role, Type};
use crate::layout::Layout;
use crate::tile::{Access, Binary, Fold, Inst, Op, Shape, Source, Value};
use crate::{Element, Location};

/// A loop nest over the slots of one tile. For the elements that it holds, each lane computes what
/// the sink needs, and so whatever that needs of the region's operations and reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    /// The tile's shape.
    pub shape: Shape,
    /// Which lane works on which element.
    pub layout: Layout,
    /// The slots that it works on at once, along each axis. Their loads are under way together,
    /// they share a GEMM's operands, and their accumulators are all live.
    pub block: [u32; 2],
    /// Which of its loops stay loops.
    pub rolled: Rolled,
    /// The values that it takes from buffers.
    pub reads: Vec<Read>,
    /// The operations that it computes, in order. They have no effects and no blocks.
    pub insts: Vec<Inst>,
    /// The values that come as accumulators, a block at a time, and are then read by element.
    pub unpacked: Vec<Value>,
    /// The accesses that need no bounds checks here, since a branch has made them.
    pub inside: Vec<Inside>,
    /// What becomes of the tile.
    pub sink: Sink,
}

/// The loops of a region that are not unrolled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rolled {
    /// Those over the blocks along each axis.
    pub axes: [bool; 2],
    /// Those over the K of its GEMMs.
    pub depth: bool,
}

impl Rolled {
    /// Every loop.
    pub const ALL: Rolled = Rolled { axes: [true; 2], depth: true };
}

/// A value that a buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Read {
    /// The value.
    pub value: Value,
    /// The buffer.
    pub buffer: BufferId,
}

/// What a region does with its tile.
#[derive(Clone, Debug, PartialEq)]
pub enum Sink {
    /// Puts a value in a buffer.
    Write(BufferId, Value),
    /// As `Write`, of a load to shared memory, which is undefined until a `Wait` covers it.
    Copy(BufferId, Value),
    /// Puts each team's value in its own columns of a buffer in memory.
    Part(BufferId, Value),
    /// Performs a store, or an atomic operation whose result may go to a buffer in memory.
    Store(Inst, Option<BufferId>),
    /// Folds each row of a value, and puts in a buffer one column for each part of the row:
    /// [`Kernel::partial_columns`].
    Reduce(BufferId, Binary, Value, Vec<Fold>),
    /// Gives a scalar to a loop or branch.
    Yield(Value),
    /// Gives a branch true only if some accesses lie wholly inside their tensors.
    Interior(Interior),
}

/// A test that accesses lie inside their tensors.
#[derive(Clone, Debug, PartialEq)]
pub struct Interior {
    /// The accesses.
    pub bounds: Vec<Bounds>,
    /// A counter and its count, if the test is for every iteration of that loop. It is made at the
    /// first and the last, and fails unless the starts are linear in the counter.
    pub throughout: Option<(Value, Value)>,
}

/// The part of a tensor that an access covers.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounds {
    /// The tensor's number.
    pub tensor: u32,
    /// Its rows must be whole vectors of so many elements.
    pub vector: u32,
    /// For each axis that is tested: its number, the scalar start and the length.
    pub ranges: Vec<(u32, Value, u32)>,
}

/// An access whose [`Bounds`] have been tested.
#[derive(Clone, Debug, PartialEq)]
pub struct Inside {
    /// The load, or else the sink's store.
    pub load: Option<Value>,
    /// The tensor's rows are whole vectors of so many elements.
    pub vector: u32,
    /// The tensor's axes on which it is inside.
    pub axes: Vec<u32>,
}

impl Sink {
    /// The values that it reads.
    pub fn operands(&self) -> Vec<Value> {
        match self {
            Sink::Write(_, value)
            | Sink::Copy(_, value)
            | Sink::Part(_, value)
            | Sink::Reduce(_, _, value, _)
            | Sink::Yield(value) => {
                vec![*value]
            }
            Sink::Store(inst, _) => inst.op.operands(),
            Sink::Interior(Interior { bounds, throughout }) => {
                let starts = bounds.iter().flat_map(|it| &it.ranges).map(|range| range.1);
                starts.chain(throughout.map(|(_, count)| count)).collect()
            }
        }
    }
}

impl Region {
    /// A region that has only its sink, and works on one slot at a time.
    pub fn new(shape: Shape, layout: Layout, sink: Sink) -> Region {
        let (rolled, reads, insts, unpacked, inside) = Default::default();
        Region { shape, layout, block: [1, 1], rolled, reads, insts, unpacked, inside, sink }
    }

    /// A count or a condition, before anything is fused into it. Every lane computes it, so it needs
    /// no layout.
    pub fn bare(value: Value) -> Region {
        Region::new(crate::tile::SCALAR, Layout::EMPTY, Sink::Yield(value))
    }

    /// Whether it has nothing but its sink.
    pub fn is_bare(&self) -> bool {
        self.reads.is_empty() && self.insts.is_empty() && self.layout == Layout::EMPTY
    }

    /// The buffer that it writes.
    pub fn writes(&self) -> Option<BufferId> {
        match self.sink {
            Sink::Write(buffer, _)
            | Sink::Copy(buffer, _)
            | Sink::Part(buffer, _)
            | Sink::Reduce(buffer, ..) => Some(buffer),
            Sink::Store(_, buffer) => buffer,
            Sink::Yield(_) | Sink::Interior(_) => None,
        }
    }

    /// The buffers that it reads, and then the one that it writes.
    pub fn buffers(&self) -> impl Iterator<Item = BufferId> {
        self.reads.iter().map(|read| read.buffer).chain(self.writes())
    }

    /// Its operation that defines `value`.
    pub fn definition(&self, value: Value) -> Option<&Op> {
        self.insts.iter().rev().find(|inst| inst.results.contains(&value)).map(|inst| &inst.op)
    }

    /// Where the user wrote its GEMM, or else what it is there for.
    pub fn location<'a>(&'a self, kernel: &'a Kernel) -> &'a Location {
        let gemm = self.insts.iter().find(|inst| matches!(inst.op, Op::Gemm { .. }));
        match (gemm, &self.sink, self.writes()) {
            (Some(inst), ..) | (_, Sink::Store(inst, _), _) => &inst.location,
            (.., Some(buffer)) => &kernel.buffer(buffer).location,
            _ => &kernel.tile.location,
        }
    }

    /// Whether it computes a GEMM.
    pub fn multiplies(&self) -> bool {
        self.insts.iter().any(|inst| matches!(inst.op, Op::Gemm { .. }))
    }

    /// Whether its slots need constant numbers: only such an index tells which part of a concatenation a
    /// register belongs to, or which register is a butterfly's partner.
    pub fn needs_unrolling(&self) -> bool {
        self.insts.iter().any(|inst| matches!(inst.op, Op::Concat(..) | Op::Butterfly { .. }))
    }

    /// Its loads of tensors: the value, the tensor's number and the access.
    pub fn loads(&self) -> impl DoubleEndedIterator<Item = (Value, u32, &Access)> {
        self.insts.iter().filter_map(|inst| match &inst.op {
            Op::Load(Source::Tensor(tensor), access) => Some((inst.results[0], *tensor, access)),
            _ => None,
        })
    }

    /// How many steps of K an accumulator takes before the next one's turn, while A comes from memory.
    /// All those fragments of A wait in registers.
    pub fn steps_in_a_row(&self, kernel: &Kernel) -> u32 {
        let written = self.writes().map(|buffer| &kernel.buffer(buffer).storage);
        let is_kept = matches!(written, Some(Storage::Accumulators(..)));
        if kernel.target.copies_carried_accumulators && is_kept { 2 } else { 1 }
    }

    /// Whether its `unpacked` values stay cooperative matrices, and are mapped into the matrices that it
    /// writes. A map cannot reach the elements that lanes hold, and keeps its matrix's shape.
    pub fn maps_matrices(&self, kernel: &Kernel) -> bool {
        let (true, &Sink::Write(buffer, _)) = (kernel.target.maps_matrices, &self.sink) else {
            return false;
        };
        let held = self.reads.iter().map(|read| &kernel.buffer(read.buffer).storage);
        let written = &kernel.buffer(buffer).storage;
        let kept = held.clone().chain([written]).filter_map(|storage| match storage {
            Storage::Accumulators(_, ty) => Some(*ty),
            _ => None,
        });
        let gemms = self.insts.iter().filter_map(|inst| kernel.notes(inst.results[0]).mma.as_ref());
        let mut sums = gemms.map(|mma| mma.ty(Role::Accumulator)).chain(kept);
        let Some(sum @ Type::Matrix(_, _, shape)) = sums.next() else { return false };
        let suits = match written {
            Storage::Accumulators(..) => true,
            Storage::OperandsA(_, mma) => {
                mma.ty(Role::A) == Type::Matrix(Role::A, Element::F16, shape)
            }
            Storage::Registers(..) | Storage::OperandsB(..) | Storage::Memory(_) => false,
        };
        suits
            && sums.all(|other| other == sum)
            && !self.shape.contains(&1)
            && !held.clone().any(|storage| matches!(storage, Storage::Registers(..)))
    }

    /// Whether it takes nothing from registers but scalars, so that any lane can do any of its work.
    pub fn reads_no_registers(&self, kernel: &Kernel) -> bool {
        let mut buffers = self.reads.iter().map(|read| kernel.buffer(read.buffer));
        buffers.all(|buffer| buffer.memory().is_some() || buffer.ty.shape == crate::tile::SCALAR)
    }
}
