//! Binaries that assume a layout of cooperative matrices run only where a probe has found it.

use super::adopt::{in_own_process, share};
use super::export::small;
use super::replay::{replay, same, with_replay};
use super::tiny::{halves, refused};
use super::{finish, numpy, spy, tilekiln, validated};
use serde_json::Value;
use std::path::Path;
use tempfile::TempDir;
use tilekiln_ir::Target;
use tilekiln_runtime::ErrorKind::{Invalid, Unsupported};
use tilekiln_runtime::{Arguments, Device, Kernel, Library, LoadOptions, Program};

fn built(targets: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    finish(
        &mut tilekiln(folder.path(), &format!("build matmul_f16 --target {targets} --out .")),
        0,
    );
    folder
}

fn product(folder: &Path) -> Program {
    // SAFETY: our compiler wrote these binaries, and their probes stay inside any buffer of a probe.
    unsafe { Library::open(folder) }.unwrap().program("matmul_f16").unwrap()
}

fn is_right(kernel: &Kernel) -> bool {
    let device = kernel.device();
    let [a, b] =
        [3, 5].map(|period| device.upload(&halves(32 * 32, |index| index % period)).unwrap());
    let c = device.zeroed(32 * 32 * 2).unwrap();
    let arguments = Arguments::new().tensor("a", &a).tensor("b", &b).tensor("c", &c);
    let arguments = ["m", "k", "n"].iter().fold(arguments, |all, name| all.scalar(name, 32));
    kernel.bind(&arguments).unwrap().run().unwrap();
    let sum = |at: u32| (0..32).map(|k| (at / 32 * 32 + k) % 3 * ((k * 32 + at % 32) % 5)).sum();
    c.download().unwrap() == halves(32 * 32, sum)
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn the_right_layout_is_used_and_a_wrong_one_falls_back() {
    for target in Target::all().iter().filter(|target| target.assumes_layouts()) {
        let (name, fallback) = (target.name, target.fallback.unwrap());
        let folder = built(&format!("{name},{fallback}"));
        let program = product(folder.path());
        for (mode, wanted) in [("", name), (":shuffled", fallback)] {
            let device = Device::open(&format!("emu:{name}{mode}")).unwrap();
            let kernel = device.load(&program, &LoadOptions::new()).unwrap();
            assert_eq!(kernel.target(), Some(wanted));
            assert_eq!(device.targets(), [wanted]);
            assert!(is_right(&kernel), "{name}{mode}");
        }
        let device = Device::open(&format!("emu:{name}:shuffled")).unwrap();
        let words = format!(
            "another layout for the {}",
            program.entries().find(|it| it.target == name).unwrap().layouts[0].matrix
        );
        refused(device.load(&program, &LoadOptions::new().target(name)), Unsupported, &[&words]);
    }
}

#[test]
fn a_probe_that_the_driver_cannot_build_falls_back() {
    let folder = built("spirv-xe2-known,spirv-xe2");
    let path = folder.path().join("manifest.json");
    let mut manifest = read(&path);
    let binaries = manifest["kernels"][0]["binaries"].as_array_mut().unwrap();
    let known = binaries.iter_mut().find(|it| it["target"] == "spirv-xe2-known").unwrap();
    known["layouts"][0]["entry"] = "absent".into();
    std::fs::write(&path, manifest.to_string()).unwrap();
    let program = product(folder.path());
    let device = Device::open("emu:spirv-xe2-known:shuffled").unwrap();
    assert_eq!(device.load(&program, &LoadOptions::new()).unwrap().target(), Some("spirv-xe2"));
    let named = LoadOptions::new().target("spirv-xe2-known");
    refused(device.load(&program, &named), Unsupported, &["its probe did not run", "absent"]);
}

#[test]
fn tune_takes_the_target_that_loading_takes() {
    let folder = tempfile::tempdir().unwrap();
    for (mode, wanted) in [("", "spirv-rdna4-known"), (":shuffled", "spirv-rdna4")] {
        let tune = format!("tune mlp_64 --device emu:spirv-rdna4-known{mode} --dry-run --json");
        let text = finish(&mut tilekiln(folder.path(), &tune), 0);
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["searches"][0]["target"], wanted);
    }
}

