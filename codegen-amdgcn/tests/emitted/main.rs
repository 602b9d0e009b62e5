//! Runs what the emitter makes in the emulator, against the lane simulator and the interpreter.

mod operations;
mod program;
mod selection;

use tilekiln_emulator::{Kernel, Launch, Memory, amdgcn};
use tilekiln_ir::abi::ArgumentKind;
use tilekiln_ir::lane::Function;
use tilekiln_ir::{Diagnostic, Target};

/// One processor of each kind that the emitter tells apart.
const PROCESSORS: [&str; 5] = ["gfx1100", "gfx1201", "gfx942", "gfx9-generic", "gfx10-3-generic"];

fn target(name: &str) -> &'static Target {
    Target::named(name).unwrap()
}

/// As `simulate::run`, but on the linked code object.
fn emulate(
    function: &Function,
    grid: [u32; 3],
    scalars: &[u32],
    tensors: &mut [&mut [u8]],
    packed_weights: &[u8],
) -> Result<(), Diagnostic> {
    let code = tilekiln_codegen_amdgcn::emit(function)?;
    let program = amdgcn::load(&code, &function.name).map_err(Diagnostic::internal)?;
    assert_eq!(program.argument_bytes(), function.abi.argument_bytes as usize);
    let mut memory = Memory::default();
    let addresses: Vec<_> = tensors.iter().map(|bytes| memory.allocate(bytes.to_vec())).collect();
    let weights = memory.allocate(packed_weights.to_vec());
    let mut arguments = Vec::new();
    for field in &function.abi.arguments {
        let value = match field.kind {
            ArgumentKind::Tensor(number) => addresses[number as usize],
            ArgumentKind::Weights => weights,
            ArgumentKind::Scalar(number) => scalars[number as usize].into(),
            _ => 0,
        };
        arguments.resize(field.offset_bytes as usize, 0);
        arguments.extend(&value.to_le_bytes()[..field.kind.bytes() as usize]);
    }
    let workgroup = [function.abi.workgroup_lanes, 1, 1];
    let launch = Launch { grid, workgroup, arguments: &arguments, dynamic_shared_bytes: 0 };
    program.run(&launch, &mut memory).map_err(Diagnostic::internal)?;
    for (tensor, address) in tensors.iter_mut().zip(addresses) {
        tensor.copy_from_slice(&memory.free(address).unwrap());
    }
    Ok(())
}
