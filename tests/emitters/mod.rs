//! What the tests of the emitters share. Each includes this module by its path.

pub mod kernels;
pub mod operations;
pub mod probe;

use probe::Probe;
use std::process::Command;
use tilekiln_ir::emitter::{Code, Emitter};
use tilekiln_ir::lane::Function;
use tilekiln_ir::manifest::BinaryEntry;
use tilekiln_ir::target::Family;
use tilekiln_ir::{Diagnostic, Numerics, Target};
use tilekiln_runtime::{Binary, Device};

/// An emitter whose binaries are made by a function of the test's, to show that a fault is noticed.
pub struct Altered(pub &'static dyn Emitter, pub fn(&Function) -> Code);

impl Emitter for Altered {
    fn family(&self) -> Family {
        self.0.family()
    }

    fn emit(&self, function: &Function) -> Result<Code, Diagnostic> {
        Ok(self.1(function))
    }

    fn assembly(&self, function: &Function) -> Result<String, Diagnostic> {
        self.0.assembly(function)
    }
}

/// The probes that hold every operation.
pub const PROBES: &[fn(&mut Probe)] = {
    use operations::*;
    &[
        unary,
        binary,
        false_identities,
        constant_divisors,
        comparisons_and_fma,
        conversions,
        moves,
        memory,
        unreached_loads,
        control,
        matrix_steps,
    ]
};

/// Emits a function, and panics unless the vendor's validator accepts the result.
pub fn compile(emitter: &dyn Emitter, function: &Function) -> Binary {
    let Function { target, numerics, abi, .. } = function;
    let Code { bytes, features } = emitter.emit(function).unwrap();
    match emitter.family() {
        Family::Ptx => validate("ptxas", &["-O0", "-arch", target.name], &bytes),
        Family::Spirv => validate("spirv-val", &["--target-env", "vulkan1.3"], &bytes),
        // The linker, which has run, is its only validator.
        Family::Amdgcn => {}
    }
    let mut entry = BinaryEntry::new(target.name.into(), *numerics, String::new(), abi.clone());
    entry.features = features;
    entry.declare_steps(&function.used_steps());
    Binary::new(entry, bytes)
}

/// Runs a validator in an empty folder, with a file of these bytes as its last argument.
fn validate(tool: &str, arguments: &[&str], bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kernel"), bytes).unwrap();
    let run = Command::new(tool).args(arguments).arg("kernel").current_dir(&folder).output();
    let run = run.unwrap_or_else(|cause| panic!("cannot run {tool} from PATH: {cause}"));
    let complaints = String::from_utf8_lossy(&run.stderr);
    assert!(run.status.success(), "{tool} refuses {}:\n{complaints}", folder.keep().display());
}

pub fn emulator(target: &Target) -> Device {
    Device::open(&format!("emu:{}", target.name)).unwrap()
}

/// A probe whose inputs and random choices depend on the target.
pub fn probe(target: &str, numerics: Numerics, build: impl FnOnce(&mut Probe)) -> Probe {
    let seed = target.bytes().fold(0, |seed: u64, byte| seed.rotate_left(7) ^ u64::from(byte));
    let mut probe = Probe::new(Target::named(target).unwrap(), numerics, seed);
    build(&mut probe);
    probe
}

/// Checks each probe on a device, and lists all that fail.
pub fn check_operations(emitter: &dyn Emitter, target: &'static Target, device: &Device) {
    let mut failures = Vec::new();
    for &build in PROBES {
        failures.extend(probe(target.name, Numerics::Exact, build).check(emitter, device).err());
    }
    assert!(failures.is_empty(), "{} on {}:\n{}", target.name, device.name(), failures.join("\n"));
}

pub fn targets(emitter: &dyn Emitter) -> impl Iterator<Item = &'static Target> {
    Target::all().iter().filter(|target| target.family == emitter.family())
}
