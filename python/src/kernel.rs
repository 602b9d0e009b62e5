//! Calls of one kernel.

use crate::arguments::{Call, Scalars, adopt, check_names, widened};
use crate::error::{Error, Result};
use crate::place::{Place, lock};
use crate::tensor::Tensor;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use tilekiln_ir::{infer, tile};
use tilekiln_runtime::plan::{Coverage, coverage};
use tilekiln_runtime::{Arguments, Kernel, PackedWeights, Sizes};

const MOST_REMEMBERED: usize = 4096;

pub struct Single {
    kernel: Kernel,
    /// A built manifest has none.
    ir: Option<Arc<tile::Kernel>>,
    weights: PackedWeights,
    /// By a tensor's number and the scalars, whether a launch stores all of it.
    wholes: Mutex<HashMap<(usize, Vec<u32>), bool>>,
}

impl Single {
    pub fn new(kernel: Kernel, ir: Option<Arc<tile::Kernel>>, weights: PackedWeights) -> Single {
        Single { kernel, ir, weights, wholes: Mutex::default() }
    }

    /// Infers the scalars that are not given, and checks every shape.
    fn sizes(&self, shapes: &[(&str, &[u64])], mut scalars: Scalars) -> Result<(Scalars, Sizes)> {
        let signature = self.kernel.signature();
        let names = |writable| {
            Vec::from_iter(
                signature.tensors.iter().filter(|it| it.writable == writable).map(|it| &*it.name),
            )
        };
        check_names(shapes, &names(false), &names(true))?;
        let given = signature.tensors.iter().enumerate().filter(|it| !it.1.storage.is_strided());
        let given = given.filter_map(|(number, it)| {
            Some((number, it, shapes.iter().find(|own| own.0 == it.name)?.1))
        });
        let formulas = |it: &tilekiln_ir::signature::Tensor| {
            Vec::from_iter(it.extents.iter().map(ToString::to_string)).join(", ")
        };
        for (_, tensor, shape) in given.clone() {
            if tensor.storage.extents_of(shape).len() != tensor.extents.len() {
                return Err(Error::about(
                    &tensor.name,
                    format_args!("has the shape {shape:?}, but must be [{}]", formulas(tensor)),
                ));
            }
        }
        infer::scalars(&Vec::from_iter(given.clone().map(|it| (it.1, it.2))), &mut scalars);
        let sizes = Sizes::new(signature, &scalars)?;
        for (number, tensor, shape) in given {
            let wanted = widened(&sizes.stored_shape(signature, number));
            if wanted != shape {
                let fault = format!(
                    "has the shape {shape:?}, but must have {wanted:?}, as [{}]",
                    formulas(tensor)
                );
                return Err(Error::about(&tensor.name, fault));
            }
        }
        Ok((scalars, sizes))
    }

    pub fn output_shapes(
        &self,
        shapes: &[(&str, &[u64])],
        scalars: Scalars,
    ) -> Result<Vec<Vec<u32>>> {
        let (signature, (_, sizes)) = (self.kernel.signature(), self.sizes(shapes, scalars)?);
        let outputs = signature.tensors.iter().enumerate().filter(|it| it.1.writable);
        Ok(outputs.map(|(number, _)| sizes.stored_shape(signature, number)).collect())
    }

    fn is_whole(&self, sizes: &Sizes, number: usize) -> bool {
        let mut known = lock(&self.wholes);
        if known.len() == MOST_REMEMBERED {
            known.clear();
        }
        let find =
            || self.ir.as_ref().is_some_and(|ir| coverage(ir, sizes, number) == Coverage::Whole);
        *known.entry((number, sizes.scalar_bits.clone())).or_insert_with(find)
    }

