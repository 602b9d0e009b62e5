//! Folders of binaries, their manifests, and the stages' text.

use crate::{SCALE, fast, kernels, scale};
use std::fs;
use tilekiln_driver::{Compiler, Manifest, Numerics, Options, Stage};

fn files(manifest: &Manifest) -> Vec<&str> {
    manifest.kernels.iter().flat_map(|kernel| &kernel.binaries).map(|b| b.file.as_str()).collect()
}

#[test]
fn exact_files_are_marked_only_beside_fast_ones() {
    let folder = tempfile::tempdir().unwrap();
    let mut options = Options::list(&["gfx1100", "sm_80", "sm_80"], &[Numerics::Exact]).unwrap();
    options.extend([fast("sm_80"), fast("spirv-xe2")]);
    let report = Compiler::new().build(&[scale(SCALE)], &options, folder.path()).unwrap();
    let expected =
        ["gfx1100/scale.hsaco", "sm_80/scale.exact.ptx", "sm_80/scale.ptx", "spirv-xe2/scale.spv"];
    assert_eq!(files(&report.manifest), expected);

    let read = |file: &str| fs::read(folder.path().join(file)).unwrap();
    assert_eq!(
        serde_json::from_slice::<Manifest>(&read("manifest.json")).unwrap(),
        report.manifest
    );
    assert!(read(expected[0]).starts_with(b"\x7fELF"));
    assert!(read(expected[3]).starts_with(&0x0723_0203u32.to_le_bytes()));
}

#[test]
fn a_failed_build_reports_every_kernel_and_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let build = |kernels: &[_]| Compiler::new().build(kernels, &[fast("sm_80")], folder.path());
    let wrong = scale(&SCALE.replace("output", "outptu"));
    let error = build(&[kernels::product(), wrong, scale(SCALE).named("../up")]).unwrap_err();
    assert!(["`outptu`", "../up"].iter().all(|part| error.to_string().contains(part)), "{error}");
    let error = build(&[scale(SCALE), kernels::product().named("Scale")]).unwrap_err();
    assert!(error.to_string().starts_with("error: two kernels are named `Scale`"), "{error}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_build_adds_to_an_earlier_one_and_leaves_no_outdated_binary() {
    let folder = tempfile::tempdir().unwrap();
    let build = |kernel, options| Compiler::new().build(&[kernel], &[options], folder.path());
    let read = |file: &str| fs::read(folder.path().join(file)).unwrap();
    build(scale(SCALE), fast("sm_80")).unwrap();
    build(kernels::product(), fast("sm_80")).unwrap();
    let report = build(scale(SCALE), fast("sm_89")).unwrap();
    assert_eq!(
        files(&report.manifest),
        ["sm_80/product.ptx", "sm_80/scale.ptx", "sm_89/scale.ptx"]
    );
    assert_eq!(report.files, ["sm_89/scale.ptx"]);

    let (before, changed) =
        (read("sm_80/scale.ptx"), SCALE.replacen("value = \"", "value = \"1 + ", 1));
    let report = build(scale(&changed), Options::new("sm_89", Numerics::Exact).unwrap()).unwrap();
    assert_eq!(report.files, ["sm_89/scale.exact.ptx", "sm_80/scale.ptx", "sm_89/scale.ptx"]);
    assert_ne!(read("sm_80/scale.ptx"), before);

    let error = build(scale(SCALE).named("Scale"), fast("sm_80")).unwrap_err();
    assert!(error.to_string().contains("has the kernel `scale` already"), "{error}");
    fs::remove_dir_all(folder.path().join("sm_80")).unwrap();
    let report = build(scale(&changed), fast("sm_89")).unwrap();
    assert_eq!(files(&report.manifest), ["sm_89/scale.ptx", "sm_89/scale.exact.ptx"]);
}

#[test]
fn builds_at_the_same_time_all_reach_the_manifest() {
    let folder = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d", "e", "f"] {
            let (kernels, folder) = ([scale(SCALE).named(name)], folder.path());
            scope.spawn(move || Compiler::new().build(&kernels, &[fast("sm_80")], folder).unwrap());
        }
    });
    let json = fs::read(folder.path().join("manifest.json")).unwrap();
    assert_eq!(serde_json::from_slice::<Manifest>(&json).unwrap().kernels.len(), 6);
}

#[test]
fn a_manifest_that_is_not_ours_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("manifest.json");
    for text in [
        r#"{"manifest_version": 3, "name": "An extension", "version": "1.0"}"#,
        r#"{"version": 1, "kernels": [], "author": "another program"}"#,
        r#"{"version": 1, "kernels": ["python3"]}"#,
        r#"{"version": 99, "kernels": []}"#,
        "",
    ] {
        fs::write(&path, text).unwrap();
        let error = Compiler::new().build(&[scale(SCALE)], &[fast("sm_80")], folder.path());
        assert!(error.unwrap_err().to_string().contains("manifest.json is not a manifest that"));
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn each_stage_has_its_text() {
    let emit = |target, stage: &str| {
        let stage: Stage = stage.parse().unwrap();
        Compiler::new().emit(&kernels::product(), &fast(target), stage)
    };
    for (target, stage, expected) in [
        ("sm_80", "tile", "gemm"),
        ("gfx1201", "lane", "mma"),
        ("gfx1201", "llvm", "@llvm.amdgcn.wmma.f32.16x16x16.f16"),
        ("gfx1201", "asm", "v_wmma_f32_16x16x16_f16"),
        ("sm_80", "asm", "mma.sync"),
        ("spirv-xe2", "asm", "OpCooperativeMatrixMulAddKHR"),
    ] {
        assert!(emit(target, stage).unwrap().contains(expected), "{target} {stage}");
    }
    assert!(emit("sm_80", "llvm").unwrap_err().to_string().contains("only AMD targets"));
}

#[test]
fn only_code_objects_have_resources() {
    let compile = |target| Compiler::new().compile(&kernels::product(), &fast(target)).unwrap();
    assert!(compile("gfx1201").resources().is_some_and(|used| used.vgprs >= 8));
    assert_eq!(compile("sm_89").resources(), None);
}

/// Whatever later releases add, they keep what this file says.
#[test]
fn a_stored_version_1_manifest_opens() {
    fn holds(new: &serde_json::Value, old: &serde_json::Value) -> bool {
        use serde_json::Value::{Array, Object};
        match (new, old) {
            (Object(_), Object(old)) => old.iter().all(|(key, old)| holds(&new[key], old)),
            (Array(new), Array(old)) => {
                new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
            }
            _ => new == old,
        }
    }
    let text = include_str!("../stored/v1/manifest.json");
    let manifest: Manifest = serde_json::from_str(text).unwrap();
    assert!(files(&manifest).contains(&"gfx1201/dec1.hsaco"));
    assert!(holds(&serde_json::to_value(manifest).unwrap(), &text.parse().unwrap()));
}
