//! The operations that divide each row by a sum over it. Descriptors call these same functions.
//!
//! With no stated order each works in f32, and rounds its result once. With one, it rounds at every
//! step in the tile's own type, as a port of another program's kernel needs.

use crate::context::refuse;
use crate::tile::{constant, operation};
use crate::{F16, Float, Fold, Tile, select};
use tilekiln_ir::tile::Op;

/// `x * (r * gain)`, where `r` is `1 / sqrt(sum of x * x + epsilon)` for each row.
///
/// The sum is not divided by the row's length, as that of [`rms_layer_norm`] is.
#[track_caller]
pub fn rms_norm(x: Tile<F16>, gain: Tile<F16>, epsilon: f64, order: &[Fold]) -> Tile<F16> {
    if !order.is_empty() {
        let (epsilon, order) = (constant(Some(tilekiln_ir::Element::F16), epsilon), x.order(order));
        return operation!(Op::RmsNorm {
            x: x.value?,
            gain: gain.value?,
            epsilon: epsilon.value?,
            order
        });
    } else if let (Some(x), Some(gain)) = (x.ty(), gain.ty())
        && gain.shape != [1, x.shape[1]]
    {
        let allowed = format!("it must be f16[1x{}]", x.shape[1]);
        return Tile::new(refuse(format!("the gain of `rms_norm` is {gain}"), allowed));
    }
    let wide = x.widened();
    (wide * ((wide * wide).row_sum() + epsilon).rsqrt() * gain.widened()).to()
}

/// The usual RMSNorm, `x / sqrt(mean of x * x + epsilon) * gain` for each row, computed in f32.
#[track_caller]
pub fn rms_layer_norm<E: Float>(x: Tile<E>, gain: Tile<E>, epsilon: f64) -> Tile<E> {
    (normalised(x.widened(), epsilon) * gain.widened()).convert(x.element())
}

/// `(x - mean) / sqrt(variance + epsilon) * gain + bias` for each row, computed in f32.
#[track_caller]
pub fn layer_norm<E: Float>(x: Tile<E>, gain: Tile<E>, bias: Tile<E>, epsilon: f64) -> Tile<E> {
    let centred = x.widened() - x.wide_row_mean();
    (normalised(centred, epsilon) * gain.widened() + bias.widened()).convert(x.element())
}

#[track_caller]
fn normalised<E: Float>(wide: Tile<E>, epsilon: f64) -> Tile<E> {
    wide * ((wide * wide).row_sum() * (1.0 / f64::from(wide.shape()[1])) + epsilon).rsqrt()
}

/// The softmax of each row. The exponentials (by `exp2`) and their sum are always f32. A row that
/// is all -∞, as one with every key masked, gives zeros.
#[track_caller]
pub fn softmax<E: Float>(x: Tile<E>, order: &[Fold]) -> Tile<E> {
    let scores = if order.is_empty() { x.widened() } else { x };
    let peak = scores.row_max();
    let is_masked = peak.eq(f64::NEG_INFINITY);
    let powers = (scores - select(is_masked, 0.0, peak)).widened().exp();
    let total = select(is_masked, 1.0, powers.row_sum_in(order));
    let element = scores.element();
    (powers.convert::<E>(element) * (1.0 / total).convert::<E>(element)).convert(x.element())
}

/// A cheap stand-in for the softmax of each row, which subtracts no maximum.
///
/// With `m = min(max(x * scale, -limit), limit)` and `u = fma(m, fma(m, -m, c1), c0)`, the
/// exponential has the bits `(bits of u << 5) & 0x7fe0`. All but a sum with no stated order is f16.
#[track_caller]
pub fn softmax_cubic(x: Tile<F16>, [scale, limit, c1, c0]: [f64; 4], order: &[Fold]) -> Tile<F16> {
    let (scale, limit) = (
        constant(Some(tilekiln_ir::Element::F16), scale).value,
        constant(Some(tilekiln_ir::Element::F16), limit).value,
    );
    let (c1, c0) = (
        constant(Some(tilekiln_ir::Element::F16), c1).value,
        constant(Some(tilekiln_ir::Element::F16), c0).value,
    );
    let order = if order.is_empty() { vec![] } else { x.order(order) };
    operation!(Op::SoftmaxCubic(x.value?, [scale?, limit?, c1?, c0?], order))
}
