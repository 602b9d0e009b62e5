//! Colour profiles, within a format and from one to another.

use super::*;
use crate::pictures::profile::Primaries;
use moxcms::ColorProfile;

const DISPLAY_P3: Primaries = [[0.68, 0.32], [0.265, 0.69], [0.15, 0.06], [0.3127, 0.329]];
const ADOBE_RGB: Primaries = [[0.64, 0.33], [0.21, 0.71], [0.15, 0.06], [0.3127, 0.329]];
const REC_709: Primaries = [[0.64, 0.33], [0.3, 0.6], [0.15, 0.06], [0.3127, 0.329]];
const REC_2020: Primaries = [[0.708, 0.292], [0.17, 0.797], [0.131, 0.046], [0.3127, 0.329]];
const ACES: Primaries = [[0.7347, 0.2653], [0.0, 1.0], [0.0001, -0.077], [0.32168, 0.33767]];
/// The light of the code value 0.5 on the sRGB curve.
const SRGB_HALF: f32 = 0.21404;

fn half_grey(profile: Profile) -> Picture {
    let samples = Samples::Floats(vec![0.5, 0.5, 0.5, 1.0]);
    Picture { profile, ..Picture::new(Size::new(1, 1), samples, false) }
}

fn through_jpeg(profile: Profile) -> Profile {
    written(&Picture { profile, ..Picture::test_card(Size::new(8, 8), 0) }, Kind::Jpeg).profile
}

fn icc(profile: &ColorProfile) -> Profile {
    Profile::from_icc(Some(&profile.encode().unwrap()))
}

#[track_caller]
fn assert_in_exr(picture: &Picture, primaries: Primaries, light: f32) {
    let exr = written(picture, Kind::Exr);
    let (found, sample) = (exr.profile.primaries.unwrap(), floats(&exr)[0][1]);
    let mut pairs = found.as_flattened().iter().zip(primaries.as_flattened());
    assert!(pairs.all(|(a, b)| (a - b).abs() < 3e-4), "{found:?}");
    assert!((sample - light).abs() < 2e-4, "{sample}");
}

#[test]
fn a_profile_reaches_every_format_that_can_state_one() {
    let mut version_2 = ColorProfile::new_adobe_rgb();
    version_2.chromatic_adaptation = None;
    version_2.media_white_point = Some(moxcms::Xyzd::new(0.95045, 1.0, 1.08905));
    let none = Profile::default;
    for (profile, primaries, light) in [
        (icc(&ColorProfile::new_display_p3()), DISPLAY_P3, SRGB_HALF),
        (icc(&version_2), ADOBE_RGB, 0.21776),
        (icc(&ColorProfile::new_gray_with_gamma(2.0)), REC_709, 0.25),
        (Profile { gamma: Some(0.5), primaries: Some(REC_2020), ..none() }, REC_2020, 0.25),
        (Profile { cicp: Some([12, 13, 0, 1]), ..none() }, DISPLAY_P3, SRGB_HALF),
    ] {
        let png = written(&half_grey(profile.clone()), Kind::Png);
        assert_eq!(png.profile, profile);
        assert_in_exr(&png, primaries, light);
        let jpeg = through_jpeg(profile.clone());
        assert!(profile.icc.is_none() || jpeg == profile);
        assert_in_exr(&half_grey(jpeg), primaries, light);
    }
    for kind in [Kind::Png, Kind::Exr] {
        assert_eq!(written(&half_grey(none()), kind).profile, none());
    }
    assert_eq!(through_jpeg(none()), none());
}

#[test]
fn light_keeps_its_primaries_and_gets_the_srgb_curve() {
    let linear = Profile { gamma: Some(1.0), primaries: Some(ACES), ..Profile::default() };
    let mut light = half_grey(linear);
    light.take_as_light().unwrap();
    let exr = written(&light, Kind::Exr);
    assert_eq!(exr.profile.primaries, Some(ACES));
    let png = written(&exr, Kind::Png);
    assert!((floats(&png)[0][0] - 0.73536).abs() < 2e-5);
    assert_in_exr(&png, ACES, 0.5);
    assert_eq!(png.profile.icc.unwrap()[24..26], 2000u16.to_be_bytes(), "its date is fixed");
    assert_in_exr(&half_grey(through_jpeg(exr.profile)), ACES, SRGB_HALF);
}

#[test]
fn a_cameras_adobe_rgb_is_known_without_a_profile() {
    // Each directory has one entry: the Exif directory, the interoperability one, and its index.
    let directory = |entry: &[u8]| [&[0, 1], entry, &[0; 4]].concat();
    let exif = [
        b"MM\0*\0\0\0\x08".to_vec(),
        directory(b"\x87\x69\0\x04\0\0\0\x01\0\0\0\x1a"),
        directory(b"\xa0\x05\0\x04\0\0\0\x01\0\0\0\x2c"),
        directory(b"\0\x01\0\x02\0\0\0\x04R03\0"),
    ];
    let mut file = Vec::new();
    let mut encoder = jpeg_encoder::Encoder::new(&mut file, 95);
    encoder.add_exif_metadata(&exif.concat()).unwrap();
    encoder.encode(&[0; 3], 1, 1, jpeg_encoder::ColorType::Rgb).unwrap();
    assert_in_exr(&half_grey(decode(&file).unwrap().profile), ADOBE_RGB, 0.21776);
}

#[test]
fn a_profile_that_the_output_cannot_state_is_refused() {
    let mut tables = ColorProfile::new_srgb();
    tables.red_trc = None;
    let narrow_range = Profile { cicp: Some([9, 16, 0, 0]), ..Profile::default() };
    for (profile, kind) in [(icc(&tables), Kind::Exr), (narrow_range, Kind::Jpeg)] {
        let picture = half_grey(profile);
        assert!(kind.format_for(&picture).unwrap_err().to_string().contains("would be lost"));
        assert_eq!(written(&picture, Kind::Png).profile, picture.profile);
    }
}
