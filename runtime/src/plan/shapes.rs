//! A plan at one size: its launches' scalars, and the memory that its tensors take.

use super::coverage::{Coverage, coverage};
use crate::graph::liveness::{self, AFTER_THE_RUN, Request};
use crate::{Error, Program, Result, Sizes};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use tilekiln_ir::plan::{Formula, Plan, Role, Tensor};
use tilekiln_ir::signature::LARGEST_EXTENT;

/// A plan whose numbers are all known, and within their kernels' limits.
#[derive(Clone, Debug)]
pub struct Shapes {
    /// The plan.
    pub plan: Arc<Plan>,
    /// The value of each of its formulas.
    values: Vec<f64>,
    /// For each step. Those with one kernel and the same scalars share theirs.
    pub steps: Vec<Arc<StepSizes>>,
}

/// The scalars of a launch, and what follows from them.
#[derive(Debug)]
pub struct StepSizes {
    /// By name.
    pub scalars: BTreeMap<String, f64>,
    /// Its tensors and its grid.
    pub sizes: Sizes,
    /// For each of its tensors that it writes.
    pub(super) coverage: Vec<Coverage>,
}

/// What a plan's tensors take, without any workspace.
#[derive(Clone, Debug)]
pub struct Memory {
    /// All that is allocated.
    pub peak_bytes: u64,
    /// For each step, what holds a value while it runs.
    pub live_bytes: Vec<u64>,
}

impl Shapes {
    /// For these variables. `programs` are the plan's kernels, with their tile IR.
    pub fn new(
        plan: &Arc<Plan>,
        programs: &[Program],
        set: &BTreeMap<String, f64>,
    ) -> Result<Shapes> {
        let mut shapes = Shapes { plan: plan.clone(), values: plan.values(set), steps: Vec::new() };
        for condition in &plan.conditions {
            let [found, wanted] = condition.sides.map(|side| shapes.values[side.0 as usize]);
            if found != wanted {
                let what = &condition.what;
                return Err(Error::invalid(format_args!(
                    "{what} is {found}, but the plan was built for {wanted}"
                )));
            }
        }
        for tensor in plan.outputs.iter().map(|it| &it.1).chain(&plan.tensors) {
            let extents: Vec<_> =
                tensor.extents.iter().map(|it| shapes.values[it.0 as usize]).collect();
            if !extents
                .iter()
                .all(|it| it.fract() == 0.0 && (0.0..=LARGEST_EXTENT.into()).contains(it))
            {
                return Err(Error::invalid(format_args!(
                    "`{}` would have the extents {extents:?}",
                    tensor.name
                )));
            }
        }
        let mut known = HashMap::<_, Arc<StepSizes>>::new();
        for step in &plan.steps {
            let values = step.scalars.iter().map(|it| shapes.values[it.0 as usize]);
            let key = (step.kernel, Vec::from_iter(values.clone().map(f64::to_bits)));
            if !known.contains_key(&key) {
                let made = StepSizes::new(&programs[step.kernel], values);
                known.insert(
                    key.clone(),
                    made.map_err(|it| it.about(format_args!("step `{}`", step.name)))?.into(),
                );
            }
            shapes.steps.push(known[&key].clone());
        }
        Ok(shapes)
    }

    /// The variables in `set`, and those that these inputs' extents decide. An input that the plan then
    /// does not take is refused.
    pub fn variables(
        plan: &Plan,
        mut set: BTreeMap<String, f64>,
        given: &[(usize, Vec<u64>)],
    ) -> Result<BTreeMap<String, f64>> {
        plan.infer(given, &mut set);
        let values = plan.values(&set);
        for (at, found) in given {
            let Tensor { name, extents, .. } = &plan.tensors[*at];
            let wanted: Vec<f64> = extents.iter().map(|it| values[it.0 as usize]).collect();
            if !found.iter().map(|&it| it as f64).eq(wanted.iter().copied()) {
                let shown = extents.iter().zip(wanted).map(|(extent, value)| {
                    match plan.formulas[extent.0 as usize] {
                        Formula::Variable(at) if found.len() != extents.len() => {
                            plan.variables[at as usize].0.clone()
                        }
                        _ => value.to_string(),
                    }
                });
                let wanted = Vec::from_iter(shown).join(", ");
                return Err(Error::invalid(format_args!(
                    "`{name}` has the extents {found:?}, but the plan takes [{wanted}]"
                )));
            }
        }
        Ok(set)
    }

