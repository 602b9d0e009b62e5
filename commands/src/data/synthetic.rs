//! Seeded inputs, the same on every machine.

use super::Case;
use crate::options::Scalars;
use anyhow::{Context, Result};
use std::io;
use tilekiln_ir::signature::Synthetic;
use tilekiln_ir::{Element, input, tile};
use tilekiln_runtime::Sizes;

/// Synthetic weights, and synthetic values in every tensor that the kernel reads. A pure output
/// is all ones, which is NaN in every floating-point type.
pub fn case(kernel: &tile::Kernel, scalars: Scalars, seed: u64) -> Result<Case> {
    let signature = &kernel.signature;
    let sizes = Sizes::new(signature, &scalars).with_context(|| signature.name.clone())?;
    let stream = |number: usize| mix(mix(seed) ^ number as u64);
    let tensors = signature.tensors.iter().zip(&sizes.tensor_bytes).enumerate();
    let tensors = tensors.map(|(number, (tensor, &bytes))| {
        if tensor.writable && !reads(kernel, number) {
            return input::filled(0xff, bytes);
        }
        values(tensor.element, bytes, &tensor.synthetic, stream(2 * number))
    });
    let weights = signature.weights.iter().enumerate().map(|(number, weight)| {
        let factors = weight.shape.iter().copied().chain([weight.element.bytes()]);
        let bytes = factors.map(|factor| factor as usize).product();
        values(weight.element, bytes, &weight.synthetic, stream(2 * number + 1))
    });
    let tensors = tensors.collect::<io::Result<_>>().with_context(|| signature.name.clone())?;
    let weights = weights.collect::<io::Result<_>>().with_context(|| signature.name.clone())?;
    Ok(Case { tensors, weights, scalars, sizes })
}

/// Whether what the tensor of this number holds before a launch can matter.
pub fn reads(kernel: &tile::Kernel, tensor: usize) -> bool {
    let mut found = false;
    kernel.body.walk(&mut |inst| {
        found |= matches!(
            inst.op,
            tile::Op::Load(tile::Source::Tensor(n), _) | tile::Op::Atomic(_, n, ..) if n as usize == tensor
        );
    });
    found
}

fn values(
    element: Element,
    bytes: usize,
    synthetic: &Synthetic,
    stream: u64,
) -> io::Result<Vec<u8>> {
    let mut values = input::filled(0, bytes)?;
    for (place, index) in values.chunks_exact_mut(element.bytes() as usize).zip(0..) {
        let random = mix(stream.wrapping_add(index));
        // Four uniform numbers add up to a bell from -2 to 2.
        let sum: f64 = (0..4).map(|part| f64::from((random >> (16 * part)) as u16)).sum();
        let value = synthetic.mean + synthetic.amplitude * (sum / 65535.0 - 2.0);
        let is_nan = (mix(random) as f64) < synthetic.nan_share * 2f64.powi(64);
        Element::write_bits(place, element.encode(if is_nan { f64::NAN } else { value }));
    }
    Ok(values)
}

/// SplitMix64's output function.
fn mix(number: u64) -> u64 {
    let z = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_have_the_stated_centre_range_and_share_of_nan() {
        let mut synthetic = Synthetic::default();
        (synthetic.mean, synthetic.amplitude, synthetic.nan_share) = (3.0, 0.5, 0.25);
        let bytes = values(Element::F32, 40_000, &synthetic, 7).unwrap();
        let all = bytes.chunks(4).map(|bits| Element::F32.decode(Element::read_bits(bits)));
        let numbers: Vec<_> = all.filter(|value| !value.is_nan()).collect();
        assert!((7300..7700).contains(&numbers.len()));
        assert!(numbers.iter().all(|value| (2.0..=4.0).contains(value)));
        assert!(numbers.iter().any(|&value| value > 3.7));
        assert!((numbers.iter().sum::<f64>() / numbers.len() as f64 - 3.0).abs() < 0.02);
    }
}
