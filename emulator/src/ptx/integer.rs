//! Moves, integer arithmetic, logic and shifts (PTX ISA, "Integer Arithmetic Instructions" and
//! "Logic and Shift Instructions").

use super::decoder::{Decoder, Operand};
use super::fail;
use super::instruction::Operation;
use super::registers::{POISON, each_lane};
use super::types::{Kind, Type, low_bits};
use crate::Result;

pub fn move_bits(decoder: &mut Decoder<'_>) -> Result<Operation> {
    let bits = decoder.next_type()?.bits;
    let fields = |decoder: &Decoder<'_>| match decoder.peek() {
        Some(Operand::List(values)) if matches!(values.len(), 2 | 4) => values.len(),
        _ => 1,
    };
    let results = fields(decoder);
    let field_bits = bits / results as u32;
    decoder.destinations(results, field_bits..=field_bits)?;
    let parts = if results == 1 { fields(decoder) } else { 1 };
    let part_bits = bits / parts as u32;
    decoder.sources(parts, part_bits..=part_bits)?;
    if parts == 1 {
        return Ok(Operation::Lanewise { function: Box::new(|[a, ..]| *a), field_bits });
    }
    let mask = low_bits(part_bits);
    Ok(Operation::rows(move |rows| {
        let append = |packed: u64, part: u64| packed << part_bits | part & mask;
        each_lane(|lane| rows[..parts].iter().rev().map(|row| row[lane]).fold(0, append))
    }))
}

pub fn decode(name: &str, decoder: &mut Decoder<'_>) -> Result<Operation> {
    let of = decoder.next_type()?;
    let (bits, int) = (of.bits, of.integer());
    let operation = match name {
        "mul" | "mad" => return multiply(name == "mad", of, decoder),
        "add" | "sub" if decoder.has("sat") => {
            let sign = if name == "add" { 1 } else { -1 };
            Operation::lanewise(move |a, b, _| int.clamp(int.exact(a) + sign * int.exact(b)))
        }
        "add" => Operation::lanewise(|a, b, _| a.wrapping_add(b)),
        "sub" => Operation::lanewise(|a, b, _| a.wrapping_sub(b)),
        // The result of dividing by zero is unspecified.
        "div" => Operation::lanewise(move |a, b, _| {
            int.exact(a).checked_div(int.exact(b)).map_or(POISON, |quotient| quotient as u64)
        }),
        "rem" => Operation::lanewise(move |a, b, _| {
            int.exact(a).checked_rem(int.exact(b)).map_or(POISON, |rest| rest as u64)
        }),
        "min" => Operation::lanewise(move |a, b, _| int.min(a, b)),
        "max" => Operation::lanewise(move |a, b, _| int.max(a, b)),
        "and" | "or" | "xor" => return logic(name, bits, decoder),
        "abs" | "neg" | "not" | "cnot" | "brev" | "popc" | "clz" => {
            return unary(name, of, decoder);
        }
        "shl" | "shr" => return shift(name == "shl", of, decoder),
        "bfe" => return extract_field(of, decoder),
        "bfi" => return insert_field(bits, decoder),
        "prmt" | "lop3" | "shf" if bits == 32 => return ternary(name, decoder),
        _ => fail!("unknown instruction"),
    };
    decoder.signature(bits, &[bits, bits])?;
    Ok(operation)
}

/// The sources of the forms for predicates may be negated.
fn logic(name: &str, bits: u32, decoder: &mut Decoder<'_>) -> Result<Operation> {
    decoder.signature(bits, &[])?;
    let mut flip = || match bits {
        1 => decoder.predicate().map(u64::from),
        _ => decoder.source(bits).map(|()| 0),
    };
    let (flip_a, flip_b) = (flip()?, flip()?);
    Ok(match name {
        "and" => Operation::lanewise(move |a, b, _| (a ^ flip_a) & (b ^ flip_b)),
        "or" => Operation::lanewise(move |a, b, _| (a ^ flip_a) | (b ^ flip_b)),
        _ => Operation::lanewise(move |a, b, _| a ^ flip_a ^ b ^ flip_b),
    })
}

fn unary(name: &str, of: Type, decoder: &mut Decoder<'_>) -> Result<Operation> {
    let (int, spare) = (of.integer(), 64 - of.bits);
    decoder.signature(if matches!(name, "popc" | "clz") { 32 } else { of.bits }, &[of.bits])?;
    Ok(match name {
        "abs" => Operation::lanewise(move |a, _, _| (int.extend(a) as i64).unsigned_abs()),
        "neg" => Operation::lanewise(|a, _, _| a.wrapping_neg()),
        "not" => Operation::lanewise(|a, _, _| !a),
        "cnot" => Operation::lanewise(move |a, _, _| (a << spare == 0).into()),
        "brev" => Operation::lanewise(move |a, _, _| (a << spare).reverse_bits()),
        "popc" => Operation::lanewise(move |a, _, _| (a << spare).count_ones().into()),
        _ => Operation::lanewise(move |a, _, _| (a << spare).leading_zeros().min(of.bits).into()),
    })
}

