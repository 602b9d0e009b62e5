//! The programs that one manifest describes.

#![allow(unsafe_code)]

use crate::program::Contents;
use crate::{Error, Program, Result};
use std::path::{Component, Path};
use tilekiln_ir::manifest::{self, LARGEST_MANIFEST_BYTES, Manifest, Refusal};
use tilekiln_ir::{input, tile};

/// The programs of one `manifest.json`.
#[derive(Clone, Debug)]
pub struct Library {
    programs: Vec<Program>,
}

impl Library {
    /// Reads `manifest.json` in `folder`. Each binary is read when it is loaded.
    ///
    /// # Safety
    ///
    /// A driver runs the binaries, so whenever one is loaded on a GPU, it and the manifest must be as
    /// tilekiln wrote them. The digests reveal damage, but not a forgery.
    pub unsafe fn open(folder: impl AsRef<Path>) -> Result<Library> {
        // SAFETY: the caller's promise is the same.
        unsafe { Library::open_file(&folder.as_ref().join("manifest.json")) }
    }

    /// As [`Library::open`], for a manifest of any name.
    ///
    /// # Safety
    ///
    /// As for [`Library::open`].
    pub unsafe fn open_file(path: &Path) -> Result<Library> {
        let folder = path.parent().unwrap_or(path);
        let locate = |file: &str| {
            let inside = Path::new(file).components().all(|c| matches!(c, Component::Normal(_)));
            inside.then(|| Contents::File(folder.join(file)))
        };
        let about = |error: Error| error.about(path.display());
        let bytes =
            input::read(path, LARGEST_MANIFEST_BYTES).map_err(|e| about(Error::invalid(e)))?;
        let json = input::text(&path.to_string_lossy(), &bytes).map_err(Error::invalid)?;
        Library::read(json, locate).map_err(about)
    }

    /// Takes a manifest's text, and its files by the paths that it gives them.
    ///
    /// # Safety
    ///
    /// As for [`Library::open`].
    pub unsafe fn embedded(
        manifest_json: &str,
        files: &[(&str, &'static [u8])],
    ) -> Result<Library> {
        let locate = |file: &str| {
            let found = files.iter().find(|(path, _)| *path == file);
            found.map(|&(_, bytes)| Contents::Embedded(bytes))
        };
        Library::read(manifest_json, locate).map_err(|error| error.about("the embedded manifest"))
    }

    /// Every program, in the manifest's order.
    pub fn programs(&self) -> &[Program] {
        &self.programs
    }

    /// The program of this name.
    pub fn program(&self, name: &str) -> Result<Program> {
        let found = self.programs.iter().find(|program| program.name() == name).cloned();
        found.ok_or_else(|| Error::unknown("kernel", name, self.programs.iter().map(Program::name)))
    }

    fn read(json: &str, locate: impl Fn(&str) -> Option<Contents>) -> Result<Library> {
        let mut programs = Vec::new();
        for kernel in parse(json)?.kernels {
            let name = format_args!("the kernel {:?}", kernel.signature.name);
            tile::check_signature(&kernel.signature).map_err(|e| Error::invalid(e).about(name))?;
            let mut program = Program::new(kernel.signature);
            for entry in kernel.binaries {
                let contents = locate(&entry.file).ok_or_else(|| {
                    Error::invalid(format_args!("`{}` is not one of its own files", entry.file))
                })?;
                program.binaries.push((entry, contents));
            }
            programs.push(program);
        }
        Ok(Library { programs })
    }
}

impl FromIterator<Program> for Library {
    fn from_iter<I: IntoIterator<Item = Program>>(programs: I) -> Library {
        Library { programs: programs.into_iter().collect() }
    }
}

/// The library of the `MANIFEST` and `FILES` that `tilekiln_driver::build_script` wrote. Generated
/// code calls it, so that a crate that forbids `unsafe` code can have launchers.
#[doc(hidden)]
#[macro_export]
macro_rules! built_library {
    ($manifest:ident, $files:ident) => {
        // SAFETY: the compiler wrote both in this build.
        unsafe { $crate::Library::embedded($manifest, $files) }
    };
}

fn parse(json: &str) -> Result<Manifest> {
    manifest::parse(json).map_err(|refusal| match refusal {
        Refusal::Version(_) => Error::unsupported(refusal),
        Refusal::TooLarge | Refusal::Malformed(_) => Error::invalid(refusal),
    })
}
