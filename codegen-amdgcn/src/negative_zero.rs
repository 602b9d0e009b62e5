//! Works around a fault of LLVM 22: where it packs two halves into a register, it takes a constant
//! -0 for +0. Optimisation can make such a constant, so this runs after it.

use inkwell::builder::BuilderError;
use inkwell::intrinsics::Intrinsic;
use inkwell::module::Module;
use inkwell::values::{AnyValue, BasicValue, InstructionOpcode, InstructionValue};

/// How LLVM prints an f16 -0.
const SPELLING: &str = "0xH8000";

/// Hides from instruction selection each -0 that goes into a vector of halves.
pub fn hide(module: &Module<'_>) -> Result<(), BuilderError> {
    let blocks = module.get_functions().flat_map(|function| function.get_basic_blocks());
    let instructions = blocks.flat_map(|block| block.get_instructions());
    let packs = |instruction: &InstructionValue<'_>| {
        use InstructionOpcode::{InsertElement, ShuffleVector};
        matches!(instruction.get_opcode(), InsertElement | ShuffleVector)
    };
    let packing: Vec<_> = instructions.filter(packs).collect();
    packing.into_iter().try_for_each(|pack| (0..2).try_for_each(|i| hide_operand(module, pack, i)))
}

fn hide_operand<'c>(
    module: &Module<'c>,
    pack: InstructionValue<'c>,
    index: u32,
) -> Result<(), BuilderError> {
    let operand = pack.get_operand(index).and_then(|operand| operand.value());
    let Some(constant) = operand.filter(|value| {
        value.as_instruction_value().is_none()
            && value.print_to_string().to_string_lossy().contains(SPELLING)
    }) else {
        return Ok(());
    };
    let fence = Intrinsic::find("llvm.arithmetic.fence")
        .and_then(|fence| fence.get_declaration(module, &[constant.get_type()]))
        .expect("LLVM 22 has this intrinsic for every floating-point type");
    let builder = module.get_context().create_builder();
    builder.position_before(&pack);
    let hidden = builder.build_call(fence, &[constant.into()], "")?;
    pack.set_operand(index, hidden.try_as_basic_value().unwrap_basic());
    Ok(())
}
