//! Bundles and weights wherever they lie, SPIR-V, and the text that people read.

use crate::{assert_holds, assert_shows, column, file, finish, inspect, json, samples};
use serde_json::{Value, json};
use std::process::Command;

fn entries(name: &str) -> Value {
    json(samples::path(name), "")["bundles"][0]["entries"].take()
}

#[test]
fn a_modules_section_holds_the_bundles_that_were_linked_into_it() {
    let linked = ["zstd-3.bundle", "small.bundle"];
    for (name, section) in [
        ("module-x64.dll", ".hip_fat"),
        ("module-x86.dll", ".hip_fat"),
        ("module.so", ".hip_fatbin"),
    ] {
        let (module, bundles) = (samples::read(name), &json(samples::path(name), "")["bundles"]);
        assert_eq!(column(bundles, "entries"), json!(linked.map(entries)));
        for (bundle, linked) in bundles.as_array().unwrap().iter().zip(linked) {
            let [start, bytes] = ["offset_bytes", "bytes"].map(|k| bundle[k].as_u64().unwrap());
            assert!(module[start as usize..][..bytes as usize] == samples::read(linked));
        }
        let alone = json(samples::path(name), &format!("--section {section}"));
        assert_eq!(alone["offset_bytes"], bundles[0]["offset_bytes"]);
        assert_eq!(column(&alone["bundles"], "offset_bytes"), json!([0, 8192]));
    }
}

#[test]
fn an_object_file_holds_an_entry_in_each_section() {
    let code = |entries: Value| {
        let is_code = |entry: &&Value| !entry["contents"].is_null();
        entries.as_array().unwrap().iter().find(is_code).unwrap()["contents"].clone()
    };
    assert_eq!(code(entries("fat.object")), code(entries("small.bundle")));
}

/// The bundler no longer writes the first version, and prefers zstd.
#[test]
fn every_kind_of_bundle_may_follow_another() {
    let script = "import struct, sys, zlib
plain = open(sys.argv[1], 'rb').read()
packed = zlib.compress(plain)
first = b'CCOB' + struct.pack('<HHIQ', 1, 0, len(plain), 0) + packed
second = b'CCOB' + struct.pack('<HHIIQ', 2, 0, 24 + len(packed), len(plain), 0) + packed
zstd = open(sys.argv[2], 'rb').read()
old_zstd = b'CCOB' + struct.pack('<HH', 1, 1) + zstd[12:]
open(sys.argv[3], 'wb').write(first + second + old_zstd + plain + bytes(77) + zstd + bytes(1))";
    let (joined, inputs) = (file(""), ["plain.bundle", "zstd-2.bundle"].map(samples::path));
    finish(Command::new("python3").args(["-c", script]).args(inputs).arg(joined.path()), 0);
    let (entries, bytes) = (entries("plain.bundle"), samples::read("plain.bundle").len());
    let packed = |version, method| {
        let compression =
            json!({"version": version, "method": method, "decompressed_bytes": bytes});
        json!({"entries": entries, "compression": compression})
    };
    let plain = json!({"entries": entries, "compression": null, "bytes": bytes});
    let all = [packed(1, "zlib"), packed(2, "zlib"), packed(1, "zstd"), plain, packed(2, "zstd")];
    assert_holds(&json(&joined, ""), &json!({"bundles": all}));
}

#[test]
fn a_code_object_without_sections_still_has_its_kernels() {
    let mut stripped = samples::read("gfx1100.hsaco");
    stripped[40..48].fill(0);
    stripped[60..64].fill(0);
    let [whole, stripped] = [json(samples::path("gfx1100.hsaco"), ""), json(file(stripped), "")];
    assert_eq!(stripped["sections"], json!([]));
    assert_eq!(column(&stripped["kernels"], "vgprs"), column(&whole["kernels"], "vgprs"));
}

#[test]
fn a_summary_leaves_the_long_tables_to_a_flag() {
    let path = samples::path("module-x64.dll");
    let summary = inspect(&path, "", 0);
    assert_shows(
        &summary,
        &[
            "PE32+ library for x86-64, image base 0x180000000, entry point 0x0",
            "3 0x1000 start",
            "3 imports from 2 libraries",
            "amdhip64.dll (delayed) 2",
            "RCDATA WEIGHTS_HT 1033",
            "4 relocations",
            "2 functions in the exception table",
            "AMD code object of version 6 for amdgcn-amd-amdhsa--gfx942:xnack-",
            "name vgpr sgpr vspill sspill shared scratch kernarg lanes code",
            "k_swin_var<32, true> 3 0 10 0 0 15616 0 168 256 80",
            "weights resource with 3 records",
        ],
    );
    assert!(!summary.contains("DIR64") && !summary.contains("by_value"), "{summary}");
    let rows = ["0x3018 12", "0x3020 hipInit", "0x3008 DIR64", "0x1000 0x1026", "0 168 by_value"];
    let all = inspect(&path, "--all", 0);
    assert_shows(&all, &rows);
    assert_shows(&all, &["arguments of void k_swin_var<32, true>(VarParams)"]);

    let large = inspect(samples::path("win_amd64/glfw/msvcr120.dll"), "", 0);
    assert!(large.lines().count() < 50 && large.contains("more; --all lists them"), "{large}");
}

