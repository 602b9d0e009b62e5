//! Checks a signature. Its messages reach users, so each says what was found and what is allowed.

use super::{DEEPEST_FORMULA, Result};
use crate::expr::Expr;
use crate::signature::{LARGEST_EXTENT, Scalar, Signature, Synthetic};
use crate::signature::{TENSOR_BYTES_LIMIT, Tensor, Weight};
use crate::storage::Storage;
use crate::{Diagnostic, Element};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

fn require(holds: bool, found: impl Into<String>, allowed: impl Into<String>) -> Result {
    if holds { Ok(()) } else { Err(Diagnostic::new(found).with_help(allowed)) }
}

pub fn check_names(signature: &Signature) -> Result {
    check_identifier(&signature.name)?;
    let scalars = signature.scalars.iter().map(|scalar| &scalar.name);
    let tensors = signature.tensors.iter().map(|tensor| &tensor.name);
    let mut seen = BTreeSet::new();
    for name in scalars.chain(tensors).chain(signature.weights.iter().map(|weight| &weight.name)) {
        check_identifier(name)?;
        let allowed = "each scalar, tensor and weight needs a name of its own";
        require(seen.insert(name), format!("two arguments are named `{name}`"), allowed)?;
    }
    signature.scalars.iter().filter_map(|s| s.group.as_deref()).try_for_each(check_identifier)
}

/// Checks a name.
pub fn check_identifier(name: &str) -> Result {
    let is_valid = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let allowed = "use ASCII letters, digits and `_`, and do not start with a digit";
    require(is_valid, format!("{name:?} is not a valid name"), allowed)
}

pub fn check_arguments(signature: &Signature) -> Result {
    signature.scalars.iter().try_for_each(check_scalar)?;
    signature.tensors.iter().try_for_each(|tensor| check_tensor(signature, tensor))?;
    signature.weights.iter().try_for_each(check_weight)?;
    check_image(signature)?;
    let axes = signature.grid.len();
    require(axes <= 3, format!("the grid has {axes} axes"), "it may have up to 3")?;
    signature.grid.iter().try_for_each(|count| check_count(signature, "the grid", count))
}

/// Checks a scalar's type and limits.
pub fn check_scalar(scalar: &Scalar) -> Result {
    let Scalar { name, element, minimum, maximum, multiple_of, .. } = scalar;
    let is_allowed = matches!(element, Element::I32 | Element::U32 | Element::F32);
    require(is_allowed, format!("the scalar `{name}` is {element}"), "use i32, u32 or f32")?;
    let is_free = (*minimum, *maximum, *multiple_of) == (i32::MIN, i32::MAX, 1);
    let found = format!("the {element} scalar `{name}` has limits");
    require(is_free || *element == Element::I32, found, "only an i32 may have them")?;
    let step = i64::from(*multiple_of);
    require(
        step > 0 && i64::from(*maximum).div_euclid(step) * step >= i64::from(*minimum),
        format!("`{name}` must be a multiple of {step} from {minimum} to {maximum}"),
        "no number is; widen the limits",
    )
}

/// Checks that a formula uses only i32 scalars, and gives whether it uses none.
fn check_formula(
    scalars: &[Scalar],
    owner: &str,
    formula: &Expr,
) -> std::result::Result<bool, Diagnostic> {
    let (mut pending, mut is_constant) = (vec![(formula, 0)], true);
    while let Some((part, depth)) = pending.pop() {
        let found = format!("a formula of {owner} is more than {DEEPEST_FORMULA} deep");
        require(depth <= DEEPEST_FORMULA, found, "simplify it")?;
        match part {
            Expr::Constant(_) => {}
            Expr::Scalar(name) => {
                is_constant = false;
                let is_it = |s: &Scalar| s.name == *name && s.element == Element::I32;
                let allowed =
                    "a formula may use only the kernel's i32 scalars, and a weight's none";
                let found = format!("{owner} uses `{name}`");
                require(scalars.iter().any(is_it), found, allowed)?;
            }
            Expr::Add(pair) | Expr::Sub(pair) | Expr::Mul(pair) | Expr::Div(pair) => {
                pending.extend(pair.iter().map(|side| (side, depth + 1)));
            }
        }
    }
    Ok(is_constant)
}

/// Checks the formula of an extent or of an axis of the grid.
fn check_count(signature: &Signature, owner: &str, formula: &Expr) -> Result {
    let is_constant = check_formula(&signature.scalars, owner, formula)?;
    require(
        !is_constant || matches!(formula.as_constant(), Some(0..=LARGEST_EXTENT)),
        format!("{owner} has the extent {formula}"),
        format!("it must be from 0 to {LARGEST_EXTENT}"),
    )
}

