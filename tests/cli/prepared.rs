//! What a kernel computes from weights alone is done once, when they are packed.

use super::{ROOT, finish, folder, json, text, within};
use serde_json::Value;
use std::fs;
use tilekiln_runtime::{Arguments, Device, Library, LoadOptions, Weights};

fn executed(kernel: &str, target: &str) -> Value {
    json(&format!("stats {kernel} --target {target}"))[0]["per_workgroup"].clone()
}

/// `edits` give a case weights that a user has prepared.
fn costs_as_if_prepared(case: &str, edits: &[(&str, &str)], target: &str) {
    let path = format!("{ROOT}/tests/cases/{case}.toml");
    let by_hand = edits.iter().fold(fs::read_to_string(&path).unwrap(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    });
    let folder = folder(&[("by_hand.toml", &by_hand)]);
    let [own, other] = [path.clone(), folder.path().join("by_hand.toml").display().to_string()]
        .map(|it| executed(&it, target));
    let all = |it: &Value| {
        it["instructions"].as_object().unwrap().values().map(|n| n.as_f64().unwrap()).sum::<f64>()
    };
    assert!(all(&own) <= 1.02 * all(&other), "{own}\n{other}");
    // A ragged last tile is prepared whole.
    let read = |it: &Value| it["global_read_bytes"].as_f64().unwrap();
    assert!(read(&own) <= 1.02 * read(&other), "{own}\n{other}");
    text(&format!("verify {path} --device emu:{target} --numerics fast"));
}

const CONVOLUTION: &[(&str, &str)] = &[
    (r#""f32", shape = ["cout", "cin", 3, 3]"#, r#""f16", shape = [9, "cin", "cout"]"#),
    ("transpose(f16(weight[.., .., tap / 3, tap % 3]))", "weight[tap]"),
];

const SWINIR: &[(&str, &str)] = &[
    (r#""f32", shape = ["3 * C", "C"]"#, r#""f16", shape = [3, "heads", "C", "depth"]"#),
    ("transpose(f16(qkv_weight[span(head * depth, depth)]))", "qkv_weight[0, head]"),
    ("transpose(f16(qkv_weight[span(C + head * depth, depth)]))", "qkv_weight[1, head]"),
    ("transpose(f16(qkv_weight[span(2 * C + head * depth, depth)]))", "qkv_weight[2, head]"),
    (r#"["(2 * side - 1) * (2 * side - 1)", "heads"]"#, r#"["heads", "area", "area"]"#),
    ("table[relative, head]", "table[head]"),
    (r#""f32", shape = ["C", "C"]"#, r#""f16", shape = ["heads", "depth", "C"]"#),
    ("transpose(f16(proj_weight[.., span(head * depth, depth)]))", "proj_weight[head]"),
    (r#""f32", shape = ["hidden", "C"]"#, r#""f16", shape = ["C", "hidden"]"#),
    ("transpose(f16(fc1_weight[chunk]))", "fc1_weight[.., chunk]"),
    (r#""f32", shape = ["C", "hidden"]"#, r#""f16", shape = ["hidden", "C"]"#),
    ("transpose(f16(fc2_weight[.., chunk]))", "fc2_weight[chunk]"),
];

#[test]
fn pytorchs_layout_costs_nothing() {
    costs_as_if_prepared("convolution", CONVOLUTION, "sm_89");
    costs_as_if_prepared("swinir_block", SWINIR, "sm_89");
}

#[test]
#[ignore = "long"]
fn pytorchs_layout_costs_nothing_on_other_vendors() {
    for target in ["gfx1201", "spirv-rdna4"] {
        costs_as_if_prepared("convolution", CONVOLUTION, target);
        costs_as_if_prepared("swinir_block", SWINIR, target);
    }
}

fn scaled(element: &str, value: &str) -> String {
    format!(
        "version = 1
        grid = [{{ name = 'part', over = 'tiles(6, 4)' }}]
        tensor = [{{ name = 'out', type = 'f32', shape = [6], output = true }}]
        weight = [{{ name = 'w', type = '{element}', shape = [6] }}]
        phase = [{{ name = 'y', value = '{value}', epilogue = ['store(out[part])'] }}]"
    )
}

#[test]
fn only_work_that_saves_something_is_prepared() {
    let off = "version = 1\n[schedule.k.sm_89]\nprepare_weights = false";
    for (element, value, tuning, count) in [
        ("f32", "w[part] * 3", "version = 1", 1),
        ("f32", "w[part] * 3", off, 0),
        ("f16", "w[part]", "version = 1", 0),
        ("e4m3", "f32(w[part]) * 3", "version = 1", 0),
    ] {
        let folder =
            folder(&[("k.toml", &scaled(element, value)), ("tilekiln.tuning.toml", tuning)]);
        let manifest: Value =
            finish(&mut within(&folder, "build k.toml --target sm_89 --out . --json"), 0)
                .0
                .parse()
                .unwrap();
        let preparations = manifest["kernels"][0]["binaries"][0]["abi"]["preparations"]
            .as_array()
            .map_or(0, Vec::len);
        assert_eq!((preparations, manifest["version"] == 5), (count, count > 0), "{value}");
    }
}

/// The sample is never edited: a manifest holds its preparations as tile IR, which must go on parsing.
#[test]
fn a_stored_manifest_prepares_its_weights() {
    #[allow(unsafe_code)]
    // SAFETY: `tilekiln build` wrote it, and only the emulator runs it.
    let library = unsafe { Library::open(format!("{ROOT}/tests/cli/stored/v5")) }.unwrap();
    let device = Device::open("emu:sm_89").unwrap();
    let kernel = device.load(&library.program("tripled").unwrap(), &LoadOptions::new()).unwrap();
    let bytes =
        |factor: f32| Vec::from_iter((1..=6u8).flat_map(|n| (factor * f32::from(n)).to_le_bytes()));
    let (weights, out) =
        (kernel.pack(Weights::Tensors(&[("w", &bytes(1.0))])).unwrap(), device.zeroed(24).unwrap());
    kernel.bind(&Arguments::new().tensor("out", &out).weights(&weights)).unwrap().run().unwrap();
    assert_eq!(out.download().unwrap(), bytes(3.0));
}