    pub fn call(&self, place: &Arc<Place>, call: &Call) -> Result<Vec<Option<Tensor>>> {
        let (signature, device) = (self.kernel.signature(), &place.device);
        let (scalars, sizes) = self.sizes(&call.shapes(), call.scalars.clone())?;
        let arguments = Arguments::new().weights(&self.weights);
        let mut arguments =
            scalars.iter().fold(arguments, |all, (name, &value)| all.scalar(name, value));
        let (mut outputs, mut cleared) = (Vec::new(), Vec::new());
        for (number, tensor) in signature.tensors.iter().enumerate() {
            let (name, given, bytes) = (
                &tensor.name,
                call.tensor(&tensor.name, tensor.element)?,
                sizes.tensor_bytes[number],
            );
            if given.is_some_and(|it| tensor.writable && it.is_read_only) {
                return Err(Error::about(name, "is read-only, but the kernel writes it"));
            } else if given.is_some_and(|it| tensor.storage.is_strided() && !it.is_dense()) {
                let fault =
                    "is a strided view; give the whole array, and the kernel's strides as numbers";
                return Err(Error::about(name, fault));
            }
            let lease = call
                .stream
                .filter(|_| given.is_none())
                .map(|stream| place.lease(stream, bytes))
                .transpose()?;
            let buffer = match (given, &lease) {
                (Some(given), _) if call.stream.is_some() => adopt(place, name, given)?,
                (Some(given), _) => device.upload(&given.gather(name)?)?,
                (None, Some(lease)) => lease.buffer.clone(),
                (None, None) => device.zeroed(bytes)?,
            };
            cleared.extend(
                lease.iter().filter(|_| !self.is_whole(&sizes, number)).map(|it| it.buffer.clone()),
            );
            arguments = arguments.tensor(name, &buffer);
            outputs.extend(tensor.writable.then_some((number, given, buffer, lease)));
        }
        let launch = [self.kernel.bind(&arguments)?];
        match call.stream {
            Some(stream) => place.enqueue(
                stream,
                launch[0].has_table() || launch[0].has_workspace(),
                |stream| {
                    cleared.iter().try_for_each(|buffer| stream.clear(buffer))?;
                    place.launching(|| stream.launch(&launch))
                },
            )?,
            None => place.launching(|| device.run_untimed(&launch))?,
        }
        let results = outputs.into_iter().map(|(number, given, buffer, lease)| {
            let (element, shape) = (
                signature.tensors[number].element,
                widened(&sizes.stored_shape(signature, number)),
            );
            match (given, lease) {
                (Some(_), _) if call.stream.is_some() => Ok(None),
                (Some(given), _) => {
                    Ok(buffer.download().map(|bytes| given.scatter(&bytes)).map(|()| None)?)
                }
                (None, Some(lease)) => Ok(Some(Tensor::on_device(element, shape, lease))),
                (None, None) => {
                    Tensor::on_host(element, shape, |bytes| Ok(buffer.read(0, bytes)?)).map(Some)
                }
            }
        });
        results.collect()
    }

    pub fn describe(&self) -> Value {
        let signature = self.kernel.signature();
        let tensors = signature.tensors.iter().enumerate().map(|(number, it)| {
            let is_read = !it.writable || self.ir.as_ref().is_some_and(|ir| ir.reads(number));
            let extents = (it.storage == tilekiln_ir::storage::Storage::RowMajor).then_some(&it.extents);
            json!({ "name": it.name, "dtype": it.element.name(), "reads": is_read, "writes": it.writable, "extents": extents })
        });
        let inputs = signature.tensors.iter().enumerate().filter(|(number, it)| {
            !it.storage.is_strided()
                && (!it.writable || self.ir.as_ref().is_some_and(|ir| ir.reads(*number)))
        });
        // Any shapes show which scalars they decide.
        let shapes =
            Vec::from_iter(inputs.map(|(_, it)| (it, vec![1 << 12; it.extents.len() + 1])));
        let mut inferred = Scalars::new();
        infer::scalars(&Vec::from_iter(shapes.iter().map(|it| (it.0, &it.1[..]))), &mut inferred);
        let scalars = signature.scalars.iter().filter(|it| !inferred.contains_key(&it.name));
        let scalars = scalars.map(|it| json!({ "name": it.name, "dtype": it.element.name() }));
        json!({ "name": signature.name, "tensors": Vec::from_iter(tensors), "scalars": Vec::from_iter(scalars), "has_state": false })
    }
}
