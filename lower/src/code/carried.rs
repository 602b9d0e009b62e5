//! Has each accumulator enter the loop that carries it from an MMA instruction, which adds nothing.
//!
//! Mesa splits a loop's variable into scalars if any value that it gets is a constant or comes from
//! arithmetic. Intel's compiler then keeps two or three copies of the accumulator, and moves it in every
//! iteration. One that only ever comes from MMA instructions stays whole, and is updated in place.

use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::Numerics;
use tilekiln_ir::lane::{self, Block, Function, Inst, Op, Type, Value};

/// An array, and the constant that indexes it.
type Element = (u32, Value);

/// Where a value comes from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// The MMA instruction of this number.
    Step(u32),
    Constant(u32),
}

type Held = FxHashMap<Element, Origin>;

struct Primer<'a> {
    function: &'a mut Function,
    origins: FxHashMap<Value, Origin>,
    /// The values that are the results of MMA instructions, or copies of them, and those instructions.
    sums: FxHashMap<Value, u32>,
}

/// Does so on a target that `copies_carried_accumulators`.
pub fn prime(function: &mut Function) {
    if !function.target.copies_carried_accumulators {
        return;
    }
    let (mut body, (mut origins, mut sums, mut elements)) = (
        std::mem::take(&mut function.body),
        <(FxHashMap<_, _>, FxHashMap<_, _>, FxHashMap<_, _>)>::default(),
    );
    lane::walk(&body, &mut |inst| match (inst.result, &inst.op) {
        (Some(result), &Op::Constant(bits)) => _ = origins.insert(result, Origin::Constant(bits)),
        (Some(result), &Op::Mma(step, _)) => {
            origins.insert(result, Origin::Step(step));
            sums.insert(result, step);
        }
        (_, &Op::Set(array, index, value)) => {
            _ = elements.insert((array, index), sums.get(&value).copied())
        }
        (Some(result), &Op::Get(array, index)) => {
            sums.extend(
                elements.get(&(array, index)).copied().flatten().map(|step| (result, step)),
            );
        }
        _ => {}
    });
    Primer { function, origins, sums }.block(&mut body, &mut Held::default());
    function.body = body;
}

impl Primer<'_> {
    /// `held` says where the elements of arrays come from, where that is known: at the block's start, and
    /// afterwards at its end.
    fn block(&mut self, block: &mut Block, held: &mut Held) {
        for mut inst in std::mem::take(block) {
            match (inst.result, &mut inst.op) {
                (_, Op::Loop { count, body, .. }) => {
                    self.before_loop(block, *count, body, held);
                    lane::walk(body, &mut |inst| {
                        let Op::Set(array, index, value) = inst.op else { return };
                        let sum = self.sums.get(&value).map(|&step| Origin::Step(step));
                        if held.get(&(array, index)).copied() != sum {
                            held.remove(&(array, index));
                        }
                    });
                    self.block(body, &mut held.clone());
                }
                (_, Op::If(_, then, otherwise)) => {
                    let mut other = held.clone();
                    self.block(then, held);
                    self.block(otherwise, &mut other);
                    held.retain(|element, origin| other.get(element) == Some(origin));
                }
                (_, &mut Op::Set(array, index, value)) => {
                    held.remove(&(array, index));
                    held.extend(self.origins.get(&value).map(|&origin| ((array, index), origin)));
                }
                (Some(result), &mut Op::Get(array, index)) => {
                    self.origins.extend(held.get(&(array, index)).map(|&origin| (result, origin)));
                }
                _ => {}
            }
            block.push(inst);
        }
    }

    /// Adding zero can change the sign of a zero. No reader can tell if it is +0, or if an MMA instruction
    /// takes it first anyway. In `fast` a sum of no products may start from +0 too.
    fn before_loop(&mut self, block: &mut Block, count: Value, body: &Block, held: &mut Held) {
        let breaks = body.iter().any(|inst| matches!(inst.op, Op::Break(_)));
        let is_sum = self.runs(count) && !breaks || self.function.numerics == Numerics::Fast;
        for (element, step) in self.carried(body) {
            let is_needed = match held.get(&element) {
                Some(Origin::Step(_)) => false,
                Some(Origin::Constant(0)) => true,
                _ => is_sum && self.is_only_added_to(body, element),
            };
            if is_needed {
                self.add_nothing(block, element, step);
                held.insert(element, Origin::Step(step));
            }
        }
    }

    /// Whether a loop of this count is sure to run.
    fn runs(&self, count: Value) -> bool {
        matches!(self.origins.get(&count), Some(&Origin::Constant(bits)) if bits as i32 > 0)
    }

    /// Whether a loop's body gives what an element holds at its start to MMA instructions alone, as
    /// their accumulator, and leaves no copy of it.
    fn is_only_added_to(&self, body: &Block, element: Element) -> bool {
        let mut copies = FxHashSet::from_iter([element]);
        self.follow(body, &mut copies, &mut FxHashSet::default(), true) && copies.is_empty()
    }

    /// Follows those copies through a block, which perhaps `is_sure` to run.
    fn follow(
        &self,
        block: &Block,
        elements: &mut FxHashSet<Element>,
        values: &mut FxHashSet<Value>,
        is_sure: bool,
    ) -> bool {
        let mut is_added = true;
        for inst in block {
            match inst.op {
                Op::Get(array, index) => {
                    values.extend(inst.result.filter(|_| elements.contains(&(array, index))));
                }
                Op::Set(array, index, value) if values.contains(&value) => {
                    _ = elements.insert((array, index))
                }
                Op::Set(array, index, _) if is_sure => _ = elements.remove(&(array, index)),
                // An accumulator is of no other operand's type.
                Op::Mma(..) => {}
                ref op => op.for_each_operand(|it| is_added &= !values.contains(&it)),
            }
            let runs = matches!(inst.op, Op::Loop { count, .. } if self.runs(count));
            for inner in inst.op.blocks() {
                is_added &= self.follow(inner, elements, values, is_sure && runs);
            }
        }
        is_added
    }

    /// The elements that a loop's body reads before it sets them, and sets from an MMA instruction.
    fn carried(&self, body: &Block) -> Vec<(Element, u32)> {
        let (mut read, mut written, mut carried) =
            (FxHashSet::default(), FxHashSet::default(), Vec::new());
        lane::walk(body, &mut |inst| match inst.op {
            Op::Get(array, index) if !written.contains(&(array, index)) => {
                read.insert((array, index));
            }
            Op::Set(array, index, value) => {
                written.insert((array, index));
                if let Some(&step) = self.sums.get(&value)
                    && read.remove(&(array, index))
                {
                    carried.push(((array, index), step));
                }
            }
            _ => {}
        });
        carried
    }

    fn add_nothing(&mut self, block: &mut Block, (array, index): Element, step: u32) {
        let [a, b, c] = self.function.target.matrix_steps[step as usize].operand_types();
        let mut define = |op, ty: Type| {
            let result = Value(self.function.types.len() as u32);
            self.function.types.push(ty);
            block.push(Inst { result: Some(result), op });
            result
        };
        let operands = [(Op::Constant(0), a), (Op::Constant(0), b), (Op::Get(array, index), c)]
            .map(|(op, ty)| define(op, ty));
        let sum = define(Op::Mma(step, operands), c);
        block.push(Inst { result: None, op: Op::Set(array, index, sum) });
    }
}
