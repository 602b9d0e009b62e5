//! Probes that between them hold every operation of the lane IR, on every type that it takes.

use super::probe::{Probe, Rule, element};
use tilekiln_ir::lane::Scalar::{self, B8, B16, B32, Bool, F16, F32};
use tilekiln_ir::lane::Type::{self, Matrix, Vector};
use tilekiln_ir::lane::{
    Address, Atomic, Barrier, Binary, Compare, Conversion, MatrixPlace, Op, Ordering, Role, Space,
    Unary, Update, Value,
};
use tilekiln_ir::layout::{Input, Layout, ZERO};

const SCALARS: [Scalar; 5] = [B8, B16, B32, F16, F32];
const FLOATS: [Type; 3] = [Vector(F16, 1), Vector(F16, 2), Vector(F32, 1)];
const ARITHMETIC: [Type; 5] =
    [Vector(Bool, 1), Vector(B32, 1), Vector(F16, 1), Vector(F16, 2), Vector(F32, 1)];

/// Every vector type of at most this size.
fn vectors(most_bytes: u32) -> Vec<Type> {
    let all = SCALARS.into_iter().flat_map(|scalar| [1, 2, 4, 8, 16].map(|n| Vector(scalar, n)));
    all.filter(|ty| ty.bytes() <= most_bytes).collect()
}

fn constant(p: &mut Probe, ty: Type) -> Value {
    let bits = if ty.scalar() == Bool { p.below(2) as u32 } else { p.awkward_bits(ty.scalar()) };
    p.value(ty, Op::Constant(bits))
}

pub fn unary(p: &mut Probe) {
    use Unary::*;
    for (function, ty) in [Neg, Abs, Floor, Round, Sqrt].into_iter().flat_map(with_each_type) {
        p.attempt(|p| {
            let a = p.input(ty);
            let result = p.value(ty, Op::Unary(function, a));
            p.output(format!("{function:?} {ty}"), result, Rule::Floats);
        });
    }
    let address = p.input_slot(F32, |p| (0.1 + p.below(3000) as f32 / 1000.0).to_bits());
    let a = p.value(F32, Op::Load(address, None));
    let roots = [ApproximateSqrt, ApproximateReciprocal, ApproximateRsqrt];
    let others = [ApproximateExp2, ApproximateLog2, ApproximateSin, ApproximateCos];
    for function in roots.into_iter().chain(others) {
        let result = p.value(F32, Op::Unary(function, a));
        p.output(format!("{function:?}"), result, Rule::Close);
    }
}

fn with_each_type<T: Copy>(function: T) -> [(T, Type); 5] {
    ARITHMETIC.map(|ty| (function, ty))
}

/// The least or greatest of two zeros may have either sign.
fn rule_for(function: Binary) -> Rule {
    if matches!(function, Binary::Min | Binary::Max) { Rule::Numbers } else { Rule::Floats }
}

pub fn binary(p: &mut Probe) {
    use Binary::*;
    let sums = [Add, Sub, Mul, Div, DivSigned, Min, Max, MinSigned, MaxSigned];
    let functions = sums.into_iter().chain([And, Or, Xor, Shl, Shr, ShrSigned]);
    for (function, ty) in functions.flat_map(with_each_type) {
        for is_constant in [false, true] {
            p.attempt(|p| {
                let (a, mut b) =
                    (p.input(ty), if is_constant { constant(p, ty) } else { p.input(ty) });
                if ty == B32.into() && matches!(function, Div | DivSigned) {
                    b = p.with_number(And, b, !1);
                    b = p.with_number(Or, b, 2);
                } else if ty == B32.into() && matches!(function, Shl | Shr | ShrSigned) {
                    b = p.with_number(And, b, 31);
                }
                let result = p.value(ty, Op::Binary(function, a, b));
                p.output(format!("{function:?} {ty}"), result, rule_for(function));
            });
        }
    }
}

