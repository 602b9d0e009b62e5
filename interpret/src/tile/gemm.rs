//! The matrix product. A block of sums stays in vector registers while K ascends, so each element
//! adds its products in the order that the IR states, whatever the block's size.

use super::elementwise::round_halves;
use super::words::Words;
use multiversion::target::target_cfg_f;
use std::ops::Range;

/// The operands of a product, as row-major words.
pub struct Product<'a> {
    pub a: &'a [u32],
    pub b: &'a [u32],
    /// The columns of `a` and rows of `b`.
    pub depth: usize,
    /// The products between two roundings to f16, if there are any.
    pub step: Option<u32>,
}

/// `c += a × b`. `panel` is room to work in.
pub fn gemm(product: &Product, c: &mut [u32], panel: &mut Words) {
    let step = product.step.map_or(product.depth, |step| step as usize);
    for start in (0..product.depth).step_by(step) {
        add_products(product, start..product.depth.min(start.saturating_add(step)), c, panel);
        if product.step.is_some() {
            round_halves(c);
        }
    }
}

vectorised! {
    /// `c += a × b` of integers, wrapping.
    pub fn integer_gemm(&Product { a, b, depth, .. }: &Product, c: &mut [u32]) {
        let columns = b.len() / depth;
        for (sums, row) in c.chunks_exact_mut(columns).zip(a.chunks_exact(depth)) {
            for (&factor, line) in row.iter().zip(b.chunks_exact(columns)) {
                for (sum, &other) in sums.iter_mut().zip(line) {
                    *sum = sum.wrapping_add(factor.wrapping_mul(other));
                }
            }
        }
    }

    fn add_products(product: &Product, inner: Range<usize>, c: &mut [u32], panel: &mut Words) {
        if target_cfg_f!(target_feature = "avx512f") {
            blocked::<32>(product, inner, c, panel);
        } else {
            blocked::<16>(product, inner, c, panel);
        }
    }
}

/// Six rows of two vectors, with the operands of one step, fill AVX2's 16 registers.
#[inline(always)]
fn blocked<const COLUMNS: usize>(
    &Product { a, b, depth, .. }: &Product,
    inner: Range<usize>,
    c: &mut [u32],
    panel: &mut Words,
) {
    let (rows, columns) = (a.len() / depth, b.len() / depth);
    let panel = panel.room(inner.len() * COLUMNS).as_chunks_mut::<COLUMNS>().0;
    for left in (0..columns).step_by(COLUMNS) {
        let width = COLUMNS.min(columns - left);
        for (k, packed) in inner.clone().zip(&mut *panel) {
            *packed = padded(&b[k * columns + left..][..width]);
        }
        let mut top = 0;
        while top < rows {
            let (a, c) = (&a[top * depth + inner.start..], &mut c[top * columns + left..]);
            top += match rows - top {
                6.. => add_block::<6, COLUMNS>((a, depth), panel, (c, columns), width),
                4.. => add_block::<4, COLUMNS>((a, depth), panel, (c, columns), width),
                _ => add_block::<1, COLUMNS>((a, depth), panel, (c, columns), width),
            };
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

/// Updates the first `width` columns of `c`, and gives the number of rows that it took. `a` and `c`
/// come with the distance between their rows.
#[inline(always)]
fn add_block<const ROWS: usize, const COLUMNS: usize>(
    (a, a_stride): (&[u32], usize),
    panel: &[[u32; COLUMNS]],
    (c, c_stride): (&mut [u32], usize),
    width: usize,
) -> usize {
    let (mut lines, mut sums) = ([a; ROWS], [[0; COLUMNS]; ROWS]);
    if width == COLUMNS {
        for i in 0..ROWS {
            lines[i] = &a[i * a_stride..][..panel.len()];
            sums[i].copy_from_slice(&c[i * c_stride..][..COLUMNS]);
        }
        for (i, sums) in accumulate(lines, panel, sums).iter().enumerate() {
            c[i * c_stride..][..COLUMNS].copy_from_slice(sums);
        }
    } else {
        for i in 0..ROWS {
            lines[i] = &a[i * a_stride..][..panel.len()];
            sums[i] = padded(&c[i * c_stride..][..width]);
        }
        for (i, sums) in accumulate(lines, panel, sums).iter().enumerate() {
            c[i * c_stride..][..width].copy_from_slice(&sums[..width]);
        }
    }
    ROWS
}

#[inline(always)]
fn accumulate<const ROWS: usize, const COLUMNS: usize>(
    a: [&[u32]; ROWS],
    panel: &[[u32; COLUMNS]],
    mut sums: [[u32; COLUMNS]; ROWS],
) -> [[u32; COLUMNS]; ROWS] {
    for k in 0..panel.len() {
        for i in 0..ROWS {
            let factor = f32::from_bits(a[i][k]);
            for j in 0..COLUMNS {
                let (b, sum) = (f32::from_bits(panel[k][j]), f32::from_bits(sums[i][j]));
                sums[i][j] = factor.mul_add(b, sum).to_bits();
            }
        }
    }
    sums
}
