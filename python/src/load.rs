//! Finds what `load` names, opens its device, and compiles it.

use crate::arguments::Scalars;
use crate::error::{Error, Result};
use crate::kernel::Single;
use crate::place::{Place, lock};
use crate::plan::Chain;
use crate::weights::Weights;
use crate::{Engine, Layer};
use etcetera::BaseStrategy;
use pyo3::prelude::*;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use tilekiln_driver::{Compiler, Options, Tuning};
use tilekiln_dsl::__private::Shelf;
use tilekiln_dsl::Plan;
use tilekiln_ir::{Numerics, Target, tile};
use tilekiln_runtime::plan::read_weights;
use tilekiln_runtime::{Auto, Binary, Device, ErrorKind, Library, LoadOptions, Program};

/// Names the folder of compiled binaries, in place of the user's own. If it is empty, none is kept.
const CACHE_VARIABLE: &str = "TILEKILN_CACHE";
const SELF_TESTS: [&str; 2] = ["matmul_f16", "matmul_e4m3"];

static SHELF: LazyLock<Shelf> = LazyLock::new(|| Shelf {
    kernels: [tilekiln_kernels::all(), tilekiln_kernels::library::all()].concat(),
    descriptors: tilekiln_kernels::DESCRIPTORS,
    is_closed: false,
});

/// By the name that opened each.
static PLACES: Mutex<BTreeMap<String, Arc<Place>>> = Mutex::new(BTreeMap::new());

/// The arguments of `tilekiln.load`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request<'py> {
    settings: Settings,
    weights: Bound<'py, PyAny>,
    prefix: String,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    source: PathBuf,
    device: String,
    /// Each as an expression.
    parameters: Vec<(String, String)>,
    numerics: String,
    target: Option<String>,
    kernel: Option<String>,
    tuning: Option<PathBuf>,
    /// A program that serves as LLVM's worker, and its arguments.
    worker: Option<(PathBuf, Vec<String>)>,
}

/// A request that needs no Python.
pub struct Owned(Settings, Weights);

impl Request<'_> {
    pub fn into_owned(self) -> PyResult<Owned> {
        Ok(Owned(self.settings, Weights::new(&self.weights, self.prefix)?))
    }
}

pub struct Loader {
    compiler: Compiler,
    tuning: Tuning,
    options: LoadOptions,
    /// The runtime passes on only the text of the compiler's error.
    failure: Arc<Mutex<Option<tilekiln_driver::Error>>>,
}

impl Loader {
    fn new(settings: &Settings) -> Result<Loader> {
        let numerics = Numerics::ALL.iter().find(|mode| mode.name() == settings.numerics);
        let numerics =
            numerics.ok_or_else(|| Error::about("numerics", "must be fast, exact or vendor"))?;
        let options = settings
            .target
            .iter()
            .fold(LoadOptions::new().numerics(*numerics), LoadOptions::target);
        let tuning = settings.tuning.as_deref().map(Tuning::read).transpose()?.unwrap_or_default();
        let cache = match std::env::var_os(CACHE_VARIABLE) {
            Some(folder) => (!folder.is_empty()).then(|| folder.into()),
            None => etcetera::choose_base_strategy()
                .ok()
                .map(|it| it.cache_dir().join("tilekiln/binaries")),
        };
        let compiler = cache
            .into_iter()
            .fold(Compiler::new().with_tuning(tuning.clone()), Compiler::with_cache);
        let compiler = settings
            .worker
            .clone()
            .into_iter()
            .fold(compiler, |it, worker| it.with_worker(worker.0, worker.1));
        Ok(Loader { compiler, tuning, options, failure: Arc::default() })
    }

    #[allow(unsafe_code)]
    pub fn program(&self, ir: Arc<tile::Kernel>) -> Program {
        let (compiler, failure) = (self.compiler.clone(), self.failure.clone());
        let mut program = Program::new(ir.signature.clone()).with_tile_ir(ir.clone());
        for Target { name, .. } in Target::all() {
            program = program.with_schedule(name, self.tuning.schedule(&ir.signature.name, name));
        }
        let compile = move |target: &str, numerics| {
            let refusal =
                |kind, error| tilekiln_runtime::Error::new(kind, lock(&failure).insert(error));
            let options =
                Options::new(target, numerics).map_err(|it| refusal(ErrorKind::Invalid, it))?;
            // Without LLVM, a device may have another target.
            options
                .check_tools()
                .map_err(|it| tilekiln_runtime::Error::new(ErrorKind::Unsupported, it))?;
            let binary = compiler
                .compile_tile(&ir, &options)
                .map_err(|it| refusal(ErrorKind::Failed, it))?;
            Ok(Binary::new(binary.entry, binary.bytes))
        };
        // SAFETY: this is our compiler, on the tile IR whose signature the program has.
        unsafe { program.with_compiler(compile) }
    }

