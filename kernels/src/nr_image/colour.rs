//! The sRGB curve of IEC 61966-2-1, and the tone map.

use tilekiln_dsl::*;

type Values = Tile<F32>;

/// The largest half below 1. The tone map's inverse is infinite at 1.
const BRIGHTEST_CODE: f64 = 1.0 - 1.0 / 2048.0;

fn power(x: Values, exponent: f64) -> Values {
    (x.max(1e-6).log2() * exponent).exp2()
}

pub fn srgb_encode(linear: Values) -> Values {
    select(linear.le(0.003_130_8), 12.92 * linear, 1.055 * power(linear, 1.0 / 2.4) - 0.055)
}

pub fn srgb_decode(code: Values) -> Values {
    select(code.le(0.04045), code / 12.92, power((code + 0.055) / 1.055, 2.4))
}

/// Linear light to a code value. NaN counts as black, and infinity as white.
pub fn tone_map(light: Values, exposure: Values) -> Values {
    let exposed = (exposure * light).clamp(0.0, 1e9);
    srgb_encode(exposed / (1.0 + exposed))
}

pub fn undo_tone_map(code: Values, exposure: Values) -> Values {
    let mapped = srgb_decode(code.clamp(0.0, BRIGHTEST_CODE));
    mapped / (1.0 - mapped) / exposure
}
