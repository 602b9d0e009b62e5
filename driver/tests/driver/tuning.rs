//! A tuning file's schedules reach the binaries of their kernels and targets, and no others.

use crate::{SCALE, fast, kernels, scale};
use tilekiln_driver::{Compiler, Stage, Tuning};

fn tuning(subgroups: u32) -> Tuning {
    let text = format!("version = 1\n[schedule.scale.sm_89]\nsubgroups = {subgroups}");
    Tuning::parse("t.toml", &text).unwrap()
}

#[test]
fn an_entry_recompiles_only_its_kernel_for_its_target() {
    let folder = tempfile::tempdir().unwrap();
    let build = |tuning| {
        let compiler = Compiler::new().with_cache(folder.path().join("cache")).with_tuning(tuning);
        let (kernels, options) = ([kernels::product(), scale(SCALE)], ["sm_80", "sm_89"].map(fast));
        let report = compiler.build(&kernels, &options, &folder.path().join("out")).unwrap();
        (report.compiled, report.manifest.kernels[1].binaries[1].abi.workgroup_lanes)
    };
    let (compiled, lanes) = build(Tuning::default());
    assert_eq!(compiled, 4);
    assert_eq!(build(tuning(8)), (1, 256));
    assert_eq!(build(tuning(2)), (1, 64));
    assert_eq!(build(Tuning::default()), (0, lanes));
}

#[test]
fn a_schedule_that_is_refused_is_an_error_in_the_file() {
    let (compiler, kernel) = (Compiler::new().with_tuning(tuning(3)), scale(SCALE));
    let error = compiler.compile(&kernel, &fast("sm_89")).unwrap_err().diagnostics()[0].to_string();
    assert!(error.starts_with("t.toml:3:13: cannot compile `scale` for sm_89"), "{error}");
    assert!(error.contains("a power of two"), "{error}");

    let compiler = Compiler::new().with_tuning(tuning(2));
    let other = compiler.emit(&kernel, &fast("sm_89"), Stage::Llvm).unwrap_err();
    assert_eq!(&*other.diagnostics()[0].location.file, "scale.toml");
}
