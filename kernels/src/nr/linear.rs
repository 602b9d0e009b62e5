//! Matrix products, and the declarations of their weights.
//!
//! A sum stays in f32 until its last product, and then rounds to a half once. A residual is the
//! value that the sum starts from. Most kernels let `fast` keep it in halves, as the original does.

use tilekiln_dsl::*;

/// Values of K in one step of a product whose A comes from memory: a cache line of each row.
pub const STEP: i32 = 128;
/// And in one step of a slice of it.
const SLICE_STEP: i32 = 64;

/// An E4M3 matrix, or a stack of them. A synthetic one scales a vector's length by about `gain`.
#[track_caller]
pub fn matrix(name: &str, shape: &[i32], gain: f64) -> Weights<E4M3> {
    let reach = 2.0 * gain * (3.0 / f64::from(shape[shape.len() - 2])).sqrt();
    Weights::declare(name, shape, -reach..=reach)
}

/// A factor for each channel of a residual.
#[track_caller]
pub fn gains(name: &str, channels: i32) -> Weights<F16> {
    Weights::declare(name, &[channels], 0.5..=1.0)
}

/// `a × b` as halves.
#[track_caller]
pub fn dot<E: Float>(a: Tile<E>, b: Tile<E>) -> Tile<F16> {
    gemm(a, b, zeros::<F16>([1, 1]))
}

/// `seed + a × b[.., columns]` as halves, where `a` loads spans of its `depth` channels.
#[piece]
pub fn long_dot(
    a: impl Fn(Span) -> Tile<E4M3>,
    depth: impl Operand<I32>,
    b: &Weights<E4M3>,
    columns: Span,
    seed: Tile<F16>,
) -> Tile<F16> {
    let mut sum = seed.to::<F32>();
    for inner in tiles(depth, STEP) {
        sum = gemm(a(inner), b.load((inner, columns)), sum);
    }
    sum.to()
}

/// As [`long_dot`], but K is cut into `slices`, whose sums are added as halves. One slice is the
/// plain product. More serve `vendor` numerics, since NVIDIA's kernels split four products so.
#[piece]
pub fn sliced_dot(
    a: impl Fn(Span) -> Tile<E4M3>,
    [depth, slices]: [Tile<I32>; 2],
    b: &Weights<E4M3>,
    columns: Span,
    seed: Tile<F16>,
) -> Tile<F16> {
    let in_slices = || add_slices(&a, [depth, slices], b, columns, seed);
    branch(slices.eq(1), || long_dot(&a, depth, b, columns, seed), in_slices)
}

#[piece]
fn add_slices(
    a: impl Fn(Span) -> Tile<E4M3>,
    [depth, slices]: [Tile<I32>; 2],
    b: &Weights<E4M3>,
    columns: Span,
    seed: Tile<F16>,
) -> Tile<F16> {
    let steps = depth / SLICE_STEP / slices;
    // No step is further, but the compiler cannot tell, and would test every load.
    let last = depth / SLICE_STEP - 1;
    let mut total = seed;
    for slice in range(slices) {
        let is_first = slice.eq(0);
        let mut sum = select(is_first, total, 0.0).to::<F32>();
        for step in range(steps) {
            let inner = span((slice * steps + step).min(last).max(0) * SLICE_STEP, SLICE_STEP);
            sum = gemm(a(inner), b.load((inner, columns)), sum);
        }
        total = select(is_first, 0.0, total) + sum.to::<F16>();
    }
    total
}
