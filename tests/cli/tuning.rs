//! `tune`, and the commands that read its file.

use super::{fails, finish, folder, within};
use serde_json::Value;
use std::fs;
use tempfile::TempDir;

const FILE: &str = "tilekiln.tuning.toml";
const SCALE: &str =
    concat!("test_case = [{ n = 100 }]\n", include_str!("../../driver/tests/user/scale.toml"));

fn json(folder: &TempDir, arguments: &str) -> Value {
    serde_json::from_str(&finish(within(folder, arguments).arg("--json"), 0).0).unwrap()
}

fn lanes(folder: &TempDir, kernel: &str, target: &str) -> Value {
    json(folder, &format!("stats {kernel} --target {target}"))[0]["workgroup_lanes"].clone()
}

#[test]
fn tune_replaces_a_poor_schedule_with_the_one_that_later_commands_use() {
    let old = "version = 1\n# Mine\n[schedule.scale.gfx1201]\nsubgroups = 3\n\
               [schedule.other.sm_89]\nsubgroups = 2\n";
    let folder = folder(&[("scale.toml", SCALE), (FILE, old)]);
    let stored = || fs::read_to_string(folder.path().join(FILE)).unwrap();
    let tune = "tune scale.toml --device emu:gfx1201";
    let (text, _) = finish(within(&folder, tune).arg("--dry-run"), 0);
    assert!(text.contains("ranked by estimates, not measured times"), "{text}");
    assert_eq!(stored(), old);

    let report = json(&folder, tune);
    let search = &report["searches"][0];
    assert!(report["written"] == true && search["basis"] == "estimates", "{report}");
    let candidates = search["candidates"].as_array().unwrap();
    assert_eq!(candidates.last().unwrap()["status"], "refused");
    assert!(candidates.iter().any(|one| one["status"] == "duplicate"));
    let chosen = &candidates[search["chosen"].as_u64().unwrap() as usize];
    let time = |one: &Value| one["estimate"]["microseconds"].as_f64();
    assert!(
        candidates.iter().filter_map(time).all(|it| it >= 0.97 * time(chosen).unwrap()),
        "{report}"
    );
    let lanes = lanes(&folder, "scale.toml", "gfx1201");
    assert!(chosen["schedule"]["subgroups"].as_u64().is_none_or(|it| lanes == 32 * it), "{report}");
    let new = stored();
    assert!(new.contains("# Mine\n") && new.contains("other.sm_89]\nsubgroups = 2\n"), "{new}");
    assert_eq!(json(&folder, tune)["written"], false);
}

#[test]
fn a_faster_schedule_than_the_default_is_written_and_used() {
    let folder = folder(&[]);
    let placed =
        || finish(&mut within(&folder, "emit matmul_f16 --target gfx1201 --stage placed"), 0).0;
    let before = placed();
    // The default suits the benchmark's sizes, not one workgroup.
    let report = json(&folder, "tune matmul_f16 --device emu:gfx1201 --set m=64,k=256,n=64");
    let search = &report["searches"][0];
    let [default, chosen] =
        [0, search["chosen"].as_u64().unwrap() as usize].map(|it| &search["candidates"][it]);
    let time = |one: &Value| one["estimate"]["microseconds"].as_f64().unwrap();
    assert!(time(chosen) < 0.97 * time(default) && report["written"] == true, "{report}");
    let (after, subgroups) = (placed(), &chosen["schedule"]["subgroups"]);
    assert!(after != before && after.contains(&format!(" subgroups {subgroups} ")), "{after}");
}

