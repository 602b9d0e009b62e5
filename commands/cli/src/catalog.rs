//! Turns the KERNEL of a command line into a kernel, with whatever binaries `cargo build` embedded
//! for it. Any other binary is compiled when it is needed.
//!
//! A schedule comes from the user's tuning file. Failing that, a built-in kernel has the one that
//! `cargo build` read.

use crate::data::picture::Codecs;
use anyhow::{Result, bail};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use tilekiln_driver::{Compiler, Options, Tuning};
use tilekiln_dsl::__private::{Shelf, specialisation};
use tilekiln_dsl::Kernel;
use tilekiln_ir::{Numerics, Target, tile};
use tilekiln_runtime::{Binary, ErrorKind, Library, Program};

static CURRENT: OnceLock<Catalog> = OnceLock::new();
static USER_TUNING: OnceLock<Tuning> = OnceLock::new();

/// What is built into a program.
#[derive(Clone, Default)]
pub struct Catalog {
    pub kernels: Vec<Kernel>,
    /// Kernels that are only found by name, and are compiled when they are needed.
    pub library: Vec<Kernel>,
    /// The path and text of each descriptor that a user's may extend.
    pub descriptors: &'static [(&'static str, &'static str)],
    /// The path and text of each plan.
    pub plans: &'static [(&'static str, &'static str)],
    /// The kernels with which `auto` tests a device.
    pub self_tests: &'static [&'static str],
    /// Binaries of `kernels`.
    pub embedded: Option<fn() -> tilekiln_runtime::Result<Library>>,
    /// The schedules of those binaries.
    pub tuning: Tuning,
    pub pictures: Option<Codecs>,
}

/// A valid kernel, ready for any device.
pub struct Entry {
    pub ir: Arc<tile::Kernel>,
    pub program: Program,
    /// The schedules of its binaries.
    pub tuning: Tuning,
}

/// The catalog of the running program.
pub fn catalog() -> &'static Catalog {
    CURRENT.get_or_init(Catalog::default)
}

/// Gives the user's schedules to every kernel that is found from now on. Only the first call counts.
pub fn use_tuning(tuning: Tuning) {
    USER_TUNING.get_or_init(|| tuning);
}

fn user_tuning() -> Tuning {
    USER_TUNING.get().cloned().unwrap_or_default()
}

impl Catalog {
    /// Makes this the catalog of the running program. Only the first call counts.
    pub fn install(self) {
        CURRENT.get_or_init(|| self);
    }

    /// The schedules for the KERNELs of these names, or with no names, for the built-in ones.
    pub fn tuning(&self, names: &[String]) -> Tuning {
        let given = |kernel: &str| names.is_empty() || names.iter().any(|name| name == kernel);
        user_tuning().or(&self.tuning, given)
    }

    /// All that is found by name.
    pub fn shelf(&self) -> Shelf {
        Shelf {
            kernels: [&self.kernels[..], &self.library].concat(),
            descriptors: self.descriptors,
            is_closed: false,
        }
    }

    /// A kernel that has not been checked yet.
    pub fn source(&self, name: &str) -> Result<Kernel> {
        let (shelf, here) = (self.shelf(), Path::new(""));
        if let Some(kernel) = shelf.find(name, here)? {
            return Ok(kernel);
        }
        let path = Path::new(specialisation(name, here).map_or(name, |it| it.0));
        if !path.exists()
            && path.extension().is_none()
            && path.parent().is_some_and(|it| it == "" || it == "nn")
        {
            let names =
                shelf.kernels.iter().map(Kernel::name).chain(shelf.shipped().map(|it| it.0));
            let (name, names) = (path.display(), Vec::from_iter(names).join(", "));
            let plans = self.plans.iter().filter_map(|plan| Path::new(plan.0).file_stem());
            let mut plans = plans.map(|name| name.to_string_lossy()).collect::<Vec<_>>().join(", ");
            if !plans.is_empty() {
                plans.insert_str(0, "\nmost commands also take a plan: ");
            }
            bail!(
                "there is no kernel `{name}`; give the path of a descriptor, or one of: {names}{plans}"
            );
        }
        // Building it says why it cannot be read.
        Ok(shelf.descriptor(path))
    }

    /// A kernel of a plan, with its binaries if it is a built-in one.
    pub fn entry_of(&self, ir: tile::Kernel) -> Result<Entry> {
        tile::verify(&ir).map_err(tilekiln_driver::Error::from)?;
        let built_in =
            self.built_in(&ir.signature.name).map(|it| self.find(it.name())).transpose()?;
        Ok(built_in
            .filter(|it| it.ir.to_string() == ir.to_string())
            .unwrap_or_else(|| Entry::of(ir)))
    }

    /// The kernels of these names, or with no names, every built-in one.
    pub fn sources(&self, names: &[String]) -> Result<Vec<Kernel>> {
        if names.is_empty() {
            return Ok(self.kernels.clone());
        }
        names.iter().map(|name| self.source(name)).collect()
    }

