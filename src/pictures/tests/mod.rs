mod exr;
mod profiles;

use super::*;
use ::png::{BitDepth, ColorType, Encoder};

fn decode(file: &[u8]) -> Result<Picture> {
    Picture::decode(file, &|_| Ok(()))
}

fn sample_file(name: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/pictures/tests/samples");
    std::fs::read(folder.join(name)).unwrap()
}

fn sample(name: &str) -> Picture {
    decode(&sample_file(name)).unwrap()
}

/// What is read from the file that `picture` gives.
fn written(picture: &Picture, kind: Kind) -> Picture {
    kind.format_for(picture).unwrap();
    decode(&picture.encode(kind).unwrap()).unwrap()
}

fn floats(picture: &Picture) -> Vec<[f32; 4]> {
    let Samples::Floats(floats) = &picture.samples else { panic!("it has bytes") };
    floats.as_chunks().0.to_vec()
}

/// A PNG of two pixels.
fn png(colour: ColorType, depth: BitDepth, data: &[u8]) -> Picture {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 2, 1);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    if colour == ColorType::Indexed {
        encoder.set_palette(&[1, 2, 3, 4, 5, 6][..]);
        encoder.set_trns(&[7][..]);
    }
    encoder.write_header().unwrap().write_image_data(data).unwrap();
    decode(&file).unwrap()
}

#[test]
fn every_kind_of_png_becomes_rgba() {
    let palette = png(ColorType::Indexed, BitDepth::Two, &[0b0100_0000]);
    assert_eq!(palette.samples, Samples::Bytes(vec![4, 5, 6, 255, 1, 2, 3, 7]));
    let bits = png(ColorType::Grayscale, BitDepth::One, &[0b0100_0000]);
    assert_eq!(bits.samples, Samples::Bytes(vec![0, 0, 0, 255, 255, 255, 255, 255]));
    let deep = png(ColorType::GrayscaleAlpha, BitDepth::Sixteen, &[0, 1, 255, 255, 0, 0, 1, 0]);
    let [one, many] = [1.0, 256.0].map(|sample| sample / 65535.0);
    assert_eq!(deep.samples, Samples::Floats(vec![one, one, one, 1.0, 0.0, 0.0, 0.0, many]));
    assert_eq!([palette.has_alpha, bits.has_alpha, deep.has_alpha], [true, false, true]);
    let interlaced = sample("interlaced.png");
    assert_eq!(interlaced.samples, Samples::Bytes((0..9).flat_map(|n| [n, n, n, 255]).collect()));
}

#[test]
fn lossless_files_give_back_what_was_written() {
    for has_alpha in [false, true] {
        let floats = |unit: f32| {
            let sample = |n| if n % 4 == 3 && !has_alpha { 1.0 } else { n as f32 / unit };
            Samples::Floats((0..24).map(sample).collect())
        };
        let bytes = (0..24).map(|n| if n % 4 == 3 && !has_alpha { 255 } else { n });
        // Only a power of two as alpha can be multiplied in and divided out without rounding.
        let alpha = |n: i32| if has_alpha { 2f32.powi(-n / 4) } else { 1.0 };
        let light = (0..24).map(|n| if n % 4 == 3 { alpha(n) } else { n as f32 / 0.3 });
        let light = Samples::Floats(light.collect());
        for (kind, samples, is_light) in [
            (Kind::Png, Samples::Bytes(bytes.collect()), false),
            (Kind::Png, floats(65535.0), false),
            (Kind::Npy, floats(32.0), false),
            (Kind::Exr, light, true),
        ] {
            let picture = Picture { is_light, ..Picture::new(Size::new(3, 2), samples, has_alpha) };
            let file = picture.encode(kind).unwrap();
            assert_eq!(Picture { exr: None, ..decode(&file).unwrap() }, picture);
            assert!(Picture::decode(&file, &|_| bail!("too large")).is_err());
            for length in 0..file.len() - 16 {
                assert!(decode(&file[..length]).is_err(), "{kind:?} of {length} bytes");
            }
        }
    }
}

#[test]
fn light_and_code_values_meet_by_the_srgb_curve() {
    for (kind, is_light, from, to) in
        [(Kind::Exr, false, 0.5, 0.21404), (Kind::Png, true, 0.5, 0.73536)]
    {
        let samples = Samples::Floats(vec![from; 4]);
        let picture = Picture { is_light, ..Picture::new(Size::new(1, 1), samples, true) };
        let read = decode(&picture.encode(kind).unwrap()).unwrap().samples;
        let Samples::Floats(read) = read else { panic!("{read:?}") };
        assert!((read[0] - to).abs() < 2e-5 && (read[3] - from).abs() < 2e-5, "{read:?}");
    }
}

