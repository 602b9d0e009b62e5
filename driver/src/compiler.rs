//! Compiles one kernel: verification, the cache, and the choice of process.

use crate::cache::{self, sha256};
use crate::job::{Job, Product};
use crate::{BinaryEntry, Error, Options, Resources, Tuning, worker};
use serde::{Deserialize, Serialize};
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;
use std::{env, thread};
use tilekiln_dsl::Kernel;
use tilekiln_ir::signature::Signature;
use tilekiln_ir::{Diagnostic, tile};
use tilekiln_system::cache::Cache;

/// Compiles kernels. It keeps nothing between calls, except in its cache.
#[derive(Clone, Debug)]
pub struct Compiler {
    pub(crate) cache: Option<Cache>,
    pub(crate) jobs: usize,
    pub(crate) worker: Option<worker::Worker>,
    pub(crate) tuning: Tuning,
}

/// One kernel, compiled for one target and mode.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Binary {
    /// The kernel's name, arguments and grid.
    pub signature: Signature,
    /// How to launch it.
    pub entry: BinaryEntry,
    /// The SPIR-V module, code object or PTX text.
    pub bytes: Vec<u8>,
    /// Whether it came from the cache.
    pub reused: bool,
}

impl Binary {
    /// The registers and memory of an AMD code object. For other targets, the driver decides them.
    pub fn resources(&self) -> Option<Resources> {
        Resources::read(&self.bytes).ok()
    }
}

/// A form of a kernel that can be printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Stage {
    /// The tile IR, which is the same for every target.
    Tile,
    /// The placed IR, in which every decision of lowering is written down.
    Placed,
    /// The placed IR after each pass, under a comment that names the pass.
    Passes,
    /// The lane IR.
    Lane,
    /// An AMD target's LLVM IR, before LLVM optimises it.
    Llvm,
    /// SPIR-V assembly, AMDGCN assembly or PTX.
    Asm,
}

impl FromStr for Stage {
    type Err = Diagnostic;

    fn from_str(name: &str) -> Result<Stage, Diagnostic> {
        match name {
            "tile" => Ok(Stage::Tile),
            "placed" => Ok(Stage::Placed),
            "lane" => Ok(Stage::Lane),
            "llvm" => Ok(Stage::Llvm),
            "asm" => Ok(Stage::Asm),
            _ => Err(Diagnostic::new(format!("unknown stage `{name}`"))
                .with_help("the stages are tile, placed, lane, llvm and asm")),
        }
    }
}

impl Default for Compiler {
    fn default() -> Compiler {
        Compiler::new()
    }
}

