//! Write tilekiln kernels as Rust functions or TOML descriptors.
//!
//! A kernel is the program of one workgroup, on whole tiles. The compiler chooses lanes, layouts,
//! shared memory and barriers. `docs/dsl.md` and `docs/descriptors.md` are the references.
//!
//! ```
//! use tilekiln_dsl::*;
//!
//! /// c = a × b
//! #[kernel]
//! fn product(
//!     #[shape(m, k)] a: &Tensor<F16>,
//!     #[shape(k, n)] b: &Tensor<F16>,
//!     #[shape(m, n)] c: &mut Tensor<F32>,
//! ) {
//!     let (rows, columns) = (grid(tiles(m, 64)), grid(tiles(n, 64)));
//!     let mut sum = zeros::<F32>([64, 64]);
//!     for inner in tiles(k, 32) {
//!         sum = gemm(a.load((rows, inner)), b.load((inner, columns)), sum);
//!     }
//!     c.store((rows, columns), sum);
//! }
//!
//! assert_eq!(product().name(), "product");
//! ```

mod access;
mod atomics;
mod context;
mod control;
mod declare;
mod descriptor;
mod element;
mod fast_math;
mod kernel;
mod maths;
mod memory;
mod norms;
mod operators;
mod phase;
mod quantised;
mod random;
mod reductions;
mod scans;
mod shelf;
mod sorting;
mod special;
mod suggest;
mod test_data;
mod tile;
mod tuning;
mod vocabulary;

pub use access::{Edge, Index, Indices, Span, span};
pub use atomics::MemoryOrder;
pub use context::require;
pub use control::exits::{break_if, forever, repeat_while};
pub use control::{Carry, Counter, Range, branch, grid, range, repeat, tiles, when};
pub use descriptor::Operation;
pub use descriptor::plan::Plan;
pub use element::{
    Any, BF16, Bool, E4M3, E5M2, Element, F16, F32, Float, I8, I32, I64, Signed, U8, U16, U32,
    Unsigned,
};
pub use fast_math::{
    allow_approximate_division, allow_dropped_roundings, allow_half_sums, allow_ignoring_nan,
    allow_saturation, fast_math_scope,
};
pub use kernel::Kernel;
pub use maths::{fma, gemm, gemm_in_steps, select};
pub use memory::{Source, Tensor, Weights};
pub use norms::{layer_norm, rms_layer_norm, rms_norm, softmax, softmax_cubic};
pub use operators::Operand;
pub use phase::trace;
pub use quantised::*;
pub use random::{philox, random_uniform};
pub use reductions::Fold;
pub use scans::{column_reduce, column_scan, row_reduce, row_scan};
pub use tile::{
    Tile, column_numbers, concat_columns, concat_rows, full, row_numbers, scalar, zeros,
};
pub use tilekiln_dsl_macros::{kernel, piece};
pub use tilekiln_ir::{Diagnostic, Location};
pub use tuning::tunable;
pub use vocabulary::*;

/// What the macros' output and the `tilekiln` program call. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::control::frozen::*;
    pub use crate::control::rewritten::*;
    pub use crate::declare::{Declaration, bench_case, formula, test_case};
    pub use crate::descriptor::plan::Built;
    pub use crate::kernel::{element_name, rust_kernel};
    pub use crate::phase::{Phase, Round};
    pub use crate::shelf::{Shelf, specialisation};
    pub use crate::suggest::{choices, look_alike};
}
