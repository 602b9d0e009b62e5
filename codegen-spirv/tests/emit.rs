//! Emitted SPIR-V passes `spirv-val`, and computes what its source means, in the emulator and on
//! lavapipe.

#[path = "../../tests/emitters/mod.rs"]
mod emitters;

use emitters::kernels::check_random_kernels;
use emitters::probe::{Probe, Rule};
use emitters::{Altered, check_operations, emulator, operations, probe, targets};
use rspirv::binary::Assemble;
use rspirv::dr;
use rspirv::spirv::{Decoration, Op};
use std::collections::BTreeSet;
use tilekiln_codegen_spirv::{Spirv, disassemble};
use tilekiln_ir::Numerics::{self, Exact, Fast};
use tilekiln_ir::Target;
use tilekiln_ir::emitter::{Code, Emitter};
use tilekiln_ir::lane::{Function, Scalar};
use tilekiln_runtime::Device;

fn lavapipe_targets() -> [&'static Target; 4] {
    ["spirv-portable", "spirv-lavapipe", "spirv-lavapipe-known", "spirv-lavapipe-matrix2"]
        .map(|name| Target::named(name).unwrap())
}

#[test]
fn every_operation_matches_the_simulator() {
    targets(&Spirv).for_each(|target| check_operations(&Spirv, target, &emulator(target)));
}

#[test]
fn every_operation_matches_the_simulator_on_lavapipe() {
    let device = Device::open("vulkan").unwrap();
    lavapipe_targets().into_iter().for_each(|target| check_operations(&Spirv, target, &device));
}

#[test]
fn random_kernels_give_the_interpreters_bits() {
    check_random_kernels(&Spirv, targets(&Spirv), 6, emulator);
}

#[test]
fn random_kernels_give_the_interpreters_bits_on_lavapipe() {
    check_random_kernels(&Spirv, lavapipe_targets(), 2, |_| Device::open("vulkan").unwrap());
}

fn module(target: &str, numerics: Numerics, build: impl FnOnce(&mut Probe)) -> Code {
    Spirv.emit(&probe(target, numerics, build).function).unwrap()
}

fn altered(function: &Function, alter: impl FnOnce(&mut dr::Module)) -> Code {
    let Code { bytes, features } = Spirv.emit(function).unwrap();
    let mut parsed = dr::load_bytes(bytes).unwrap();
    alter(&mut parsed);
    let bytes = parsed.assemble().into_iter().flat_map(u32::to_le_bytes).collect();
    Code { bytes, features }
}

/// Gives the first matrix that is loaded the layout of the second, which is the other one.
fn swap_layout(module: &mut dr::Module) {
    let is_load = |inst: &&mut dr::Instruction| inst.class.opcode == Op::CooperativeMatrixLoadKHR;
    let mut loads = module.all_inst_iter_mut().filter(is_load);
    let (a, b) = (loads.next().unwrap(), loads.next().unwrap());
    a.operands[1] = b.operands[1].clone();
}

#[test]
fn a_swapped_operand_layout_is_noticed() {
    let emitter = Altered(&Spirv, |function| altered(function, swap_layout));
    for name in ["spirv-lavapipe", "spirv-rdna4", "spirv-nvidia"] {
        let probe = probe(name, Exact, operations::matrix_steps);
        let failure = probe.check(&emitter, &emulator(probe.function.target)).unwrap_err();
        assert!(failure.contains("products into"), "{failure}");
    }
}

/// Without `NoContraction`, lavapipe and the emulator stand for a driver that ignores it.
#[test]
fn round_trips_survive_a_driver_that_folds_them() {
    let strip = |function: &Function| {
        let decoration = dr::Operand::from(Decoration::NoContraction);
        altered(function, |module| module.annotations.retain(|a| a.operands[1] != decoration))
    };
    let (emitter, device) = (Altered(&Spirv, strip), Device::open("vulkan").unwrap());
    let check = |target| probe(target, Exact, operations::conversions).check(&emitter, &device);
    assert_eq!(check("spirv-portable"), Ok(()));
    let intel = probe("spirv-xe-hpg", Exact, operations::conversions);
    assert_eq!(intel.check(&emitter, &emulator(intel.function.target)), Ok(()));
    assert!(check("spirv-lavapipe").unwrap_err().contains("and back"));
}

