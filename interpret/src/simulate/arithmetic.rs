//! Arithmetic on the words of all lanes at once. The types are those that the verifier allows.
//!
//! Halves are computed in f32 and rounded again, which for one sum or product of halves gives
//! the correctly rounded result.

use super::{Outcome, fault};
use half::f16;
use std::sync::LazyLock;
use tilekiln_ir::Element;
use tilekiln_ir::lane::{Binary, Compare, Conversion, Scalar, Unary};

static HALVES: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..=u16::MAX).map(|bits| f16::from_bits(bits).to_f32()).collect());

/// The number that a float's bits stand for, or those of an E4M3 in a conversion or a bf16 in a sum.
#[inline(always)]
pub(super) fn decode(scalar: Scalar, bits: u32) -> f32 {
    match scalar {
        Scalar::F16 => HALVES[bits as usize],
        Scalar::B8 => Element::E4M3.decode(bits) as f32,
        Scalar::B16 => f32::from_bits(bits << 16),
        _ => f32::from_bits(bits),
    }
}

/// The bits of the nearest `F16`, bf16 or `F32`.
#[inline(always)]
pub(super) fn encode(scalar: Scalar, value: f32) -> u32 {
    match scalar {
        Scalar::F16 => f16::from_f32(value).to_bits().into(),
        Scalar::B16 => Element::BF16.encode(value.into()),
        _ => value.to_bits(),
    }
}

#[inline(always)]
fn map(out: &mut [u32], a: &[u32], f: impl Fn(u32) -> u32) {
    out.iter_mut().zip(a).for_each(|(out, &a)| *out = f(a));
}

#[inline(always)]
fn zip(out: &mut [u32], [a, b]: [&[u32]; 2], f: impl Fn(u32, u32) -> u32) {
    out.iter_mut().zip(a.iter().zip(b)).for_each(|(out, (&a, &b))| *out = f(a, b));
}

pub(super) fn unary(function: Unary, scalar: Scalar, a: &[u32], out: &mut [u32]) {
    let sign = 1 << (8 * scalar.bytes() - 1);
    let f: fn(f64) -> f64 = match function {
        Unary::Neg => return map(out, a, |a| a ^ sign),
        Unary::Abs => return map(out, a, |a| a & !sign),
        Unary::Floor => f64::floor,
        Unary::Round => f64::round_ties_even,
        Unary::Sqrt | Unary::ApproximateSqrt => f64::sqrt,
        Unary::ApproximateReciprocal => f64::recip,
        Unary::ApproximateRsqrt => |x| x.sqrt().recip(),
        Unary::ApproximateExp2 => f64::exp2,
        Unary::ApproximateLog2 => f64::log2,
        Unary::ApproximateSin => f64::sin,
        Unary::ApproximateCos => f64::cos,
    };
    map(out, a, |a| (f(f32::from_bits(a).into()) as f32).to_bits());
}

