//! A user's names stay text, in files' names and in every language that we write.

use crate::{Folder, TINY};
use std::process::Command;

#[test]
fn a_name_that_is_no_identifier_is_refused_wherever_it_stands() {
    let folder = Folder::new();
    let layer = TINY.replace("\"tokens\" }]", "\"tokens\", group = \"size\" }]");
    for name in ["tokens", "size", "rows", "out", "w", "product"] {
        for bad in ["../up", "C:a", "a\\\\b", "a\\\"b", "a\\n}", "<svg>", "a\\u0000", ""] {
            let text = layer.replacen(&format!("= \"{name}\""), &format!("= \"{bad}\""), 1);
            folder.write("bad.toml", text);
            folder.refuses("run bad.toml --device cpu --out made --trace", "is not a valid name");
        }
    }
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 2);
}

#[test]
fn a_summary_changes_no_binary_and_stays_one_string_of_json() {
    let folder = Folder::new();
    let summary = r#"\"}], */ \n.entry x() {} \u001b[2J \\ <svg/>"#;
    folder.write("odd/tiny.toml", TINY.replace("A product", summary));
    for (file, out) in [("tiny.toml", "."), ("odd/tiny.toml", "odd")] {
        folder.run(&format!("build {file} --target sm_80,gfx1201,spirv-xe2 --out {out}")).unwrap();
    }
    for file in ["sm_80/tiny.ptx", "gfx1201/tiny.hsaco", "spirv-xe2/tiny.spv"] {
        assert!(folder.read(file) == folder.read(&format!("odd/{file}")), "{file}");
    }
    folder.python(
        r#"import json
summary = json.load(open('odd/manifest.json'))['kernels'][0]['signature']['summary']
assert summary.startswith('"}], */ .entry x() {} [2J \\ <svg/> that is'), summary"#,
    );
}

#[test]
fn kernels_may_have_the_names_of_keywords_registers_and_devices() {
    let folder = Folder::new();
    for name in ["add", "sm_80", "define", "memcpy", "v0", "main", "aux", "COM1"] {
        folder.write(&format!("{name}.toml"), TINY);
        for device in ["emu:sm_80", "emu:gfx1201", "emu:spirv-xe2"] {
            folder.run(&format!("verify {name}.toml --numerics exact --device {device}")).unwrap();
        }
        let listed = folder.run(&format!("build {name}.toml --target sm_80 --out made")).unwrap();
        let file = format!("made/sm_80/{name}.ptx");
        assert_eq!(listed.lines().next(), Some(&*file));
        let mut ptxas = Command::new("ptxas");
        assert!(
            ptxas.args(["-arch=sm_80", &file]).current_dir(&folder.0).status().unwrap().success()
        );
    }
}

#[test]
fn a_name_that_a_target_reserves_is_refused_for_that_target() {
    let folder = Folder::new();
    let ptx = ["_", "WARP_SZ", "A7", "function_name", "inlined_at"].map(|name| (name, "sm_80"));
    let elf = ["_DYNAMIC", "_GLOBAL_OFFSET_TABLE_"].map(|name| (name, "gfx1201"));
    for (name, target) in ptx.into_iter().chain(elf) {
        folder.write(&format!("{name}.toml"), TINY);
        folder.refuses(&format!("check {name}.toml --target {target}"), "rename the kernel");
        folder.run(&format!("check {name}.toml --target spirv-xe2")).unwrap();
    }
}
