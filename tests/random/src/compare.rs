//! Compares tensors: in `exact` bit for bit, and in `fast` with intervals. Any NaN equals any NaN,
//! and +0 equals -0.

use super::enclose::enclose;
use super::interval::Interval;
use super::{Case, Outputs};
use tilekiln_ir::signature::Tensor;
use tilekiln_ir::{Element, Numerics};

/// Describes the first tensor of `found` that is wrong, inputs included. `expected` is the
/// interpreter's.
pub(super) fn difference(case: &Case, expected: &Outputs, found: &Outputs) -> Option<String> {
    if !expected.iter().map(Vec::len).eq(found.iter().map(Vec::len)) {
        return Some("the device gave tensors of the wrong number or sizes".into());
    }
    let tensors = case.kernel.signature.tensors.iter();
    if case.numerics != Numerics::Fast {
        let mut pairs = tensors.zip(expected.iter().zip(found));
        return pairs
            .find_map(|(tensor, (expected, found))| tensor_difference(tensor, expected, found));
    }
    let bounds = enclose(case).expect("the interpreter has run this case");
    let stray = |outputs: &Outputs| {
        let mut all = tensors.clone().zip(bounds.iter().zip(outputs));
        all.find_map(|(tensor, (bounds, found))| outside(tensor, bounds, found))
    };
    stray(expected).map(|it| format!("the bounds leave out the interpreter: {it}")).or(stray(found))
}

/// Of the elements that a case changes, the share for which `fast` has one right value.
pub fn share_of_points(case: &Case) -> Option<f64> {
    let (mut changed, mut points) = (0, 0);
    let tensors = case.kernel.signature.tensors.iter().zip(&case.tensors);
    for ((tensor, before), bounds) in tensors.zip(enclose(case).ok()?) {
        for (old, new) in numbers(tensor.element, before).zip(bounds) {
            let is_changed = new != Interval::point(old).held_as(tensor.element);
            changed += u32::from(is_changed);
            points += u32::from(is_changed && new.as_point().is_some());
        }
    }
    (changed > 0).then(|| f64::from(points) / f64::from(changed))
}

fn numbers(element: Element, bytes: &[u8]) -> impl Iterator<Item = f64> {
    bytes.chunks(element.bytes() as usize).map(move |it| element.read(it))
}

fn outside(tensor: &Tensor, bounds: &[Interval], found: &[u8]) -> Option<String> {
    let pairs = bounds.iter().zip(numbers(tensor.element, found)).enumerate();
    let mut wrong = pairs.filter(|(_, (bound, number))| !bound.contains(*number));
    let (place, (Interval { low, high, .. }, got)) = wrong.next()?;
    let wanted = if low > high { "NaN".to_owned() } else { format!("from {low} to {high}") };
    Some(format!(
        "`{}` differs in {} of {} elements: stored element {place} is {got}, not {wanted}",
        tensor.name,
        wrong.count() + 1,
        bounds.len(),
    ))
}

fn tensor_difference(tensor: &Tensor, expected: &[u8], found: &[u8]) -> Option<String> {
    if expected == found {
        return None;
    }
    let (element, size) = (tensor.element, tensor.element.bytes() as usize);
    let pairs = numbers(element, expected).zip(numbers(element, found)).enumerate();
    let mut wrong = pairs.filter(|&(at, (a, b))| match element.is_float() {
        true => a != b && !(a.is_nan() && b.is_nan()),
        false => expected[at * size..][..size] != found[at * size..][..size],
    });
    let (place, (wanted, got)) = wrong.next()?;
    Some(format!(
        "`{}` differs in {} of {} elements: stored element {place} is {got}, not {wanted}",
        tensor.name,
        wrong.count() + 1,
        expected.len() / size,
    ))
}
