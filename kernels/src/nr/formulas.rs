//! The network's functions of halves. Each operation rounds once, and each constant is a half.

use tilekiln_dsl::*;

/// Channels in a head.
pub const HEAD: i32 = 32;
/// The floor under every divisor: the half `0x0410`.
const EPSILON: f64 = 1040.0 / (1 << 24) as f64;
/// What [`exp_global`] makes of zero.
pub const EXP_GLOBAL_OF_ZERO: f64 = 0.083984375;

/// What every kernel of the network allows: its results end as E4M3, which hides it all.
pub fn allow_rough_halves() {
    allow_approximate_division();
    allow_dropped_roundings();
    allow_saturation();
}

/// As `clamp`, but a NaN becomes `low`.
#[track_caller]
pub fn limit<E: Float>(x: Tile<E>, low: f64, high: f64) -> Tile<E> {
    x.max(low).min(high)
}

/// Rounds to a half and then to E4M3. It saturates, and NaN gives zero.
#[track_caller]
pub fn quantise<E: Float>(x: Tile<E>) -> Tile<E4M3> {
    e4m3_requantise_nan_to_zero(x)
}

/// As [`quantise`], inside a block, where only a half that overflows can make a NaN.
#[track_caller]
pub fn quantise_number<E: Float>(x: Tile<E>) -> Tile<E4M3> {
    e4m3_requantise_within(x, f64::INFINITY)
}

/// As [`quantise`], for an exponential or a part of a unit vector, which cannot saturate.
#[track_caller]
pub fn quantise_small(x: Tile<F16>) -> Tile<E4M3> {
    e4m3_requantise_within(x, 448.0)
}

/// The activation: `x` times a clamped quadratic.
pub fn act(x: Tile<F16>) -> Tile<F16> {
    let t = limit(x, -4.0, 4.0);
    x * fma(t, fma(t.abs(), -0.055908203125, 0.447265625), 0.89453125)
}

/// A piecewise linear multiple of `e^s` for windows: mantissa bits move into the exponent.
pub fn exp_window(s: Tile<F16>) -> Tile<F16> {
    let a = limit(fma(s, 0.044921875, 1.30078125), 1.03125, 1.5693359375);
    ((a.bitcast::<U16>() << 5u32) & 0x7fffu32).bitcast()
}

/// The same for global attention, over half the range.
pub fn exp_global(s: Tile<F16>) -> Tile<F16> {
    let a = limit(fma(s, 0.08953857421875, 1.708984375), 1.439453125, 1.9775390625);
    ((a.bitcast::<U16>() << 4u32) & 0x3fffu32).bitcast()
}

/// `1 / x`, by way of f32.
pub fn reciprocal(x: Tile<F16>) -> Tile<F16> {
    (1.0 / x.max(EPSILON).to::<F32>()).to()
}

/// Scales each row of a head to length 1.
#[piece]
pub fn unit(v: Tile<F16>) -> Tile<F16> {
    let (low, high) = (v.slice(.., ..HEAD / 2), v.slice(.., HEAD / 2..));
    let halving = [8, 4, 2, 1].map(|stride| Fold::serial(stride, 2));
    let square = fma(low, low, high * high).row_sum_in(&halving);
    v * square.max(EPSILON).rsqrt()
}

/// The sum of each row of 64 weights.
pub fn sum64(e: Tile<F16>) -> Tile<F16> {
    e.row_sum_in(
        &[(8, 2), (8, 4), (2, 4), (1, 2)].map(|(stride, count)| Fold::serial(stride, count)),
    )
}

/// The queries, keys and values in one head's 96 columns of the `qkv` product.
pub fn split_head(qkv: Tile<F16>) -> [Tile<F16>; 3] {
    [0, HEAD, 2 * HEAD].map(|start| qkv.slice(.., start..start + HEAD))
}
