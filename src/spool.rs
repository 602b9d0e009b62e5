//! Holds a long run's outputs in a file with no name, so that a run that is killed leaves nothing.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use tilekiln_commands::files::Outputs;

pub struct Spool {
    file: File,
    /// Each output, and its length.
    held: Vec<(PathBuf, usize)>,
    inputs: BTreeSet<PathBuf>,
}

impl Spool {
    /// Refuses `outputs` that could not be written, or that are one of `inputs` or each other.
    pub fn new(inputs: &[PathBuf], outputs: &[PathBuf]) -> Result<Spool> {
        let first = outputs.first().map_or(Path::new("."), PathBuf::as_path);
        let file = tempfile::tempfile_in(existing_folder(first)?)
            .with_context(|| format!("cannot write {}", first.display()))?;
        let inputs = inputs.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let (spool, mut seen) = (Spool { file, held: Vec::new(), inputs }, BTreeSet::new());
        for path in outputs {
            spool.check(path)?;
            ensure!(
                seen.insert(resolved(path)?),
                "two outputs would be written to {}",
                path.display()
            );
        }
        Ok(spool)
    }

    pub fn add(&mut self, path: PathBuf, bytes: &[u8]) -> Result<()> {
        self.check(&path)?;
        self.file.write_all(bytes).with_context(|| format!("cannot write {}", path.display()))?;
        self.held.push((path, bytes.len()));
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        let mut outputs = Outputs::default();
        self.file.rewind()?;
        for (path, length) in self.held {
            let mut bytes = vec![0; length];
            self.file.read_exact(&mut bytes)?;
            outputs.add(path, &bytes)?;
        }
        outputs.finish()
    }

    fn check(&self, path: &Path) -> Result<()> {
        let (shown, real) = (path.display(), resolved(path)?);
        ensure!(!self.inputs.contains(&real), "{shown} is an input; write the result elsewhere");
        ensure!(!real.is_dir(), "cannot write {shown}: it is a folder");
        existing_folder(path).map(drop)
    }
}

/// Where `path` leads once its missing folders have been made.
fn resolved(path: &Path) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == std::path::Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    Ok(real)
}

/// The nearest folder above `path` that is there already.
fn existing_folder(path: &Path) -> Result<PathBuf> {
    let real = resolved(path)?;
    let found = real.ancestors().skip(1).find(|above| above.exists()).filter(|at| at.is_dir());
    Ok(found
        .with_context(|| format!("cannot write {}: it is below a file", path.display()))?
        .into())
}
