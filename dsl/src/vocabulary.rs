//! The named operations of fused layers. Descriptors call these same functions.
//!
//! A token is a row of a tile, and a channel is a column. Planes and images are `[y, x, channel]`.

use crate::context::refuse;
use crate::fast_math::hardware_reciprocal;
use crate::memory::describe;
use crate::special::scaled_tail;
use crate::tile::operation;
use crate::{E4M3, Edge, Element, Float, I32, Operand, Tensor, Tile};
use crate::{column_numbers, select, span};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};
use tilekiln_ir::tile::{Binary, Nan, Op, Source};

/// Rounds f16 or f32 to the nearest E4M3 value, ties to even. It saturates at ±448 and keeps NaN.
#[track_caller]
pub fn e4m3_requantise<E: Float>(x: Tile<E>) -> Tile<E4M3> {
    operation!(Op::Requantise(Nan::Keep, x.value?))
}

/// As [`e4m3_requantise`], but narrows to f16 first, and turns NaN into zero.
#[track_caller]
pub fn e4m3_requantise_nan_to_zero<E: Float>(x: Tile<E>) -> Tile<E4M3> {
    operation!(Op::Requantise(Nan::Zero, x.value?))
}

/// As [`e4m3_requantise_nan_to_zero`], for values that are not NaN and at most `limit` in
/// magnitude. In `fast` any other value gives an unspecified result, and the tests for it are left
/// out: with [`f64::INFINITY`] that for NaN, and with 448 or less the saturation too. A zero may
/// lose its sign.
#[track_caller]
pub fn e4m3_requantise_within<E: Float>(x: Tile<E>, limit: f64) -> Tile<E4M3> {
    let rule = if limit <= 448.0 { Nan::InRange } else { Nan::Absent };
    operation!(Op::Requantise(rule, x.value?))
}

/// The identity. The compiler itself packs a product's result as the next one's operand.
#[allow(non_snake_case)]
pub fn pack_next_A<E: Element>(x: Tile<E>) -> Tile<E> {
    x
}

/// The identity. The compiler itself moves elements between lanes.
pub fn lane_merge<E: Element>(x: Tile<E>) -> Tile<E> {
    x
}

/// `x * (0.5 + c * (a - b * |c|))`, where `c` is `x` clamped to `±limit`. Each operation rounds.
#[track_caller]
pub fn clamped_cubic_activation<E: Float>(x: Tile<E>, limit: f64, a: f64, b: f64) -> Tile<E> {
    // A NaN reaches the result through `x`, so the cheaper limits serve.
    let clamped = x.max(-limit).min(limit);
    x * (0.5 + clamped * (a - b * clamped.abs()))
}

/// Adds `table`, which has one row, to every row of `x`.
#[track_caller]
pub fn add_column_table<E: Element>(x: Tile<E>, table: Tile<E>) -> Tile<E> {
    match (x.ty(), table.ty()) {
        (Some(x), Some(table)) if table.shape != [1, x.shape[1]] => Tile::new(refuse(
            format!("shape mismatch: `add_column_table` was given {x} and the table {table}"),
            format!("the table must have one row of {} columns", x.shape[1]),
        )),
        _ => x + table,
    }
}

/// `1 / (1 + e^-x)`, computed in f32.
#[track_caller]
pub fn sigmoid<E: Float>(x: Tile<E>) -> Tile<E> {
    hardware_reciprocal((x.widened() * -LOG2_E).exp2() + 1.0).convert(x.element())
}

/// Zero where `x` is negative, and `x` elsewhere. A NaN stays.
#[track_caller]
pub fn relu<E: Float>(x: Tile<E>) -> Tile<E> {
    x.binary(
        if x.element().is_some_and(|it| it.is_float()) { Binary::Maximum } else { Binary::Max },
        0,
    )
}

/// `x * slope` where `x` is negative, and `x` elsewhere.
#[track_caller]
pub fn leaky_relu<E: Float>(x: Tile<E>, slope: impl Operand<E>) -> Tile<E> {
    select(x.lt(0), x * slope, x)
}

