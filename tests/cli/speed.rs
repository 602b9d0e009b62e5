//! `stats --gpu`, and kernels that are specialised for their scalars.

use super::{fails, finish, folder, json, text, tilekiln, within};
use serde_json::Value;

const FLAT: &str = "matmul_f16@m=5,k=256,n=520";

fn microseconds(arguments: &str) -> f64 {
    json(&format!("stats {arguments}"))[0]["estimate"]["microseconds"].as_f64().unwrap()
}

#[test]
fn stats_estimates_a_launch_and_names_the_line_that_limits_it() {
    let large = "matmul_f16 --gpu rtx4090 --set m=4096,n=4096,k=4096";
    // This GPU's peak with f32 sums is 170 TFLOP/s.
    assert!((808.0..1100.0).contains(&microseconds(large)));
    let said = text(&format!("stats {large}"));
    assert!(
        said.contains("limited by matrix units, most of all at kernels/src/matmul.rs:24"),
        "{said}"
    );
    for row in ["occupancy", "waves", "bank conflicts", "sector use"] {
        assert!(said.contains(row), "{said}");
    }
    fails(&mut tilekiln("stats matmul_f16 --gpu voodoo"), 2, "rx9070xt");
}

#[test]
fn a_specialised_kernel_gets_a_grid_that_fills_the_gpu() {
    let sizes = "m=16,n=4096,k=4096";
    for gpu in ["rtx4090", "rx9070xt"] {
        let general = microseconds(&format!("matmul_f16 --set {sizes} --gpu {gpu}"));
        assert!(microseconds(&format!("matmul_f16@{sizes} --gpu {gpu}")) < 0.6 * general);
    }
    let folder = folder(&[]);
    let build = format!("build {FLAT} matmul_f16 --target sm_89 --out out --json");
    let manifest: Value = serde_json::from_str(&finish(&mut within(&folder, &build), 0).0).unwrap();
    let grid = |name: &str| {
        let mut kernels = manifest["kernels"].as_array().unwrap().iter();
        kernels.find(|it| it["signature"]["name"] == name).unwrap()["binaries"][0]["abi"]["grid"]
            .clone()
    };
    let version = if manifest.to_string().contains("tuned_grid") { 4 } else { 2 };
    assert!(manifest["version"] == version && grid("matmul_f16").is_null());
    assert!(grid("matmul_f16_m5_k256_n520")[1].as_u64().unwrap() > 5, "{manifest}");
}

#[test]
fn a_specialised_kernel_verifies_on_each_kind_of_device() {
    for device in ["vulkan", "sim:sm_90", "emu:sm_89", "emu:gfx1201", "emu:spirv-rdna4"] {
        text(&format!("verify {FLAT} matmul_e4m3@k=40,n=72 --device {device}"));
    }
    text(
        "verify k_contract2@sliced=0,depth=256 attention@queries=100 --device emu:sm_89 --numerics fast",
    );
}

#[test]
fn plans_and_tuning_files_take_a_specialised_kernel() {
    let plan = "version = 1
        inputs = ['a', 'b']
        outputs = ['flat.c']
        step = [{ name = 'flat', kernel = 'matmul_f16@m=5, k=256', scalars = { m = 5, k = 256, n = 72 }, inputs = { a = 'a', b = 'b' } }]";
    let tuning = "version = 1\n[schedule.matmul_f16_m600000.sm_89]\nsubgroups = 8";
    let folder = folder(&[("plan.toml", plan), ("tilekiln.tuning.toml", tuning)]);
    finish(&mut within(&folder, "run plan.toml --device emu:sm_89"), 0);
    // With the benchmark's `k`, its `a` would be too large.
    let (placed, warned) = finish(
        &mut within(&folder, "build matmul_f16@m=600000 --target sm_89 --out out --json"),
        0,
    );
    assert!(placed.contains("\"workgroup_lanes\": 256") && warned.is_empty(), "{placed}{warned}");
    assert!(text(&format!("explain {FLAT} --target sm_89")).contains("its grid is 1 x "));
}

#[test]
fn a_wrong_specialisation_is_explained() {
    for (arguments, words) in [
        ("check matmul_f16@q=3", "no i32 scalar `q`"),
        ("emit matmul_f16@m=-1 --stage tile", "it must be from 0 to"),
        ("emit matmul_f16@m=1,m=2 --stage tile", "`m` is specialised twice"),
        ("emit matmul_f16@m=1.5 --stage tile", "`m=1.5` is not a name and a whole number"),
        ("emit matmul_f16@ --stage tile", "as in `matmul_f16@m=16"),
        ("emit matmul@m=1 --stage tile", "there is no kernel `matmul`"),
        ("emit matmul_f16@m=65536,k=65536 --stage tile", "a tensor must take less than"),
        ("run matmul_f16@m=5 --set m=6 --device cpu", "specialised for 5"),
    ] {
        fails(&mut tilekiln(arguments), 1, words);
    }
}
