//! Copies a case with one edit, and without what that leaves unused.
//!
//! No edit gives a case a second right answer: a tile is only ever replaced by values that it
//! really took, so what the generator knew of it stays true.

use super::Case;
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::Element::{self, Bool, I32, U8};
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::{Signature, Tensor};
use tilekiln_ir::tile::{Access, Axis, Block, Builder, Edge, Index, Inst, Op, Source, Type, Value};

/// A change to a kernel. Instructions are told apart by their addresses.
#[derive(Clone, Copy)]
pub(super) enum Edit<'a> {
    /// Leaves out a store, or an atomic operation whose result is unused.
    Drop(&'a Inst),
    /// Takes the mask from a load or store.
    Unmask(&'a Inst),
    /// Stores a value in a new output, and leaves out all other stores.
    Observe(Value),
    /// Loads a value from a new input, which holds what it last was in each workgroup.
    Replace(Value),
}

/// What one pass over a kernel does.
#[derive(Clone, Copy, Default)]
struct Pass<'a> {
    dropped: Option<&'a Inst>,
    unmasked: Option<&'a Inst>,
    drops_stores: bool,
    /// Stored in a new tensor.
    stored: Option<Value>,
    /// Loaded from a new tensor, with these contents.
    loaded: Option<(Value, &'a [u8])>,
}

/// The edited case, if the edit can be made.
pub(super) fn apply(case: &Case, edit: Edit) -> Option<Case> {
    let none = Pass::default();
    let edited = match edit {
        Edit::Drop(inst) => copy(case, Pass { dropped: Some(inst), ..none }),
        Edit::Unmask(inst) => copy(case, Pass { unmasked: Some(inst), ..none }),
        Edit::Observe(value) => {
            copy(case, Pass { stored: Some(value), drops_stores: true, ..none })
        }
        Edit::Replace(value) => {
            let probe = copy(case, Pass { stored: Some(value), ..none })?;
            let name = probe_name(case);
            let number = probe.kernel.signature.tensors.iter().position(|t| t.name == name)?;
            let data = &probe.interpret().ok()?[number];
            copy(case, Pass { loaded: Some((value, data)), ..none })
        }
    };
    copy(&edited?, none)
}

fn probe_name(case: &Case) -> String {
    let is_free = |name: &String| case.kernel.signature.tensors.iter().all(|t| t.name != *name);
    (0..).map(|number| format!("p{number}")).find(is_free).unwrap_or_default()
}

/// Whether anything that is done depends on `inst`, given the values that are `used` after it.
fn is_live(inst: &Inst, used: &FxHashSet<Value>) -> bool {
    let has_effects = |block: &&Block| block.insts.iter().any(|inner| is_live(inner, used));
    matches!(inst.op, Op::Store(..) | Op::Atomic(..) | Op::Break(_))
        || inst.results.iter().any(|result| used.contains(result))
        || inst.op.blocks().iter().any(has_effects)
}

fn mark_used(block: &Block, used: &mut FxHashSet<Value>) {
    used.extend(&block.yields);
    for inst in block.insts.iter().rev() {
        if is_live(inst, used) {
            inst.op.blocks().into_iter().for_each(|inner| mark_used(inner, used));
            used.extend(inst.op.operands());
        }
    }
}

fn copy(case: &Case, pass: Pass) -> Option<Case> {
    let mut used = pass.stored.into_iter().collect();
    mark_used(&case.kernel.body, &mut used);
    let mut signature: Signature = case.kernel.signature.clone();
    (signature.tensors, signature.weights) = (vec![], vec![]);
    let builder = Builder::new(signature, case.kernel.location.clone());
    let (values, tensors, weights) = Default::default();
    let mut copier = Copier { case, pass, used, builder, values, tensors, weights };
    copier.insts(&case.kernel.body)?;
    let Copier { builder, tensors, weights, .. } = copier;
    let (scalars, numerics) = (case.scalars.clone(), case.numerics);
    Some(Case { kernel: builder.finish(), scalars, tensors, weights, numerics })
}

struct Copier<'a> {
    case: &'a Case,
    pass: Pass<'a>,
    used: FxHashSet<Value>,
    builder: Builder,
    values: FxHashMap<Value, Value>,
    tensors: Vec<Vec<u8>>,
    weights: Vec<Vec<u8>>,
}

/// The number of `item` in a list, to which it and its data are added when first used.
fn intern<T: Clone + PartialEq>(
    item: &T,
    data: &[u8],
    items: &mut Vec<T>,
    all_data: &mut Vec<Vec<u8>>,
) -> u32 {
    items.iter().position(|other| other == item).unwrap_or_else(|| {
        items.push(item.clone());
        all_data.push(data.to_vec());
        items.len() - 1
    }) as u32
}

