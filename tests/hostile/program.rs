//! Each of the program's readers, on files that are cut short, lie, or have no end.

use crate::damage::{lying_fields, lying_numbers, mutations, truncations};
use crate::{Folder, TINY, own, sweep};
use exr::prelude::{Compression, Encoding, Image, SpecificChannels, WritableImage};
use std::fs::File;
use std::io::Cursor;

/// `nr` opens its device after its pictures, so this error means that a picture was read.
const NR: &str = "nr picture --synthetic 1 --device none -o out.exr";
const WAS_READ: &str = "`none`";

impl Folder {
    /// Runs the program with each of `files` as `name`, and counts those that it takes. Any other
    /// must be refused by its name.
    #[track_caller]
    fn takes(&self, arguments: &str, name: &str, files: impl Iterator<Item = Vec<u8>>) -> usize {
        let is_taken = |file: &Vec<u8>| {
            self.write(name, file);
            let error = self.run(arguments).err().filter(|error| !error.contains(WAS_READ));
            error.inspect(|error| assert!(error.contains(name), "{error}")).is_none()
        };
        files.filter(is_taken).count()
    }

    /// A file that is all holes, after `start`.
    fn sparse(&self, name: &str, start: &[u8], bytes: u64) {
        self.write(name, start);
        File::options().write(true).open(self.path(name)).unwrap().set_len(bytes).unwrap();
    }
}

#[test]
fn descriptors_plans_and_tuning_files() {
    let folder = Folder::new();
    for (arguments, path) in [
        ("check given.toml", "fuzz/seeds/descriptor/layer.toml"),
        ("check given.toml", "fuzz/seeds/plan/pair.toml"),
        ("emit tiny.toml --tuning given.toml", "driver/tests/stored/v1/tilekiln.tuning.toml"),
    ] {
        let file = own(path);
        let damaged = truncations(&file).chain(lying_numbers(&file, 1));
        let taken = folder.takes(arguments, "given.toml", damaged);
        assert!((1..100).contains(&taken), "{path}: {taken}");
    }
}