#[test]
fn kernels_are_chosen_by_name_and_target() {
    let path = samples::path("plain.bundle");
    for part in ["ILi32", "<32", "var_32_true"] {
        let report = json(&path, &format!("--kernel {part} --target gfx1201"));
        let objects = column(&report["bundles"][0]["entries"], "contents");
        let names = [1, 2, 3].map(|entry| column(&objects[entry]["kernels"], "name"));
        assert_eq!(json!(names), json!([[], ["k_swin_var<32, true>"], []]));
    }
    assert!(inspect(&path, "--kernel absent", 1).contains("none of its kernels passes"));
    assert!(inspect(samples::path("weights.bin"), "--compare", 1).contains("has no kernels"));
}

#[test]
fn glslangs_modules_have_what_their_source_declares() {
    let kernel = json!({
        "name": "main", "execution_model": "GLCompute", "workgroup_size": [32, 2, 1],
        "workgroup_lanes": 64, "shared_bytes": 408, "kernarg_bytes": 32, "vgprs": null,
        "arguments": [
            {"name": "data", "kind": "descriptor", "descriptor": [1, 3], "type": "Data", "bytes": null},
            {"name": "count", "kind": "push_constant", "offset_bytes": 0, "bytes": 4, "type": "u32"},
            {"name": "scale", "kind": "push_constant", "offset_bytes": 16, "bytes": 16, "type": "f32x4"},
        ],
    });
    for (name, version) in [("vulkan1.0.spv", "1.0"), ("vulkan1.3.spv", "1.6")] {
        let listing =
            finish(Command::new("spirv-dis").arg("--no-header").arg(samples::path(name)), 0);
        let expected = json!({
            "format": "spirv", "spirv_version": version, "generator": 8, "capabilities": ["Shader"],
            "instructions": listing.matches(" Op").count(), "addressing_model": "Logical",
            "memory_model": "GLSL450", "kernels": [kernel],
        });
        assert_holds(&json(samples::path(name), ""), &expected);
        let mut swapped = samples::read(name);
        swapped.chunks_mut(4).for_each(<[u8]>::reverse);
        assert_holds(&json(file(swapped), ""), &expected);
    }
}

fn accounting([header, index, record, overlap, unused, total]: [u64; 6]) -> Value {
    json!({
        "header_bytes": header, "index_bytes": index, "record_bytes": record,
        "overlap_bytes": overlap, "unused_bytes": unused, "total_bytes": total,
    })
}

#[test]
fn every_byte_of_a_weights_file_is_accounted_for() {
    let records = |offsets: [u64; 3]| {
        let records = [("block0.layer0.layer", 700), ("block1.layer0.layer", 301), ("scale", 4)];
        let record =
            |((name, bytes), at)| json!({"name": name, "offset_bytes": at, "bytes": bytes});
        records.into_iter().zip(offsets).map(record).collect::<Value>()
    };
    let why_not =
        "record `block0.layer0.layer` has 700 bytes, but in the 71-block model it has 21696";
    let container = json!({
        "format": "weights", "layout": "container", "records": records([110, 810, 1111]),
        "accounting": accounting([16, 94, 1005, 0, 0, 1115]),
        "nr": {"loads": false, "why_not": why_not},
    });
    assert_holds(&json(samples::path("weights.bin"), ""), &container);

    // The second record moves 100 bytes into the first, and 9 bytes follow the last.
    let mut uneven = [samples::read("weights.bin"), vec![0; 9]].concat();
    uneven[16 + 36 + 20..][..8].copy_from_slice(&600u64.to_le_bytes());
    assert_eq!(json(file(uneven), "")["accounting"], accounting([16, 94, 1005, 100, 109, 1124]));

    let resource = |start: u64| {
        json!({
            "layout": "resource", "records": records([63, 838, 1200].map(|at| start + at)),
            "accounting": accounting([8, 211, 1005, 0, 0, 1224]),
        })
    };
    assert_holds(&json(samples::path("weights.resource"), ""), &resource(0));
    let (module, alone) = (samples::read("module-x64.dll"), samples::read("weights.resource"));
    let start = module.windows(alone.len()).position(|window| window == alone).unwrap();
    let inside = json!({"weights": [resource(start as u64)], "nr": {"why_not": why_not}});
    assert_holds(&json(samples::path("module-x64.dll"), ""), &inside);
}

#[test]
fn the_networks_container_has_its_published_sizes() {
    let container = file("");
    let weights = tilekiln::nr::Weights::synthetic(1);
    weights.write_container(std::io::BufWriter::new(container.as_file())).unwrap();
    let lines = [
        "weights container with 153 records",
        "names and sizes 5657",
        "records 147683778",
        "unused 0",
        "total 147689451",
        "block0.layer0.layer 0x1629 21696",
        "`nr --weights` takes this file",
    ];
    assert_shows(&inspect(&container, "", 0), &lines);
}
