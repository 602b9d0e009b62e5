//! The cache gives what compiling would, and only that.

use crate::{SCALE, fast, kernels, scale};
use std::{fs, thread};
use tilekiln_driver::{Compiler, Numerics, Options};
use tilekiln_dsl::Kernel;

#[test]
fn editing_one_descriptor_recompiles_only_that_layer() {
    let folder = tempfile::tempdir().unwrap();
    let compiler = Compiler::new().with_cache(folder.path().join("cache"));
    let options = [fast("spirv-portable"), fast("gfx1201"), fast("sm_89")];
    let counts = |layer: Kernel| {
        let kernels = [kernels::product(), scale(SCALE).named("other"), layer];
        let report = compiler.build(&kernels, &options, &folder.path().join("out")).unwrap();
        [report.compiled, report.reused]
    };
    assert_eq!(counts(scale(SCALE)), [9, 0]);
    assert_eq!(counts(scale(&SCALE.replace("* 3", "* 5"))), [3, 6]);
    let moved = Kernel::from_descriptor("elsewhere/scale.toml", format!("# A comment\n{SCALE}"));
    assert_eq!(counts(moved), [0, 9]);
}

#[test]
fn each_target_and_mode_has_its_own_entry() {
    let folder = tempfile::tempdir().unwrap();
    let compiler = Compiler::new().with_cache(folder.path());
    let options = Options::list(&["sm_80", "sm_89"], Numerics::COMPILED).unwrap();
    for is_reused in [false, true] {
        for options in &options {
            let binary = compiler.compile(&kernels::product(), options).unwrap();
            let fresh = Compiler::new().compile(&kernels::product(), options).unwrap();
            assert_eq!(
                (binary.reused, binary.entry, binary.bytes),
                (is_reused, fresh.entry, fresh.bytes)
            );
        }
    }
}

#[test]
fn a_corrupt_entry_is_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    let compiler = Compiler::new().with_cache(folder.path());
    let compile = || compiler.compile(&scale(SCALE), &fast("sm_80")).unwrap();
    let right = compile().bytes;
    let path = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let entry = fs::read(&path).unwrap();
    let mut flipped = entry.clone();
    *flipped.last_mut().unwrap() ^= 1;

    let elsewhere = tempfile::tempdir().unwrap();
    Compiler::new().with_cache(elsewhere.path()).compile(&scale(SCALE), &fast("sm_89")).unwrap();
    let misnamed = fs::read(elsewhere.path().read_dir().unwrap().next().unwrap().unwrap().path());
    for damaged in [&[][..], &entry[..20], &entry[..entry.len() - 9], &flipped, &misnamed.unwrap()]
    {
        fs::write(&path, damaged).unwrap();
        let (rebuilt, again) = (compile(), compile());
        assert_eq!([rebuilt.reused, again.reused], [false, true]);
        assert!(rebuilt.bytes == right && again.bytes == right);
    }
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_time() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let compiler = Compiler::new().with_cache(file.path());
    let reused = [(); 2].map(|()| compiler.compile(&scale(SCALE), &fast("sm_80")).unwrap().reused);
    assert_eq!(reused, [false, false]);
}

#[test]
fn builds_may_share_a_cache_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let compile =
        |compiler: Compiler| compiler.compile(&scale(SCALE), &fast("gfx1201")).unwrap().bytes;
    let right = compile(Compiler::new());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(compile(Compiler::new().with_cache(folder.path())) == right));
        }
    });
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
