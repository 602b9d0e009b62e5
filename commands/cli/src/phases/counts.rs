//! Loop counts that are formulas of a launch's scalars, and so the same in every workgroup.

use tilekiln_ir::Element;
use tilekiln_ir::tile::{Binary, Kernel, Op, Value};

pub struct Counts(Vec<Option<i32>>);

impl Counts {
    pub fn new(kernel: &Kernel, scalar_bits: &[u32]) -> Counts {
        let mut known = vec![None; kernel.values.len()];
        kernel.body.walk(&mut |inst| {
            let [result] = inst.results[..] else { return };
            known[result.index()] = match inst.op {
                _ if kernel.ty(result).element != Element::I32 => None,
                Op::Constant(_, bits) => Some(bits as i32),
                Op::Argument(number) => Some(scalar_bits[number as usize] as i32),
                Op::Binary(operation, a, b) => apply(operation, known[a.index()], known[b.index()]),
                _ => None,
            };
        });
        Counts(known)
    }

    /// How many times a loop with this count runs.
    pub fn of(&self, count: Value) -> Option<u32> {
        self.0[count.index()].map(|count| count.max(0) as u32)
    }
}

fn apply(operation: Binary, a: Option<i32>, b: Option<i32>) -> Option<i32> {
    let (a, b) = (a?, b?);
    match operation {
        Binary::Add => a.checked_add(b),
        Binary::Sub => a.checked_sub(b),
        Binary::Mul => a.checked_mul(b),
        Binary::MulHigh => Some(((i64::from(a) * i64::from(b)) >> 32) as i32),
        Binary::Div => a.checked_div(b),
        Binary::Rem => a.checked_rem(b),
        Binary::Min | Binary::Minimum => Some(a.min(b)),
        Binary::Max | Binary::Maximum => Some(a.max(b)),
        Binary::And => Some(a & b),
        Binary::Or => Some(a | b),
        Binary::Xor => Some(a ^ b),
        Binary::Shl => Some(a.unbounded_shl(b as u32)),
        Binary::Shr => Some(a.unbounded_shr(b as u32)),
    }
}
