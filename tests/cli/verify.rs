//! What fails `verify` although device and interpreter agree, and data from files in its place.

use super::{fails, finish, folder, numpy, within};
use serde_json::{Value, json};
use tempfile::TempDir;

const RACE: &str = include_str!("cases/race.toml");
const LOOP: &str = include_str!("cases/loop_never_runs.toml");

const ROOTS: &str = r#"version = 1
scalar = [{ name = "n" }]
tensor = [
    { name = "x", type = "f32", shape = ["n"], synthetic.mean = 3 },
    { name = "out", type = "f32", shape = ["n"], output = true },
]
test_case = [{ n = 8 }]
phase = [{ name = "root", value = "rsqrt(x[0..8])", epilogue = ["store(out[0..8])"] }]
"#;

fn report(folder: &TempDir, arguments: &str, status: i32) -> Value {
    serde_json::from_str(&finish(within(folder, arguments).arg("--json"), status).0).unwrap()
}

#[test]
fn each_finding_fails_on_any_device_unless_the_output_intends_it() {
    let (short, negative) = (ROOTS.replace("n = 8", "n = 9"), ROOTS.replace("= 3", "= -3"));
    let exchanged =
        short.replace("f32", "i32").replace("rsqrt", "abs").replace("store", "atomic_exchange");
    for (text, kind, words) in [
        (RACE, "race", "`out`: the element at [0] gets different values from two workgroups, at k"),
        (&short, "unwritten", "`out`: the element at [8] is never written"),
        (&exchanged, "unwritten", "`out`: the element at [8] is never written"),
        (LOOP, "vacuous", "since it depends on a loop that never runs, at k.toml:"),
        (&negative, "vacuous", "since all of its reference is NaN or infinite"),
        (&ROOTS.replace("n = 8", "n = 0"), "vacuous", "since it has no elements"),
    ] {
        let intending = |kind| text.replace("true", &format!("true, intended = ['{kind}']"));
        let other = intending(if kind == "race" { "vacuous" } else { "race" });
        let folder =
            folder(&[("k.toml", text), ("meant.toml", &intending(kind)), ("other.toml", &other)]);
        for device in ["cpu", "emu:sm_89", "vulkan"] {
            let verify = |file| format!("verify {file} --device {device}");
            let (out, _) = finish(&mut within(&folder, &verify("k.toml")), 1);
            assert!(out.starts_with("FAIL") && out.contains(words), "{out}");
            for check in report(&folder, &verify("other.toml"), 1).as_array().unwrap() {
                let [finding] = &check["findings"].as_array().unwrap()[..] else {
                    panic!("{check}")
                };
                assert_eq!([&finding["kind"], &finding["tensor"]], [kind, "out"]);
                assert!(check["error"].is_string());
            }
            assert_eq!(report(&folder, &verify("meant.toml"), 0)[0]["findings"], json!([]));
        }
        fails(&mut within(&folder, "tune k.toml --device emu:sm_89"), 1, words);
    }
}

#[test]
fn a_range_or_a_file_gives_the_loop_its_rounds() {
    let ranged = LOOP.replacen("[1] }", "[1], synthetic = { minimum = 65, maximum = 256 } }", 1);
    let folder = folder(&[("k.toml", LOOP), ("ranged.toml", &ranged)]);
    finish(&mut within(&folder, "verify ranged.toml --device emu:sm_89"), 0);
    numpy(&folder, "np.save('in_len', np.int32([200])); np.save('in_x', np.ones(256, 'f4'))");
    finish(&mut within(&folder, "verify k.toml --device emu:sm_89 --in ."), 0);
    let read = |more: &str| {
        let stats = report(&folder, &format!("stats k.toml --target sm_89 {more}"), 0);
        stats[0]["per_workgroup"]["global_read_bytes"].as_f64().unwrap()
    };
    assert!(read("--in .") >= read("") + 4.0 * 200.0);
    report(&folder, "tune k.toml --device emu:sm_89 --in . --dry-run", 0);
}

#[test]
fn every_command_takes_its_sizes_from_the_files() {
    let folder = folder(&[("k.toml", ROOTS)]);
    numpy(&folder, "np.save('in_x', np.ones(5, 'f4'))");
    for (command, place) in [
        ("verify k.toml --device cpu", "/0/scalars"),
        ("bench k.toml --device cpu --runs 1", "/0/scalars"),
        ("stats k.toml --target sm_89", "/0/scalars"),
        ("tune k.toml --device emu:sm_89 --dry-run", "/searches/0/scalars"),
    ] {
        let report = report(&folder, &format!("{command} --in ."), 0);
        assert_eq!(report.pointer(place), Some(&json!({ "n": 5.0 })), "{command}");
    }
}

#[test]
fn run_counts_what_is_not_finite() {
    let folder = folder(&[("k.toml", ROOTS)]);
    assert_eq!(finish(&mut within(&folder, "run k.toml --device cpu"), 0).1, "");
    numpy(&folder, "np.save('in_x', np.float32([4, -1, 0, -4, 1]))");
    let (out, warning) = finish(&mut within(&folder, "run k.toml --device cpu --in ."), 0);
    assert!(out.ends_with("  2 NaN and 1 infinite\n"), "{out}");
    assert_eq!(warning, "warning: `out` has 2 NaN and 1 infinite among its 5 elements\n");
    let output = &report(&folder, "run k.toml --device cpu --in .", 0)["outputs"][0];
    assert_eq!([&output["nan"], &output["infinite"]], [2, 1]);
}

#[test]
fn a_kernel_with_no_output_cannot_pass() {
    let text = ROOTS.replace(", output = true", "").replace("store(out[0..8])", "abs");
    let (_, error) =
        finish(&mut within(&folder(&[("k.toml", &text)]), "verify k.toml --device cpu"), 1);
    assert!(error.contains("k has no output, so there is nothing to check"), "{error}");
}
