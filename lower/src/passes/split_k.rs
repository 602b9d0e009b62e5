//! Splits a GEMM's K between subgroups, where its M and N are too small to keep them busy.
//!
//! The accumulator becomes a stack of partial sums, one band of rows for each part of K, and slices
//! of the stack are added at the end. If a loop carries the accumulator, it carries the stack, so
//! that this happens once. The sum is reordered, so `exact` never does this.

use super::assign_layouts::LEAST_COLUMNS;
use super::change_blocks;
use crate::analysis::graph::Graph;
use rustc_hash::FxHashSet;
use std::sync::Arc;
use tilekiln_ir::lane::Role;
use tilekiln_ir::placed::{Kernel, Mma, Notes, Rows};
use tilekiln_ir::tile::{Binary, Block, Inst, Op, SCALAR, Type, Value, ValueInfo};
use tilekiln_ir::{Diagnostic, Location, Numerics};

/// A GEMM of fewer steps gains less than its trip through shared memory costs.
const LEAST_STEPS: u32 = 8;
/// K is split to keep at most so many subgroups busy. The stack of more would fill shared memory.
const MOST_SUBGROUPS: u32 = 8;

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    if kernel.policy.rows != Rows::Split || kernel.numerics != Numerics::Fast {
        return Ok(());
    }
    let graph = Graph::new(&kernel.tile);
    let values = (0..kernel.notes.len() as u32).map(Value);
    let read_once = values.filter(|&value| graph.uses(value) == 1).collect();
    let mut body = std::mem::take(&mut kernel.tile.body);
    let mut splitter =
        Splitter { kernel, read_once, insts: Vec::new(), location: Location::default() };
    change_blocks(&mut body, &mut |block| {
        std::mem::take(&mut block.insts).into_iter().for_each(|inst| splitter.inst(inst));
        block.insts = std::mem::take(&mut splitter.insts);
    });
    kernel.tile.body = body;
    Ok(())
}

struct Splitter<'a> {
    kernel: &'a mut Kernel,
    read_once: FxHashSet<Value>,
    /// The block so far, and the place of what is added to it.
    insts: Vec<Inst>,
    location: Location,
}

/// A GEMM's split instruction, and the type of its stack.
type Split = (Arc<Mma>, Type);

impl Splitter<'_> {
    fn split(&self, gemm: &Inst, least_steps: u32) -> Option<Split> {
        let Op::Gemm { a, step: None, .. } = gemm.op else { return None };
        let (mma, ty) =
            (self.kernel.notes(gemm.results[0]).mma.as_deref()?, self.kernel.ty(gemm.results[0]));
        let ([height, width], depth) =
            (mma.layout(Role::Accumulator).shape(), self.kernel.shape(a)[1]);
        let [down, across] =
            [ty.shape[0].div_ceil(height), ty.shape[1].div_ceil(width.max(LEAST_COLUMNS))];
        let spare =
            self.kernel.policy.subgroups.min(MOST_SUBGROUPS) / (down * across).next_power_of_two();
        let parts = spare.min(1 << (depth / mma.depth()).trailing_zeros().min(8));
        let is_whole = depth.is_multiple_of(mma.depth())
            && depth >= least_steps * mma.depth()
            && down.is_power_of_two();
        (parts > 1
            && is_whole
            && !self.kernel.notes(gemm.results[0]).in_team
            && mma.split_k == 1
            && mma.step.is_some())
        .then(|| {
            let mut mma = mma.clone();
            mma.split_k = parts;
            (mma.into(), Type { shape: [parts * down * height, ty.shape[1]], ..ty })
        })
    }

    fn inst(&mut self, mut inst: Inst) {
        self.location = inst.location.clone();
        // For each sum that is split: its value, what it starts from, its stack and the parts.
        let mut sums = Vec::new();
        if let Some((mma, ty)) = self.split(&inst, LEAST_STEPS)
            && let Op::Gemm { c, .. } = &mut inst.op
        {
            let (parts, start) = (mma.split_k, std::mem::replace(c, self.zeros(ty)));
            let stack = self
                .kernel
                .add_value(ValueInfo::new(ty), Notes { mma: Some(mma), ..Notes::default() });
            let sum = std::mem::replace(&mut inst.results[0], stack);
            self.kernel.notes[sum.index()].mma = None;
            sums.push((sum, start, stack, parts));
        } else if let Op::For { initial, body, .. } = &mut inst.op {
            for (number, first) in initial.iter_mut().enumerate() {
                let Some((mma, ty)) = self.carried(body, number) else { continue };
                let (parts, gemm) = (mma.split_k, body.yields[number]);
                self.kernel.notes[gemm.index()].mma = Some(mma);
                [body.params[number + 1], gemm]
                    .iter()
                    .for_each(|it| self.kernel.tile.values[it.index()].ty = ty);
                let stack = self.kernel.add_value(ValueInfo::new(ty), Notes::default());
                let start = std::mem::replace(first, self.zeros(ty));
                sums.push((
                    std::mem::replace(&mut inst.results[number], stack),
                    start,
                    stack,
                    parts,
                ));
            }
        }
        self.insts.push(inst);
        sums.into_iter()
            .for_each(|(sum, start, stack, parts)| self.add_bands(sum, start, stack, parts));
    }

    /// The split of the GEMM that alone reads and makes a loop's carried value of this number.
    fn carried(&self, body: &Block, number: usize) -> Option<Split> {
        let (param, next) = (body.params[number + 1], body.yields[number]);
        let gemm = body.insts.iter().find(|inst| {
            inst.results == [next] && matches!(inst.op, Op::Gemm { c, .. } if c == param)
        })?;
        self.split(gemm, 1)
            .filter(|_| self.read_once.contains(&param) && self.read_once.contains(&next))
    }

    fn push(&mut self, op: Op, ty: Type) -> Value {
        let value = self.kernel.add_value(ValueInfo::new(ty), Notes::default());
        self.insts.push(Inst { results: vec![value], op, location: self.location.clone() });
        value
    }

    fn zeros(&mut self, ty: Type) -> Value {
        let zero = self.push(Op::Constant(ty.element, 0), Type::new(ty.element, SCALAR));
        self.push(Op::Broadcast(zero, ty.shape), ty)
    }

    /// Defines `sum` as `start` plus the bands of `stack`.
    fn add_bands(&mut self, sum: Value, start: Value, stack: Value, parts: u32) {
        let (ty, band) = (self.kernel.ty(sum), self.kernel.shape(stack)[0] / parts);
        (0..parts).fold(start, |before, part| {
            let slice =
                self.push(Op::Slice { tile: stack, start: [part * band, 0], shape: ty.shape }, ty);
            self.push(Op::Binary(Binary::Add, before, slice), ty)
        });
        self.insts.last_mut().into_iter().for_each(|last| last.results = vec![sum]);
    }
}
