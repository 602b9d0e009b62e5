//! Gives a plan its inputs and weights: all at once on a device, or step by step on the host.

use super::{Plan, programs};
use crate::data::{Case, synthetic};
use crate::terminal;
use anyhow::{Context, Result};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use tilekiln_ir::input;
use tilekiln_ir::plan::Role;
use tilekiln_runtime::plan::{Bound, Network, Packed, read_weights};
use tilekiln_runtime::{Device, LoadOptions};

impl Plan {
    fn seed_of(&self, step: usize) -> u64 {
        self.seed.wrapping_add((step as u64) << 32)
    }

    /// A synthetic input is what its first reader would have.
    fn input(&self, at: usize) -> Result<Cow<'_, [u8]>> {
        if let Some(bytes) = self.inputs.get(&at) {
            return Ok(bytes.into());
        }
        let mut readers = self.steps().iter().enumerate();
        let reader = readers
            .find_map(|(step, it)| Some((step, it.tensors.iter().position(|&own| own == at)?)));
        let (step, number) = reader.context("no step reads an input")?;
        let (signature, sizes) =
            (&self.entries[self.steps()[step].kernel].ir.signature, &self.shapes.steps[step]);
        Ok(synthetic::tensor(
            signature,
            number,
            sizes.sizes.tensor_bytes[number],
            &sizes.scalars,
            self.seed_of(step),
        )?
        .into())
    }

    fn weights(&self, at: usize) -> Result<Vec<Vec<u8>>> {
        let step = &self.steps()[at];
        let signature = &self.entries[step.kernel].ir.signature;
        let weights = match &self.sources.weights {
            Some(source) => read_weights(signature, &step.weights, source).map_err(Into::into),
            None => synthetic::weights(signature, &self.shapes.steps[at].scalars, self.seed_of(at)),
        };
        weights.with_context(|| format!("step `{}`", step.name))
    }

    /// Finds a missing weight before anything is compiled, and warns of floats that no step reads: they
    /// are often a bias or a block that the plan lacks.
    fn compare_with_checkpoint(&self) -> Result<()> {
        let Some(checkpoint) = self.sources.weights.as_ref().and_then(|it| it.checkpoint()) else {
            return Ok(());
        };
        for step in self.steps() {
            let signature = &self.entries[step.kernel].ir.signature;
            for name in step
                .weights
                .iter()
                .take(signature.weights.len())
                .filter(|_| signature.weight_image_bytes.is_none())
            {
                checkpoint.describe(name).with_context(|| format!("step `{}`", step.name))?;
            }
        }
        let inputs = self.shapes.plan.tensors_of(Role::Input).map(|it| &it.1.name);
        let read = BTreeSet::from_iter(
            self.steps().iter().flat_map(|it| &it.weights).chain(inputs).map(String::as_str),
        );
        let is_float = |name: &&str| checkpoint.describe(name).is_ok_and(|it| it.0.contains('F'));
        let mut unread = checkpoint.names().filter(|name| !read.contains(name)).filter(is_float);
        if let Some(first) = unread.next() {
            let others = Some(unread.count())
                .filter(|&count| count > 0)
                .map(|count| format!(", or {count} more"));
            let (first, others) = (first.escape_debug(), others.unwrap_or_default());
            terminal::print_warning(format_args!(
                "no step reads the checkpoint's `{first}`{others}"
            ));
        }
        Ok(())
    }

    /// With `traces`, every intermediate tensor can be read after a run.
    pub fn bind(&self, device: &Device, options: &LoadOptions, traces: bool) -> Result<Bound> {
        self.compare_with_checkpoint()?;
        let network =
            Network::load(device, self.shapes.plan.clone(), programs(&self.entries), options)?;
        let seeded = |at: usize| {
            Ok(network.kernels[self.steps()[at].kernel].pack_in_order(&self.weights(at)?)?)
        };
        let weights = match &self.sources.weights {
            Some(source) => network.pack(source)?,
            None => Packed((0..self.steps().len()).map(seeded).collect::<Result<_>>()?),
        };
        let inputs = self
            .shapes
            .plan
            .tensors_of(Role::Input)
            .map(|(at, _)| Ok((at, device.upload(&self.input(at)?)?)));
        Ok(network.bind(&self.shapes, &weights, &inputs.collect::<Result<_>>()?, traces)?)
    }

    /// Gives `visit` each step's place and case, with what the interpreter has made of the steps before.
    pub fn each_case(&self, mut visit: impl FnMut(usize, &Case) -> Result<()>) -> Result<()> {
        self.compare_with_checkpoint()?;
        let (plan, lives, cpu) = (&self.shapes.plan, self.shapes.lives(), Device::open("cpu")?);
        let network =
            Network::load(&cpu, plan.clone(), programs(&self.entries), &LoadOptions::new())?;
        let mut held = BTreeMap::<usize, Vec<u8>>::new();
        for (now, (step, sizes)) in plan.steps.iter().zip(&self.shapes.steps).enumerate() {
            let tensors = step.tensors.iter().map(|&at| match (held.get(&at), &plan.tensors[at]) {
                (Some(bytes), _) => Ok(bytes.clone()),
                (None, tensor) if tensor.role == Role::Input => Ok(self.input(at)?.into_owned()),
                (None, tensor) => Ok(input::filled(0, self.shapes.bytes(tensor))?),
            });
            let (tensors, weights) = (tensors.collect::<Result<_>>()?, self.weights(now)?);
            let case = Case {
                scalars: sizes.scalars.clone(),
                sizes: sizes.sizes.clone(),
                tensors,
                weights,
            };
            visit(now, &case)?;
            let bound = case.bind(&network.kernels[step.kernel])?;
            bound.launch.run()?;
            for (&at, buffer) in step.tensors.iter().zip(&bound.buffers) {
                held.remove(&at);
                if lives[at].is_some_and(|[_, last]| last > now) {
                    held.insert(at, buffer.download()?);
                }
            }
        }
        Ok(())
    }
}
