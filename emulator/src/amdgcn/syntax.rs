//! Splits a line of LLVM's disassembly into a mnemonic, operands and modifiers.
//!
//! A decoder takes the modifiers that it understands, so any that remain are unknown.

use super::fail;
use super::wave::{
    EXEC, FIRST_ACCUMULATOR, M0, SCC, SCRATCH_BASE, SHARED_BASE, SINK, TTMP, Uniform, VCC,
};
use crate::{Error, Result};

pub struct Line<'a> {
    /// The mnemonic without its encoding's suffix.
    pub name: &'a str,
    /// `_e32`, `_sdwa` and so on, or nothing.
    pub encoding: &'a str,
    pub operands: Vec<&'a str>,
    pub modifiers: Vec<(&'a str, &'a str)>,
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Line<'a> {
        let (mnemonic, rest) = text.split_once(' ').unwrap_or((text, ""));
        let mut suffixes = ["_e64_dpp", "_e32", "_e64", "_dpp", "_sdwa"].into_iter();
        let name = suffixes.find_map(|suffix| mnemonic.strip_suffix(suffix)).unwrap_or(mnemonic);
        let (mut operands, mut modifiers) = (Vec::new(), Vec::new());
        let mut depth = 0;
        let separates = |letter| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            letter == ' ' && depth == 0
        };
        let mut is_operand = true;
        for word in rest.split(separates).filter(|word| !word.is_empty()) {
            if is_operand {
                is_operand = word.ends_with(',');
                operands.push(word.trim_end_matches(','));
            } else {
                modifiers.push(word.split_once(':').unwrap_or((word, "")));
            }
        }
        Line { name, encoding: &mnemonic[name.len()..], operands, modifiers }
    }

    pub fn text(&self, index: usize) -> Result<&'a str> {
        let text = self.operands.get(index).copied();
        text.ok_or_else(|| Error(format!("operand {} is missing", index + 1)))
    }

    pub fn operand(&self, index: usize) -> Result<Operand> {
        let text = self.text(index)?;
        Operand::parse(text).ok_or_else(|| Error(format!("unknown operand {text}")))
    }

    pub fn take(&mut self, name: &str) -> Option<&'a str> {
        let index = self.modifiers.iter().position(|modifier| modifier.0 == name)?;
        Some(self.modifiers.remove(index).1)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.take(name).is_some()
    }

    pub fn number(&mut self, name: &str) -> Result<Option<i64>> {
        self.take(name).map(number).transpose()
    }

    /// A modifier such as `op_sel:[0,1]`. The list is empty if the modifier is absent.
    pub fn list(&mut self, name: &str) -> Result<Vec<i64>> {
        let Some(text) = self.take(name) else { return Ok(Vec::new()) };
        text.trim_matches(['[', ']']).split(',').map(number).collect()
    }

    pub fn finish(&self) -> Result<()> {
        match self.modifiers.first() {
            Some((name, _)) => fail!("unknown modifier {name}"),
            None => Ok(()),
        }
    }
}

pub fn number(text: &str) -> Result<i64> {
    integer(text.trim()).ok_or_else(|| Error(format!("{text} is not an integer")))
}

fn integer(text: &str) -> Option<i64> {
    match (text.strip_prefix("0x"), text.strip_prefix("-0x")) {
        (Some(digits), _) => u64::from_str_radix(digits, 16).ok().map(|bits| bits as i64),
        (_, Some(digits)) => i64::from_str_radix(digits, 16).ok().map(|size| -size),
        _ => text.parse().ok(),
    }
}

/// What lies between `name(` and `)`.
pub fn call<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.strip_prefix(name)?.strip_prefix('(')?.strip_suffix(')')
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Place {
    Vector(usize),
    Scalar(usize),
    Integer(i64),
    /// An inline float constant, whose bits depend on the operand's type.
    Real(f64),
    /// `null` or `off`.
    #[default]
    Nothing,
}