fn check_buffer(name: &str, element: Element, axes: usize, synthetic: Synthetic) -> Result {
    require(element != Element::Bool, format!("`{name}` holds bool"), "store it as u8")?;
    require(axes > 0, format!("`{name}` has no axes"), "it needs at least one")?;
    let Synthetic { mean, amplitude, nan_share } = synthetic;
    require(
        mean.is_finite() && amplitude.is_finite() && (0.0..=1.0).contains(&nan_share),
        format!("`{name}` has the mean {mean}, amplitude {amplitude} and NaN share {nan_share}"),
        "synthetic values need a finite mean and amplitude, and a share from 0 to 1",
    )
}

fn check_synthetic_range(
    scalars: &[Scalar],
    name: &str,
    (element, synthetic): (Element, Synthetic),
    range: &Option<[Expr; 2]>,
) -> Result {
    let Some(range @ [minimum, maximum]) = range else { return Ok(()) };
    let found = format!("`{name}` has synthetic values from {minimum} to {maximum}");
    let allowed = format!("only integers have a range; give {element} a `mean` and an `amplitude`");
    require(element.is_integer(), &found, allowed)?;
    let allowed = "a range replaces `mean`, `amplitude` and `nan_share`; remove them";
    require(synthetic == Synthetic::default(), &found, allowed)?;
    for bound in range {
        if check_formula(scalars, &format!("the synthetic range of `{name}`"), bound)? {
            let fits = |value: f64| element.decode(element.encode(value)) == value;
            let fits = bound.as_constant().is_some_and(|value| fits(value.into()));
            require(fits, &found, format!("both ends must fit {element}"))?;
        }
    }
    let ends = minimum.as_constant().zip(maximum.as_constant());
    require(ends.is_none_or(|(low, high)| low <= high), found, "the minimum must be the smaller")
}

/// Checks a tensor, whose extents may use the scalars of `signature`.
pub fn check_tensor(signature: &Signature, tensor: &Tensor) -> Result {
    let Tensor { name, element, extents, storage, synthetic, tolerance, .. } = tensor;
    check_buffer(name, *element, extents.len(), *synthetic)?;
    let range = &tensor.synthetic_range;
    check_synthetic_range(&signature.scalars, name, (*element, *synthetic), range)?;
    let found = format!("the input `{name}` has `intended`");
    require(tensor.writable || tensor.intended.is_empty(), found, "only an output may have it")?;
    extents.iter().try_for_each(|extent| check_count(signature, &format!("`{name}`"), extent))?;
    let found = format!("`{name}` is in planes, and is large or holds i64");
    let is_wide = tensor.large || *element == Element::I64;
    require(!is_wide || !matches!(storage, Storage::Planes { .. }), found, "store it row by row")?;
    let mut formulas: Vec<&Expr> = extents.iter().collect();
    if let Storage::Strided { strides, offset } = storage {
        let found = format!("`{name}` has {} strides", strides.len());
        require(
            strides.len() == extents.len(),
            found,
            format!("it has {} axes, and takes one for each", extents.len()),
        )?;
        for formula in strides.iter().chain([offset]) {
            check_count(signature, &format!("a stride or offset of `{name}`"), formula)?;
            formulas.push(formula);
        }
    }
    if formulas.iter().all(|formula| formula.as_constant().is_some()) {
        signature.tensor_bytes(tensor, &[])?;
    }
    let is_sane = tolerance.is_none_or(|limits| limits.rms >= 0.0 && limits.max >= 0.0);
    require(is_sane, format!("`{name}` has a negative or NaN tolerance"), "use 0 or more")?;
    match storage {
        Storage::RowMajor | Storage::Strided { .. } => Ok(()),
        Storage::Planes { slot_bits } => check_planes(name, slot_bits, &extents[extents.len() - 1]),
    }
}

fn check_planes(name: &str, slot_bits: &[u8], channels: &Expr) -> Result {
    let count = slot_bits.len();
    require(
        count <= 30 && (0..count as u8).all(|bit| slot_bits.contains(&bit)),
        format!("the planes of `{name}` have the slot bits {slot_bits:?}"),
        "they must be a channel number's lowest bits, each once, and at most 30",
    )?;
    let group = 1 << count;
    require(
        channels.as_constant().is_some_and(|channels| channels % group == 0),
        format!("`{name}` has {channels} channels"),
        format!("in planes, the last extent must be a constant multiple of {group}"),
    )
}

