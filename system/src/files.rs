//! Files that appear whole or not at all. Each is written beside its place, and renamed into it.
//!
//! Missing folders are made, and every error names the file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// Starts the name of a file that is being written. Only a killed process leaves one.
pub const STAGED_PREFIX: &str = ".tilekiln-";

/// Files of which none appears until all have been written. Dropping it removes them.
#[derive(Default)]
pub struct Outputs {
    staged: Vec<(TempPath, PathBuf)>,
}

impl Outputs {
    /// Writes a file, under another name for now.
    pub fn add(&mut self, path: PathBuf, bytes: &[u8]) -> io::Result<()> {
        self.add_parts(path, &[bytes])
    }

    /// As [`Outputs::add`], for a file that is `parts` joined.
    pub fn add_parts(&mut self, path: PathBuf, parts: &[&[u8]]) -> io::Result<()> {
        let staged = stage(&path, parts).map_err(|cause| cannot_write(&path, &cause))?;
        self.staged.push((staged, path));
        Ok(())
    }

    /// Gives the files their names, in the order in which they were added.
    pub fn finish(self) -> io::Result<()> {
        self.staged.into_iter().try_for_each(|(staged, path)| {
            staged.persist(&path).map_err(|failure| cannot_write(&path, &failure.error))
        })
    }
}

/// Writes or replaces one file.
pub fn write(path: PathBuf, bytes: &[u8]) -> io::Result<()> {
    let mut outputs = Outputs::default();
    outputs.add(path, bytes)?;
    outputs.finish()
}

/// Writes a file unless there is one already, and says whether it did.
pub fn create(path: &Path, bytes: &[u8]) -> io::Result<bool> {
    let staged = stage(path, &[bytes]).map_err(|cause| cannot_write(path, &cause))?;
    match staged.persist_noclobber(path) {
        Ok(()) => Ok(true),
        Err(refusal) if refusal.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(failure) => Err(cannot_write(path, &failure.error)),
    }
}

fn stage(path: &Path, parts: &[&[u8]]) -> io::Result<TempPath> {
    // The rename would fail too, but only after other files had been replaced.
    if path.is_dir() {
        return Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder"));
    }
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    // A plain `File` gets the user's usual permissions, where a temporary one is private.
    let mut file = tempfile::Builder::new()
        .prefix(STAGED_PREFIX)
        .make_in(folder, |path| File::create_new(path))?;
    parts.iter().try_for_each(|part| file.as_file_mut().write_all(part))?;
    Ok(file.into_temp_path())
}

fn cannot_write(path: &Path, cause: &io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot write {}: {cause}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_replaced_until_all_are_written() {
        let folder = tempfile::tempdir().unwrap();
        let [file, inner] = ["file", "inner"].map(|name| folder.path().join(name));
        write(file.clone(), b"old").unwrap();
        assert!(create(&inner.join("new"), b"first").unwrap());
        assert!(!create(&file, b"second").unwrap());

        let mut outputs = Outputs::default();
        outputs.add_parts(file.clone(), &[b"ne", b"w"]).unwrap();
        let error = outputs.add(inner.clone(), b"").unwrap_err();
        assert_eq!(error.to_string(), format!("cannot write {}: it is a folder", inner.display()));
        assert_eq!(fs::read(&file).unwrap(), b"old");
        outputs.finish().unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"new");
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    }
}
