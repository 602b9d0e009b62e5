//! tilekiln's built-in kernels.

mod attention;
mod matmul;
mod mlp;

use tilekiln_dsl::{E4M3, F16, Kernel};

/// Every built-in kernel.
pub fn all() -> Vec<Kernel> {
    vec![
        matmul::matmul::<F16>(),
        matmul::matmul::<E4M3>(),
        mlp::mlp(64),
        mlp::mlp(256),
        attention::attention(),
    ]
}
