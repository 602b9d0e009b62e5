//! Version-1 files keep their meaning. The samples and the expected values are the first release's,
//! and are never edited.

use super::{folder, json};
use serde_json::Value;

#[test]
fn a_descriptor_has_the_same_signature() {
    let out = folder(&[]);
    let build = "build tests/cli/stored/v1/layer.toml --target sm_80 --out";
    let manifest = json(&format!("{build} {}", out.path().display()));
    let released: Value = include_str!("stored/v1/layer.signature.json").parse().unwrap();
    for (key, value) in released.as_object().unwrap() {
        assert_eq!(&manifest["kernels"][0]["signature"][key], value, "{key}");
    }
}

#[test]
fn a_plan_has_the_same_result() {
    let report = json("run tests/cli/stored/v1/pair.toml --device cpu");
    assert_eq!(report["outputs"][0]["name"], "second.out");
    assert!(report["outputs"][0]["sha256"].as_str().unwrap().starts_with("c527ed6ba0a0a642"));
}
