//! Seeded inputs, the same on every machine.

use super::Case;
use crate::options::Scalars;
use anyhow::{Context, Result};
use std::io;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::Synthetic;
use tilekiln_ir::{Element, input, tile};

/// Synthetic weights, and synthetic values in every tensor that the kernel reads. A pure output
/// is all ones, which is NaN in every floating-point type.
pub fn case(kernel: &tile::Kernel, scalars: Scalars, seed: u64) -> Result<Case> {
    let signature = &kernel.signature;
    let sizes = super::sizes(signature, &scalars)?;
    let stream = |number: usize| mix(mix(seed) ^ number as u64);
    let spread = |name: &str, bell, range| {
        Spread::new(bell, range, &scalars).with_context(|| {
            format!("the synthetic range of `{name}` overflows or divides by zero")
        })
    };
    let tensors = signature.tensors.iter().zip(&sizes.tensor_bytes).enumerate();
    let tensors = tensors.map(|(number, (tensor, &bytes))| {
        if tensor.writable && !reads(kernel, number) {
            return Ok(input::filled(0xff, bytes)?);
        }
        let spread = spread(&tensor.name, tensor.synthetic, &tensor.synthetic_range)?;
        Ok(values(tensor.element, bytes, spread, stream(2 * number))?)
    });
    let weights = signature.weights.iter().enumerate().map(|(number, weight)| {
        let factors = weight.shape.iter().copied().chain([weight.element.bytes()]);
        let bytes = factors.map(|factor| factor as usize).product();
        let spread = spread(&weight.name, weight.synthetic, &weight.synthetic_range)?;
        Ok(values(weight.element, bytes, spread, stream(2 * number + 1))?)
    });
    let tensors = tensors.collect::<Result<_>>().with_context(|| signature.name.clone())?;
    let weights = weights.collect::<Result<_>>().with_context(|| signature.name.clone())?;
    Ok(Case { tensors, weights, scalars, sizes })
}

/// Whether what the tensor of this number holds before a launch can matter.
pub fn reads(kernel: &tile::Kernel, tensor: usize) -> bool {
    let (mut found, mut exchanged) = (false, Vec::new());
    kernel.body.walk(&mut |inst| match inst.op {
        tile::Op::Atomic(
            tile::Atomic { update: tile::Update::Exchange, expected: None, .. },
            n,
            ..,
        ) if n as usize == tensor => {
            exchanged.push(inst.results[0]);
        }
        tile::Op::Load(tile::Source::Tensor(n), _) | tile::Op::Atomic(_, n, ..) => {
            found |= n as usize == tensor;
        }
        _ => {}
    });
    if found || exchanged.is_empty() {
        return found;
    }
    // An exchange whose result nobody reads is a store.
    kernel.body.walk(&mut |inst| {
        let yields = inst.op.blocks().into_iter().flat_map(|block| block.yields.iter().copied());
        found |= yields.chain(inst.op.operands()).any(|value| exchanged.contains(&value));
    });
    found
}

#[derive(Clone, Copy)]
enum Spread {
    Bell(Synthetic),
    Uniform { least: i32, count: u64 },
}

impl Spread {
    /// A range that these scalars leave empty, such as the indices of no rows, gives its minimum.
    fn new(bell: Synthetic, range: &Option<[Expr; 2]>, scalars: &Scalars) -> Option<Spread> {
        let Some(range) = range else { return Some(Spread::Bell(bell)) };
        let value = |end: &Expr| end.evaluate(&|name| Some(*scalars.get(name)? as i32));
        let (least, most) = (value(&range[0])?, value(&range[1])?);
        Some(Spread::Uniform { least, count: u64::from(most.max(least).abs_diff(least)) + 1 })
    }

    fn draw(self, random: u64) -> f64 {
        match self {
            Spread::Uniform { least, count } => f64::from(least) + (random % count) as f64,
            Spread::Bell(Synthetic { mean, amplitude, nan_share, .. }) => {
                // Four uniform numbers add up to a bell from -2 to 2.
                let sum: f64 = (0..4).map(|part| f64::from((random >> (16 * part)) as u16)).sum();
                let is_nan = (mix(random) as f64) < nan_share * 2f64.powi(64);
                if is_nan { f64::NAN } else { mean + amplitude * (sum / 65535.0 - 2.0) }
            }
        }
    }
}

fn values(element: Element, bytes: usize, spread: Spread, stream: u64) -> io::Result<Vec<u8>> {
    let mut values = input::filled(0, bytes)?;
    for (place, index) in values.chunks_exact_mut(element.bytes() as usize).zip(0..) {
        let value = spread.draw(mix(stream.wrapping_add(index)));
        element.write(place, value);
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
    fn integers_fill_their_range_with_both_ends() {
        let range = Some([Expr::Constant(-2), Expr::Scalar("n".into())]);
        let drawn = |n: f64| {
            let spread = Spread::new(Synthetic::default(), &range, &[("n".into(), n)].into());
            let bytes = values(Element::I32, 4000, spread.unwrap(), 7).unwrap();
            let numbers = bytes.as_chunks().0.iter().copied().map(i32::from_le_bytes);
            Vec::from_iter(std::collections::BTreeSet::from_iter(numbers))
        };
        assert_eq!(drawn(3.0), [-2, -1, 0, 1, 2, 3]);
        assert_eq!(drawn(-9.0), [-2]);
    }

    #[test]
    fn values_have_the_stated_centre_range_and_share_of_nan() {
        let mut synthetic = Synthetic::default();
        (synthetic.mean, synthetic.amplitude, synthetic.nan_share) = (3.0, 0.5, 0.25);
        let bytes = values(Element::F32, 40_000, Spread::Bell(synthetic), 7).unwrap();
        let all = bytes.chunks(4).map(|bits| Element::F32.decode(Element::read_bits(bits)));
        let numbers: Vec<_> = all.filter(|value| !value.is_nan()).collect();
        assert!((7300..7700).contains(&numbers.len()));
        assert!(numbers.iter().all(|value| (2.0..=4.0).contains(value)));
        assert!(numbers.iter().any(|&value| value > 3.7));
        assert!((numbers.iter().sum::<f64>() / numbers.len() as f64 - 3.0).abs() < 0.02);
    }
}
