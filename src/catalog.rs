//! Turns the KERNEL of a command line into a kernel, with whatever binaries `cargo build` embedded
//! for it. Any other binary is compiled when it is needed.

use anyhow::{Result, bail};
use std::path::Path;
use std::sync::Arc;
use tilekiln_driver::{Compiler, Options};
use tilekiln_dsl::Kernel;
use tilekiln_ir::{Numerics, tile};
use tilekiln_runtime::{Binary, ErrorKind, Library, Program};

mod embedded {
    include!(concat!(env!("OUT_DIR"), "/tilekiln.rs"));
}

/// A valid kernel, ready for any device.
pub struct Entry {
    pub ir: Arc<tile::Kernel>,
    pub program: Program,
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
    let program = match library {
        Some(library) => library.program(&ir.signature.name)?,
        None => Program::new(ir.signature.clone()),
    };
    let source = ir.clone();
    let program = program.with_compiler(move |target, numerics| compile(&source, target, numerics));
    Ok(Entry { program: program.with_tile_ir(ir.clone()), ir })
}

fn compile(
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
    let binary = Compiler::new().compile_tile(ir, &options).map_err(refusal(ErrorKind::Failed))?;
    Ok(Binary::new(binary.entry, binary.bytes))
}
