//! The files that `samples.py` makes, and those that `scripts/tools` takes from Windows wheels.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// It is kept until the script changes, and appears whole or not at all.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    (include_str!("samples.py"), include_str!("module.hip")).hash(&mut hasher);
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let folder = cache.join(format!("samples-{:x}", hasher.finish()));
    let lock = fs::File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.exists() {
        let staging = tempfile::tempdir_in(cache).unwrap();
        let mut python = Command::new("python3");
        let output = python.arg("tests/inspect/samples.py").arg(staging.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::rename(staging.keep(), &folder).unwrap();
    }
    folder
});

/// A name with a folder, such as `win32/glfw/glfw3.dll`, is that of a wheel's file.
pub fn path(name: &str) -> PathBuf {
    if !name.contains('/') {
        return FOLDER.join(name);
    }
    Path::new(&std::env::var_os("TILEKILN_TEST_WHEELS").expect("source scripts/tools")).join(name)
}

pub fn read(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap()
}
