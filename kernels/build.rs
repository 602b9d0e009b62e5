//! Embeds every file under `layers/` and `plans/`, so that a new one needs no other edit.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The descriptors under `folder`, with `/` in their paths on every system. Hidden files are
/// editors' backups and locks.
fn descriptors(folder: &str, found: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let path = format!("{folder}/{name}");
        match name.starts_with('.') {
            false if Path::new(&path).is_dir() => descriptors(&path, found)?,
            false if name.ends_with(".toml") => found.push(path),
            _ => {}
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    embed("layers")?;
    embed("plans")
}

fn embed(folder: &str) -> io::Result<()> {
    println!("cargo::rerun-if-changed={folder}");
    let mut paths = Vec::new();
    descriptors(folder, &mut paths)?;
    paths.sort();
    let mut list = String::from("&[\n");
    for path in paths {
        let name = format!("kernels/{path}");
        match String::from_utf8(fs::read(&path)?) {
            Ok(text) => list += &format!("({name:?}, {text:?}),\n"),
            Err(_) => println!("cargo::error={name} is in UTF-16 or a code page: save it as UTF-8"),
        }
    }
    let out = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?;
    fs::write(PathBuf::from(out).join(format!("{folder}.rs")), list + "]")
}