/// Checks a weight's type and shape.
pub fn check_weight(weight: &Weight) -> Result {
    let Weight { name, element, shape, synthetic, .. } = weight;
    check_buffer(name, *element, shape.len(), *synthetic)?;
    require(
        *element != Element::I64,
        format!("the weight `{name}` holds i64"),
        "make it a tensor, or use i32",
    )?;
    check_synthetic_range(&[], name, (*element, *synthetic), &weight.synthetic_range)?;
    require(
        (1..TENSOR_BYTES_LIMIT).contains(&weight.bytes())
            && shape.iter().all(|&extent| extent <= LARGEST_EXTENT as u32),
        format!("the weight `{name}` has the shape {shape:?}"),
        format!(
            "each extent must be from 1 to {LARGEST_EXTENT}, \
             and the whole less than {TENSOR_BYTES_LIMIT} bytes"
        ),
    )
}

/// The bytes of the image that each matrix of a valid weight takes.
fn image_spans(weight: &Weight) -> std::result::Result<Vec<Range<u64>>, Diagnostic> {
    let Some(place) = &weight.image else { return Ok(vec![]) };
    let (name, offsets, matrices) = (&weight.name, place.offsets_bytes.len(), weight.matrices());
    require(
        place.layout.is_valid(),
        format!("the layout of `{name}` in the image is not valid"),
        "the bits of each axis must be its lowest, each once, and at most 24 in all",
    )?;
    require(
        offsets as u64 == matrices,
        format!("`{name}` has {offsets} offsets in the image"),
        format!("it needs one for each of its {matrices} matrices"),
    )?;
    let bytes = place.layout.elements(weight.matrix_shape()) * u64::from(weight.element.bytes());
    Ok(place.offsets_bytes.iter().map(|&start| start..start.saturating_add(bytes)).collect())
}

fn check_image(signature: &Signature) -> Result {
    let mut spans = Vec::new();
    for weight in &signature.weights {
        let has = if weight.image.is_some() { "a" } else { "no" };
        require(
            weight.image.is_some() == signature.weight_image_bytes.is_some(),
            format!("`{}` has {has} place in the weight image", weight.name),
            "either the image has a size and every weight a place, or neither",
        )?;
        spans.extend(image_spans(weight)?.into_iter().map(|span| (span, &weight.name)));
    }
    let size = signature.weight_image_bytes.unwrap_or(0);
    let allowed = format!("it must take less than {TENSOR_BYTES_LIMIT}");
    require(size < TENSOR_BYTES_LIMIT, format!("the weight image takes {size} bytes"), allowed)?;
    spans.sort_by_key(|(span, _)| span.start);
    for (index, (span, name)) in spans.iter().enumerate() {
        let found = format!("`{name}` takes the bytes {span:?} of the weight image");
        require(span.end <= size, &found, format!("the image has {size} bytes"))?;
        if let Some((next, other)) = spans.get(index + 1) {
            let allowed = format!("it must not overlap `{other}`, which takes {next:?}");
            require(span.end <= next.start, found, allowed)?;
        }
    }
    Ok(())
}

pub fn check_cases(signature: &Signature) -> Result {
    let tests = signature.test_cases.iter().zip(1..).map(|(c, n)| (c, format!("test case {n}")));
    let bench = signature.bench_case.iter().map(|case| (case, "the bench case".to_owned()));
    tests.chain(bench).try_for_each(|(case, which)| {
        check_case(signature, case).map_err(|error| Diagnostic {
            message: format!("in {which}, {}", error.message),
            ..error
        })
    })
}

/// Checks a test case or bench case.
pub fn check_case(signature: &Signature, case: &BTreeMap<String, f64>) -> Result {
    let names: Vec<&str> = signature.scalars.iter().map(|scalar| scalar.name.as_str()).collect();
    for name in case.keys() {
        let allowed = format!("the kernel's scalars are: {}", names.join(", "));
        require(names.contains(&name.as_str()), format!("`{name}` is not a scalar"), allowed)?;
    }
    let mut scalars = Vec::new();
    for scalar @ Scalar { name, element, .. } in &signature.scalars {
        let Some(&value) = case.get(name) else { continue };
        let bits = element.encode(value);
        let fits = element.is_float() || element.decode(bits) == value;
        require(fits, format!("`{name}` is {value}"), format!("it must fit {element}"))?;
        scalar.check(bits)?;
        scalars.push(bits);
    }
    // A case may leave scalars to whoever runs it, and then its sizes are not known yet.
    if scalars.len() == signature.scalars.len() {
        for tensor in &signature.tensors {
            signature.tensor_bytes(tensor, &scalars)?;
        }
        signature.grid(&scalars)?;
    }
    Ok(())
}
