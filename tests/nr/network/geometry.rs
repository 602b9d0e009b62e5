//! The padding rules, and the limits on a frame's size.

use tilekiln::nr::{Geometry, Rule, Size};

#[test]
fn both_rules_give_the_published_fields() {
    for (width, height, expected) in [
        (64, 64, "336x320 12x12 8x8 128x128 2x2"),
        (256, 256, "320x320 12x12 8x8 256x256 4x4"),
        (512, 512, "576x512 20x16 12x8 512x512 8x8"),
        (1280, 720, "1344x768 44x24 24x12 1280x768 20x12"),
        (1707, 960, "1728x960 56x32 28x16 1792x1024 28x16"),
        (1920, 1080, "1920x1152 60x36 32x20 1920x1152 30x18"),
        (2560, 1440, "2560x1472 80x48 40x24 2560x1536 40x24"),
        (3840, 2160, "3840x2176 120x68 60x36 3840x2176 60x34"),
    ] {
        let [a, b] = [Rule::Vendor, Rule::Amd]
            .map(|rule| Geometry::new(Size::new(width, height), rule, None).unwrap());
        let found = [a.field, a.levels[4], a.levels[5], b.field, b.levels[5]];
        assert_eq!(found.map(|size| size.to_string()).join(" "), expected);
    }
}

#[test]
fn sizes_outside_the_limits_are_refused() {
    for (width, height, field, words) in [
        (32, 100, None, "at least 33"),
        (100, 0, None, "at least 33"),
        (16_385, 100, None, "limit is 16384"),
        (u32::MAX, u32::MAX, None, "limit is 16384"),
        (8190, 8190, None, "the padded frame is 8256x8192"),
        (64, 64, Some(Size::new(48, 64)), "must hold the 64x64 frame"),
        (64, 64, Some(Size::new(64, 72)), "multiples of 16"),
    ] {
        let error = Geometry::new(Size::new(width, height), Rule::Vendor, field).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
