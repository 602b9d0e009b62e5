//! Each operation of the lane IR gives the simulator's values.

use crate::PROCESSORS;
use crate::program::{LANES, Program};
use tilekiln_ir::lane::Scalar::{B8, B16, B32, Bool, F16, F32};
use tilekiln_ir::lane::Type::Vector;
use tilekiln_ir::lane::{Address, Array, Atomic, Barrier, Binary, Compare, Conversion};
use tilekiln_ir::lane::{Op, Space, Unary, Value};
use tilekiln_ir::{Element, Numerics};

fn on_each_processor(fill: impl Fn(&mut Program)) {
    for processor in PROCESSORS {
        let mut program = Program::new(processor, Numerics::Exact);
        fill(&mut program);
        program.check_equal();
    }
}

fn coin(p: &mut Program) -> Value {
    let [a, b] = [B32, B32].map(|ty| p.input(ty));
    p.define(Bool, Op::Compare(Compare::Less, a, b))
}

#[test]
fn float_arithmetic() {
    use Binary::*;
    on_each_processor(|p| {
        for ty in [Vector(F32, 1), Vector(F16, 1), Vector(F16, 2)] {
            let [a, b, c] = [ty; 3].map(|ty| p.input(ty));
            for binary in [Add, StrictAdd, Sub, Mul, Min, Max] {
                p.output(ty, Op::Binary(binary, a, b));
            }
            for unary in [Unary::Neg, Unary::Abs] { p.output(ty, Op::Unary(unary, a)); }
            p.output(ty, Op::Fma(a, b, c));
            let product = p.binary(Mul, b, c);
            p.output(ty, Op::Binary(Add, product, a));
        }
        let [a, b] = [F32; 2].map(|ty| p.input(ty));
        p.output(F32, Op::Binary(Div, a, b));
        for unary in [Unary::Floor, Unary::Round, Unary::Sqrt] { p.output(F32, Op::Unary(unary, a)); }
    });
}

#[test]
fn approximations_are_close() {
    use Unary::*;
    for processor in PROCESSORS {
        let mut p = Program::new(processor, Numerics::Fast);
        let number = p.define(F32, Op::Convert(Conversion::FromUnsigned, p.global));
        let scale = p.define(F32, Op::Constant(0.01f32.to_bits()));
        let x = p.binary(Binary::Mul, number, scale);
        for unary in [ApproximateSqrt, ApproximateReciprocal, ApproximateRsqrt, ApproximateExp2] {
            p.output(F32, Op::Unary(unary, x));
        }
        for f in [ApproximateLog2, ApproximateSin, ApproximateCos] { p.output(F32, Op::Unary(f, x)); }
        p.check(|_, expected, found| (expected - found).abs() < 1e-5 * expected.abs().max(1.0));
    }
}

#[test]
fn integer_arithmetic_and_comparisons() {
    use Binary::*;
    use Compare::*;
    on_each_processor(|p| {
        let [a, b] = [B32; 2].map(|ty| p.input(ty));
        let small = p.with_number(And, b, 30);
        let small = p.with_number(Add, small, 1);
        for binary in [Add, Sub, Mul, Min, Max, MinSigned, MaxSigned, And, Or, Xor] {
            p.output(B32, Op::Binary(binary, a, b));
        }
        for f in [Div, DivSigned, Shl, Shr, ShrSigned] { p.output(B32, Op::Binary(f, a, small)); }
        for ty in [B32, F16, F32] {
            let [x, y] = [ty; 2].map(|ty| p.input(ty));
            let signed = if ty == B32 { &[LessSigned, LessEqualSigned][..] } else { &[] };
            for &compare in [Equal, NotEqual, Less, LessEqual].iter().chain(signed) {
                let holds = p.define(Bool, Op::Compare(compare, x, y));
                p.output(B32, Op::Select(holds, a, b));
            }
        }
    });
}