    pub fn compiling<T>(
        &self,
        load: impl FnOnce(&LoadOptions) -> tilekiln_runtime::Result<T>,
    ) -> Result<T> {
        lock(&self.failure).take();
        load(&self.options)
            .map_err(|error| lock(&self.failure).take().map_or_else(|| error.into(), Error::from))
    }

    /// `built` are the programs of a manifest, for which `auto` needs a device that they were built for.
    fn place(
        &self,
        Settings { device, target, numerics, .. }: &Settings,
        built: &[Program],
    ) -> Result<Arc<Place>> {
        let device = if device == "auto" && numerics == "vendor" { "cpu" } else { device };
        let targets = built.iter().flat_map(Program::entries).map(|it| &*it.target);
        let choices = if device == "auto" {
            format!("{target:?}{}", String::from_iter(targets))
        } else {
            String::new()
        };
        let (key, mut places) = (format!("{device}{choices}"), lock(&PLACES));
        if let Some(known) = places.get(&key) {
            return Ok(known.clone());
        }
        let opened = if device == "auto" {
            let mut auto = target.iter().fold(Auto::new(), Auto::target).for_programs(built);
            for kernel in SHELF
                .kernels
                .iter()
                .filter(|it| built.is_empty() && SELF_TESTS.contains(&it.name()))
            {
                auto = auto.self_test(self.program(kernel.build()?.into()));
            }
            auto.open()?.0
        } else {
            Device::open(device)?
        };
        Ok(places.entry(key).or_insert(Arc::new(Place::new(opened))).clone())
    }
}

fn find_plan(source: &Path) -> Option<Plan> {
    let plan = Plan::find(source, tilekiln_kernels::PLANS)?;
    Some(plan.with_kernels(SHELF.kernels.clone()).with_library(SHELF.descriptors))
}

/// The program of a manifest, if `source` is one or its folder.
#[allow(unsafe_code)]
fn find_built(Settings { source, kernel, parameters, .. }: &Settings) -> Result<Option<Program>> {
    let file = if source.is_dir() { source.join("manifest.json") } else { source.clone() };
    if !file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"))
        || source.is_dir() && !file.exists()
    {
        return kernel.as_ref().map_or(Ok(None), |_| {
            Err(Error::about("kernel", "chooses among the kernels of a manifest, and this is none"))
        });
    } else if !parameters.is_empty() {
        return Err(Error::about("parameters", "cannot change a kernel that is built already"));
    }
    // SAFETY: binaries are code, which the caller trusts as it does a module that it imports.
    let library = unsafe { Library::open_file(&file) }?;
    match (kernel, library.programs()) {
        (Some(name), _) => Ok(Some(library.program(name)?)),
        (None, [only]) => Ok(Some(only.clone())),
        (None, all) => Err(Error::about(
            "kernel",
            format_args!(
                "must name one of {}",
                Vec::from_iter(all.iter().map(Program::name)).join(", ")
            ),
        )),
    }
}

impl Owned {
    pub fn load(self) -> Result<Layer> {
        let Owned(settings, weights) = self;
        let (loader, built) = (Loader::new(&settings)?, find_built(&settings)?);
        if let Some(plan) = find_plan(&settings.source) {
            let number = |(name, text): &(String, String)| {
                text.parse()
                    .map(|value| (name.clone(), value))
                    .map_err(|_| Error::about(name, "is a plan's parameter, and must be a number"))
            };
            let (set, place) = (
                settings.parameters.iter().map(number).collect::<Result<Scalars>>()?,
                loader.place(&settings, &[])?,
            );
            return Ok(Layer {
                engine: Engine::Plan(Chain::new(&place, plan, set, loader, weights)?.into()),
                place,
            });
        }
        let (program, ir) = match &built {
            Some(program) => (program.clone(), None),
            None => {
                let (name, here) = (settings.source.to_string_lossy(), Path::new(""));
                let found = SHELF
                    .find(&name, here)
                    .and_then(|it| it.ok_or_else(|| SHELF.missing(&name, here)));
                let kernel = found.map_err(|it| vec![it])?;
                let ir = Arc::new(
                    settings
                        .parameters
                        .iter()
                        .fold(kernel, |kernel, it| kernel.with_parameter(&it.0, &it.1))
                        .build()?,
                );
                (loader.program(ir.clone()), Some(ir))
            }
        };
        let (signature, place) = (program.signature(), loader.place(&settings, built.as_slice())?);
        let weights = read_weights(signature, &signature.weight_names(""), &weights)?;
        let kernel = loader.compiling(|options| place.device.load(&program, options))?;
        let packed = kernel.pack_in_order(&weights)?;
        Ok(Layer { engine: Engine::Kernel(Single::new(kernel, ir, packed)), place })
    }
}
