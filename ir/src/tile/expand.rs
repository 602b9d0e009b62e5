//! Rewrites compound operations as primitive ones.
//!
//! The kernel is rebuilt through the [`Builder`], so the result is well typed. Each new operation
//! has the location and flags of the one that it replaces, and the last of them takes its name.

use super::sequence::Sequence;
use super::wide;
use super::{Binary, Block, Builder, Compare, FastMath, Fold, Inst, Kernel, Nan, Op, Unary, Value};
use crate::Element::{BF16, Bool, E4M3, E5M2, F16, F32, I8, I32, U8, U16, U32};
use crate::{Diagnostic, Numerics};

type Result<T> = std::result::Result<T, Diagnostic>;

/// The kernel without `RmsNorm`, `SoftmaxCubic`, `Minimum`, `Maximum`, `Tanh`, signed `MulHigh`, `i64`,
/// E5M2 conversions, comparisons of truth values and arithmetic on bf16 and `i8`. An `i64` tensor gains a
/// last axis of two `u32`. In `exact`, it is without flags, `Requantise`, `Rsqrt`, `Exp2`, `Log2`, `Sin` and `Cos` as well.
///
/// In `exact`, `Exp2` and `Log2` are within 1.1 units in the last place, and `Tanh` within 1.5.
/// `Exp2` gives 0 below 2^-126, and `Log2` takes a subnormal for 0. `Sin` and `Cos` are within 1.6
/// units up to a magnitude of 65,536; further out they lose accuracy, but stay in [-1, 1].
pub fn expand(kernel: &Kernel, numerics: Numerics) -> Result<Kernel> {
    match wide::split(kernel)? {
        Some(split) => rebuild(&split, numerics, replace),
        None => rebuild(kernel, numerics, replace),
    }
}

/// The kernel without `RmsNorm` and `SoftmaxCubic`, and otherwise as it is.
pub fn expand_norms(kernel: &Kernel) -> Result<Kernel> {
    rebuild(kernel, Numerics::Fast, |out, op| match op {
        Op::RmsNorm { .. } | Op::SoftmaxCubic(..) => replace(out, op),
        _ => out.builder.push(op),
    })
}

type Replace = fn(&mut Sequence, Op) -> Result<Vec<Value>>;

fn rebuild(kernel: &Kernel, numerics: Numerics, replace: Replace) -> Result<Kernel> {
    let builder = Builder::new(kernel.signature.clone(), kernel.location.clone());
    let renamed = vec![None; kernel.values.len()];
    let mut expander = Expander { kernel, out: Sequence { builder, numerics }, replace, renamed };
    kernel.body.insts.iter().try_for_each(|inst| expander.inst(inst))?;
    Ok(Kernel { tuning: kernel.tuning.clone(), ..expander.out.builder.finish() })
}

struct Expander<'a> {
    kernel: &'a Kernel,
    out: Sequence,
    replace: Replace,
    /// What stands for each of the old kernel's values in the new one.
    renamed: Vec<Option<Value>>,
}

fn undefined(value: Value) -> Diagnostic {
    Diagnostic::internal(format!("value {} is not defined", value.0))
}

impl Expander<'_> {
    fn get(&self, old: Value) -> Result<Value> {
        self.renamed.get(old.index()).copied().flatten().ok_or_else(|| undefined(old))
    }

    fn bind(&mut self, old: &[Value], new: &[Value]) -> Result<()> {
        for (&old, &new) in old.iter().zip(new) {
            let info = self.kernel.values.get(old.index()).ok_or_else(|| undefined(old))?;
            self.renamed[old.index()] = Some(new);
            if let Some(name) = &info.name {
                self.out.builder.name(new, name);
            }
        }
        Ok(())
    }

    fn block(&mut self, block: &Block) -> Result<Block> {
        let ty = |&old: &Value| Ok(self.kernel.values.get(old.index()).ok_or(undefined(old))?.ty);
        let types = block.params.iter().map(ty).collect::<Result<Vec<_>>>()?;
        let params = self.out.builder.open_block(&types);
        self.bind(&block.params, &params)?;
        block.insts.iter().try_for_each(|inst| self.inst(inst))?;
        let yields = block.yields.iter().map(|&old| self.get(old)).collect::<Result<_>>()?;
        self.out.builder.close_block(yields)
    }

    fn inst(&mut self, inst: &Inst) -> Result<()> {
        let mut op = inst.op.clone();
        for operand in op.operands_mut() {
            *operand = self.get(*operand)?;
        }
        for block in op.blocks_mut() {
            *block = self.block(block)?;
        }
        self.out.builder.location = inst.location.clone();
        let first = inst.results.first().and_then(|first| self.kernel.values.get(first.index()));
        let first = first.filter(|_| self.out.numerics == Numerics::Fast);
        self.out.builder.allowed = first.map_or(FastMath::NONE, |info| info.allowed);
        let results = (self.replace)(&mut self.out, op)?;
        self.bind(&inst.results, &results)
    }
}

