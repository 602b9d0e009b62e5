//! What is refused before anything runs.

use super::{affine, bytes, load, numbers, program, refused};
use std::collections::BTreeMap;
use tilekiln_runtime::ErrorKind::{Invalid, Unsupported};
use tilekiln_runtime::{Arguments, Device, Kernel, LoadOptions, Program, Sizes, Weights};

/// Valid arguments for two rows.
fn arguments(kernel: &Kernel) -> Arguments {
    let weights = kernel.pack(Weights::Tensors(&[("bias", &bytes(&[0.0; 4]))])).unwrap();
    let mut arguments = Arguments::new().scalar("gain", 1.0).scalar("rows", 2).weights(&weights);
    for name in ["x", "y", "out"] {
        arguments = arguments.tensor(name, &kernel.device().zeroed(32).unwrap());
    }
    kernel.bind(&arguments).unwrap();
    arguments
}

#[test]
fn scalars_are_whole_and_within_their_limits() {
    let kernel = load("cpu", &affine());
    let with = |name, value: f64| kernel.bind(&arguments(&kernel).scalar(name, value));
    for rows in [-1.0, 1.5, f64::NAN, 4294967298.0] {
        refused(with("rows", rows), Invalid, "must be a whole number from 0 to 1073741824");
    }
    refused(with("row", 2.0), Invalid, "no scalar `row`; there are: ");
    refused(kernel.bind(&Arguments::new().scalar("rows", 2)), Invalid, "`gain` is not set");

    let mut signature = program(&numbers()).signature().clone();
    signature.scalars[0].multiple_of = 4;
    let sizes = |count| Sizes::new(&signature, &BTreeMap::from([("count".into(), count)]));
    refused(sizes(6.0), Invalid, "a multiple of 4");
    assert_eq!(sizes(8.0).unwrap().tensor_bytes, [32]);
}

#[test]
fn a_tensor_beyond_32_bit_offsets_is_refused() {
    let signature = program(&affine()).signature().clone();
    let sizes = |rows: i32| {
        Sizes::new(&signature, &[("gain".into(), 1.0), ("rows".into(), rows.into())].into())
    };
    assert_eq!(sizes((1 << 27) - 1).unwrap().tensor_bytes[0], (1 << 31) - 16);
    refused(sizes(1 << 27), Invalid, "2 GiB");
    // Its size wraps to 0 in 32 bits.
    refused(sizes(1 << 28), Invalid, "2 GiB");
}

#[test]
fn buffers_are_large_enough_apart_and_on_the_device() {
    let kernel = load("cpu", &affine());
    let (valid, device) = (arguments(&kernel), kernel.device());
    let with = |name, buffer| kernel.bind(&valid.clone().tensor(name, &buffer));
    refused(with("y", device.zeroed(31).unwrap()), Invalid, "32 bytes, but its buffer has 31");
    refused(with("z", device.zeroed(32).unwrap()), Invalid, "no tensor `z`");
    let elsewhere = Device::open("cpu").unwrap();
    refused(with("x", elsewhere.zeroed(32).unwrap()), Invalid, "another device");
    refused(elsewhere.run(&[kernel.bind(&valid).unwrap()]), Invalid, "another device");

    let shared = device.zeroed(32).unwrap();
    let aliased = valid.tensor("x", &shared).tensor("out", &shared.clone());
    refused(kernel.bind(&aliased), Invalid, "`out` shares a buffer with `x`");
    refused(shared.write(30, &[0; 3]), Invalid, "not inside");
    refused(shared.read(usize::MAX, &mut [0; 2]), Invalid, "not inside");
}

#[test]
fn weights_are_complete_and_the_kernels_own() {
    let (kernel, other) = (load("cpu", &affine()), load("cpu", &affine()));
    let pack = |given| kernel.pack(Weights::Tensors(given));
    refused(pack(&[]), Invalid, "`bias` is missing");
    refused(pack(&[("bias", &[0; 15])]), Invalid, "has 15 bytes");
    refused(pack(&[("bias", &[0; 16]), ("bias", &[0; 16])]), Invalid, "twice");
    refused(pack(&[("bios", &[0; 16])]), Invalid, "no weight `bios`");
    refused(kernel.pack(Weights::Image(&[0; 16])), Invalid, "no weight image");
    let foreign = other.pack(Weights::Tensors(&[("bias", &[0; 16])])).unwrap();
    refused(kernel.bind(&arguments(&kernel).weights(&foreign)), Invalid, "another loaded kernel");
}

#[test]
fn wrong_devices_and_targets_are_named() {
    refused(Device::open("gpu"), Invalid, "no device `gpu`; there are: auto, cpu");
    refused(Device::open("emu:sm_1"), Invalid, "no target `sm_1`");
    refused(Device::open("vulkan:first"), Invalid, "device's number");
    let (whole, options) = (program(&numbers()), LoadOptions::new());
    let load = |device, program, options| Device::open(device).unwrap().load(program, options);
    let sm_80 = options.clone().target("sm_80");
    refused(load("cpu", &whole, &sm_80), Unsupported, "takes no target");
    refused(load("emu:sm_89", &whole, &sm_80), Unsupported, "it runs sm_89");
    let bare = Program::new(whole.signature().clone());
    refused(load("cpu", &bare, &options), Unsupported, "only binaries");
    refused(load("emu:sm_89", &bare, &options), Unsupported, "no fast binary for sm_89");
}
