//! The kernels of the Neural Rendering network. `docs/nr-kernels.md` describes them.
//!
//! A token is a row of a tile and a channel is a column. Activations between kernels are row-major
//! E4M3. Every rounding is the one that `tests/oracle/nr_oracle.py` makes, and weights have that
//! program's names.

mod block;
mod bottleneck;
mod cases;
mod ends;
mod formulas;
mod levels;
mod linear;
mod probes;
mod swin;
mod wide;
mod window;

pub use cases::all;
