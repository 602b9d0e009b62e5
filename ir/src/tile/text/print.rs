//! Prints a kernel. It need not be valid: whatever is missing prints as `?`.

use super::names::{Definitions, is_inline, operand_texts};
use super::{join, mnemonic, print_signature};
use crate::tile::{Access, Block, Edge, FastMath, Fold, Index, Inst, Kernel, Nan, Op, SCALAR};
use crate::tile::{Atomic, Ordering, Source, Type, Value};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::fmt::{self, Formatter};

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        print_signature::signature(f, &self.signature)?;
        let mut definitions = Definitions::default();
        self.body.walk(&mut |inst| definitions.inst(self, inst));
        Printer::new(self, definitions).block(f, &self.body, "")?;
        writeln!(f)
    }
}

pub struct Printer<'a> {
    kernel: &'a Kernel,
    texts: FxHashMap<Value, String>,
    /// What follows each value's definition, in the placed IR.
    pub notes: FxHashMap<Value, String>,
    /// The flags of the last `allow` line.
    allowed: Cell<FastMath>,
}

impl<'a> Printer<'a> {
    pub fn new(kernel: &'a Kernel, definitions: Definitions) -> Self {
        let (texts, notes, allowed) =
            (operand_texts(kernel, definitions), <_>::default(), <_>::default());
        Printer { kernel, texts, notes, allowed }
    }

    /// A value with its type and notes.
    pub fn declaration(&self, value: Value) -> String {
        let ty = self.ty(value).map_or("?".to_owned(), |ty| ty.to_string());
        format!("{}: {ty}{}", self.value(value), self.note(value))
    }

    fn note(&self, value: Value) -> &str {
        self.notes.get(&value).map_or("", String::as_str)
    }

    pub fn value(&self, value: Value) -> &str {
        self.texts.get(&value).map_or("%?", String::as_str)
    }

    fn values(&self, values: &[Value]) -> String {
        join(values.iter().map(|&value| self.value(value)))
    }

    fn ty(&self, value: Value) -> Option<Type> {
        self.kernel.values.get(value.index()).map(|info| info.ty)
    }

    fn block(&self, f: &mut Formatter, block: &Block, indent: &str) -> fmt::Result {
        let inner = format!("{indent}  ");
        writeln!(f, "{{")?;
        for inst in block.insts.iter().filter(|inst| !is_inline(&inst.op)) {
            self.inst(f, inst, &inner)?;
        }
        if !block.yields.is_empty() {
            writeln!(f, "{inner}yield {}", self.values(&block.yields))?;
        }
        write!(f, "{indent}}}")
    }

    pub fn inst(
        &self,
        f: &mut Formatter,
        Inst { results, op, .. }: &Inst,
        indent: &str,
    ) -> fmt::Result {
        if let Some(info) = results.first().and_then(|first| self.kernel.values.get(first.index()))
            && self.allowed.replace(info.allowed) != info.allowed
        {
            writeln!(f, "{indent}allow({})", info.allowed)?;
        }
        let declared = join(results.iter().map(|&result| self.declaration(result)));
        let equals = if results.is_empty() { "" } else { " = " };
        write!(f, "{indent}{declared}{equals}{}", self.operation(op))?;
        for (block, before) in op.blocks().into_iter().zip([" ", " else "]) {
            f.write_str(before)?;
            self.block(f, block, indent)?;
        }
        writeln!(f)
    }

