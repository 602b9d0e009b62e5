//! The AMD executor on code that Triton and LLVM compiled, and on code objects that are damaged.

#[path = "../common/mod.rs"]
mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::Case;
use serde_json::Value;
use tempfile::TempDir;
use tilekiln_emulator::{Class, Error, Kernel, Launch, Memory, Result, amdgcn};

/// A processor of each instruction set.
const FAMILIES: [&str; 7] =
    ["gfx9-generic", "gfx90a", "gfx942", "gfx950", "gfx10-3-generic", "gfx11-generic", "gfx1200"];

/// `products` is the number of multiplications in one matrix instruction.
fn calibrate(name: &str, products: u64) {
    let case = Case::new(name);
    // An embedded binary lies at any address.
    let shifted = [&[0], &case.binary[..]].concat();
    let kernel = amdgcn::load(&shifted[1..], &case.entry).unwrap();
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
fn triton_f16_product_on_gfx90a() {
    calibrate("gfx90a-f16", 16 * 16 * 16);
}

#[test]
fn triton_products_on_gfx950() {
    ["gfx950-f16", "gfx950-e4m3"].into_iter().for_each(|name| calibrate(name, 16 * 16 * 32));
}

/// Runs a script of this folder, and returns the directory that it has filled.
fn generate(script: &str, arguments: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/amdgcn").join(script);
    let output =
        Command::new("python3").arg("-B").arg(script).arg(folder.path()).args(arguments).output();
    let output = output.expect("python3, with numpy and triton, must be on PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    folder
}

/// Runs one workgroup on pointers to `buffers`, and returns the last of them.
fn run(kernel: &dyn Kernel, buffers: Vec<Vec<u8>>, lanes: u32, shared: u32) -> Result<Vec<u8>> {
    let mut memory = Memory::default();
    let addresses: Vec<_> =
        buffers.into_iter().map(|bytes| memory.allocate(bytes).unwrap()).collect();
    let mut arguments: Vec<_> = addresses.iter().flat_map(|at| at.to_le_bytes()).collect();
    arguments.resize(kernel.argument_bytes(), 0);
    let launch = Launch {
        grid: [1; 3],
        workgroup: [lanes, 1, 1],
        arguments: &arguments,
        dynamic_shared_bytes: shared,
    };
    kernel.run(&launch, &mut memory)?;
    memory.free(addresses[addresses.len() - 1])
}

#[test]
fn every_lane_of_a_three_dimensional_launch_runs_once() {
    let folder = generate("llvm_positions.py", &FAMILIES);
    let (grid, workgroup, lanes) = ([2, 3, 4], [3, 5, 7], 24 * 105);
    for processor in FAMILIES {
        let binary = fs::read(folder.path().join(format!("{processor}.hsaco"))).unwrap();
        let kernel = amdgcn::load(&binary, "positions").unwrap();
        let mut memory = Memory::default();
        let out = memory.allocate(vec![0; 8 * lanes]).unwrap();
        let arguments = &out.to_le_bytes();
        let launch = Launch { grid, workgroup, arguments, dynamic_shared_bytes: 0 };
        let counts = kernel.run(&launch, &mut memory).unwrap();
        assert_eq!(counts.global_written_bytes, 8 * lanes as u64, "{processor}");
        let expected = [3u32, 4 * 7].map(u32::to_le_bytes).concat().repeat(lanes);
        assert!(memory.free(out).unwrap() == expected, "{processor}");

        let short = kernel.run(&Launch { arguments: &[0; 4], ..launch }, &mut memory);
        assert!(short.unwrap_err().0.contains("4 bytes of arguments, and the kernel reads 8"));
    }
}

#[test]
fn random_llvm_ir_gives_numpys_answers() {
    let seeds = if std::env::var_os("TILEKILN_LONG").is_some() { 100 } else { 4 };
    let folder = generate("llvm_random.py", &[&[&*seeds.to_string()], &FAMILIES[..]].concat());
    let read = |name: String| fs::read(folder.path().join(name)).unwrap();
    let check = |seed: u32, processor: &str| -> Result<()> {
        let kernel = amdgcn::load(&read(format!("{seed}-{processor}.hsaco")), "random")?;
        let expected = read(format!("{seed}.expected"));
        let buffers = vec![read(format!("{seed}.in")), vec![0xa5; expected.len()]];
        let found = run(&kernel, buffers, 128, 0)?;
        let wrong = found.iter().zip(&expected).position(|(found, expected)| found != expected);
        wrong.map_or(Ok(()), |offset| Err(Error(format!("byte {offset} differs"))))
    };
    let mut failures = String::new();
    for (seed, processor) in (0..seeds).flat_map(|seed| FAMILIES.map(|name| (seed, name))) {
        if let Err(cause) = check(seed, processor) {
            failures += &format!("seed {seed} on {processor}: {cause}\n");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn triton_arithmetic_gives_numpys_answers() {
    const PROCESSORS: [&str; 3] = ["gfx942", "gfx1100", "gfx1201"];
    let folder = generate("triton_fused.py", &PROCESSORS);
    for processor in PROCESSORS {
        check_arithmetic(folder.path(), processor);
    }
}

fn check_arithmetic(folder: &Path, processor: &str) {
    let read = |name: &str| fs::read(folder.join(name)).unwrap();
    let kernel = amdgcn::load(&read(&format!("{processor}.hsaco")), "fused").unwrap();
    let settings: Value = serde_json::from_slice(&read(&format!("{processor}.json"))).unwrap();
    let setting = |key: &str| settings[key].as_u64().unwrap() as u32;
    let expected = read("expected");
    let buffers = vec![read("x"), read("y"), vec![0xff; expected.len()]];
    let found = run(&kernel, buffers, setting("lanes"), setting("shared")).unwrap();

    let floats = |bytes: &[u8]| -> Vec<f64> {
        bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word).into()).collect()
    };
    let (found, expected) = (floats(&found), floats(&expected));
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
