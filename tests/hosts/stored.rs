//! A build and an export that version 0.1.0 wrote, from `tiny.toml` and `small.toml`.

use super::replay::{replay, with_replay};
use super::tiny::{doubling, halves};
use super::{ROOT, validated};
use std::path::{Path, PathBuf};
use tilekiln_runtime::{Device, Library, LoadOptions};

fn stored(name: &str) -> PathBuf {
    Path::new(ROOT).join("tests/hosts/v1").join(name)
}

#[test]
fn the_first_releases_binaries_run() {
    // SAFETY: our compiler wrote these binaries.
    let program = unsafe { Library::open(stored("build")) }.unwrap().program("tiny").unwrap();
    for (device, target) in [
        ("vulkan", "spirv-portable"),
        ("vulkan", "spirv-lavapipe"),
        ("emu:spirv-portable", "spirv-portable"),
        ("emu:gfx1100", "gfx1100"),
        ("emu:sm_89", "sm_89"),
    ] {
        let device = Device::open(device).unwrap();
        let kernel = device.load(&program, &LoadOptions::new().target(target)).unwrap();
        let [from, to] = [1, 0].map(|factor| device.upload(&halves(320, |i| factor * i)).unwrap());
        doubling(&kernel, &from, &to).unwrap().run().unwrap();
        assert_eq!(to.download().unwrap(), halves(320, |index| 2 * index), "{target}");
    }
}

#[test]
fn the_first_releases_export_replays() {
    let folder = with_replay();
    validated(replay(folder.path(), "").arg(stored("export")).arg("after.out=after"));
    let [found, wanted] = [folder.path().join("after"), stored("after.out.bin")].map(std::fs::read);
    assert_eq!(found.unwrap(), wanted.unwrap());
}