    /// An operation without its results and blocks.
    fn operation(&self, op: &Op) -> String {
        let operands = self.values(&op.operands());
        match *op {
            Op::Constant(..) | Op::Argument(_) => String::new(),
            Op::Workgroup(axis) => format!("workgroup {axis}"),
            Op::Iota(axis, _) => format!("iota {}", mnemonic(axis)),
            Op::Unary(function, _) => format!("{} {operands}", mnemonic(function)),
            Op::Binary(function, ..) => format!("{} {operands}", mnemonic(function)),
            Op::Compare(comparison, ..) => format!("{} {operands}", mnemonic(comparison)),
            Op::Fma(..) => format!("fma {operands}"),
            Op::Select(..) => format!("select {operands}"),
            Op::Convert(..) => format!("convert {operands}"),
            Op::Bitcast(..) => format!("bitcast {operands}"),
            Op::Broadcast(..) => format!("broadcast {operands}"),
            Op::Transpose(_) => format!("transpose {operands}"),
            Op::Reshape(..) => format!("reshape {operands}"),
            Op::Slice { start: [row, column], .. } => {
                format!("slice {operands} at {row}, {column}")
            }
            Op::Concat(axis, _) => format!("concat {} {operands}", mnemonic(axis)),
            Op::Reduce(function, tile, ref order) => {
                format!("reduce {} {operands}{}", mnemonic(function), self.order(tile, order))
            }
            Op::Butterfly { mask, run: 1, .. } => format!("butterfly {operands} by {mask}"),
            Op::Butterfly { mask, run, .. } => format!("butterfly {operands} by {mask} run {run}"),
            Op::Break(_) => format!("break {operands}"),
            Op::Gemm { step: None, .. } => format!("gemm {operands}"),
            Op::Gemm { step: Some(step), .. } => format!("gemm {operands} step {step}"),
            Op::Load(source, ref access) => {
                let word = if self.is_regular(access) { "load" } else { "gather" };
                format!("{word} {}", self.access(source, access))
            }
            Op::Store(tensor, ref access, value) => {
                let word = if self.is_regular(access) { "store" } else { "scatter" };
                let place = self.access(Source::Tensor(tensor), access);
                let [rows, columns] = access.shape;
                format!("{word} {place} {rows}x{columns}, {}", self.value(value))
            }
            Op::Atomic(Atomic { update, ordering, expected }, tensor, ref access, value) => {
                let place = self.access(Source::Tensor(tensor), access);
                let expected =
                    expected.map_or(String::new(), |it| format!(" expecting {}", self.value(it)));
                let ordering = match ordering {
                    Ordering::AcquireRelease => String::new(),
                    _ => format!(" {}", mnemonic(ordering)),
                };
                format!(
                    "atomic {} {place}, {}{expected}{ordering}",
                    mnemonic(update),
                    self.value(value)
                )
            }
            Op::For { count, ref initial, ref body } => self.loop_head(count, initial, body),
            Op::If { .. } => format!("if {operands}"),
            Op::Requantise(Nan::Keep, _) => format!("e4m3_requantise {operands}"),
            Op::Requantise(Nan::Zero, _) => format!("e4m3_requantise {operands} nan_to_zero"),
            Op::Requantise(Nan::Absent, _) => format!("e4m3_requantise {operands} no_nan"),
            Op::Requantise(Nan::InRange, _) => format!("e4m3_requantise {operands} in_range"),
            Op::RmsNorm { x, ref order, .. } => {
                format!("rms_norm {operands}{}", self.order(x, order))
            }
            Op::SoftmaxCubic(scores, _, ref order) => {
                format!("softmax_cubic {operands}{}", self.order(scores, order))
            }
        }
    }

    fn loop_head(&self, count: Value, initial: &[Value], body: &Block) -> String {
        let counter = body.params.first().map_or("%?", |&counter| self.value(counter));
        let head = format!("for {counter} in {}", self.value(count));
        let carried = body.params.iter().skip(1).zip(initial).map(|(&param, &first)| {
            format!("{}{} = {}", self.value(param), self.note(param), self.value(first))
        });
        if initial.is_empty() { head } else { format!("{head} carry({})", join(carried)) }
    }

    pub fn order(&self, tile: Value, order: &[Fold]) -> String {
        if self.ty(tile).is_some_and(|ty| order == Fold::default_order(ty.shape[1])) {
            return String::new();
        }
        let stage = |Fold { stride, count, pairwise }: &Fold| {
            format!("{count} by {stride}{}", if *pairwise { " pairwise" } else { "" })
        };
        format!(" order({})", join(order.iter().map(stage)))
    }

    fn is_regular(&self, access: &Access) -> bool {
        access.indices.iter().all(|index| self.ty(index.start).is_some_and(|ty| ty.shape == SCALAR))
    }

    fn access(&self, source: Source, access: &Access) -> String {
        let signature = &self.kernel.signature;
        let name = match source {
            Source::Tensor(n) => signature.tensors.get(n as usize).map_or("?", |it| &it.name),
            Source::Weight(n) => signature.weights.get(n as usize).map_or("?", |it| &it.name),
            Source::Tile(tile) => self.value(tile),
        };
        let mask = access.mask.map_or(String::new(), |mask| format!(" where {}", self.value(mask)));
        format!("{name}[{}]{mask}", join(access.indices.iter().map(|index| self.index(index))))
    }

    fn index(&self, &Index { start, along, edge }: &Index) -> String {
        let place = match (self.value(start), along) {
            (start, None) => start.to_owned(),
            ("0", Some(axis)) => mnemonic(axis),
            (start, Some(axis)) => format!("{start} + {}", mnemonic(axis)),
        };
        if edge == Edge::Zero { place } else { format!("{place} {}", mnemonic(edge)) }
    }
}
