//! Takes a kernel's weights from named arrays: finds each, checks its shape, and converts its floats.

use crate::{Element, Error, Result, Signature};
use tilekiln_ir::signature::Weight;
use tilekiln_ir::{input, pack};

/// The names of safetensors, which stand for the type of any array here.
const DTYPES: &[(Element, &str)] = &[
    (Element::U8, "U8"),
    (Element::U16, "U16"),
    (Element::U32, "U32"),
    (Element::I8, "I8"),
    (Element::I32, "I32"),
    (Element::I64, "I64"),
    (Element::E5M2, "F8_E5M2"),
    (Element::E4M3, "F8_E4M3"),
    (Element::F16, "F16"),
    (Element::BF16, "BF16"),
    (Element::F32, "F32"),
];
/// Longer names are not compared, which would take long.
const LONGEST_COMPARED_BYTES: usize = 200;
const MOST_COMPARED: usize = 20_000;

/// Arrays by name.
pub trait Arrays {
    /// Whether it has one of this name.
    fn has(&self, name: &str) -> bool;

    /// The elements of one, row-major and in the weight's type.
    fn weight(&self, name: &str, weight: &Weight) -> Result<Vec<u8>>;
}

/// A type's name in safetensors.
pub fn dtype(element: Element) -> &'static str {
    DTYPES.iter().find(|pair| pair.0 == element).map_or("BOOL", |pair| pair.1)
}

pub(super) fn element(dtype: &str) -> Option<Element> {
    DTYPES.iter().find(|pair| pair.1 == dtype).map(|pair| pair.0)
}

/// Each weight row-major, from their image or from an array of its own. `names` are as
/// `Signature::weight_names` gives them.
pub fn read_weights(
    signature: &Signature,
    names: &[String],
    arrays: &dyn Arrays,
) -> Result<Vec<Vec<u8>>> {
    let (separate, image) = names.split_at(signature.weights.len());
    if let Some(bytes) = signature.weight_image_bytes
        && (arrays.has(&image[0]) || !separate.iter().any(|name| arrays.has(name)))
    {
        let image =
            arrays.weight(&image[0], &Weight::new("image", Element::U8, vec![bytes as u32]))?;
        return pack::unpack_image(signature, &image).map_err(Error::refusal);
    }
    signature
        .weights
        .iter()
        .zip(separate)
        .map(|(weight, name)| arrays.weight(name, weight))
        .collect()
}

/// Says in one line that `holder` lacks an array, and which of its names is nearest.
pub fn missing<'a>(holder: &str, name: &str, names: impl Iterator<Item = &'a str>) -> Error {
    let names =
        names.filter(|it| it.len().max(name.len()) <= LONGEST_COMPARED_BYTES).take(MOST_COMPARED);
    // A prefix is what is most often wrong.
    let is_within =
        |a: &str, b: &str| a.strip_suffix(b).is_some_and(|prefix| prefix.ends_with('.'));
    let nearest = names.min_by_key(|it| {
        (!is_within(it, name) && !is_within(name, it), strsim::osa_distance(it, name))
    });
    let hint =
        nearest.map(|it| format!("; the nearest is `{}`", it.escape_debug())).unwrap_or_default();
    Error::invalid(format_args!("{holder} has no tensor `{}`{hint}", name.escape_debug()))
}

/// An array's bytes as a weight's. The shapes may differ in axes of extent 1. A float is widened, and is
/// rounded only if the weight says so.
pub fn convert(
    weight: &Weight,
    found: &str,
    shape: &[u64],
    bytes: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let (to, from, wanted) = (weight.element, element(found), &weight.shape);
    let is_float = to.is_float() && (found == "F64" || from.is_some_and(Element::is_float));
    let is_exact = from.is_some_and(|from| from == to || is_float && from.bytes() < to.bytes());
    if !(is_exact || is_float && weight.narrow) {
        let fix = if is_float {
            format!("; to round it, give `{}` `narrow = true`", weight.name)
        } else {
            String::new()
        };
        return Err(Error::invalid(format_args!(
            "its type is {found}, but the kernel takes {}{fix}",
            dtype(to)
        )));
    }
    let own = shape.iter().copied().filter(|&extent| extent != 1);
    let other = wanted.iter().map(|&extent| u64::from(extent)).filter(|&extent| extent != 1);
    if !own.clone().eq(other.clone()) {
        let hint = if own.rev().eq(other) { "; transpose it" } else { "" };
        return Err(Error::invalid(format_args!(
            "its shape is {shape:?}, but the kernel takes {wanted:?}{hint}"
        )));
    }
    let bytes = bytes()?;
    if from == Some(to) {
        return Ok(bytes);
    }
    let mut converted = input::filled(0, weight.bytes() as usize).map_err(Error::failed)?;
    let stored = bytes.chunks_exact(from.map_or(8, Element::bytes) as usize);
    for (place, stored) in converted.chunks_exact_mut(to.bytes() as usize).zip(stored) {
        let wide = || stored.try_into().map_or(f64::NAN, f64::from_le_bytes);
        let value = from.map_or_else(wide, |from| from.read(stored));
        to.write(place, value);
        // E4M3 saturates. Up to 464, that is also the nearest number.
        if !is_exact
            && (value.is_finite() && to.read(place).is_infinite()
                || to == Element::E4M3 && value.abs() > 464.0)
        {
            return Err(Error::invalid(format_args!(
                "it holds {value}, which is too large for {to}; declare a wider type"
            )));
        }
    }
    Ok(converted)
}
