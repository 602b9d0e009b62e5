//! The runtime's checks and devices, on small kernels with known answers.

#![allow(unsafe_code)]

mod checks;
mod devices;
mod fit;
mod graph;
mod library;
mod submissions;

use tilekiln_driver::{Compiler, Options};
use tilekiln_dsl::{F32, I32, Tensor, Tile, Weights, grid, kernel, range, tiles};
use tilekiln_runtime::{Binary, Buffer, Device, Error, ErrorKind, Kernel, LoadOptions, Program};

/// out = (x - y) × gain + bias
#[kernel]
fn affine(
    gain: Tile<F32>,
    #[shape(rows, 4)] x: &Tensor<F32>,
    #[shape(rows, 4)] y: &Tensor<F32>,
    #[shape(4)] bias: &Weights<F32>,
    #[shape(rows, 4)] out: &mut Tensor<F32>,
) {
    let strip = grid(tiles(rows, 8));
    out.store((strip, ..), (x.load((strip, ..)) - y.load((strip, ..))) * gain + bias.load(..));
}

/// Each workgroup writes its own number.
#[kernel]
fn numbers(#[shape(count)] out: &mut Tensor<I32>) {
    let number = grid(range(count));
    out.store(number, number);
}

fn program(kernel: &tilekiln_dsl::Kernel) -> Program {
    let (ir, kernel) = (kernel.build().unwrap(), kernel.clone());
    // SAFETY: this is our compiler, on the same kernel.
    unsafe {
        Program::new(ir.signature.clone()).with_tile_ir(ir).with_compiler(
            move |target, numerics| {
                let binary =
                    Compiler::new().compile(&kernel, &Options::new(target, numerics).unwrap());
                let binary = binary.map_err(|error| Error::new(ErrorKind::Failed, error))?;
                Ok(Binary::new(binary.entry, binary.bytes))
            },
        )
    }
}

fn load(device: &str, kernel: &tilekiln_dsl::Kernel) -> Kernel {
    Device::open(device).unwrap().load(&program(kernel), &LoadOptions::new()).unwrap()
}

fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn floats(buffer: &Buffer) -> Vec<f32> {
    buffer.download().unwrap().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
