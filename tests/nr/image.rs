//! The eight kernels around the network, against `tests/oracle/nr_image_cases.py`.

use serde::Deserialize;
use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;
use tilekiln_runtime::{Arguments, Device, LoadOptions, Numerics};

#[derive(Deserialize)]
struct Case {
    kernel: String,
    scalars: BTreeMap<String, f64>,
    tensors: BTreeMap<String, String>,
    expected: BTreeMap<String, String>,
    /// For f32 outputs, the error that is allowed for each unit of magnitude above 1.
    tolerance: Option<f32>,
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let output = Command::new("python3").args(["-B", "tests/oracle/nr_image_cases.py"]).output();
    let output = output.expect("python3 is on the path");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
});

fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn agree(found: [u8; 4], expected: [u8; 4], tolerance: Option<f32>) -> bool {
    let [a, b] = [found, expected].map(f32::from_le_bytes);
    let is_close = |tolerance: f32| {
        // A device may flush subnormals.
        let limit = tolerance * b.abs().clamp(1.0, f32::MAX) + f32::MIN_POSITIVE;
        (a - b).abs() <= limit || (a.is_nan() && b.is_nan())
    };
    found == expected || tolerance.is_some_and(is_close)
}

fn check(device: &str) {
    let (device, mut faults) = (Device::open(device).unwrap(), Vec::new());
    let groups: Vec<_> = CASES.chunk_by(|a, b| a.kernel == b.kernel).collect();
    assert_eq!(groups.len(), 8);
    for cases in groups {
        let program = tilekiln::catalog::find(&cases[0].kernel).unwrap().program;
        let kernel = device.load(&program, &LoadOptions::new().numerics(Numerics::Exact)).unwrap();
        for case in cases {
            let upload = |(name, hex): (_, &String)| (name, device.upload(&bytes(hex)).unwrap());
            let buffers: BTreeMap<&String, _> = case.tensors.iter().map(upload).collect();
            let set = case.scalars.iter().fold(Arguments::new(), |set, it| set.scalar(it.0, *it.1));
            let set = buffers.iter().fold(set, |set, (name, buffer)| set.tensor(name, buffer));
            kernel.bind(&set).unwrap().run().unwrap();
            for (name, expected) in &case.expected {
                let (found, expected) = (buffers[name].download().unwrap(), bytes(expected));
                let mut words = found.as_chunks().0.iter().zip(expected.as_chunks().0).enumerate();
                let wrong = words.find(|(_, (a, b))| !agree(**a, **b, case.tolerance));
                faults.extend(wrong.map(|(at, (found, expected))| {
                    let [found, expected] = [*found, *expected].map(u32::from_le_bytes);
                    let Case { kernel, scalars, .. } = case;
                    format!("{kernel} {scalars:?}: {name}[{at}] is {found:#x}, not {expected:#x}")
                }));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn on_the_interpreter() {
    check("cpu");
}

#[test]
fn on_vulkan() {
    check("vulkan");
}

#[test]
fn as_amd_and_nvidia_code() {
    check("emu:gfx1201");
    check("emu:sm_89");
}
