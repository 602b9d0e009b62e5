//! Builds that run out of disk or are killed, and builds from other folders.

use crate::{Folder, TINY};
use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::{env, fs};
use tilekiln_driver::{Compiler, Numerics, Options};
use tilekiln_dsl::Kernel;

/// No file may pass 512 bytes times this. A write that would is an error if the signal is ignored,
/// as on a full disk, and otherwise kills the process in the middle of the file.
fn limits(blocks: u32, is_killed: bool) -> String {
    format!("{} ulimit -f {blocks}", if is_killed { "" } else { "trap '' XFSZ;" })
}

/// Each file below `folder` and its bytes, apart from what a killed build was writing.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            all.extend(files(&entry.path()).into_iter().map(|file| (name.join(file.0), file.1)));
        } else if !name.to_string_lossy().starts_with(".tilekiln-") {
            all.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    all
}

#[test]
fn a_full_disk_or_a_kill_leaves_the_last_build_and_the_next_recovers() {
    let folder = Folder::new();
    let build = |out: &str| format!("build tiny.toml --target sm_80,spirv-portable --out {out}");
    folder.run(&build("made")).unwrap();
    folder.write("tiny.toml", TINY.replace("\"f16\", \"store", "\"relu\", \"f16\", \"store"));
    folder.run(&build("clean")).unwrap();
    let (old, new) = (files(&folder.path("made")), files(&folder.path("clean")));
    let sizes = ["sm_80/tiny.ptx", "spirv-portable/tiny.spv"].map(|at| new[Path::new(at)].len());
    assert!(old != new && sizes[0] + 512 < sizes[1], "the second file is the one to fail");
    for is_killed in [false, true] {
        for blocks in [0, 1, sizes[0].div_ceil(512) as u32] {
            let output =
                folder.command(&limits(blocks, is_killed), &build("made")).output().unwrap();
            let error = String::from_utf8(output.stderr).unwrap();
            assert_eq!(output.status.signal().is_some(), is_killed, "{error}");
            assert!(is_killed || error.starts_with("error: cannot write made/"), "{error}");
            assert!(files(&folder.path("made")) == old);
        }
    }
    folder.run(&build("made")).unwrap();
    assert!(files(&folder.path("made")) == new);
}

#[test]
fn a_full_disk_or_a_kill_leaves_no_wrong_entry_in_the_cache() {
    const CACHE: &str = "TILEKILN_TEST_CACHE";
    let compile = |compiler: Compiler| {
        let options = Options::new("sm_80", Numerics::Fast).unwrap();
        compiler.compile(&Kernel::from_descriptor("tiny.toml", TINY), &options).unwrap()
    };
    let right = compile(Compiler::new()).bytes;
    if let Some(cache) = env::var_os(CACHE) {
        return assert!(compile(Compiler::new().with_cache(cache)).bytes == right);
    }
    for is_killed in [false, true] {
        let cache = tempfile::tempdir().unwrap();
        let mut again = crate::limited(&limits(1, is_killed), env::current_exe().unwrap());
        again.args(["--exact", std::thread::current().name().unwrap()]).env(CACHE, cache.path());
        assert_eq!(again.output().unwrap().status.success(), !is_killed);
        assert_eq!(cache.path().read_dir().unwrap().count(), usize::from(is_killed));
        let next = [(); 2].map(|()| compile(Compiler::new().with_cache(cache.path())));
        assert_eq!(next.map(|it| (it.reused, it.bytes == right)), [(false, true), (true, true)]);
    }
}

#[test]
fn a_full_disk_leaves_no_part_of_an_output() {
    let folder = Folder::new();
    let run = "run tiny.toml --device cpu --out made --trace";
    let output = folder.command(&limits(2, false), run).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(error.starts_with("error: cannot write made/trace_") || error.contains("made/out_"));
    assert_eq!(
        (output.status.code(), folder.path("made").read_dir().unwrap().count()),
        (Some(1), 0)
    );
}

#[test]
fn the_same_input_gives_the_same_bytes_from_any_folder() {
    let (near, far) = (Folder::new(), Folder::new());
    far.write("a b/層/tiny.toml", format!("# Moved\r\n{}", TINY.replace('\n', "\r\n")));
    let rest = "mlp_64 --target sm_89,gfx1201,spirv-xe2 --out made";
    near.run(&format!("build tiny.toml {rest}")).unwrap();
    let absolute = far.path("a+b/層/tiny.toml");
    let mut build = far.command(":", &format!("build {} {rest}", absolute.display()));
    build.env("TMPDIR", far.path("a b")).env("NUM_JOBS", "1");
    assert!(build.output().unwrap().status.success());
    let made = files(&near.path("made"));
    assert!(made.len() == 7 && made == files(&far.path("made")));
}
