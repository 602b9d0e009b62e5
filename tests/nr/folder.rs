//! A folder in which to run the program.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    /// A folder in which `script` has run.
    pub fn made_by(script: &str) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.python(script);
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a script here, with NumPy as `np` and the oracle as `nr`.
    #[track_caller]
    pub fn python(&self, script: &str) {
        let script = format!("import numpy as np, nr_oracle as nr\n{script}");
        let oracle = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/oracle");
        let mut python = Command::new("python3");
        python.args(["-B", "-c", &script]).env("PYTHONPATH", oracle).current_dir(&self.0);
        assert!(python.status().expect("python3 is on the path").success(), "{script}");
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tilekiln"));
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
    }

    /// All that the program prints, where it must end with `status`.
    #[track_caller]
    pub fn run(&self, arguments: &str, status: i32) -> String {
        let output = self.command(arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}\n{text}");
        text
    }

    pub fn contents(&self) -> Vec<(std::ffi::OsString, Option<Vec<u8>>)> {
        let entries = self.0.path().read_dir().unwrap().map(Result::unwrap);
        let mut all: Vec<_> =
            entries.map(|it| (it.file_name(), fs::read(it.path()).ok())).collect();
        all.sort();
        all
    }
}

pub const SMALL: &str = "--synthetic 1 --device cpu --field 64x64";
