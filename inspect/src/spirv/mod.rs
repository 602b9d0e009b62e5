//! SPIR-V modules: what they need, and their entry points.
//!
//! This walks the words itself, since a module must be described even if it has instructions that
//! are newer than any parser's grammar. It checks that the module is whole, not that it is valid.

mod declarations;
mod entry;

use crate::budget::Budget;
use crate::error::{Within, refuse};
use crate::{Error, Kernel, Result};
use declarations::Declarations;
use serde::Serialize;
use spirv::{AddressingModel, Capability, MAGIC_NUMBER, MemoryModel, Op};
use std::fmt::Debug;

const HEADER_WORDS: usize = 5;

#[derive(Debug, Default, Serialize)]
pub struct Module {
    /// As in `1.6`.
    pub spirv_version: String,
    /// The number that Khronos gave the tool that wrote it.
    pub generator: u32,
    /// Every id is less than this.
    pub bound: u32,
    pub instructions: usize,
    pub capabilities: Vec<String>,
    pub extensions: Vec<String>,
    pub addressing_model: String,
    pub memory_model: String,
    pub kernels: Vec<EntryPoint>,
}

#[derive(Debug, Serialize)]
pub struct EntryPoint {
    pub execution_model: String,
    pub workgroup_size: Option<[u32; 3]>,
    #[serde(flatten)]
    pub kernel: Kernel,
}

/// Words in either byte order.
#[derive(Clone, Copy)]
struct Words<'a> {
    words: &'a [[u8; 4]],
    decode: fn([u8; 4]) -> u32,
}

impl<'a> Words<'a> {
    fn get(self, index: usize) -> Result<u32> {
        let word = self.words.get(index).map(|&word| (self.decode)(word));
        word.ok_or_else(|| Error::new("has too few operands"))
    }

    fn from(self, index: usize) -> Words<'a> {
        Words { words: self.words.get(index..).unwrap_or_default(), ..self }
    }

    fn iter(self) -> impl Iterator<Item = u32> + 'a {
        self.words.iter().copied().map(self.decode)
    }

    /// The string that they start with, and the words after it.
    fn string(self, budget: &mut Budget) -> Result<(String, Words<'a>)> {
        let bytes = self.iter().flat_map(u32::to_le_bytes);
        let text: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        if text.len() == 4 * self.words.len() {
            refuse!("a name is cut short");
        }
        Ok((budget.name(&text)?, self.from(text.len() / 4 + 1)))
    }
}

pub fn is_one(file: &[u8]) -> bool {
    file.starts_with(&MAGIC_NUMBER.to_le_bytes()) || file.starts_with(&MAGIC_NUMBER.to_be_bytes())
}

pub fn read(file: &[u8], budget: &mut Budget) -> Result<Module> {
    let (words, ragged) = file.as_chunks();
    if words.len() < HEADER_WORDS || !ragged.is_empty() {
        refuse!("is cut short: a SPIR-V module cannot have {} bytes", file.len());
    }
    let is_little = words[0] == MAGIC_NUMBER.to_le_bytes();
    let all =
        Words { words, decode: if is_little { u32::from_le_bytes } else { u32::from_be_bytes } };
    let [_, major, minor, _] = all.get(1)?.to_be_bytes();
    let mut module = Module {
        spirv_version: format!("{major}.{minor}"),
        generator: all.get(2)? >> 16,
        bound: all.get(3)?,
        ..Module::default()
    };
    let (mut declared, mut at) = (Declarations::default(), HEADER_WORDS);
    while at < words.len() {
        let (first, offset) = (all.get(at)?, 4 * at);
        let place = format_args!("the instruction at offset {offset}");
        let (count, left) = (first as usize >> 16, words.len() - at);
        if count == 0 || count > left {
            refuse!("{place} is cut short or damaged: it claims {count} words, of {left}");
        }
        let operands = Words { words: &words[at + 1..at + count], ..all };
        if let Some(op) = Op::from_u32(first & 0xffff) {
            module.take(op, operands, budget).within(place)?;
            declared.take(op, operands, offset, budget).within(place)?;
        }
        module.instructions += 1;
        at += count;
    }
    if module.memory_model.is_empty() {
        refuse!("is cut short or damaged: it has no memory model");
    }
    declared.check_whole(module.capabilities.iter().any(|name| name == "Linkage"))?;
    for stated in &declared.entry_points {
        let entry = entry::describe(stated, &declared, (major, minor) >= (1, 4), budget)?;
        budget.push(&mut module.kernels, entry)?;
    }
    Ok(module)
}

impl Module {
    fn take(&mut self, op: Op, operands: Words, budget: &mut Budget) -> Result<()> {
        match op {
            Op::Capability => {
                let name = budget.name(spelled(Capability::from_u32, operands.get(0)?))?;
                budget.push(&mut self.capabilities, name)?;
            }
            Op::Extension => {
                let (name, _) = operands.string(budget)?;
                budget.push(&mut self.extensions, name)?;
            }
            Op::MemoryModel => {
                self.addressing_model = spelled(AddressingModel::from_u32, operands.get(0)?);
                self.memory_model = spelled(MemoryModel::from_u32, operands.get(1)?);
            }
            _ => {}
        }
        Ok(())
    }
}

/// An enumerant's name in the specification, or its number if that is new.
fn spelled<T: Debug>(enumerant: fn(u32) -> Option<T>, number: u32) -> String {
    enumerant(number).map_or_else(|| number.to_string(), |known| format!("{known:?}"))
}
