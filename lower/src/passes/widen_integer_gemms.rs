//! Multiplies bytes as f16, on a target with no MMA instruction for them. K is taken in parts whose
//! sums an f32 holds exactly, and those are added as integers.

use super::change_blocks;
use tilekiln_ir::Diagnostic;
use tilekiln_ir::Element::{self, F16, F32, I32};
use tilekiln_ir::placed::{Kernel, Notes};
use tilekiln_ir::tile::{Binary, Inst, Op, SCALAR, Shape, Type, Unary, Value, ValueInfo};

/// So many products of 255 by 255 stay under 2^24.
const EXACT_DEPTH: u32 = 256;

pub fn run(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let mut body = std::mem::take(&mut kernel.tile.body);
    change_blocks(&mut body, &mut |block| {
        for inst in std::mem::take(&mut block.insts) {
            let lacks = |of: Element| {
                of.is_integer() && kernel.target.matrix_steps.iter().all(|it| it.operand != of)
            };
            match inst.op {
                Op::Gemm { a, b, c, .. } if lacks(kernel.ty(a).element) => {
                    block.insts.extend(widened(kernel, &inst, [a, b, c]))
                }
                _ => block.insts.push(inst),
            }
        }
    });
    kernel.tile.body = body;
    Ok(())
}

fn widened(kernel: &mut Kernel, gemm: &Inst, [a, b, mut sum]: [Value; 3]) -> Vec<Inst> {
    let (Type { element: bytes, shape: [rows, depth] }, shape) = (kernel.ty(a), kernel.shape(sum));
    let mut insts = Vec::new();
    let mut push = |op, element, shape: Shape| {
        let value = kernel.add_value(ValueInfo::new(Type::new(element, shape)), Notes::default());
        insts.push(Inst { results: vec![value], op, location: gemm.location.clone() });
        value
    };
    for first in (0..depth).step_by(EXACT_DEPTH as usize) {
        let length = EXACT_DEPTH.min(depth - first);
        let parts = [(a, [0, first], [rows, length]), (b, [first, 0], [length, shape[1]])];
        let [a, b] = parts.map(|(tile, start, shape)| {
            let part = if length < depth {
                push(Op::Slice { tile, start, shape }, bytes, shape)
            } else {
                tile
            };
            push(Op::Convert(F16, part), F16, shape)
        });
        let zero = push(Op::Constant(F32, 0), F32, SCALAR);
        let c = push(Op::Broadcast(zero, shape), F32, shape);
        let product = push(Op::Gemm { a, b, c, step: None }, F32, shape);
        // A matrix unit may be a little off, and a conversion would round that toward zero.
        let product = push(Op::Unary(Unary::Round, product), F32, shape);
        let product = push(Op::Convert(I32, product), I32, shape);
        sum = push(Op::Binary(Binary::Add, sum, product), I32, shape);
    }
    insts.last_mut().into_iter().for_each(|last| last.results.clone_from(&gemm.results));
    insts
}
