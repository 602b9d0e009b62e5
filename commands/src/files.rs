//! Writes a command's output files together: none appears until all have been written whole.

use anyhow::{Context, Result, ensure};
use std::io::Write;
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// Files that wait beside their final places. Dropping it removes them.
#[derive(Default)]
pub struct Outputs {
    staged: Vec<(TempPath, PathBuf)>,
}

impl Outputs {
    pub fn add(&mut self, path: PathBuf, bytes: &[u8]) -> Result<()> {
        self.add_parts(path, &[bytes])
    }

    /// As `add`, for a file that is `parts` joined.
    pub fn add_parts(&mut self, path: PathBuf, parts: &[&[u8]]) -> Result<()> {
        let staged = stage(&path, parts).with_context(|| cannot_write(&path))?;
        self.staged.push((staged, path));
        Ok(())
    }

    /// Gives the files their names, in the order in which they were added.
    pub fn finish(self) -> Result<()> {
        for (staged, path) in self.staged {
            staged.persist(&path).map_err(|e| e.error).with_context(|| cannot_write(&path))?;
        }
        Ok(())
    }
}

/// Writes a whole file unless there is one already, and says whether it did.
pub fn create(path: &Path, bytes: &[u8]) -> Result<bool> {
    match stage(path, &[bytes]).with_context(|| cannot_write(path))?.persist_noclobber(path) {
        Err(refusal) if refusal.error.kind() == std::io::ErrorKind::AlreadyExists => Ok(false),
        outcome => outcome.map(|()| true).map_err(|e| e.error).with_context(|| cannot_write(path)),
    }
}

/// Whether the name ends in a dot and `extension`, in either case.
pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// What a killed run leaves can be told by its name.
fn temporary() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".tilekiln-");
    builder
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn stage(path: &Path, parts: &[&[u8]]) -> Result<TempPath> {
    ensure!(!path.is_dir(), "it is a folder");
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    // A plain `File` gets the user's usual permissions, where a temporary one is private.
    let mut file = temporary().make_in(folder, |path| std::fs::File::create_new(path))?;
    parts.iter().try_for_each(|part| file.as_file_mut().write_all(part))?;
    Ok(file.into_temp_path())
}