/// Computes in the wider type that has the operation, if its operands' own has none.
fn promoted(out: &mut Sequence, op: &Op) -> Result<Option<Value>> {
    let (Op::Unary(_, a) | Op::Binary(_, a, _) | Op::Fma(a, ..) | Op::Compare(_, a, _)) = *op
    else {
        return Ok(None);
    };
    let (own, compares) = (out.builder.ty(a).element, matches!(op, Op::Compare(..)));
    let wider = match own {
        BF16 => F32,
        I8 => I32,
        Bool if compares => U32,
        _ => return Ok(None),
    };
    let mut op = op.clone();
    for operand in op.operands_mut() {
        *operand = out.convert(wider, *operand)?;
    }
    let result = replace(out, op)?[0];
    if compares { Ok(result) } else { out.convert(own, result) }.map(Some)
}

fn replace(out: &mut Sequence, op: Op) -> Result<Vec<Value>> {
    if let Some(result) = promoted(out, &op)? {
        return Ok(vec![result]);
    }
    let element = |value| out.builder.ty(value).element;
    let result = match op {
        Op::Binary(Binary::MulHigh, a, b) if element(a) == I32 => signed_high_product(out, a, b),
        Op::Convert(to, x) if element(x) == E5M2 && to != E5M2 => {
            let half = from_e5m2(out, x)?;
            return replace(out, Op::Convert(to, half));
        }
        Op::Convert(E5M2, x) if element(x) != E5M2 => to_e5m2(out, x),
        Op::Convert(BF16, x) if matches!(element(x), I32 | U32) => word_to_bf16(out, x),
        Op::Unary(function, x) => out.unary(function, x),
        Op::Binary(function @ (Binary::Minimum | Binary::Maximum), a, b) => {
            extreme(out, function == Binary::Maximum, a, b)
        }
        Op::Gemm { a, b, c, step: Some(_) } if out.allows(FastMath::DROPPED_ROUNDINGS) => {
            out.builder.value(Op::Gemm { a, b, c, step: Some(out.builder.ty(a).shape[1]) })
        }
        Op::Requantise(nan, x) => requantise(out, nan, x),
        Op::RmsNorm { x, gain, epsilon, order } => rms_norm(out, x, gain, epsilon, order),
        Op::SoftmaxCubic(scores, scalars, order) => softmax_cubic(out, scores, scalars, order),
        Op::Constant(..)
        | Op::Argument(_)
        | Op::Workgroup(_)
        | Op::Iota(..)
        | Op::Binary(..)
        | Op::Fma(..)
        | Op::Compare(..)
        | Op::Select(..)
        | Op::Convert(..)
        | Op::Bitcast(..)
        | Op::Broadcast(..)
        | Op::Transpose(_)
        | Op::Reshape(..)
        | Op::Slice { .. }
        | Op::Concat(..)
        | Op::Butterfly { .. }
        | Op::Reduce(..)
        | Op::Gemm { .. }
        | Op::Load(..)
        | Op::Store(..)
        | Op::Atomic(..)
        | Op::For { .. }
        | Op::Break(_)
        | Op::If { .. } => return out.builder.push(op),
    };
    Ok(vec![result?])
}

fn extreme(out: &mut Sequence, is_greatest: bool, a: Value, b: Value) -> Result<Value> {
    if out.allows(FastMath::IGNORING_NAN) {
        return out.binary(if is_greatest { Binary::Max } else { Binary::Min }, a, b);
    }
    let (low, high) = if is_greatest { (a, b) } else { (b, a) };
    // No comparison holds with a NaN, so one in `a` stays.
    let mut takes_b = out.compare(Compare::Less, low, high)?;
    let is_number = matches!(out.builder.definition(b), Some(&Op::Constant(of, bits))
        if !of.decode(bits).is_nan());
    if !is_number {
        let is_nan = out.compare(Compare::NotEqual, b, b)?;
        takes_b = out.binary(Binary::Or, takes_b, is_nan)?;
    }
    out.select(takes_b, b, a)
}

fn requantise(out: &mut Sequence, nan: Nan, x: Value) -> Result<Value> {
    if out.allows(FastMath::DROPPED_ROUNDINGS) {
        return out.builder.value(Op::Requantise(nan, x));
    } else if nan == Nan::Keep {
        return out.convert(E4M3, x);
    }
    let half = if out.builder.ty(x).element == F16 { x } else { out.convert(F16, x)? };
    if out.numerics == Numerics::Fast && nan != Nan::Zero {
        return out.builder.value(Op::Requantise(nan, half));
    }
    let is_number = out.compare(Compare::Equal, half, half)?;
    let zero = out.builder.constant(F16, 0.0);
    let number = out.select(is_number, half, zero)?;
    out.convert(E4M3, number)
}

/// A negative factor counts as 2^32 more in the unsigned product.
fn signed_high_product(out: &mut Sequence, a: Value, b: Value) -> Result<Value> {
    let [x, y] = [out.convert(U32, a)?, out.convert(U32, b)?];
    let high = out.binary(Binary::MulHigh, x, y)?;
    let mut high = out.convert(I32, high)?;
    for (factor, other) in [(a, b), (b, a)] {
        let sign = out.with(Binary::Shr, factor, 31)?;
        let excess = out.binary(Binary::And, sign, other)?;
        high = out.binary(Binary::Sub, high, excess)?;
    }
    Ok(high)
}

