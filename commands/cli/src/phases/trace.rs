//! Makes a kernel store every phase's result, for the sizes of one launch. The stores are ordinary
//! tile operations, so any device can run them.
//!
//! The phases of one element type share a tensor, because an argument block has little room.

use super::{Phase, Phases, Position};
use crate::catalog::Entry;
use crate::data::Case;
use crate::terminal;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::ops::Range;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::{LARGEST_EXTENT, Tensor};
use tilekiln_ir::tile::{
    self, Access, Axis, Binary, Block, Edge, Index, Inst, Op, Value, ValueInfo,
};
use tilekiln_ir::{Diagnostic, Element, Location};
use tilekiln_runtime::Sizes;

/// Where one phase's results lie.
pub struct Array {
    pub name: String,
    pub element: Element,
    /// The grid's axes from last to first, the repeats, the rows and the columns.
    pub shape: Vec<u32>,
    /// The tensor's number.
    pub tensor: usize,
    pub bytes: Range<usize>,
    pub location: Location,
    /// The repeats' names.
    pub counters: Vec<String>,
    ends: Vec<(Value, Vec<Position>)>,
}

/// One of the times that a workgroup makes a phase's result.
pub struct Round {
    /// In each repeat.
    pub numbers: Vec<u32>,
    /// Rounds of all phases happen in this order.
    pub moment: Vec<u32>,
}

impl Array {
    fn repeat_axes(&self) -> Range<usize> {
        self.shape.len() - 2 - self.counters.len()..self.shape.len() - 2
    }

    pub fn rounds(&self) -> impl Iterator<Item = Round> {
        self.ends.iter().flat_map(|(value, positions)| {
            let mut rounds = vec![Round { numbers: Vec::new(), moment: Vec::new() }];
            for (&position, &count) in positions.iter().zip(&self.shape[self.repeat_axes()]) {
                let within = |outer: &Round| -> Vec<Round> {
                    let round = |number, moment: &[u32]| Round {
                        numbers: [&outer.numbers[..], &[number]].concat(),
                        moment: [&outer.moment[..], moment].concat(),
                    };
                    // Values are numbered as they are written, a loop's counter before its body.
                    match position {
                        Position::Counter(at) => (0..count).map(|n| round(n, &[at.0, n])).collect(),
                        Position::Unrolled(number) => vec![round(number, &[])],
                    }
                };
                rounds = rounds.iter().flat_map(within).collect();
            }
            rounds.iter_mut().for_each(|round| round.moment.push(value.0));
            rounds
        })
    }

    /// The grid's axes, the rows and the columns.
    pub fn shape_of_round(&self) -> Vec<u32> {
        let axes = self.repeat_axes();
        [&self.shape[..axes.start], &self.shape[axes.end..]].concat()
    }

    /// One round's tiles of every workgroup, from what the kernel's tensors hold.
    pub fn of_round(&self, tensors: &[Vec<u8>], numbers: &[u32]) -> Vec<u8> {
        let (counts, tile) = self.shape[self.repeat_axes().start..].split_at(numbers.len());
        let product = |extents: &[u32]| extents.iter().product::<u32>() as usize;
        let round = counts.iter().zip(numbers).fold(0, |at, (count, number)| at * count + number);
        let tiles = tensors[self.tensor][self.bytes.clone()]
            .chunks(product(tile) * self.element.bytes() as usize);
        tiles.skip(round as usize).step_by(product(counts)).flatten().copied().collect()
    }
}

/// The kernel that also stores its phases and traced tiles. Their tensors are added to `case`.
pub fn traced(kernel: &tilekiln_dsl::Kernel, case: &mut Case) -> Result<(Entry, Vec<Array>)> {
    let phases = Phases::marked(kernel, &case.sizes, |_| true)?;
    let (ir, arrays) = instrument(phases, case.sizes.grid)?;
    tile::verify(&ir)?;
    case.sizes = Sizes::new(&ir.signature, &case.scalars)?;
    let added = &case.sizes.tensor_bytes[case.tensors.len()..];
    for &bytes in added {
        case.tensors.push(tilekiln_ir::input::filled(0, bytes).context("the trace")?);
    }
    Ok((Entry::of(ir), arrays))
}

fn instrument(
    Phases { mut ir, list, .. }: Phases,
    grid: [u32; 3],
) -> Result<(tile::Kernel, Vec<Array>)> {
    let (grid, mut arrays) = (&grid[..ir.signature.grid.len()], Vec::new());
    let own = ir.signature.tensors.len();
    for phase in &list {
        let Some(counts) = phase.repeats.iter().map(|r| r.count).collect::<Option<Vec<_>>>() else {
            let why = "its loop's count depends on more than the scalars";
            terminal::print_warning(format_args!("`{}` is not traced: {why}", phase.name));
            continue;
        };
        let shape = grid.iter().rev().chain(&counts).chain(&phase.ty.shape).copied().collect();
        arrays.push(allocate(&mut ir.signature.tensors, own, phase, shape)?);
    }
    let ends = arrays.iter().flat_map(|array| {
        array.ends.iter().map(move |(value, rounds)| (*value, (array, &rounds[..])))
    });
    let mut body = std::mem::take(&mut ir.body);
    Writer { ir: &mut ir, ends: ends.collect(), insts: Vec::new() }.block(&mut body)?;
    ir.body = body;
    Ok((ir, arrays))
}

