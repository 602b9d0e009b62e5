//! Fuses a multiplication into the sum or difference that alone reads it.
//!
//! Emitters forbid a driver any other fusion, so every reader of a value sees the same one.

use crate::analysis::graph::Graph;
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::tile::{Binary, Block, FastMath, Inst, Kernel, Op, Unary, Value, ValueInfo};

/// The same kernel, with multiply-adds for such pairs.
pub fn fuse(mut kernel: Kernel) -> Kernel {
    let factors = Graph::new(&kernel).lone_products();
    Fuser { factors, values: &mut kernel.values }.block(&mut kernel.body);
    kernel
}

struct Fuser<'a> {
    factors: FxHashMap<Value, [Value; 2]>,
    values: &'a mut Vec<ValueInfo>,
}

impl Fuser<'_> {
    fn block(&mut self, block: &mut Block) {
        // A product that is made outside a loop stays there.
        let own: FxHashSet<Value> = block.insts.iter().flat_map(|i| &i.results).copied().collect();
        let mut fused = FxHashSet::default();
        for mut inst in std::mem::take(&mut block.insts) {
            inst.op.blocks_mut().into_iter().for_each(|it| self.block(it));
            fused.extend(self.fuse(&mut inst, &own, &mut block.insts));
            block.insts.push(inst);
        }
        block.insts.retain(|inst| !inst.results.iter().any(|result| fused.contains(result)));
    }

    /// Makes `inst` a multiply-add if it can, and gives the product that this replaces.
    fn fuse(
        &mut self,
        inst: &mut Inst,
        own: &FxHashSet<Value>,
        before: &mut Vec<Inst>,
    ) -> Option<Value> {
        let Op::Binary(function @ (Binary::Add | Binary::Sub), left, right) = inst.op else {
            return None;
        };
        let result = inst.results[0];
        let suits = |value: &Value| {
            self.factors.contains_key(value)
                && own.contains(value)
                && self.values[value.index()].ty == self.values[result.index()].ty
        };
        let product = [left, right].into_iter().find(suits)?;
        let [a, b] = self.factors[&product];
        let mut operands = [a, b, if product == left { right } else { left }];
        if function == Binary::Sub {
            let size = |value: Value| self.values[value.index()].ty.shape.iter().product::<u32>();
            let negated = if product == left { 2 } else { usize::from(size(b) < size(a)) };
            let operand =
                std::mem::replace(&mut operands[negated], Value(self.values.len() as u32));
            self.values.push(ValueInfo::new(self.values[operand.index()].ty));
            let (op, location) = (Op::Unary(Unary::Neg, operand), inst.location.clone());
            before.push(Inst { results: vec![operands[negated]], op, location });
        }
        inst.op = Op::Fma(operands[0], operands[1], operands[2]);
        // A device that rounds the product computes what the kernel wrote.
        self.values[result.index()].allowed |= FastMath::DROPPED_ROUNDINGS;
        Some(product)
    }
}