#[test]
fn tune_searches_constants_and_the_file_records_them() {
    let (folder, kernel) = (folder(&[]), "swiglu --target sm_89");
    let block =
        || json(&folder, &format!("explain {kernel}"))["target"]["constants"]["block"].clone();
    let other = if block() == 1024 { 2048 } else { 1024 };
    let entry = format!("version = 1\n[schedule.swiglu.sm_89]\nconstants = {{ block = {other} }}");
    fs::write(folder.path().join(FILE), entry).unwrap();
    assert_eq!(block(), other);

    let text = SCALE.replace("version = 1", "version = 1\nparameters = { size = 'tunable([4096, 64])' }\nbench_case = { n = 100000000 }");
    fs::write(
        folder.path().join("scale.toml"),
        text.replace("n, 32", "n, size")
            .replace("32 * block + row_numbers(32)", "size * block + row_numbers(size)"),
    )
    .unwrap();
    let explained = || finish(&mut within(&folder, "explain scale.toml --target sm_89"), 0).0;
    assert!(explained().contains("built with size = 4096"), "{}", explained());
    json(&folder, "tune scale.toml --device emu:sm_89 --set n=64");
    let stored = fs::read_to_string(folder.path().join(FILE)).unwrap();
    assert!(stored.contains("constants = { size = 64 }"), "{stored}");
    assert!(explained().contains("built with size = 64"), "{}", explained());
}

#[test]
fn a_device_with_a_clock_ranks_by_times() {
    let folder = folder(&[("scale.toml", SCALE)]);
    let report = json(&folder, "tune scale.toml --device vulkan --runs 9 --tuning new/t.toml");
    let search = &report["searches"][0];
    assert_eq!(search["basis"], "times");
    assert_eq!(search["candidates"][0]["times"]["runs"], 9);
    assert_eq!(report["written"], search["chosen"] != 0);
    assert_eq!(report["written"], folder.path().join("new/t.toml").exists());
}

#[test]
fn a_schedule_by_hand_reaches_descriptors_and_replaces_embedded_binaries() {
    let text = "version = 1\n[schedule]\nscale.sm_89.subgroups = 8\nk_flag_set.sm_89.subgroups = 2";
    let folder = folder(&[("scale.toml", SCALE), ("mine.toml", text)]);
    for (kernel, tuned) in [("scale.toml", 256), ("k_flag_set", 64)] {
        assert_ne!(lanes(&folder, kernel, "sm_89"), tuned);
        assert_eq!(lanes(&folder, &format!("{kernel} --tuning mine.toml"), "sm_89"), tuned);
    }
    let manifest = json(&folder, "build scale.toml --target sm_89 --out out --tuning mine.toml");
    assert_eq!(manifest["kernels"][0]["binaries"][0]["abi"]["workgroup_lanes"], 256);
}

#[test]
fn mistakes_are_reported_and_leave_the_file_alone() {
    let text = "version = 1\n[schedule.scale.sm_89]\nsubgroups = 3\n[schedule.scael.sm_80]\n";
    let folder = folder(&[("scale.toml", SCALE), (FILE, text), ("new.toml", "version = 2")]);
    for (arguments, words) in [
        ("emit scale.toml --target sm_89", "tilekiln.tuning.toml:3:13"),
        ("run scale.toml --device emu:sm_89", "tilekiln.tuning.toml:3:13"),
        ("run scale.toml --device sim:sm_89", "3 subgroups"),
        ("run scale.toml --tuning none.toml", "cannot read none.toml"),
        ("tune scale.toml --device emu:sm_89 --tuning new.toml", "new.toml:1:11"),
        ("tune scale.toml --device cpu", "`--device emu:TARGET`"),
        ("tune scale.toml scale.toml --device emu:sm_89", "two kernels are named `scale`"),
        ("tune scale.toml --device emu:sm_89 --numerics vendor", "`exact` or `fast`"),
    ] {
        fails(&mut within(&folder, arguments), 1, words);
    }
    let (_, warning) = finish(&mut within(&folder, "check scale.toml"), 0);
    assert!(warning.contains(":4:11: unknown kernel `scael`; did you mean `scale`?"), "{warning}");
    assert_eq!(fs::read_to_string(folder.path().join(FILE)).unwrap(), text);
    assert_eq!(fs::read_to_string(folder.path().join("new.toml")).unwrap(), "version = 2");
}