/// Makes room in the tensor for the phase's type, which comes after the kernel's `own`.
fn allocate(
    tensors: &mut Vec<Tensor>,
    own: usize,
    phase: &Phase,
    shape: Vec<u32>,
) -> Result<Array> {
    let element = if phase.ty.element == Element::Bool { Element::U8 } else { phase.ty.element };
    let found = (own..tensors.len()).find(|&number| tensors[number].element == element);
    let tensor = found.unwrap_or_else(|| {
        let mut name = format!("trace_{element}");
        while tensors.iter().any(|tensor| tensor.name == name) {
            name.push('_');
        }
        let mut pool = Tensor::new(name, element, vec![Expr::Constant(0)]);
        pool.writable = true;
        tensors.push(pool);
        tensors.len() - 1
    });
    let (extent, size) = (&mut tensors[tensor].extents[0], element.bytes() as usize);
    let start = extent.as_constant().unwrap_or(0) as usize * size;
    let bytes = shape.iter().fold(size, |bytes, &count| bytes.saturating_mul(count as usize));
    let end = start.saturating_add(bytes);
    ensure!(end <= LARGEST_EXTENT as usize, "the trace takes over 1 GiB; run a smaller size");
    *extent = Expr::Constant((end / size) as i32);
    let (name, location, ends) = (phase.name.clone(), phase.location.clone(), phase.ends.clone());
    let counters = phase.repeats.iter().map(|repeat| repeat.name.clone()).collect();
    Ok(Array { name, element, shape, tensor, bytes: start..end, location, counters, ends })
}

struct Writer<'a> {
    ir: &'a mut tile::Kernel,
    ends: BTreeMap<Value, (&'a Array, &'a [Position])>,
    /// The new instructions of the block at hand.
    insts: Vec<Inst>,
}

impl Writer<'_> {
    fn block(&mut self, block: &mut Block) -> Result<(), Diagnostic> {
        let outer = std::mem::take(&mut self.insts);
        for mut inst in std::mem::take(&mut block.insts) {
            inst.op.blocks_mut().into_iter().try_for_each(|it| self.block(it))?;
            let results = inst.results.clone();
            self.insts.push(inst);
            results.into_iter().try_for_each(|value| self.store(value))?;
        }
        block.insts = std::mem::replace(&mut self.insts, outer);
        Ok(())
    }

    fn store(&mut self, value: Value) -> Result<(), Diagnostic> {
        let Some(&(array, rounds)) = self.ends.get(&value) else { return Ok(()) };
        let (ty, axes) = (self.ir.ty(value), self.ir.signature.grid.len() as u32);
        let workgroup = (0..axes).rev().map(Op::Workgroup);
        let mut indices = workgroup.map(|op| self.value(op)).collect::<Result<Vec<_>, _>>()?;
        for round in rounds {
            indices.push(match *round {
                Position::Counter(counter) => counter,
                Position::Unrolled(number) => self.constant(number)?,
            });
        }
        indices.push(self.value(Op::Iota(Axis::Row, ty.shape[0]))?);
        let mut start = self.constant(0)?;
        for (index, &next_extent) in indices.into_iter().zip(&array.shape[1..]) {
            let (sum, next) = (self.add(start, index)?, self.constant(next_extent)?);
            start = self.value(Op::Binary(Binary::Mul, sum, next))?;
        }
        let first = self.constant(array.bytes.start as u32 / array.element.bytes())?;
        let start = self.add(start, first)?;
        let index = Index { start, along: Some(Axis::Column), edge: Edge::Zero };
        let is_stored = ty.element == array.element;
        let value = if is_stored { value } else { self.value(Op::Convert(array.element, value))? };
        let access = Access { shape: ty.shape, indices: vec![index], mask: None };
        self.push(Op::Store(array.tensor as u32, access, value)).map(drop)
    }

    fn constant(&mut self, number: u32) -> Result<Value, Diagnostic> {
        self.value(Op::Constant(Element::I32, number))
    }

    fn add(&mut self, a: Value, b: Value) -> Result<Value, Diagnostic> {
        self.value(Op::Binary(Binary::Add, a, b))
    }

    fn value(&mut self, op: Op) -> Result<Value, Diagnostic> {
        Ok(self.push(op)?[0])
    }

    fn push(&mut self, op: Op) -> Result<Vec<Value>, Diagnostic> {
        let types = tile::result_type(&op, &self.ir.signature, &self.ir.values)?;
        let first = self.ir.values.len() as u32;
        self.ir.values.extend(types.into_iter().map(ValueInfo::new));
        let results: Vec<_> = (first..self.ir.values.len() as u32).map(Value).collect();
        let location = self.insts.last().map_or(&self.ir.location, |inst| &inst.location).clone();
        self.insts.push(Inst { results: results.clone(), op, location });
        Ok(results)
    }
}