/// Identities such as `0 / x = 0` and `x - x = 0` tempt compilers, and fail for some floats.
pub fn false_identities(p: &mut Probe) {
    use Binary::*;
    const SPECIAL: [f64; 6] = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NAN];
    for ty in FLOATS {
        let encode = |number| element(ty.scalar()).encode(number);
        let [x, y] = [(); 2].map(|()| {
            let address = p.input_slot(ty.scalar(), |p| encode(p.choose(&SPECIAL)));
            p.value(ty, Op::Load(address, None))
        });
        let constants = SPECIAL.map(|n| (n.to_string(), p.value(ty, Op::Constant(encode(n)))));
        for (name, c) in constants.into_iter().chain([("x".into(), x)]) {
            for function in [Add, Sub, Mul, Div, Min, Max] {
                for (a, b, label) in [(c, x, format!("{name}, x")), (x, c, format!("x, {name}"))] {
                    p.attempt(|p| {
                        let result = p.value(ty, Op::Binary(function, a, b));
                        p.output(format!("{function:?}({label}) {ty}"), result, rule_for(function));
                    });
                }
            }
            for function in [Unary::Sqrt, Unary::ApproximateReciprocal, Unary::ApproximateRsqrt] {
                p.attempt(|p| {
                    let result = p.value(ty, Op::Unary(function, c));
                    p.output(format!("{function:?}({name}) {ty}"), result, Rule::Close);
                });
            }
            let fused = [Op::Fma(c, x, y), Op::Fma(x, c, y), Op::Fma(x, y, c)];
            for (at, op) in fused.into_iter().enumerate() {
                let result = p.value(ty, op);
                p.output(format!("Fma with {name} as operand {at}, {ty}"), result, Rule::Floats);
            }
        }
    }
}

pub fn constant_divisors(p: &mut Probe) {
    for divisor in [1, 2, 3, 6, 7, 64, 641, 1_000_003, i32::MAX, i32::MIN, -2, -7, -8, -641] {
        // An inexact multiplier first goes wrong next to a large multiple.
        let address = p.input_slot(B32, |p| {
            let (any, size) = (p.awkward_bits(B32), divisor.unsigned_abs());
            let multiple = any - any % size;
            let near = p.choose(&[multiple, multiple.wrapping_neg(), any]);
            near.wrapping_add_signed(p.choose(&[-1, 0, 1]))
        });
        let a = p.value(B32, Op::Load(address, None));
        for function in [Binary::Div, Binary::DivSigned] {
            let quotient = p.with_number(function, a, divisor as u32);
            p.output(format!("{function:?} by {divisor}"), quotient, Rule::Bits);
        }
    }
}

pub fn comparisons_and_fma(p: &mut Probe) {
    use Compare::*;
    let comparisons = [Equal, NotEqual, Less, LessEqual, LessSigned, LessEqualSigned];
    for (comparison, ty) in comparisons.into_iter().flat_map(with_each_type) {
        p.attempt(|p| {
            let (a, b) = (p.input(ty), p.input(ty));
            let result = p.value(Bool, Op::Compare(comparison, a, b));
            p.output(format!("{comparison:?} {ty}"), result, Rule::Bits);
        });
    }
    for ty in FLOATS {
        let [mut a, mut b, c] = [(); 3].map(|()| p.input(ty));
        if ty == F32.into() && !p.function.target.fused_f32_fma {
            // A device may fuse or not, which only an exact product hides.
            [a, b] = [(); 2].map(|()| {
                let address = p.input_slot(F32, |p| p.awkward_bits(F32) & !0xfff);
                p.value(ty, Op::Load(address, None))
            });
        }
        let result = p.value(ty, Op::Fma(a, b, c));
        p.output(format!("Fma {ty}"), result, Rule::Floats);
    }
}

pub fn conversions(p: &mut Probe) {
    use Conversion::*;
    let mut cases = vec![(FromUnsigned, B32, F32), (FromSigned, B32, F32), (FromE4m3, B8, F16)];
    cases.extend([(ToUnsigned, F32, B32), (ToSigned, F32, B32), (Float, F16, F32)]);
    cases.extend([(Float, F32, F16), (ToE4m3, F16, B8), (ToE4m3, F32, B8)]);
    for (conversion, from, to) in cases {
        for length in [1, 2, 4] {
            p.attempt(|p| {
                let a = p.input(Vector(from, length));
                let mut result = p.value(Vector(to, length), Op::Convert(conversion, a));
                let label = format!("{conversion:?} {}", Vector(from, length));
                p.output(&label, result, Rule::Floats);
                if conversion == Float {
                    result = p.value(Vector(from, length), Op::Convert(Float, result));
                    p.output(label + " and back", result, Rule::Floats);
                }
            });
        }
    }
}