/// `x * sigmoid(x)`, computed in f32.
#[track_caller]
pub fn silu<E: Float>(x: Tile<E>) -> Tile<E> {
    let wide = x.widened();
    (wide * sigmoid(wide)).convert(x.element())
}

/// `x * (1 + erf(x / √2)) / 2`, computed in f32.
#[track_caller]
pub fn gelu<E: Float>(x: Tile<E>) -> Tile<E> {
    let wide = x.widened();
    let series = scaled_tail(wide, FRAC_1_SQRT_2);
    let tail = series * (wide * wide * (-0.5 * LOG2_E)).exp2() * 0.5;
    (wide * select(wide.lt(0.0), tail, 1.0 - tail)).convert(x.element())
}

/// `x * (1 + tanh(√(2/π) * (x + 0.044715 * x³))) / 2`, computed in f32.
#[track_caller]
pub fn gelu_tanh<E: Float>(x: Tile<E>) -> Tile<E> {
    let wide = x.widened();
    // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel where x is negative.
    let doubled = wide * (wide * wide * 0.044715 + 1.0) * (2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
    (wide * sigmoid(doubled)).convert(x.element())
}

/// The index that [`Edge::Mirror`] reads for `index` on an axis of this extent.
#[track_caller]
pub fn mirror(index: Tile<I32>, extent: impl Operand<I32>) -> Tile<I32> {
    let distance = index.abs();
    distance.min(index.alike(extent) * 2 - 2 - distance).max(0)
}

/// Depth to space: one token for each fine position in the columns `y` and `x`.
///
/// `patch` holds coarse tokens row by row, `width` to a row, and each has the channels of its 2×2
/// fine tokens side by side. Positions count from the patch's first fine token.
#[track_caller]
pub fn patch_expand<E: Element>(patch: Tile<E>, y: Tile<I32>, x: Tile<I32>, width: i32) -> Tile<E> {
    let Some(ty) = patch.ty() else { return patch };
    let [rows, columns] = patch.shape();
    if columns % 4 != 0 || width < 1 || rows % width != 0 {
        let found = format!("shape mismatch: `patch_expand` was given {ty} and the width {width}");
        return Tile::new(refuse(found, "the width must divide the rows, and 4 the columns"));
    }
    let (channels, quarter) = (columns / 4, (y & 1) * 2 + (x & 1));
    patch.load(((y >> 1) * width + (x >> 1), span(quarter * channels, channels)))
}

/// The tokens of a plane or image at the positions in the columns `y` and `x`.
#[track_caller]
pub fn gather<E: Element>(plane: &Tensor<E>, y: Tile<I32>, x: Tile<I32>, edge: Edge) -> Tile<E> {
    plane.load((edge.at(y), edge.at(x), ..))
}

/// Stores each token whose position, in the columns `y` and `x`, lies inside the plane.
#[track_caller]
pub fn plane_scatter<E: Element>(tokens: Tile<E>, plane: &Tensor<E>, y: Tile<I32>, x: Tile<I32>) {
    plane.store((y, x, ..), tokens);
}

/// As [`plane_scatter`] for an RGBA image: of `colours`, which has four columns, it stores RGB
/// and this `alpha`.
#[track_caller]
pub fn surface_scatter<E: Float>(
    colours: Tile<E>,
    image: &Tensor<E>,
    y: Tile<I32>,
    x: Tile<I32>,
    alpha: f64,
) {
    let Some((_, indexed)) = image.number.map(Source::Tensor).and_then(describe) else { return };
    let Some(ty) = colours.ty() else { return };
    if ty.shape[1] != 4 || indexed.extents.last() != Some(&Some(4)) {
        let found = format!("shape mismatch: `surface_scatter` of {ty} to {}", indexed.name);
        refuse::<()>(found, "the tile and the image must both have 4 channels");
        return;
    }
    let rgba = select(column_numbers(4).lt(3), colours, alpha);
    plane_scatter(rgba, image, y, x);
}