#[test]
fn arrays_and_weight_images() {
    let folder = Folder::new();
    folder.write("tiny.toml", format!("weight_image = {{}}\n{TINY}"));
    folder.python(
        "np.save('in_x.npy', np.ones((2, 16), 'f2')); np.save('in_weights.npy', np.ones(512, 'u1'))",
    );
    let run = "run tiny.toml --device cpu --in .";
    for name in ["in_x.npy", "in_weights.npy"] {
        let file = folder.read(name);
        assert_eq!(
            folder.takes(run, name, truncations(&file).chain(lying_fields(&file, 4..10))),
            0
        );
        assert_eq!(folder.takes(run, name, [file].into_iter()), 1);
    }
    let header = |shape: &str| {
        let text = format!("{{'descr': '<f2', 'fortran_order': True, 'shape': ({shape})}}");
        [b"\x93NUMPY\x01\0", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
    };
    for (shape, data_bytes, words) in [
        ("50000000,16", 64, "it has 64 bytes of data, but its header says 1600000000"),
        ("4294967296,4294967296", 0, "its header says 18446744073709551615"),
        ("50000000,16", 1_600_000_000, "no room for 1600000000 bytes"),
        ("40000000000,16", 1_280_000_000_000, "the limit is 1 TiB"),
        (&"1,".repeat(65), 2, "it has 65 axes"),
    ] {
        folder.sparse("in_x.npy", &header(shape), header(shape).len() as u64 + data_bytes);
        folder.refuses(run, words);
    }
    folder.write("in_x.npy", b"\x93NUMPY\x02\0\xff\xff\xff\xff");
    folder.refuses(run, "its header takes 4294967295 bytes; the limit is 65535");
}

#[test]
fn safetensors() {
    let (folder, name) = (Folder::new(), "w.safetensors");
    let run = "run tiny.toml --device cpu --weights w.safetensors";
    let start = |header: &[u8]| [&(header.len() as u64).to_le_bytes(), header].concat();
    let whole = |header: &[u8]| [start(header), vec![0; 512]].concat();
    let header = r#"{"w":{"dtype":"F16","shape":[16,16],"data_offsets":[0,512]}}"#;
    let file = whole(header.as_bytes());
    let lies = lying_numbers(header.as_bytes(), 14).filter(|lie| lie != header.as_bytes());
    let damaged = truncations(&file).chain(lying_fields(&file, 0..5));
    assert_eq!(folder.takes(run, name, damaged.chain(lies.map(|lie| whole(&lie)))), 0);

    // Only the tensors that are wanted are read, so the file may be larger than memory.
    let other = r#"},"v":{"dtype":"U8","shape":[3000000000],"data_offsets":[512,3000000512]}}"#;
    let start = start(header.replace("}}", other).as_bytes());
    folder.sparse(name, &start, start.len() as u64 + 3_000_000_512);
    folder.run(run).unwrap();
}

fn png(width: u32, height: u32, pixels: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = png::Encoder::new(&mut file, width, height).write_header().unwrap();
    let written = writer.write_image_data(pixels);
    written.or_else(|_| writer.write_chunk(png::chunk::IDAT, pixels)).unwrap();
    drop(writer);
    file
}

fn grey() -> Vec<u8> {
    (0..40 * 40).map(|n: u32| (n * n / 7) as u8).collect()
}

/// Only damage after the last pixel may go unnoticed.
#[track_caller]
fn picture_survives(file: &[u8], fields: impl Iterator<Item = usize>) -> Folder {
    let folder = Folder::new();
    assert_eq!(folder.takes(NR, "picture", [file.to_vec()].into_iter()), 1);
    let cut = truncations(file).filter(|cut| cut.len() + 16 < file.len());
    assert_eq!(folder.takes(NR, "picture", cut), 0);
    folder.takes(NR, "picture", lying_fields(file, fields));
    folder
}

#[test]
fn png_pictures() {
    let folder = picture_survives(&png(40, 40, &grey()), [8, 16, 20, 33].into_iter());
    for (side, words) in [
        (1 << 30, "the limit is 16384 pixels on a side"),
        (8000, "a picture of 8000x8000: the host has no room"),
        (2000, "this PNG is damaged"),
    ] {
        folder.write("picture", png(side, side, &[0x78, 1]));
        folder.refuses(NR, words);
    }
}

#[test]
fn jpeg_pictures() {
    let mut file = Vec::new();
    let encoder = jpeg_encoder::Encoder::new(&mut file, 90);
    encoder.encode(&grey(), 40, 40, jpeg_encoder::ColorType::Luma).unwrap();
    let markers = (0..file.len() - 9).filter(|&at| file[at] == 0xff && file[at + 1] != 0);
    let folder = picture_survives(&file, markers.flat_map(|at| [at + 2, at + 5]));
    let size = 5 + file.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    for (side, words) in [(0xff, "the limit is 16384 pixels"), (0x1f, "the host has no room")] {
        file[size..size + 4].fill(side);
        folder.write("picture", &file);
        folder.refuses(NR, words);
    }
}

fn exr(encoding: Encoding) -> Vec<u8> {
    let pixel = |at: exr::math::Vec2<usize>| (at.0 as f32, exr::prelude::f16::ONE, at.1 as u32);
    let image = Image::from_encoded_channels((40, 40), encoding, SpecificChannels::rgb(pixel));
    let mut file = Cursor::new(Vec::new());
    image.write().to_buffered(&mut file).unwrap();
    file.into_inner()
}

#[test]
fn exr_pictures() {
    picture_survives(&exr(Encoding::FAST_LOSSLESS), (4..480).step_by(sweep(7, 1)));
}

#[test]
fn compressed_pixels_that_are_damaged() {
    use Compression::{B44A, PIZ, PXR24, ZIP16};
    let compressed = |compression| exr(Encoding { compression, ..Encoding::SMALL_LOSSLESS });
    let mut progressive = Vec::new();
    let mut encoder = jpeg_encoder::Encoder::new(&mut progressive, 60);
    encoder.set_progressive(true);
    encoder.encode(&grey().repeat(3), 40, 40, jpeg_encoder::ColorType::Rgb).unwrap();
    let folder = Folder::new();
    for file in [ZIP16, PIZ, PXR24, B44A].map(compressed).into_iter().chain([progressive]) {
        let count = sweep(30, 1000);
        assert!(folder.takes(NR, "picture", mutations(&file, count)) < count);
        assert_eq!(folder.takes(NR, "picture", [file].into_iter()), 1);
    }
}

#[test]
fn arrays_as_pictures() {
    let folder = Folder::new();
    folder.python("np.save('picture.npy', np.zeros((40, 40, 3), '>f4'))");
    picture_survives(&folder.read("picture.npy"), 6..9);
}

/// `item` over and over, with commas, in at most `bytes`.
fn repeated(item: &str, bytes: usize) -> String {
    format!("{item},").repeat(bytes / (item.len() + 1) - 1) + item
}

/// In this test and the next two, the texts are those that take the most memory within each limit.
#[test]
fn safetensors_headers_that_grow_as_they_are_parsed() {
    let folder = Folder::new();
    let tensors = |count: usize, shape: &str| -> String {
        (0..count).map(|number| format!(r#""{number:x}":["a",[{shape}],[0,0]],"#)).collect()
    };
    let long = |bytes| format!(r#""x": {{"shape": [{}]}}"#, repeated("0", bytes));
    for (header, words) in [
        (tensors(1 << 19, "0") + &long(70_000_000), "the limit is 524288 tensors"),
        (tensors(500_000, "0") + &long(86_000_000), "\"x\": missing field `dtype`"),
        (tensors(500_000, &repeated("0", 130)) + "0", "key must be a string"),
    ] {
        let header = format!("{{{header}}}");
        folder.write("h.safetensors", [&header.len().to_le_bytes(), header.as_bytes()].concat());
        folder.refuses("run tiny.toml --device cpu --in h.safetensors", words);
    }
}

#[test]
fn weights_manifests_that_grow_as_they_are_parsed() {
    let folder = Folder::new();
    for (bytes, words) in [((4 << 20) - 40, "missing field"), (4 << 20, "far more than")] {
        let objects = repeated(r#"{"":0}"#, bytes);
        folder.write("w/manifest.json", format!(r#"{{"stages": [{{"id": [{objects}]}}]}}"#));
        folder.refuses("nr --size 40x40 --weights w -o out.png", words);
        folder.refuses("inspect w", "it is too large");
    }
}

#[test]
fn manifests_that_grow_as_they_are_parsed() {
    let (folder, build) = (Folder::new(), "build tiny.toml --target sm_80 --out made");
    folder.run(build).unwrap();
    let mut manifest: serde_json::Value =
        serde_json::from_slice(&folder.read("made/manifest.json")).unwrap();
    manifest["kernels"][0]["signature"]["test_cases"] = ["CASES"].into();
    manifest["kernels"][0].as_object_mut().unwrap().remove("binaries");
    let write = |objects: usize, keys: usize, digits: usize| {
        let keys: String = (0..keys).map(|key| format!(r#""{key:0digits$x}":0,"#)).collect();
        let cases = format!(r#"{}, {{{keys}"":0}}"#, repeated(r#"{"":0}"#, 7 * objects));
        folder.write("made/manifest.json", manifest.to_string().replace("\"CASES\"", &cases));
    };
    let (most_objects, most_keys) = ((1 << 19) - 100, (7 << 19) - 1000);
    for (objects, keys, digits, words) in [
        (most_objects, most_keys, 12, "missing field `binaries`"),
        (1 << 19, 0, 0, "the limit is 67108864 bytes, 4194304 values and 524288 objects"),
        (1, 1 << 22, 1, "4194304 values"),
        (1, 1 << 11, 1 << 15, "the limit is 67108864 bytes"),
    ] {
        write(objects, keys, digits);
        folder.refuses("inspect made/manifest.json", words);
        folder.refuses(build, words);
    }
}

#[test]
fn a_tensors_name_cannot_act_on_the_terminal() {
    let folder = Folder::new();
    let header = br#"{"\u001b[2Jy": {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}}"#;
    folder.write("h.safetensors", [&header.len().to_le_bytes()[..], header].concat());
    folder.refuses("run tiny.toml --device cpu --in h.safetensors", r"the nearest is `\u{1b}[2Jy`");
}

#[test]
fn weights_folders() {
    let folder = Folder::new();
    let manifest = br#"{"totals": {"blockCount": 71},
        "stages": [{"id": 0, "file": "stage", "packedByteLength": 1000, "sha256": "00"}],
        "tensors": [{"name": "block0.layer0.layer", "stage": 0, "stageOffset": 0, "byteLength": 9}]}"#;
    let damaged = truncations(manifest).chain(lying_numbers(manifest, 4));
    let run = "nr --size 40x40 --weights ./manifest.json --device none -o out.png";
    assert_eq!(folder.takes(run, "manifest.json", damaged), 0);
    folder.sparse("manifest.json", b"", 1 << 30);
    folder.refuses(run, "has 1073741824 bytes, far more than these weights take");
}

#[test]
fn files_without_end() {
    let folder = Folder::new();
    for name in ["in_x.npy", "w.safetensors"] {
        std::os::unix::fs::symlink("/dev/zero", folder.path(name)).unwrap();
    }
    for (arguments, words) in [
        ("check /dev/zero", "this file is too large; the limit is 1048576 bytes"),
        ("check tiny.toml --tuning /dev/zero", "the limit is 1048576 bytes"),
        ("run tiny.toml --device cpu --in .", "in_x.npy: this is not a .npy file"),
        ("run tiny.toml --device cpu --in w.safetensors", "not a regular file"),
        ("nr /dev/zero --synthetic 1 -o out.png", "this is not a PNG, JPEG, EXR or .npy file"),
        ("nr --weights /dev/zero -o out.png", "not a regular file"),
    ] {
        folder.refuses(arguments, words);
    }
}

#[test]
fn sizes_that_the_host_cannot_hold() {
    let folder = Folder::new();
    for command in ["run", "verify", "bench"] {
        let arguments = format!("{command} tiny.toml --device cpu --set tokens=60000000");
        let output = folder.command(crate::MEMORY_CAP, &arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(1), "{text}");
        assert!(text.contains("tiny: the host has no room for 1920000000 bytes"), "{text}");
    }
    folder.refuses("run tiny.toml --device cpu --set tokens=1e9", "2 GiB");
    folder.refuses("nr --size 8000x8000 --synthetic 1 -o out.png", "the host has no room");
}

#[test]
fn descriptors_that_grow_without_bound() {
    let (folder, long) = (Folder::new(), format!("[{}]", "1, ".repeat(40_000)));
    for (value, parameter, words) in [
        ("[p]", "0", "this list is nested too deeply"),
        ("tiles(p, 2)", "0", "a number or a tile is needed here"),
        (&format!("p{}", " ".repeat(500_000)), "0", "this descriptor is too large"),
        ("concat_rows(given)", &long, "this descriptor is too large"),
        ("misspelt", "0", "unknown name `misspelt`"),
    ] {
        let text = format!(
            "version = 1\nparameters.given = {parameter}\nrepeats.r = 'unrolled(90000)'\n\
             phase = [{{ name = 'p', repeat = 'r', initial = 0, value = '{value}' }}]"
        );
        folder.write("grows.toml", text);
        folder.refuses("check grows.toml", words);
    }
    let numbers = "1,".repeat(500_000);
    folder.write(
        "circle.toml",
        format!("version = 1\nextends = 'circle.toml'\nsummary = [{numbers}]"),
    );
    folder.refuses("check circle.toml", "`extends` goes in a circle");
    let keys: String = (0..80_000).map(|number| format!("k{number} = 1\n")).collect();
    folder.write("keys.toml", format!("version = 1\n{keys}"));
    let error = folder.run("check tiny.toml --tuning keys.toml").unwrap_err();
    assert_eq!(error.matches("error: unknown key").count(), 100);
}
