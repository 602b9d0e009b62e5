//! EXR files as renderers and compositors save them. OpenEXR wrote the samples, and gave the values.

use super::*;
use ::exr::prelude::{AnyChannel, AnyChannels, Encoding, FlatSamples, Image, ImageAttributes};
use ::exr::prelude::{IntegerBounds, Layer, LayerAttributes, MetaData, Vec2, WritableImage};
use std::io::Cursor;

/// A file of one pixel, whose parts list their channels. Each holds its place in the whole list.
fn with_channels(parts: &[&str]) -> Result<Picture> {
    let mut values = (1..).map(|n| n as f32);
    let layers = parts.iter().enumerate().map(|(number, names)| {
        let channel = |name| AnyChannel::new(name, FlatSamples::F32(vec![values.next().unwrap()]));
        let channels = AnyChannels::sort(names.split(' ').map(channel).collect());
        let attributes = LayerAttributes::named(&*format!("part{number}"));
        Layer::new((1, 1), attributes, Encoding::UNCOMPRESSED, channels)
    });
    let mut file = Cursor::new(Vec::new());
    let image = Image::from_layers(ImageAttributes::with_size((1, 1)), Vec::from_iter(layers));
    image.write().to_buffered(&mut file).unwrap();
    decode(file.get_ref())
}

#[test]
fn layered_grey_and_dwa_files_are_read_as_openexr_reads_them() {
    let plain = floats(&sample("crop.exr"));
    assert_eq!(plain[20 * 47 + 30], [0.31118053, 0.19046287, 0.2673581, 1.0]);
    let grey = Vec::from_iter(plain.iter().map(|&[r, ..]| [r, r, r, 1.0]));
    assert_eq!(floats(&sample("grey.exr")), grey);

    // Its alpha equals its red.
    let unmultiplied = |&[r, g, b, _]: &[f32; 4]| {
        if r > 0.0 { [1.0, g / r, b / r, r] } else { [r, g, b, r] }
    };
    assert_eq!(floats(&sample("blender.exr")), Vec::from_iter(plain.iter().map(unmultiplied)));

    let lossy = floats(&sample("dwaa.exr"));
    for (channel, mean) in [0.252166491688, 0.277590443170, 0.234778617538].into_iter().enumerate()
    {
        let sum: f64 = lossy.iter().map(|pixel| f64::from(pixel[channel])).sum();
        assert!((sum / (47.0 * 41.0) - mean).abs() < 1e-6, "{sum}");
    }
    let mut pairs = lossy[20 * 47 + 30].into_iter().zip([0.3103, 0.1912, 0.2688]);
    assert!(pairs.all(|(found, expected)| (found - expected).abs() < 1e-4));
}

#[test]
fn the_finished_picture_is_found_among_passes() {
    for (parts, pixel) in [
        (&["v.AO.R v.AO.G v.AO.B v.Combined.R v.Combined.G v.Combined.B Z"][..], [4, 5, 6]),
        (&["beauty.R beauty.G beauty.B R G B"], [4, 5, 6]),
        (&["depth.Z", "n.X n.Y n.Z", "glow.red glow.green glow.blue"], [5, 6, 7]),
        (&["Z Y mask.Y"], [2, 2, 2]),
        (&["v.Mist.Z"], [1, 1, 1]),
    ] {
        let found = floats(&with_channels(parts).unwrap())[0];
        assert_eq!(found[..3], pixel.map(|n| n as f32), "{parts:?}");
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    for (outcome, words) in [
        (with_channels(&["a.R a.G a.B b.R b.G b.B"]), "the layers `a`, `b`"),
        (with_channels(&["X Y Z"]), "the channels `X`, `Y`, `Z`"),
        (decode(&sample_file("chroma.exr")), "subsampling"),
        (decode(&sample_file("deep.exr")), "deep data"),
        (decode(&sample_file("htj2k.exr")), "j2k"),
    ] {
        let message = format!("{:#}", outcome.unwrap_err());
        assert!(message.contains(words) && !message.contains("damaged"), "{message}");
    }
}

#[test]
fn a_dwa_chunk_that_claims_terabytes_is_refused() {
    let file = sample_file("dwaa.exr");
    let mut offsets = &file[..];
    MetaData::read_from_buffered(&mut offsets, false).unwrap();
    // The counters follow the first chunk's line number and length.
    let counters = 8 + u64::from_le_bytes(offsets.as_chunks().0[0]) as usize;
    for counter in [1, 6, 8, 9] {
        let mut lying = file.clone();
        lying[counters + 8 * counter + 5] = 0x7f;
        assert!(format!("{:#}", decode(&lying).unwrap_err()).contains("claims more data"));
    }
}

#[test]
fn windows_are_kept_or_shown() {
    let crop = sample("crop.exr");
    let file = crop.encode(Kind::Exr).unwrap();
    let header = &MetaData::read_from_buffered(&file[..], true).unwrap().headers[0];
    assert_eq!(header.data_window(), IntegerBounds::new(Vec2(10, 12), (47, 41)));
    assert_eq!(header.shared_attributes.display_window, IntegerBounds::from_dimensions((64, 64)));

    let (shown, stored) = (written(&crop, Kind::Png), floats(&crop));
    assert_eq!(shown.size, Size::new(64, 64));
    let light = floats(&written(&shown, Kind::Exr));
    for (at, pixel) in light.into_iter().enumerate() {
        let (x, y) = ((at % 64).wrapping_sub(10), (at / 64).wrapping_sub(12));
        let green = if x < 47 && y < 41 { stored[y * 47 + x][1] } else { 0.0 };
        assert!((pixel[1] - green).abs() < 1e-4, "{at}");
    }
}

#[test]
fn only_exr_is_premultiplied() {
    let png = written(&sample("premul.exr"), Kind::Png);
    assert_eq!(floats(&png)[0].map(|code| (255.0 * code).round()), [188.0, 188.0, 188.0, 64.0]);
    let back = floats(&written(&png, Kind::Exr))[0];
    assert!((back[0] - 0.5).abs() < 1e-4, "{back:?}");

    // A PNG's hidden colour does not become a glow.
    let hidden = Picture::new(Size::new(1, 1), Samples::Floats(vec![1.0, 1.0, 1.0, 0.0]), true);
    assert_eq!(floats(&written(&hidden, Kind::Exr)), [[0.0; 4]]);
    // An EXR's glow is kept, and an edit adds none.
    let mut layered = sample("blender.exr");
    let before = floats(&layered);
    assert_eq!(floats(&written(&layered, Kind::Exr)), before);
    layered.samples =
        Samples::Floats(before.iter().flat_map(|it| [9.0, 9.0, 9.0, it[3]]).collect());
    assert_eq!(floats(&written(&layered, Kind::Exr))[0], [0.0, 0.0, 0.016988052, 0.0]);
}
