//! Reads a case from a user's files.

use super::Case;
use super::picture::Form;
use super::source::{Source, Stored};
use crate::options::Scalars;
use anyhow::{Context, Result, bail, ensure};
use tilekiln_ir::signature::{Scalar, Signature, Tensor};
use tilekiln_ir::{infer, input};
use tilekiln_runtime::plan::Arrays;

/// `set` comes before the scalars' arrays, and those before the inputs' shapes. An output starts as
/// zeros, unless it has an array too. The case has no weights yet.
pub fn case(signature: &Signature, source: &Source, set: Scalars) -> Result<Case> {
    let inputs =
        Vec::from_iter(signature.tensors.iter().filter(|it| !it.writable).map(|it| &*it.name));
    let arrays =
        signature.tensors.iter().map(|Tensor { name, element, extents, writable, .. }| {
            let channels = extents.last().and_then(|last| u32::try_from(last.as_constant()?).ok());
            match writable {
                true => source.has(name).then(|| source.read(name)).transpose(),
                false => source
                    .input(name, Form { element: *element, axes: extents.len(), channels }, &inputs)
                    .map(Some),
            }
        });
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let scalars = scalars(signature, source, &arrays, set)?;
    let sizes = super::sizes(signature, &scalars)?;

    let mut case = Case { scalars, sizes, tensors: Vec::new(), weights: Vec::new() };
    for (number, (tensor, array)) in signature.tensors.iter().zip(arrays).enumerate() {
        let bytes = match array {
            Some(array) if tensor.storage.is_strided() => {
                viewed(array, tensor, case.sizes.tensor_bytes[number])
            }
            Some(array) => {
                array.into_bytes(tensor.element, &case.sizes.stored_shape(signature, number))
            }
            None => input::filled(0, case.sizes.tensor_bytes[number]).map_err(Into::into),
        };
        let (place, scalars) =
            (source.place(&tensor.name), crate::terminal::settings(&case.scalars));
        case.tensors.push(bytes.with_context(|| format!("{place} (with {scalars})"))?);
    }
    Ok(case)
}

/// The array of which a strided tensor is a view. It may have any shape.
fn viewed(array: Stored, tensor: &Tensor, needed_bytes: usize) -> Result<Vec<u8>> {
    let shape = Vec::from_iter(array.shape().iter().map(|&extent| extent as u32));
    let bytes = array.into_bytes(tensor.element, &shape)?;
    let [found, needed] =
        [bytes.len(), needed_bytes].map(|it| it / tensor.element.bytes() as usize);
    ensure!(found >= needed, "it has {found} elements, but the strides and offset reach {needed}");
    Ok(bytes)
}

/// The name of the array that may hold a scalar.
fn group(scalar: &Scalar) -> &str {
    scalar.group.as_deref().unwrap_or(&scalar.name)
}

fn scalars(
    signature: &Signature,
    source: &Source,
    arrays: &[Option<Stored>],
    mut known: Scalars,
) -> Result<Scalars> {
    for scalar in &signature.scalars {
        if known.contains_key(&scalar.name) || !source.has(group(scalar)) {
            continue;
        }
        let members = signature.scalars.iter().filter(|other| group(other) == group(scalar));
        let names: Vec<_> = members.map(|member| member.name.as_str()).collect();
        let place = source.place(group(scalar));
        let values = source.read(group(scalar))?.numbers().with_context(|| place.clone())?;
        let found = values.len();
        ensure!(found == names.len(), "{place}: it has {found} numbers, but stands for {names:?}");
        for (name, value) in names.into_iter().zip(values) {
            known.entry(name.into()).or_insert(value);
        }
    }
    let mut shapes = Vec::new();
    for (tensor, array) in signature.tensors.iter().zip(arrays) {
        let Some(shape) =
            array.as_ref().filter(|_| !tensor.storage.is_strided()).map(Stored::shape)
        else {
            continue;
        };
        let axes = tensor.storage.stored_shape(&vec![0; tensor.extents.len()]).len();
        let place = source.place(&tensor.name);
        ensure!(shape.len() == axes, "{place}: its shape is {shape:?}, but must have {axes} axes");
        shapes.push((tensor, shape));
    }
    infer::scalars(&shapes, &mut known);
    if let Some(scalar) = signature.scalars.iter().find(|scalar| !known.contains_key(&scalar.name))
    {
        let (name, place) = (&scalar.name, source.place(group(scalar)));
        bail!("scalar `{name}` has no value; give `--set {name}=VALUE`, or {place}");
    }
    Ok(known)
}