/// One more value that only moves the bytes of those in `pool`.
fn moved(p: &mut Probe, pool: &[Value]) -> Value {
    let (a, ty) = (p.choose(pool), p.choose(&vectors(16)));
    let from = p.function.ty(a);
    let alike = |p: &Probe, test: &dyn Fn(Type) -> bool| -> Vec<Value> {
        pool.iter().copied().filter(|&value| test(p.function.ty(value))).collect()
    };
    match p.below(10) {
        0 => constant(p, ty),
        1 | 2 => {
            let mut types = vectors(16);
            types.retain(|ty| ty.bytes() == from.bytes());
            let ty = p.choose(&types);
            p.value(ty, Op::Bitcast(a))
        }
        3 | 4 if matches!(from, Vector(B8 | B16 | B32, 1)) => {
            let to = if from.scalar() == B32 { p.choose(&[B8, B16]) } else { B32 };
            p.value(to, Op::Convert(Conversion::Resize, a))
        }
        5 if from.bytes() <= 4 => {
            let (condition, b) = (p.input(Bool), p.choose(&alike(p, &|ty| ty == from)));
            p.value(from, Op::Select(condition, a, b))
        }
        _ => {
            let sources = alike(p, &|other| other.scalar() == ty.scalar());
            let part = |_| {
                let source = p.choose(&sources);
                (source, p.below(p.function.ty(source).components() as usize) as u8)
            };
            let parts = (0..ty.components()).map(part).collect();
            p.value(ty, Op::Compose(parts))
        }
    }
}

pub fn moves(p: &mut Probe) {
    let mut pool: Vec<_> = vectors(16).into_iter().map(|ty| p.input(ty)).collect();
    for _ in 0..120 {
        let value = moved(p, &pool);
        let line = p.function.line(p.function.body.last().unwrap()).to_string();
        p.output(line, value, Rule::Bits);
        pool.push(value);
    }
}

/// Guarded accesses of every size, through shared memory and another lane.
pub fn memory(p: &mut Probe) {
    let lanes = p.function.abi.workgroup_lanes;
    p.function.abi.shared_bytes = 16 * lanes + 32;
    let other = p.with_number(Binary::Xor, p.lane, lanes - 1);
    let [mine, theirs] = [p.lane, other].map(|lane| p.with_number(Binary::Mul, lane, 16));
    let shared = |offset_bytes, constant_bytes| Address {
        space: Space::Shared,
        offset_bytes,
        constant_bytes,
        far_bytes: None,
    };
    for ty in vectors(16) {
        let (guard, address) = (p.input(Bool), p.input_slot(B8, |p| p.awkward_bits(B8)));
        let [value, again] = [(); 2].map(|()| p.value(ty, Op::Load(address, Some(guard))));
        // Neither part of this address is aligned.
        let odd = p.with_number(Binary::Add, mine, 1);
        p.effect(Op::Store(shared(odd, 31), value, None));
        p.effect(Op::Barrier(Barrier::WorkgroupGlobal));
        let (guard, bytes) = (p.input(Bool), Vector(B8, ty.bytes() as u8));
        let read = p.value(bytes, Op::Load(shared(theirs, 32), Some(guard)));
        p.effect(Op::Barrier(Barrier::Workgroup));
        let guard = p.input(Bool);
        for (label, value) in [("shared", read), ("global", again)] {
            let address = p.output_slot(format!("{label} {ty}"), B8, Rule::Bits);
            p.effect(Op::Store(address, value, Some(guard)));
        }
    }
    use Binary::{Add, And, Max, MaxSigned, Min, MinSigned, Or, Xor};
    let updates = [Add, Min, Max, MinSigned, MaxSigned, And, Or, Xor].map(Update::By);
    let words = updates
        .into_iter()
        .chain([Update::Exchange, Update::ExchangeIf(p.input(B32))])
        .map(|it| (it, B32));
    let orderings =
        [Ordering::AcquireRelease, Ordering::Relaxed, Ordering::Acquire, Ordering::Release];
    for ((update, scalar), ordering) in
        words.chain([(Update::By(Add), F32)]).zip(orderings.into_iter().cycle())
    {
        let atomic = Atomic { update, ordering };
        let (value, guard) = (p.input(scalar), p.input(Bool));
        let address = p.output_slot(format!("{atomic:?} {scalar}"), scalar, Rule::Floats);
        let old = p.value(scalar, Op::Atomic(atomic, address, value, Some(guard)));
        p.effect(Op::Atomic(atomic, address, value, None));
        p.output(format!("{atomic:?} {scalar}: the old value"), old, Rule::Bits);
    }
    if p.function.target.shared_row_loads {
        let rows = p.input(Vector(B32, 4));
        p.effect(Op::Store(shared(mine, 0), rows, None));
        p.effect(Op::Barrier(Barrier::Workgroup));
        for (count, transposed) in [1, 2, 4].into_iter().flat_map(|n| [(n, false), (n, true)]) {
            let op = Op::LoadRows { address: shared(theirs, 0), transposed };
            let rows = p.value(Vector(B32, count), op);
            p.output(format!("{count} row loads, transposed: {transposed}"), rows, Rule::Bits);
        }
    }
}

