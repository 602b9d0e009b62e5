//! On files that others' tools wrote, every table agrees with `llvm-readobj`, `llvm-readelf`,
//! `llvm-cxxfilt` and `clang-offload-bundler`.

use crate::{assert_holds, finish, json, samples};
use serde_json::Value;
use std::process::Command;

/// Gives what LLVM found, so that a test can show that this was not nothing.
#[track_caller]
fn agree(name: &str) -> Value {
    let path = samples::path(name);
    let theirs = finish(Command::new("python3").arg("tests/inspect/llvm_view.py").arg(&path), 0);
    let (mut ours, theirs) = (json(path, ""), serde_json::from_str(&theirs).unwrap());
    if let Some(Value::Array(entries)) = ours.pointer_mut("/bundles/0/entries") {
        entries.sort_by_key(|entry| entry["target"].to_string());
    }
    assert_holds(&ours, &theirs);
    theirs
}

fn rows(name: &str) -> [usize; 6] {
    let view = agree(name);
    ["sections", "exports", "imports", "resources", "relocations", "exceptions"]
        .map(|table| view[table].as_array().unwrap().len())
}

#[test]
fn libraries_from_windows_wheels() {
    let found = [
        rows("win_amd64/glfw/glfw3.dll"),
        rows("win_amd64/glfw/msvcr120.dll"),
        rows("win32/glfw/glfw3.dll"),
        rows("win_arm64/markupsafe/_speedups.cp312-win_arm64.pyd"),
    ];
    let expected = [
        [6, 134, 5, 2, 384, 456],
        [6, 1925, 1, 1, 1974, 2464],
        [5, 134, 5, 2, 3111, 0],
        [6, 1, 4, 1, 15, 37],
    ];
    assert_eq!(found, expected);
}

#[test]
fn libraries_with_forwarders_ordinals_delayed_imports_and_named_resources() {
    assert_eq!(rows("module-x64.dll"), [7, 4, 2, 3, 4, 2]);
    assert_eq!(rows("module-x86.dll")[1..4], [4, 2, 3]);
}

#[test]
fn tritons_code_objects() {
    for name in ["triton-gfx1201-e4m3.hsaco", "triton-gfx942-f16.hsaco"] {
        let kernel = &agree(name)["kernels"][0];
        assert_eq!(kernel["symbol"], "matmul");
        assert_eq!(kernel["arguments"][3]["offset_bytes"], 24);
    }
}

#[test]
fn bundles_of_clangs_code_objects() {
    for name in ["plain.bundle", "zstd-2.bundle", "zstd-3.bundle"] {
        let kernel = &agree(name)["bundles"][0]["entries"][2]["contents"]["kernels"][3];
        assert_eq!(kernel["demangled"], "other::spills(int volatile*)");
        // No figure is right only by being zero, or by being equal to its neighbour.
        let figures = ["vgpr_spills", "sgpr_spills", "scratch_bytes"].map(|key| &kernel[key]);
        assert!(figures.iter().all(|&figure| figure != 0) && figures[0] != figures[1], "{kernel}");
    }
}
