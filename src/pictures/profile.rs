//! What a file says its colours mean, and the same in the terms of another format.
//!
//! Colours are never converted to other primaries: the output states those of the input.

use anyhow::{Context, Result, ensure};
use moxcms::{CicpProfile, ColorProfile, LocalizableString, MatrixCoefficients, ProfileText};
use moxcms::{ColorDateTime, ToneReprCurve, XyY, Xyzd, adapt_to_d50_d};

/// The CIE x and y of red, green, blue and white.
pub type Primaries = [[f32; 2]; 4];

const SRGB: Primaries = [[0.64, 0.33], [0.3, 0.6], [0.15, 0.06], [0.3127, 0.329]];
const NO_MATRIX: &str = "its colour profile is not one of primaries and transfer curves";

/// The fields are in PNG's order of precedence. With none, colours are sRGB.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// The code points of ITU-T H.273: primaries, transfer function, matrix and full range.
    pub cicp: Option<[u8; 4]>,
    /// An ICC profile for RGB.
    pub icc: Option<Vec<u8>>,
    pub srgb_intent: Option<png::SrgbRenderingIntent>,
    /// The power of light that gives a code value.
    pub gamma: Option<f32>,
    pub primaries: Option<Primaries>,
}

impl Profile {
    /// Outputs are RGB, so a grey profile lends its curve to all three channels. One for any other
    /// space does not describe the decoded pixels.
    pub fn from_icc(icc: Option<&[u8]>) -> Profile {
        let as_rgb = |icc: &[u8]| match icc.get(16..20)? {
            b"RGB " => Some(icc.to_vec()),
            b"GRAY" => {
                let curve = ColorProfile::new_from_slice(icc).ok()?.gray_trc?;
                encode(described(SRGB, Some(curve))).ok()
            }
            _ => None,
        };
        Profile { icc: icc.and_then(as_rgb), ..Profile::default() }
    }

    pub fn adobe_rgb() -> Profile {
        Profile { icc: encode(ColorProfile::new_adobe_rgb()).ok(), ..Profile::default() }
    }

    /// The profile of the same colours as linear light.
    pub fn without_curve(&self) -> Result<Profile> {
        let primaries = match self.primaries {
            _ if self.cicp.is_some() || self.icc.is_some() => Some(primaries(&self.parsed()?)?),
            stated => stated.filter(|_| self.srgb_intent.is_none()),
        };
        Ok(Profile { primaries, ..Profile::default() })
    }

    /// `None` for sRGB. Primaries alone get the sRGB curve.
    pub fn to_icc(&self) -> Result<Option<Vec<u8>>> {
        if self.icc.is_some() || self.is_srgb() {
            return Ok(self.icc.clone());
        }
        Ok(Some(encode(self.parsed()?)?))
    }

    /// Turns the code values of RGBA pixels into linear light.
    pub fn linearise(&self, rgba: &mut [f32]) -> Result<()> {
        let profile = self.parsed()?;
        let curves = [profile.red_trc, profile.green_trc, profile.blue_trc];
        for (channel, curve) in curves.into_iter().enumerate() {
            let curve = curve.context(NO_MATRIX)?.make_linear_evaluator()?;
            for sample in rgba.iter_mut().skip(channel).step_by(4) {
                *sample = curve.evaluate_value(*sample);
            }
        }
        Ok(())
    }

    fn is_srgb(&self) -> bool {
        let has_numbers = self.gamma.is_some() || self.primaries.is_some();
        self.cicp.is_none() && self.icc.is_none() && (self.srgb_intent.is_some() || !has_numbers)
    }

    fn parsed(&self) -> Result<ColorProfile> {
        if let Some(points) = self.cicp {
            return from_cicp(points)
                .with_context(|| format!("its cICP colour space {points:?} has no ICC profile"));
        }
        if let Some(icc) = &self.icc {
            return ColorProfile::new_from_slice(icc).context("its ICC profile cannot be read");
        }
        if self.is_srgb() {
            return Ok(ColorProfile::new_srgb());
        }
        let curve = self.gamma.map(|gamma| ToneReprCurve::Parametric(vec![1.0 / gamma]));
        let profile = described(self.primaries.unwrap_or(SRGB), curve);
        primaries(&profile).context("its chromaticities are no colour space")?;
        Ok(profile)
    }
}

fn from_cicp([primaries, transfer, _, full_range]: [u8; 4]) -> Option<ColorProfile> {
    let mut profile = ColorProfile::new_from_cicp(CicpProfile {
        color_primaries: primaries.try_into().ok()?,
        transfer_characteristics: transfer.try_into().ok()?,
        matrix_coefficients: MatrixCoefficients::Identity,
        full_range: true,
    });
    profile.description = Some(text(&format!("CICP {primaries}/{transfer}")));
    (full_range == 1 && profile.red_trc.is_some()).then_some(profile)
}

/// With no curve, that of sRGB.
fn described([red, green, blue, [x, y]]: Primaries, curve: Option<ToneReprCurve>) -> ColorProfile {
    let xyz = |[x, y]: [f32; 2]| Xyzd::new(x.into(), y.into(), (1.0 - x - y).into());
    let mut profile = ColorProfile::new_srgb();
    let white = XyY { x: x.into(), y: y.into(), yb: 1.0 };
    profile.update_rgb_colorimetry_triplet(white, xyz(red), xyz(green), xyz(blue));
    profile.description = Some(text("RGB"));
    if curve.is_some() {
        [profile.red_trc, profile.green_trc, profile.blue_trc] = [(); 3].map(|()| curve.clone());
    }
    profile
}

/// Its date is fixed, so that equal runs write equal files.
fn encode(mut profile: ColorProfile) -> Result<Vec<u8>> {
    profile.creation_date_time = ColorDateTime {
        year: 2000,
        month: 1,
        day_of_the_month: 1,
        hours: 0,
        minutes: 0,
        seconds: 0,
    };
    Ok(profile.encode()?)
}

fn text(words: &str) -> ProfileText {
    ProfileText::Localizable(vec![LocalizableString::new("en".into(), "US".into(), words.into())])
}

/// A profile holds them adapted to D50. Before version 4 it may state only its own white.
fn primaries(profile: &ColorProfile) -> Result<Primaries> {
    let chromaticity = |[x, y, z]: [f64; 3]| [x, y].map(|part| part / (x + y + z));
    let adaptation = profile.chromatic_adaptation.unwrap_or_else(|| {
        let white = profile.media_white_point.unwrap_or(profile.white_point);
        let [x, y] = chromaticity([white.x, white.y, white.z]);
        adapt_to_d50_d(moxcms::Matrix3d::IDENTITY, XyY { x, y, yb: 1.0 })
    });
    let to_xyz = adaptation.inverse().mat_mul(profile.colorant_matrix());
    let ([red, green, blue], white) = (to_xyz.transpose().v, to_xyz.v.map(|row| row.iter().sum()));
    let primaries = [red, green, blue, white].map(|xyz| chromaticity(xyz).map(|it| it as f32));
    let is_finite = primaries.as_flattened().iter().all(|it| it.is_finite());
    ensure!(is_finite && to_xyz.determinant().is_some_and(|it| it.abs() > 1e-6), NO_MATRIX);
    Ok(primaries)
}
