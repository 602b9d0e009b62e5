//! Calls of a plan. It is bound once for each size, and built again for one that its kernels do not take.

use crate::arguments::{Call, Scalars, adopt, check_names, widened};
use crate::error::{Error, Result};
use crate::load::Loader;
use crate::place::{Place, lock};
use crate::tensor::Tensor;
use crate::weights::Weights;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use tilekiln_dsl::__private::choices;
use tilekiln_dsl::Plan;
use tilekiln_ir::plan::{self, Role};
use tilekiln_runtime::Buffer;
use tilekiln_runtime::plan::{Bound, Network, Packed, Shapes};

/// Each holds device memory, so those that have gone unused for longest are dropped.
const MOST_SESSIONS: usize = 4;
const MOST_BUILDS: usize = 4;

pub struct Chain {
    source: Plan,
    /// The parameters that `load` was given.
    set: Scalars,
    loader: Loader,
    weights: Weights,
    /// At the file's own sizes.
    plan: Arc<plan::Plan>,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    builds: Vec<(Network, Packed)>,
    /// The latest is last.
    sessions: Vec<Session>,
    /// With their extents.
    states: BTreeMap<usize, (Vec<u32>, Buffer)>,
}

/// The inputs' shapes, the bits of the call's parameters, and its stream.
type Key = (Vec<Vec<u64>>, Vec<(String, u64)>, Option<u64>);

struct Session {
    key: Key,
    shapes: Shapes,
    bound: Bound,
}

impl Chain {
    pub fn new(
        place: &Place,
        source: Plan,
        set: Scalars,
        loader: Loader,
        weights: Weights,
    ) -> Result<Chain> {
        let mut chain =
            Chain { source, set, loader, weights, plan: Arc::default(), inner: Mutex::default() };
        let build = chain.build(place, &chain.set)?;
        chain.plan = build.0.plan.clone();
        lock(&chain.inner).builds.push(build);
        Ok(chain)
    }

    fn build(&self, place: &Place, set: &Scalars) -> Result<(Network, Packed)> {
        let built = set
            .iter()
            .fold(self.source.clone(), |plan, (name, &value)| plan.with_parameter(name, value))
            .build()?;
        let programs =
            built.kernels.into_iter().map(|(_, ir)| self.loader.program(Arc::new(ir))).collect();
        let network = self.loader.compiling(|options| {
            Network::load(&place.device, built.plan.into(), programs, options)
        })?;
        let packed = network.pack(&self.weights)?;
        Ok((network, packed))
    }

    fn inputs(&self) -> impl Iterator<Item = (usize, &plan::Tensor)> {
        self.plan.tensors_of(Role::Input)
    }

    /// The shape of each input, in the plan's order.
    fn in_order(&self, shapes: &[(&str, &[u64])]) -> Result<Vec<Vec<u64>>> {
        check_names(shapes, &Vec::from_iter(self.inputs().map(|it| &*it.1.name)), &[])?;
        Ok(self
            .inputs()
            .filter_map(|(_, input)| Some(shapes.iter().find(|it| it.0 == input.name)?.1.to_vec()))
            .collect())
    }

    /// The plan for these inputs, and the place of its build.
    fn fit(
        &self,
        place: &Place,
        inner: &mut Inner,
        shapes: &[Vec<u64>],
        scalars: Scalars,
    ) -> Result<(Shapes, usize)> {
        let names = || self.plan.variables.iter().map(|it| &it.0);
        if let Some(name) = scalars.keys().find(|name| !names().any(|known| known == *name)) {
            return Err(Error::about(
                name,
                format_args!("is not one of the plan's numbers; {}", choices(name, names())),
            ));
        }
        let given = Vec::from_iter(
            self.inputs().zip(shapes).map(|((at, it), shape)| (at, it.storage.extents_of(shape))),
        );
        let mut set = Shapes::variables(
            &self.plan,
            self.set.clone().into_iter().chain(scalars).collect(),
            &given,
        )?;
        self.plan
            .variables
            .iter()
            .for_each(|(name, usual)| _ = set.entry(name.clone()).or_insert(*usual));
        let sized = |network: &Network| Shapes::new(&network.plan, &network.programs, &set);
        if let Some(found) =
            inner.builds.iter().zip(0..).find_map(|(it, at)| Some((sized(&it.0).ok()?, at)))
        {
            return Ok(found);
        }
        let build = self.build(place, &set)?;
        let shapes = sized(&build.0)?;
        make_room(place, &mut inner.builds, MOST_BUILDS)?;
        inner.builds.push(build);
        Ok((shapes, inner.builds.len() - 1))
    }

    pub fn output_shapes(
        &self,
        place: &Place,
        shapes: &[(&str, &[u64])],
        scalars: Scalars,
    ) -> Result<Vec<Vec<u32>>> {
        let (shapes, _) =
            self.fit(place, &mut lock(&self.inner), &self.in_order(shapes)?, scalars)?;
        Ok(shapes.plan.outputs.iter().map(|it| shapes.stored_shape(&it.1)).collect())
    }