    /// The plan's parameters that are numbers.
    pub fn parameters(&self) -> BTreeMap<String, f64> {
        let numbers = self.plan.parameters.iter();
        numbers.map(|(name, number)| (name.clone(), self.values[number.0 as usize])).collect()
    }

    /// Those of one of the plan's tensors or outputs.
    pub fn extents(&self, tensor: &Tensor) -> Vec<u32> {
        tensor.extents.iter().map(|it| self.values[it.0 as usize] as u32).collect()
    }

    /// The shape of the array that holds it.
    pub fn stored_shape(&self, tensor: &Tensor) -> Vec<u32> {
        tensor.storage.stored_shape(&self.extents(tensor))
    }

    /// Its size, saturating.
    pub fn bytes(&self, tensor: &Tensor) -> usize {
        let extents = self.extents(tensor).into_iter();
        extents.fold(tensor.element.bytes() as usize, |bytes, n| bytes.saturating_mul(n as usize))
    }

    /// For each tensor that is a step's result, what that step does to it.
    pub(super) fn coverage(&self) -> Vec<Option<Coverage>> {
        let mut all = vec![None; self.plan.tensors.len()];
        for (step, sizes) in self.plan.steps.iter().zip(&self.steps) {
            for (&at, &coverage) in step.tensors.iter().zip(&sizes.coverage) {
                if self.plan.tensors[at].role == Role::Result {
                    all[at].get_or_insert(coverage);
                }
            }
        }
        all
    }

    /// For each tensor, the first and the last step that use it.
    pub fn lives(&self) -> Vec<Option<[usize; 2]>> {
        let mut lives = vec![None; self.plan.tensors.len()];
        for (now, step) in self.plan.steps.iter().enumerate() {
            step.tensors.iter().for_each(|&at| lives[at].get_or_insert([now; 2])[1] = now);
        }
        for (at, _) in &self.plan.outputs {
            lives[*at].iter_mut().for_each(|life| life[1] = AFTER_THE_RUN);
        }
        lives
    }

    /// What the tensors take when the plan is bound with no buffer of the caller's.
    pub fn memory(&self) -> Memory {
        let kinds = self.lives().into_iter().zip(self.coverage());
        let requests =
            self.plan.tensors.iter().zip(kinds).map(|(tensor, (life, coverage))| Request {
                bytes: self.bytes(tensor),
                life: life.filter(|_| coverage == Some(Coverage::Whole)),
            });
        let (requests, last) = (Vec::from_iter(requests), self.steps.len() - 1);
        let mut changes = vec![0; last + 2];
        for Request { bytes, life } in &requests {
            let [first, end] = life.unwrap_or([0, last]);
            changes[first] += *bytes as i128;
            changes[end.min(last) + 1] -= *bytes as i128;
        }
        let live = changes[..=last].iter().scan(0, |live, change| {
            *live += change;
            Some(*live as u64)
        });
        let allocated = liveness::assign(&requests).allocation_bytes.into_iter();
        Memory { peak_bytes: allocated.map(|bytes| bytes as u64).sum(), live_bytes: live.collect() }
    }
}

impl StepSizes {
    fn new(program: &Program, values: impl Iterator<Item = f64>) -> Result<StepSizes> {
        let (signature, kernel) = (program.signature(), program.tile_ir()?);
        let scalars = signature.scalars.iter().map(|it| it.name.clone()).zip(values).collect();
        let sizes = Sizes::new(signature, &scalars)?;
        let tensors = signature.tensors.iter().enumerate();
        let coverage =
            tensors.map(
                |(at, it)| {
                    if it.writable { coverage(kernel, &sizes, at) } else { Coverage::Varying }
                },
            );
        Ok(StepSizes { coverage: coverage.collect(), scalars, sizes })
    }
}
