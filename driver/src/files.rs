//! Files that appear whole or not at all.

use sha2::{Digest, Sha256};
use std::io::{self, Write};
use std::path::Path;
use tempfile::TempPath;

/// Starts the name of a file that is being written. Only a killed build leaves one.
pub const STAGED_PREFIX: &str = ".tilekiln-";

/// A digest as a manifest gives it.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Writes `bytes` beside `path`, making its folder, and renames that file into place.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    stage(path, bytes)?.persist(path).map_err(|failure| failure.error)
}

/// The first half of [`write_whole`]. Dropping the result removes the file.
pub fn stage(path: &Path, bytes: &[u8]) -> io::Result<TempPath> {
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    // `make_in` leaves the permissions to the umask; a temporary file's are for its owner alone.
    let mut file = tempfile::Builder::new()
        .prefix(STAGED_PREFIX)
        .make_in(folder, |path| std::fs::File::create_new(path))?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file.into_temp_path())
}