    fn session(
        &self,
        place: &Place,
        inner: &mut Inner,
        key: Key,
        scalars: &Scalars,
    ) -> Result<Session> {
        let (shapes, build) = self.fit(place, inner, &key.0, scalars.clone())?;
        make_room(place, &mut inner.sessions, MOST_SESSIONS)?;
        let mut given = BTreeMap::new();
        for (at, state) in shapes.plan.tensors_of(Role::State) {
            let extents = shapes.extents(state);
            let (held, buffer) = match inner.states.get(&at) {
                Some(known) => known,
                None => inner
                    .states
                    .entry(at)
                    .or_insert((extents.clone(), place.device.zeroed(shapes.bytes(state))?)),
            };
            if *held != extents {
                let fault = format!(
                    "is a state of the extents {held:?}, and these inputs need {extents:?}; call `reset()` first"
                );
                return Err(Error::about(&state.name, fault));
            }
            given.insert(at, buffer.clone());
        }
        // On a stream, each call's own tensors take the place of these.
        for (at, output) in shapes.plan.outputs.iter().filter(|_| key.2.is_some()) {
            given.insert(*at, place.device.allocate(shapes.bytes(output))?);
        }
        let (network, weights) = &inner.builds[build];
        Ok(Session { bound: network.bind(&shapes, weights, &given, false)?, key, shapes })
    }

    pub fn call(&self, place: &Arc<Place>, call: &Call) -> Result<Vec<Option<Tensor>>> {
        let bits =
            call.scalars.iter().map(|(name, value)| (name.clone(), value.to_bits())).collect();
        let key = (self.in_order(&call.shapes())?, bits, call.stream);
        let inputs = self.inputs().filter_map(|(at, it)| {
            Some(call.tensor(&it.name, it.element).transpose()?.map(|own| (at, &it.name, own)))
        });
        let (inputs, inner) = (inputs.collect::<Result<Vec<_>>>()?, &mut *lock(&self.inner));
        let session = match inner.sessions.iter().position(|session| session.key == key) {
            Some(at) => inner.sessions.remove(at),
            None => self.session(place, inner, key, &call.scalars)?,
        };
        let Session { shapes, bound: Bound { graph, buffers }, .. } =
            inner.sessions.push_mut(session);
        for &(at, name, given) in &inputs {
            let wanted = widened(&shapes.stored_shape(&shapes.plan.tensors[at]));
            if given.shape != wanted {
                return Err(Error::about(
                    name,
                    format_args!("has the shape {:?}, but must have {wanted:?}", given.shape),
                ));
            }
        }
        let outputs = shapes
            .plan
            .outputs
            .iter()
            .map(|(at, it)| (&buffers[*at], it.element, widened(&shapes.stored_shape(it))));
        let Some(stream) = call.stream else {
            inputs.iter().try_for_each(|&(at, name, given)| {
                Ok::<_, Error>(buffers[at].write(0, &given.gather(name)?)?)
            })?;
            place.launching(|| graph.run())?;
            return outputs
                .map(|(buffer, element, shape)| {
                    Tensor::on_host(element, shape, |bytes| Ok(buffer.read(0, bytes)?)).map(Some)
                })
                .collect();
        };
        let adopted =
            inputs.iter().map(|&(at, name, given)| Ok((&buffers[at], adopt(place, name, given)?)));
        let adopted = adopted.collect::<Result<Vec<_>>>()?;
        let leases = outputs
            .clone()
            .map(|(buffer, ..)| place.lease(stream, buffer.size_bytes()))
            .collect::<Result<Vec<_>>>()?;
        let pairs = adopted
            .iter()
            .map(|(old, new)| (*old, new))
            .chain(outputs.clone().zip(&leases).map(|(old, new)| (old.0, &new.buffer)));
        let (pairs, waits) =
            (Vec::from_iter(pairs), graph.launches().iter().any(|launch| launch.has_table()));
        place.enqueue(stream, waits, |stream| {
            place.launching(|| graph.enqueue_replacing(stream, &pairs))
        })?;
        Ok(outputs
            .zip(leases)
            .map(|((_, element, shape), lease)| Some(Tensor::on_device(element, shape, lease)))
            .collect())
    }

    /// Makes the states zeros, of whatever size the next call needs.
    pub fn reset(&self, place: &Place) -> Result<()> {
        let mut inner = lock(&self.inner);
        if !inner.states.is_empty() {
            place.wait()?;
            (inner.sessions, inner.states) = Default::default();
        }
        Ok(())
    }

    pub fn describe(&self) -> Value {
        let shown = |it: &plan::Tensor, writes: bool| json!({ "name": it.name, "dtype": it.element.name(), "reads": !writes, "writes": writes, "extents": null });
        let tensors = self
            .inputs()
            .map(|it| shown(it.1, false))
            .chain(self.plan.outputs.iter().map(|it| shown(&it.1, true)));
        let has_state = self.plan.tensors_of(Role::State).next().is_some();
        json!({ "name": self.plan.name, "tensors": Vec::from_iter(tensors), "scalars": [], "has_state": has_state })
    }
}

fn make_room<T>(place: &Place, held: &mut Vec<T>, most: usize) -> Result<()> {
    if held.len() == most {
        place.wait()?;
        held.remove(0);
    }
    Ok(())
}
