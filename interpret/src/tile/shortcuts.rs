//! Replaces chains of element-wise operations by single steps that give the same bits.
//!
//! A long chain that depends only on one f16 tile and on constants becomes a table, filled by
//! running the chain on every f16. What [`tilekiln_ir::tile::expand`] made of a requantisation is put
//! together again.

use super::{elementwise, length};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use tilekiln_ir::Element::{E4M3, F16};
use tilekiln_ir::tile::{Block, Compare, Kernel, Nan, Op, Value};

/// A look-up costs about as much as this many simple operations.
const LOOK_UP_COST: usize = 6;
/// A smaller tile does not repay filling a table.
const LEAST_ELEMENTS: usize = 256;

/// The word that results from each f16, by its bits.
pub type Table = Box<[u32; 1 << 16]>;
/// The results of those `Convert` operations that stand for a look-up.
pub type Tables = FxHashMap<Value, Table>;

/// Rewrites an expanded kernel for the interpreter alone.
pub fn take(kernel: &mut Kernel) -> Tables {
    let chains = Chains::find(kernel);
    let (mut tables, mut replacements) = (Tables::default(), FxHashMap::default());
    let mut counted = FxHashSet::default();
    for &end in &chains.ends {
        let (source, steps) = (chains.links[&end].source, chains.steps(end));
        let own = steps.iter().filter(|&&step| counted.insert(step));
        let cost = |step| if matches!(chains.links[step].op, Op::Fma(..)) { 3 } else { 1 };
        if own.map(cost).sum::<usize>() > LOOK_UP_COST
            && length(kernel.ty(end).shape) >= LEAST_ELEMENTS
            && let Some(table) = chains.tabulate(end)
        {
            tables.insert(end, table);
            replacements.insert(end, Op::Convert(kernel.ty(end).element, source));
        } else if let Some(half) = chains.requantised(end) {
            replacements.insert(end, Op::Requantise(Nan::Zero, half));
        }
    }
    rewrite(&mut kernel.body, &mut replacements, &mut FxHashSet::default());
    tables
}

/// An operation whose result is a function of the f16 tile `source`.
struct Link<'a> {
    op: &'a Op,
    source: Value,
    /// It comes after the links that it reads.
    position: usize,
}

struct Chains<'a> {
    kernel: &'a Kernel,
    /// The word of each constant.
    constants: FxHashMap<Value, u32>,
    links: FxHashMap<Value, Link<'a>>,
    /// The links that something outside their chain reads.
    ends: BTreeSet<Value>,
}

impl<'a> Chains<'a> {
    fn find(kernel: &'a Kernel) -> Self {
        let (constants, links, ends) = Default::default();
        let mut chains = Chains { kernel, constants, links, ends };
        chains.visit(&kernel.body);
        chains
    }

    fn visit(&mut self, block: &'a Block) {
        for inst in &block.insts {
            if let Op::Constant(element, bits) = inst.op {
                let mut word = [bits];
                elementwise::widen(element, &mut word);
                self.constants.insert(inst.results[0], word[0]);
            } else if let Some(source) = self.source(&inst.op) {
                let link = Link { op: &inst.op, source, position: self.links.len() };
                self.links.insert(inst.results[0], link);
            } else {
                self.end(&inst.op.operands());
                inst.op.blocks().into_iter().for_each(|inner| self.visit(inner));
            }
        }
        self.end(&block.yields);
    }

    fn end(&mut self, values: &[Value]) {
        self.ends.extend(values.iter().filter(|value| self.links.contains_key(value)));
    }

    fn source(&self, op: &Op) -> Option<Value> {
        let operands = if elementwise::applies(op) { op.operands() } else { return None };
        let variables = operands.iter().filter(|value| !self.constants.contains_key(value));
        let mut sources =
            variables.map(|value| self.links.get(value).map_or(*value, |it| it.source));
        let source = sources.next().filter(|&source| self.kernel.ty(source).element == F16)?;
        sources.all(|other| other == source).then_some(source)
    }

    /// The links that lead to `end`, in order.
    fn steps(&self, end: Value) -> Vec<Value> {
        let (mut found, mut waiting) = (FxHashSet::default(), vec![end]);
        while let Some(value) = waiting.pop() {
            if let Some(link) = self.links.get(&value)
                && found.insert(value)
            {
                waiting.extend(link.op.operands());
            }
        }
        let mut steps = Vec::from_iter(found);
        steps.sort_by_key(|step| self.links[step].position);
        steps
    }

    fn tabulate(&self, end: Value) -> Option<Table> {
        const PIECE: usize = 1 << 11;
        let (steps, mut table) = (self.steps(end), Vec::from_iter(0..1 << 16));
        elementwise::widen(F16, &mut table);
        for piece in table.chunks_mut(PIECE) {
            let mut words = FxHashMap::from_iter([(self.links[&end].source, piece.to_vec())]);
            for &step in &steps {
                let (op, mut operands) = (self.links[&step].op, [const { Vec::new() }; 3]);
                for (operand, value) in operands.iter_mut().zip(op.operands()) {
                    let constant = self.constants.get(&value).map(|&word| vec![word; PIECE]);
                    *operand = constant.unwrap_or_else(|| words[&value].clone());
                }
                let [mut out, b, c] = operands;
                elementwise::apply(self.kernel, op, &mut out, &b, &c).then_some(())?;
                words.insert(step, out);
            }
            piece.copy_from_slice(&words[&end]);
        }
        table.into_boxed_slice().try_into().ok()
    }

    /// `x`, if `end` is `convert(select(x == x, x, 0))` from f16 to E4M3.
    fn requantised(&self, end: Value) -> Option<Value> {
        let op = |value| self.links.get(&value).map(|link| link.op);
        let &Op::Convert(E4M3, number) = op(end)? else { return None };
        let &Op::Select(is_number, x, zero) = op(number)? else { return None };
        let fits = *op(is_number)? == Op::Compare(Compare::Equal, x, x)
            && self.constants.get(&zero) == Some(&0)
            && self.kernel.ty(x).element == F16;
        fits.then_some(x)
    }
}

/// Makes the replacements, and drops the element-wise operations that nothing reads any more.
fn rewrite(
    block: &mut Block,
    replacements: &mut FxHashMap<Value, Op>,
    read: &mut FxHashSet<Value>,
) {
    read.extend(&block.yields);
    block.insts.reverse();
    block.insts.retain_mut(|inst| {
        match &mut inst.op {
            Op::For { body, .. } => rewrite(body, replacements, read),
            Op::If { then, otherwise, .. } => {
                rewrite(then, replacements, read);
                rewrite(otherwise, replacements, read);
            }
            op if elementwise::applies(op) => {
                if !read.contains(&inst.results[0]) {
                    return false;
                }
                if let Some(replacement) = replacements.remove(&inst.results[0]) {
                    *op = replacement;
                }
            }
            _ => {}
        }
        read.extend(inst.op.operands());
        true
    });
    block.insts.reverse();
}