fn multiply(adds: bool, of: Type, decoder: &mut Decoder<'_>) -> Result<Operation> {
    let (bits, int) = (of.bits, of.integer());
    let part = decoder.one_of(&["lo", "hi", "wide"])?;
    let result_bits = if part == "wide" { 2 * bits } else { bits };
    decoder.signature(result_bits, &[bits, bits, result_bits][..2 + usize::from(adds)])?;
    Ok(match part {
        "lo" => Operation::lanewise(|a, b, c| a.wrapping_mul(b).wrapping_add(c)),
        "hi" => Operation::lanewise(move |a, b, c| {
            ((int.exact(a).wrapping_mul(int.exact(b)) >> bits) as u64).wrapping_add(c)
        }),
        _ => Operation::lanewise(move |a, b, c| {
            int.extend(a).wrapping_mul(int.extend(b)).wrapping_add(c)
        }),
    })
}

/// Amounts beyond the width act as the width.
fn shift(left: bool, of: Type, decoder: &mut Decoder<'_>) -> Result<Operation> {
    let int = of.integer();
    decoder.signature(of.bits, &[of.bits, 32])?;
    Ok(if left {
        Operation::lanewise(|a, b, _| a.unbounded_shl(b as u32))
    } else if of.kind == Kind::Signed {
        Operation::lanewise(move |a, b, _| (int.extend(a) as i64).unbounded_shr(b as u32) as u64)
    } else {
        Operation::lanewise(move |a, b, _| int.extend(a).unbounded_shr(b as u32))
    })
}

fn extract_field(of: Type, decoder: &mut Decoder<'_>) -> Result<Operation> {
    let int = of.integer();
    decoder.signature(of.bits, &[of.bits, 32, 32])?;
    Ok(Operation::lanewise(move |a, start, length| {
        let (start, length) = (start as u32 & 0xff, (length as u32 & 0xff).min(64));
        let spare = 64 - length;
        if of.kind == Kind::Signed {
            let field = (int.extend(a) as i64).unbounded_shr(start);
            field.unbounded_shl(spare).unbounded_shr(spare) as u64
        } else {
            int.extend(a).unbounded_shr(start) & low_bits(length)
        }
    }))
}

fn insert_field(bits: u32, decoder: &mut Decoder<'_>) -> Result<Operation> {
    decoder.signature(bits, &[bits, bits, 32, 32])?;
    Ok(Operation::rows(|[field, base, start, length]| {
        each_lane(|lane| {
            let start = start[lane] as u32 & 0xff;
            let mask = low_bits(length[lane] as u32 & 0xff).unbounded_shl(start);
            base[lane] & !mask | field[lane].unbounded_shl(start) & mask
        })
    }))
}

fn ternary(name: &str, decoder: &mut Decoder<'_>) -> Result<Operation> {
    decoder.signature(32, &[32; 3])?;
    Ok(match name {
        "prmt" => Operation::lanewise(|a, b, c| permute(join(a, b), c)),
        "lop3" => {
            let table = decoder.constant()?;
            let entries: [u64; 8] = std::array::from_fn(|at| (table >> at & 1).wrapping_neg());
            Operation::lanewise(move |a, b, c| {
                let pick = |by: u64, clear: u64, set: u64| by & set | !by & clear;
                let by_c = |at: usize| pick(c, entries[at], entries[at + 1]);
                pick(a, pick(b, by_c(0), by_c(2)), pick(b, by_c(4), by_c(6)))
            })
        }
        _ => {
            let left = decoder.one_of(&["l", "r"])? == "l";
            let wraps = decoder.one_of(&["clamp", "wrap"])? == "wrap";
            Operation::lanewise(move |a, b, c| {
                let amount = if wraps { c as u32 & 31 } else { (c as u32).min(32) };
                join(a, b) >> if left { 32 - amount } else { amount }
            })
        }
    })
}

#[inline]
fn join(low: u64, high: u64) -> u64 {
    high << 32 | low & 0xffff_ffff
}

/// Each four bits of `selectors` pick a byte; the highest of the four spreads that byte's sign.
#[inline]
fn permute(bytes: u64, selectors: u64) -> u64 {
    let pick = |selector: u64| {
        let byte = (bytes >> (8 * (selector & 7))) as i8;
        u64::from(if selector & 8 == 0 { byte } else { byte >> 7 } as u8)
    };
    pick(selectors)
        | pick(selectors >> 4) << 8
        | pick(selectors >> 8) << 16
        | pick(selectors >> 12) << 24
}
