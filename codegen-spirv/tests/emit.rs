//! Emitted SPIR-V passes `spirv-val`, and computes what its source means, in the emulator and on
//! lavapipe.

#[path = "../../tests/emitters/mod.rs"]
mod emitters;

use emitters::{Emitter, binary, check_operations, emulator, validate};
use tilekiln_codegen_spirv::{Module, emit};
use tilekiln_ir::Target;
use tilekiln_ir::lane::Function;
use tilekiln_ir::target::Family;
use tilekiln_runtime::{Binary, Device};

const SPIRV: Emitter = Emitter { family: Family::Spirv, compile: |f| valid(f, emit(f).unwrap()) };

fn valid(function: &Function, module: Module) -> Binary {
    validate("spirv-val", &["--target-env", "vulkan1.3"], &module.bytes);
    binary(function, module.bytes, module.features)
}

#[test]
fn every_operation_matches_the_simulator() {
    SPIRV.targets().for_each(|target| check_operations(&SPIRV, target, &emulator(target)));
}

#[test]
fn every_operation_matches_the_simulator_on_lavapipe() {
    let device = Device::open("vulkan").unwrap();
    for name in ["spirv-portable", "spirv-lavapipe"] {
        check_operations(&SPIRV, Target::named(name).unwrap(), &device);
    }
}
