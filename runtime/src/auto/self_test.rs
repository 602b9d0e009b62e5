//! One small product whose answer is known, which shows a driver that computes something else.
//!
//! The operands are scattered whole numbers, so a transposed, repeated or misplaced fragment
//! changes results by whole numbers. Every partial sum is a whole number below 2,048, which even an
//! f16 accumulator holds, so no order of additions loses anything. Real matrix units are still a few
//! units in the last place off: RDNA3's are wherever signs differ.

use super::decision::has_fp8;
use crate::{Arguments, Device, Element, Error, LoadOptions, Program, Result};
use tilekiln_ir::Target;

// More than a 128 × 128 tile each way and several steps of K, so that inner tiles, ragged ones and
// every offset in shared memory are used.
const M: usize = 133;
const K: usize = 160;
const N: usize = 144;
const LARGEST: i32 = 3;
/// Far above a matrix unit's error, and far below that of one misplaced operand.
const TOLERANCE: f64 = 0.25;
const _: () = assert!(K as i32 * LARGEST * LARGEST < 2048);

/// A mistake in the caller's program must not be taken for a fault of every GPU.
pub(super) fn check_signature(product: &Program) -> Result<()> {
    let signature = product.signature();
    let tensors = signature.tensors.iter().filter(|tensor| tensor.element.is_float());
    let mut scalars: Vec<_> = signature.scalars.iter().map(|scalar| &scalar.name).collect();
    scalars.sort();
    if tensors.map(|tensor| &tensor.name).eq(["a", "b", "c"])
        && scalars == ["k", "m", "n"]
        && signature.tensors.len() == 3
        && signature.tensors[2].element != Element::E4M3
        && signature.weights.is_empty()
    {
        return Ok(());
    }
    Err(Error::invalid(format_args!(
        "{} cannot be a self-test: it needs just the scalars m, k and n, and the floating-point \
         tensors a, b and c, where c is f16 or f32",
        product.name()
    )))
}

pub(super) fn bears_on(product: &Program, target: &Target) -> bool {
    product.signature().tensors[0].element != Element::E4M3 || has_fp8(target)
}

pub(super) fn run(product: &Program, device: &Device, target: &Target) -> Result<()> {
    let kernel = device.load(product, &LoadOptions::new().target(target.name))?;
    let element = |tensor: usize| product.signature().tensors[tensor].element;
    let (a, b) = operands();
    let c = device.upload(&encode(element(2), vec![f64::NAN; M * N]))?;
    let arguments = Arguments::new()
        .scalar("m", M as u32)
        .scalar("k", K as u32)
        .scalar("n", N as u32)
        .tensor("a", &device.upload(&encode(element(0), a.iter().copied()))?)
        .tensor("b", &device.upload(&encode(element(1), b.iter().copied()))?)
        .tensor("c", &c);
    kernel.bind(&arguments)?.run()?;
    compare(&decode(element(2), &c.download()?), &multiply(&a, &b))
        .map_err(|error| error.about(product.name()))
}

fn operands() -> (Vec<i32>, Vec<i32>) {
    // Knuth's MMIX generator. Its high bits have no short period.
    let mut state = 1u64;
    let mut values = std::iter::repeat_with(|| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as i32 % (2 * LARGEST + 1) - LARGEST
    });
    (values.by_ref().take(M * K).collect(), values.take(K * N).collect())
}

fn multiply(a: &[i32], b: &[i32]) -> Vec<i32> {
    let mut c = vec![0; M * N];
    for (sums, factors) in c.chunks_mut(N).zip(a.chunks(K)) {
        for (factor, row) in factors.iter().zip(b.chunks(N)) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value);
        }
    }
    c
}

fn compare(found: &[f64], right: &[i32]) -> Result<()> {
    let is_close = |i: usize| (found[i] - f64::from(right[i])).abs() <= TOLERANCE;
    let mut wrong = (0..right.len()).filter(|&i| !is_close(i));
    let Some(first) = wrong.next() else { return Ok(()) };
    Err(Error::failed(format_args!(
        "{} of {} results are wrong: c[{}][{}] is {}, not {}",
        1 + wrong.count(),
        right.len(),
        first / N,
        first % N,
        found[first],
        right[first]
    )))
}

fn encode(element: Element, values: impl IntoIterator<Item: Into<f64>>) -> Vec<u8> {
    let bytes = |bits: u32| bits.to_le_bytes().into_iter().take(element.bytes() as usize);
    values.into_iter().flat_map(|value| bytes(element.encode(value.into()))).collect()
}

fn decode(element: Element, bytes: &[u8]) -> Vec<f64> {
    let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte));
    bytes.chunks(element.bytes() as usize).map(|bytes| element.decode(bits(bytes))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the check notices a device that reads an operand, or writes the result, at `place`.
    fn noticed(tensor: usize, place: impl Fn(usize, usize) -> (usize, usize)) -> bool {
        let moved = |values: &[i32], which: usize, columns: usize| -> Vec<i32> {
            let at = |i: usize| {
                let (row, column) = place(i / columns, i % columns);
                let inside = which == tensor && column < columns && row < values.len() / columns;
                if inside { row * columns + column } else { i }
            };
            (0..values.len()).map(|i| values[at(i)]).collect()
        };
        let (a, b) = operands();
        let c = moved(&multiply(&moved(&a, 0, K), &moved(&b, 1, N)), 2, N);
        compare(&c.into_iter().map(f64::from).collect::<Vec<_>>(), &multiply(&a, &b)).is_err()
    }

    #[test]
    fn the_inputs_show_misplaced_elements_in_each_tensor() {
        for tensor in 0..3 {
            assert!(!noticed(tensor, |r, c| (r, c)));
            assert!(noticed(tensor, |r, c| (r & !15 | c & 15, c & !15 | r & 15)), "transposed");
            for bit in (0..8).map(|i| 1 << i) {
                assert!(noticed(tensor, |r, c| (r & !bit, c)), "row offset {bit} dropped");
                assert!(noticed(tensor, |r, c| (r, c ^ bit)), "columns {bit} apart swapped");
            }
        }
    }

    #[test]
    fn a_rounding_error_passes_and_one_unwritten_result_is_wrong() {
        let (a, b) = operands();
        let right = multiply(&a, &b);
        let mut found = decode(Element::F16, &encode(Element::F16, right.iter().copied()));
        assert_eq!(compare(&found, &right), Ok(()));
        found[0] += 1e-3;
        assert_eq!(compare(&found, &right), Ok(()));
        assert!(compare(&[right[0] as f64 + 1.0], &right[..1]).is_err());
        found[N + 2] = f64::NAN;
        let error = compare(&found, &right).unwrap_err().to_string();
        assert!(error.starts_with("1 of 19152 results are wrong: c[1][2] is NaN"), "{error}");
    }
}
