//! `host.py`, a host with no runtime, against the program's own results.

#[path = "wide.rs"]
mod wide;

use super::{finish, on_machine, tilekiln};
use std::path::Path;
use std::process::Command;

const MACHINE: [&str; 2] = ["sm_89", "gfx1100"];

pub fn program(folder: &Path, arguments: &str) {
    finish(tilekiln(MACHINE, arguments).current_dir(folder)).ended(0);
}

pub fn python(folder: &Path) -> Command {
    let (mut python, tests) =
        (on_machine("python3", MACHINE), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests"));
    let modules = std::env::join_paths(["oracle", "drivers"].map(|name| tests.join(name)));
    python.arg("-B").env("PYTHONPATH", modules.unwrap()).current_dir(folder);
    python
}

#[track_caller]
pub fn host(folder: &Path, arguments: &str, outputs: usize) {
    let outcome = finish(python(folder).args(["-m", "host"]).args(arguments.split(' ')));
    assert_eq!(outcome.status, Some(0), "{}{:?}", outcome.error, outcome.logged("misuse"));
    assert_eq!(outcome.out.matches("equal:").count(), outputs);
}

/// gfx1100 has no FP8, so its weights are widened as they are packed.
#[test]
fn the_manifest_is_enough_to_pack_weights_and_launch() {
    let made = tempfile::tempdir().unwrap();
    let inputs = "import numpy as np, rr_oracle as rr
for name, array in rr.synthetic_inputs(rr.LAYERS['dec1'], 12, 10, 1).items():
    np.save(f'in_{name}.npy', array)";
    finish(python(made.path()).args(["-c", inputs])).ended(0);
    for target in MACHINE {
        program(made.path(), &format!("build dec1 --target {target} --out {target}"));
        program(
            made.path(),
            &format!("run dec1 --device emu:{target} --set sx=2,sy=6 --in . --out ."),
        );
        host(made.path(), &format!("manifest {target} . ex=12 ey=10 sx=2 sy=6"), 2);
    }
}

fn replays(plan: &Path) {
    let made = tempfile::tempdir().unwrap();
    for target in MACHINE {
        let (export, run) =
            (format!("--target {target} --out {target}"), format!("--device emu:{target} --out ."));
        for command in [format!("export {export}"), format!("run {run}")] {
            finish(tilekiln(MACHINE, &command).arg(plan).current_dir(&made)).ended(0);
        }
        host(made.path(), &format!("replay {target} ."), 3);
    }
}

#[test]
fn a_small_plan_replays_on_cuda_and_hip() {
    replays(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hosts/small.toml"));
}

#[test]
#[ignore = "emulates the eleven layers four times"]
fn the_rr_plan_replays_on_cuda_and_hip() {
    replays(Path::new("rr"));
}

#[test]
fn a_kernel_with_601_tensors_takes_a_table_on_cuda_and_hip() {
    let made = tempfile::tempdir().unwrap();
    wide::write(made.path(), 600, 3);
    let inputs = "import numpy as np
for i in range(600):
    np.save(f'in_x{i}.npy', np.random.default_rng(i).integers(-4, 5, (19, 8)).astype('f4'))";
    finish(python(made.path()).args(["-c", inputs])).ended(0);
    for (target, device) in MACHINE.into_iter().zip(["cuda", "hip"]) {
        program(made.path(), "run plan.toml --device cpu --in . --out .");
        program(made.path(), &format!("export plan.toml --target {target} --in . --out {device}"));
        host(made.path(), &format!("replay {device} ."), 1);
        let run = format!("run wide.toml --device {device} --set n=19,s0=2,s1=3,s2=4");
        program(made.path(), &format!("{run} --in . --out ."));
        program(made.path(), &format!("build wide.toml --target {target} --out {target}"));
        host(made.path(), &format!("manifest {target} . n=19 s0=2 s1=3 s2=4"), 1);
    }
}
