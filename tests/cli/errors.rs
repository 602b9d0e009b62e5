use super::{fails, finish, tilekiln};
use std::fs;

#[test]
fn wrong_usage_gives_status_2() {
    for (arguments, words) in [
        ("frobnicate", "unrecognized subcommand"),
        ("run", "<KERNEL>"),
        ("run matmul_f16 --numerics sloppy", "exact, fast"),
        ("run matmul_f16 --set m", "as in `m=128`"),
        ("run matmul_f16 --set m=1,k=2 --set m=3", "`m` twice, as 1 and as 3"),
        ("explain matmul_f16 --set m=1,m=1", "`m` twice"),
        ("emit matmul_f16 --stage binary", "tile, placed, lane, llvm, asm"),
        ("bench matmul_f16 --runs 0", "--runs"),
        ("stats matmul_f16", "--target"),
    ] {
        fails(&mut tilekiln(arguments), 2, words);
    }
}

#[test]
fn bad_input_gives_status_1_and_says_what_is_allowed() {
    for (arguments, words) in [
        ("run matmul", "matmul_f16, matmul_e4m3"),
        ("run missing.toml", "missing.toml"),
        ("run matmul_f16 --device gpu", "auto, cpu, vulkan[:N]"),
        ("run matmul_f16 --device emu:sm_1", "sm_80"),
        ("run matmul_f16 --device sm_89", "`emu:sm_89` emulates it"),
        ("run matmul_f16 --device emu:sm_89:rough", "there are: inexact"),
        ("run matmul_f16 --device emu:gfx9-generic:inexact", "has no matrix instructions"),
        ("run matmul_f16 --device vulkan --target spirv-xe2", "no 8x16x16 f16->f32 matrix step"),
        ("run matmul_f16 --set rows=3", "there are: m, k, n"),
        ("run matmul_f16 --set m=-1", "from 0 to 1073741824"),
        ("run matmul_f16 --set m=100000,k=100000", "2 GiB"),
        ("verify matmul_f16 --device emu:sm_89 --numerics vendor", "only the `cpu` device"),
        ("emit matmul_f16 --target sm_1", "sm_80"),
        ("emit matmul_f16 --target sm_80 --stage llvm", "only AMD targets"),
    ] {
        fails(&mut tilekiln(arguments), 1, words);
    }
}

#[test]
fn check_points_into_a_descriptor() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("bad.toml"), "version = 1\nname = = 3\n").unwrap();
    let mut check = tilekiln("check matmul_f16 bad.toml");
    fails(check.current_dir(&folder), 1, "bad.toml:2:8");
    let report: serde_json::Value =
        serde_json::from_str(&finish(check.arg("--json"), 1).0).unwrap();
    assert_eq!(report[0]["errors"], serde_json::json!([]));
    assert_eq!(report[1]["errors"][0]["location"]["line"], 2);
}

#[test]
fn without_vulkan_auto_still_runs() {
    for variable in ["TILEKILN_VULKAN_LOADER", "VK_DRIVER_FILES"] {
        let without = |arguments| {
            let mut command = tilekiln(arguments);
            command.env(variable, concat!(env!("CARGO_TARGET_TMPDIR"), "/no-such-file"));
            command
        };
        fails(&mut without("run matmul_f16 --device vulkan"), 1, "install");
        assert!(finish(&mut without("devices"), 0).0.contains("unavailable"));
        assert!(finish(&mut without("run matmul_f16"), 0).0.starts_with("matmul_f16 on "));
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(finish(tilekiln("targets").stdout(writer), 0).1, "");
}

#[test]
fn an_option_that_would_have_no_effect_is_wrong_usage() {
    let constant = "version = 1
        tensor = [{ name = 'out', type = 'i32', shape = [2], output = true }]
        phase = [{ name = 'own', value = 'i32(7)', epilogue = ['store(out[..])'] }]";
    let plan =
        "version = 1\noutputs = ['only.out']\n[[step]]\nname = 'only'\nkernel = 'constant.toml'";
    let files = [("t.toml", "version = 1"), ("constant.toml", constant), ("plan.toml", plan)];
    let folder = super::folder(&files);
    for (command, option) in [
        ("kernels", "--tuning t.toml"),
        ("targets", "--tuning t.toml"),
        ("schema", "--tuning t.toml"),
        ("new k.toml", "--tuning t.toml"),
        ("devices --no-self-test", "--tuning t.toml"),
        ("emit mlp_64 --stage tile", "--numerics fast"),
        ("emit mlp_64 --stage tile", "--tuning t.toml"),
        ("explain mlp_64", "--numerics exact"),
        ("explain mlp_64", "--tuning t.toml"),
        ("check mlp_64", "--numerics exact"),
        ("run mlp_64 --device cpu", "--target sm_80"),
        ("run mlp_64 --numerics vendor", "--tuning t.toml"),
        ("bench mlp_64 --device cpu", "--tuning t.toml"),
        ("run matmul_f16", "--weights ."),
        ("stats matmul_f16 --target sm_89", "--weights ."),
        ("run mlp_64 --in .", "--seed 1"),
        ("verify mlp_64 --in .", "--seed 2"),
        ("run constant.toml", "--seed 2"),
        ("run plan.toml", "--weights ."),
        ("run plan.toml --out result", "--trace"),
        ("tune mlp_64 --device emu:sm_89", "--runs 20"),
    ] {
        let words = format!("{} has no effect", option.split(' ').next().unwrap());
        fails(&mut super::within(&folder, &format!("{command} {option}")), 2, &words);
    }
    fails(&mut super::within(&folder, "--tuning t.toml kernels"), 2, "--tuning has no effect");
    fails(&mut super::within(&folder, "verify --in ."), 2, "name that kernel");
    assert_eq!(folder.path().read_dir().unwrap().count(), files.len());
}
