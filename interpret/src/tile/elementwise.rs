//! Element-wise operations on whole tiles of words (see [`super::number`]).
//!
//! Each works in place: `out` holds one operand and then the result, and the other operands have
//! its length. Operations are well typed and expanded. Each function is compiled for several
//! instruction sets, and picks one at run time; all of them give the same numbers.

use super::number::{fma_half, narrow_e4m3, narrow_half, round_e4m3, round_half};
use super::number::{round_bf16, widen_e4m3, widen_half};
use super::shortcuts::Table;
use multiversion::target::match_target;
use tilekiln_ir::Element::{self, BF16, Bool, E4M3, E5M2, F16, F32, I8, I32, U8, U16, U32};
use tilekiln_ir::tile::{Binary, Compare, Kernel, Nan, Op, Unary};

/// Whether `op` is one for [`apply`].
pub fn applies(op: &Op) -> bool {
    use Op::*;
    matches!(op, Unary(..) | Binary(..) | Fma(..) | Compare(..) | Select(..))
        || matches!(op, Convert(..) | Bitcast(..) | Requantise(..))
}

/// Applies `op` to `out` and to as many of `b` and `c` as it takes, and says whether it could.
pub fn apply(kernel: &Kernel, op: &Op, out: &mut [u32], b: &[u32], c: &[u32]) -> bool {
    let element = |value| kernel.ty(value).element;
    match *op {
        Op::Unary(function, a) => return unary(function, element(a), out),
        Op::Binary(function, a, _) => binary(function, element(a), out, b),
        Op::Fma(a, ..) => fma(element(a), out, b, c),
        Op::Compare(comparison, a, _) => compare(comparison, element(a), out, b),
        Op::Select(..) => select(out, b, c),
        Op::Convert(to, a) => convert(element(a), to, out),
        Op::Bitcast(to, a) => {
            narrow(element(a), out);
            widen(to, out);
        }
        Op::Requantise(Nan::Zero, a) if element(a) == F16 => requantise(out),
        _ => return false,
    }
    true
}

/// Replaces each f16 by its entry in `table`.
pub fn look_up(table: &Table, out: &mut [u32]) {
    narrow(F16, out);
    map(out, |bits| table[usize::from(bits as u16)]);
}

#[inline(always)]
fn map(out: &mut [u32], function: impl Fn(u32) -> u32) {
    for word in out {
        *word = function(*word);
    }
}

#[inline(always)]
fn map_float(out: &mut [u32], function: impl Fn(f32) -> f32) {
    map(out, |a| function(float(a)).to_bits());
}

#[inline(always)]
fn zip(out: &mut [u32], other: &[u32], function: impl Fn(u32, u32) -> u32) {
    for (word, &other) in out.iter_mut().zip(other) {
        *word = function(*word, other);
    }
}

#[inline(always)]
fn zip_float(out: &mut [u32], other: &[u32], function: impl Fn(f32, f32) -> f32) {
    zip(out, other, |a, b| function(float(a), float(b)).to_bits());
}

#[inline(always)]
fn zip3(out: &mut [u32], b: &[u32], c: &[u32], function: impl Fn(u32, u32, u32) -> u32) {
    for ((word, &b), &c) in out.iter_mut().zip(b).zip(c) {
        *word = function(*word, b, c);
    }
}

#[inline(always)]
fn float(word: u32) -> f32 {
    f32::from_bits(word)
}