fn from_e5m2(out: &mut Sequence, x: Value) -> Result<Value> {
    let code = out.bitcast(U8, x)?;
    let bits = out.convert(U16, code)?;
    let bits = out.with(Binary::Shl, bits, 8)?;
    out.bitcast(F16, bits)
}

/// Adding a power of two whose last place is E5M2's does the rounding.
fn to_e5m2(out: &mut Sequence, x: Value) -> Result<Value> {
    let float = out.convert(F32, x)?;
    let (word, size) = (out.bitcast(U32, float)?, out.unary(Unary::Abs, float)?);
    let binade = out.with(Binary::And, word, 0xff << 23)?;
    let binade = out.with(Binary::Max, binade, (127 - 14) << 23)?;
    let binade = out.with(Binary::Min, binade, (127 + 16) << 23)?;
    let shifter = out.with(Binary::Add, binade, 21 << 23)?;
    let shifter = out.bitcast(F32, shifter)?;
    let sum = out.binary(Binary::Add, size, shifter)?;
    // Integers take the shifter away again, since a driver could cancel it among floats.
    let [sum_bits, shifter_bits] = [out.bitcast(U32, sum)?, out.bitcast(U32, shifter)?];
    let units = out.binary(Binary::Sub, sum_bits, shifter_bits)?;
    let exponent = out.with(Binary::Shr, binade, 21)?;
    let code = out.binary(Binary::Add, exponent, units)?;
    let code = out.with(Binary::Sub, code, (127 - 14) << 2)?;
    let code = out.with(Binary::Min, code, 0x7c)?;
    let (is_number, nan) =
        (out.compare(Compare::Equal, float, float)?, out.builder.constant(U32, 0x7e.into()));
    let code = out.select(is_number, code, nan)?;
    let sign = out.with(Binary::Shr, word, 24)?;
    let sign = out.with(Binary::And, sign, 0x80)?;
    let code = out.binary(Binary::Or, code, sign)?;
    let code = out.convert(U8, code)?;
    out.bitcast(E5M2, code)
}

/// Where f32 would round too, the low byte becomes one sticky bit first.
fn word_to_bf16(out: &mut Sequence, x: Value) -> Result<Value> {
    let (float, low) = (out.convert(F32, x)?, out.with(Binary::And, x, 0xff)?);
    let (high, carried) = (out.binary(Binary::Xor, x, low)?, out.with(Binary::Add, low, 0xff)?);
    let sticky = out.with(Binary::And, carried, 0x100)?;
    let odd = out.binary(Binary::Or, high, sticky)?;
    let (odd, size) = (out.convert(F32, odd)?, out.unary(Unary::Abs, float)?);
    let limit = out.builder.constant(F32, f64::from(1 << 24));
    let is_exact = out.compare(Compare::Less, size, limit)?;
    let float = out.select(is_exact, float, odd)?;
    out.convert(BF16, float)
}

fn rms_norm(
    out: &mut Sequence,
    x: Value,
    gain: Value,
    epsilon: Value,
    order: Vec<Fold>,
) -> Result<Value> {
    let squares = out.binary(Binary::Mul, x, x)?;
    let sum = out.builder.value(Op::Reduce(Binary::Add, squares, order))?;
    let total = out.binary(Binary::Add, sum, epsilon)?;
    let total = out.convert(F32, total)?;
    let factor = out.unary(Unary::Rsqrt, total)?;
    let factor = out.convert(F16, factor)?;
    let factors = out.binary(Binary::Mul, factor, gain)?;
    out.binary(Binary::Mul, x, factors)
}

fn softmax_cubic(
    out: &mut Sequence,
    scores: Value,
    [scale, limit, c1, c0]: [Value; 4],
    order: Vec<Fold>,
) -> Result<Value> {
    let scaled = out.binary(Binary::Mul, scores, scale)?;
    // The lower limit comes first, so that a NaN score becomes it.
    let lowest = out.unary(Unary::Neg, limit)?;
    let m = out.binary(Binary::Max, scaled, lowest)?;
    let m = out.binary(Binary::Min, m, limit)?;
    let minus_m = out.unary(Unary::Neg, m)?;
    let t = out.fma(m, minus_m, c1)?;
    let u = out.fma(m, t, c0)?;
    let bits = out.bitcast(U16, u)?;
    let bits = out.with(Binary::Shl, bits, 5)?;
    let bits = out.with(Binary::And, bits, 0x7fe0)?;
    let e = out.bitcast(F16, bits)?;
    let sum = if order.is_empty() {
        let (wide, length) = (out.convert(F32, e)?, out.builder.ty(e).shape[1]);
        out.builder.value(Op::Reduce(Binary::Add, wide, Fold::default_order(length)))?
    } else {
        let sum = out.builder.value(Op::Reduce(Binary::Add, e, order))?;
        out.convert(F32, sum)?
    };
    let factor = out.quotient(1.0, sum)?;
    let factor = out.convert(F16, factor)?;
    out.binary(Binary::Mul, e, factor)
}
