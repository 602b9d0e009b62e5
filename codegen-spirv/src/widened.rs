//! Finds the halves that a driver could follow to a conversion to f32. Only their rounding is at risk on
//! a target that `folds_round_trips`.

use rustc_hash::FxHashSet;
use tilekiln_ir::lane::{self, Conversion, Function, Inst, Op, Scalar, Value};

/// The values that a widening depends on. An MMA instruction stops a driver, and so does memory, since a
/// barrier lies between every store and its loads.
pub fn values(function: &Function) -> FxHashSet<Value> {
    let (mut insts, mut values, mut arrays) =
        (Vec::new(), FxHashSet::default(), FxHashSet::default());
    if function.target.folds_round_trips {
        lane::walk(&function.body, &mut |inst| insts.push(inst));
    }
    // One backward pass finds everything but what a loop carries in an array.
    loop {
        let before = arrays.len();
        for Inst { result, op } in insts.iter().rev() {
            let is_reached = result.is_some_and(|it| values.contains(&it));
            let scalar = result.map(|it| function.ty(it).scalar());
            let passes_on = match *op {
                Op::Convert(Conversion::Float, _) => scalar == Some(Scalar::F32),
                Op::MapMatrix { .. } => true,
                Op::Get(array, _) => {
                    arrays.extend(is_reached.then_some(array));
                    false
                }
                Op::Set(array, ..) => arrays.contains(&array),
                Op::Mma(..) | Op::Load(..) | Op::LoadMatrix(_) => false,
                _ => is_reached,
            };
            if passes_on {
                op.for_each_operand(|operand| _ = values.insert(operand));
            }
        }
        if arrays.len() == before {
            return values;
        }
    }
}
