//! Programs from a manifest, whole and damaged.

#![allow(unsafe_code)]

use super::{numbers, refused};
use std::fs;
use tilekiln_driver::{Compiler, Options};
use tilekiln_runtime::ErrorKind::{Invalid, Unsupported};
use tilekiln_runtime::{Arguments, Device, Library, LoadOptions, Numerics, Result};

fn count_to_three(library: Result<Library>) -> Result<Vec<u8>> {
    let device = Device::open("emu:sm_80")?;
    let kernel = device.load(&library?.program("numbers")?, &LoadOptions::new())?;
    let out = device.zeroed(12)?;
    kernel.bind(&Arguments::new().scalar("count", 3).tensor("out", &out))?.run()?;
    out.download()
}

#[test]
fn a_manifest_runs_from_its_folder_or_embedded_unless_it_is_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, file) = (folder.path(), "sm_80/numbers.ptx");
    let options = [Options::new("sm_80", Numerics::Fast).unwrap()];
    Compiler::new().build(&[numbers()], &options, folder).unwrap();
    let json = fs::read_to_string(folder.join("manifest.json")).unwrap();
    let files = [(file, &*fs::read(folder.join(file)).unwrap().leak())];
    // SAFETY: our compiler wrote these binaries.
    for library in [unsafe { Library::open(folder) }, unsafe { Library::embedded(&json, &files) }] {
        assert_eq!(count_to_three(library).unwrap(), [0, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0]);
    }

    let changed = |old: &str, new: &str| {
        assert!(json.contains(old));
        fs::write(folder.join("manifest.json"), json.replace(old, new)).unwrap();
        // SAFETY: our compiler wrote these binaries.
        count_to_three(unsafe { Library::open(folder) })
    };
    refused(changed("\"version\": 1", "\"version\": 99"), Unsupported, "its format is version 99");
    refused(changed("\"kernels\"", "kernels"), Invalid, "manifest.json: key must be a string");
    refused(changed("\"numbers\"", "\"other\""), Invalid, "no kernel `numbers`; there are: other");
    refused(
        changed("\"tensor\": 0", "\"tensor\": 1"),
        Invalid,
        "does not agree with the signature",
    );
    for field in ["sha256", "matrices"] {
        refused(changed(field, "other"), Invalid, &format!("missing field `{field}`"));
    }
    refused(changed(file, "../numbers.ptx"), Invalid, "not one of its own files");
    refused(changed(file, "gone.ptx"), Invalid, "gone.ptx");
    // SAFETY: our compiler wrote these binaries.
    refused(unsafe { Library::embedded(&json, &[]) }, Invalid, "not one of its own files");
}
