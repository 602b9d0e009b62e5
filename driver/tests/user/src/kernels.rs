use tilekiln_dsl::*;

/// c = a × b
#[kernel]
pub fn product(
    #[shape(m, 32)] a: &Tensor<F16>,
    #[shape(32, 16)] b: &Tensor<F16>,
    #[shape(m, 16)] c: &mut Tensor<F32>,
) {
    let rows = grid(tiles(m, 16));
    let (left, right) = (a.load((rows, span(0, 32))), b.load((span(0, 32), span(0, 16))));
    c.store((rows, span(0, 16)), gemm(left, right, zeros::<F32>([16, 16])));
}