    pub fn find(&self, name: &str) -> Result<Entry> {
        match self.built_in(name) {
            Some(kernel) => self.built_in_entry(kernel, self.binaries()?.as_ref()),
            // A descriptor may have a built-in kernel's name, but never gets its binaries.
            None => Entry::new(&self.source(name)?),
        }
    }

    /// As [`Catalog::sources`].
    pub fn find_all(&self, names: &[String]) -> Result<Vec<Entry>> {
        if !names.is_empty() {
            return names.iter().map(|name| self.find(name)).collect();
        }
        let library = self.binaries()?;
        self.kernels.iter().map(|kernel| self.built_in_entry(kernel, library.as_ref())).collect()
    }

    pub fn built_in(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.name() == name)
    }

    fn binaries(&self) -> Result<Option<Library>> {
        Ok(self.embedded.map(|library| library()).transpose()?)
    }

    fn built_in_entry(&self, kernel: &Kernel, library: Option<&Library>) -> Result<Entry> {
        let name = kernel.name();
        let tuning = user_tuning().or(&self.tuning, |kernel| kernel == name);
        let mut entry = Entry::tuned(tile_ir(kernel)?, tuning);
        let Some(library) = library else { return Ok(entry) };
        let embedded = library.program(name)?;
        for target in Target::all().iter().map(|target| target.name) {
            if entry.tuning.schedule(name, target) == self.tuning.schedule(name, target) {
                let binaries =
                    Numerics::COMPILED.iter().flat_map(|&mode| embedded.binary(target, mode));
                entry.program = binaries.fold(entry.program, with_own_binary);
            }
        }
        Ok(entry)
    }
}

/// The kernel's verified tile IR.
pub fn tile_ir(kernel: &Kernel) -> Result<tile::Kernel, tilekiln_driver::Error> {
    let ir = kernel.build()?;
    tile::verify(&ir)?;
    Ok(ir)
}

impl Entry {
    /// A kernel that is not built in.
    pub fn new(kernel: &Kernel) -> Result<Entry> {
        Ok(Entry::of(tile_ir(kernel)?))
    }

    /// As [`Entry::new`], from verified tile IR.
    pub fn of(ir: tile::Kernel) -> Entry {
        Entry::tuned(ir, user_tuning())
    }

    fn tuned(ir: tile::Kernel, tuning: Tuning) -> Entry {
        let ir = Arc::new(ir);
        let mut program = Program::new(ir.signature.clone()).with_tile_ir(ir.clone());
        for target in Target::all().iter().map(|target| target.name) {
            program = program.with_schedule(target, tuning.schedule(&ir.signature.name, target));
        }
        let (source, compiler) = (ir.clone(), Compiler::new().with_tuning(tuning.clone()));
        let compile = move |target: &str, numerics| compile(&compiler, &source, target, numerics);
        #[allow(unsafe_code)]
        // SAFETY: this is our compiler, on the tile IR whose signature the program has.
        let program = unsafe { program.with_compiler(compile) };
        Entry { ir, program, tuning }
    }
}

/// Adds a binary that our compiler made of the program's own kernel.
#[allow(unsafe_code)]
pub(crate) fn with_own_binary(program: Program, binary: Binary) -> Program {
    // SAFETY: each caller has it from this process's compiler, or from the build script's.
    unsafe { program.with_binary(binary) }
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

#[cfg(test)]
mod tests {
    use super::*;
    use tilekiln_dsl::{F32, Tile};

    #[test]
    fn a_file_has_only_the_operations_of_its_own_kernel() {
        let folder = tempfile::tempdir().unwrap();
        let text = "version = 1
            tensor = [{ name = 'x', type = 'f32', shape = [4], output = true }]
            phase = [{ name = 'y', value = 'act(x)', epilogue = ['store(x)'] }]";
        let paths = ["a.toml", "b.toml", "c.toml"].map(|name| folder.path().join(name));
        paths.iter().for_each(|path| std::fs::write(path, text).unwrap());
        let listed = paths.iter().zip([2.0, 3.0]).map(|(path, factor)| {
            let scaled = move |x: Tile<F32>| x * factor;
            Kernel::from_descriptor_file(path).with_operation("act", ["x"], scaled)
        });
        let catalog = Catalog { kernels: listed.collect(), ..Catalog::default() };
        let printed = |kernel: &Kernel| kernel.build().unwrap().to_string();
        for (path, listed) in paths.iter().zip(&catalog.kernels) {
            assert_eq!(printed(&catalog.shelf().descriptor(path)), printed(listed));
        }
        let errors = catalog.shelf().descriptor(&paths[2]).build().unwrap_err();
        assert_eq!(errors[0].message, "unknown operation `act`");
    }
}
