//! Seeded inputs, the same on every machine.

use super::Case;
use crate::options::Scalars;
use anyhow::{Context, Result};
use std::io;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::signature::{Signature, Synthetic, Tensor};
use tilekiln_ir::{Element, input, tile};

/// Four uniform numbers of 16 bits add up to fewer sums than this.
const SUMS: usize = 1 << 18;

/// Synthetic weights, and synthetic values in every tensor that the kernel reads. A pure output
/// is all ones, which is NaN in every floating-point type.
pub fn case(kernel: &tile::Kernel, scalars: Scalars, seed: u64) -> Result<Case> {
    let signature = &kernel.signature;
    let sizes = super::sizes(signature, &scalars)?;
    let tensors = sizes.tensor_bytes.iter().enumerate().map(|(number, &bytes)| {
        if signature.tensors[number].writable && !kernel.reads(number) {
            return input::filled(0xff, bytes).context(signature.name.clone());
        }
        tensor(signature, number, bytes, &scalars, seed)
    });
    let tensors = tensors.collect::<Result<_>>()?;
    Ok(Case { tensors, weights: weights(signature, &scalars, seed)?, scalars, sizes })
}

/// One of a case's tensors.
pub fn tensor(
    signature: &Signature,
    number: usize,
    bytes: usize,
    scalars: &Scalars,
    seed: u64,
) -> Result<Vec<u8>> {
    let Tensor { name, element, synthetic, synthetic_range, .. } = &signature.tensors[number];
    let spread = Spread::new(*synthetic, synthetic_range, scalars).with_context(|| overflow(name));
    let made =
        spread.and_then(|spread| Ok(values(*element, bytes, spread, stream(seed, 2 * number))?));
    made.with_context(|| signature.name.clone())
}

/// A case's weights.
pub fn weights(signature: &Signature, scalars: &Scalars, seed: u64) -> Result<Vec<Vec<u8>>> {
    let all = signature.weights.iter().enumerate().map(|(number, weight)| {
        let spread = Spread::new(weight.synthetic, &weight.synthetic_range, scalars);
        let spread = spread.with_context(|| overflow(&weight.name))?;
        Ok(values(weight.element, weight.bytes() as usize, spread, stream(seed, 2 * number + 1))?)
    });
    all.collect::<Result<_>>().with_context(|| signature.name.clone())
}

fn overflow(name: &str) -> String {
    format!("the synthetic range of `{name}` overflows or divides by zero")
}

fn stream(seed: u64, number: usize) -> u64 {
    mix(mix(seed) ^ number as u64)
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
            Spread::Bell(bell) if (mix(random) as f64) < bell.nan_share * 2f64.powi(64) => f64::NAN,
            Spread::Bell(bell) => on_bell(bell, sum(random)),
        }
    }
}

fn sum(random: u64) -> usize {
    let pairs = (random & 0x0000_ffff_0000_ffff) + (random >> 16 & 0x0000_ffff_0000_ffff);
    (pairs as u32 + (pairs >> 32) as u32) as usize
}

/// The sums make a bell from -2 to 2.
fn on_bell(Synthetic { mean, amplitude, .. }: Synthetic, sum: usize) -> f64 {
    mean + amplitude * (sum as f64 / 65535.0 - 2.0)
}

fn values(element: Element, bytes: usize, spread: Spread, stream: u64) -> io::Result<Vec<u8>> {
    let (mut values, size) = (input::filled(0, bytes)?, element.bytes() as usize);
    match spread {
        // Rounding is most of the work, so a large tensor has each sum rounded once.
        Spread::Bell(bell) if bell.nan_share == 0.0 && bytes / size > 2 * SUMS && size <= 4 => {
            let table = Vec::from_iter((0..SUMS).map(|sum| element.encode(on_bell(bell, sum))));
            let fill = [look_up::<1>, look_up::<2>, look_up::<4>][size.ilog2() as usize];
            fill(&mut values, &table, stream);
        }
        _ => {
            for (place, index) in values.chunks_exact_mut(size).zip(0..) {
                element.write(place, spread.draw(mix(stream.wrapping_add(index))));
            }
        }
    }
    Ok(values)
}

fn look_up<const SIZE: usize>(values: &mut [u8], table: &[u32], stream: u64) {
    for (place, index) in values.as_chunks_mut::<SIZE>().0.iter_mut().zip(0..) {
        place.copy_from_slice(&table[sum(mix(stream.wrapping_add(index)))].to_le_bytes()[..SIZE]);
    }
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
    fn a_large_tensor_starts_as_a_small_one_does() {
        for element in [Element::E4M3, Element::F16, Element::F32] {
            let made =
                |bytes| values(element, bytes, Spread::Bell(Synthetic::default()), 7).unwrap();
            assert!(made(12 * SUMS).starts_with(&made(4000)));
        }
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
