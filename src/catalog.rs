//! Turns the KERNEL of a command line into a kernel, with whatever binaries `cargo build` embedded
//! for it. Any other binary is compiled when it is needed.
//!
//! A schedule comes from the user's tuning file. Failing that, a built-in kernel has the one that
//! `cargo build` read.

use anyhow::{Result, bail};
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};
use tilekiln_driver::{Compiler, Options, Tuning};
use tilekiln_dsl::Kernel;
use tilekiln_ir::{Numerics, Target, tile};
use tilekiln_runtime::{Binary, ErrorKind, Library, Program};

mod embedded {
    include!(concat!(env!("OUT_DIR"), "/tilekiln.rs"));
}

static USER_TUNING: OnceLock<Tuning> = OnceLock::new();

static BUILT_IN_TUNING: LazyLock<Tuning> = LazyLock::new(|| {
    let text = include_str!(concat!(env!("OUT_DIR"), "/tuning.toml"));
    Tuning::parse("the built-in tuning", text).expect("the build script read the same text")
});

/// A valid kernel, ready for any device.
pub struct Entry {
    pub ir: Arc<tile::Kernel>,
    pub program: Program,
    /// The schedules of its binaries.
    pub tuning: Tuning,
}

/// Gives the user's schedules to every kernel that is found from now on. Only the first call counts.
pub fn use_tuning(tuning: Tuning) {
    USER_TUNING.get_or_init(|| tuning);
}

/// The schedules for the KERNELs of these names, or with no names, for the built-in ones.
pub fn tuning(names: &[String]) -> Tuning {
    let given = |kernel: &str| names.is_empty() || names.iter().any(|name| name == kernel);
    user_tuning().or(&BUILT_IN_TUNING, given)
}

fn user_tuning() -> Tuning {
    USER_TUNING.get().cloned().unwrap_or_default()
}

/// A kernel that has not been checked yet.
pub fn source(name: &str) -> Result<Kernel> {
    if let Some(kernel) = built_in(name) {
        return Ok(kernel);
    }
    let path = Path::new(name);
    if !path.exists() && path.extension().is_none() && path.components().count() < 2 {
        let all = tilekiln_kernels::all();
        let names = all.iter().map(Kernel::name).collect::<Vec<_>>().join(", ");
        let plans = tilekiln_kernels::PLANS.iter().filter_map(|plan| Path::new(plan.0).file_stem());
        let plans = plans.map(|name| name.to_string_lossy()).collect::<Vec<_>>().join(", ");
        bail!(
            "there is no kernel `{name}`; give the path of a descriptor, or one of: {names}\n\
             `run` and `check` also take a plan: {plans}"
        );
    }
    Ok(tilekiln_kernels::from_descriptor_file(path))
}

/// The kernels of these names, or with no names, every built-in one.
pub fn sources(names: &[String]) -> Result<Vec<Kernel>> {
    if names.is_empty() {
        return Ok(tilekiln_kernels::all());
    }
    names.iter().map(|name| source(name)).collect()
}

pub fn find(name: &str) -> Result<Entry> {
    // A descriptor may have a built-in kernel's name, but never gets its binaries.
    let library = built_in(name).map(|_| library()).transpose()?;
    entry(&source(name)?, library.as_ref())
}

/// As [`sources`].
pub fn find_all(names: &[String]) -> Result<Vec<Entry>> {
    if !names.is_empty() {
        return names.iter().map(|name| find(name)).collect();
    }
    let library = library()?;
    tilekiln_kernels::all().iter().map(|kernel| entry(kernel, Some(&library))).collect()
}

/// The kernel's verified tile IR.
pub fn tile_ir(kernel: &Kernel) -> Result<tile::Kernel, tilekiln_driver::Error> {
    let ir = kernel.build()?;
    tile::verify(&ir)?;
    Ok(ir)
}

fn built_in(name: &str) -> Option<Kernel> {
    tilekiln_kernels::all().into_iter().find(|kernel| kernel.name() == name)
}

fn library() -> Result<Library> {
    Ok(Library::embedded(embedded::MANIFEST, embedded::FILES)?)
}

pub fn entry(kernel: &Kernel, library: Option<&Library>) -> Result<Entry> {
    entry_of(tile_ir(kernel)?, library)
}

/// As [`entry`], from verified tile IR.
pub fn entry_of(ir: tile::Kernel, library: Option<&Library>) -> Result<Entry> {
    let ir = Arc::new(ir);
    let name = &ir.signature.name;
    let tuning = user_tuning().or(&BUILT_IN_TUNING, |kernel| library.is_some() && kernel == name);
    let embedded = library.map(|library| library.program(name)).transpose()?;
    let mut program = Program::new(ir.signature.clone()).with_tile_ir(ir.clone());
    for target in Target::all().iter().map(|target| target.name) {
        let schedule = tuning.schedule(name, target);
        let is_as_built = schedule == BUILT_IN_TUNING.schedule(name, target);
        if let Some(embedded) = embedded.as_ref().filter(|_| is_as_built) {
            let binaries =
                Numerics::COMPILED.iter().flat_map(|&mode| embedded.binary(target, mode));
            program = binaries.fold(program, Program::with_binary);
        }
        program = program.with_schedule(target, schedule);
    }
    let (source, compiler) = (ir.clone(), Compiler::new().with_tuning(tuning.clone()));
    let program = program
        .with_compiler(move |target, numerics| compile(&compiler, &source, target, numerics));
    Ok(Entry { ir, program, tuning })
}

fn compile(
    compiler: &Compiler,
    ir: &tile::Kernel,
    target: &str,
    numerics: Numerics,
) -> tilekiln_runtime::Result<Binary> {
    let refusal = |kind| {
        move |error: tilekiln_driver::Error| {
            // Whoever prints the runtime's error adds the first label.
            let drawn = error.to_string();
            tilekiln_runtime::Error::new(kind, drawn.trim_start_matches("error: "))
        }
    };
    let options = Options::new(target, numerics).map_err(refusal(ErrorKind::Invalid))?;
    // Without LLVM, a device may still have an embedded binary for its next target.
    options.check_tools().map_err(refusal(ErrorKind::Unsupported))?;
    let binary = compiler.compile_tile(ir, &options).map_err(refusal(ErrorKind::Failed))?;
    Ok(Binary::new(binary.entry, binary.bytes))
}
