//! Products with weights. Where a kernel `accumulates`, it adds to what its output holds.

use std::fmt;
use tilekiln_dsl::*;

/// The candidates for a product's M, N and K.
const SHAPES: [[i32; 3]; 4] = [[64, 64, 32], [128, 128, 32], [16, 64, 128], [256, 128, 32]];

/// A block format of GGUF files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gguf {
    /// 4.5 bits for each weight.
    Q4_0,
    /// 8.5 bits for each weight.
    Q8_0,
}

impl Gguf {
    /// The bytes that hold so many weights, a multiple of 32.
    pub fn bytes(self, weights: i32) -> i32 {
        require(weights % 32 == 0, format_args!("{weights} weights are not whole blocks of 32"));
        weights / 32 * if self == Gguf::Q4_0 { 18 } else { 34 }
    }

    fn load<E: Float>(self, blocks: &Tensor<U8>, rows: Span, inner: Span) -> Tile<E> {
        match self {
            Gguf::Q4_0 => load_q4_0(blocks, rows, inner),
            Gguf::Q8_0 => load_q8_0(blocks, rows, inner),
        }
    }
}

impl fmt::Display for Gguf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Gguf::Q4_0 { "q4_0" } else { "q8_0" })
    }
}

fn put<E: Float>(out: &Tensor<E>, at: impl Indices + Copy, sum: Tile<F32>, accumulates: bool) {
    out.store(at, if accumulates { sum + out.load(at).to::<F32>() } else { sum }.to::<E>());
}

/// out = w × x, for one token
#[kernel]
#[test_case(n = 19)]
#[bench_case(n = 14336)]
pub fn gemv<E: Float, W: Float, Out: Float>(
    #[constant] k: i32,
    #[constant] accumulates: bool,
    #[shape(1, k)] x: &Tensor<E>,
    #[shape(n, k)] w: &Tensor<W>,
    #[shape(1, n)] out: &mut Tensor<Out>,
) {
    let rows = grid(tiles(n, tunable("rows", &[8, 4, 2])));
    let products = w.load((rows, ..)).to::<F32>() * x.load((0, ..)).to::<F32>();
    put(out, (0, rows.row_numbers()), products.row_sum(), accumulates);
}

/// out = w × x, for one token and weights in GGUF's blocks
#[kernel]
#[test_case(n = 19)]
#[bench_case(n = 14336)]
pub fn gemv_gguf<E: Float, Out: Float>(
    #[constant] format: Gguf,
    #[constant] k: i32,
    #[constant] accumulates: bool,
    #[shape(1, k)] x: &Tensor<E>,
    #[shape(n, format.bytes(k))]
    #[synthetic(minimum = 0, maximum = 59)]
    w: &Tensor<U8>,
    #[shape(1, n)] out: &mut Tensor<Out>,
) {
    let rows = grid(tiles(n, tunable("rows", &[8, 4, 2])));
    let products = format.load::<F32>(w, rows, span(0, k)) * x.load((0, ..)).to::<F32>();
    put(out, (0, rows.row_numbers()), products.row_sum(), accumulates);
}

/// `out = x × weightsᵀ` for this workgroup's rows and columns, which it adds to the grid.
#[piece]
fn product<E: Float, Out: Float>(
    (x, out): (&Tensor<E>, &Tensor<Out>),
    ([m, n], k): ([Tile<I32>; 2], i32),
    accumulates: bool,
    weights: impl Fn(Span, Span) -> Tile<E>,
) {
    let [height, width, depth] = SHAPES[tunable("shape", &[0, 1, 2, 3]) as usize];
    let (rows, columns) = (grid(tiles(m, height)), grid(tiles(n, width)));
    let mut sum = zeros::<F32>([height, width]);
    for inner in tiles(k, depth) {
        sum = gemm(x.load((rows, inner)), weights(columns, inner).transpose(), sum);
    }
    put(out, (rows, columns), sum, accumulates);
}

/// out = x × wᵀ. The weights are converted to the type of x
#[kernel]
#[test_case(m = 19, n = 70)]
#[bench_case(m = 2048, n = 4096)]
pub fn linear<E: Float, W: Float, Out: Float>(
    #[constant] k: i32,
    #[constant] accumulates: bool,
    #[shape(m, k)] x: &Tensor<E>,
    #[shape(n, k)] w: &Tensor<W>,
    #[shape(m, n)] out: &mut Tensor<Out>,
) {
    product((x, out), ([m, n], k), accumulates, |rows, inner| w.load((rows, inner)).to());
}

/// out = x × wᵀ, for weights in GGUF's blocks
#[kernel]
#[test_case(m = 19, n = 70)]
#[bench_case(m = 16, n = 14336)]
pub fn linear_gguf<E: Float, Out: Float>(
    #[constant] format: Gguf,
    #[constant] k: i32,
    #[constant] accumulates: bool,
    #[shape(m, k)] x: &Tensor<E>,
    #[shape(n, format.bytes(k))]
    #[synthetic(minimum = 0, maximum = 59)]
    w: &Tensor<U8>,
    #[shape(m, n)] out: &mut Tensor<Out>,
) {
    product((x, out), ([m, n], k), accumulates, |rows, inner| format.load(w, rows, inner));
}