#[test]
fn conversions() {
    use Conversion::*;
    on_each_processor(|p| {
        let floats = [1, 2].map(|n| [(Vector(F16, n), Vector(F32, n)), (Vector(F32, n), Vector(F16, n))]);
        let floats = floats.concat().into_iter().map(|(from, to)| (Float, from, to));
        let others = [
            (Resize, B8, B32), (Resize, B16, B32), (Resize, B32, B8), (Resize, B32, B16),
            (FromUnsigned, B32, F32), (FromSigned, B32, F32), (ToUnsigned, F32, B32), (ToSigned, F32, B32),
        ];
        for (how, from, to) in floats.chain(others.map(|(how, a, b)| (how, a.into(), b.into()))) {
            let a = p.input(from);
            p.output(to, Op::Convert(how, a));
        }
        let word = p.input(B32);
        let byte = p.define(B8, Op::Convert(Resize, word));
        p.output(B32, Op::Convert(Resize, byte));
    });
}

#[test]
fn e4m3_conversions_saturate_and_keep_nan() {
    let mut p = Program::new("gfx1201", Numerics::Exact);
    for scalar in [F16, F32] {
        let values = p.input(Vector(scalar, 4));
        p.output(Vector(B8, 4), Op::Convert(Conversion::ToE4m3, values));
    }
    let codes = p.input(Vector(B8, 4));
    for first in [0, 2] {
        let pair = p.define(Vector(B8, 2), Op::Compose(vec![(codes, first), (codes, first + 1)]));
        p.output(Vector(F16, 2), Op::Convert(Conversion::FromE4m3, pair));
    }
    p.check(|scalar, a, b| scalar == B8 && [a, b].map(|code| code as u8 & 0x7f) == [0x7f; 2]);

    let mut p = Program::new("gfx1201", Numerics::Fast);
    let values = [466.0, f32::NEG_INFINITY, 1.0625001, f32::NAN].map(|value| {
        let slot = p.input_slot(F32, |_, _| value.to_bits());
        (p.define(F32, Op::Load(slot, None)), 0)
    });
    let values = p.define(Vector(F32, 4), Op::Compose(values.to_vec()));
    p.output(Vector(B8, 4), Op::Convert(Conversion::ToE4m3, values));
    let codes = p.emulated();
    assert_eq!([codes[0], codes[1], codes[2], codes[3] & 0x7f], [0x7e, 0xfe, 0x39, 0x7f]);
}

#[test]
fn vectors_of_any_components() {
    on_each_processor(|p| {
        let guard = coin(p);
        for scalar in [B8, B16, F16, B32] {
            let most = (16 / scalar.bytes()) as u8;
            let sources = [most, 1, 2, most].map(|length| (p.input(Vector(scalar, length)), length));
            for length in [1, 2, 4, 8, 16].into_iter().filter(|&length| length <= most) {
                for (sources, stride) in [(&sources[..1], 1), (&sources[..1], 3), (&sources[..], 5)] {
                    let parts = (0..length).map(|i| {
                        let (source, components) = sources[usize::from(i) % sources.len()];
                        (source, (length + i * stride) % components)
                    });
                    p.output(Vector(scalar, length), Op::Compose(parts.collect()));
                }
                p.output(Vector(scalar, length), Op::Constant(0x3c));
            }
        }
        let [a, b] = [Vector(B8, 2); 2].map(|ty| p.input(ty));
        let chosen = p.define(Vector(B8, 2), Op::Select(guard, a, b));
        let whole = p.define(B16, Op::Bitcast(chosen));
        p.output(Vector(B8, 2), Op::Bitcast(whole));
    });
}

#[test]
fn shuffles_with_every_mask() {
    on_each_processor(|p| {
        let word = p.input(B32);
        (1..p.function.target.subgroup_lanes).for_each(|mask| p.output(B32, Op::ShuffleXor(word, mask)));
    });
}

