//! The kernel. It takes candle's views as they are, so nothing is made contiguous first.

use tilekiln_dsl::*;

/// out = silu(gate) × up
#[kernel]
fn swiglu(
    #[shape(rows, columns)]
    #[strides(gate_down, gate_across)]
    #[offset(gate_start)]
    gate: &Tensor<F32>,
    #[shape(rows, columns)]
    #[strides(up_down, up_across)]
    #[offset(up_start)]
    up: &Tensor<F32>,
    #[shape(rows, columns)] out: &mut Tensor<F32>,
) {
    let at = (grid(tiles(rows, 8)), grid(tiles(columns, 128)));
    out.store(at, silu(gate.load(at)) * up.load(at));
}

fn main() {
    tilekiln_driver::build_script([swiglu()]);
}
