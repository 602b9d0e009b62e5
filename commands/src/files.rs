//! Writes a command's output files together: none appears until all have been written whole.

use anyhow::{Context, Result, ensure};
use std::fs::DirEntry;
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

/// A folder that is filled out of sight. Dropping it removes what it holds.
pub struct NewFolder {
    /// It is private, so the folder is made inside it, with the user's usual permissions.
    staging: TempDir,
    path: PathBuf,
    /// An empty folder is kept, since it may be a link, a mount point or the working folder.
    was_there: bool,
}

impl NewFolder {
    /// Refuses a path at which there is anything but an empty folder.
    pub fn check(path: &Path) -> Result<()> {
        let is_free = match path.symlink_metadata() {
            Ok(_) => path.read_dir().is_ok_and(|mut it| it.next().is_none()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => true,
            Err(error) => return Err(error).with_context(|| cannot_write(path)),
        };
        ensure!(is_free, "{} is there already; name a new or empty folder", path.display());
        Ok(())
    }

    pub fn new(path: &Path) -> Result<NewFolder> {
        let was_there = path.is_dir();
        let above = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let place = if was_there { path } else { above };
        let staging = std::fs::create_dir_all(place).and_then(|()| temporary().tempdir_in(place));
        let staging = staging.with_context(|| cannot_write(path))?;
        Ok(NewFolder { staging, path: path.into(), was_there })
    }

    /// `file` is a path inside the folder.
    pub fn add(&self, file: &str, bytes: &[u8]) -> Result<()> {
        let staged = self.staged().join(file);
        let folder = staged.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = folder.and_then(|()| std::fs::write(&staged, bytes));
        written.with_context(|| cannot_write(&self.path.join(file)))
    }

    /// Puts it in its place. In a folder that was there, files come after the folders that they list.
    pub fn finish(self) -> Result<()> {
        let moved = || {
            if !self.was_there {
                return std::fs::rename(self.staged(), &self.path);
            }
            let mut entries = self.staged().read_dir()?.collect::<Result<Vec<_>, _>>()?;
            entries.sort_by_key(|entry| entry.path().is_file());
            let lift =
                |entry: DirEntry| std::fs::rename(entry.path(), self.path.join(entry.file_name()));
            entries.into_iter().try_for_each(lift)
        };
        moved().with_context(|| cannot_write(&self.path))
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
