//! Conversions between integers and floating-point formats (PTX ISA, "cvt").

use super::decoder::Decoder;
use super::fail;
use super::instruction::Operation;
use super::real::{Encoding, Real, Rounding};
use super::registers::each_lane;
use super::types::Type;
use crate::Result;

pub fn decode(decoder: &mut Decoder<'_>) -> Result<Operation> {
    let (to, from) = (decoder.next_type()?, decoder.next_type()?);
    // Two single sources make a pair, the first going to the upper half.
    let joins = to.count() == 2 && from.real() == Some(Real::F32);
    if to.count() != from.count() && !joins {
        fail!("unknown conversion");
    }
    decoder.destinations(1, to.bits..=64)?;
    for _ in 0..=usize::from(joins) {
        decoder.sources(1, from.bits..=64)?;
    }
    let (result, source) = (to.integer(), from.integer());
    Ok(match (to.real(), from.real()) {
        (None, None) if decoder.has("sat") => {
            Operation::lanewise(move |a, _, _| result.clamp(source.exact(a)))
        }
        (None, None) => Operation::lanewise(move |a, _, _| result.extend(source.extend(a))),
        (None, Some(real)) => to_integer(to, real, decoder)?,
        (Some(real), None) => {
            let encoding = encoding(real, true, decoder)?;
            Operation::rows(move |[a, ..]| {
                encoding.codes(each_lane(|lane| rounded_to_odd(source.exact(a[lane]))))
            })
        }
        (Some(real), Some(source)) => between_reals(real, source, to.count(), joins, decoder)?,
    })
}

fn encoding(real: Real, must_round: bool, decoder: &mut Decoder<'_>) -> Result<Encoding> {
    let mut encoding = Encoding::new(real, decoder);
    let roundings: &[&str] = if real.bits() == 8 { &["rn"] } else { &["rn", "rz", "rm", "rp"] };
    let word =
        if must_round { Some(decoder.one_of(roundings)?) } else { decoder.choose(roundings) };
    encoding.rounding = match word {
        Some("rz") => Rounding::Zero,
        Some("rm") => Rounding::Down,
        Some("rp") => Rounding::Up,
        _ => Rounding::Nearest,
    };
    encoding.stays_finite = decoder.has("satfinite");
    if real.bits() == 8 && !encoding.stays_finite {
        fail!("expected the modifier `.satfinite`");
    }
    Ok(encoding)
}

fn integer_rounding(word: &str) -> Option<fn(f64) -> f64> {
    Some(match word {
        "rni" => f64::round_ties_even,
        "rzi" => f64::trunc,
        "rmi" => f64::floor,
        "rpi" => f64::ceil,
        _ => return None,
    })
}

fn to_integer(to: Type, from: Real, decoder: &mut Decoder<'_>) -> Result<Operation> {
    let Some(round) = decoder.find(integer_rounding) else {
        fail!("expected the modifier `.rni`, `.rzi`, `.rmi` or `.rpi`")
    };
    let flushes = decoder.has("ftz");
    // This conversion always saturates.
    decoder.has("sat");
    let (result, for_nan) = (to.integer(), if to.bits == 64 { 1 << 63 } else { 0 });
    Ok(Operation::rows(move |[a, ..]| {
        let numbers = from.read(a, 0, flushes);
        numbers.map(|x| if x.is_nan() { for_nan } else { result.clamp(round(x) as i128) })
    }))
}

fn between_reals(
    to: Real,
    from: Real,
    count: u32,
    joins: bool,
    decoder: &mut Decoder<'_>,
) -> Result<Operation> {
    let round = if to == from { decoder.find(integer_rounding) } else { None };
    let mut encoding = encoding(to, to.bits() < from.bits(), decoder)?;
    // Here `.ftz` applies to f32 alone.
    let flushes_source = encoding.flushes && from == Real::F32;
    encoding.flushes &= to == Real::F32;
    Ok(Operation::rows(move |rows| {
        to.pack(count, |field| {
            let (row, field) = if joins { (rows[1 - field as usize], 0) } else { (rows[0], field) };
            let numbers = from.read(row, field, flushes_source);
            encoding.codes(round.map_or(numbers, |round| numbers.map(round)))
        })
    }))
}

/// Folds the bits that f64 might lose into a sticky one, so that only the final rounding counts.
#[inline]
fn rounded_to_odd(value: i128) -> f64 {
    let mut size = value.unsigned_abs() as u64;
    if size >> 53 != 0 && size & 0x7ff != 0 {
        size = size & !0x7ff | 0x800;
    }
    if value < 0 { -(size as f64) } else { size as f64 }
}
