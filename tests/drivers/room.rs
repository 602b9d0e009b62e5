//! Kernels with more shared memory than PTX can declare, or with a workspace in global memory.

use super::adopt::is_clean;
use super::application::Application;
use super::graphs::counts;
use super::hosts::{host, program, python};
use super::library::{in_process_with, named};
use super::tiny::refused;
use super::{finish, tilekiln};
use serde_json::{Value, json};
use std::path::Path;
use tilekiln_runtime::{Arguments, Buffer, Device, ErrorKind, Launch, LoadOptions, Result};

/// Each transposes `count` squares of i32. One of the first takes 64 KiB, and one of the second 256.
const SHARED: &str = "tests/drivers/flip_128.toml";
const WORKSPACE: &str = "tests/drivers/flip_256.toml";
/// It is odd, since the second also transposes each square this many times.
const COUNT: u32 = 3;

fn read(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Changes the ABI of each binary in a folder that has `key`, of which there is at least one.
fn set_in_abi(folder: &Path, key: &str, value: u64) {
    let path = folder.join("manifest.json");
    let mut manifest = read(&path);
    let binaries = manifest["kernels"][0]["binaries"].as_array_mut().unwrap().iter_mut();
    let fields = binaries.filter_map(|binary| binary["abi"].get_mut(key));
    assert!(fields.map(|field| *field = value.into()).count() > 0, "no binary has {key}");
    std::fs::write(path, manifest.to_string()).unwrap();
}

/// Transposes the squares there and back, and so on.
struct Flips {
    side: u32,
    buffers: [Buffer; 3],
    launches: Vec<Launch>,
}

impl Flips {
    fn new(device: &Device, folder: &Path, side: u32) -> Result<Flips> {
        let kernel = device.load(&named(folder, &format!("flip_{side}")), &LoadOptions::new())?;
        let buffers = [(); 3].map(|()| device.zeroed((4 * COUNT * side * side) as usize).unwrap());
        let bind = |pair: &[Buffer]| {
            let arguments = Arguments::new().scalar("count", COUNT).tensor("x", &pair[0]);
            kernel.bind(&arguments.tensor("out", &pair[1]))
        };
        let launches = buffers.windows(2).map(bind).collect::<Result<_>>()?;
        Ok(Flips { side, buffers, launches })
    }

    /// `run` runs the launches, on numbers from `first` up.
    fn check(&self, first: u32, run: impl FnOnce()) {
        let side = self.side;
        let numbers = |place: &dyn Fn(u32) -> u32| -> Vec<u8> {
            (0..COUNT * side * side).flat_map(|at| (first + place(at)).to_le_bytes()).collect()
        };
        let flipped = |at| at - at % (side * side) + at % side * side + at / side % side;
        self.buffers[0].write(0, &numbers(&|at| at)).unwrap();
        run();
        assert!(self.buffers[1].download().unwrap() == numbers(&flipped));
        assert!(self.buffers[2].download().unwrap() == numbers(&|at| at));
    }
}

/// Runs them as plain launches and then as a graph, which both have this many dispatches.
fn flips_twice(folder: &Path, is_hip: bool, side: u32, dispatches: usize) {
    let application = Application::new(is_hip);
    let device = application.adopt();
    let flips = Flips::new(&device, folder, side).unwrap();
    let mut recording = device.record(flips.launches.clone()).unwrap();
    for (first, expected) in [(1, [0, dispatches, 0, 0]), (1000, [1, 0, 1, 0])] {
        let run = || recording.run().unwrap();
        assert_eq!(counts(&application, || flips.check(first, run)), expected);
    }
    drop((recording, flips, device));
    application.end();
}

#[test]
fn a_workspace_serves_plain_launches_and_graphs_on_cuda_and_hip() {
    is_clean(in_process_with(WORKSPACE, &[], |folder| {
        [false, true].into_iter().for_each(|is_hip| flips_twice(folder, is_hip, 256, 2));
        // There is room for only two such slots, so each grid is cut in two.
        set_in_abi(folder, "workspace_bytes", 90 << 20);
        [false, true].into_iter().for_each(|is_hip| flips_twice(folder, is_hip, 256, 4));
    }));
}

#[test]
fn dynamic_shared_memory_serves_plain_launches_graphs_and_the_emulator() {
    let outcome = in_process_with(SHARED, &[], |folder| {
        flips_twice(folder, false, 128, 2);
        let emulator = Device::open("emu:sm_80").unwrap();
        let flips = Flips::new(&emulator, folder, 128).unwrap();
        flips.check(1, || emulator.run_untimed(&flips.launches).unwrap());
    });
    outcome.inspect(|outcome| assert!(outcome.ended(0).log.contains("cuFuncSetAttribute")));
}

#[test]
fn a_launch_with_too_little_dynamic_shared_memory_is_refused_or_faults() {
    is_clean(in_process_with(SHARED, &[], |folder| {
        let run = |name| {
            let device = Device::open(name).unwrap();
            device.run_untimed(&Flips::new(&device, folder, 128)?.launches)
        };
        set_in_abi(folder, "dynamic_shared_bytes", 60_000);
        refused(run("cuda"), ErrorKind::Invalid, &["`dynamic_shared_bytes` of", "has 60000"]);
        set_in_abi(folder, "shared_bytes", 60_000);
        refused(run("cuda"), ErrorKind::Failed, &["flip_128", "ILLEGAL_ADDRESS"]);
        refused(run("emu:sm_80"), ErrorKind::Failed, &["flip_128", "shared"]);
    }));
}

#[test]
fn a_device_with_too_little_shared_memory_takes_the_next_target_or_says_so() {
    let run = |most: &str, more: &str| {
        let mut command = tilekiln(["sm_86", ""], &format!("run {SHARED} --device cuda {more}"));
        finish(command.env("STAND_IN_SHARED_BYTES", most))
    };
    run("50000", "").ended(1).says("does not fit: it allows 50000 bytes of shared memory, not");
    assert_eq!(run("101376", "--json").json()["target"], "sm_80");
    // Only `sm_75` keeps this one's tile out of shared memory.
    let made = tempfile::tempdir().unwrap();
    let larger = std::fs::read_to_string(SHARED).unwrap().replace("128", "144");
    std::fs::write(made.path().join("larger.toml"), larger).unwrap();
    let mut command = tilekiln(["sm_86", ""], "verify larger.toml --device cuda --json");
    let checks = finish(command.current_dir(&made).env("STAND_IN_SHARED_BYTES", "65536")).json();
    assert_eq!(checks[0]["target"], "sm_75");
}

#[test]
fn no_ptx_target_has_more_shared_memory_than_a_device_that_runs_it() {
    let machine = "sm_75,sm_80,sm_86,sm_87,sm_89,sm_90,sm_100,sm_103,sm_110,sm_120,sm_121";
    let rows = finish(&mut tilekiln([machine, ""], "devices --json --no-self-test")).json();
    let gpus = rows.as_array().unwrap().iter().filter(|row| row["description"]["api"] == "cuda");
    let gpus: Vec<_> = gpus.collect();
    assert_eq!(gpus.len(), machine.split(',').count());
    for gpu in gpus {
        for name in gpu["targets"].as_array().unwrap() {
            let needed = tilekiln_ir::Target::named(name.as_str().unwrap()).unwrap().shared_bytes;
            let most = gpu["description"]["shared_bytes"].as_u64().unwrap();
            assert!(u64::from(needed) <= most, "{name} on {}", gpu["description"]["name"]);
        }
    }
}

#[test]
fn the_manifest_and_an_export_tell_a_host_of_dynamic_shared_memory() {
    let made = tempfile::tempdir().unwrap();
    let folder = made.path();
    std::fs::copy(SHARED, folder.join("flip.toml")).unwrap();
    let plan = r#"version = 1
inputs = ["x"]
outputs = ["flip.out"]
step = [{ name = "flip", kernel = "flip.toml", scalars = { count = 2 }, inputs = { x = "x" } }]"#;
    std::fs::write(folder.join("plan.toml"), plan).unwrap();
    let input = "import numpy as np
np.save('in_x.npy', np.arange(256 * 128, dtype='i4').reshape(256, 128))";
    finish(python(folder).args(["-c", input])).ended(0);
    program(folder, "run flip.toml --device cpu --set count=2 --in . --out .");
    program(folder, "run plan.toml --device emu:sm_89 --in . --out .");
    for (target, versions) in [("sm_89", [2, 3]), ("gfx1100", [1, 1])] {
        program(folder, &format!("build flip.toml --target {target} --out {target}"));
        program(folder, &format!("export plan.toml --target {target} --in . --out to-{target}"));
        let manifest = read(&folder.join(target).join("manifest.json"));
        let replay = read(&folder.join(format!("to-{target}/replay.json")));
        assert_eq!(json!([manifest["version"], replay["version"]]), json!(versions));
        for sizes in [&manifest["kernels"][0]["binaries"][0]["abi"], &replay["kernels"][0]] {
            let expected = sizes.get("shared_bytes").filter(|_| target == "sm_89");
            assert_eq!(sizes.get("dynamic_shared_bytes"), expected);
        }
        host(folder, &format!("manifest {target} . count=2"), 1);
        host(folder, &format!("replay to-{target} ."), 1);
    }
}
