//! How a kernel asks `fast` for looser arithmetic. `docs/numerics.md` has the whole contract.
//!
//! Each call holds for the whole of the innermost [`fast_math_scope`], or else for the whole kernel,
//! wherever in it the call stands. `exact` ignores them all.

use crate::context::{peek, update};
use crate::{Float, Tile};
use tilekiln_ir::tile::FastMath;

fn allow(flag: FastMath) {
    update(|context| context.asked |= flag);
}

/// Lets `fast` divide by multiplying with the hardware's reciprocal, and take the hardware's square
/// root. A result may be a few units off in its last place, and a divisor above 2^126 gives zero.
pub fn allow_approximate_division() {
    allow(FastMath::APPROXIMATE_DIVISION);
}

/// Lets `fast` leave out roundings to f16, those of conversions too. Readers of one value may then
/// see different ones, `fma` may round its product, and a zero may lose its sign.
pub fn allow_dropped_roundings() {
    allow(FastMath::DROPPED_ROUNDINGS);
}

/// Lets `fast` keep the sums of products in f16, even those written as f32, and narrow them toward
/// zero. Each matrix step may then round, and a sum above 65,504 may overflow.
pub fn allow_half_sums() {
    allow(FastMath::HALF_SUMS);
}

/// Lets `fast` give a limit where `clamp` or `relu` is given a NaN, which saves a comparison.
pub fn allow_ignoring_nan() {
    allow(FastMath::IGNORING_NAN);
}

/// Lets `fast` give ±65,504 for an f16 result that overflows, and NaN where an infinity is
/// requantised. If all of a kernel's f16 arithmetic allows it, RDNA4 saturates E4M3 for free.
pub fn allow_saturation() {
    allow(FastMath::SATURATION);
}

/// Runs `body`, and confines to it what [`allow_half_sums`] and its like allow there.
///
/// ```
/// # use tilekiln_dsl::*;
/// fn rough_ratio(a: Tile<F32>, b: Tile<F32>) -> Tile<F32> {
///     fast_math_scope(|| {
///         allow_approximate_division();
///         a / b
///     })
/// }
/// ```
pub fn fast_math_scope<T>(body: impl FnOnce() -> T) -> T {
    let outer = peek(|context| Some((context.builder.mark(), std::mem::take(&mut context.asked))));
    let result = body();
    if let Some((mark, outer)) = outer {
        update(|context| {
            let asked = std::mem::replace(&mut context.asked, outer);
            context.builder.allow_since(mark, asked);
        });
    }
    result
}

/// Runs `body` with exactly these flags, as a descriptor's phase does.
pub(crate) fn with_flags<T>(flags: FastMath, body: impl FnOnce() -> T) -> T {
    let outer = peek(|context| Some(std::mem::replace(&mut context.builder.allowed, flags)));
    let result = body();
    update(|context| context.builder.allowed = outer.unwrap_or_default());
    result
}

/// `1 / x` inside a transcendental function, which `fast` takes from the hardware like the rest.
#[track_caller]
pub(crate) fn hardware_reciprocal<E: Float>(x: Tile<E>) -> Tile<E> {
    let (mark, reciprocal) = (peek(|context| Some(context.builder.mark())), 1.0 / x);
    peek(|context| mark.map(|at| context.builder.allow_since(at, FastMath::APPROXIMATE_DIVISION)));
    reciprocal
}
