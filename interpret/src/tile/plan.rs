//! What is worked out once for a kernel: which buffer holds each value, and the order of each
//! reduction. Values that are not alive together share a buffer, which keeps a workgroup in cache.

use super::shortcuts::Tables;
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::tile::{Block, Fold, Kernel, Op, Source, Value};

#[derive(Debug, Default)]
pub struct Plan {
    /// The buffer of each value.
    pub buffers: Vec<usize>,
    /// The length of each buffer.
    pub lengths: Vec<usize>,
    /// For each reduction's result, pairs of columns: the second is folded into the first.
    pub folds: FxHashMap<Value, Vec<[usize; 2]>>,
    pub tables: Tables,
    /// The first result of each loop or branch whose blocks yield only their own values, each once.
    pub handed_over: FxHashSet<Value>,
    /// Whether the kernel may write each tensor.
    pub written: Vec<bool>,
    /// Whether the kernel may read what it writes.
    pub reads_its_writes: bool,
}

impl Plan {
    pub fn new(kernel: &Kernel, tables: Tables) -> Plan {
        let mut plan = Plan { buffers: vec![0; kernel.values.len()], tables, ..Plan::default() };
        let mut uses = vec![[false; 2]; kernel.signature.tensors.len()];
        kernel.body.walk(&mut |inst| match inst.op {
            Op::Load(Source::Tensor(tensor), _) => uses[tensor as usize][0] = true,
            Op::Store(tensor, ..) => uses[tensor as usize][1] = true,
            Op::Atomic(_, tensor, ..) => uses[tensor as usize] = [true; 2],
            Op::Reduce(_, tile, ref order) => {
                plan.folds.insert(inst.results[0], fold_pairs(order, kernel.ty(tile).shape[1]));
            }
            Op::For { .. } | Op::If { .. } if inst.op.blocks().into_iter().all(owns_its_yields) => {
                plan.handed_over.extend(inst.results.first());
            }
            _ => {}
        });
        plan.written = uses.iter().map(|&[_, written]| written).collect();
        plan.reads_its_writes = uses.contains(&[true; 2]);
        Allocator { kernel, plan: &mut plan, free: FxHashMap::default() }.block(&kernel.body);
        plan
    }
}

/// The operand that an operation turns into its result in place, if it works so.
pub fn overwritten(op: &Op) -> Option<Value> {
    match *op {
        Op::Unary(_, a)
        | Op::Binary(_, a, _)
        | Op::Fma(a, ..)
        | Op::Compare(_, a, _)
        | Op::Select(a, ..)
        | Op::Convert(_, a)
        | Op::Bitcast(_, a)
        | Op::Broadcast(a, _)
        | Op::Reshape(a, _)
        | Op::Requantise(_, a)
        | Op::Gemm { c: a, .. } => Some(a),
        _ => None,
    }
}

fn owns_its_yields(block: &Block) -> bool {
    let results = block.insts.iter().flat_map(|inst| &inst.results);
    let mut own: FxHashSet<&Value> = block.params.iter().chain(results).collect();
    block.yields.iter().all(|value| own.remove(value))
}

/// The steps that leave a row's reduction in its first column.
fn fold_pairs(order: &[Fold], length: u32) -> Vec<[usize; 2]> {
    let (mut pairs, mut columns) = (Vec::new(), (0..length as usize).collect::<Vec<_>>());
    for fold in order {
        let stride = fold.stride as usize;
        let mut kept = Vec::new();
        for run in columns.chunks(stride * fold.count as usize) {
            for first in 0..stride.min(run.len()) {
                let mut group: Vec<usize> = run[first..].iter().copied().step_by(stride).collect();
                while fold.pairwise && group.len() > 1 {
                    pairs.extend(group.as_chunks::<2>().0);
                    group = group.into_iter().step_by(2).collect();
                }
                pairs.extend(group[1..].iter().map(|&column| [group[0], column]));
                kept.push(group[0]);
            }
        }
        columns = kept;
    }
    pairs
}

/// Calls `visit` on every value that `op` reads, inside its blocks too.
fn reads(op: &Op, visit: &mut impl FnMut(Value)) {
    op.operands().into_iter().for_each(&mut *visit);
    for block in op.blocks() {
        block.insts.iter().for_each(|inst| reads(&inst.op, visit));
        block.yields.iter().copied().for_each(&mut *visit);
    }
}

/// The values of a block that are last needed by each instruction, and then by its yields.
fn deaths(block: &Block) -> Vec<Vec<Value>> {
    let mut last = FxHashMap::default();
    for (position, inst) in block.insts.iter().enumerate() {
        reads(&inst.op, &mut |value| _ = last.insert(value, position));
        if let Op::Break(_) = inst.op {
            last.extend(block.params.iter().map(|&carried| (carried, position)));
        }
        last.extend(inst.results.iter().map(|&result| (result, position)));
    }
    let end = block.insts.len();
    last.extend(block.yields.iter().map(|&value| (value, end)));
    let mut deaths = vec![Vec::new(); end + 1];
    for value in block.params.iter().chain(block.insts.iter().flat_map(|inst| &inst.results)) {
        deaths[last.get(value).copied().unwrap_or(end)].push(*value);
    }
    deaths
}

struct Allocator<'a> {
    kernel: &'a Kernel,
    plan: &'a mut Plan,
    /// Buffers that hold nothing, by length.
    free: FxHashMap<usize, Vec<usize>>,
}

impl Allocator<'_> {
    fn length(&self, value: Value) -> usize {
        super::length(self.kernel.ty(value).shape)
    }

    fn allocate(&mut self, value: Value) {
        let length = self.length(value);
        let buffer = self.free.entry(length).or_default().pop().unwrap_or_else(|| {
            self.plan.lengths.push(length);
            self.plan.lengths.len() - 1
        });
        self.plan.buffers[value.index()] = buffer;
    }

    fn release(&mut self, values: &[Value]) {
        for &value in values {
            self.free.entry(self.length(value)).or_default().push(self.plan.buffers[value.index()]);
        }
    }

    fn block(&mut self, block: &Block) {
        block.params.iter().for_each(|&param| self.allocate(param));
        let mut deaths = deaths(block);
        for (inst, dying) in block.insts.iter().zip(&mut deaths) {
            let heir = overwritten(&inst.op).filter(|&operand| {
                dying.contains(&operand)
                    && self.length(operand) == self.length(inst.results[0])
                    && inst.op.operands().iter().filter(|&&other| other == operand).count() == 1
            });
            if let Some(operand) = heir {
                self.plan.buffers[inst.results[0].index()] = self.plan.buffers[operand.index()];
                dying.retain(|&value| value != operand);
            } else {
                inst.results.iter().for_each(|&result| self.allocate(result));
            }
            inst.op.blocks().into_iter().for_each(|inner| self.block(inner));
            self.release(dying);
        }
        self.release(&deaths[block.insts.len()]);
    }
}
