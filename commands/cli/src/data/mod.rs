//! A kernel's inputs and outputs on the host.

pub mod compare;
pub mod folder;

pub mod npy;
pub mod picture;
pub mod source;
pub mod supply;
pub mod synthetic;

use crate::options::Scalars;
use anyhow::{Context, Result};
use tilekiln_ir::signature::{Signature, Tensor};
use tilekiln_ir::storage::Storage;
use tilekiln_runtime::{Arguments, Buffer, Device, Kernel, Launch, Sizes};

const MOST_SOFTWARE_WORKGROUPS: u64 = 64;

/// Everything for one launch. Lists are in the signature's order.
#[derive(Clone)]
pub struct Case {
    pub scalars: Scalars,
    pub sizes: Sizes,
    /// What each buffer holds before the launch.
    pub tensors: Vec<Vec<u8>>,
    /// Row-major.
    pub weights: Vec<Vec<u8>>,
}

/// A case on a device.
pub struct Bound {
    pub launch: Launch,
    /// One for each tensor.
    pub buffers: Vec<Buffer>,
}

impl Case {
    pub fn bind(&self, kernel: &Kernel) -> Result<Bound> {
        let buffers = self.tensors.iter().map(|bytes| kernel.device().upload(bytes));
        let buffers = buffers.collect::<Result<Vec<_>, _>>();
        let buffers = buffers.with_context(|| kernel.signature().name.clone())?;
        Ok(Bound { launch: launch(kernel, &self.scalars, &buffers, &self.weights)?, buffers })
    }

    /// The shape of the array that holds the tensor of this number.
    pub fn stored_shape(&self, signature: &Signature, number: usize) -> Vec<u32> {
        let Tensor { storage, element, .. } = &signature.tensors[number];
        match storage {
            // Its array may go on after the view's last element.
            Storage::Strided { .. } => {
                vec![(self.tensors[number].len() / element.bytes() as usize) as u32]
            }
            _ => self.sizes.stored_shape(signature, number),
        }
    }
}

/// The sizes that follow from scalars, which must be within their limits.
pub fn sizes(signature: &Signature, scalars: &Scalars) -> Result<Sizes> {
    Sizes::new(signature, scalars).with_context(|| signature.name.clone())
}

/// The benchmark case, or else the first test case.
pub fn bench_case(signature: &Signature) -> Option<&Scalars> {
    signature.bench_case.as_ref().or(signature.test_cases.first())
}

/// The case to time on a device. One that fills a GPU would take minutes on a CPU.
pub fn timed_case<'a>(signature: &'a Signature, device: &Device) -> Option<&'a Scalars> {
    let workgroups =
        |case| Some(Sizes::new(signature, case).ok()?.grid.map(u64::from).iter().product::<u64>());
    let is_large =
        signature.bench_case.as_ref().and_then(workgroups) > Some(MOST_SOFTWARE_WORKGROUPS);
    let is_software = crate::commands::runs_on(device.description()) != "hardware";
    signature.test_cases.first().filter(|_| is_large && is_software).or(bench_case(signature))
}

/// The numbers of the tensors that the kernel writes.
pub fn outputs(signature: &Signature) -> impl Iterator<Item = usize> {
    (0..signature.tensors.len()).filter(|&number| signature.tensors[number].writable)
}

/// Binds buffers, and row-major weights, that are in the signature's order.
pub fn launch(
    kernel: &Kernel,
    scalars: &Scalars,
    buffers: &[Buffer],
    weights: &[Vec<u8>],
) -> Result<Launch> {
    let signature = kernel.signature();
    let mut arguments = Arguments::new();
    for (name, &value) in scalars {
        arguments = arguments.scalar(name, value);
    }
    for (tensor, buffer) in signature.tensors.iter().zip(buffers) {
        arguments = arguments.tensor(&tensor.name, buffer);
    }

    Ok(kernel.bind(&arguments.weights(&kernel.pack_in_order(weights)?))?)
}