vectorised! {
    /// Turns bits as memory holds them into words.
    pub fn widen(element: Element, out: &mut [u32]) {
        match element {
            F16 => map(out, widen_half),
            E4M3 => map(out, widen_e4m3),
            BF16 => map(out, |bits| bits << 16),
            E5M2 => map(out, |bits| widen_half(bits << 8)),
            I8 => map(out, |bits| bits as i8 as u32),
            Bool | U8 | U16 | U32 | I32 | F32 => {},
 other => unreachable!("{other:?} has no rule here")
        }
    }

    /// Turns words into bits as memory holds them.
    pub fn narrow(element: Element, out: &mut [u32]) {
        match element {
            F16 => map(out, narrow_half),
            E4M3 => map(out, narrow_e4m3),
            BF16 => map(out, |word| word >> 16),
            E5M2 => map(out, |word| narrow_half(word) >> 8),
            I8 => map(out, |word| word & 0xff),
            Bool | U8 | U16 | U32 | I32 | F32 => {},
 other => unreachable!("{other:?} has no rule here")
        }
    }

    /// Rounds f32 values to f16.
    pub fn round_halves(out: &mut [u32]) {
        let rest = match_target! {
            "x86_64+avx2+f16c" => {
                use std::arch::x86_64::*;
                let (vectors, rest) = out.as_chunks_mut::<8>();
                for vector in vectors {
                    let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(bytemuck::cast(*vector));
                    *vector = bytemuck::cast(_mm256_cvtph_ps(halves));
                }
                rest
            },
            _ => out,
        };
        map_float(rest, round_half);
    }

    /// Rounds f16 values to E4M3, and makes NaN zero.
    fn requantise(out: &mut [u32]) {
        map_float(out, |a| if a.is_nan() { 0.0 } else { round_e4m3(a) });
    }

    /// Rounds f32 values, or wraps 32-bit integers, to `element`.
    fn fit(element: Element, out: &mut [u32]) {
        let mask = match element {
            F16 => return round_halves(out),
            E4M3 => return map_float(out, round_e4m3),
            BF16 => return map(out, round_bf16),
            I8 => return widen(I8, out),
            // Expansion leaves no conversion to E5M2 but from E5M2.
            U32 | I32 | F32 | E5M2 => return,
            Bool => 1,
            U8 => 0xff,
            U16 => 0xffff,
 other => unreachable!("{other:?} has no rule here"),
        };
        map(out, |a| a & mask);
    }

    /// Applies `function`, and says whether it is primitive.
    fn unary(function: Unary, element: Element, out: &mut [u32]) -> bool {
        match function {
            Unary::Neg if element == I32 => map(out, u32::wrapping_neg),
            Unary::Abs if element == I32 => map(out, |a| (a as i32).unsigned_abs()),
            Unary::Neg => map_float(out, |a| -a),
            Unary::Abs => map_float(out, f32::abs),
            Unary::Not => {
                map(out, |a| !a);
                fit(element, out);
            }
            Unary::Floor => map_float(out, f32::floor),
            Unary::Round => map_float(out, f32::round_ties_even),
            Unary::Sqrt => map_float(out, f32::sqrt),
            Unary::Rsqrt | Unary::Exp2 | Unary::Log2 | Unary::Sin | Unary::Cos | Unary::Tanh => {
                return false;
            }
        }
        true
    }

    /// `out = function(out, b)`.
    pub fn binary(function: Binary, element: Element, out: &mut [u32], b: &[u32]) {
        let (real, signed) = (element.is_float(), element == I32);
        let divisor = |b: u32| b.max(1);
        match function {
            Binary::Add if real => zip_float(out, b, |a, b| a + b),
            Binary::Sub if real => zip_float(out, b, |a, b| a - b),
            Binary::Mul if real => zip_float(out, b, |a, b| a * b),
            Binary::Div if real => zip_float(out, b, |a, b| a / b),
            Binary::Min if real => {
                return zip_float(out, b, |a, b| if b < a || a.is_nan() { b } else { a });
            }
            Binary::Max if real => {
                return zip_float(out, b, |a, b| if b > a || a.is_nan() { b } else { a });
            }
            Binary::Minimum | Binary::Maximum => unreachable!("expansion leaves neither"),
            Binary::Div if signed => {
                zip(out, b, |a, b| (a as i32).wrapping_div(divisor(b) as i32) as u32);
            }
            Binary::Rem if signed => {
                zip(out, b, |a, b| (a as i32).wrapping_rem(divisor(b) as i32) as u32);
            }
            Binary::Min if signed => zip(out, b, |a, b| (a as i32).min(b as i32) as u32),
            Binary::Max if signed => zip(out, b, |a, b| (a as i32).max(b as i32) as u32),
            Binary::Shr if signed => zip(out, b, |a, b| (a as i32).unbounded_shr(b) as u32),
            Binary::Add => zip(out, b, u32::wrapping_add),
            Binary::Sub => zip(out, b, u32::wrapping_sub),
            Binary::Mul => zip(out, b, u32::wrapping_mul),
            Binary::MulHigh => zip(out, b, |a, b| ((u64::from(a) * u64::from(b)) >> 32) as u32),
            Binary::Div => zip(out, b, |a, b| a / divisor(b)),
            Binary::Rem => zip(out, b, |a, b| a % divisor(b)),
            Binary::Min => zip(out, b, u32::min),
            Binary::Max => zip(out, b, u32::max),
            Binary::And => zip(out, b, |a, b| a & b),
            Binary::Or => zip(out, b, |a, b| a | b),
            Binary::Xor => zip(out, b, |a, b| a ^ b),
            Binary::Shl => zip(out, b, u32::unbounded_shl),
            Binary::Shr => zip(out, b, u32::unbounded_shr),
        }
        // An f32 has more than twice an f16's bits, so rounding twice does no harm here.
        fit(element, out);
    }

    /// `out = out * b + c`.
    fn fma(element: Element, out: &mut [u32], b: &[u32], c: &[u32]) {
        if element == F16 {
            zip3(out, b, c, |a, b, c| fma_half(float(a), float(b), float(c)).to_bits());
        } else {
            zip3(out, b, c, |a, b, c| float(a).mul_add(float(b), float(c)).to_bits());
        }
    }

    /// `out = if out { a } else { b }`.
    fn select(out: &mut [u32], a: &[u32], b: &[u32]) {
        zip3(out, a, b, |condition, a, b| if condition != 0 { a } else { b });
    }

    /// `out = comparison(out, b)`.
    fn compare(comparison: Compare, element: Element, out: &mut [u32], b: &[u32]) {
        // Flipping the top bit puts signed integers in unsigned order.
        let (real, flip) = (element.is_float(), u32::from(element == I32) << 31);
        match comparison {
            Compare::Equal if real => zip(out, b, |a, b| (float(a) == float(b)).into()),
            Compare::NotEqual if real => zip(out, b, |a, b| (float(a) != float(b)).into()),
            Compare::Less if real => zip(out, b, |a, b| (float(a) < float(b)).into()),
            Compare::LessEqual if real => zip(out, b, |a, b| (float(a) <= float(b)).into()),
            Compare::Equal => zip(out, b, |a, b| (a == b).into()),
            Compare::NotEqual => zip(out, b, |a, b| (a != b).into()),
            Compare::Less => zip(out, b, |a, b| (a ^ flip < b ^ flip).into()),
            Compare::LessEqual => zip(out, b, |a, b| (a ^ flip <= b ^ flip).into()),
        }
    }

    /// Changes the element type.
    fn convert(from: Element, to: Element, out: &mut [u32]) {
        match (from.is_float(), to) {
            (true, Bool) => map(out, |a| (float(a) != 0.0).into()),
            (true, U8) => map(out, |a| (float(a) as u8).into()),
            (true, I8) => map(out, |a| float(a) as i8 as u32),
            (true, U16) => map(out, |a| (float(a) as u16).into()),
            (true, U32) => map(out, |a| float(a) as u32),
            (true, I32) => map(out, |a| float(a) as i32 as u32),
            (false, Bool) => map(out, |a| (a != 0).into()),
            // An integer that f32 must round is far past the narrower formats' range.
            (false, E4M3 | F16 | BF16 | F32) if from.is_signed() => map(out, |a| (a as i32 as f32).to_bits()),
            (false, E4M3 | F16 | BF16 | F32) => map(out, |a| (a as f32).to_bits()),
            (true, E4M3 | E5M2 | F16 | BF16 | F32) | (false, U8 | U16 | U32 | I8 | I32) => {},
 other => unreachable!("{other:?} has no rule here")
        }
        fit(to, out);
    }
}
