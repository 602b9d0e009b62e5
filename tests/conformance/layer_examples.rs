//! The descriptors in `examples/` against NumPy, and the spellings that must not change a binary.

use crate::files::{Reference, succeed, tilekiln};
use crate::{is_long, modelled, real_devices, targets};
use std::fs;
use tempfile::TempDir;

/// The limits are those that `examples/README.md` states.
fn check(name: &str, sizes: [&str; 2]) {
    let mut places = modelled("emu", &["gfx1201", "sm_89"]);
    places.push(("cpu".into(), None));
    if is_long() {
        places = [real_devices(), modelled("emu", &targets())].concat();
    }
    for size in if is_long() { &sizes } else { &sizes[..1] } {
        let reference = Reference::new(&format!("../../examples/reference.py {{}} {name} {size}"));
        for place in &places {
            for numerics in if is_long() { &["exact", "fast"][..] } else { &["fast"] } {
                let outcome = reference.run(&format!("examples/{name}.toml"), place, numerics);
                outcome.check("out", |d| d.rms <= 0.001 && d.max <= 0.01);
            }
        }
    }
}

#[test]
fn swiglu() {
    check("swiglu", ["70", "1"]);
}

#[test]
fn window_attention() {
    check("window_attention", ["2 9 6", "1 15 14"]);
}

#[test]
fn gemm_gelu() {
    check("gemm_gelu", ["70 45 90", "3 130 1"]);
}

fn binaries(descriptor: &str) -> [Vec<u8>; 2] {
    let folder = TempDir::new().unwrap();
    let (path, out) = (folder.path().join("layer.toml"), folder.path().join("out"));
    fs::write(&path, descriptor).unwrap();
    let options = ["--target", "spirv-portable,sm_89", "--numerics", "fast", "--out"];
    succeed(tilekiln().arg("build").arg(path).args(options).arg(&out));
    ["spirv-portable", "sm_89"].map(|target| {
        fs::read(fs::read_dir(out.join(target)).unwrap().next().unwrap().unwrap().path()).unwrap()
    })
}

#[test]
fn spelling_does_not_change_a_binary() {
    let clean = fs::read_to_string("examples/swiglu.toml").unwrap();
    let table = "[parameters]\nchannels = 72\nhidden = 200\n";
    assert!(clean.contains(table) && clean.contains("initial = 0\n"));
    let reordered = clean.replace(table, "") + "[parameters]\nhidden = 200\nchannels = 72.0\n";
    let typed = reordered.replace("initial = 0\n", "initial\t=\t0.0\n").replace("    ", "\t");
    let saved = format!("\u{feff}# größer, 大きい\n{typed}").replace('\n', "\r\n");
    assert!(binaries(&saved) == binaries(&clean));
}
