//! Writing a layer: `new`, the commands that take its path, its errors, and making it built in.

use super::{ROOT, fails, finish, folder, text, within};
use std::fs;
use std::process::Command;

#[test]
fn every_command_takes_what_new_writes() {
    let folder = folder(&[]);
    for (arguments, words) in [
        ("new own/my-layer", "tilekiln run own/my-layer.toml"),
        ("run own/my-layer.toml --device cpu", "my_layer on cpu"),
        ("verify own/my-layer.toml --device emu:sm_89", "my_layer"),
        ("bench own/my-layer.toml --device cpu --runs 1", "tokens=4096"),
        ("explain own/my-layer.toml", "64x32x64"),
        ("build own/my-layer.toml --target sm_89 --out built", ""),
    ] {
        let (out, _) = finish(&mut within(&folder, arguments), 0);
        assert!(out.contains(words), "{arguments}:\n{out}");
    }
    let read = |path: &str| fs::read_to_string(folder.path().join(path)).unwrap();
    assert!(read("built/sm_89/my_layer.ptx").contains(".entry my_layer"));
    assert!(read("own/my-layer.toml").starts_with("#:schema ./descriptor.schema.json\n"));
    assert_eq!(read("own/descriptor.schema.json"), text("schema"));
}

#[test]
fn new_replaces_nothing() {
    let folder = folder(&[("old.toml", "mine"), ("descriptor.schema.json", "mine")]);
    fails(&mut within(&folder, "new old.toml"), 1, "exists already");
    fails(&mut within(&folder, "new ."), 1, "is a folder");
    finish(&mut within(&folder, "new fresh.toml"), 0);
    for name in ["old.toml", "descriptor.schema.json"] {
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), "mine");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn several_errors_are_drawn_under_their_lines() {
    let text = "\u{feff}summary = \"×\"\r\nversion = 1\r\n\tsumary = 1\r\nphases = []\r\n";
    let marked = "\u{feff}phase = [{ \"é\" = 1, name = \"p\", valeu = 1 }]\nversion = 1\n";
    let folder = folder(&[("a.toml", text), ("b.toml", marked)]);
    let (_, error) = finish(&mut within(&folder, "check a.toml b.toml"), 1);
    for drawn in [
        "error: unknown key `sumary`\n --> a.toml:3:2\n  |\n3 |     sumary = 1\n  |     ^^^^^^\n",
        " --> a.toml:4:1\n  |\n4 | phases = []\n  | ^^^^^^\n",
        "= help: did you mean `phase`?",
        " --> b.toml:1:33\n  |\n1 | phase = [{ \"é\" = 1, name = \"p\", valeu = 1 }]\n",
        &format!("  | {}^^^^^\n", " ".repeat(32)),
    ] {
        assert!(error.contains(drawn), "{drawn}\nis not in\n{error}");
    }
}

/// The kernels' own build script, in a crate that only prints what it embeds.
#[test]
fn a_file_dropped_among_the_layers_is_built_in() {
    let script = fs::read_to_string(format!("{ROOT}/kernels/build.rs")).unwrap();
    let main = r#"fn main() {
        let layers: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/layers.rs"));
        layers.iter().for_each(|(path, text)| println!("{path} {text}"));
    }"#;
    let folder = folder(&[
        ("Cargo.toml", "[package]\nname = \"layers\"\nedition = \"2024\"\n[workspace]\n"),
        ("build.rs", &script),
        ("src/main.rs", main),
        ("layers/old.toml", "1"),
        ("plans/none.toml", ""),
    ]);
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--offline", "--target-dir", "target"]).current_dir(&folder);
    assert_eq!(finish(&mut cargo, 0).0, "kernels/layers/old.toml 1\n");
    fs::write(folder.path().join("layers/new.toml"), "2").unwrap();
    assert_eq!(finish(&mut cargo, 0).0, "kernels/layers/new.toml 2\nkernels/layers/old.toml 1\n");

    let listed = text("kernels");
    let files = fs::read_dir(format!("{ROOT}/kernels/layers")).unwrap().map(|e| e.unwrap().path());
    for path in files.filter(|path| path.extension().is_some_and(|end| end == "toml")) {
        let name = path.file_stem().unwrap().to_str().unwrap().replace('-', "_");
        assert!(listed.lines().any(|line| line.split(' ').next() == Some(&name)), "{name}");
    }
}
