//! Makes a kernel store every phase's result, for the sizes of one launch. The stores are ordinary
//! tile operations, so any device can run them.
//!
//! The phases of one element type share a tensor, because an argument block has little room.

use super::{Phase, Phases, Position};
use crate::terminal;
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::ops::Range;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::{LARGEST_EXTENT, Tensor};
use tilekiln_ir::tile::{
    self, Access, Axis, Binary, Block, Edge, Index, Inst, Op, Value, ValueInfo,
};
use tilekiln_ir::{Diagnostic, Element};

pub struct Trace {
    /// The kernel, with more tensors after its own.
    pub ir: tile::Kernel,
    pub arrays: Vec<Array>,
}

/// Where one phase's results lie.
pub struct Array {
    pub name: String,
    pub element: Element,
    /// The grid's axes from last to first, the repeats, the rows and the columns.
    pub shape: Vec<u32>,
    /// The tensor's number.
    pub tensor: usize,
    pub bytes: Range<usize>,
}

pub fn instrument(Phases { mut ir, list, .. }: Phases, grid: [u32; 3]) -> Result<Trace> {
    let (grid, mut arrays) = (&grid[..ir.signature.grid.len()], Vec::new());
    let (own, mut traced) = (ir.signature.tensors.len(), Vec::new());
    for phase in &list {
        let Some(counts) = phase.repeats.iter().map(|r| r.count).collect::<Option<Vec<_>>>() else {
            let why = "its loop's count depends on more than the scalars";
            terminal::print_warning(format_args!("`{}` is not traced: {why}", phase.name));
            continue;
        };
        let shape = grid.iter().rev().chain(&counts).chain(&phase.ty.shape).copied().collect();
        arrays.push(allocate(&mut ir.signature.tensors, own, phase, shape)?);
        traced.push(phase);
    }
    let ends = traced.iter().zip(&arrays).flat_map(|(phase, array)| {
        phase.ends.iter().map(move |(value, rounds)| (*value, (array, &rounds[..])))
    });
    let mut body = std::mem::take(&mut ir.body);
    Writer { ir: &mut ir, ends: ends.collect(), insts: Vec::new() }.block(&mut body)?;
    ir.body = body;
    Ok(Trace { ir, arrays })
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
    Ok(Array { name: phase.name.clone(), element, shape, tensor, bytes: start..end })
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
            match &mut inst.op {
                Op::For { body, .. } => self.block(body)?,
                Op::If { then, otherwise, .. } => self.block(then).and(self.block(otherwise))?,
                _ => {}
            }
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
        self.ir.values.extend(types.into_iter().map(|ty| ValueInfo { ty, name: None }));
        let results: Vec<_> = (first..self.ir.values.len() as u32).map(Value).collect();
        let location = self.insts.last().map_or(&self.ir.location, |inst| &inst.location).clone();
        self.insts.push(Inst { results: results.clone(), op, location });
        Ok(results)
    }
}
