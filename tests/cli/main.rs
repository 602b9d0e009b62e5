//! The program as a user meets it: listings, reports, files, errors and exit statuses.

mod authoring;
mod auto;
mod checkpoints;
mod counts;
mod errors;
mod files;
mod library;
mod manual;
mod networks;
mod nn;
mod phases;
mod placement;
mod plans;
mod prepared;
mod reports;
mod safetensors;
mod schema;
mod speed;
mod stored;
mod tuning;
mod verify;

use std::process::Command;
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A new folder with these files.
fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

/// Runs Python there, with NumPy as `np` and the layers' reference as `rr`.
#[track_caller]
fn numpy(folder: &TempDir, statements: &str) {
    let script = format!("import numpy as np, rr_oracle as rr\n{statements}");
    let mut python = Command::new("python3");
    python.args(["-B", "-c", &script]).env("PYTHONPATH", format!("{ROOT}/tests/oracle"));
    finish(python.current_dir(folder), 0);
}

/// The program, to be run in `folder`.
fn within(folder: &TempDir, arguments: &str) -> Command {
    let mut command = tilekiln(arguments);
    command.current_dir(folder);
    command
}

/// The program, with these arguments.
fn tilekiln(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tilekiln"));
    command.args(arguments.split_whitespace());
    command
}

/// Standard output and standard error, of a command that must end with `status`.
#[track_caller]
fn finish(command: &mut Command, status: i32) -> (String, String) {
    let output = command.output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{out}{error}");
    (out, error)
}

#[track_caller]
fn text(arguments: &str) -> String {
    finish(&mut tilekiln(arguments), 0).0
}

#[track_caller]
fn json(arguments: &str) -> serde_json::Value {
    serde_json::from_str(&finish(tilekiln(arguments).arg("--json"), 0).0).unwrap()
}

#[track_caller]
fn fails(command: &mut Command, status: i32, words: &str) {
    let (_, error) = finish(command, status);
    assert!(error.starts_with("error: ") && error.contains(words), "{command:?}\n{error}");
    assert!(!error.contains("error: error"), "{error}");
}