#[test]
fn guarded_accesses_and_atomics() {
    on_each_processor(|p| {
        let [reads, writes] = [(); 2].map(|()| Some(coin(p)));
        for bytes in [1, 2, 4, 8, 16] {
            let value = p.guarded_input(Vector(B8, bytes), reads);
            p.guarded_output(value, writes);
        }
        for (atomic, ty) in [(Atomic::Add, B32), (Atomic::Add, F32), (Atomic::Exchange, B32)] {
            let (operand, slot) = (p.input(ty), p.output_slot(ty.into(), format!("{atomic:?}")));
            p.output(ty, Op::Atomic(atomic, slot, operand, writes));
        }
    });
}

#[test]
fn loops_branches_arrays_and_shared_memory() {
    on_each_processor(|p| {
        p.function.abi.shared_bytes = 16 + 4 * LANES;
        p.function.arrays.push(Array { ty: B32.into(), length: 2 });
        let (guard, first, index) = (coin(p), p.input(B32), p.number(1));
        let mirrored = p.with_number(Binary::Xor, p.local, LANES - 1);
        let [own, other] = [p.local, mirrored].map(|lane| {
            let offset_bytes = p.with_number(Binary::Mul, lane, 4);
            Address { space: Space::Shared, offset_bytes, constant_bytes: 16 }
        });
        p.effect(Op::Set(0, index, first));
        let (count, workgroup) = (p.define(B32, Op::Argument(2)), p.define(B32, Op::Workgroup(0)));
        let skipped = p.with_number(Binary::Mul, workgroup, 2);
        let (count, counter) = (p.binary(Binary::Sub, count, skipped), p.value(B32));
        let body = p.block(|p| {
            let old = p.define(B32, Op::Get(0, index));
            p.effect(Op::Store(own, old, None));
            p.effect(Op::Store(own, counter, Some(guard)));
            p.effect(Op::Barrier(Barrier::Workgroup));
            let theirs = p.define(B32, Op::Load(other, Some(guard)));
            p.effect(Op::Barrier(Barrier::WorkgroupGlobal));
            let subgroup = p.define(B32, Op::Subgroup);
            let is_its_turn = p.define(Bool, Op::Compare(Compare::Equal, counter, subgroup));
            let [then, otherwise] = [Binary::Add, Binary::Xor].map(|binary| {
                p.block(|p| {
                    let new = p.binary(binary, old, theirs);
                    p.effect(Op::Set(0, index, new));
                })
            });
            p.effect(Op::If(is_its_turn, then, otherwise));
        });
        p.effect(Op::Loop { counter, count, body });
        p.output(B32, Op::Get(0, index));
    });
}

/// Small whole numbers, which every order of addition sums alike.
pub fn matrix_steps_of(p: &mut Program) {
    for (number, step) in (0..).zip(p.function.target.matrix_steps) {
        let layouts = step.layouts.unwrap();
        let parts = [(&layouts.a, step.operand), (&layouts.b, step.operand), (&layouts.c, F32)];
        let operands = parts.map(|(layout, scalar)| {
            let element = match scalar {
                B8 => Element::E4M3,
                F16 => Element::F16,
                _ => Element::F32,
            };
            let lanes = p.function.target.subgroup_lanes;
            let components = (0..layout.components()).map(|component| {
                let index = std::cell::Cell::new(0);
                let slot = p.input_slot(scalar, |_, _| {
                    let lane = index.replace(index.get() + 1) * scalar.bytes() / 16 % lanes;
                    let [row, column] = layout.element(lane, component);
                    element.encode(f64::from((row * row + 3 * column + row * column) % 13) - 6.0)
                });
                (p.define(scalar, Op::Load(slot, None)), 0)
            });
            let components: Vec<_> = components.collect();
            p.define(Vector(scalar, components.len() as u8), Op::Compose(components))
        });
        let sum = p.define(p.function.ty(operands[2]), Op::Mma(number, operands));
        (0..layouts.c.components() as u8).for_each(|i| p.output(F32, Op::Compose(vec![(sum, i)])));
    }
}

#[test]
fn matrix_steps() {
    on_each_processor(matrix_steps_of);
}