/// Neither the emulator nor lavapipe fuses, so only the text can show what a driver may do.
#[test]
fn no_float_operation_may_be_contracted() {
    const FLOAT: [&str; 6] = ["OpFAdd", "OpFSub", "OpFMul", "OpFDiv", "OpFConvert", " Fma "];
    let mut seen = BTreeSet::new();
    for (target, numerics) in
        [("spirv-portable", Fast), ("spirv-lavapipe", Fast), ("spirv-rdna4", Exact)]
    {
        for &build in emitters::PROBES {
            let text = disassemble(&module(target, numerics, build).bytes).unwrap();
            let strict = text.lines().filter_map(|line| line.strip_suffix(" NoContraction"));
            let strict: BTreeSet<_> = strict.filter_map(|line| line.rsplit(' ').next()).collect();
            for (id, instruction) in text.lines().filter_map(|line| line.trim().split_once(" = ")) {
                if let Some(opcode) = FLOAT.into_iter().find(|name| instruction.contains(name)) {
                    assert!(strict.contains(id), "{target} in {numerics}: {id} = {instruction}");
                    seen.insert(opcode);
                }
            }
        }
    }
    assert_eq!(seen.len(), FLOAT.len());
}

#[test]
fn the_device_check_covers_what_modules_declare() {
    for target in targets(&Spirv) {
        let declared =
            emitters::PROBES.iter().flat_map(|&it| module(target.name, Fast, it).features);
        let mut unchecked: BTreeSet<_> = declared.collect();
        target.vulkan_features().for_each(|feature| _ = unchecked.remove(feature));
        // Few kernels add floats atomically, so that is checked for each binary.
        let atomics = ["VK_EXT_shader_atomic_float", "shaderBufferFloat32AtomicAdd"];
        // So are bf16 matrices.
        unchecked.retain(|feature| !feature.to_lowercase().contains("bfloat16"));
        assert_eq!(Vec::from_iter(unchecked), atomics, "{}", target.name);
    }
}

#[test]
fn features_are_those_in_use() {
    let copy = module("spirv-portable", Exact, |p| {
        let word = p.input(Scalar::B32);
        p.output("a copy", word, Rule::Bits);
    });
    assert_eq!(copy.features, ["bufferDeviceAddress", "shaderInt64", "vulkanMemoryModel"]);
    let has = |target, feature: &str| {
        module(target, Exact, operations::matrix_steps).features.contains(&feature.into())
    };
    for feature in ["shaderFloat8CooperativeMatrix", "shaderDenormPreserveFloat16"] {
        assert!(has("spirv-rdna4", feature) && !has("spirv-nvidia", feature), "{feature}");
    }
}

#[test]
fn portable_modules_know_no_subgroups() {
    for &build in emitters::PROBES {
        let text = disassemble(&module("spirv-portable", Fast, build).bytes).unwrap();
        assert!(!text.contains("Subgroup") && !text.contains("GroupNonUniform"));
    }
}

#[test]
fn equal_functions_give_equal_modules_that_disassemble() {
    for &build in emitters::PROBES {
        let [first, second] = [(); 2].map(|()| module("spirv-rdna4", Fast, build));
        assert_eq!(first, second);
        assert!(disassemble(&first.bytes).unwrap().ends_with("OpFunctionEnd\n"));
    }
}

#[test]
fn half_constants_disassemble_as_their_values() {
    let module = module("spirv-lavapipe", Exact, |p| {
        let half = p.value(Scalar::F16, tilekiln_ir::lane::Op::Constant(0xbe00));
        p.output("a constant", half, Rule::Bits);
    });
    let text = disassemble(&module.bytes).unwrap();
    assert!(text.contains(" -1.5\n"), "{text}");
}

#[test]
fn bad_input_is_refused() {
    let error = Spirv.emit(&probe("sm_80", Exact, |_| {}).function).unwrap_err();
    assert!(error.message.ends_with("sm_80 is not a SPIR-V target"), "{error}");
    let bytes = module("spirv-rdna4", Exact, operations::matrix_steps).bytes;
    for bad in [&[][..], b"not a module at all, but text", &bytes[..bytes.len() - 5]] {
        assert!(disassemble(bad).unwrap_err().message.starts_with("this is not a SPIR-V module"));
    }
}
