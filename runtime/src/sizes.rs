//! Checks a launch's scalars, and works out the tensor sizes and the grid that follow from them.

use crate::{Element, Error, Result, Signature};
use std::collections::BTreeMap;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::{LARGEST_EXTENT, Scalar, Tensor};
use tilekiln_ir::storage::Storage;

/// What follows from a kernel's scalars. Lists are in the signature's order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sizes {
    /// The bits of each scalar.
    pub scalar_bits: Vec<u32>,
    /// The extents of each tensor.
    pub extents: Vec<Vec<u32>>,
    /// The size of each tensor. That of a strided one is from the start of its buffer to its last element's end.
    pub tensor_bytes: Vec<usize>,
    /// Workgroups along each axis.
    pub grid: [u32; 3],
}

impl Sizes {
    /// Checks that `scalars` has a value within its limits for each of the signature's, and no
    /// other, and that every tensor is within its limit.
    pub fn new(signature: &Signature, scalars: &BTreeMap<String, f64>) -> Result<Sizes> {
        let names = || signature.scalars.iter().map(|scalar| scalar.name.as_str());
        if let Some(name) = scalars.keys().find(|name| !names().any(|known| known == *name)) {
            return Err(Error::unknown("scalar", name, names()));
        }
        let bits = signature.scalars.iter().map(|s| encode(s, scalars.get(&s.name).copied()));
        let scalar_bits = bits.collect::<Result<Vec<_>>>()?;
        let value = |name: &str| Some(scalar_bits[names().position(|known| known == name)?] as i32);

        let (mut extents, mut tensor_bytes) = (Vec::new(), Vec::new());
        for tensor in &signature.tensors {
            let about = |error: Error| error.about(format_args!("tensor `{}`", tensor.name));
            let own = tensor.extents.iter().map(|extent| count(extent, &value, LARGEST_EXTENT));
            let own = own.collect::<Result<Vec<_>>>().map_err(about)?;
            let bytes = signature.reach_bytes(tensor, &scalar_bits).map_err(Error::refusal)?;
            tensor_bytes.push(limited(tensor, &own, bytes).map_err(about)?);
            extents.push(own);
        }
        let mut grid = [1; 3];
        for (workgroups, formula) in grid.iter_mut().zip(&signature.grid) {
            *workgroups =
                count(formula, &value, LARGEST_EXTENT).map_err(|e| e.about("the grid"))?;
        }
        Ok(Sizes { scalar_bits, extents, tensor_bytes, grid })
    }

    /// The shape of the dense array that holds the tensor of this number. A strided one is flat.
    pub fn stored_shape(&self, signature: &Signature, number: usize) -> Vec<u32> {
        let Tensor { storage, element, .. } = &signature.tensors[number];
        match storage {
            Storage::Strided { .. } => vec![
                (self.tensor_bytes[number] / element.bytes() as usize)
                    .try_into()
                    .unwrap_or(u32::MAX),
            ],
            _ => storage.stored_shape(&self.extents[number]),
        }
    }
}

fn encode(scalar: &Scalar, value: Option<f64>) -> Result<u32> {
    let name = &scalar.name;
    let value = value.ok_or_else(|| Error::invalid(format_args!("scalar `{name}` is not set")))?;
    let (least, most, step) = match scalar.element {
        Element::F32 => return Ok(Element::F32.encode(value)),
        Element::I32 => (scalar.minimum.into(), scalar.maximum.into(), scalar.multiple_of.max(1)),
        _ => (0.0, f64::from(u32::MAX), 1),
    };
    if (least..=most).contains(&value) && value % f64::from(step) == 0.0 {
        return Ok(scalar.element.encode(value));
    }
    if let Some(only) = scalar.only_value() {
        return Err(Error::invalid(format_args!(
            "scalar `{name}` is {value}, but the kernel is specialised for {only}"
        )));
    }
    let kind = if step == 1 { "whole number".into() } else { format!("multiple of {step}") };
    Err(Error::invalid(format_args!(
        "scalar `{name}` is {value}, but must be a {kind} from {least} to {most}"
    )))
}

fn count(formula: &Expr, value: &dyn Fn(&str) -> Option<i32>, most: i32) -> Result<u32> {
    let found = match formula.evaluate(value) {
        Some(count) if (0..=most).contains(&count) => return Ok(count as u32),
        Some(count) => format!("is {count}"),
        None => "overflows or divides by zero".into(),
    };
    Err(Error::invalid(format_args!("the extent `{formula}` {found}; it must be from 0 to {most}")))
}

fn limited(tensor: &Tensor, extents: &[u32], bytes: u64) -> Result<usize> {
    let fitting = usize::try_from(bytes).ok().filter(|_| bytes < tensor.limit_bytes());
    let (limit, fix) = match tensor.large {
        true => ("1 TiB", "split the work into smaller launches"),
        false => (
            "2 GiB",
            "declare the tensor `large` in the kernel, or split the work into smaller launches",
        ),
    };
    fitting.ok_or_else(|| {
        Error::invalid(format_args!(
            "{extents:?} elements of {} take {limit} or more; {fix}",
            tensor.element
        ))
    })
}
