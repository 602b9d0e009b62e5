//! Manifests and the binaries that they name, as the runtime reads them.

#![allow(unsafe_code)]

use crate::damage::{lying_fields, lying_numbers, mutations, truncations};
use crate::{Folder, sweep, under_the_cap};
use object::{Object, ObjectSection};
use tilekiln_runtime::{Arguments, Device, ErrorKind, Kernel, Library, LoadOptions, Weights};
use tilekiln_runtime::{Binary, Numerics, Program, Result};

fn built(target: &str) -> Folder {
    let folder = Folder::new();
    folder.run(&format!("build tiny.toml --target {target} --out .")).unwrap();
    folder
}

fn load(library: Result<Library>, target: &str) -> Result<Kernel> {
    Device::open(&format!("emu:{target}"))?.load(&library?.program("tiny")?, &LoadOptions::new())
}

/// A row of ones, times a matrix of ones.
fn sixteens(library: Result<Library>) -> Result<Vec<u8>> {
    let (kernel, ones) = (load(library, "sm_80")?, [0x00, 0x3c].repeat(256));
    let (x, out) = (kernel.device().upload(&ones)?, kernel.device().zeroed(32)?);
    let weights = kernel.pack(Weights::Tensors(&[("w", &ones)]))?;
    let arguments = Arguments::new().scalar("tokens", 1).tensor("x", &x).tensor("out", &out);
    let launch = kernel.bind(&arguments.weights(&weights))?;
    // A lie may give a grid that is valid, and takes hours.
    if launch.sizes().grid[0] < 100 {
        launch.run()?;
    }
    out.download()
}

#[test]
fn a_manifest_that_is_cut_short_or_lies() {
    under_the_cap(|| {
        let folder = built("sm_80");
        let json: serde_json::Value =
            serde_json::from_slice(&folder.read("manifest.json")).unwrap();
        let file = json.to_string().into_bytes();
        let run = |file: &[u8]| {
            folder.write("manifest.json", file);
            // SAFETY: only the emulator loads these binaries.
            sixteens(unsafe { Library::open(&folder.0) })
        };
        for cut in truncations(&file) {
            assert!(run(&cut).unwrap_err().to_string().contains("manifest.json: EOF"));
        }
        assert!(lying_numbers(&file, 14).filter(|lie| run(lie).is_err()).count() > 200);
        assert_eq!(run(&[b"\xef\xbb\xbf", &file[..]].concat()).unwrap(), [0x00, 0x4c].repeat(16));
        for name in ["\"tiny\"", "\"tokens\"", "\"x\"", "\"w\""] {
            let error = run(json.to_string().replace(name, "\"../a\"").as_bytes()).unwrap_err();
            assert!(error.to_string().contains("\"../a\" is not a valid name"), "{error}");
        }
    });
}

#[test]
fn a_binary_must_have_the_digest_that_its_manifest_gives() {
    let (folder, name) = (built("sm_80"), "sm_80/tiny.ptx");
    folder.python(
        "import hashlib, json
m = json.load(open('manifest.json'))
stated = m['kernels'][0]['binaries'][0].pop('sha256')
assert stated == hashlib.sha256(open('sm_80/tiny.ptx', 'rb').read()).hexdigest()
json.dump(m, open('without.json', 'w'))",
    );
    let changed = &*[folder.read(name), b"\n".to_vec()].concat().leak();
    folder.write(name, changed);
    let json = String::from_utf8(folder.read("manifest.json")).unwrap();
    // SAFETY: only the emulator loads these binaries.
    for library in [unsafe { Library::open(&folder.0) }, unsafe {
        Library::embedded(&json, &[(name, changed)])
    }] {
        let error = sixteens(library).unwrap_err();
        assert!(error.to_string().contains("tiny.ptx: it does not have the SHA-256"), "{error}");
    }
    folder.write("manifest.json", folder.read("without.json"));
    // SAFETY: only the emulator loads these binaries.
    let error = unsafe { Library::open(&folder.0) }.unwrap_err();
    assert!(error.to_string().contains("missing field `sha256`"), "{error}");
}

#[test]
fn manifests_and_binaries_without_end() {
    under_the_cap(|| {
        let folder = built("sm_80");
        for (name, limit) in [("sm_80/tiny.ptx", 256 << 20), ("manifest.json", 64 << 20)] {
            std::fs::remove_file(folder.path(name)).unwrap();
            std::os::unix::fs::symlink("/dev/zero", folder.path(name)).unwrap();
            // SAFETY: only the emulator loads these binaries.
            let error = sixteens(unsafe { Library::open(&folder.0) }).unwrap_err().to_string();
            let wanted = format!("{name}: this file is too large; the limit is {limit} bytes");
            assert!(error.ends_with(&wanted), "{error}");
        }
    });
}

/// Gives `check` a function that loads other bytes in the binary's place, and the binary's own.
fn with_loader(target: &str, check: impl Fn(&dyn Fn(Vec<u8>) -> Result<Kernel>, &[u8])) {
    let folder = built(target);
    // SAFETY: only the emulator loads these binaries.
    let program = unsafe { Library::open(&folder.0) }.unwrap().program("tiny").unwrap();
    let binary = program.binary(target, Numerics::Fast).unwrap();
    let device = Device::open(&format!("emu:{target}")).unwrap();
    let load = |bytes: Vec<u8>| {
        let damaged = Binary::new(binary.entry.clone(), bytes);
        // SAFETY: only the emulator loads these binaries.
        let program = unsafe { Program::new(program.signature().clone()).with_binary(damaged) };
        device.load(&program, &LoadOptions::new())
    };
    load(binary.bytes.to_vec()).unwrap();
    check(&load, &binary.bytes);
}

#[test]
fn the_emulator_loads_damaged_binaries_without_a_crash() {
    let count = sweep(200, 5000);
    under_the_cap(|| {
        for target in ["gfx1201", "sm_80", "spirv-xe2"] {
            with_loader(target, |load, file| {
                let fields = (0..file.len() - 4).step_by(4 * (file.len() / count).max(1));
                let damaged = truncations(file).chain(lying_fields(file, fields));
                let errors = damaged.chain(mutations(file, count)).map(load);
                let errors: Vec<_> = errors.filter_map(Result::err).collect();
                assert!(errors.len() > 200, "{target}: {}", errors.len());
                assert!(errors.iter().all(|error| error.to_string().starts_with("tiny on emu:")));
            });
        }
    });
}

#[test]
fn an_encoding_that_crashes_llvm_is_an_error() {
    // A scalar memory instruction, at which LLVM 22's disassembler traps.
    const FATAL: [u8; 8] = [0xd3, 0xbc, 0xa8, 0xf4, 0x42, 0x26, 0xa1, 0xbb];
    with_loader("gfx1201", |load, file| {
        let elf = object::File::parse(file).unwrap();
        let start = elf.section_by_name(".text").unwrap().file_range().unwrap().0 as usize;
        let error = load([&file[..start], &FATAL, &file[start + 8..]].concat()).unwrap_err();
        assert!(
            error.to_string().ends_with("tiny: LLVM cannot disassemble it: it crashed"),
            "{error}"
        );
    });
}

#[test]
fn an_emulated_buffer_past_the_limit_is_refused_before_it_is_made() {
    under_the_cap(|| {
        let device = Device::open("emu:sm_80").unwrap();
        let error = device.zeroed(13 << 30).unwrap_err();
        assert!(error.to_string().ends_with("the device's limit of 12884902144"), "{error}");
        assert_eq!(device.zeroed(2 << 30).unwrap_err().kind(), ErrorKind::Failed);
    });
}
