//! Drivers that are absent, or that return errors.

use super::{Outcome, TINY, finish, tilekiln};
use std::collections::BTreeSet;
use std::process::Command;

const COMMANDS: [&str; 3] = ["run", "verify", "bench --runs 1"];
const DEVICES: [(&str, [&str; 2]); 2] = [("cuda", ["sm_80", ""]), ("hip", ["", "gfx1201"])];

fn command(machine: [&str; 2], command: &str, device: &str) -> Command {
    tilekiln(machine, &format!("{command} {TINY} --numerics exact --device {device}"))
}

#[test]
fn without_a_driver_each_command_says_what_to_install() {
    for (device, variable) in [("cuda", "TILEKILN_CUDA_DRIVER"), ("hip", "TILEKILN_HIP_RUNTIME")] {
        for name in COMMANDS {
            let outcome = finish(&mut command(["", ""], name, device));
            outcome.ended(1).says("error: cannot load").says("install").says(variable);
        }
        finish(&mut tilekiln(["", ""], "devices")).ended(0).says(variable);
    }
    for name in COMMANDS {
        finish(&mut command(["", ""], name, "auto")).ended(0).says("cpu");
    }
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn another_library_is_refused_by_the_function_that_it_lacks() {
    let mut run = command(["", ""], "run", "cuda");
    finish(run.env("TILEKILN_CUDA_DRIVER", "libc.so.6")).ended(1).says("it has no cuInit");
}

#[test]
fn a_device_that_is_absent_or_does_not_fit_is_refused() {
    for (device, words) in [
        ("cuda:2", "there is no cuda:2; the last is cuda:1"),
        ("hip:4294967296", "the last is hip:1"),
        ("hip:first", "needs a device's number"),
        ("cuda:1", "no target fits this device, which runs sm_70"),
        ("hip:1", "no target fits this device, which runs gfx908"),
        ("cuda --target sm_89", "sm_89 does not fit this device: it runs sm_80"),
        ("hip --target gfx1101", "gfx1101 does not fit this device: it runs gfx1100"),
        ("hip --target sm_80", "sm_80 does not fit"),
    ] {
        finish(&mut command(["sm_80,sm_70", "gfx1100,gfx908"], "run", device)).ended(1).says(words);
    }
    let mut no_gpu = command(["sm_80", ""], "run", "cuda");
    finish(no_gpu.env("STAND_IN_CUDA", "")).ended(1).says("CUDA_ERROR_NO_DEVICE");
}

fn only_cleans_up(call: &str) -> bool {
    ["Free", "Unload", "Destroy", "Release", "PopCurrent"].iter().any(|word| call.contains(word))
}

/// Whether the call of this index cleans up, enters a context to do so, or leaves a context.
fn is_clean_up(calls: &[&str], index: usize) -> bool {
    let next = |steps: usize| calls.get(index + steps).is_some_and(|call| only_cleans_up(call));
    match calls[index] {
        "cuDeviceGet" | "cuCtxPushCurrent_v2" => next(1),
        "hipGetDevice" => next(2),
        "hipSetDevice" => next(1) || calls[index - 1] != "hipGetDevice",
        call => only_cleans_up(call),
    }
}

#[track_caller]
fn names_the_failure(outcome: &Outcome, call: &str) {
    let name = if call.starts_with("cu") { "CUDA_ERROR_UNKNOWN" } else { "hipErrorUnknown" };
    outcome.ended(1).says(&format!("{call} failed with {name}: unknown error"));
    assert!(outcome.error.starts_with("error: "), "{}", outcome.error);
}

/// Calls repeat, so all but `TILEKILN_LONG=1` take the first and the last of each function's.
fn indices_to_fail(calls: &[&str]) -> BTreeSet<usize> {
    if std::env::var_os("TILEKILN_LONG").is_some() {
        return (0..calls.len()).collect();
    }
    let places =
        |name| [calls.iter().position(|c| c == name), calls.iter().rposition(|c| c == name)];
    calls.iter().flat_map(places).flatten().collect()
}

#[test]
fn a_failure_at_any_call_of_a_run_is_reported_and_leaks_nothing() {
    for (device, machine) in DEVICES {
        let run = || command(machine, "run --json", device);
        let good = finish(&mut run());
        let calls = good.logged("call");
        assert!(calls.len() > 40, "{calls:?}");
        for index in indices_to_fail(&calls) {
            let outcome = finish(run().env("STAND_IN_FAIL", (index + 1).to_string()));
            if is_clean_up(&calls, index) {
                assert_eq!(outcome.status, Some(0), "{}: {}", calls[index], outcome.error);
                outcome.says(good.json()["outputs"][0]["sha256"].as_str().unwrap());
            } else {
                names_the_failure(&outcome, calls[index]);
            }
        }
    }
}

#[test]
fn lack_of_memory_and_a_lost_device_name_the_kernel() {
    let calls = [
        ["cuMemAlloc_v2", "cuLaunchKernel", "cuStreamSynchronize"],
        ["hipMalloc", "hipModuleLaunchKernel", "hipStreamSynchronize"],
    ];
    for ((device, machine), calls) in DEVICES.into_iter().zip(calls) {
        for (name, call) in ["run", "bench --runs 1"].map(|n| calls.map(|c| (n, c))).concat() {
            let outcome = finish(command(machine, name, device).env("STAND_IN_FAIL", call));
            outcome.ended(1).says("tiny: ").says(call);
        }
    }
}

/// One call from each stage: starting, describing, opening, loading, copying, running and timing.
const STAGES: [&str; 2] = [
    "cuInit cuDeviceGetAttribute cuDevicePrimaryCtxRetain cuModuleLoadDataEx cuMemcpyHtoD_v2 \
     cuLaunchKernel cuEventElapsedTime",
    "hipInit hipGetDevicePropertiesR0600 hipSetDevice hipModuleLoadData hipMalloc \
     hipModuleLaunchKernel hipStreamSynchronize",
];

#[test]
fn each_command_reports_a_failing_driver_and_auto_still_runs() {
    for ((device, machine), stages) in DEVICES.into_iter().zip(STAGES) {
        for call in stages.split_whitespace() {
            let failing = |mut command: Command| finish(command.env("STAND_IN_FAIL", call));
            for &name in &COMMANDS[1..] {
                let outcome = failing(command(machine, name, device));
                if name == "verify" && call.contains("Event") {
                    assert!(!outcome.ended(0).log.contains("Event"), "it gives no times");
                } else {
                    names_the_failure(&outcome, call);
                }
            }
            assert_eq!(failing(command(machine, "run --json", "auto")).json()["device"], "cpu");
        }
        let first = stages.split(' ').next().unwrap();
        let listing = finish(tilekiln(machine, "devices").env("STAND_IN_FAIL", first));
        listing.ended(0).says(&format!("{first} failed with"));
    }
}
