//! Known answers on every kind of device.

use super::{affine, bytes, floats, load, numbers, program, refused};
use std::process::Command;
use tilekiln_runtime::{Arguments, Device, ErrorKind, LoadOptions, Numerics, Weights};

const BIAS: [f32; 4] = [100.0, 200.0, 300.0, 400.0];

/// Three launches in one run, each reading the one before; then an empty one.
fn gives_known_answers(device: &str, options: &LoadOptions) {
    let device = Device::open(device).unwrap();
    let kernel = device.load(&program(&affine()), options).unwrap();
    let weights = kernel.pack(Weights::Tensors(&[("bias", &bytes(&BIAS))])).unwrap();
    let launch = |rows: i32, x, y, out| {
        let scalars = Arguments::new().scalar("gain", 2.0).scalar("rows", rows).weights(&weights);
        kernel.bind(&scalars.tensor("x", x).tensor("y", y).tensor("out", out)).unwrap()
    };
    let ramp = Vec::from_iter((0..44u8).map(f32::from));
    let x = device.upload(&bytes(&ramp)).unwrap();
    let [biases, middle, out] = [176, 176, 180].map(|size| device.zeroed(size).unwrap());
    let launches = [
        launch(11, &x, &x, &biases),
        launch(11, &x, &biases, &middle),
        launch(11, &middle, &x, &out),
    ];
    let reports = device.run(&launches).unwrap();
    // 2 (2 (x - bias) + bias - x) + bias, and the element after the tensor is left alone.
    let expected = ramp.iter().zip(BIAS.iter().cycle()).map(|(x, bias)| 2.0 * x - bias);
    assert_eq!(floats(&out), Vec::from_iter(expected.chain([0.0])));
    assert!(reports.len() == 3 && reports.iter().all(|report| !report.time.is_zero()));

    // A recording reads what the buffers hold at each run.
    let mut recording = device.record(launches.to_vec()).unwrap();
    for value in [1.0, 7.0] {
        x.write(0, &bytes(&[value; 44])).unwrap();
        assert_eq!(recording.run_timed().unwrap().len(), 3);
        assert_eq!(floats(&out)[40..44], BIAS.map(|bias| 2.0 * value - bias));
    }

    let empty = device.zeroed(0).unwrap();
    assert_eq!(launch(0, &empty, &empty, &empty).sizes().grid, [0, 1, 1]);
    launch(0, &empty, &empty, &empty).run().unwrap();
    assert!(empty.download().unwrap().is_empty());
}

fn covers_a_grid_beyond_the_devices_limit(device: &str) {
    let kernel = load(device, &numbers());
    let count = 65_535 + 9;
    assert_eq!(kernel.device().description().grid[0], 65_535);
    let out = kernel.device().upload(&vec![0xff; 4 * count]).unwrap();
    let arguments = Arguments::new().scalar("count", count as i32).tensor("out", &out);
    kernel.bind(&arguments).unwrap().run().unwrap();
    assert!(out.download().unwrap().into_iter().eq((0..count as u32).flat_map(u32::to_le_bytes)));
}

#[test]
fn the_interpreter_and_the_simulator_give_known_answers() {
    for device in ["cpu", "sim:spirv-portable", "sim:gfx1201"] {
        gives_known_answers(device, &LoadOptions::new());
    }
}

#[test]
fn the_emulator_gives_known_answers_for_each_family() {
    for device in ["emu:spirv-xe2", "emu:sm_89", "emu:gfx1201"] {
        gives_known_answers(device, &LoadOptions::new());
    }
}

#[test]
fn the_emulator_counts_the_bytes_of_a_launch() {
    let kernel = load("emu:sm_80", &numbers());
    let out = kernel.device().zeroed(20).unwrap();
    let run = |count: i32| {
        let launch = kernel.bind(&Arguments::new().scalar("count", count).tensor("out", &out));
        launch.unwrap().run().unwrap().counts.unwrap()
    };
    let (one, five) = (run(1), run(5));
    assert_eq!((five.global_read_bytes, five.instructions["matrix"]), (0, 0));
    assert!(one.global_written_bytes >= 4);
    assert_eq!(five.global_written_bytes, 5 * one.global_written_bytes);
}

#[test]
fn vulkan_gives_known_answers() {
    gives_known_answers("vulkan", &LoadOptions::new());
    let portable = LoadOptions::new().target("spirv-portable").numerics(Numerics::Exact);
    gives_known_answers("vulkan:0", &portable);
}

#[test]
fn vulkan_covers_a_grid_beyond_its_limit() {
    covers_a_grid_beyond_the_devices_limit("vulkan");
}

#[test]
fn vulkan_refuses_what_it_cannot_run() {
    let device = Device::open("vulkan").unwrap();
    let load = |target| device.load(&program(&numbers()), &LoadOptions::new().target(target));
    refused(load("spirv-nvidia-fp8"), ErrorKind::Unsupported, "no 16x16x32 e4m3->f16 matrix step");
    refused(device.zeroed(usize::MAX), ErrorKind::Unsupported, "the device's limit");
    refused(Device::open("vulkan:99"), ErrorKind::Unavailable, "there is no vulkan:99");
}

/// The layer is chosen by the environment and prints its findings, so this needs a new process.
#[test]
fn the_validation_layer_is_silent() {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "devices::vulkan_gives_known_answers", "--nocapture"])
        .env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
        .env("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true")
        .env("VK_LOADER_DEBUG", "layer")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    assert!(text.contains("Inserted device layer \"VK_LAYER_KHRONOS_validation\""), "{text}");
    assert!(!text.contains("Validation Error") && !text.contains("Validation Warning"), "{text}");
}
