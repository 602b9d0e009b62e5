//! The scalar unit's integer instructions. Its float instructions share the vector table.

use super::arithmetic::{leading_sign_bits, position};
use super::decode::{Context, Decoded, instruction, simple};
use super::fail;
use super::operation::relation;
use super::syntax::{Line, number};
use super::wave::{EXEC, M0, SCC, Uniform, VCC};
use crate::Class;

/// A type that an operand can have. `()` stands for an absent source.
trait Integer: Copy + 'static {
    const BITS: u32;
    fn from_bits(bits: u64) -> Self;
    fn bits(self) -> u64;
}

macro_rules! integers {
    ($($name:ty),*) => {$(
        impl Integer for $name {
            const BITS: u32 = <$name>::BITS;
            fn from_bits(bits: u64) -> Self { bits as Self }
            fn bits(self) -> u64 { self as u64 }
        }
    )*};
}
integers!(u32, i32, u64, i64);

impl Integer for () {
    const BITS: u32 = 0;
    fn from_bits(_: u64) {}
    fn bits(self) -> u64 {
        0
    }
}

/// From two sources and SCC to a result and SCC.
type Compute = dyn Fn(u64, u64, bool) -> (u64, bool) + Send + Sync;

struct Operation {
    /// The widths of the result and of the two sources.
    bits: [u32; 3],
    compute: Box<Compute>,
}

/// An operation that reads and writes SCC.
fn flagged<A: Integer, B: Integer, D: Integer>(f: fn(A, B, bool) -> (D, bool)) -> Operation {
    let compute = move |a, b, scc| {
        let (result, scc) = f(A::from_bits(a), B::from_bits(b), scc);
        (result.bits(), scc)
    };
    Operation { bits: [D::BITS, A::BITS, B::BITS], compute: Box::new(compute) }
}

/// An operation that leaves SCC alone.
fn plain<A: Integer, B: Integer, D: Integer>(f: fn(A, B) -> D) -> Operation {
    let compute = move |a, b, scc| (f(A::from_bits(a), B::from_bits(b)).bits(), scc);
    Operation { bits: [D::BITS, A::BITS, B::BITS], compute: Box::new(compute) }
}

/// An operation that sets SCC if its result is not zero.
fn tested<A: Integer, B: Integer, D: Integer>(f: fn(A, B) -> D) -> Operation {
    let compute = move |a, b, _| {
        let result = f(A::from_bits(a), B::from_bits(b)).bits();
        (result, result != 0)
    };
    Operation { bits: [D::BITS, A::BITS, B::BITS], compute: Box::new(compute) }
}

fn compare<T: Integer + PartialOrd>(name: &str) -> Option<Operation> {
    let relation = relation(name)?;
    let compute = move |a, b, _| (0, relation.holds(T::from_bits(a), T::from_bits(b)));
    Some(Operation { bits: [0, T::BITS, T::BITS], compute: Box::new(compute) })
}

fn bitwise(name: &str, width: &str) -> Option<Operation> {
    let bits = match width {
        "b32" => 32,
        "b64" => 64,
        _ => return None,
    };
    let f: fn(u64, u64) -> u64 = match name {
        "and" => |a, b| a & b,
        "or" => |a, b| a | b,
        "xor" => |a, b| a ^ b,
        "nand" => |a, b| !(a & b),
        "nor" => |a, b| !(a | b),
        "xnor" => |a, b| !(a ^ b),
        "andn1" | "and_not0" => |a, b| !a & b,
        "andn2" | "and_not1" => |a, b| a & !b,
        "orn1" | "or_not0" => |a, b| !a | b,
        "orn2" | "or_not1" => |a, b| a | !b,
        _ => return None,
    };
    let compute = move |a, b, _| {
        let result = f(a, b) & u64::MAX >> (64 - bits);
        (result, result != 0)
    };
    Some(Operation { bits: [bits; 3], compute: Box::new(compute) })
}

/// The bit field of `value` whose start is in `control[5:0]` and whose width is in `[22:16]`.
fn field(value: i128, control: u32, start_mask: u32, signed: bool) -> i128 {
    let spare = 128 - (control >> 16 & 0x7f);
    let top = (value >> (control & start_mask)).unbounded_shl(spare);
    if signed { top.unbounded_shr(spare) } else { (top as u128).unbounded_shr(spare) as i128 }
}

fn shift_add(a: u32, shift: u32, b: u32) -> (u32, bool) {
    let sum = (u64::from(a) << shift) + u64::from(b);
    (sum as u32, sum >> 32 != 0)
}

