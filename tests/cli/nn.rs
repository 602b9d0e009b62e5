//! The descriptors of `nn/` against NumPy, and the networks of `examples/resnet` against their libraries.

use super::{ROOT, finish, folder, json, numpy, within};
use std::process::Command;

fn agree_with_numpy(devices: &[&str]) {
    let folder = folder(&[]);
    numpy(&folder, "import nn_oracle; nn_oracle.write('.')");
    for device in devices {
        finish(
            &mut within(&folder, &format!("run all.toml --in . --out results --device {device}")),
            0,
        );
        numpy(&folder, "import nn_oracle; nn_oracle.check('.', 'results')");
    }
    let plan = std::fs::read_to_string(folder.path().join("all.toml")).unwrap();
    for name in json("kernels --nn").as_object().unwrap().keys() {
        assert!(plan.contains(&format!("\"{name}\"")), "{name} has no case");
    }
}

#[test]
fn each_agrees_with_numpy() {
    agree_with_numpy(&["cpu"]);
}

#[test]
#[ignore = "long"]
fn each_agrees_with_numpy_on_every_vendor() {
    let vulkan = ["vulkan", "vulkan --target spirv-portable --numerics exact"];
    agree_with_numpy(
        &[&["emu:sm_89", "emu:sm_75", "emu:gfx1201", "emu:gfx942", "emu:spirv-rdna4"], &vulkan[..]]
            .concat(),
    );
}

#[test]
fn the_examples_are_short_and_fit_together() {
    for (name, launches) in [("resnet18", 27), ("resnet50", 60), ("vit", 116)] {
        let path = format!("{ROOT}/examples/resnet/{name}.toml");
        assert!(std::fs::read_to_string(&path).unwrap().lines().count() < 100);
        let built = tilekiln_kernels::plan_from_file(&path).build().unwrap();
        assert_eq!(built.plan.steps.len(), launches);
        assert!(built.kernels.len() < 32);
    }
}

#[test]
#[ignore = "long"]
fn the_examples_agree_with_their_libraries() {
    let python =
        std::env::var_os("TILEKILN_VISION").expect("source scripts/tools, with TILEKILN_LONG set");
    let (folder, mut command) = (folder(&[]), Command::new(python));
    command.args(["-B", &format!("{ROOT}/tests/cli/libraries.py"), env!("CARGO_BIN_EXE_tilekiln")]);
    print!(
        "{}",
        finish(command.env("PYTHONPATH", format!("{ROOT}/tests/oracle")).current_dir(&folder), 0).0
    );
}
