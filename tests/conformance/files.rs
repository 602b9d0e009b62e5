//! Runs the program on a reference's files, and measures how far its outputs are from the answer.

use crate::Where;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;
use tilekiln_ir::Element;

/// Standard output and standard error together, of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}\n{text}");
    text
}

pub fn tilekiln() -> Command {
    Command::new(env!("CARGO_BIN_EXE_tilekiln"))
}

/// A folder of inputs and right outputs.
pub struct Reference {
    folder: TempDir,
    pub description: String,
}

impl Reference {
    /// Runs a script of `tests/oracle`, with `{}` among its arguments standing for the folder.
    pub fn new(arguments: &str) -> Reference {
        let (folder, mut python) = (TempDir::new().unwrap(), Command::new("python3"));
        for word in arguments.split_whitespace() {
            python.arg(if word == "{}" { folder.path() } else { Path::new(word) });
        }
        succeed(python.current_dir("tests/oracle"));
        Reference { folder, description: arguments.to_owned() }
    }

    /// Runs a kernel on the inputs. On Vulkan, the validation layer must be there, and be silent.
    pub fn run(&self, kernel: &str, (device, target): &Where, numerics: &str) -> Outcome<'_> {
        let (outputs, mut command) = (TempDir::new().unwrap(), tilekiln());
        command.args(["run", kernel, "--device", device, "--numerics", numerics]);
        command.args(target.iter().flat_map(|target| ["--target", target]));
        command.arg("--in").arg(self.folder.path()).arg("--out").arg(outputs.path());
        command
            .env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
            .env("VK_LOADER_DEBUG", "layer");
        let text = succeed(&mut command);
        if device == "vulkan" {
            assert!(
                text.contains("Inserted device layer \"VK_LAYER_KHRONOS_validation\""),
                "{text}"
            );
            assert!(!text.contains("Validation ") && !text.contains("VUID"), "{text}");
        }
        let label =
            format!("{kernel} on {device} {target:?} in {numerics}, for {}", self.description);
        Outcome { reference: self, outputs, label }
    }
}

pub struct Outcome<'a> {
    reference: &'a Reference,
    outputs: TempDir,
    label: String,
}

/// How far an output is from the answer.
#[derive(Debug)]
pub struct Distance {
    /// The share of elements that differ.
    pub differing: f64,
    /// The largest error.
    pub absolute: f64,
    /// The error's root mean square and the largest error, over the answer's root mean square.
    pub rms: f64,
    pub max: f64,
}

/// Bytes are E4M3 codes, unless the answer says that they are signed numbers.
fn read(file: &Path, is_signed: bool) -> (String, Vec<f64>) {
    let bytes = std::fs::read(file).unwrap();
    let (header, data) =
        bytes[10..].split_at(usize::from(u16::from_le_bytes([bytes[8], bytes[9]])));
    let header = String::from_utf8_lossy(header);
    let shape = header.split(['(', ')']).nth(1).unwrap().replace(' ', "");
    let values = if header.contains("f2") {
        data.as_chunks()
            .0
            .iter()
            .map(|&half| Element::F16.decode(u16::from_le_bytes(half).into()))
            .collect()
    } else if is_signed {
        data.iter().map(|&byte| f64::from(byte.cast_signed())).collect()
    } else {
        data.iter().map(|&code| Element::E4M3.decode(code.into())).collect()
    };
    (shape.trim_end_matches(',').to_owned(), values)
}

impl Outcome<'_> {
    /// Checks an output. No answer has a NaN, so one in the output fails.
    #[track_caller]
    pub fn check(&self, name: &str, is_near: impl Fn(&Distance) -> bool) {
        let folders = [self.outputs.path(), self.reference.folder.path()];
        let files = folders.map(|folder| folder.join(format!("out_{name}.npy")));
        let is_signed = std::fs::read(&files[1]).unwrap()[10..].starts_with(b"{'descr': '|i1'");
        let [(shape, got), (wanted_shape, wanted)] = files.map(|file| read(&file, is_signed));
        assert_eq!((shape, got.len()), (wanted_shape, wanted.len()), "`{name}` of {}", self.label);
        let errors: Vec<f64> = got.iter().zip(&wanted).map(|(a, b)| (a - b).abs()).collect();
        assert!(
            errors.iter().all(|error| error.is_finite()),
            "`{name}` of {} is not finite",
            self.label
        );
        let count = errors.len() as f64;
        let rms = |values: &[f64]| (values.iter().map(|x| x * x).sum::<f64>() / count).sqrt();
        let (scale, absolute) =
            (rms(&wanted).max(f64::MIN_POSITIVE), errors.iter().copied().fold(0.0, f64::max));
        let differing = errors.iter().filter(|&&error| error > 0.0).count() as f64 / count;
        let distance =
            Distance { differing, absolute, rms: rms(&errors) / scale, max: absolute / scale };
        println!("`{name}` of {}: {distance:.5?}", self.label);
        assert!(is_near(&distance), "`{name}` of {}: {distance:?}", self.label);
    }
}
