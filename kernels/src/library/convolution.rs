//! Convolution as an implicit matrix product.

use tilekiln_dsl::*;

/// A square filter over images with their channels last, padded with half its side of zeros
#[kernel]
#[test_case(images = 2, height = 5, width = 7)]
#[bench_case(images = 8, height = 64, width = 64)]
pub fn convolution<E: Float>(
    #[constant] side: i32,
    #[constant] stride: i32,
    #[constant] inputs: i32,
    #[constant] outputs: i32,
    #[shape(images, height, width, inputs)] x: &Tensor<E>,
    #[shape(outputs, side, side, inputs)] w: &Tensor<E>,
    #[shape(images, (height + stride - 1) / stride, (width + stride - 1) / stride, outputs)]
    out: &mut Tensor<E>,
) {
    let [down, across] = [height, width].map(|extent| (extent + stride - 1) / stride);
    let pixel = grid(tiles(down * across, tunable("pixels", &[128, 64, 256]))).row_numbers();
    let (columns, image) = (grid(tiles(outputs, outputs.min(128))), grid(range(images)));
    let (y, x0, parts) = (pixel / across, pixel % across, (inputs + 31) / 32);
    let mut sum = zeros::<F32>([pixel.shape()[0], columns.length()]);
    for step in range(side * side * parts) {
        let (dy, dx, inner) =
            (step / parts / side, step / parts % side, span(step % parts * 32, 32));
        let patch = x.load((image, y * stride + dy - side / 2, x0 * stride + dx - side / 2, inner));
        sum = gemm(patch, w.load((columns, dy, dx, inner)).transpose(), sum);
    }
    out.store((image, y, x0, columns), sum.to::<E>());
}
