//! Splits a binary into declarations, decorations and functions. Operands stay plain words.

use std::collections::HashMap;
use std::fmt;

use rspirv::binary::{Assemble, Consumer, ParseAction};
use rspirv::dr::{self, Operand};
use rspirv::spirv::{Decoration, MAGIC_NUMBER, Op};

use super::{ensure, fail};
use crate::{Error, Result};

/// Names an instruction in errors.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub op: Op,
    /// The result id, or 0.
    pub id: u32,
    /// The position in the module, from 1.
    pub position: usize,
}

impl Place {
    /// Puts the instruction's name before an error's cause.
    pub fn blame(self, cause: impl fmt::Display) -> Error {
        let result = if self.id == 0 { String::new() } else { format!("%{} = ", self.id) };
        Error(format!("{result}Op{:?} (instruction {}): {cause}", self.op, self.position))
    }
}

#[derive(Clone)]
pub(super) struct Instruction {
    pub place: Place,
    /// The result type's id, or 0.
    pub ty: u32,
    /// The operands after the result.
    pub words: Vec<u32>,
    /// The string operand, if there is one.
    pub text: String,
}

impl Instruction {
    pub fn word(&self, index: usize) -> Result<u32> {
        self.words.get(index).copied().ok_or_else(|| Error(format!("operand {index} is missing")))
    }

    pub fn words_from(&self, index: usize) -> &[u32] {
        self.words.get(index..).unwrap_or_default()
    }
}

/// The value of a literal of one or two words.
pub(super) fn literal(words: &[u32]) -> u64 {
    words.iter().rev().fold(0, |value, &word| value << 32 | u64::from(word))
}

pub(super) struct Block {
    pub label: u32,
    pub body: Vec<Instruction>,
}

#[derive(Default)]
pub(super) struct Function {
    pub parameters: Vec<u32>,
    pub blocks: Vec<Block>,
}

#[derive(Default)]
pub(super) struct Module {
    /// Everything outside functions, but for decorations.
    pub globals: Vec<Instruction>,
    pub functions: HashMap<u32, Function>,
    /// The first argument, or 0, by target, member and decoration.
    decorations: HashMap<(u32, Option<u32>, u32), u32>,
}

impl Module {
    pub fn parse(bytes: &[u8]) -> Result<Module> {
        let (words, rest) = bytes.as_chunks();
        let mut words: Vec<u32> = words.iter().map(|&word| u32::from_le_bytes(word)).collect();
        ensure!(rest.is_empty() && words.first() == Some(&MAGIC_NUMBER), "not a SPIR-V module");
        prepare(&mut words)?;
        let mut list = List::default();
        rspirv::binary::parse_words(&words, &mut list)
            .map_err(|error| Error(format!("cannot parse the SPIR-V module: {error}")))?;
        let mut module = Module::default();
        let mut instructions = list.0.into_iter();
        while let Some(i) = instructions.next() {
            let argument = |index| i.word(index).unwrap_or(0);
            match i.place.op {
                Op::Decorate => {
                    module.decorations.insert((i.word(0)?, None, i.word(1)?), argument(2));
                }
                Op::MemberDecorate => {
                    let key = (i.word(0)?, Some(i.word(1)?), i.word(2)?);
                    module.decorations.insert(key, argument(3));
                }
                Op::Function => {
                    let function = function(&mut instructions).map_err(|e| i.place.blame(e))?;
                    module.functions.insert(i.place.id, function);
                }
                _ => module.globals.push(i),
            }
        }
        Ok(module)
    }

    pub fn decoration(&self, id: u32, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&(id, None, decoration as u32)).copied()
    }

    pub fn member_offset(&self, id: u32, member: u32) -> Option<u32> {
        self.decorations.get(&(id, Some(member), Decoration::Offset as u32)).copied()
    }
}

/// Checks the instructions' lengths, and declares 8-bit floats as 16 bits wide: rspirv 0.13 cannot
/// parse their constants otherwise, and the encoding operand still tells them apart.
fn prepare(words: &mut [u32]) -> Result<()> {
    let mut at = 5;
    while let Some(&first) = words.get(at) {
        let length = (first >> 16) as usize;
        ensure!(length > 0 && at + length <= words.len(), "the module is cut short at word {at}");
        if first & 0xffff == Op::TypeFloat as u32 && length == 4 {
            words[at + 2] = 16;
        }
        at += length;
    }
    Ok(())
}

fn function(instructions: &mut impl Iterator<Item = Instruction>) -> Result<Function> {
    let mut function = Function::default();
    for i in instructions {
        match (i.place.op, function.blocks.last_mut()) {
            (Op::FunctionEnd, Some(_)) => return Ok(function),
            (Op::FunctionParameter, None) => function.parameters.push(i.place.id),
            (Op::Label, _) => function.blocks.push(Block { label: i.place.id, body: Vec::new() }),
            (Op::Line | Op::NoLine, _) => {}
            (_, Some(block)) => block.body.push(i),
            (_, None) => return Err(i.place.blame("it is outside any block")),
        }
    }
    fail("the function has no end")
}

/// Collects instructions in order. rspirv's own loader refuses `OpExecutionModeId`.
#[derive(Default)]
struct List(Vec<Instruction>);

impl Consumer for List {
    fn initialize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn finalize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_header(&mut self, _: dr::ModuleHeader) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_instruction(&mut self, parsed: dr::Instruction) -> ParseAction {
        let (mut words, mut text) = (Vec::new(), String::new());
        for operand in parsed.operands {
            operand.assemble_into(&mut words);
            if let Operand::LiteralString(string) = operand {
                text = string;
            }
        }
        let id = parsed.result_id.unwrap_or(0);
        let place = Place { op: parsed.class.opcode, id, position: self.0.len() + 1 };
        self.0.push(Instruction { place, ty: parsed.result_type.unwrap_or(0), words, text });
        ParseAction::Continue
    }
}
