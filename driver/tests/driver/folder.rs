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
