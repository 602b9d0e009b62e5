//! Decides where each tile lives and which work is done together.
//!
//! Work is done in *nests*: loops over the fragments of one tile, which compute everything that is
//! used there alone on the way, a product included. A tile that is used more widely gets *homes*,
//! each filled by a nest of its own: registers for readers that need the elements where they
//! already are, and shared memory for all others. Any distribution of the tiles gives a correct
//! plan; a good one needs few homes in shared memory.

mod ahead;
mod barriers;
mod homes;
mod reach;
mod resources;
mod spread;

pub use ahead::stageable_weights;
pub use resources::registers;

use super::graph::Graph;
use super::layout::{Distribution, Product};
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::lane::{Barrier, Scalar, Type};
use tilekiln_ir::tile::{Axis, Inst, Shape, Value};
use tilekiln_ir::{Numerics, Target};

/// What a plan is made for.
#[derive(Clone)]
pub struct Choices {
    pub target: &'static Target,
    pub numerics: Numerics,
    pub subgroups: u32,
    /// Whether a subgroup holds whole rows where one product feeds another, so that they meet in
    /// registers. Otherwise they are split as suits each, and meet in shared memory.
    pub chains: bool,
    /// Tiles that are kept out of registers.
    pub demoted: FxHashSet<Value>,
    /// Whether shared memory is saved at the cost of speed: lines are not padded, and A is not
    /// staged there.
    pub tight: bool,
    /// Operands that shared memory holds in a narrower type than their product takes, each with
    /// the most bytes that an element may have.
    pub narrowed: FxHashMap<Value, u32>,
    /// Loads of weights that the workgroup makes once, into shared memory.
    pub staged: FxHashSet<Value>,
    /// The loads that are made an iteration early, where they fill shared memory in a loop.
    pub early: FxHashSet<Value>,
}

impl Choices {
    pub fn new(
        target: &'static Target,
        numerics: Numerics,
        subgroups: u32,
        chains: bool,
    ) -> Choices {
        let (demoted, tight, narrowed, staged, early) = Default::default();
        Choices { target, numerics, subgroups, chains, demoted, tight, narrowed, staged, early }
    }
}

/// How a nest reads its tile an iteration early.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Early {
    /// Into registers, from which it fills its buffer in its own iteration.
    Fetched,
    /// Into the idle half of a doubled buffer.
    Copied,
}

/// A tile in shared memory: lines along one axis, a stride apart.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub scalar: Scalar,
    /// The axis along which elements are neighbours.
    pub contiguous: Axis,
    /// Where each of the low bits of an element's number in its line goes.
    pub places: Vec<u32>,
    pub stride_bytes: u32,
    pub bytes: u32,
    pub offset_bytes: u32,
    /// Whether it is two buffers, which the iterations of a loop use in turn.
    pub is_doubled: bool,
}

/// How a home holds its tile.
#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    /// As fragments of the distribution.
    Registers,
    /// As accumulators of this type, which may be wider than the tile's elements, or opaque.
    Accumulators(Type),
    /// As the A fragments of this product.
    Operands(Product),
    Shared(Buffer),
}

/// A place that holds a tile.
pub struct Home {
    pub value: Value,
    pub form: Form,
    pub distribution: Distribution,
    /// Whether it is a loop's or branch's variable, and so is filled more than once.
    pub is_variable: bool,
}

/// What a nest does with the elements of its tile.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// Puts a value in the home of this number.
    Fill(Value, usize),
    /// Performs a store, or an atomic operation whose result goes to this home.
    Write(&'a Inst, Option<usize>),
    /// Works out a loop's count or a branch's condition.
    Control(Value),
}

/// A value that a nest takes from a home, and does not compute.
#[derive(Clone, Copy, PartialEq)]
pub struct Read {
    pub value: Value,
    pub home: usize,
    /// Whether each element is read only for the nest's element in the same place.
    pub in_place: bool,
}

