//! The plain matrix product.

use tilekiln_dsl::*;

/// c = a × b for row-major matrices of any size, summed in f32
#[kernel]
#[test_case(m = 133, k = 70, n = 37)]
#[test_case(m = 5, k = 64, n = 136)]
#[test_case(m = 3, k = 0, n = 2)]
#[bench_case(m = 2048, k = 2048, n = 2048)]
pub fn matmul<E: Float>(
    #[shape(m, k)] a: &Tensor<E>,
    #[shape(k, n)] b: &Tensor<E>,
    #[shape(m, n)]
    #[tolerance(rms = 0.002, max = 0.02)]
    c: &mut Tensor<F16>,
) {
    let heights: &[i32] = if E::BYTES == 1 { &[128, 64, 256] } else { &[128, 64] };
    let rows = grid(tiles(m, tunable("rows", heights)));
    let columns = grid(tiles(n, 128));
    let mut sum = zeros::<F32>([rows.length(), 128]);
    // Each step reads 64 bytes from a row of `a`.
    for inner in tiles(k, 64 / E::BYTES) {
        sum = gemm(a.load((rows, inner)), b.load((inner, columns)), sum);
    }
    c.store((rows, columns), sum.to::<F16>());
}
