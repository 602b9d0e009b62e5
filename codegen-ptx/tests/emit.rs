//! Emitted PTX passes `ptxas`, and computes in the emulator what its source means.

#[path = "../../tests/emitters/mod.rs"]
mod emitters;

use emitters::{Emitter, binary, check_operations, emulator, validate};
use tilekiln_codegen_ptx::emit;
use tilekiln_ir::lane::Function;
use tilekiln_ir::target::Family;
use tilekiln_runtime::Binary;

const PTX: Emitter = Emitter { family: Family::Ptx, compile: |f| assembled(f, emit(f).unwrap()) };

fn assembled(function: &Function, text: String) -> Binary {
    validate("ptxas", &["-O0", "-arch", function.target.name], text.as_bytes());
    binary(function, text.into_bytes(), vec![])
}

#[test]
fn every_operation_matches_the_simulator() {
    PTX.targets().for_each(|target| check_operations(&PTX, target, &emulator(target)));
}
