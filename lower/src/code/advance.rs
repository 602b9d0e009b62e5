//! Moves each load of weights up its block, to where an earlier one was, so that a few are always
//! under way. No kernel writes weights, so they pass barriers too, which a driver's compiler does not
//! let them.

use rustc_hash::FxHashMap;
use tilekiln_ir::abi::ArgumentKind;
use tilekiln_ir::lane::{Block, Function, Inst, Op, Pin, Scalar, Space, Type, Value};

/// Where `registers` more can be kept filled.
pub fn weights(function: &mut Function, registers: u32) {
    let field = function.abi.arguments.iter().position(|it| it.kind == ArgumentKind::Weights);
    if let Some(field) = field.filter(|_| registers > 0) {
        let mut body = std::mem::take(&mut function.body);
        Mover { function, space: Space::Global(field as u32), registers }.block(&mut body);
        function.body = body;
    }
}

struct Mover<'a> {
    function: &'a Function,
    space: Space,
    registers: u32,
}

impl Mover<'_> {
    fn block(&self, block: &mut Block) {
        // For each instruction: the place that it goes to, and whether it is the one that was there.
        // Those that move come first, in their order.
        let mut places: Vec<(usize, bool)> = (0..block.len()).map(|at| (at, true)).collect();
        let (mut defined, mut loads) =
            (FxHashMap::<Value, usize>::default(), Vec::<(usize, u32)>::new());
        for at in 0..block.len() {
            block[at].op.blocks_mut().into_iter().for_each(|inner| self.block(inner));
            let inst = &block[at];
            defined.extend(inst.result.map(|it| (it, at)));
            if !inst.op.blocks().is_empty() || matches!(inst.op, Op::Break(_)) {
                loads.clear();
            }
            let (Op::Load(address, _), Some(result)) = (&inst.op, inst.result) else { continue };
            if address.space == self.space {
                let mut held = 0;
                let passed = loads.iter().rev().take_while(|load| {
                    held += load.1;
                    held <= self.registers
                });
                if let Some(place) = passed.last().map(|load| load.0 + 1)
                    && let Some(moved) =
                        self.with_addresses(block, &defined, at, |it| places[it].0 < place)
                {
                    moved.into_iter().for_each(|it| places[it] = (place, false));
                }
                loads.push((at, self.function.ty(result).bytes().div_ceil(4)));
            }
        }
        let mut insts: Vec<_> = std::mem::take(block).into_iter().zip(places).collect();
        insts.sort_by_key(|it| it.1);
        for (inst, (_, stays)) in insts {
            let pins = !stays && matches!(inst.op, Op::Load(..)) && self.function.target.needs_pins;
            block.push(inst);
            block.extend(pins.then_some(Inst { result: None, op: Op::Pin(Pin::Loads) }));
        }
    }

    /// A load and what it needs that is not `early` enough, if that is only integer arithmetic.
    fn with_addresses(
        &self,
        block: &Block,
        defined: &FxHashMap<Value, usize>,
        load: usize,
        is_early: impl Fn(usize) -> bool,
    ) -> Option<Vec<usize>> {
        let (mut moved, mut next) = (vec![load], 0);
        while let Some(&at) = moved.get(next) {
            let Inst { result, op } = &block[at];
            let is_integer = result.is_some_and(|it| {
                matches!(self.function.ty(it), Type::Vector(Scalar::B32 | Scalar::Bool, 1))
            });
            let is_plain =
                matches!(op, Op::Constant(_) | Op::Binary(..) | Op::Compare(..) | Op::Select(..));
            if at != load && !(is_integer && is_plain) {
                return None;
            }
            op.for_each_operand(|operand| {
                let source =
                    defined.get(&operand).filter(|&&it| !is_early(it) && !moved.contains(&it));
                moved.extend(source);
            });
            next += 1;
        }
        Some(moved)
    }
}
