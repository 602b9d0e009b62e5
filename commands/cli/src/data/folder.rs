//! Reads a case from a user's files.

use super::source::{Source, Stored};
use super::{Case, infer};
use crate::options::Scalars;
use anyhow::{Context, Result, bail, ensure};
use tilekiln_ir::signature::{Scalar, Signature, Tensor};
use tilekiln_ir::storage::Storage;
use tilekiln_ir::{Element, input, pack};

/// The name of the array that holds a weight image.
const IMAGE: &str = "weights";

/// `set` comes before the scalars' arrays, and those before the inputs' shapes. An output starts as
/// zeros, unless it has an array too. The case has no weights yet.
pub fn case(signature: &Signature, source: &Source, set: Scalars) -> Result<Case> {
    let arrays = signature.tensors.iter().map(|tensor| {
        let is_read = !tensor.writable || source.has(&tensor.name);
        is_read.then(|| source.read(&tensor.name)).transpose()
    });
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let scalars = scalars(signature, source, &arrays, set)?;
    let sizes = super::sizes(signature, &scalars)?;

    let mut case = Case { scalars, sizes, tensors: Vec::new(), weights: Vec::new() };
    for (number, (tensor, array)) in signature.tensors.iter().zip(arrays).enumerate() {
        let bytes = match array {
            Some(array) if is_strided(tensor) => {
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

fn is_strided(tensor: &Tensor) -> bool {
    matches!(tensor.storage, Storage::Strided { .. })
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
        let Some(shape) = array.as_ref().filter(|_| !is_strided(tensor)).map(Stored::shape) else {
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

/// Each weight row-major, from the image or from an array of its own.
pub fn weights(signature: &Signature, source: &Source) -> Result<Vec<Vec<u8>>> {
    let separate = || signature.weights.iter().any(|weight| source.has(&weight.name));
    if let Some(bytes) = signature.weight_image_bytes.filter(|_| source.has(IMAGE) || !separate()) {
        let image = source.bytes(IMAGE, Element::U8, &[bytes as u32])?;
        return Ok(pack::unpack_image(signature, &image)?);
    }
    signature.weights.iter().map(|w| source.bytes(&w.name, w.element, &w.shape)).collect()
}
