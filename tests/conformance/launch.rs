//! Launches a test's own kernel through the runtime.

#![allow(unsafe_code)]

use crate::{Where, all_targets, modelled, real_devices};
use tilekiln_driver::{Compiler, Options};
use tilekiln_runtime::{
    Arguments, Binary, Device, Element, Error, ErrorKind, LoadOptions, Numerics, Program,
};

/// The CPU, lavapipe, and the finished binary of every target.
pub fn everywhere() -> Vec<Where> {
    [real_devices(), modelled("emu", &all_targets())].concat()
}

pub fn bytes(element: Element, bits: impl IntoIterator<Item = u32>) -> Vec<u8> {
    let width = element.bytes() as usize;
    bits.into_iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(width)).collect()
}

/// Runs a kernel with no scalars on its first tensors, and gives the bits of the elements of the rest.
pub fn run(
    kernel: &tilekiln_dsl::Kernel,
    (device, target): &Where,
    numerics: Numerics,
    inputs: &[Vec<u8>],
) -> Vec<Vec<u32>> {
    let (ir, kernel) = (kernel.build().unwrap(), kernel.clone());
    let signature = ir.signature.clone();
    // SAFETY: this is our compiler, on the same kernel.
    let program = unsafe {
        Program::new(signature.clone()).with_tile_ir(ir).with_compiler(move |target, numerics| {
            let binary = Compiler::new().compile(&kernel, &Options::new(target, numerics).unwrap());
            binary
                .map(|binary| Binary::new(binary.entry, binary.bytes))
                .map_err(|e| Error::new(ErrorKind::Failed, e))
        })
    };
    let options =
        target.iter().fold(LoadOptions::new().numerics(numerics), |o, &target| o.target(target));
    let device = Device::open(device).unwrap();
    let (mut arguments, mut outputs) = (Arguments::new(), Vec::new());
    for (number, tensor) in signature.tensors.iter().enumerate() {
        let elements: i32 =
            tensor.extents.iter().map(|extent| extent.as_constant().unwrap()).product();
        let poison = bytes(tensor.element, (0..elements).map(|_| 0x5555_5555));
        let buffer = device.upload(inputs.get(number).unwrap_or(&poison)).unwrap();
        arguments = arguments.tensor(&tensor.name, &buffer);
        outputs.push((buffer, tensor.element.bytes() as usize));
    }
    device.load(&program, &options).unwrap().bind(&arguments).unwrap().run().unwrap();
    let bits =
        |element: &[u8]| element.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte));
    let outputs = outputs[inputs.len()..].iter();
    outputs
        .map(|(buffer, width)| buffer.download().unwrap().chunks(*width).map(bits).collect())
        .collect()
}
