//! Reads a case from a folder of `in_NAME.npy` files.

use super::npy::Array;
use super::{Case, infer};
use crate::options::Scalars;
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use tilekiln_ir::signature::{Scalar, Signature};
use tilekiln_ir::{Element, pack};
use tilekiln_runtime::Sizes;

/// `set` comes before the scalars' files, and those before the inputs' shapes. An output starts as
/// zeros, unless it has a file too.
pub fn case(signature: &Signature, folder: &Path, set: Scalars) -> Result<Case> {
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    let arrays = signature.tensors.iter().map(|tensor| {
        let path = input(folder, &tensor.name);
        (!tensor.writable || path.exists()).then(|| Array::read(&path)).transpose()
    });
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let scalars = scalars(signature, folder, &arrays, set)?;
    let sizes = Sizes::new(signature, &scalars).with_context(|| signature.name.clone())?;

    let mut case =
        Case { scalars, sizes, tensors: Vec::new(), weights: weights(signature, folder)? };
    for (number, (tensor, array)) in signature.tensors.iter().zip(arrays).enumerate() {
        let bytes = match array {
            Some(array) => array.into_bytes(tensor.element, &case.stored_shape(signature, number)),
            None => Ok(vec![0; case.sizes.tensor_bytes[number]]),
        };
        let (path, scalars) =
            (input(folder, &tensor.name), crate::terminal::settings(&case.scalars));
        case.tensors.push(bytes.with_context(|| format!("{} (with {scalars})", path.display()))?);
    }
    Ok(case)
}

fn input(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("in_{name}.npy"))
}

/// The name of the file that may hold a scalar.
fn group(scalar: &Scalar) -> &str {
    scalar.group.as_deref().unwrap_or(&scalar.name)
}

fn scalars(
    signature: &Signature,
    folder: &Path,
    arrays: &[Option<Array>],
    mut known: Scalars,
) -> Result<Scalars> {
    for scalar in &signature.scalars {
        let path = input(folder, group(scalar));
        if known.contains_key(&scalar.name) || !path.exists() {
            continue;
        }
        let members = signature.scalars.iter().filter(|other| group(other) == group(scalar));
        let names: Vec<_> = members.map(|member| member.name.as_str()).collect();
        let values = Array::read(&path)?.numbers().with_context(|| path.display().to_string())?;
        let (path, found) = (path.display(), values.len());
        ensure!(found == names.len(), "{path}: it has {found} numbers, but stands for {names:?}");
        for (name, value) in names.into_iter().zip(values) {
            known.entry(name.into()).or_insert(value);
        }
    }
    let mut shapes = Vec::new();
    for (tensor, array) in signature.tensors.iter().zip(arrays) {
        let Some(Array { shape, .. }) = array else { continue };
        let axes = tensor.storage.stored_shape(&vec![0; tensor.extents.len()]).len();
        let path = input(folder, &tensor.name);
        let path = path.display();
        ensure!(shape.len() == axes, "{path}: its shape is {shape:?}, but must have {axes} axes");
        shapes.push((tensor, shape.as_slice()));
    }
    infer::scalars(&shapes, &mut known);
    if let Some(scalar) = signature.scalars.iter().find(|scalar| !known.contains_key(&scalar.name))
    {
        let (name, path) = (&scalar.name, input(folder, group(scalar)));
        bail!("scalar `{name}` has no value; give `--set {name}=VALUE`, or {}", path.display());
    }
    Ok(known)
}

fn weights(signature: &Signature, folder: &Path) -> Result<Vec<Vec<u8>>> {
    let read = |path: &Path, element, shape: &[u32]| {
        Array::read(path)?.into_bytes(element, shape).with_context(|| path.display().to_string())
    };
    let image = input(folder, "weights");
    let separate = || signature.weights.iter().any(|weight| input(folder, &weight.name).exists());
    if let Some(bytes) = signature.weight_image_bytes.filter(|_| image.exists() || !separate()) {
        return Ok(pack::unpack_image(signature, &read(&image, Element::U8, &[bytes as u32])?)?);
    }
    signature.weights.iter().map(|w| read(&input(folder, &w.name), w.element, &w.shape)).collect()
}