/// Loads that no lane makes, from wild addresses that are alike in all lanes.
pub fn unreached_loads(p: &mut Probe) {
    p.function.abi.shared_bytes = 16;
    let (first, workgroup) = (p.input_slot(B32, |_| 1), p.value(B32, Op::Workgroup(0)));
    let wild = p.with_number(Binary::Mul, workgroup, 0x7000_0000);
    let zero = p.number(0);
    let never = p.value(Bool, Op::Compare(Compare::LessSigned, workgroup, zero));
    for space in [first.space, Space::Shared] {
        let address = Address { space, offset_bytes: wild, constant_bytes: 0, far_bytes: None };
        let value = p.value(B32, Op::Load(address, Some(never)));
        p.output(format!("a false guard in {space:?}"), value, Rule::Bits);
    }
    let (counter, count) = (p.parameter(B32), p.with_number(Binary::Xor, workgroup, 1));
    let (body, ()) = p.block(|p| {
        let offset_bytes = p.scaled_sum(counter, 0x7000_0000, wild);
        let value = p.value(B32, Op::Load(Address { offset_bytes, ..first }, None));
        p.output("a loop that runs at most once", value, Rule::Bits);
    });
    p.effect(Op::Loop { counter, count, body });
}

/// Loops and branches that swap the elements of arrays, so that a stale copy shows.
pub fn control(p: &mut Probe) {
    let (subgroup, indices) = (p.value(B32, Op::Subgroup), [p.number(0), p.number(1)]);
    let workgroup = p.value(B32, Op::Workgroup(0));
    let counts = [p.scaled_sum(workgroup, 4, indices[0]), p.number(3), p.number(u32::MAX)];
    let counts = counts.map(|count| p.with_number(Binary::Sub, count, 1)).into_iter().chain(counts);
    let first = p.value(Bool, Op::Compare(Compare::Equal, subgroup, indices[0]));
    for (ty, count) in vectors(64).into_iter().zip(counts.cycle()) {
        let (array, piece) = (p.array(ty, 2), Vector(ty.scalar(), ty.components().min(4) as u8));
        for index in indices {
            let sources = [p.input(piece), p.input(piece)];
            let part = |_| (p.choose(&sources), p.below(piece.components() as usize) as u8);
            let parts = (0..ty.components()).map(part).collect();
            let value = p.value(ty, Op::Compose(parts));
            p.effect(Op::Set(array, index, value));
        }
        let counter = p.parameter(B32);
        let (body, ()) = p.block(|p| {
            let mut at = indices;
            if p.function.target.rolled {
                at[0] = p.with_number(Binary::And, counter, 1);
                at[1] = p.with_number(Binary::Xor, at[0], 1);
            }
            let [a, b] = at.map(|index| p.value(ty, Op::Get(array, index)));
            let (then, ()) = p.block(|p| p.effect(Op::Set(array, at[0], b)));
            let (otherwise, ()) = p.block(|p| {
                [(at[1], a), (at[0], b)]
                    .into_iter()
                    .for_each(|(i, v)| p.effect(Op::Set(array, i, v)));
            });
            p.effect(Op::If(first, then, otherwise));
        });
        p.effect(Op::Loop { counter, count, body });
        let value = p.value(ty, Op::Get(array, indices[1]));
        let last = (0..piece.components()).map(|i| (value, (ty.components() - 1 - i) as u8));
        let last = p.value(piece, Op::Compose(last.collect()));
        let (then, ()) = p.block(|p| p.output(format!("a branch on {ty}"), last, Rule::Bits));
        p.effect(Op::If(first, then, vec![]));
        p.output(format!("an array of {ty}"), last, Rule::Bits);
    }
    if p.function.abi.subgroup_lanes.is_some() {
        let shuffled = p.value(B32, Op::ShuffleXor(p.lane, 5));
        p.output("a shuffle", shuffled, Rule::Bits);
    }
}

/// A slot of whole numbers so small that no order of additions rounds.
fn small_numbers(p: &mut Probe, scalar: Scalar) -> Address {
    p.input_slot(scalar, |p| element(scalar).encode(p.below(7) as f64 - 3.0))
}

/// A lane's fragment, in loads of at most 16 bytes. Lanes that must hold the same read the same.
fn load_fragment(p: &mut Probe, scalar: Scalar, layout: &Layout) -> Value {
    let repeats = (0..).zip(layout.bases(Input::Lane)).filter(|(_, basis)| **basis == ZERO);
    let mask = !repeats.map(|(place, _)| 16 << place).sum::<u32>();
    let offset_bytes = p.with_number(Binary::And, p.offset_bytes, mask);
    let length = layout.components().min(16 / scalar.bytes()) as u8;
    let mut parts = Vec::new();
    while parts.len() < layout.components() as usize {
        let address = Address { offset_bytes, ..small_numbers(p, scalar) };
        let piece = p.value(Vector(scalar, length), Op::Load(address, None));
        parts.extend((0..length).map(|component| (piece, component)));
    }
    p.value(Vector(scalar, parts.len() as u8), Op::Compose(parts))
}