#[rustfmt::skip]
fn table(name: &str) -> Option<Operation> {
    Some(match name {
        "mov_b32" | "movk_i32" => plain(|a: u32, (): ()| a),
        "mov_b64" => plain(|a: u64, (): ()| a),
        "cselect_b32" | "cmov_b32" | "cmovk_i32" => flagged(|a: u32, b: u32, c| (if c { a } else { b }, c)),
        "cselect_b64" | "cmov_b64" => flagged(|a: u64, b: u64, c| (if c { a } else { b }, c)),
        "add_u32" | "add_co_u32" => flagged(|a: u32, b, _| a.overflowing_add(b)),
        "sub_u32" | "sub_co_u32" => flagged(|a: u32, b, _| a.overflowing_sub(b)),
        "add_i32" | "add_co_i32" | "addk_i32" | "addk_co_i32" => flagged(|a: i32, b, _| a.overflowing_add(b)),
        "sub_i32" | "sub_co_i32" => flagged(|a: i32, b, _| a.overflowing_sub(b)),
        "addc_u32" | "add_co_ci_u32" => flagged(u32::carrying_add),
        "subb_u32" | "sub_co_ci_u32" => flagged(u32::borrowing_sub),
        "add_nc_u64" => plain(u64::wrapping_add),
        "sub_nc_u64" => plain(u64::wrapping_sub),
        "mul_u64" => plain(u64::wrapping_mul),
        "mul_i32" | "mulk_i32" => plain(u32::wrapping_mul),
        "mul_hi_u32" => plain(|a: u32, b: u32| a.carrying_mul(b, 0).1),
        "mul_hi_i32" => plain(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "min_i32" => flagged(|a: i32, b, _| (a.min(b), a < b)),
        "min_u32" => flagged(|a: u32, b, _| (a.min(b), a < b)),
        "max_i32" => flagged(|a: i32, b, _| (a.max(b), a >= b)),
        "max_u32" => flagged(|a: u32, b, _| (a.max(b), a >= b)),
        "abs_i32" => tested(|a: i32, (): ()| a.wrapping_abs()),
        "absdiff_i32" => tested(|a: i32, b| a.wrapping_sub(b).wrapping_abs()),
        "not_b32" => tested(|a: u32, (): ()| !a),
        "not_b64" => tested(|a: u64, (): ()| !a),
        "lshl_b32" => tested(u32::wrapping_shl),
        "lshl_b64" => tested(u64::wrapping_shl),
        "lshr_b32" => tested(u32::wrapping_shr),
        "lshr_b64" => tested(u64::wrapping_shr),
        "ashr_i32" => tested(i32::wrapping_shr),
        "ashr_i64" => tested(i64::wrapping_shr),
        "lshl1_add_u32" => flagged(|a, b, _| shift_add(a, 1, b)),
        "lshl2_add_u32" => flagged(|a, b, _| shift_add(a, 2, b)),
        "lshl3_add_u32" => flagged(|a, b, _| shift_add(a, 3, b)),
        "lshl4_add_u32" => flagged(|a, b, _| shift_add(a, 4, b)),
        "bfe_u32" => tested(|a: u32, b| field(a.into(), b, 31, false) as u32),
        "bfe_i32" => tested(|a: i32, b| field(a.into(), b, 31, true) as i32),
        "bfe_u64" => tested(|a: u64, b| field(a.into(), b, 63, false) as u64),
        "bfe_i64" => tested(|a: i64, b| field(a.into(), b, 63, true) as i64),
        "bfm_b32" => plain(|a: u32, b: u32| (1u32.wrapping_shl(a) - 1).wrapping_shl(b)),
        "bfm_b64" => plain(|a: u32, b: u32| (1u64.wrapping_shl(a) - 1).wrapping_shl(b)),
        "brev_b32" => plain(|a: u32, (): ()| a.reverse_bits()),
        "brev_b64" => plain(|a: u64, (): ()| a.reverse_bits()),
        "bcnt1_i32_b32" => tested(|a: u32, (): ()| a.count_ones()),
        "bcnt1_i32_b64" => tested(|a: u64, (): ()| a.count_ones()),
        "bcnt0_i32_b32" => tested(|a: u32, (): ()| a.count_zeros()),
        "bcnt0_i32_b64" => tested(|a: u64, (): ()| a.count_zeros()),
        "ff1_i32_b32" | "ctz_i32_b32" => plain(|a: u32, (): ()| position(a.trailing_zeros(), 32)),
        "ff1_i32_b64" | "ctz_i32_b64" => plain(|a: u64, (): ()| position(a.trailing_zeros(), 64)),
        "flbit_i32_b32" | "clz_i32_u32" => plain(|a: u32, (): ()| position(a.leading_zeros(), 32)),
        "flbit_i32_b64" | "clz_i32_u64" => plain(|a: u64, (): ()| position(a.leading_zeros(), 64)),
        "flbit_i32" | "cls_i32" => plain(|a: i32, (): ()| leading_sign_bits(a)),
        "flbit_i32_i64" | "cls_i32_i64" => plain(|a: i64, (): ()| position((a ^ a >> 63).leading_zeros(), 64)),
        "sext_i32_i8" => plain(|a: i32, (): ()| i32::from(a as i8)),
        "sext_i32_i16" => plain(|a: i32, (): ()| i32::from(a as i16)),
        "bitset0_b32" => plain(|a: u32, old: u32| old & !1u32.wrapping_shl(a)),
        "bitset1_b32" => plain(|a: u32, old: u32| old | 1u32.wrapping_shl(a)),
        "bitset0_b64" => plain(|a: u32, old: u64| old & !1u64.wrapping_shl(a)),
        "bitset1_b64" => plain(|a: u32, old: u64| old | 1u64.wrapping_shl(a)),
        "bitcmp0_b32" => flagged(|a: u32, b, _| ((), a.wrapping_shr(b) & 1 == 0)),
        "bitcmp1_b32" => flagged(|a: u32, b, _| ((), a.wrapping_shr(b) & 1 == 1)),
        "bitcmp0_b64" => flagged(|a: u64, b, _| ((), a.wrapping_shr(b) & 1 == 0)),
        "bitcmp1_b64" => flagged(|a: u64, b, _| ((), a.wrapping_shr(b) & 1 == 1)),
        "pack_ll_b32_b16" => plain(|a: u32, b: u32| a & 0xffff | b << 16),
        "pack_lh_b32_b16" => plain(|a: u32, b: u32| a & 0xffff | b & !0xffff),
        "pack_hl_b32_b16" => plain(|a: u32, b: u32| a >> 16 | b << 16),
        "pack_hh_b32_b16" => plain(|a: u32, b: u32| a >> 16 | b & !0xffff),
        _ => return regular(name),
    })
}

/// Comparisons and bitwise operations, whose names are made of parts.
fn regular(name: &str) -> Option<Operation> {
    let (stem, width) = name.rsplit_once('_')?;
    match (stem.strip_prefix("cmp_").or(stem.strip_prefix("cmpk_")), width) {
        (Some(relation), "i32") => compare::<i32>(relation),
        (Some(relation), "u32") => compare::<u32>(relation),
        (Some(relation), "u64") => compare::<u64>(relation),
        _ => bitwise(stem.strip_suffix("_saveexec").unwrap_or(stem), width),
    }
}

pub fn decode(line: &mut Line<'_>, _: &Context<'_>) -> Decoded {
    let Some(name) = line.name.strip_prefix("s_") else { return Ok(None) };
    if name.starts_with("movrels_") || name.starts_with("movreld_") {
        return move_relative(line);
    }
    let Some(Operation { bits, compute }) = table(name) else { return Ok(None) };
    let wide = bits.map(|bits| bits == 64);
    let result = if bits[0] == 0 { None } else { Some(line.operand(0)?.register()?) };
    let first = usize::from(result.is_some());
    let source = |index: usize| {
        // The 16-bit constant of a SOPK instruction is printed without its sign.
        let is_short =
            ["movk", "cmovk", "addk", "mulk", "cmpk"].iter().any(|k| name.starts_with(k));
        if is_short && name.ends_with("i32") && first + index == 1 {
            return Ok(Uniform::Constant(number(line.text(1)?)? as i16 as u64));
        }
        line.operand(first + index)?.uniform(wide[index + 1])
    };
    let a = source(0)?;
    if let (Some(saved), true) = (result, name.contains("_saveexec")) {
        return simple(Class::Scalar, move |wave| {
            let old = wave.pair(EXEC);
            let (new, scc) = compute(wave.uniform(a), old, false);
            wave.set(saved, wide[0], old);
            wave.set(EXEC, wide[0], new);
            wave.scalars[SCC] = scc.into();
        });
    }
    // Where the second source is not written, it is the result's old value.
    let b = match result {
        Some(register) if line.operands.len() == 2 => Uniform::Register(register),
        _ => source(1)?,
    };
    simple(Class::Scalar, move |wave| {
        let (value, scc) = compute(wave.uniform(a), wave.uniform(b), wave.scalars[SCC] != 0);
        if let Some(register) = result {
            wave.set(register, wide[0], value);
        }
        wave.scalars[SCC] = scc.into();
    })
}

fn move_relative(line: &Line<'_>) -> Decoded {
    let (wide, moves_source) = (line.name.ends_with("b64"), line.name.contains("movrels"));
    let (result, source) = (line.operand(0)?.register()?, line.operand(1)?.uniform(wide)?);
    instruction(Class::Scalar, move |wave, _| {
        let step = wave.scalars[M0] as usize;
        let moved = |register: usize| match register + step {
            register if register < VCC => Ok(register),
            _ => fail!("index {step} leads outside the scalar registers"),
        };
        let (result, value) = match source {
            Uniform::Register(register) if moves_source => (result, wave.pair(moved(register)?)),
            _ => (moved(result)?, wave.uniform(source)),
        };
        wave.set(result, wide, value);
        Ok(())
    })
}