/// One loop over the fragments of a tile.
pub struct Nest<'a> {
    pub action: Action<'a>,
    pub shape: Shape,
    pub distribution: Distribution,
    pub reads: Vec<Read>,
    /// Values that come as accumulators, a block at a time, and are then read element by element.
    pub windows: Vec<Value>,
    /// The loads of tensors that it performs.
    pub loads: Vec<&'a Inst>,
    /// Whether it performs a product.
    pub multiplies: bool,
    /// Whether it needs its slot numbers to be constants.
    pub unrolled: bool,
    /// What must come before it.
    pub barrier: Option<Barrier>,
    /// Such nests come first in their loop.
    pub early: Option<Early>,
}

impl Nest<'_> {
    /// The home that it fills.
    pub fn fills(&self) -> Option<usize> {
        match self.action {
            Action::Fill(_, home) => Some(home),
            Action::Write(_, home) => home,
            Action::Control(_) => None,
        }
    }
}

/// Steps, and then the nests that give variables their next values, all at once.
#[derive(Default)]
pub struct Body {
    pub steps: Vec<Step>,
    pub yields: Vec<usize>,
}

/// One step of the kernel. Nests are named by number.
pub enum Step {
    Nest(usize),
    Loop { count: usize, counter: Value, body: Body },
    Branch { condition: usize, sides: [Body; 2] },
}

/// A kernel as steps.
pub struct Plan<'a> {
    pub choices: Choices,
    pub nests: Vec<Nest<'a>>,
    pub homes: Vec<Home>,
    /// How each `gemm` is computed.
    pub products: FxHashMap<Value, Product>,
    /// For each `gemm`, the subgroups along its rows, each of which reads the same B.
    pub row_splits: FxHashMap<Value, u32>,
    pub body: Body,
    /// What each subgroup has at the start of shared memory, to pass cooperative matrices through.
    pub scratch_bytes: u32,
    pub shared_bytes: u32,
    /// An estimate of the most 32-bit registers that tiles fill in a lane.
    pub registers: u32,
    /// The tile whose demotion would lower that most.
    pub heaviest: Option<Value>,
}

impl<'a> Plan<'a> {
    pub fn new(graph: &Graph<'a>, choices: Choices) -> Plan<'a> {
        let mut plan = homes::plan(graph, choices);
        ahead::arrange(graph, &mut plan);
        resources::assign(graph, &mut plan);
        barriers::place(graph, &mut plan);
        plan
    }

    /// The nests of a loop's body that read their tiles an iteration early.
    pub fn early_nests(&self, body: &Body) -> Vec<usize> {
        let early = |step: &Step| match *step {
            Step::Nest(nest) if self.nests[nest].early.is_some() => Some(nest),
            _ => None,
        };
        body.steps.iter().map_while(early).collect()
    }

    /// The tiles in shared memory.
    pub fn buffers(&self) -> impl Iterator<Item = (Value, &Buffer)> {
        let homes = self.homes.iter().enumerate();
        homes.filter_map(|(number, home)| Some((home.value, self.buffer(number)?)))
    }

    /// The buffer of a home in shared memory.
    pub fn buffer(&self, home: usize) -> Option<&Buffer> {
        match &self.homes[home].form {
            Form::Shared(buffer) => Some(buffer),
            _ => None,
        }
    }
}

impl Body {
    fn walk(&self, order: &mut Vec<usize>, loops: &mut Vec<[usize; 2]>) {
        for step in &self.steps {
            match step {
                Step::Nest(nest) => order.push(*nest),
                Step::Loop { count, body, .. } => {
                    order.push(*count);
                    let first = order.len();
                    body.walk(order, loops);
                    loops.push([first, order.len() - 1]);
                }
                Step::Branch { condition, sides } => {
                    order.push(*condition);
                    sides.iter().for_each(|side| side.walk(order, loops));
                }
            }
        }
        order.extend(&self.yields);
    }

    /// Its nests in order, and the first and last place of each loop in that order, inner first.
    fn flatten(&self) -> (Vec<usize>, Vec<[usize; 2]>) {
        let (mut order, mut loops) = (Vec::new(), Vec::new());
        self.walk(&mut order, &mut loops);
        (order, loops)
    }
}
