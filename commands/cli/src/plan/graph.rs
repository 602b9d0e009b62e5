//! Makes the launch graph of a plan, for `run` and `export` alike.

use super::{Plan, Step, coverage};
use crate::data::source::Sources;
use crate::data::{self, Case, folder, synthetic};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use tilekiln_runtime::{Buffer, Device, Graph, GraphBuilder, LoadOptions, Port};

/// Where a plan's steps run, and where their inputs and weights come from.
pub struct Binder<'a> {
    pub device: &'a Device,
    pub options: LoadOptions,
    pub sources: Sources,
    /// Of whatever has no source.
    pub seed: u64,
    /// Whether every intermediate tensor is to be read after the run.
    pub traces: bool,
}

/// A plan's buffers, by their names in it.
pub type Buffers<'a> = BTreeMap<&'a str, Buffer>;

impl Binder<'_> {
    /// The graph has one launch for each step.
    pub fn bind<'a>(&self, plan: &'a Plan) -> Result<(Graph, Buffers<'a>)> {
        let (mut graph, mut buffers) = (GraphBuilder::new(self.device), Buffers::new());
        for step in &plan.steps {
            let added = self.add(plan, step, &mut graph, &mut buffers);
            added.with_context(|| format!("step `{}`", step.name))?;
        }
        Ok((graph.build()?, buffers))
    }

    fn add<'a>(
        &self,
        plan: &Plan,
        step: &'a Step,
        graph: &mut GraphBuilder,
        buffers: &mut Buffers<'a>,
    ) -> Result<()> {
        let signature = step.entry.program.signature();
        let seed = self.seed.wrapping_add((graph.launches().len() as u64) << 32);
        let seeded = synthetic::case(&step.entry.ir, step.scalars.clone(), seed)?;
        for (number, (tensor, name)) in signature.tensors.iter().zip(&step.buffers).enumerate() {
            // An output is first met at its own step, so a new tensor that is read is the plan's.
            if buffers.contains_key(name.as_str()) {
                continue;
            }
            let buffer = match tensor.writable {
                true => self.output(step, number, graph)?,
                false => self.input(step, number, &seeded)?,
            };
            if !tensor.writable {
                graph.input(port(step, number, &buffer));
            } else if plan.outputs.contains(name) {
                graph.output(port(step, number, &buffer));
            }
            buffers.insert(name, buffer);
        }
        let weights = match &self.sources.weights {
            Some(source) => folder::weights(signature, &source.of_step(&step.name))?,
            None => seeded.weights,
        };
        let kernel = self.device.load(&step.entry.program, &self.options)?;
        let tensors: Vec<_> = step.buffers.iter().map(|name| buffers[&**name].clone()).collect();
        Ok(graph.push(data::launch(&kernel, &step.scalars, &tensors, &weights)?)?)
    }

    fn input(&self, step: &Step, number: usize, seeded: &Case) -> Result<Buffer> {
        let Some(source) = &self.sources.inputs else {
            return Ok(self.device.upload(&seeded.tensors[number])?);
        };
        let signature = step.entry.program.signature();
        let (element, shape) =
            (signature.tensors[number].element, seeded.stored_shape(signature, number));
        Ok(self.device.upload(&source.bytes(&step.buffers[number], element, &shape)?)?)
    }

    /// Every output starts as zeros, so it shares memory only where nothing can tell.
    fn output(&self, step: &Step, number: usize, graph: &mut GraphBuilder) -> Result<Buffer> {
        let (kernel, bytes) = (&step.entry.ir, step.sizes.tensor_bytes[number]);
        Ok(if synthetic::reads(kernel, number) {
            graph.cleared(bytes)?
        } else if !self.traces && coverage::writes_whole(kernel, &step.sizes, number) {
            graph.transient(bytes)?
        } else {
            graph.persistent(bytes)?
        })
    }
}

fn port(step: &Step, number: usize, buffer: &Buffer) -> Port {
    let tensor = &step.entry.program.signature().tensors[number];
    Port {
        name: step.buffers[number].clone(),
        summary: format!("`{}` of the step `{}`", tensor.name, step.name),
        buffer: buffer.clone(),
        element: tensor.element,
        extents: step.sizes.extents[number].clone(),
        storage: tensor.storage.clone(),
    }
}
