//! Writes a command's output files together: none appears until all have been written whole.

use anyhow::{Context, Result, ensure};
use std::io::Write;
use std::path::{Path, PathBuf};
use tempfile::{TempDir, TempPath};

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

/// A folder that is filled beside its final place. Dropping it removes it.
pub struct NewFolder {
    /// It is private, so the folder is made inside it, with the user's usual permissions.
    staging: TempDir,
    path: PathBuf,
}

impl NewFolder {
    /// Refuses a path at which there is anything but an empty folder.
    pub fn check(path: &Path) -> Result<()> {
        let is_free = match path.symlink_metadata() {
            Ok(found) => found.is_dir() && path.read_dir().is_ok_and(|mut it| it.next().is_none()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => true,
            Err(error) => return Err(error).with_context(|| cannot_write(path)),
        };
        let shown = path.display();
        ensure!(
            is_free && path.file_name().is_some(),
            "{shown} is there already; name a new folder"
        );
        Ok(())
    }

    pub fn new(path: &Path) -> Result<NewFolder> {
        let above = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let staging = std::fs::create_dir_all(above).and_then(|()| tempfile::tempdir_in(above));
        Ok(NewFolder { staging: staging.with_context(|| cannot_write(path))?, path: path.into() })
    }

    /// `file` is a path inside the folder.
    pub fn add(&self, file: &str, bytes: &[u8]) -> Result<()> {
        let staged = self.staged().join(file);
        let folder = staged.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = folder.and_then(|()| std::fs::write(&staged, bytes));
        written.with_context(|| cannot_write(&self.path.join(file)))
    }

    /// Gives the folder its name. It replaces only an empty one.
    pub fn finish(self) -> Result<()> {
        // Windows renames over no folder.
        let _ = std::fs::remove_dir(&self.path);
        std::fs::rename(self.staged(), &self.path).with_context(|| cannot_write(&self.path))
    }

    fn staged(&self) -> PathBuf {
        self.staging.path().join("new")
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

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn stage(path: &Path, parts: &[&[u8]]) -> Result<TempPath> {
    ensure!(!path.is_dir(), "it is a folder");
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    // A plain `File` gets the user's usual permissions, where a temporary one is private.
    let mut file =
        tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
    parts.iter().try_for_each(|part| file.as_file_mut().write_all(part))?;
    Ok(file.into_temp_path())
}