/// Where a subgroup's matrix lies in the four slots from `first` on.
fn place(p: &mut Probe, first: Address, ty: Type, column_major: bool) -> MatrixPlace {
    let Matrix(_, scalar, shape) = ty else { unreachable!("{ty} is not a matrix") };
    let subgroup_bytes = 16 * p.function.target.subgroup_lanes;
    let start = p.with_number(Binary::And, first.offset_bytes, !(subgroup_bytes - 1));
    let offset_bytes = p.with_number(Binary::Mul, start, 4);
    let line_bytes = u32::from(shape[usize::from(!column_major)]) * scalar.bytes();
    let stride_bytes = line_bytes.next_multiple_of(16);
    MatrixPlace { address: Address { offset_bytes, ..first }, stride_bytes, column_major }
}

fn load_matrix(p: &mut Probe, ty: Type, column_major: bool) -> Value {
    let [first, ..] = [(); 4].map(|()| small_numbers(p, ty.scalar()));
    let place = place(p, first, ty, column_major);
    p.value(ty, Op::LoadMatrix(place))
}

fn output_matrix(p: &mut Probe, label: &str, matrix: Value, column_major: bool) {
    let ty = p.function.ty(matrix);
    let [first, ..] = [(); 4].map(|()| p.output_slot(label, ty.scalar(), Rule::Numbers));
    let place = place(p, first, ty, column_major);
    p.effect(Op::StoreMatrix(place, matrix));
}

/// Multiplies each element by 1.1 in its own type, or not, and then converts it, or not.
fn map(p: &mut Probe, matrix: Value, scales: bool, to: Scalar) -> Value {
    let Matrix(role, from, shape) = p.function.ty(matrix) else { unreachable!("not a matrix") };
    let from = Scalar::of(from);
    let parameter = p.parameter(from);
    let (body, mapped) = p.block(|p| {
        let mut mapped = parameter;
        if scales {
            let factor = p.value(from, Op::Constant(element(from).encode(1.1)));
            mapped = p.value(from, Op::Binary(Binary::Mul, mapped, factor));
        }
        if to == from { mapped } else { p.value(to, Op::Convert(Conversion::Float, mapped)) }
    });
    let (matrices, parameters) = (vec![matrix], vec![parameter]);
    p.value(Matrix(role, to.sum(), shape), Op::MapMatrix { matrices, parameters, body, mapped })
}

pub fn matrix_steps(p: &mut Probe) {
    let steps = p.function.target.matrix_steps;
    for (number, step) in (0..).zip(steps) {
        let label = format!("{} products into {}", step.operand, step.accumulator);
        if let Some(layouts) = step.layouts {
            let scalars = [step.operand, step.operand, step.accumulator].map(Scalar::of);
            let layouts = [&layouts.a, &layouts.b, &layouts.c];
            let operands = [0, 1, 2].map(|i| load_fragment(p, scalars[i], layouts[i]));
            let sum = p.value(p.function.ty(operands[2]), Op::Mma(number, operands));
            for first in (0..layouts[2].components() as u8).step_by(4) {
                let parts = (first..first + 4).map(|component| (sum, component)).collect();
                let part = p.value(Vector(scalars[2], 4), Op::Compose(parts));
                p.output(&label, part, Rule::Numbers);
            }
            continue;
        }
        let ([m, n, k], sums) = (step.shape.map(|extent| extent as u8), step.accumulator);
        let ty = Matrix(Role::Accumulator, sums, [m, n]);
        let a = load_matrix(p, Matrix(Role::A, step.operand, [m, k]), false);
        let b = load_matrix(p, Matrix(Role::B, step.operand, [k, n]), true);
        let c = p.value(ty, Op::Constant(sums.encode(2.0)));
        let sum = p.value(ty, Op::Mma(number, [a, b, c]));
        output_matrix(p, &label, sum, false);
        for to in [F16, F32]
            .into_iter()
            .filter(|&to| sums.is_float() && steps.iter().any(|s| s.accumulator == to.sum()))
        {
            for scales in [true, false] {
                let mapped = map(p, sum, scales, to);
                output_matrix(p, &format!("{label}, mapped to {to}"), mapped, true);
            }
        }
    }
}
