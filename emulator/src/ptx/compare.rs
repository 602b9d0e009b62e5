//! Comparison and selection (PTX ISA, "Comparison and Selection Instructions").

use super::decoder::Decoder;
use super::fail;
use super::instruction::Operation;
use super::registers::{LANES, Row, each_lane};
use super::types::{Type, low_bits};
use crate::Result;

// A comparison is the set of outcomes for which it is true.
const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

fn outcomes(word: &str) -> Option<u64> {
    Some(match word {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" | "lo" => LESS,
        "le" | "ls" => LESS | EQUAL,
        "gt" | "hi" => GREATER,
        "ge" | "hs" => GREATER | EQUAL,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        "equ" | "neu" | "ltu" | "leu" | "gtu" | "geu" => outcomes(&word[..2])? | UNORDERED,
        _ => return None,
    })
}

#[derive(Clone, Copy)]
struct Comparison {
    of: Type,
    outcomes: u64,
    flushes: bool,
    /// The results for a false and a true third source, as functions of the comparison's: two
    /// truth tables of two bits each.
    combination: u64,
}

impl Comparison {
    /// Takes the modifiers and the sources.
    fn decode(decoder: &mut Decoder<'_>) -> Result<Self> {
        let of = decoder.next_type()?;
        let Some(outcomes) = decoder.find(outcomes) else { fail!("unknown comparison") };
        decoder.source(of.bits)?;
        decoder.source(of.bits)?;
        let logic = decoder.choose(&["and", "or", "xor"]);
        let (mut if_false, mut if_true) = match logic {
            Some("and") => (0b00, 0b10),
            Some("or") => (0b10, 0b11),
            _ => (0b10, 0b01),
        };
        if logic.is_some() && decoder.predicate()? {
            (if_false, if_true) = (if_true, if_false);
        }
        Ok(Comparison {
            of,
            outcomes,
            flushes: decoder.has("ftz"),
            combination: if_true << 2 | if_false,
        })
    }

    fn holds(self, a: &Row, b: &Row, field: u32) -> Row {
        let Some(real) = self.of.real() else {
            let int = self.of.integer();
            return each_lane(|lane| {
                let (a, b) = (int.rank(a[lane]), int.rank(b[lane]));
                self.outcomes >> (u32::from(a >= b) + u32::from(a > b)) & 1
            });
        };
        let [a, b] = [a, b].map(|row| real.read(row, field, self.flushes));
        each_lane(|lane| {
            let outcome = a[lane].partial_cmp(&b[lane]).map_or(3, |order| order as i32 + 1);
            self.outcomes >> outcome & 1
        })
    }

    /// Bit 0 is the result. Bit 1 is that for the upper halves, or else for the complement.
    fn results(self, [a, b, c, _]: [&Row; 4]) -> Row {
        let first = self.holds(a, b, 0);
        let second: [u64; LANES] = if self.of.count() == 2 {
            self.holds(a, b, 1)
        } else {
            each_lane(|lane| first[lane] ^ 1)
        };
        each_lane(|lane| {
            let table = self.combination >> ((c[lane] & 1) << 1);
            table >> first[lane] & 1 | (table >> second[lane] & 1) << 1
        })
    }
}

pub fn set_predicate(decoder: &mut Decoder<'_>) -> Result<Operation> {
    decoder.paired_destination(1)?;
    let comparison = Comparison::decode(decoder)?;
    let function = Box::new(move |rows: [&Row; 4]| comparison.results(rows));
    Ok(Operation::Lanewise { function, field_bits: 1 })
}

pub fn set_value(decoder: &mut Decoder<'_>) -> Result<Operation> {
    let to = decoder.next_type()?;
    decoder.signature(to.bits, &[])?;
    let comparison = Comparison::decode(decoder)?;
    let field_bits = to.bits / comparison.of.count();
    let low = to.real().map_or(low_bits(field_bits), |real| real.nearest(&[1.0; LANES])[0]);
    let high = if comparison.of.count() == 2 { low << field_bits } else { 0 };
    let values = [0, low, high, low | high];
    Ok(Operation::rows(move |rows| comparison.results(rows).map(|bits| values[bits as usize])))
}

pub fn select(decoder: &mut Decoder<'_>) -> Result<Operation> {
    let bits = decoder.next_type()?.bits;
    decoder.signature(bits, &[bits, bits])?;
    let chooses_first = u64::from(!decoder.predicate()?);
    Ok(Operation::lanewise(move |a, b, c| if c & 1 == chooses_first { a } else { b }))
}
