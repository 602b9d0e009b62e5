//! Modules as text, for people to read.

use crate::Result;
use rspirv::binary::Disassemble;
use rspirv::dr::{self, Operand};
use rspirv::spirv::{FPEncoding, Op};
use rustc_hash::FxHashMap;
use tilekiln_ir::{Diagnostic, Element};

/// A module as text, an instruction a line.
pub fn disassemble(bytes: &[u8]) -> Result<String> {
    let refuse = |cause| Diagnostic::new(format!("this is not a SPIR-V module: {cause}"));
    let (words, []) = bytes.as_chunks() else {
        return Err(refuse("its size is not a multiple of 4 bytes".to_string()));
    };
    let words: Vec<_> = words.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let mut module = dr::load_words(words).map_err(|cause| refuse(cause.to_string()))?;
    widen_constants(&mut module).map_err(refuse)?;
    Ok(module.disassemble() + "\n")
}

/// rspirv prints the bits of every float as an f32, and panics at a constant that is no number.
fn widen_constants(module: &mut dr::Module) -> std::result::Result<(), String> {
    let mut narrow_formats = FxHashMap::default();
    for inst in &mut module.types_global_values {
        match (inst.class.opcode, &mut inst.operands[..]) {
            (Op::TypeFloat, [Operand::LiteralBit32(16)]) => {
                narrow_formats.insert(inst.result_id, Some(Element::F16));
            }
            (Op::TypeFloat, [_, Operand::FPEncoding(FPEncoding::Float8E4M3EXT)]) => {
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
