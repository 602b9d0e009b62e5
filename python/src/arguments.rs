//! The arguments of a call, and the checks that keep a tensor from being misread.

use crate::dlpack::{CPU, CUDA, Imported, ROCM};
use crate::error::{Error, Result};
use crate::place::Place;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt};
use std::collections::BTreeMap;
use tilekiln_dsl::__private::choices;
use tilekiln_ir::Element;
use tilekiln_runtime::Buffer;

pub type Scalars = BTreeMap<String, f64>;

pub struct Call {
    pub scalars: Scalars,
    pub tensors: Vec<(String, Imported)>,
    /// The caller's, if the tensors are on the GPU.
    pub stream: Option<u64>,
}

fn device_name([kind, number]: [i32; 2]) -> String {
    match kind {
        CPU => "the host".into(),
        CUDA => format!("cuda:{number}"),
        ROCM => format!("hip:{number}"),
        _ => format!("a device of DLPack's kind {kind}"),
    }
}

impl Call {
    pub fn new(
        arguments: &Bound<'_, PyDict>,
        place: &Place,
        stream: Option<u64>,
    ) -> PyResult<Call> {
        let mut call = Call { scalars: Scalars::new(), tensors: Vec::new(), stream };
        let home = if stream.is_some() { place.memory } else { [CPU, 0] };
        for (name, value) in arguments {
            let name: String = name.extract()?;
            if value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>() {
                call.scalars.insert(name, value.extract()?);
                continue;
            }
            let is_on_host = || {
                value
                    .call_method0("__dlpack_device__")?
                    .extract()
                    .map(|it: (i32, i32)| ![CUDA, ROCM].contains(&it.0))
            };
            // DLPack calls CUDA's default stream 1, and the host has none.
            let reader = stream
                .map(|it| it.max(u64::from(home[0] == CUDA)))
                .filter(|_| !is_on_host().unwrap_or(true));
            let tensor = Imported::new(&name, &value, reader)?;
            if tensor.device != home {
                let [found, own] = [tensor.device, home].map(device_name);
                let fix = match tensor.device[0] {
                    CUDA | ROCM => format!(
                        "the layer is on {}; load it with device=\"{found}\", or move the tensor",
                        place.device.name()
                    ),
                    _ => format!("it must be on {own}, as the others are"),
                };
                return Err(Error::about(&name, format_args!("is on {found}, but {fix}")).into());
            }
            call.tensors.push((name, tensor));
        }
        Ok(call)
    }

    pub fn shapes(&self) -> Vec<(&str, &[u64])> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), &tensor.shape[..])).collect()
    }

    /// The tensor of this name, if there is one. It must have this type.
    pub fn tensor(&self, name: &str, element: Element) -> Result<Option<&Imported>> {
        let Some((_, tensor)) = self.tensors.iter().find(|it| it.0 == name) else {
            return Ok(None);
        };
        if tensor.element() != Some(element) {
            let found = tensor.type_name();
            return Err(Error::about(
                name,
                format_args!("is {found}, but must be {element}; convert it first"),
            ));
        }
        Ok(Some(tensor))
    }
}

/// Every input is given, and nothing else but for `others`.
pub fn check_names<'a>(
    shapes: &[(&str, &[u64])],
    inputs: &[&'a str],
    others: &[&'a str],
) -> Result<()> {
    if let Some((name, _)) =
        shapes.iter().find(|it| !inputs.contains(&it.0) && !others.contains(&it.0))
    {
        return Err(Error::about(
            name,
            format_args!("is not one of the tensors; {}", choices(name, [inputs, others].concat())),
        ));
    }
    let missing = inputs.iter().find(|name| shapes.iter().all(|it| it.0 != **name));
    missing.map_or(Ok(()), |name| Err(Error::about(name, "is missing; give it a tensor")))
}

/// A tensor on the GPU as a buffer, with no copy.
#[allow(unsafe_code)]
pub fn adopt(place: &Place, name: &str, tensor: &Imported) -> Result<Buffer> {
    if !tensor.is_dense() {
        return Err(Error::about(
            name,
            "is a strided view, and is used in place; make it contiguous",
        ));
    }
    // SAFETY: the producer describes a dense tensor of this device, and frees it in its stream's order.
    let adopted = unsafe { place.device.adopt_buffer(tensor.address, tensor.bytes(), ()) };
    adopted.map_err(|cause| {
        Error::about(name, format_args!("cannot be used in place ({cause}); clone it"))
    })
}

pub fn widened(shape: &[u32]) -> Vec<u64> {
    shape.iter().map(|&extent| extent.into()).collect()
}
