//! Damaged, lying and unusual input, in 1 GiB of address space. `docs/limits.md` states the limits.

#![cfg(unix)]

mod builds;
mod damage;
mod inspected;
mod libraries;
mod names;
mod ordinary;
mod program;
#[path = "../../fuzz/src/lib.rs"]
mod properties;
#[path = "../inspect/samples.rs"]
mod samples;
mod seeded;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_tilekiln");
const MEMORY_CAP: &str = "ulimit -v 1048576";
const TINY: &str = include_str!("../drivers/tiny.toml");

/// A file of the repository, whose root is where tests run.
fn own(path: &str) -> Vec<u8> {
    fs::read(path).unwrap()
}

/// `long` under `TILEKILN_LONG`, and otherwise `short`.
fn sweep(short: usize, long: usize) -> usize {
    if std::env::var_os("TILEKILN_LONG").is_some() { long } else { short }
}

/// `program`, started by a shell that has run `limits`.
fn limited(limits: &str, program: impl AsRef<OsStr>) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -c 0; {limits}; exec \"$0\" \"$@\"")]).arg(program);
    // The C library reserves 64 MiB of addresses for each thread's arena.
    shell.env("MALLOC_ARENA_MAX", "2");
    shell
}

/// Runs the calling test again under the cap, and `body` there.
fn under_the_cap(body: impl FnOnce()) {
    const INSIDE: &str = "TILEKILN_UNDER_THE_CAP";
    if std::env::var_os(INSIDE).is_some() {
        return body();
    }
    let mut again = limited(MEMORY_CAP, std::env::current_exe().unwrap());
    again.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    let output = again.env(INSIDE, "1").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{}\n{text}", output.status);
}

/// A folder that holds `tiny.toml`, and in which the program runs.
struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("tiny.toml", TINY);
        folder
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Runs a script there, with NumPy as `np`.
    #[track_caller]
    fn python(&self, script: &str) {
        let mut python = Command::new("python3");
        python.args(["-c", &format!("import numpy as np\n{script}")]).current_dir(&self.0);
        assert!(python.status().unwrap().success(), "{script}");
    }

    /// The program. In an argument, `+` stands for a space.
    fn command(&self, limits: &str, arguments: &str) -> Command {
        let mut command = limited(limits, PROGRAM);
        command.args(arguments.split(' ').map(|word| word.replace('+', " "))).current_dir(&self.0);
        command
    }

    /// The program's output, or its error. Any other ending under the cap fails the test.
    #[track_caller]
    fn run(&self, arguments: &str) -> Result<String, String> {
        let output = self.command(MEMORY_CAP, arguments).output().unwrap();
        let [out, error] =
            [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        let is_clean = !error.contains("panicked") && !error.contains("internal compiler error");
        match output.status.code() {
            Some(0) if is_clean => Ok(out),
            Some(1) if is_clean && error.contains("error: ") => Err(error),
            _ => panic!("`{arguments}` in {:?} ended with {}\n{error}", self.0, output.status),
        }
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, words: &str) {
        let error = self.run(arguments).unwrap_err();
        assert!(error.contains(words), "{arguments}\n{error}");
    }
}
