//! The sRGB curve of IEC 61966-2-1, and the tone map.

use tilekiln_dsl::*;

type Values = Tile<F32>;

fn power(x: Values, exponent: f64) -> Values {
    (x.max(1e-6).log2() * exponent).exp2()
}

pub fn srgb_encode(linear: Values) -> Values {
    select(linear.le(0.003_130_8), 12.92 * linear, 1.055 * power(linear, 1.0 / 2.4) - 0.055)
}

pub fn srgb_decode(code: Values) -> Values {
    select(code.le(0.04045), code / 12.92, power((code + 0.055) / 1.055, 2.4))
}

/// The light that the tone curve takes. NaN counts as black, and infinity as white.
fn exposed(light: Values, exposure: Values) -> Values {
    // `clamp` would keep NaN.
    (exposure * light).max(0.0).min(1e9)
}

/// Linear light to a code value.
pub fn tone_map(light: Values, exposure: Values) -> Values {
    let exposed = exposed(light, exposure);
    srgb_encode(exposed / (1.0 + exposed))
}

/// Edits `light` as the network edited its code value, from `before` to `after`.
///
/// The tone curve multiplied this light by `exposure / (1 + exposed)`, and the edit is divided by
/// that gain. So positive light changes in the ratio that its tone-mapped value did. The curve's
/// inverse would not do: it is so steep near white that a small edit decides a highlight's value.
pub fn transfer_edit(light: Values, [before, after]: [Values; 2], exposure: Values) -> Values {
    let light = select(light.is_nan(), 0.0, light);
    let edit = srgb_decode(after.max(0.0).min(1.0)) - srgb_decode(before);
    let edited = light + edit * (1.0 + exposed(light, exposure)) / exposure;
    // `before` is rounded, so an edit to black can overshoot.
    edited.max(light.min(0.0))
}
