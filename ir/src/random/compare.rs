//! Compares tensors bit for bit, except that any NaN equals any NaN, and +0 equals -0.

use super::{Case, Outputs};
use crate::Element;
use crate::signature::Tensor;

/// Describes the first tensor in which `found` differs from `expected`, inputs included.
pub(super) fn difference(case: &Case, expected: &Outputs, found: &Outputs) -> Option<String> {
    if !expected.iter().map(Vec::len).eq(found.iter().map(Vec::len)) {
        return Some("the device gave tensors of the wrong number or sizes".into());
    }
    let mut tensors = case.kernel.signature.tensors.iter().zip(expected.iter().zip(found));
    tensors.find_map(|(tensor, (expected, found))| tensor_difference(tensor, expected, found))
}

fn tensor_difference(tensor: &Tensor, expected: &[u8], found: &[u8]) -> Option<String> {
    if expected == found {
        return None;
    }
    let (element, size) = (tensor.element, tensor.element.bytes() as usize);
    let pairs = expected.chunks_exact(size).zip(found.chunks_exact(size));
    let numbers = pairs.map(|(a, b)| [a, b].map(|bytes| element.decode(Element::read_bits(bytes))));
    let mut wrong = numbers.enumerate().filter(|(_, [a, b])| a != b && !(a.is_nan() && b.is_nan()));
    let (place, [wanted, got]) = wrong.next()?;
    Some(format!(
        "`{}` differs in {} of {} elements: stored element {place} is {got}, not {wanted}",
        tensor.name,
        wrong.count() + 1,
        expected.len() / size,
    ))
}
