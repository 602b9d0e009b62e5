//! `tilekiln inspect` on whole files. `tests/hostile` gives it damaged ones.

mod agreement;
mod containers;
mod ours;
mod samples;
mod scans;

use serde_json::Value;
use std::path::Path;
use std::process::Command;
use tempfile::NamedTempFile;

/// The command's standard output, or with any other status than 0 its standard error.
#[track_caller]
fn finish(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{error}");
    if status == 0 { out } else { error }
}

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_tilekiln"))
}

#[track_caller]
fn inspect(file: impl AsRef<Path>, flags: &str, status: i32) -> String {
    finish(program().arg("inspect").arg(file.as_ref()).args(flags.split_whitespace()), status)
}

#[track_caller]
fn json(file: impl AsRef<Path>, flags: &str) -> Value {
    serde_json::from_str(&inspect(file, &format!("{flags} --json"), 0)).unwrap()
}

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

/// One field of each item of a list.
fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

/// `found` may have more fields than `expected`, but no list in it has more items.
#[track_caller]
fn assert_holds(found: &Value, expected: &Value) {
    fn compare(found: &Value, expected: &Value, place: &str) -> Result<(), String> {
        match (found, expected) {
            (Value::Object(found), Value::Object(fields)) => {
                fields.iter().try_for_each(|(k, v)| {
                    let place = format!("{place}/{k}");
                    compare(found.get(k).ok_or_else(|| format!("{place} is missing"))?, v, &place)
                })
            }
            (Value::Array(found), Value::Array(items)) if found.len() == items.len() => (0..)
                .zip(found.iter().zip(items))
                .try_for_each(|(i, (found, item))| compare(found, item, &format!("{place}/{i}"))),
            _ if found == expected => Ok(()),
            _ => Err(format!("{place} is {found}\nand not {expected}")),
        }
    }
    if let Err(difference) = compare(found, expected, "") {
        panic!("{}: {difference}", found["file"]);
    }
}

/// Each of `lines` starts a line of the text, however that is spaced.
#[track_caller]
fn assert_shows(text: &str, lines: &[&str]) {
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + " ";
    for line in lines {
        assert!(text.lines().any(|found| words(found).starts_with(&words(line))), "{line}\n{text}");
    }
}