#[test]
fn a_manifest_states_its_layouts_and_they_are_checked_on_lavapipe() {
    let folder = built("spirv-lavapipe-known");
    let (path, device) = (folder.path().join("manifest.json"), Device::open("vulkan").unwrap());
    let manifest = read(&path);
    assert_eq!(manifest["version"], 3);
    assert_eq!(read(&built("spirv-lavapipe").path().join("manifest.json"))["version"], 1);
    let load = |change: fn(&mut Value)| {
        let mut manifest = manifest.clone();
        change(&mut manifest["kernels"][0]["binaries"][0]["layouts"]);
        std::fs::write(&path, manifest.to_string()).unwrap();
        device.load(&product(folder.path()), &LoadOptions::new())
    };
    assert!(is_right(&load(|_| {}).unwrap()));
    refused(load(|all| all[0]["b"] = all[0]["a"].clone()), Unsupported, &["has another layout"]);
    refused(
        load(|all| all[0]["c"]["lane"].as_array_mut().unwrap().swap(0, 1)),
        Unsupported,
        &["has another layout"],
    );
    refused(load(|all| all.as_array_mut().unwrap().clear()), Invalid, &["missing or damaged"]);
    refused(load(|all| all[0]["a"]["lane"][0][0] = 99.into()), Invalid, &["missing or damaged"]);
}

#[test]
fn an_adopted_queue_is_used_for_a_probe_only_with_leave() {
    in_own_process(|instance| {
        let (_application, device) = share(instance);
        let folder = built("spirv-lavapipe-known,spirv-portable");
        let (program, waiting) = (product(folder.path()), LoadOptions::new().may_wait());
        let load = |options: &LoadOptions| {
            spy::calls();
            let kernel = device.load(&program, options).unwrap();
            let has_submitted = spy::calls().contains(&"vkQueueSubmit");
            assert!(is_right(&kernel));
            (kernel.target().unwrap(), has_submitted)
        };
        assert_eq!(load(&LoadOptions::new()), ("spirv-portable", false));
        assert_eq!(load(&waiting), ("spirv-lavapipe-known", true));
        assert_eq!(load(&waiting), ("spirv-lavapipe-known", false));
    });
}

#[test]
fn an_export_carries_its_probe_and_the_replay_runs_it() {
    let made = with_replay();
    let (folder, options) = (made.path(), "--target spirv-lavapipe-known --set tokens=40");
    finish(&mut small(folder, "export", &format!("{options} --out known")), 0);
    finish(&mut small(folder, "run", &format!("{options} --device vulkan --out run")), 0);
    validated(&mut replay(folder, "known after.out=after"));
    same(folder, &[("after", "run/out_after.out.npy")]);

    let export = read(&folder.join("known/replay.json"));
    assert_eq!(export["version"], 4);
    let [probe] = &export["probes"].as_array().unwrap()[..] else { panic!("{export}") };
    // To the probe, operands in other lanes are as another layout.
    let before = format!("known/{}", probe["before"].as_str().unwrap());
    numpy(
        folder,
        &format!("np.fromfile('{before}', 'u4').reshape(-1, 8)[:, ::-1].tofile('{before}')"),
    );
    let text = finish(&mut replay(folder, "known after.out=unwritten"), 1);
    assert!(
        text.contains("other layouts than spirv-lavapipe-known assumes; export for spirv-lavapipe"),
        "{text}"
    );
    assert!(!folder.join("unwritten").exists());
}

#[test]
fn dec1_keeps_the_validation_layer_silent() {
    let folder = tempfile::tempdir().unwrap();
    for target in ["spirv-lavapipe-known", "spirv-lavapipe-matrix2"] {
        let verify = format!("verify dec1 --device vulkan --target {target} --numerics fast");
        validated(&mut tilekiln(folder.path(), &verify));
    }
}

#[test]
fn a_bf16_layer_takes_matrix_steps_as_an_f16_one_does() {
    let folder = tempfile::tempdir().unwrap();
    for element in ["f16", "bf16"] {
        let layer = format!(
            "version = 1
            tensor = [
                {{ name = 'x', type = '{element}', shape = [64, 128] }},
                {{ name = 'y', type = 'f32', shape = [64, 128], output = true }},
            ]
            weight = [{{ name = 'w', type = '{element}', shape = [128, 128] }}]
            phase = [{{ name = 'sum', value = 'gemm(x, w)', epilogue = ['store(y)'] }}]"
        );
        std::fs::write(folder.path().join(format!("{element}.toml")), layer).unwrap();
    }
    for target in
        ["spirv-xe-hpg-known", "spirv-xe2-known", "spirv-rdna4-known", "spirv-nvidia-matrix2"]
    {
        finish(&mut tilekiln(folder.path(), &format!("verify bf16.toml --device emu:{target}")), 0);
        let [f16, bf16] = ["f16", "bf16"].map(|element| {
            let text = finish(
                &mut tilekiln(
                    folder.path(),
                    &format!("stats {element}.toml --target {target} --json"),
                ),
                0,
            );
            serde_json::from_str::<Value>(&text).unwrap()[0]["per_workgroup"]["instructions"].take()
        });
        let total = |counts: &Value| {
            counts.as_object().unwrap().values().flat_map(Value::as_f64).sum::<f64>()
        };
        assert_eq!(f16["matrix"], bf16["matrix"], "{target}");
        assert!(total(&bf16) <= 1.25 * total(&f16), "{target}: {bf16} against {f16}");
    }
}