#[derive(Clone, Copy, Default)]
pub struct Operand {
    pub place: Place,
    /// How many registers it spans.
    pub count: usize,
    /// Whether it names the upper 16 bits.
    pub high: bool,
    pub negate: bool,
    pub absolute: bool,
    pub sign_extend: bool,
}

impl Operand {
    pub fn at(place: Place) -> Operand {
        Operand { place, count: 1, ..Operand::default() }
    }

    fn parse(text: &str) -> Option<Operand> {
        if let Some(value) = integer(call(text, "lit").unwrap_or(text)) {
            return Some(Operand::at(Place::Integer(value)));
        }
        if let Ok(value) = text.parse() {
            return Some(Operand::at(Place::Real(value)));
        }
        if let Some(inner) = text.strip_prefix('-').or(call(text, "neg")) {
            return Some(Operand { negate: true, ..Operand::parse(inner)? });
        }
        if let Some(inner) = text.strip_prefix('|').and_then(|rest| rest.strip_suffix('|')) {
            return Some(Operand { absolute: true, ..Operand::parse(inner)? });
        }
        if let Some(inner) = call(text, "sext") {
            return Some(Operand { sign_extend: true, ..Operand::parse(inner)? });
        }
        if let Some((inner, half @ ("l" | "h"))) = text.split_once('.') {
            return Some(Operand { high: half == "h", ..Operand::parse(inner)? });
        }
        named(text).map(Operand::at).or_else(|| numbered(text))
    }

    /// The first row of a vector operand of `count` registers.
    pub fn rows(self, count: usize) -> Result<usize> {
        match self.place {
            Place::Vector(row) if self.count == count => Ok(row),
            _ => fail!("an operand is not {count} vector registers"),
        }
    }

    /// The scalar register that a result goes to.
    pub fn register(self) -> Result<usize> {
        match self.place {
            Place::Scalar(register) => Ok(register),
            Place::Nothing => Ok(SINK),
            _ => fail!("an operand is not a scalar register"),
        }
    }

    /// A scalar source of 32 bits, or of 64 if `wide`.
    pub fn uniform(self, wide: bool) -> Result<Uniform> {
        Ok(match self.place {
            Place::Scalar(register) => Uniform::Register(register),
            Place::Integer(value) => Uniform::Constant(value as u64),
            Place::Real(value) if wide => Uniform::Constant(value.to_bits()),
            Place::Real(value) => Uniform::Constant((value as f32).to_bits().into()),
            Place::Nothing => Uniform::Constant(0),
            Place::Vector(_) => fail!("an operand is not a scalar"),
        })
    }
}

fn named(text: &str) -> Option<Place> {
    Some(match text {
        "null" | "off" => Place::Nothing,
        "vcc" | "vcc_lo" => Place::Scalar(VCC),
        "vcc_hi" => Place::Scalar(VCC + 1),
        "exec" | "exec_lo" => Place::Scalar(EXEC),
        "exec_hi" => Place::Scalar(EXEC + 1),
        "m0" => Place::Scalar(M0),
        "scc" | "src_scc" => Place::Scalar(SCC),
        "flat_scratch" | "flat_scratch_lo" | "flat_scratch_hi" => Place::Scalar(SINK),
        "src_shared_base" => Place::Integer(SHARED_BASE as i64),
        "src_private_base" => Place::Integer(SCRATCH_BASE as i64),
        _ => return None,
    })
}

/// A register or a range of them, such as `v7` or `s[0:3]`.
fn numbered(text: &str) -> Option<Operand> {
    let (file, range) = text.split_at(text.find(|letter: char| !letter.is_ascii_lowercase())?);
    let (first, last) = range.trim_matches(['[', ']']).split_once(':').unwrap_or((range, range));
    let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
    let place = match file {
        "v" if last < 256 => Place::Vector(first),
        "a" if last < 256 => Place::Vector(FIRST_ACCUMULATOR + first),
        "s" if last < VCC + 2 => Place::Scalar(first),
        "ttmp" if last < 16 => Place::Scalar(TTMP + first),
        _ => return None,
    };
    Some(Operand { count: last.checked_sub(first)? + 1, ..Operand::at(place) })
}
