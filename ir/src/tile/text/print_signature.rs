//! Prints a signature, one declaration to a line. What has its default value is left out.

use super::{join, mnemonic};
use crate::expr::Expr;
use crate::signature::{Scalar, Signature, Synthetic, Tensor, Weight};
use crate::storage::{Bit, Storage};
use std::fmt::{Formatter, Result};

pub fn signature(f: &mut Formatter, signature: &Signature) -> Result {
    let Signature { name, summary, scalars, tensors, weights, grid, .. } = signature;
    write!(f, "kernel {name}")?;
    if !summary.is_empty() {
        string(f, summary)?;
    }
    scalars.iter().try_for_each(|item| scalar(f, item))?;
    tensors.iter().try_for_each(|item| tensor(f, item))?;
    weights.iter().try_for_each(|item| weight(f, item))?;
    if let Some(bytes) = signature.weight_image_bytes {
        write!(f, "\n  image_bytes {bytes}")?;
    }
    if !grid.is_empty() {
        write!(f, "\n  grid {}", join(grid))?;
    }
    let tests = signature.test_cases.iter().map(|case| ("test", case));
    for (word, case) in tests.chain(signature.bench_case.iter().map(|case| ("bench", case))) {
        let values = case.iter().map(|(name, value)| format!("{name} = {value:?}"));
        write!(f, "\n  {word} ({})", join(values))?;
    }
    writeln!(f)
}

fn string(f: &mut Formatter, text: &str) -> Result {
    write!(f, " \"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn scalar(f: &mut Formatter, scalar: &Scalar) -> Result {
    let Scalar { name, element, minimum, maximum, multiple_of, group } = scalar;
    write!(f, "\n  scalar {name}: {element}")?;
    if *minimum != i32::MIN {
        write!(f, " minimum {minimum}")?;
    }
    if *maximum != i32::MAX {
        write!(f, " maximum {maximum}")?;
    }
    if *multiple_of != 1 {
        write!(f, " multiple_of {multiple_of}")?;
    }
    group.iter().try_for_each(|group| write!(f, " group {group}"))
}

fn tensor(f: &mut Formatter, tensor: &Tensor) -> Result {
    let Tensor { name, element, extents, storage, writable, tolerance, intended, .. } = tensor;
    write!(f, "\n  tensor {name}: {element}[{}]", join(extents))?;
    if *writable {
        f.write_str(" writable")?;
    }
    if tensor.large {
        f.write_str(" large")?;
    }
    match storage {
        Storage::RowMajor => {}
        Storage::Planes { slot_bits } => write!(f, " planes({})", join(slot_bits))?,
        Storage::Strided { strides, offset } => {
            write!(f, " strides({}) offset({offset})", join(strides))?
        }
    }
    synthetic(f, tensor.synthetic, &tensor.synthetic_range)?;
    tolerance.iter().try_for_each(|it| write!(f, " tolerance({:?}, {:?})", it.rms, it.max))?;
    if !intended.is_empty() {
        write!(f, " intended({})", join(intended.iter().map(|intent| intent.name())))?;
    }
    Ok(())
}

fn weight(f: &mut Formatter, weight: &Weight) -> Result {
    let Weight { name, element, shape, image, synthetic: values, synthetic_range, key, narrow } =
        weight;
    write!(f, "\n  weight {name}: {element}[{}]", join(shape))?;
    key.iter().try_for_each(|key| string(f, key))?;
    if *narrow {
        f.write_str(" narrow")?;
    }
    if let Some(place) = image {
        write!(f, " at({})", join(&place.offsets_bytes))?;
        if !place.layout.bits.is_empty() {
            let bit = |Bit(axis, number): &Bit| format!("{} {number}", mnemonic(axis));
            write!(f, " bits({})", join(place.layout.bits.iter().map(bit)))?;
        }
        if place.layout.column_major {
            f.write_str(" column_major")?;
        }
    }
    synthetic(f, *values, synthetic_range)
}

fn synthetic(f: &mut Formatter, synthetic: Synthetic, range: &Option<[Expr; 2]>) -> Result {
    if synthetic != Synthetic::default() {
        let Synthetic { mean, amplitude, nan_share } = synthetic;
        write!(f, " synthetic({mean:?}, {amplitude:?}, {nan_share:?})")?;
    }
    range.iter().try_for_each(|range| write!(f, " range({})", join(range)))
}