impl Copier<'_> {
    fn insts(&mut self, block: &Block) -> Option<()> {
        for inst in &block.insts {
            let is = |chosen: Option<&Inst>| chosen.is_some_and(|c| std::ptr::eq(c, inst));
            let is_store = matches!(inst.op, Op::Store(..) | Op::Atomic(..));
            let is_used = inst.results.iter().any(|result| self.used.contains(result));
            let is_dropped =
                is(self.pass.dropped) || self.pass.drops_stores && is_store && !is_used;
            if is_dropped || !is_live(inst, &self.used) {
                continue;
            }
            let mut op = self.op(&inst.op)?;
            if let Op::Load(_, access) | Op::Store(_, access, _) = &mut op {
                access.mask = access.mask.filter(|_| !is(self.pass.unmasked));
            }
            let first = inst.results.first();
            self.builder.allowed =
                first.map(|&it| self.case.kernel.allowed(it)).unwrap_or_default();
            for (&old, new) in inst.results.iter().zip(self.builder.push(op).ok()?) {
                let new = self.probe(old, new)?;
                self.values.insert(old, new);
            }
        }
        Some(())
    }

    fn block(&mut self, block: &Block) -> Option<Block> {
        let types: Vec<_> = block.params.iter().map(|&param| self.case.kernel.ty(param)).collect();
        self.values.extend(block.params.iter().copied().zip(self.builder.open_block(&types)));
        self.insts(block)?;
        let yields = block.yields.iter().map(|old| self.values.get(old).copied());
        self.builder.close_block(yields.collect::<Option<_>>()?).ok()
    }

    fn op(&mut self, op: &Op) -> Option<Op> {
        let (mut op, Case { kernel, tensors, weights, .. }) = (op.clone(), self.case);
        for operand in op.operands_mut() {
            *operand = *self.values.get(operand)?;
        }
        let signature = &mut self.builder.signature;
        match &mut op {
            Op::Load(Source::Tensor(n), _) | Op::Store(n, ..) | Op::Atomic(_, n, ..) => {
                let (tensor, data) =
                    (&kernel.signature.tensors[*n as usize], &tensors[*n as usize]);
                *n = intern(tensor, data, &mut signature.tensors, &mut self.tensors);
            }
            Op::Load(Source::Weight(n), _) => {
                let (weight, data) =
                    (&kernel.signature.weights[*n as usize], &weights[*n as usize]);
                *n = intern(weight, data, &mut signature.weights, &mut self.weights);
            }
            Op::For { body, .. } => *body = self.block(body)?,
            Op::If { then, otherwise, .. } => {
                (*then, *otherwise) = (self.block(then)?, self.block(otherwise)?)
            }
            _ => {}
        }
        Some(op)
    }

    /// Stores or replaces a value if the pass says so, and gives what stands for it from now on.
    fn probe(&mut self, old: Value, new: Value) -> Option<Value> {
        let loaded = self.pass.loaded.filter(|loaded| loaded.0 == old).map(|loaded| loaded.1);
        if loaded.is_none() && self.pass.stored != Some(old) {
            return Some(new);
        }
        let Type { element, shape } = self.builder.ty(new);
        let kept = if element == Bool { U8 } else { element };
        let mut extents = self.builder.signature.grid.clone();
        let mut indices = vec![];
        for axis in 0..extents.len() as u32 {
            let start = self.builder.value(Op::Workgroup(axis)).ok()?;
            indices.push(Index { start, along: None, edge: Edge::Zero });
        }
        let start = self.builder.constant(I32, 0.0);
        indices.extend(Axis::BOTH.map(|axis| Index { start, along: Some(axis), edge: Edge::Zero }));
        extents.extend(shape.map(|extent| Expr::Constant(extent as i32)));
        let bytes = self.case.grid().iter().chain(&shape).product::<u32>() * kept.bytes();
        let blank = vec![0; bytes as usize];
        let mut tensor = Tensor::new(probe_name(self.case), kept, extents);
        tensor.writable = loaded.is_none();
        let tensors = &mut self.builder.signature.tensors;
        let number = intern(&tensor, loaded.unwrap_or(&blank), tensors, &mut self.tensors);
        let access = Access { shape, indices, mask: None };
        if loaded.is_some() {
            let tile = self.builder.value(Op::Load(Source::Tensor(number), access)).ok()?;
            return self.convert(tile, element);
        }
        let tile = self.convert(new, kept)?;
        self.builder.push(Op::Store(number, access, tile)).ok().map(|_| new)
    }

    fn convert(&mut self, value: Value, element: Element) -> Option<Value> {
        if self.builder.ty(value).element == element {
            return Some(value);
        }
        self.builder.value(Op::Convert(element, value)).ok()
    }
}
