use super::{finish, json, text, tilekiln};

#[test]
fn listings_have_one_line_for_each_with_the_name_first() {
    for (command, known) in [("kernels", "matmul_f16"), ("targets", "gfx1201"), ("devices", "cpu")]
    {
        let (lines, list) = (text(command), json(command));
        let names: Vec<_> = lines.lines().map(|line| line.split(' ').next().unwrap()).collect();
        let listed = list.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap());
        assert_eq!(names, listed.collect::<Vec<_>>());
        assert!(names.contains(&known), "{lines}");
    }
}

#[test]
fn auto_never_takes_a_software_driver() {
    let devices = json("devices");
    let taken: Vec<_> =
        devices.as_array().unwrap().iter().filter(|row| row["auto"] == true).collect();
    assert_eq!(taken.len(), 1);
    assert!(taken[0]["name"] == "cpu" || taken[0]["description"]["software"] == false);
    let software = |row: &&serde_json::Value| row["targets"][0] == "spirv-lavapipe";
    let lavapipe = devices.as_array().unwrap().iter().find(software).unwrap();
    assert_eq!(lavapipe["rejected"][0]["kind"], "slower");
    assert!(text("devices").contains("`auto` skips it: `cpu` comes before a software driver"));
}

#[test]
fn synthetic_runs_depend_on_the_seed_and_not_on_the_device() {
    let digest = |more: &str| {
        let report = json(&format!("run matmul_f16 --numerics exact --set m=9,k=5,n=7 {more}"));
        assert_eq!(report["outputs"][0]["shape"], serde_json::json!([9, 7]));
        report["outputs"][0]["sha256"].clone()
    };
    let on_cpu = digest("--device cpu");
    assert_eq!(on_cpu, digest("--device emu:spirv-portable"));
    assert_ne!(on_cpu, digest("--device cpu --seed 2"));
}

#[test]
fn verify_reports_each_case_in_each_mode() {
    let checks = json("verify mlp_64 --device emu:sm_89");
    let checks = checks.as_array().unwrap();
    let modes: Vec<_> = checks.iter().map(|check| check["numerics"].as_str().unwrap()).collect();
    assert_eq!(modes, ["exact", "exact", "fast", "fast"]);
    assert_eq!(checks[0]["outputs"][0]["elements"], 134 * 64);
    assert!(text("verify mlp_64 --device cpu").contains("2 of 2 checks passed on cpu"));
}

/// Only half of dec1's subgroups work on its last strips of keys, with barriers of their own.
#[test]
fn subgroup_barriers_in_a_branch_keep_lavapipe_in_step() {
    let mut verify =
        tilekiln("verify dec1 --device vulkan --target spirv-lavapipe --numerics exact");
    let (report, _) = finish(verify.env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation"), 0);
    assert!(report.contains("tokens equal") && !report.contains("Validation"), "{report}");
}

#[test]
fn bench_counts_the_products_and_says_what_ran_them() {
    let report = &json("bench matmul_f16 --device cpu --runs 2 --set m=256,k=64,n=128")[0];
    assert_eq!(report["flops"], 2 * 256 * 64 * 128);
    assert_eq!((report["runs"].as_u64(), report["runs_on"].as_str()), (Some(2), Some("CPU")));
    let number = |key: &str| report[key].as_f64().unwrap();
    let flops = number("teraflops_per_second") * number("median_seconds") * 1e12;
    assert!((flops / number("flops") - 1.0).abs() < 1e-9);
}

#[test]
fn stats_counts_the_matrix_steps_of_a_workgroup() {
    let reports = json("stats matmul_f16 --target gfx1201,sm_80 --set m=256,k=32,n=128");
    for (report, step) in reports.as_array().unwrap().iter().zip([16 * 16 * 16, 16 * 8 * 16]) {
        let executed = &report["per_workgroup"];
        let rows = 256 / report["workgroups"].as_u64().unwrap() as u32;
        assert_eq!(executed["instructions"]["matrix"], f64::from(rows * 128 * 32 / step));
        assert_eq!(executed["global_written_bytes"], f64::from(rows * 128 * 2));
        assert!(report["registers"]["vector"].as_u64().unwrap() > 0, "{report}");
    }
}

#[test]
fn verify_runs_vendor_numerics_when_asked() {
    let checks = json("verify matmul_f16 --numerics vendor --set m=9,k=40,n=7");
    assert_eq!([&checks[0]["device"], &checks[0]["numerics"]], ["cpu", "vendor"]);
    assert_eq!(checks[0]["outputs"][0]["different"], 0);
}
