//! What must hold of each reader, whatever it is given. Each function panics where that fails, and
//! says whether the input was accepted. None opens a file that its input names.
//!
//! The fuzz targets call these, and so do the seeded tests in `tests/hostile`.

#![allow(unsafe_code)]

mod inspect;

pub use inspect::{inspect, weights};

use tilekiln_cli::data::npy::{self, Array};
use tilekiln_driver::{Config, Error, KernelEntry, Manifest, Tuning};
use tilekiln_dsl::Kernel;
use tilekiln_ir::{Diagnostic, Element, pack, tile};
use tilekiln_runtime::{Library, Program, Sizes};

const FILE: &str = "input.toml";

/// What a descriptor may extend, and a plan may use.
static BASES: &[(&str, &str)] = &[
    ("parts/block.toml", include_str!("../../kernels/layers/parts/block.toml")),
    ("parts/decoder.toml", include_str!("../../kernels/layers/parts/decoder.toml")),
    ("parts/encoder.toml", include_str!("../../kernels/layers/parts/encoder.toml")),
    ("parts/merging.toml", include_str!("../../kernels/layers/parts/merging.toml")),
    ("layers/nn/linear.toml", include_str!("../../kernels/layers/nn/linear.toml")),
];

/// Larger weights are as valid, and only slower.
const MOST_WEIGHT_BYTES: u64 = 1 << 16;

/// A descriptor has errors with places, or gives a valid kernel whose manifest opens.
pub fn descriptor(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes).into_owned();
    let kernel = match Kernel::embedded(FILE, text, BASES).build() {
        Ok(kernel) => kernel,
        Err(errors) => return refused(errors),
    };
    tile::verify(&kernel).unwrap();
    let manifest = Manifest::new(vec![KernelEntry::new(kernel.signature.clone())]);
    // SAFETY: no driver loads these binaries.
    let library =
        unsafe { Library::embedded(&serde_json::to_string(&manifest).unwrap(), &[]) }.unwrap();
    assert!(library.programs()[0].signature().is_same(&kernel.signature));
    true
}

/// The text of tile IR has an error with a place, or gives a kernel that prints and parses back.
pub fn tile_ir(bytes: &[u8]) -> bool {
    let printed = match tile::parse(&String::from_utf8_lossy(bytes)) {
        Ok(kernel) => kernel.to_string(),
        Err(error) => return refused(vec![error]),
    };
    assert_eq!(tile::parse(&printed).unwrap().to_string(), printed);
    true
}

/// A plan has errors with places, or steps whose names can be parts of files' names.
pub fn plan(bytes: &[u8]) -> bool {
    let source = tilekiln_dsl::Plan::from_text(FILE, String::from_utf8_lossy(bytes));
    let plan = match source.with_library(BASES).without_files().build() {
        Ok(built) => built.plan,
        Err(errors) => return refused(errors),
    };
    assert!(!plan.steps.is_empty());
    for tensor in plan.tensors.iter().chain(plan.outputs.iter().map(|it| &it.1)) {
        assert!(tensor.name.chars().all(|it| it.is_ascii_alphanumeric() || "_.".contains(it)));
    }
    true
}

/// An array has as many elements as its shape says, and is the same when written and read again.
pub fn npy(bytes: &[u8]) -> bool {
    let Ok(array) = Array::parse(bytes) else { return false };
    let count = array.shape.iter().copied().fold(1, u64::saturating_mul);
    array.numbers().iter().for_each(|numbers| assert_eq!(numbers.len() as u64, count));
    let shape: Vec<u32> = array.shape.iter().map(|&extent| extent as u32).collect();
    for &element in Element::ALL {
        let read = |file: &[u8]| Array::parse(file).unwrap().into_bytes(element, &shape).ok();
        if let Some(data) = read(bytes) {
            assert_eq!(read(&npy::encode(element, &shape, &data)), Some(data));
        }
    }
    true
}

/// The formats that serde reads and we check: a manifest, a `tilekiln.toml` and a tuning file.
pub fn stored(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    if text.starts_with('{') {
        return manifest(&text);
    }
    let outcomes = [Config::parse(FILE, &text).map(drop), Tuning::parse(FILE, &text).map(drop)];
    let accepted = outcomes.map(|outcome| {
        outcome.map_or_else(|error| refused(error.diagnostics().to_vec()), |()| true)
    });
    accepted.contains(&true)
}

fn manifest(text: &str) -> bool {
    let Ok(manifest) = serde_json::from_str::<Manifest>(text) else { return false };
    let binaries = manifest.kernels.iter().flat_map(|kernel| &kernel.binaries);
    let files: Vec<(&str, &[u8])> = binaries.map(|binary| (&*binary.file, &[][..])).collect();
    // SAFETY: no driver loads these binaries.
    let Ok(library) = (unsafe { Library::embedded(text, &files) }) else { return false };
    library.programs().iter().zip(&manifest.kernels).for_each(|(it, entry)| prepare(it, entry));
    true
}

/// Does what a host does before a launch: it finds the sizes, and packs the weights.
fn prepare(program: &Program, entry: &KernelEntry) {
    let signature = program.signature();
    tile::check_identifier(&signature.name).unwrap();
    for case in signature.test_cases.iter().chain(&signature.bench_case) {
        let Ok(sizes) = Sizes::new(signature, case) else { continue };
        for (number, tensor) in signature.tensors.iter().enumerate() {
            let shape = sizes.stored_shape(signature, number).into_iter();
            let bytes =
                shape.map(u64::from).fold(tensor.element.bytes().into(), u64::saturating_mul);
            assert_eq!(bytes, sizes.tensor_bytes[number] as u64);
        }
    }
    let bytes: u64 = signature.weights.iter().map(|weight| weight.bytes()).sum();
    if bytes.max(signature.weight_image_bytes.unwrap_or(0)) > MOST_WEIGHT_BYTES {
        return;
    }
    let weights = match signature.weight_image_bytes {
        Some(bytes) => pack::unpack_image(signature, &vec![1; bytes as usize]).unwrap(),
        None => signature.weights.iter().map(|weight| vec![1; weight.bytes() as usize]).collect(),
    };
    let weights: Vec<&[u8]> = weights.iter().map(Vec::as_slice).collect();
    for listed in &entry.binaries {
        let Ok(binary) = program.binary(&listed.target, listed.numerics) else { continue };
        let abi = &binary.entry.abi;
        if let Ok(packed) = tilekiln_interpret::pack_weights(signature, abi, &weights) {
            assert_eq!(packed.len() as u64, abi.packed_weight_bytes);
        }
    }
}

/// Each error has a place, blames the input, and can be drawn.
fn refused(errors: Vec<Diagnostic>) -> bool {
    for error in &errors {
        let is_ours = error.message.starts_with("internal compiler error");
        assert!(error.location.line > 0 && !is_ours, "{error}");
    }
    assert!(Error::from(errors).to_string().starts_with("error"));
    false
}
