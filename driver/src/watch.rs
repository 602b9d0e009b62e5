//! Asks Cargo to run a build script again when a file that may be missing appears or changes.

use std::io;
use std::path::Path;

/// Cargo takes a missing file for a changed one, and would compile the package at every build. But
/// in a folder that it watches, it passes over a link to nothing. So while `file` is missing, Cargo
/// watches such a link, in `folder`.
pub fn optional_file(file: &Path, folder: &Path) {
    std::fs::remove_dir_all(folder).ok();
    if file.exists() {
        println!("cargo::rerun-if-changed={}", file.display());
    } else if link(file, folder).is_ok() {
        println!("cargo::rerun-if-changed={}", folder.display());
    }
}

#[cfg(unix)]
fn link(file: &Path, folder: &Path) -> io::Result<()> {
    use std::time::{Duration, SystemTime};
    std::fs::create_dir(folder)?;
    std::os::unix::fs::symlink(std::path::absolute(file)?, folder.join("link"))?;
    // The folder itself must not look newer than this run.
    std::fs::File::open(folder)?.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1))
}

#[cfg(not(unix))]
fn link(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
