//! Splits each `i64` into two `u32`, so that nothing after expansion has a value wider than a word.

mod arithmetic;

use super::sequence::Sequence;
use super::{Access, Block, Builder, Edge, FastMath, Index, Inst, Kernel, Op, Source, Type, Value};
use crate::Element::{I32, I64, U32};
use crate::expr::Expr;
use crate::signature::Tensor;
use crate::storage::Storage;
use crate::{Diagnostic, Numerics};

type Result<T> = std::result::Result<T, Diagnostic>;

/// The low word and the high one, of one shape.
type Pair = [Value; 2];

/// The kernel without `i64`, if it has any. It has passed the verifier.
pub(super) fn split(kernel: &Kernel) -> Result<Option<Kernel>> {
    if kernel.values.iter().all(|info| info.ty.element != I64) {
        return Ok(None);
    }
    let mut signature = kernel.signature.clone();
    signature.tensors.iter_mut().filter(|it| it.element == I64).for_each(in_words);
    let builder = Builder::new(signature, kernel.location.clone());
    let (out, words) =
        (Sequence { builder, numerics: Numerics::Fast }, vec![vec![]; kernel.values.len()]);
    let mut splitter = Splitter { kernel, out, words };
    kernel.body.insts.iter().try_for_each(|inst| splitter.inst(inst))?;
    Ok(Some(Kernel { tuning: kernel.tuning.clone(), ..splitter.out.builder.finish() }))
}

fn in_words(tensor: &mut Tensor) {
    (tensor.element, tensor.synthetic_range) = (U32, None);
    tensor.extents.push(Expr::Constant(2));
    if let Storage::Strided { strides, offset } = &mut tensor.storage {
        for formula in strides.iter_mut().chain([offset]) {
            *formula = Expr::Mul(Box::new([formula.clone(), Expr::Constant(2)]));
        }
        strides.push(Expr::Constant(1));
    }
}

struct Splitter<'a> {
    kernel: &'a Kernel,
    out: Sequence,
    /// What stands for each of the old kernel's values: one value, or a pair.
    words: Vec<Vec<Value>>,
}

impl Splitter<'_> {
    fn is_wide(&self, value: Value) -> bool {
        self.kernel.ty(value).element == I64
    }

    fn pair(&self, value: Value) -> Pair {
        [0, 1].map(|half| self.words[value.index()][half])
    }

    fn flat(&self, values: &[Value]) -> Vec<Value> {
        values.iter().flat_map(|value| &self.words[value.index()]).copied().collect()
    }

    fn bind(&mut self, old: &[Value], mut new: &[Value]) {
        for &value in old {
            let own;
            (own, new) = new.split_at(1 + usize::from(self.is_wide(value)));
            self.words[value.index()] = own.to_vec();
            if let Some(name) = &self.kernel.values[value.index()].name {
                own.iter().for_each(|&word| self.out.builder.name(word, name));
            }
        }
    }

    fn block(&mut self, block: &Block) -> Result<Block> {
        let words = |&value: &Value| match self.kernel.ty(value) {
            Type { element: I64, shape } => vec![Type::new(U32, shape); 2],
            ty => vec![ty],
        };
        let types: Vec<Type> = block.params.iter().flat_map(words).collect();
        let params = self.out.builder.open_block(&types);
        self.bind(&block.params, &params);
        block.insts.iter().try_for_each(|inst| self.inst(inst))?;
        self.out.builder.close_block(self.flat(&block.yields))
    }

    fn inst(&mut self, inst: &Inst) -> Result<()> {
        let control = match &inst.op {
            Op::For { count, initial, body } => {
                let (count, initial) = (self.words[count.index()][0], self.flat(initial));
                Some(Op::For { count, initial, body: self.block(body)? })
            }
            Op::If { condition, then, otherwise } => {
                let condition = self.words[condition.index()][0];
                Some(Op::If {
                    condition,
                    then: self.block(then)?,
                    otherwise: self.block(otherwise)?,
                })
            }
            _ => None,
        };
        self.out.builder.location = inst.location.clone();
        self.out.builder.allowed =
            inst.results.first().map_or(FastMath::NONE, |&it| self.kernel.allowed(it));
        let results = match control {
            Some(op) => self.out.builder.push(op)?,
            None if inst.op.operands().iter().chain(&inst.results).any(|&it| self.is_wide(it)) => {
                self.wide(&inst.op)?
            }
            None => self.half(&inst.op, 0)?,
        };
        self.bind(&inst.results, &results);
        Ok(())
    }

    /// An operation that has an `i64` among its operands or results.
    fn wide(&mut self, op: &Op) -> Result<Vec<Value>> {
        let pair = match *op {
            Op::Constant(_, bits) => self.out.wide_constant((bits as i32).into()),
            Op::Unary(function, a) => self.out.wide_unary(function, self.pair(a))?,
            Op::Binary(function, a, b) => {
                self.out.wide_binary(function, self.pair(a), self.pair(b))?
            }
            Op::Compare(relation, a, b) => {
                return Ok(vec![self.out.wide_compare(relation, self.pair(a), self.pair(b))?]);
            }
            Op::Convert(I64, a) | Op::Bitcast(I64, a) if self.is_wide(a) => self.pair(a),
            Op::Convert(I64, a) => self.out.widen(self.words[a.index()][0])?,
            Op::Convert(to, a) => return Ok(vec![self.out.narrow(to, self.pair(a))?]),
            Op::Reduce(function, a, _) => self.out.wide_reduce(function, self.pair(a))?,
            // The rest only move elements.
            _ => return Ok([self.half(op, 0)?, self.half(op, 1)?].concat()),
        };
        Ok(pair.to_vec())
    }

    /// The operation on one word of each `i64` that it reads or writes.
    fn half(&mut self, op: &Op, half: usize) -> Result<Vec<Value>> {
        let mut op = op.clone();
        for operand in op.operands_mut() {
            let words = &self.words[operand.index()];
            *operand = words[half.min(words.len() - 1)];
        }
        if let Op::Load(Source::Tensor(tensor), Access { indices, .. })
        | Op::Store(tensor, Access { indices, .. }, _) = &mut op
            && self.kernel.signature.tensors[*tensor as usize].element == I64
        {
            let start = self.out.builder.constant(I32, half as f64);
            indices.push(Index { start, along: None, edge: Edge::Zero });
        }
        self.out.builder.push(op)
    }
}
