//! Turns instructions into steps: closures over register rows, with types and decorations resolved.
//!
//! Each family of instructions has its own file, and passes what it does not know to the next:
//! control flow, memory, atomics, subgroup, matrix, composite, conversion, integer, float.
//! Sizes are checked here, so that no step can index outside the registers.

use std::collections::HashMap;
use std::rc::Rc;

use super::convert::Narrowing;
use super::machine::{Action, Context, Program, Step};
use super::number::POISON;
use super::parse::{Instruction, Module, Place};
use super::types::Type;
use super::{Device, ensure};
use crate::{Class, Error, Result};

/// The most register rows, and the most steps, of a program.
pub(super) const MOST_ROWS: usize = 1 << 21;

/// The most registers of a workgroup, which take 2 GiB of the host's memory.
const MOST_WORDS: usize = 1 << 28;

/// Consecutive register rows. Values never change, so they may share rows.
#[derive(Clone)]
pub(super) struct Value {
    pub row: usize,
    pub ty: Rc<Type>,
}

impl Value {
    pub fn rows(&self) -> std::ops::Range<usize> {
        self.row..self.row + self.ty.rows
    }

    pub fn span(&self) -> Span {
        Span { row: self.row, rows: self.ty.rows, mask: self.ty.number.mask() }
    }
}

/// The rows of scalars of one width.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub row: usize,
    pub rows: usize,
    pub mask: u64,
}

pub(super) struct Decoder<'a> {
    pub module: &'a Module,
    pub device: &'a Device,
    pub program: Program,
    pub types: HashMap<u32, Rc<Type>>,
    pub values: HashMap<u32, Value>,
    /// The names of the imported instruction sets.
    pub sets: HashMap<u32, &'a str>,
    /// For a row that holds an f16 made from an f32, where it came from.
    pub narrowings: HashMap<usize, Narrowing>,
    /// The functions that are being inlined.
    pub calls: Vec<u32>,
}

impl<'a> Decoder<'a> {
    pub fn new(module: &'a Module, device: &'a Device) -> Self {
        let lanes = device.subgroup_size as usize;
        Decoder {
            module,
            device,
            program: Program { lanes, seed: device.seed, ..Program::default() },
            types: HashMap::new(),
            values: HashMap::new(),
            sets: HashMap::new(),
            narrowings: HashMap::new(),
            calls: Vec::new(),
        }
    }

    pub fn decode(mut self, name: &str) -> Result<Program> {
        let entry = self.entry_point(name)?;
        self.declare_globals(entry)?;
        self.inline(entry.word(1)?, &[], None)?;
        self.push(entry.place, None, Action::Exit);
        let lanes: u32 = self.program.workgroup.iter().product();
        let words = self.program.constants.len() * lanes as usize;
        ensure!(words <= MOST_WORDS, "a workgroup holds {words} scalars; the most is {MOST_WORDS}");
        Ok(self.program)
    }

    pub fn ty(&self, id: u32) -> Result<Rc<Type>> {
        self.types.get(&id).cloned().ok_or_else(|| Error(format!("%{id} is not a data type")))
    }

    pub fn value(&self, id: u32) -> Result<Value> {
        self.values.get(&id).cloned().ok_or_else(|| Error(format!("%{id} is not a defined value")))
    }

    pub fn operand(&self, i: &Instruction, index: usize) -> Result<Value> {
        self.value(i.word(index)?)
    }

    /// The row of an operand that must be a scalar.
    pub fn scalar(&self, i: &Instruction, index: usize) -> Result<usize> {
        let value = self.operand(i, index)?;
        ensure!(value.ty.rows == 1, "operand {index} is not a scalar");
        Ok(value.row)
    }

    pub fn known(&self, row: usize) -> Option<u64> {
        self.program.constants.get(row).copied().flatten()
    }

    /// The value of a scalar constant.
    pub fn literal(&self, id: u32) -> Result<u64> {
        self.known(self.value(id)?.row).ok_or_else(|| Error(format!("%{id} is not a constant")))
    }

    pub fn allocate(&mut self, ty: Rc<Type>) -> Result<Value> {
        let row = self.program.constants.len();
        ensure!(row + ty.rows <= MOST_ROWS, "the kernel holds over {MOST_ROWS} scalars per lane");
        ensure!(ty.rows > 0, "type %{} is empty", ty.id);
        self.program.constants.resize(row + ty.rows, None);
        Ok(Value { row, ty })
    }

