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

/// Runs a kernel, and gives what its tensors then hold.
pub fn launch(
    kernel: &tilekiln_dsl::Kernel,
    (device, target): &Where,
    numerics: Numerics,
    scalars: &[(&str, i32)],
    tensors: &[Vec<u8>],
) -> Result<Vec<Vec<u8>>, Error> {
    let ir = kernel.build().unwrap_or_else(|errors| panic!("{errors:#?}"));
    let (signature, kernel) = (ir.signature.clone(), kernel.clone());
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
    let device = Device::open(device)?;
    let buffers =
        tensors.iter().map(|bytes| device.upload(bytes)).collect::<Result<Vec<_>, _>>()?;
    let mut arguments =
        scalars.iter().fold(Arguments::new(), |all, &(name, value)| all.scalar(name, value));
    for (tensor, buffer) in signature.tensors.iter().zip(&buffers) {
        arguments = arguments.tensor(&tensor.name, buffer);
    }
    device.load(&program, &options)?.bind(&arguments)?.run()?;
    buffers.iter().map(|buffer| buffer.download()).collect()
}

/// Runs a kernel with no scalars on its first tensors, and gives the bits of the elements of the rest.
pub fn run(
    kernel: &tilekiln_dsl::Kernel,
    place: &Where,
    numerics: Numerics,
    inputs: &[Vec<u8>],
) -> Vec<Vec<u32>> {
    let outputs = kernel.build().unwrap().signature.tensors.split_off(inputs.len());
    let poison = outputs.iter().map(|tensor| {
        let elements: i32 =
            tensor.extents.iter().map(|extent| extent.as_constant().unwrap()).product();
        bytes(tensor.element, (0..elements).map(|_| 0x5555_5555))
    });
    let tensors = Vec::from_iter(inputs.iter().cloned().chain(poison));
    let found = launch(kernel, place, numerics, &[], &tensors).unwrap().split_off(inputs.len());
    let widths = outputs.iter().map(|tensor| tensor.element.bytes() as usize);
    found
        .iter()
        .zip(widths)
        .map(|(bytes, width)| bytes.chunks(width).map(Element::read_bits).collect())
        .collect()
}
