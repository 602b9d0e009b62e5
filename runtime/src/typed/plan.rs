//! What the generated launchers of plans call. It may change in any release, as the generator does.

use super::launcher::Given;
use crate::plan::{Network, Packed, Shapes};
use crate::{Checkpoint, Device, Error, Graph, Library, LoadOptions, Result};
use std::collections::BTreeMap;
use std::sync::Arc;
use tilekiln_ir::plan::{Plan, Role};
use tilekiln_ir::tile;

/// A loaded plan whose tensors are those of its generated module.
#[derive(Clone, Debug)]
pub struct PlanLauncher(Network);

impl PlanLauncher {
    /// `tile_ir` has the text of each of the plan's kernels.
    pub fn load(
        library: &Result<Library>,
        json: &str,
        tile_ir: &[&str],
        device: &Device,
        options: &LoadOptions,
    ) -> Result<PlanLauncher> {
        let plan: Plan = serde_json::from_str(json).map_err(Error::failed)?;
        let programs = plan.kernels.iter().zip(tile_ir).map(|(name, text)| {
            let program = library.as_ref().map_err(Error::clone)?.program(name)?;
            Ok(program.with_tile_ir(tile::parse(text).map_err(Error::failed)?))
        });
        let programs = programs.collect::<Result<_>>()?;
        Network::load(device, Arc::new(plan), programs, options).map(PlanLauncher)
    }

    /// Packs the weights of every step.
    pub fn pack(&self, checkpoint: &Checkpoint) -> Result<Packed> {
        self.0.pack(checkpoint)
    }

    /// `tensors` are the plan's inputs, its states and its outputs. A plan with no weights is given none.
    pub fn bind(
        &self,
        parameters: &[(&str, f64)],
        tensors: &[Given<'_>],
        weights: Option<&Packed>,
    ) -> Result<Graph> {
        let Network { plan, programs, kernels } = &self.0;
        let ports = plan.tensors.iter().enumerate().filter(|it| it.1.role != Role::Result);
        let ports = ports.chain(plan.outputs.iter().map(|(at, tensor)| (*at, tensor))).zip(tensors);
        let extents = |given: &Given<'_>| Vec::from_iter(given.extents.iter().map(|&it| it as u64));
        let inputs = ports.clone().filter(|it| it.0.1.role != Role::Result);
        let inputs: Vec<_> = inputs.map(|((at, _), given)| (at, extents(given))).collect();
        let set = parameters.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
        let bind = || {
            let shapes = Shapes::new(plan, programs, &Shapes::variables(plan, set, &inputs)?)?;
            let mut buffers = BTreeMap::new();
            for ((at, tensor), given) in ports {
                let (name, found, wanted) = (&tensor.name, extents(given), shapes.extents(tensor));
                if !wanted.iter().map(|&it| u64::from(it)).eq(found.iter().copied()) {
                    return Err(Error::invalid(format_args!(
                        "`{name}` has the extents {found:?}, but the plan gives {wanted:?}"
                    )));
                }
                buffers.insert(at, given.buffer.clone());
            }
            let none = || {
                plan.steps
                    .iter()
                    .map(|it| kernels[it.kernel].pack_in_order(&[]))
                    .collect::<Result<_>>()
            };
            let weights = weights.cloned().map_or_else(|| none().map(Packed), Ok)?;
            Ok(self.0.bind(&shapes, &weights, &buffers, false)?.graph)
        };
        bind().map_err(|error: Error| error.about(&plan.name))
    }
}
