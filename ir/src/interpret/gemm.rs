//! The matrix product. A block of sums stays in vector registers while K ascends, so each element
//! adds its products in the order that the IR states, whatever the block's size.

use super::number::round_half;
use multiversion::target::target_cfg_f;

/// The operands of a product, as row-major words.
pub struct Product<'a> {
    pub a: &'a [u32],
    pub b: &'a [u32],
    /// The columns of `a` and rows of `b`.
    pub depth: usize,
    /// The products between two roundings to f16, if there are any.
    pub step: Option<u32>,
}

vectorised! {
    /// `c += a × b`. `panel` is room to work in.
    pub fn gemm(product: &Product, c: &mut [u32], panel: &mut Vec<u32>) {
        if target_cfg_f!(target_feature = "avx512f") {
            blocked::<4, 32>(product, c, panel);
        } else {
            blocked::<4, 16>(product, c, panel);
        }
    }
}

#[inline(always)]
fn blocked<const ROWS: usize, const COLUMNS: usize>(
    product: &Product,
    c: &mut [u32],
    panel: &mut Vec<u32>,
) {
    let depth = product.depth;
    let (rows, columns) = (product.a.len() / depth, product.b.len() / depth);
    let panel = super::room(panel, depth * COLUMNS).as_chunks_mut::<COLUMNS>().0;
    for left in (0..columns).step_by(COLUMNS) {
        let width = COLUMNS.min(columns - left);
        for (k, packed) in panel.iter_mut().enumerate() {
            *packed = padded(&product.b[k * columns + left..][..width]);
        }
        for top in (0..rows).step_by(ROWS) {
            // A block that passes the last row repeats it, and its extra sums are dropped.
            let (mut a, mut sums) = ([product.a; ROWS], [[0; COLUMNS]; ROWS]);
            for i in 0..ROWS {
                let row = (top + i).min(rows - 1);
                a[i] = &product.a[row * depth..][..depth];
                sums[i] = padded(&c[row * columns + left..][..width]);
            }
            let sums = accumulate(a, panel, sums, product.step);
            for (row, sums) in (top..rows).zip(&sums) {
                match &mut c[row * columns + left..][..width] {
                    whole if width == COLUMNS => whole.copy_from_slice(sums),
                    part => part.copy_from_slice(&sums[..width]),
                }
            }
        }
    }
}

#[inline(always)]
fn padded<const COLUMNS: usize>(words: &[u32]) -> [u32; COLUMNS] {
    words.try_into().unwrap_or_else(|_| {
        let mut padded = [0; COLUMNS];
        padded[..words.len()].copy_from_slice(words);
        padded
    })
}

#[inline(always)]
fn accumulate<const ROWS: usize, const COLUMNS: usize>(
    a: [&[u32]; ROWS],
    panel: &[[u32; COLUMNS]],
    mut sums: [[u32; COLUMNS]; ROWS],
    step: Option<u32>,
) -> [[u32; COLUMNS]; ROWS] {
    let (mut start, depth) = (0, panel.len());
    while start < depth {
        let end = step.map_or(depth, |step| depth.min(start.saturating_add(step as usize)));
        for k in start..end {
            for i in 0..ROWS {
                let factor = f32::from_bits(a[i][k]);
                for j in 0..COLUMNS {
                    let (b, sum) = (f32::from_bits(panel[k][j]), f32::from_bits(sums[i][j]));
                    sums[i][j] = factor.mul_add(b, sum).to_bits();
                }
            }
        }
        if step.is_some() {
            for sum in sums.as_flattened_mut() {
                *sum = round_half(f32::from_bits(*sum)).to_bits();
            }
        }
        start = end;
    }
    sums
}
