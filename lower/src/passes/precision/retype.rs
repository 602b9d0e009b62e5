//! Exchanges f16 and f32 for chosen values, and converts where they meet the others.

use super::HALF_STEP;
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::tile::{Block, FastMath, Inst, Kernel, Op, Type, Value, ValueInfo};
use tilekiln_ir::{Element, Location, Target};

struct Retyper<'a> {
    values: Vec<ValueInfo>,
    changed: &'a FxHashSet<Value>,
    /// Whether E4M3 is made from an f32 where there is one.
    quantises_floats: bool,
    /// The values that stand for conversions which no longer convert.
    aliases: FxHashMap<Value, Value>,
    /// For a value, the one that holds it in the other type.
    twins: FxHashMap<Value, Value>,
}

fn other(element: Element) -> Element {
    if element == Element::F16 { Element::F32 } else { Element::F16 }
}

/// A loop's result and its parameter must be changed together.
pub fn apply(mut kernel: Kernel, changed: &FxHashSet<Value>, target: &Target) -> Kernel {
    let values = std::mem::take(&mut kernel.values);
    let ((aliases, twins), quantises_floats) = (Default::default(), target.quantises_floats());
    let mut retyper = Retyper { values, changed, quantises_floats, aliases, twins };
    for value in changed {
        let ty = &mut retyper.values[value.index()].ty;
        ty.element = other(ty.element);
    }
    retyper.rewrite(&mut kernel.body, &[]);
    retyper.define_twins(&mut kernel.body, &kernel.location);
    Kernel { values: retyper.values, ..kernel }
}

impl Retyper<'_> {
    fn element(&self, value: Value) -> Element {
        self.values[value.index()].ty.element
    }

    /// The type that a value had in the kernel as it was written.
    fn written(&self, value: Value) -> Element {
        let element = self.element(value);
        if self.changed.contains(&value) { other(element) } else { element }
    }

    fn resolved(&self, value: Value) -> Value {
        self.aliases.get(&value).copied().unwrap_or(value)
    }

    fn converted(&mut self, value: Value, to: Element) -> Value {
        let value = self.resolved(value);
        if self.element(value) == to {
            return value;
        }
        *self.twins.entry(value).or_insert_with(|| {
            let info = self.values[value.index()].clone();
            self.values.push(ValueInfo { ty: Type::new(to, info.ty.shape), ..info });
            Value(self.values.len() as u32 - 1)
        })
    }

    /// `results` are those that the block's yields become.
    fn rewrite(&mut self, block: &mut Block, results: &[Value]) {
        block.insts.retain_mut(|inst| self.rewrite_inst(inst));
        for (value, &result) in block.yields.iter_mut().zip(results) {
            *value = self.converted(*value, self.element(result));
        }
    }

    /// Says whether the instruction is still needed.
    fn rewrite_inst(&mut self, Inst { results, op, .. }: &mut Inst) -> bool {
        let changed = results.first().copied().filter(|result| self.changed.contains(result));
        match op {
            Op::For { count, initial, body } => {
                *count = self.resolved(*count);
                for (value, &result) in initial.iter_mut().zip(&*results) {
                    *value = self.converted(*value, self.element(result));
                }
                self.rewrite(body, results);
            }
            Op::If { condition, then, otherwise } => {
                *condition = self.resolved(*condition);
                [then, otherwise].into_iter().for_each(|side| self.rewrite(side, results));
            }
            Op::Gemm { a, b, c, step } => {
                let element = self.element(results[0]);
                [*a, *b] = [*a, *b].map(|operand| self.converted(operand, self.written(operand)));
                *c = self.converted(*c, element);
                let is_free = self.values[results[0].index()].allowed.has(FastMath::HALF_SUMS);
                let own = step.filter(|_| !is_free).unwrap_or(HALF_STEP);
                *step = (element == Element::F16).then_some(own);
            }
            Op::Requantise(_, from) | Op::Convert(Element::E4M3, from) => {
                let is_half = self.written(*from) == Element::F16 && !self.quantises_floats;
                *from = if is_half {
                    self.converted(*from, Element::F16)
                } else {
                    self.resolved(*from)
                };
            }
            Op::Convert(to, from) => {
                (*to, *from) = (self.element(results[0]), self.resolved(*from));
                if self.element(*from) == *to {
                    self.aliases.insert(results[0], *from);
                    return false;
                }
            }
            _ => {
                for operand in op.operands_mut() {
                    let written = self.written(*operand);
                    let follows = changed.filter(|&result| self.written(result) == written);
                    let element = follows.map_or(written, |result| self.element(result));
                    *operand = self.converted(*operand, element);
                }
            }
        }
        true
    }

    /// Puts each twin right after its original.
    fn define_twins(&self, block: &mut Block, location: &Location) {
        let twins = |values: &[Value], location: &Location| -> Vec<Inst> {
            let inst = |value: &Value| {
                let twin = *self.twins.get(value)?;
                let op = Op::Convert(self.element(twin), *value);
                Some(Inst { results: vec![twin], op, location: location.clone() })
            };
            values.iter().filter_map(inst).collect()
        };
        let mut insts = twins(&block.params, location);
        for mut inst in std::mem::take(&mut block.insts) {
            inst.op.blocks_mut().into_iter().for_each(|it| self.define_twins(it, &inst.location));
            let after = twins(&inst.results, &inst.location);
            insts.push(inst);
            insts.extend(after);
        }
        block.insts = insts;
    }
}
