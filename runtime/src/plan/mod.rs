//! Runs a plan as a launch graph. Generated launchers, the commands and the Python package call this,
//! and it may change in any release.

mod coverage;
mod shapes;
mod tiling;

pub use crate::checkpoint::{Arrays, convert, dtype, missing, read_weights};
pub use coverage::{Coverage, coverage};
pub use shapes::{Memory, Shapes, StepSizes};

use crate::{Arguments, Buffer, Device, Error, Graph, GraphBuilder, Kernel, LoadOptions};
use crate::{PackedWeights, Port, Program, Result};
use std::collections::{BTreeMap, HashMap};
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use tilekiln_ir::plan::{Plan, Role, Step, Tensor};

/// As much as a main thread has, since compilers recurse deeply.
const STACK_BYTES: usize = 8 << 20;

/// A plan's kernels on a device.
#[derive(Clone, Debug)]
pub struct Network {
    /// The plan.
    pub plan: Arc<Plan>,
    /// In the plan's order, with their tile IR.
    pub programs: Vec<Program>,
    /// Likewise.
    pub kernels: Vec<Kernel>,
}

/// The weights of each step, for the [`Network`] that packed them.
#[derive(Clone, Debug)]
pub struct Packed(pub Arc<[PackedWeights]>);

/// A plan with memory.
#[derive(Debug)]
pub struct Bound {
    /// It has one launch for each step.
    pub graph: Graph,
    /// For each of the plan's tensors.
    pub buffers: Vec<Buffer>,
}

impl Network {
    /// Loads each kernel once, on all cores.
    pub fn load(
        device: &Device,
        plan: Arc<Plan>,
        programs: Vec<Program>,
        options: &LoadOptions,
    ) -> Result<Network> {
        let next = AtomicUsize::new(0);
        let work = || {
            let tickets = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let loaded =
                tickets.map_while(|at| Some((at, device.load(programs.get(at)?, options))));
            // After a failure the others take no more.
            Vec::from_iter(loaded.inspect(|it| {
                if it.1.is_err() {
                    next.store(programs.len(), Ordering::Relaxed)
                }
            }))
        };
        let cores = thread::available_parallelism().map_or(1, NonZero::get).min(programs.len());
        // A caller's device may have a queue that only one thread can use.
        let helpers = if device.name().ends_with(":adopted") { 0 } else { cores - 1 };
        let loaded: BTreeMap<_, _> = thread::scope(|scope| {
            let spawn =
                |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
            let (helpers, own) = (Vec::from_iter((0..helpers).filter_map(spawn)), work());
            let others = helpers
                .into_iter()
                .flat_map(|it| it.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
            others.chain(own).collect()
        });
        Ok(Network { kernels: loaded.into_values().collect::<Result<_>>()?, plan, programs })
    }

    /// Reads, prepares and packs the weights. Steps that name the same ones for one kernel share them.
    pub fn pack(&self, arrays: &dyn Arrays) -> Result<Packed> {
        let mut known = HashMap::<_, PackedWeights>::new();
        let steps = self.plan.steps.iter().map(|Step { name, kernel, weights, .. }| {
            if let Some(packed) = known.get(&(kernel, weights)) {
                return Ok(packed.clone());
            }
            let loaded = &self.kernels[*kernel];
            let read = read_weights(loaded.signature(), weights, arrays);
            let packed = read.and_then(|all| loaded.pack_in_order(&all));
            let packed = packed.map_err(|it| it.about(format_args!("step `{name}`")))?;
            Ok(known.entry((kernel, weights)).or_insert(packed).clone())
        });
        steps.collect::<Result<_>>().map(Packed)
    }

    /// Makes the graph. The tensors that `given` has no buffer for get one, of zeros. With `traces`, no
    /// two share memory.
    pub fn bind(
        &self,
        shapes: &Shapes,
        weights: &Packed,
        given: &BTreeMap<usize, Buffer>,
        traces: bool,
    ) -> Result<Bound> {
        self.check_apart(given)?;
        if weights.0.len() != self.plan.steps.len() {
            return Err(Error::invalid("the weights were packed for another plan"));
        }
        let (plan, mut graph) = (&self.plan, GraphBuilder::new(self.kernels[0].device()));
        let buffers = plan.tensors.iter().zip(shapes.coverage()).enumerate().map(
            |(at, (tensor, coverage))| {
                let bytes = shapes.bytes(tensor);
                let made = match (given.get(&at), coverage) {
                    (Some(buffer), None | Some(Coverage::Whole)) => Ok(buffer.clone()),
                    (Some(buffer), Some(_)) => {
                        graph.clear(buffer);
                        Ok(buffer.clone())
                    }
                    (None, Some(Coverage::Whole)) if !traces => graph.transient(bytes),
                    (None, Some(Coverage::Varying)) => graph.cleared(bytes),
                    (None, _) => graph.persistent(bytes),
                };
                made.map_err(|error| error.about(format_args!("`{}`", tensor.name)))
            },
        );
        let buffers = buffers.collect::<Result<Vec<_>>>()?;
        let mut summaries = BTreeMap::new();
        for ((step, sizes), weights) in plan.steps.iter().zip(&shapes.steps).zip(weights.0.iter()) {
            let (kernel, mut arguments) =
                (&self.kernels[step.kernel], Arguments::new().weights(weights));
            for (name, &value) in &sizes.scalars {
                arguments = arguments.scalar(name, value);
            }
            for (tensor, &at) in kernel.signature().tensors.iter().zip(&step.tensors) {
                arguments = arguments.tensor(&tensor.name, &buffers[at]);
                summaries.entry(at).or_insert((&tensor.name, &step.name));
            }
            let pushed = kernel.bind(&arguments).and_then(|launch| graph.push(launch));
            pushed.map_err(|error| error.about(format_args!("step `{}`", step.name)))?;
        }
        let port = |at: usize, tensor: &Tensor| Port {
            name: tensor.name.clone(),
            summary: format!("`{}` of the step `{}`", summaries[&at].0, summaries[&at].1),
            buffer: buffers[at].clone(),
            element: tensor.element,
            extents: shapes.extents(tensor),
            storage: tensor.storage.clone(),
        };
        plan.tensors_of(Role::Input).for_each(|(at, tensor)| graph.input(port(at, tensor)));
        plan.outputs.iter().for_each(|(at, tensor)| graph.result(port(*at, tensor)));
        Ok(Bound { graph: graph.build()?, buffers })
    }

    /// No launch may see both, and so binding them one by one would not find it.
    fn check_apart(&self, given: &BTreeMap<usize, Buffer>) -> Result<()> {
        for (&at, buffer) in given.iter().filter(|it| self.plan.tensors[*it.0].role != Role::Input)
        {
            let shares =
                |it: &(&usize, &Buffer)| *it.0 != at && buffer.bytes > 0 && buffer.overlaps(it.1);
            if let Some((&other, _)) = given.iter().find(shares) {
                let [own, other] = [at, other].map(|it| &self.plan.tensors[it].name);
                return Err(Error::invalid(format_args!(
                    "`{own}` shares a buffer with `{other}`; a tensor that is written needs its own"
                )));
            }
        }
        Ok(())
    }
}