/// out = x × w, for the tensors of a 4-bit GPTQ checkpoint
#[kernel]
#[test_case(m = 19, n = 72)]
#[bench_case(m = 16, n = 14336)]
pub fn linear_gptq(
    #[constant] k: i32,
    #[constant] group: i32,
    #[limits(0..)]
    #[multiple_of(8)]
    n: Tile<I32>,
    #[shape(m, k)] x: &Tensor<F16>,
    #[shape(k / 8, n)]
    #[synthetic(minimum = i32::MIN, maximum = i32::MAX)]
    qweight: &Tensor<I32>,
    #[shape(k / group, n / 8)]
    #[synthetic(minimum = i32::MIN, maximum = i32::MAX)]
    qzeros: &Tensor<I32>,
    #[shape(k / group, n)] scales: &Tensor<F16>,
    #[shape(m, n)] out: &mut Tensor<F16>,
) {
    require(k % group == 0 && k % 8 == 0, "the group and 8 must divide k");
    let load = |columns, inner| load_gptq(qweight, qzeros, scales, group, (inner, columns));
    product((x, out), ([m, n], k), false, |columns, inner| load(columns, inner).transpose());
}

/// out = x × wᵀ, for MXFP4 weights
#[kernel]
#[test_case(m = 19, n = 70)]
#[bench_case(m = 16, n = 14336)]
pub fn linear_mxfp4<E: Float>(
    #[constant] k: i32,
    #[shape(m, k)] x: &Tensor<E>,
    #[shape(n, (k + 1) / 2)]
    #[synthetic(minimum = 0, maximum = 255)]
    w: &Tensor<U8>,
    #[shape(n, (k + 31) / 32)]
    #[synthetic(minimum = 120, maximum = 128)]
    scales: &Tensor<U8>,
    #[shape(m, n)] out: &mut Tensor<E>,
) {
    product((x, out), ([m, n], k), false, |rows, inner| load_mxfp4(w, scales, rows, inner));
}

/// out = x × wᵀ, for MXFP8 weights
#[kernel]
#[test_case(m = 19, n = 70)]
#[bench_case(m = 16, n = 14336)]
pub fn linear_mxfp8<E: Float>(
    #[constant] k: i32,
    #[shape(m, k)] x: &Tensor<E>,
    #[shape(n, k)] w: &Tensor<E4M3>,
    #[shape(n, (k + 31) / 32)]
    #[synthetic(minimum = 120, maximum = 128)]
    scales: &Tensor<U8>,
    #[shape(m, n)] out: &mut Tensor<E>,
) {
    product((x, out), ([m, n], k), false, |rows, inner| load_mxfp8(w, scales, rows, inner));
}

/// out = x × wᵀ, where each block of rows has the weights of its own expert
#[kernel]
#[test_case(m = 70, n = 19, experts = 3)]
#[bench_case(m = 2048, n = 4096, experts = 8)]
pub fn grouped_linear<E: Float>(
    #[constant] k: i32,
    #[constant] block: i32,
    #[shape(m, k)] x: &Tensor<E>,
    #[shape(experts, n, k)] w: &Tensor<E>,
    #[shape((m + block - 1) / block)]
    #[synthetic(minimum = 0, maximum = experts - 1)]
    chosen: &Tensor<I32>,
    #[shape(m, n)] out: &mut Tensor<E>,
) {
    let (rows, columns) = (grid(tiles(m, block)), grid(tiles(n, tunable("columns", &[128, 256]))));
    let (expert, mut sum) = (chosen.load(rows.start() / block), zeros([block, columns.length()]));
    for inner in tiles(k, 32) {
        sum = gemm(x.load((rows, inner)), w.load((expert, columns, inner)).transpose(), sum);
    }
    put(out, (rows, columns), sum, false);
}

/// c = (a × bᵀ) × the scale of each row of a × that of each row of b, for FP8 or bytes
#[kernel]
#[test_case(m = 133, k = 70, n = 37)]
#[test_case(m = 5, k = 128, n = 136)]
#[bench_case(m = 2048, k = 4096, n = 4096)]
pub fn scaled_matmul<E: Element, Sum: Element, Out: Float>(
    #[shape(m, k)]
    #[synthetic(amplitude = 16.0)]
    a: &Tensor<E>,
    #[shape(n, k)]
    #[synthetic(amplitude = 16.0)]
    b: &Tensor<E>,
    #[shape(m)]
    #[synthetic(amplitude = 0.125)]
    a_scales: &Tensor<F32>,
    #[shape(n)] b_scales: &Tensor<F32>,
    #[shape(m, n)] c: &mut Tensor<Out>,
) {
    let (rows, columns) = (grid(tiles(m, tunable("rows", &[128, 256]))), grid(tiles(n, 128)));
    let mut sum = zeros::<Sum>([rows.length(), 128]);
    for inner in tiles(k, 64) {
        sum = gemm(a.load((rows, inner)), b.load((columns, inner)).transpose(), sum);
    }
    let scaled = sum.to::<F32>() * a_scales.load(rows.row_numbers()) * b_scales.load(columns);
    c.store((rows, columns), scaled.to::<Out>());
}
