//! Binds a plan's steps on a device, for `run` and `export` alike.

use super::source::Sources;
use super::{folder, synthetic};
use crate::plan::{Plan, Step};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use tilekiln_runtime::{Buffer, Device, Launch, LoadOptions};

/// Where a plan's steps run, and where their inputs and weights come from.
pub struct Binder<'a> {
    pub device: &'a Device,
    pub options: LoadOptions,
    pub sources: Sources,
    /// Of whatever has no source.
    pub seed: u64,
}

/// A plan on a device.
#[derive(Default)]
pub struct Steps<'a> {
    /// One for each step.
    pub launches: Vec<Launch>,
    /// By their names in the plan.
    pub buffers: BTreeMap<&'a str, Buffer>,
}

impl Binder<'_> {
    pub fn bind<'a>(&self, plan: &'a Plan) -> Result<Steps<'a>> {
        let mut bound = Steps::default();
        for step in &plan.steps {
            self.add(step, &mut bound).with_context(|| format!("step `{}`", step.name))?;
        }
        Ok(bound)
    }

    fn add<'a>(&self, step: &'a Step, bound: &mut Steps<'a>) -> Result<()> {
        let signature = step.entry.program.signature();
        let seed = self.seed.wrapping_add((bound.launches.len() as u64) << 32);
        let seeded = synthetic::case(&step.entry.ir, step.scalars.clone(), seed)?;
        for (number, (tensor, name)) in signature.tensors.iter().zip(&step.buffers).enumerate() {
            let buffer = match &self.sources.inputs {
                _ if bound.buffers.contains_key(name.as_str()) => continue,
                _ if tensor.writable => self.device.zeroed(step.sizes.tensor_bytes[number])?,
                None => self.device.upload(&seeded.tensors[number])?,
                Some(source) => {
                    let shape = seeded.stored_shape(signature, number);
                    self.device.upload(&source.bytes(name, tensor.element, &shape)?)?
                }
            };
            bound.buffers.insert(name, buffer);
        }
        let weights = match &self.sources.weights {
            Some(source) => folder::weights(signature, &source.of_step(&step.name))?,
            None => seeded.weights,
        };
        let kernel = self.device.load(&step.entry.program, &self.options)?;
        let buffers: Vec<_> =
            step.buffers.iter().map(|name| bound.buffers[&**name].clone()).collect();
        bound.launches.push(super::launch(&kernel, &step.scalars, &buffers, &weights)?);
        Ok(())
    }
}
