//! Modules as text, for people to read.

use crate::Result;
use rspirv::binary::Disassemble;
use rspirv::dr::{self, Operand};
use rspirv::spirv::{FPEncoding, Op};
use rustc_hash::FxHashMap;
use tilekiln_ir::{Diagnostic, Element};

const HEADER_WORDS: usize = 5;

/// A module as text, an instruction a line.
pub fn disassemble(bytes: &[u8]) -> Result<String> {
    let refuse = |cause| Diagnostic::new(format!("this is not a SPIR-V module: {cause}"));
    let (words, []) = bytes.as_chunks() else {
        return Err(refuse("its size is not a multiple of 4 bytes".to_string()));
    };
    let mut words: Vec<_> = words.iter().map(|&word| u32::from_le_bytes(word)).collect();
    disguise_float8(&mut words);
    let mut module = dr::load_words(words).map_err(|cause| refuse(cause.to_string()))?;
    widen_constants(&mut module).map_err(refuse)?;
    Ok(module.disassemble() + "\n")
}

/// rspirv refuses a constant of an 8-bit float, so it is told that E4M3 has 16 bits.
fn disguise_float8(words: &mut [u32]) {
    const FLOAT8: [u32; 2] = [8, FPEncoding::Float8E4M3EXT as u32];
    let mut at = HEADER_WORDS;
    while let Some(&first) = words.get(at) {
        if first == 4 << 16 | Op::TypeFloat as u32 && words.get(at + 2..at + 4) == Some(&FLOAT8) {
            words[at + 2] = 16;
        }
        at += (first as usize >> 16).max(1);
    }
}

/// rspirv prints the bits of every float as an f32, and panics at a constant that is no number.
fn widen_constants(module: &mut dr::Module) -> std::result::Result<(), String> {
    let mut narrow_formats = FxHashMap::default();
    for inst in &mut module.types_global_values {
        match (inst.class.opcode, &mut inst.operands[..]) {
            (Op::TypeFloat, [Operand::LiteralBit32(16)]) => {
                narrow_formats.insert(inst.result_id, Some(Element::F16));
            }
            (Op::TypeFloat, [width, Operand::FPEncoding(FPEncoding::Float8E4M3EXT)]) => {
                *width = Operand::LiteralBit32(8);
                narrow_formats.insert(inst.result_id, Some(Element::E4M3));
            }
            (Op::TypeFloat | Op::TypeInt, _) => {
                narrow_formats.insert(inst.result_id, None);
            }
            (Op::Constant, operands) => match (narrow_formats.get(&inst.result_type), operands) {
                (None, _) => return Err("a constant's type is not a number".into()),
                (Some(Some(format)), [Operand::LiteralBit32(bits)]) => {
                    *bits = Element::F32.encode(format.decode(*bits));
                }
                _ => {}
            },
            _ => {}
        }
    }
    Ok(())
}
