//! What the command line cannot reach: threads, chains of launches, and damaged binaries.
//!
//! A process loads each driver once, so each test runs again in a process of its own.

#![allow(unsafe_code)]

use super::tiny::{doubling, halves, refused};
use super::{TINY, finish, on_machine, tilekiln};
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use tilekiln_runtime::{
    Device, ErrorKind, Kernel, Library, LoadOptions, Numerics, Program, Result,
};

const FOLDER_VARIABLE: &str = "TILEKILN_TEST_COMPILED";
const MACHINE: [&str; 2] = ["sm_80,sm_86", "gfx1100,gfx1100"];

/// Runs `work` where the stand-ins are installed, with a folder that holds the compiled kernel.
pub fn in_own_process(work: fn(&Path)) -> Option<super::Outcome> {
    in_process_with(TINY, &[], work)
}

/// As [`in_own_process`], with any descriptor, and with these variables set.
pub fn in_process_with(
    descriptor: &str,
    variables: &[(&str, &str)],
    work: fn(&Path),
) -> Option<super::Outcome> {
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE) {
        work(&PathBuf::from(folder));
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let build = format!("build {descriptor} --target sm_80,gfx1100 --numerics fast --out");
    finish(tilekiln(MACHINE, &build).arg(folder.path())).ended(0);
    let mut test = on_machine(std::env::current_exe().unwrap(), MACHINE);
    test.args(["--include-ignored", "--exact", std::thread::current().name().unwrap()]);
    test.envs(variables.iter().copied());
    let outcome = finish(test.env(FOLDER_VARIABLE, folder.path()));
    outcome.says("1 passed");
    Some(outcome)
}

pub fn program(folder: &Path) -> Program {
    named(folder, "tiny")
}

pub fn named(folder: &Path, kernel: &str) -> Program {
    // SAFETY: only stand-ins and the emulator load these binaries.
    unsafe { Library::open(folder) }.unwrap().program(kernel).unwrap()
}

fn load(device: &str, folder: &Path) -> Result<Kernel> {
    Device::open(device)?.load(&program(folder), &LoadOptions::new())
}

#[test]
fn any_thread_may_use_and_drop_the_objects_of_any_device() {
    let outcome = in_own_process(|folder| {
        let kernels =
            ["cuda:0", "cuda:1", "hip:0", "hip:1"].map(|name| load(name, folder).unwrap());
        let chains = kernels.iter().chain(&kernels).zip(0..).map(|(kernel, start)| {
            let upload = || kernel.device().upload(&halves(320, |index| start + index)).unwrap();
            let (device, [a, b]) = (kernel.device().clone(), [upload(), upload()]);
            let launches = [doubling(kernel, &a, &b), doubling(kernel, &b, &a)].map(Result::unwrap);
            std::thread::spawn(move || {
                let reports = device.run(&launches).unwrap();
                assert!(reports.len() == 2 && reports.iter().all(|report| !report.time.is_zero()));
                assert_eq!(a.download().unwrap(), halves(320, |index| 4 * (start + index)));
                b.write(6, &[1, 2]).unwrap();
                let mut part = [0; 4];
                b.read(4, &mut part).unwrap();
                assert_eq!(part[..], [halves(1, |_| 2 * (start + 2)), vec![1, 2]].concat());
            })
        });
        let threads: Vec<_> = chains.collect();
        drop(kernels);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
    outcome.inspect(|outcome| _ = outcome.ended(0));
}

/// Puts the new digest in the manifest too, so that the damage reaches the driver.
fn damage(folder: &Path, target: &str, change: impl Fn(Vec<u8>) -> Vec<u8>) {
    let binary = program(folder).binary(target, Numerics::Fast).unwrap();
    let (path, bytes) = (folder.join("manifest.json"), change(binary.bytes.to_vec()));
    let (manifest, digest) = (std::fs::read_to_string(&path).unwrap(), Sha256::digest(&bytes));
    std::fs::write(path, manifest.replace(&binary.entry.sha256, &format!("{digest:x}"))).unwrap();
    std::fs::write(folder.join(&binary.entry.file), bytes).unwrap();
}

fn edit_ptx(folder: &Path, old: &str, new: &str) {
    damage(folder, "sm_80", |text| String::from_utf8(text).unwrap().replacen(old, new, 1).into());
}

#[test]
fn a_damaged_binary_is_refused_with_the_drivers_log() {
    let outcome = in_own_process(|folder| {
        edit_ptx(folder, ".entry tiny", ".entry other");
        refused(load("cuda", folder), ErrorKind::Failed, &["tiny", "CUDA_ERROR_NOT_FOUND"]);
        edit_ptx(folder, "ret;", "frobnicate;");
        refused(load("cuda", folder), ErrorKind::Failed, &["INVALID_PTX", "log: ", "frobnicate"]);
        damage(folder, "gfx1100", |bytes| bytes[..bytes.len() - 1].into());
        refused(load("hip", folder), ErrorKind::Invalid, &["not a whole code object"]);
    });
    outcome.inspect(|outcome| _ = outcome.ended(0));
}

fn run_on_cuda(folder: &Path) -> Result<tilekiln_runtime::Report> {
    let kernel = load("cuda", folder)?;
    doubling(&kernel, &kernel.device().zeroed(640)?, &kernel.device().zeroed(640)?)?.run()
}

#[test]
fn a_kernels_fault_names_the_kernel() {
    let outcome = in_own_process(|folder| {
        edit_ptx(folder, "ret;", "trap;");
        refused(run_on_cuda(folder), ErrorKind::Failed, &["cuda:0: tiny", "ILLEGAL_ADDRESS"]);
    });
    outcome.inspect(|outcome| _ = outcome.ended(0));
}

#[test]
fn the_stand_in_notices_wrong_launches_and_leaks() {
    let Some(outcome) = in_own_process(|folder| {
        edit_ptx(folder, ".reqntid ", ".reqntid 1");
        refused(run_on_cuda(folder), ErrorKind::Failed, &["cuLaunchKernel", "INVALID_VALUE"]);
        edit_ptx(folder, "\n)", ", .param .u32 more)");
        refused(run_on_cuda(folder), ErrorKind::Failed, &["cuLaunchKernel", "INVALID_VALUE"]);
        std::mem::forget(Device::open("cuda").unwrap().zeroed(1));
    }) else {
        return;
    };
    let misuses = outcome.logged("misuse");
    assert!(misuses[0].contains(".reqntid") && misuses[1].contains("another size"), "{misuses:?}");
    assert_eq!(outcome.logged("leak"), ["an allocation", "a context"]);
}
