//! The AMD executor on code that Triton compiled, and on code objects that are damaged.

#[path = "../common/mod.rs"]
mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::Case;
use serde_json::Value;
use tilekiln_emulator::{Class, Kernel, Launch, Memory, amdgcn};

/// `products` is the number of multiplications in one matrix instruction.
fn calibrate(name: &str, products: u64) {
    let case = Case::new(name);
    let kernel = amdgcn::load(&case.binary, &case.entry).unwrap();
    assert!(name.starts_with(kernel.processor()));
    let counts = case.check(&kernel).unwrap();
    assert_eq!(counts.of(Class::Matrix) * products, 128 * 192 * 160);
    assert_eq!(counts.global_written_bytes, 128 * 192 * 2);
}

#[test]
fn triton_f16_product_on_gfx1100() {
    calibrate("gfx1100-f16", 16 * 16 * 16);
}

#[test]
fn triton_f16_product_on_gfx1201() {
    calibrate("gfx1201-f16", 16 * 16 * 16);
}

#[test]
fn triton_fp8_product_on_gfx1201() {
    calibrate("gfx1201-e4m3", 16 * 16 * 16);
}

#[test]
fn triton_f16_product_on_gfx942() {
    calibrate("gfx942-f16", 32 * 32 * 8);
}

#[test]
fn triton_arithmetic_gives_numpys_answers() {
    const PROCESSORS: [&str; 3] = ["gfx942", "gfx1100", "gfx1201"];
    let folder = tempfile::tempdir().unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/amdgcn/triton_fused.py");
    let output = Command::new("python3").arg(script).arg(folder.path()).args(PROCESSORS).output();
    let output = output.expect("python3, with numpy and triton, must be on PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for processor in PROCESSORS {
        check_arithmetic(folder.path(), processor);
    }
}

fn check_arithmetic(folder: &Path, processor: &str) {
    let read = |name: &str| fs::read(folder.join(name)).unwrap();
    let kernel = amdgcn::load(&read(&format!("{processor}.hsaco")), "fused").unwrap();
    let settings: Value = serde_json::from_slice(&read(&format!("{processor}.json"))).unwrap();
    let setting = |key: &str| settings[key].as_u64().unwrap() as u32;
    let (mut memory, expected) = (Memory::default(), read("expected"));
    let buffers = [read("x"), read("y"), vec![0xff; expected.len()]].map(|b| memory.allocate(b));
    let mut arguments = buffers.map(u64::to_le_bytes).concat();
    arguments.resize(kernel.argument_bytes(), 0);
    let launch = Launch {
        grid: [1; 3],
        workgroup: [setting("lanes"), 1, 1],
        arguments: &arguments,
        dynamic_shared_bytes: setting("shared"),
    };
    kernel.run(&launch, &mut memory).unwrap();

    let floats = |bytes: &[u8]| -> Vec<f64> {
        bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word).into()).collect()
    };
    let (found, expected) = (floats(&memory.free(buffers[2]).unwrap()), floats(&expected));
    let errors = settings["error"].as_array().unwrap();
    for (index, (found, wanted)) in found.iter().zip(&expected).enumerate() {
        let row = index * errors.len() / expected.len();
        let close = (found - wanted).abs() <= errors[row].as_f64().unwrap() * wanted.abs();
        assert!(found == wanted || close, "{processor}, row {row}: {found:e} is not {wanted:e}");
    }
}

#[test]
fn the_disassembly_is_the_kernel() {
    let case = Case::new("gfx1201-e4m3");
    let text = amdgcn::disassemble(&case.binary, &case.entry).unwrap();
    assert!(text.lines().any(|line| line.starts_with("v_wmma_f32_16x16x16_fp8_fp8 v[")), "{text}");
    assert_eq!(text.lines().last(), Some("s_endpgm"));
}

#[test]
fn bad_code_objects_are_errors() {
    let case = Case::new("gfx1100-f16");
    let refused = |binary: &[u8], entry: &str, cause: &str| {
        let error = amdgcn::load(binary, entry).err().expect(cause).0;
        assert!(error.contains(cause), "{error}");
    };
    let with_byte = |offset: usize, byte: u8| {
        let mut binary = case.binary.clone();
        binary[offset] = byte;
        binary
    };
    refused(&case.binary, "absent", "the code object holds: matmul");
    refused(&with_byte(16, 1), &case.entry, "not linked");
    refused(&with_byte(18, 62), &case.entry, "not for an AMD GPU");
    refused(&with_byte(48, 0x20), &case.entry, "processor 0x20 is not emulated");
    refused(&with_byte(48, 0x4c), &case.entry, "only waves of 64 lanes");
    for length in (0..case.binary.len()).step_by(97) {
        refused(&case.binary[..length], &case.entry, "not a valid code object");
    }
}