#[test]
fn a_jpeg_is_turned_upright() {
    // The stored picture is 16 by 8, and white in its top left quarter.
    let grey: Vec<u8> = (0..128).map(|n| if n % 16 < 8 && n < 64 { 255 } else { 0 }).collect();
    // Corners are numbered row by row.
    for (orientation, white_corner) in (1..=8).zip([0, 1, 3, 2, 0, 1, 3, 2]) {
        let mut file = Vec::new();
        let mut encoder = jpeg_encoder::Encoder::new(&mut file, 95);
        let entry = [1, 0x12, 0, 3, 0, 0, 0, 1, 0, orientation, 0, 0];
        encoder
            .add_exif_metadata(&[&b"MM\0*\0\0\0\x08\0\x01"[..], &entry, &[0; 4]].concat())
            .unwrap();
        encoder.encode(&grey, 16, 8, jpeg_encoder::ColorType::Luma).unwrap();
        let Picture { size, samples, .. } = decode(&file).unwrap();
        assert_eq!(size, if orientation < 5 { Size::new(16, 8) } else { Size::new(8, 16) });
        let (bytes, width) = (samples.to_buffer(), size.width as usize);
        let corners = [0, width - 1, 128 - width, 127].map(|pixel| bytes[4 * pixel] > 128);
        assert_eq!(corners, [0, 1, 2, 3].map(|corner| corner == white_corner), "{orientation}");
    }
}

#[test]
fn a_jpeg_that_is_cut_short_is_refused() {
    let file = Picture::test_card(Size::new(64, 64), 0).encode(Kind::Jpeg).unwrap();
    assert_eq!(decode(&file).unwrap().size, Size::new(64, 64));
    assert!(decode(&file[..file.len() * 3 / 4]).is_err());
}

#[test]
fn a_png_is_turned_upright_wherever_its_exif_data_is() {
    let file = sample_file("exif6.png");
    let (header, exif, pixels, end) = (&file[..33], &file[33..71], &file[71..144], &file[144..]);
    for file in [[header, exif, pixels, end].concat(), [header, pixels, exif, end].concat()] {
        let fits = |size| if size == Size::new(41, 47) { Ok(()) } else { bail!("it is {size}") };
        let bytes = Picture::decode(&file, &fits).unwrap().samples.to_buffer();
        // Pillow's values, after `exif_transpose`.
        let corners = [0, 40, 46 * 41, 47 * 41 - 1].map(|pixel| &bytes[4 * pixel..][..3]);
        assert_eq!(corners, [[0, 240, 120], [0, 0, 40], [230, 240, 212], [230, 0, 132]]);
    }
    let fits = |size| if size == Size::new(47, 41) { Ok(()) } else { bail!("it is {size}") };
    assert_eq!(Picture::decode(&file, &fits).unwrap_err().to_string(), "it is 41x47");
}

#[test]
fn padding_in_a_jpeg_changes_nothing() {
    let (file, padded) = (sample_file("padded.jpg"), sample("padded.jpg"));
    let bytes = padded.samples.to_buffer();
    let mut pairs = bytes[4 * (20 * 47 + 30)..].iter().zip([151, 119, 140]);
    assert!(pairs.all(|(ours, pillows)| ours.abs_diff(pillows) <= 1));
    let plain = [&file[..20], &file[22..]].concat();
    assert_eq!(decode(&plain).unwrap(), padded);

    let mut progressive = Vec::new();
    let mut encoder = jpeg_encoder::Encoder::new(&mut progressive, 90);
    encoder.set_progressive(true);
    encoder.encode(&bytes, 47, 41, jpeg_encoder::ColorType::Rgba).unwrap();
    for file in [plain, progressive] {
        let is_marker = |&at: &usize| file[at] == 0xff && file[at + 1] >= 0xc0;
        let expected = decode(&file).unwrap();
        for at in (2..file.len() - 1).filter(is_marker).chain([file.len()]) {
            for padding in [[0; 16], [0xff; 16]] {
                let found = decode(&[&file[..at], &padding, &file[at..]].concat());
                assert!(found.as_ref().is_ok_and(|it| *it == expected), "{at}: {:?}", found.err());
            }
        }
    }
}
