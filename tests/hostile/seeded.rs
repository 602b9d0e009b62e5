//! The fuzz targets' properties, on seeded damage to the fuzzer's own starting files.

use crate::damage::{lying_fields, lying_numbers, mutations, truncations};
use crate::{TINY, own, properties, sweep, under_the_cap};
use tilekiln_dsl::Kernel;

fn holds(property: fn(&[u8]) -> bool, files: &[Vec<u8>]) {
    let count = sweep(500, 20_000);
    under_the_cap(|| {
        for file in files {
            assert!(property(file), "{}", String::from_utf8_lossy(file));
            let lies = lying_numbers(file, 14).chain(lying_fields(file, 4..12));
            let mut outcomes = [0; 2];
            for damaged in truncations(file).chain(lies).chain(mutations(file, count)) {
                let accepted = std::panic::catch_unwind(|| property(&damaged));
                let text = || String::from_utf8_lossy(&damaged);
                outcomes[usize::from(accepted.unwrap_or_else(|_| panic!("{}", text())))] += 1;
            }
            assert!(!outcomes.contains(&0), "refused and accepted: {outcomes:?}");
        }
    });
}

#[test]
fn descriptors() {
    let files = ["fuzz/seeds/descriptor/layer.toml", "examples/window_attention.toml"];
    holds(properties::descriptor, &files.map(own));
}

#[test]
fn tile_ir() {
    let kernel = Kernel::from_descriptor_file("fuzz/seeds/descriptor/layer.toml").build().unwrap();
    holds(properties::tile_ir, &[kernel.to_string().into()]);
}

#[test]
fn plans() {
    holds(properties::plan, &[own("fuzz/seeds/plan/groups.toml")]);
}

#[test]
fn arrays() {
    holds(properties::npy, &[1, 2, 3].map(|n| own(&format!("fuzz/seeds/npy/version_{n}.npy"))));
}

#[test]
fn manifests_configurations_and_tuning_files() {
    let stored = ["tilekiln.toml", "tilekiln.tuning.toml"];
    let [config, tuning] = stored.map(|name| own(&format!("driver/tests/stored/v1/{name}")));
    holds(properties::stored, &[own("fuzz/seeds/stored/layer.json"), config, tuning]);
}

#[test]
fn infinities_and_nan_in_a_descriptor_leave_its_manifest_readable() {
    let text = TINY
        .replace("output = true", "output = true, tolerance = { rms = 0.1, max = inf }")
        .replace("\"tokens\" }]", "\"tokens\" }, { name = \"s\", type = \"f32\" }]")
        .replace("tokens = 19", "tokens = 19, s = -inf");
    assert!(properties::descriptor(text.as_bytes()));
    let signature = Kernel::from_descriptor("tiny.toml", &text).build().unwrap().signature;
    let bits = signature.scalars[1].element.encode(signature.test_cases[0]["s"]);
    assert_eq!(f32::from_bits(bits), f32::NEG_INFINITY);

    let (text, folder) = (text.replace("-inf", "nan"), crate::Folder::new());
    assert!(properties::descriptor(text.as_bytes()));
    let printed = Kernel::from_descriptor("tiny.toml", &text).build().unwrap().to_string();
    assert!(properties::tile_ir(printed.as_bytes()), "{printed}");
    folder.write("nan.toml", text);
    assert!(folder.run("verify nan.toml --device cpu").unwrap().contains("s=NaN"));
}