    /// A constant with the given scalars, cut to their widths.
    pub fn constant(&mut self, ty: u32, scalars: impl IntoIterator<Item = u64>) -> Result<Value> {
        let value = self.allocate(self.ty(ty)?)?;
        for ((row, (_, number)), scalar) in value.rows().zip(value.ty.scalars()?).zip(scalars) {
            self.program.constants[row] = Some(scalar & number.mask());
        }
        Ok(value)
    }

    pub fn poison(&mut self, ty: u32) -> Result<Value> {
        self.constant(ty, std::iter::repeat(POISON))
    }

    /// Makes the instruction's result a constant.
    pub fn define(
        &mut self,
        i: &Instruction,
        scalars: impl IntoIterator<Item = u64>,
    ) -> Result<()> {
        let value = self.constant(i.ty, scalars)?;
        self.values.insert(i.place.id, value);
        Ok(())
    }

    /// New rows for the instruction's result.
    pub fn result(&mut self, i: &Instruction) -> Result<Value> {
        let value = self.allocate(self.ty(i.ty)?)?;
        self.values.insert(i.place.id, value.clone());
        Ok(value)
    }

    /// Makes the instruction's result another name for the rows of `value`.
    pub fn alias(&mut self, i: &Instruction, value: &Value) -> Result<()> {
        let ty = self.ty(i.ty)?;
        ensure!(ty.rows == value.ty.rows, "the result's type does not fit the operand");
        self.values.insert(i.place.id, Value { row: value.row, ty });
        Ok(())
    }

    pub fn push(&mut self, place: Place, class: Option<Class>, action: Action) {
        self.program.steps.push(Step { action, class, cooperative: false, place });
    }

    pub fn emit(
        &mut self,
        i: &Instruction,
        class: impl Into<Option<Class>>,
        operation: impl Fn(&mut Context<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.push(i.place, class.into(), Action::Run(Box::new(operation)));
        Ok(())
    }

    /// Makes the last step an error unless every lane is active.
    pub fn require_all_lanes(&mut self) {
        if let Some(step) = self.program.steps.last_mut() {
            step.cooperative = true;
        }
    }

    /// Copies the rows `sources` into `target`.
    pub fn copy(
        &mut self,
        i: &Instruction,
        class: Option<Class>,
        target: &Value,
        sources: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        let (first, sources) = (target.row, Vec::from_iter(sources));
        ensure!(sources.len() == target.ty.rows, "the operands do not fit type %{}", target.ty.id);
        self.emit(i, class, move |context| {
            for (row, &source) in (first..).zip(&sources) {
                let source = context.row(source);
                context.set(row, |lane| source[lane].get());
            }
            Ok(())
        })
    }

    /// The first `count` operands, of at most three. The last one fills the remaining places.
    pub fn sources(&self, i: &Instruction, count: usize) -> Result<[Span; 3]> {
        let span = |index: usize| Ok(self.operand(i, index.min(count - 1))?.span());
        Ok([span(0)?, span(1)?, span(2)?])
    }

    /// Defines the result as `function` of the first `count` operands, scalar by scalar.
    pub fn map(
        &mut self,
        i: &Instruction,
        class: Class,
        count: usize,
        function: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static,
    ) -> Result<()> {
        let (sources, result) = (self.sources(i, count)?, self.result(i)?);
        self.map_into(i, Some(class), result.span(), sources, function)?;
        if result.ty.is_matrix() {
            self.require_all_lanes();
        }
        Ok(())
    }

    /// Sets `target` to `function` of `sources`, of which a scalar stands for every component.
    pub fn map_into(
        &mut self,
        i: &Instruction,
        class: Option<Class>,
        target: Span,
        sources: [Span; 3],
        function: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static,
    ) -> Result<()> {
        let fits = sources.iter().all(|source| source.rows == 1 || source.rows == target.rows);
        ensure!(fits, "the operands do not fit the result's type");
        let [a, b, c] = sources.map(|source| (source.row, source.rows - 1));
        self.emit(i, class, move |context| {
            for component in 0..target.rows {
                let row = |(first, last): (usize, usize)| context.row(first + component.min(last));
                let (a, b, c) = (row(a), row(b), row(c));
                context.set(
                    target.row + component,
                    #[inline(always)]
                    |lane| function(a[lane].get(), b[lane].get(), c[lane].get()) & target.mask,
                );
            }
            Ok(())
        })
    }
}