impl Compiler {
    /// A compiler with no cache. It runs `NUM_JOBS` jobs at once, as Cargo tells a build script,
    /// or else one for each core.
    pub fn new() -> Compiler {
        let asked = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok());
        let jobs = asked.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get);
        Compiler { cache: None, jobs, worker: worker::program(), tuning: Tuning::default() }
    }

    /// Keeps binaries in `folder`, up to 256 MiB. Any number of processes may share it.
    #[must_use]
    pub fn with_cache(self, folder: impl Into<PathBuf>) -> Compiler {
        Compiler { cache: Some(Cache::new(folder.into())), ..self }
    }

    /// Runs LLVM in this program, which calls `serve_as_worker`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_worker(self, program: PathBuf, arguments: Vec<String>) -> Compiler {
        Compiler { worker: Some(worker::Worker { program, arguments }), ..self }
    }

    /// Compiles each kernel with the schedule that `tuning` gives its name, if there is one.
    #[must_use]
    pub fn with_tuning(self, tuning: Tuning) -> Compiler {
        Compiler { tuning, ..self }
    }

    /// Compiles a kernel, or finds it in the cache.
    pub fn compile(&self, kernel: &Kernel, options: &Options) -> Result<Binary, Error> {
        self.compile_tile(&kernel.build()?, options)
    }

    /// As [`Compiler::compile`], from tile IR.
    pub fn compile_tile(&self, kernel: &tile::Kernel, options: &Options) -> Result<Binary, Error> {
        tile::verify(kernel)?;
        let binary = self.compile_verified(kernel, options)?;
        self.cache.iter().filter(|_| !binary.reused).for_each(Cache::prune);
        Ok(binary)
    }

    /// A stage of a kernel, as text.
    pub fn emit(&self, kernel: &Kernel, options: &Options, stage: Stage) -> Result<String, Error> {
        let kernel = &verified(kernel)?;
        let options = &self.tuned(kernel, options);
        let text = self.run(&Job { kernel, options, stage: Some(stage) })?;
        Ok(String::from_utf8_lossy(&text.bytes).into_owned())
    }

    pub(crate) fn compile_verified(
        &self,
        kernel: &tile::Kernel,
        options: &Options,
    ) -> Result<Binary, Error> {
        let options = &self.tuned(kernel, options);
        let key = cache::key(kernel, options)?;
        let cached = self.cache.as_ref().and_then(|cache| Product::decode(&cache.get(&key)?));
        let reused = cached.is_some();
        let product = cached.map_or_else(|| self.run(&Job { kernel, options, stage: None }), Ok)?;
        self.cache.iter().filter(|_| !reused).for_each(|cache| cache.put(&key, &product.encode()));

        let (target, signature) = (options.target, kernel.signature.clone());
        let (stem, extension) = (file_stem(&signature.name), target.family.extension());
        let file = format!("{}/{stem}.{extension}", target.name);
        let mut entry = BinaryEntry::new(target.name.into(), options.numerics, file, product.abi);
        (entry.features, entry.sha256) = (product.features, sha256(&product.bytes));
        entry.declare_steps(&product.steps);
        Ok(Binary { signature, entry, bytes: product.bytes, reused })
    }

    fn tuned(&self, kernel: &tile::Kernel, options: &Options) -> Options {
        match self.tuning.entry(&kernel.signature.name, options.target.name) {
            Some(entry) => options.clone().with_schedule(entry.schedule.clone()),
            None => options.clone(),
        }
    }

    fn run(&self, job: &Job<'_>) -> Result<Product, Error> {
        let made = match &self.worker {
            Some(program) if job.may_end_process() => worker::run(program, job),
            _ => job.run(),
        };
        Ok(made.map_err(|diagnostic| job.explain(self.blame_tuning(job, diagnostic)))?)
    }

    /// Moves an error to the tuning file, if the kernel is lowered without its entry there.
    fn blame_tuning(&self, job: &Job<'_>, mut diagnostic: Diagnostic) -> Diagnostic {
        let entry = self.tuning.entry(&job.kernel.signature.name, job.options.target.name);
        let lowers = |options| Job { options, stage: Some(Stage::Lane), ..*job }.run().is_ok();
        let untuned = job.options.clone().with_schedule(Default::default());
        if let Some(entry) = entry.filter(|_| !lowers(job.options) && lowers(&untuned)) {
            diagnostic.location = entry.place.clone();
            let before = diagnostic.help.map(|help| help + "; ").unwrap_or_default();
            diagnostic.help = Some(before + "change this schedule, or remove it");
        }
        diagnostic
    }
}

/// The kernel's tile IR. Verification also vouches for its name, which becomes a file's.
pub(crate) fn verified(kernel: &Kernel) -> Result<tile::Kernel, Error> {
    let kernel = kernel.build()?;
    tile::verify(&kernel)?;
    Ok(kernel)
}

/// Windows takes a file named `aux` or `com1`, with any extension, for a device. No kernel's name
/// has a hyphen.
fn file_stem(name: &str) -> String {
    if !cfg!(windows) {
        return name.to_owned();
    }
    match name.to_ascii_lowercase().as_bytes() {
        b"con" | b"prn" | b"aux" | b"nul" => format!("{name}-kernel"),
        [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9'] => {
            format!("{name}-kernel")
        }
        _ => name.to_owned(),
    }
}
