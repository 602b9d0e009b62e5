//! The network on one device. Each kernel is loaded, and each set of weights packed, only once.

use super::plan::{self, Plan, WeightSet};
use super::{Error, ErrorKind, Result, Weights, invalid};
use crate::catalog;
use std::collections::BTreeMap;
use std::fmt;
use tilekiln_ir::signature::Weight;
use tilekiln_runtime::{self as runtime, Arguments, Buffer, Device, Kernel, Launch};
use tilekiln_runtime::{LoadOptions, Numerics, PackedWeights};

/// The network's kernels and weights on a device. Its sessions share them, whatever their sizes.
pub struct Network {
    pub(super) device: Device,
    pub(super) numerics: Numerics,
    options: LoadOptions,
    weights: Weights,
    kernels: BTreeMap<&'static str, Kernel>,
    packed: BTreeMap<(&'static str, WeightSet), PackedWeights>,
}

/// A plan on a device.
#[derive(Debug)]
pub struct Bound {
    /// One for each of the plan's buffers. They start as zeros.
    pub buffers: Vec<Buffer>,
    /// One for each of the plan's launches.
    pub launches: Vec<Launch>,
}

impl Network {
    /// Nothing is loaded until a session needs it.
    pub fn new(device: &Device, weights: Weights, options: LoadOptions) -> Network {
        let (device, numerics) = (device.clone(), options.chosen_numerics());
        let (kernels, packed) = Default::default();
        Network { device, numerics, options, weights, kernels, packed }
    }

    /// Allocates a plan's buffers, and binds its launches.
    #[doc(hidden)]
    pub fn bind(&mut self, plan: &Plan) -> Result<Bound> {
        self.bind_with_progress(plan, |_| ())
    }

    /// `progress` gets the number of launches that are ready.
    pub(super) fn bind_with_progress(
        &mut self,
        plan: &Plan,
        mut progress: impl FnMut(usize),
    ) -> Result<Bound> {
        // A frame that is too large for the device is refused before the slow part.
        let buffers = plan.buffer_bytes.iter().map(|&bytes| self.zeroed(bytes));
        let buffers = buffers.collect::<Result<Vec<_>>>()?;
        let mut launches = Vec::new();
        for launch in &plan.launches {
            progress(launches.len());
            let tensors = launch.tensors.iter().map(|&(name, id)| (name, &buffers[id]));
            let arguments = arguments(&launch.scalars, tensors).weights(&self.pack(launch)?);
            launches.push(self.kernel(launch.kernel)?.bind(&arguments)?);
        }
        Ok(Bound { buffers, launches })
    }

    /// A launch of a kernel that has no weights.
    pub(super) fn launch(
        &mut self,
        kernel: &'static str,
        scalars: &[(&str, u32)],
        tensors: &[(&str, &Buffer)],
    ) -> Result<Launch> {
        self.kernel(kernel)?.bind(&arguments(scalars, tensors.iter().copied()))
    }

    pub(super) fn zeroed(&self, bytes: u64) -> Result<Buffer> {
        self.device.zeroed(usize::try_from(bytes).unwrap_or(usize::MAX))
    }

    fn kernel(&mut self, name: &'static str) -> Result<Kernel> {
        if !self.kernels.contains_key(name) {
            let failed = |error| Error::new(ErrorKind::Failed, format_args!("{error:#}"));
            let program = catalog::find(name).map_err(failed)?.program;
            self.kernels.insert(name, self.device.load(&program, &self.options)?);
        }
        Ok(self.kernels[name].clone())
    }

    fn pack(&mut self, launch: &plan::Launch) -> Result<PackedWeights> {
        let key = (launch.kernel, launch.weights);
        if !self.packed.contains_key(&key) {
            let kernel = self.kernel(launch.kernel)?;
            let declared = &kernel.signature().weights;
            let contents = declared.iter().map(|weight| self.contents(launch.weights, weight));
            let contents = contents.collect::<Result<Vec<_>>>()?;
            let names = declared.iter().map(|weight| weight.name.as_str());
            let named: Vec<_> = names.zip(contents.iter().map(Vec::as_slice)).collect();
            self.packed.insert(key, kernel.pack(runtime::Weights::Tensors(&named))?);
        }
        Ok(self.packed[&key].clone())
    }

    /// What fills one of a kernel's weights, by the rule of [`WeightSet`].
    fn contents(&self, set: WeightSet, weight: &Weight) -> Result<Vec<u8>> {
        let (name, size) = (set.tensor_name(&weight.name), weight.bytes() as usize);
        if Weights::names(set.block).all(|known| known != name) {
            return Ok(vec![0; size]);
        }
        let mut tensor = self.weights.tensor(set.block, name)?;
        if tensor.element != weight.element || tensor.bytes.len() > size {
            return Err(invalid(format_args!(
                "`{name}` of block {} is {} {:?}, which does not fit the kernel's {} {:?}",
                set.block, tensor.element, tensor.shape, weight.element, weight.shape
            )));
        }
        tensor.bytes.resize(size, 0);
        Ok(tensor.bytes)
    }
}

fn arguments<'a>(
    scalars: &[(&str, u32)],
    tensors: impl Iterator<Item = (&'a str, &'a Buffer)>,
) -> Arguments {
    let set = scalars.iter().fold(Arguments::new(), |set, &(name, value)| set.scalar(name, value));
    tensors.fold(set, |set, (name, buffer)| set.tensor(name, buffer))
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Network({:?} on {})", self.weights, self.device.name())
    }
}
