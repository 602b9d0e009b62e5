//! An export's folder, which is filled out of sight.
//!
//! The staging folder's name follows from the destination, so a later export finds what a killed
//! one left there, and clears it away. A lock tells such remains from an export that still runs.

use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use tilekiln_system::files::STAGED_PREFIX;

const STAGING: &str = ".tilekiln-export";
/// In the staging folder: the files that wait, and the journal.
const WAITING: &str = "new";
const JOURNAL: &str = "journal";

/// Dropping it removes what has not been put in place.
pub struct NewFolder {
    path: PathBuf,
    /// An empty folder is kept, since it may be a link, a mount point or the working folder.
    was_there: bool,
    staging: PathBuf,
    /// It is locked, and lists the entries that have been moved into a folder that was there.
    journal: File,
}

impl NewFolder {
    /// Refuses a path at which there is anything but an empty folder, or an unfinished export.
    pub fn check(path: &Path) -> Result<()> {
        let journal = fs::read_to_string(path.join(STAGING).join(JOURNAL)).unwrap_or_default();
        let is_ours = |entry: io::Result<fs::DirEntry>| {
            let name = entry.ok().and_then(|entry| entry.file_name().into_string().ok());
            name.is_some_and(|name| name.starts_with(STAGED_PREFIX) || lists(&journal, name))
        };
        let is_free = match path.symlink_metadata() {
            Ok(_) => path.read_dir().is_ok_and(|mut entries| entries.all(is_ours)),
            Err(error) if error.kind() == ErrorKind::NotFound => true,
            Err(error) => return Err(error).with_context(|| cannot_write(path)),
        };
        ensure!(is_free, "{} is there already; name a new or empty folder", path.display());
        Ok(())
    }

    pub fn new(path: &Path) -> Result<NewFolder> {
        let was_there = path.is_dir();
        let staging = if was_there {
            path.join(STAGING)
        } else {
            let mut name = OsString::from(format!("{STAGING}-"));
            name.push(path.file_name().with_context(|| cannot_write(path))?);
            path.with_file_name(name)
        };
        let journal = fs::create_dir_all(&staging).and_then(|()| {
            let path = staging.join(JOURNAL);
            File::options().read(true).write(true).create(true).truncate(false).open(path)
        });
        let journal = journal.with_context(|| cannot_write(path))?;
        // Any other error is from a file system that has no locks.
        if let Err(TryLockError::WouldBlock) = journal.try_lock() {
            bail!("another export is writing {}; wait for it, or name another", path.display());
        }
        let mut folder = NewFolder { path: path.into(), was_there, staging, journal };
        folder.roll_back().with_context(|| cannot_write(path))?;
        NewFolder::check(path)?;
        Ok(folder)
    }

    /// `file` is a path inside the folder.
    pub fn add(&self, file: &str, bytes: &[u8]) -> Result<()> {
        let staged = self.staging.join(WAITING).join(file);
        let folder = staged.parent().map_or(Ok(()), fs::create_dir_all);
        let written = folder.and_then(|()| fs::write(&staged, bytes));
        written.with_context(|| cannot_write(&self.path.join(file)))
    }

    /// Puts it in its place.
    pub fn finish(mut self) -> Result<()> {
        let moved = if self.was_there {
            self.move_entries().and_then(|()| self.journal.set_len(0))
        } else {
            fs::rename(self.staging.join(WAITING), &self.path)
        };
        moved.with_context(|| cannot_write(&self.path))
    }

    /// Files come after the folders that they list.
    fn move_entries(&mut self) -> io::Result<()> {
        let mut entries = self.staging.join(WAITING).read_dir()?.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_key(|entry| entry.path().is_file());
        entries.into_iter().try_for_each(|entry| {
            writeln!(self.journal, "{}", entry.file_name().display())?;
            fs::rename(entry.path(), self.path.join(entry.file_name()))
        })
    }

    /// Removes all that an unfinished export has written, but for the journal's file.
    fn roll_back(&mut self) -> io::Result<()> {
        let mut journal = String::new();
        self.journal.rewind()?;
        self.journal.read_to_string(&mut journal)?;
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        let moved = entries.filter(|entry| lists(&journal, entry.file_name()));
        for path in moved.map(|entry| entry.path()).chain([self.staging.join(WAITING)]) {
            if path.is_dir() {
                fs::remove_dir_all(path)?;
            } else if path.exists() {
                fs::remove_file(path)?;
            }
        }
        self.journal.set_len(0)?;
        self.journal.rewind()
    }
}

impl Drop for NewFolder {
    fn drop(&mut self) {
        // If this fails, the next export tries again.
        self.roll_back().and_then(|()| fs::remove_dir_all(&self.staging)).ok();
    }
}

fn lists(journal: &str, name: impl Into<OsString>) -> bool {
    let name = name.into();
    journal.lines().any(|line| name == line)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(path: &Path, file: &str) -> NewFolder {
        NewFolder::check(path).unwrap();
        let folder = NewFolder::new(path).unwrap();
        folder.add(file, b"bytes").unwrap();
        folder.add("replay.json", b"{}").unwrap();
        folder
    }

    #[test]
    fn entries_that_a_killed_export_moved_are_replaced_and_no_others() {
        let out = tempfile::tempdir().unwrap();
        let (out, mut killed) = (out.path(), filled(out.path(), "buffers/old"));
        killed.move_entries().unwrap();
        killed.journal.unlock().unwrap();
        std::mem::forget(killed);

        fs::write(out.join("mine"), "mine").unwrap();
        assert!(NewFolder::check(out).unwrap_err().to_string().contains("is there already"));
        fs::remove_file(out.join("mine")).unwrap();
        filled(out, "buffers/new").finish().unwrap();
        assert!(out.join("buffers/new").exists() && !out.join("buffers/old").exists());
        assert_eq!(out.read_dir().unwrap().count(), 2);
        assert!(NewFolder::check(out).is_err());
    }

    #[test]
    fn an_export_that_still_runs_is_left_alone() {
        let above = tempfile::tempdir().unwrap();
        for out in [above.path().join("new"), above.path().join("new/buffers/empty")] {
            let running = filled(&out, "buffers/empty/file");
            let refusal = NewFolder::new(&out).err().unwrap().to_string();
            assert!(refusal.contains("another export is writing"), "{refusal}");
            running.finish().unwrap();
            fs::remove_file(out.join("buffers/empty/file")).unwrap();
        }
    }
}
