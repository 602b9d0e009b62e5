//! Runs a kernel in the tile interpreter, on numbers.

use std::collections::BTreeMap;
use tilekiln_dsl::Kernel;
use tilekiln_interpret::Interpreter;
use tilekiln_ir::{Element, tile};

pub fn built(kernel: &Kernel) -> tile::Kernel {
    let lines = |errors: Vec<_>| errors.iter().map(|e| format!("{e}\n")).collect::<String>();
    let built = kernel.build().unwrap_or_else(|errors| panic!("{}", lines(errors)));
    tile::verify(&built).unwrap();
    built
}

fn encoded(element: Element, values: impl Iterator<Item = f64>) -> Vec<u8> {
    let width = element.bytes() as usize;
    values.flat_map(|value| element.encode(value).to_le_bytes().into_iter().take(width)).collect()
}

fn decoded(element: Element, bytes: &[u8]) -> Vec<f64> {
    let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte));
    bytes.chunks(element.bytes() as usize).map(|bytes| element.decode(bits(bytes))).collect()
}

/// Fills each buffer with `fill(name, position)`, and gives what all hold after the run.
pub fn run(
    kernel: &Kernel,
    scalars: &[f64],
    fill: impl Fn(&str, usize) -> f64,
) -> BTreeMap<String, Vec<f64>> {
    let kernel = built(kernel);
    let signature = &kernel.signature;
    assert_eq!(scalars.len(), signature.scalars.len());
    let bits: Vec<_> =
        signature.scalars.iter().zip(scalars).map(|(s, &v)| s.element.encode(v)).collect();
    let tensors = signature.tensors.iter();
    let tensors = tensors.map(|t| (&t.name, t.element, signature.tensor_bytes(t, &bits).unwrap()));
    let weights = signature.weights.iter().map(|w| (&w.name, w.element, w.bytes()));
    let buffers: Vec<_> = tensors.chain(weights).collect();
    let filled = buffers.iter().map(|&(name, element, bytes)| {
        encoded(element, (0..(bytes / u64::from(element.bytes())) as usize).map(|i| fill(name, i)))
    });
    let mut data: Vec<_> = filled.collect();
    let (tensors, weights) = data.split_at_mut(signature.tensors.len());
    let mut tensors: Vec<_> = tensors.iter_mut().map(Vec::as_mut_slice).collect();
    let weights: Vec<_> = weights.iter().map(Vec::as_slice).collect();
    Interpreter::new(&kernel).unwrap().run(&bits, &mut tensors, &weights).unwrap();
    let results = buffers.iter().zip(&data);
    results.map(|(buffer, bytes)| (buffer.0.clone(), decoded(buffer.1, bytes))).collect()
}

/// Multiples of 1/8 from -1 to 1, which every float type holds, and NaN in outputs.
pub fn eighths(name: &str, position: usize) -> f64 {
    let seed = name.bytes().fold(position as u64, |seed, byte| seed * 31 + u64::from(byte));
    let mixed = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32;
    if ["c", "out"].contains(&name) { f64::NAN } else { (hash % 17) as f64 / 8.0 - 1.0 }
}

/// The product of row-major matrices.
pub fn product(a: &[f64], b: &[f64], [m, k, n]: [usize; 3]) -> Vec<f64> {
    let element = |at: usize| (0..k).map(|i| a[at / n * k + i] * b[i * n + at % n]).sum();
    (0..m * n).map(element).collect()
}

#[track_caller]
pub fn assert_close(found: &[f64], wanted: &[f64], limit: f64) {
    assert_eq!(found.len(), wanted.len());
    for (at, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        assert!((found - wanted).abs() <= limit, "element {at} is {found}, and not {wanted}");
    }
}