pub(super) fn binary(
    function: Binary,
    scalar: Scalar,
    of: [&[u32]; 2],
    out: &mut [u32],
) -> Outcome {
    macro_rules! float {
        ($f:expr) => {
            zip(out, of, |a, b| encode(scalar, $f(decode(scalar, a), decode(scalar, b))))
        };
    }
    let is_float = matches!(scalar, Scalar::F16 | Scalar::B16 | Scalar::F32);
    if !is_float {
        check_defined(function, of)?;
    }
    match function {
        Binary::Add if is_float => float!(|a, b| a + b),
        Binary::Sub if is_float => float!(|a, b| a - b),
        Binary::Mul if is_float => float!(|a, b| a * b),
        Binary::Div if is_float => float!(|a, b| a / b),
        Binary::Min if is_float => float!(|a: f32, b: f32| if b < a || a.is_nan() { b } else { a }),
        Binary::Max if is_float => float!(|a: f32, b: f32| if b > a || a.is_nan() { b } else { a }),
        Binary::Add => zip(out, of, u32::wrapping_add),
        Binary::Sub => zip(out, of, u32::wrapping_sub),
        Binary::Mul => zip(out, of, u32::wrapping_mul),
        Binary::MulHigh => zip(out, of, |a, b| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        Binary::Div => zip(out, of, |a, b| a / b),
        Binary::DivSigned => zip(out, of, |a, b| (a as i32 / b as i32) as u32),
        Binary::Min => zip(out, of, u32::min),
        Binary::Max => zip(out, of, u32::max),
        Binary::MinSigned => zip(out, of, |a, b| (a as i32).min(b as i32) as u32),
        Binary::MaxSigned => zip(out, of, |a, b| (a as i32).max(b as i32) as u32),
        Binary::And => zip(out, of, |a, b| a & b),
        Binary::Or => zip(out, of, |a, b| a | b),
        Binary::Xor => zip(out, of, |a, b| a ^ b),
        Binary::Shl => zip(out, of, |a, b| a << b),
        Binary::Shr => zip(out, of, |a, b| a >> b),
        Binary::ShrSigned => zip(out, of, |a, b| (a as i32 >> b) as u32),
    }
    Ok(())
}

fn check_defined(function: Binary, [a, b]: [&[u32]; 2]) -> Outcome {
    let divides = matches!(function, Binary::Div | Binary::DivSigned);
    if !divides && !matches!(function, Binary::Shl | Binary::Shr | Binary::ShrSigned) {
        return Ok(());
    }
    for (lane, (&a, &b)) in a.iter().zip(b).enumerate() {
        if divides && b == 0 {
            return fault(lane, "a division by zero");
        } else if function == Binary::DivSigned && (a as i32, b as i32) == (i32::MIN, -1) {
            return fault(lane, "a signed division overflows");
        } else if !divides && b >= 32 {
            return fault(lane, format!("a shift by {b}"));
        }
    }
    Ok(())
}

/// `a * b + c`. Unless `fused`, the product is rounded before the sum.
pub(super) fn fma(scalar: Scalar, fused: bool, of: [&[u32]; 3], out: &mut [u32]) {
    for (i, out) in out.iter_mut().enumerate() {
        let (a, b, c) =
            (decode(scalar, of[0][i]), decode(scalar, of[1][i]), decode(scalar, of[2][i]));
        *out = match scalar {
            Scalar::F16 if fused => Element::F16.encode(f64::from(a * b) + f64::from(c)),
            _ if fused => a.mul_add(b, c).to_bits(),
            _ => encode(scalar, decode(scalar, encode(scalar, a * b)) + c),
        };
    }
}

pub(super) fn compare(comparison: Compare, scalar: Scalar, of: [&[u32]; 2], out: &mut [u32]) {
    let number = |bits: u32| match (comparison, scalar) {
        (Compare::LessSigned | Compare::LessEqualSigned, _) => f64::from(bits as i32),
        (_, Scalar::B32) => f64::from(bits),
        _ => f64::from(decode(scalar, bits)),
    };
    zip(out, of, |a, b| {
        let (a, b) = (number(a), number(b));
        u32::from(match comparison {
            Compare::Equal => a == b,
            Compare::NotEqual => a != b,
            Compare::Less | Compare::LessSigned => a < b,
            Compare::LessEqual | Compare::LessEqualSigned => a <= b,
        })
    });
}

pub(super) fn convert(conversion: Conversion, [from, to]: [Scalar; 2], a: &[u32], out: &mut [u32]) {
    match conversion {
        Conversion::Float | Conversion::ToBf16 | Conversion::FromE4m3 => {
            map(out, a, |a| encode(to, decode(from, a)))
        }
        Conversion::Resize => map(out, a, |a| a & u32::MAX >> (32 - 8 * to.bytes())),
        Conversion::FromUnsigned => map(out, a, |a| (a as f32).to_bits()),
        Conversion::FromSigned => map(out, a, |a| (a as i32 as f32).to_bits()),
        Conversion::ToUnsigned => map(out, a, |a| f32::from_bits(a) as u32),
        Conversion::ToSigned => map(out, a, |a| f32::from_bits(a) as i32 as u32),
        Conversion::ToE4m3 => map(out, a, |a| Element::E4M3.encode(decode(from, a).into())),
        // Where these two are promised what is not so, they give NaN, so that it shows.
        Conversion::FiniteToE4m3 => map(out, a, |a| match decode(from, a) {
            value if value.is_infinite() => Element::E4M3.encode(f64::NAN),
            value => Element::E4M3.encode(value.into()),
        }),
        Conversion::InRangeToE4m3 => map(out, a, |a| match decode(from, a) {
            number if number.abs() <= 448.0 => Element::E4M3.encode(number.into()),
            _ => Element::E4M3.encode(f64::NAN),
        }),
        Conversion::RoughHalves => map(out, a, |a| {
            let nearest = encode(to, decode(from, a));
            nearest - u32::from(decode(to, nearest).abs() > decode(from, a).abs())
        }),
    }
}

pub(super) fn bitcast([from, to]: [Scalar; 2], lanes: usize, a: &[u32], out: &mut [u32]) {
    let [from_bits, to_bits] = [from, to].map(|scalar| 8 * scalar.bytes() as usize);
    let piece_bits = from_bits.min(to_bits);
    let mask = u32::MAX >> (32 - piece_bits);
    out.fill(0);
    for bit in (0..a.len() / lanes * from_bits).step_by(piece_bits) {
        let (source, right, left) = (&a[bit / from_bits * lanes..], bit % from_bits, bit % to_bits);
        for (out, a) in out[bit / to_bits * lanes..][..lanes].iter_mut().zip(source) {
            *out |= (a >> right & mask) << left;
        }
    }
}
