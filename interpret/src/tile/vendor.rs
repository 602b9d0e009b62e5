//! The matrix product as the tensor cores of NVIDIA's Ada add it, for `vendor` numerics.
//!
//! K is taken in groups. The accumulator and a group's products are aligned to the largest exponent
//! among them, cut toward zero, added exactly, and rounded to f16. The figures are those of
//! OpenDLSS-NR's `ports/cuda-compat/docs/arithmetic.md`.

use super::gemm::Product;
use super::number::round_half;
use tilekiln_ir::Element;

const COLUMNS: usize = 16;
const LEAST_NORMAL_HALF: f32 = 1.0 / 16384.0;

/// How products of one operand type are added.
#[derive(Clone, Copy)]
pub struct Adder {
    /// The products in a group.
    group: usize,
    /// The operand type's least normal number. A subnormal counts as having its exponent.
    least_normal: f32,
    /// Two to the power of the bits that are kept below the largest exponent.
    kept: f32,
}

impl Adder {
    /// `None` for operands that tensor cores do not take.
    pub fn of(operands: Element) -> Option<Adder> {
        match operands {
            Element::E4M3 => Some(Adder { group: 16, least_normal: 1.0 / 64.0, kept: 8192.0 }),
            Element::F16 => {
                Some(Adder { group: 8, least_normal: LEAST_NORMAL_HALF, kept: 16_777_216.0 })
            }
            _ => None,
        }
    }
}

vectorised! {
    /// `c += a × b`, with `c` rounded to f16 first and after every group.
    pub fn gemm(product: &Product, adder: Adder, c: &mut [u32]) {
        let (depth, columns) = (product.depth, product.b.len() / product.depth);
        for left in (0..columns).step_by(COLUMNS) {
            let width = COLUMNS.min(columns - left);
            for start in (0..depth).step_by(adder.group) {
                let count = adder.group.min(depth - start);
                let mut b = [Row::default(); 16];
                for (k, row) in b[..count].iter_mut().enumerate() {
                    let words = &product.b[(start + k) * columns + left..][..width];
                    *row = Row::new(words, adder.least_normal);
                }
                for (a, c) in product.a.chunks(depth).zip(c.chunks_mut(columns)) {
                    add_group(adder, &a[start..][..count], &b, &mut c[left..][..width]);
                }
            }
        }
    }
}

/// Part of a row of `b`, padded with zeros.
#[derive(Clone, Copy, Default)]
struct Row {
    values: [f32; COLUMNS],
    binades: [f32; COLUMNS],
}

impl Row {
    #[inline(always)]
    fn new(words: &[u32], least_normal: f32) -> Row {
        let value = |j: usize| words.get(j).map_or(0.0, |&word| f32::from_bits(word));
        let values = std::array::from_fn(value);
        Row { values, binades: values.map(|value| binade(value, least_normal)) }
    }
}

/// Two to the power of the exponent, or zero for zero. It is finite, so infinities stay in a sum.
#[inline(always)]
fn binade(value: f32, least_normal: f32) -> f32 {
    let power = f32::from_bits(value.to_bits() & 0xff << 23).clamp(least_normal, 65536.0);
    if value == 0.0 { 0.0 } else { power }
}

#[inline(always)]
fn add_group(adder: Adder, a: &[u32], b: &[Row], c: &mut [u32]) {
    let mut seeds = [0.0; COLUMNS];
    seeds.iter_mut().zip(&*c).for_each(|(seed, &word)| *seed = round_half(f32::from_bits(word)));
    // The floor is below every product's exponent, and keeps a group of zeros from dividing by 0.
    let floor = adder.least_normal * adder.least_normal;
    let mut tops = seeds.map(|seed| binade(seed, LEAST_NORMAL_HALF).max(floor));
    for (&a, b) in a.iter().zip(b) {
        let a = binade(f32::from_bits(a), adder.least_normal);
        for (top, b) in tops.iter_mut().zip(b.binades) {
            *top = if a * b > *top { a * b } else { *top };
        }
    }
    // Products and scales are exact in f32. Sums of halves need 30 bits.
    let scales = tops.map(|top| adder.kept / top);
    let mut sums: [f64; COLUMNS] = std::array::from_fn(|j| (seeds[j] * scales[j]).trunc().into());
    for (&a, b) in a.iter().zip(b) {
        for j in 0..COLUMNS {
            sums[j] += f64::from((f32::from_bits(a) * b.values[j] * scales[j]).trunc());
        }
    }
    for ((word, sum), scale) in c.iter_mut().zip(sums).zip(scales) {
        let rounded = if f64::from(sum as f32) == sum {
            round_half(sum as f32 / scale)
        } else {
            Element::F16.decode(Element::F16.encode(sum / f64::from(scale))) as f32
        };
        *word = (rounded + 0.0).to_bits();
    }
}
