//! The whole of a build script's work. It writes only under Cargo's target folder.

use crate::compiler::verified;
use crate::config::Config;
use crate::folder::MANIFEST_FILE;
use crate::{Compiler, Error, Manifest, Options, Tuning, launchers, serve_if_worker, watch};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, process};
use tilekiln_dsl::__private::Built;
use tilekiln_dsl::{Kernel, Plan};
use tilekiln_ir::{Diagnostic, tile};
use tilekiln_system::files;

const CONFIG_FILE: &str = "tilekiln.toml";
const TARGETS_VARIABLE: &str = "TILEKILN_TARGETS";
const OUTPUT_FOLDER: &str = "tilekiln";
const WATCHED_FOLDER: &str = "tilekiln-watched";
const RUST_FILE: &str = "tilekiln.rs";
const LAUNCHERS_FILE: &str = "tilekiln-launchers.rs";

/// Compiles kernels for the targets in the package's `tilekiln.toml`. Call it first in `build.rs`,
/// since it also does what [`serve_if_worker`] does.
///
/// `tilekiln_runtime::include_launchers!()` then gives the package a typed launcher for each.
///
/// The files go to `$OUT_DIR/tilekiln`, as [`Compiler::build`] lays them out. A package with a host
/// of its own embeds them with `include!(concat!(env!("OUT_DIR"), "/tilekiln.rs"))`, which defines
/// `MANIFEST: &str`, and `FILES: &[(&str, &[u8])]` with each path that the manifest names.
///
/// Schedules come from the package's [`Tuning::FILE`], if it has one.
///
/// The variable `TILEKILN_TARGETS`, a list with commas that may be empty, replaces the file's
/// targets. Without LLVM, AMD targets are left out with a warning. On an error this prints the
/// diagnostics and exits, which fails the build.
pub fn build_script(kernels: impl IntoIterator<Item = Kernel>) {
    build_script_for_part(kernels, |_| true, Path::new(""));
}

/// As [`build_script`], with a typed launcher for each plan too. A plan's steps may name `kernels`.
pub fn build_script_with_plans(
    kernels: impl IntoIterator<Item = Kernel>,
    plans: impl IntoIterator<Item = Plan>,
) {
    serve_if_worker();
    let kernels: Vec<_> = kernels.into_iter().collect();
    let plans: Vec<_> = plans.into_iter().map(|plan| plan.with_kernels(kernels.clone())).collect();
    exit_on_error(run(&kernels, &plans, &kernels, Path::new("")));
}

/// As [`build_script`], for one of several packages that divide `kernels` among them, and share the
/// `tilekiln.toml` and the tuning file in `folder`. This one gets those that `is_own` accepts.
pub fn build_script_for_part(
    kernels: impl IntoIterator<Item = Kernel>,
    is_own: impl Fn(&Kernel) -> bool,
    folder: &Path,
) {
    serve_if_worker();
    let all: Vec<_> = kernels.into_iter().collect();
    let own: Vec<_> = all.iter().filter(|kernel| is_own(kernel)).cloned().collect();
    exit_on_error(run(&own, &[], &all, folder));
}

fn exit_on_error(outcome: Result<(), Error>) {
    if let Err(error) = outcome {
        eprintln!("{error}");
        process::exit(1);
    }
}

fn run(listed: &[Kernel], plans: &[Plan], all: &[Kernel], settings: &Path) -> Result<(), Error> {
    let (config_file, tuning_file) = (settings.join(CONFIG_FILE), settings.join(Tuning::FILE));
    let out = env::var_os("OUT_DIR").map(PathBuf::from).ok_or_else(|| {
        Diagnostic::new("OUT_DIR is not set").with_help("call `build_script` from a build.rs")
    })?;
    let options = available(chosen_options(&config_file)?);
    let built = Error::collect(plans.iter().map(|plan| Ok(plan.build()?)))?;
    let launched = Error::collect(listed.iter().map(verified))?;
    let kernels = &with_those_of_plans(listed, &launched, &built);
    let tuning = tuning(&tuning_file, &[all, kernels].concat())?;
    let compiler = Compiler::new().with_cache(cache_folder(&out)).with_tuning(tuning);
    let folder = out.join(OUTPUT_FOLDER);
    // Kernels and targets that are gone must leave no files.
    fs::remove_dir_all(&folder).ok();
    let report = compiler.build(kernels, &options, &folder)?;
    let launchers = launchers::source(&launched, &built, RUST_FILE)?;
    for (file, text) in [(RUST_FILE, embedding(&report.manifest)), (LAUNCHERS_FILE, launchers)] {
        files::write(out.join(file), text.as_bytes()).map_err(Error::unwritten)?;
    }

    if !options.is_empty() {
        let (compiled, reused) = (report.compiled, report.reused);
        warn(&format!("{compiled} binaries compiled and {reused} reused, in {}", folder.display()));
    }
    watch::optional_file(&tuning_file, &out.join(WATCHED_FOLDER));
    println!("cargo::rerun-if-changed={}", config_file.display());
    for file in kernels.iter().flat_map(Kernel::files).chain(plans.iter().filter_map(Plan::file)) {
        println!("cargo::rerun-if-changed={}", file.display());
    }
    println!("cargo::rerun-if-env-changed={TARGETS_VARIABLE}");
    println!("cargo::rerun-if-env-changed=TILEKILN_LLVM");
    Ok(())
}

/// A kernel that several use is there once. Two of one name that differ both stay, and are refused later.
fn with_those_of_plans(
    listed: &[Kernel],
    launched: &[tile::Kernel],
    plans: &[Built],
) -> Vec<Kernel> {
    let mut seen: BTreeSet<_> = launched.iter().map(ToString::to_string).collect();
    let new =
        plans.iter().flat_map(|plan| &plan.kernels).filter(|(_, ir)| seen.insert(ir.to_string()));
    listed.iter().chain(new.map(|(kernel, _)| kernel)).cloned().collect()
}

fn warn(text: &str) {
    text.lines().for_each(|line| println!("cargo::warning={line}"));
}

fn tuning(file: &Path, kernels: &[Kernel]) -> Result<Tuning, Error> {
    if !file.exists() {
        return Ok(Tuning::default());
    }
    let tuning = Tuning::read(file)?;
    tuning.check_kernels(&kernels.iter().map(Kernel::name).collect::<Vec<_>>())?;
    Ok(tuning)
}

fn chosen_options(file: &Path) -> Result<Vec<Options>, Error> {
    let config = Config::read(file)?;
    let Some(list) = env::var_os(TARGETS_VARIABLE) else {
        return Options::list(&config.targets, &config.numerics);
    };
    let list = list.to_string_lossy();
    let names: Vec<_> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    Options::list(&names, &config.numerics).map_err(|error| {
        let mut diagnostics = error.diagnostics().to_vec();
        diagnostics.iter_mut().for_each(|one| one.message += &format!(" in {TARGETS_VARIABLE}"));
        diagnostics.into()
    })
}

/// Leaves out the targets whose tools are missing, and says so.
fn available(options: Vec<Options>) -> Vec<Options> {
    let Err(cause) = Error::collect(options.iter().map(Options::check_tools)) else {
        return options;
    };
    let (kept, left): (Vec<_>, Vec<_>) = options.into_iter().partition(|o| o.check_tools().is_ok());
    let mut names: Vec<_> = left.iter().map(Options::target).collect();
    names.dedup();
    warn(&format!("nothing is compiled for {}", names.join(", ")));
    cause.diagnostics().iter().for_each(|diagnostic| warn(&diagnostic.to_string()));
    warn(&format!("  then touch {CONFIG_FILE}, and build again"));
    kept
}

/// `OUT_DIR` lies in `TARGET/PROFILE/build`, and all profiles share `TARGET/tilekiln-cache`.
fn cache_folder(out: &Path) -> PathBuf {
    let build = out.ancestors().take(4).find(|folder| folder.ends_with("build"));
    build.and_then(|build| build.ancestors().nth(2)).unwrap_or(out).join("tilekiln-cache")
}

/// Paths are relative to the generated file, so that its text is the same in any folder.
fn embedding(manifest: &Manifest) -> String {
    let binaries = manifest.kernels.iter().flat_map(|kernel| &kernel.binaries);
    let files: String = binaries
        .map(|binary| {
            let (file, path) = (&binary.file, format!("{OUTPUT_FOLDER}/{}", binary.file));
            format!("    ({file:?}, include_bytes!({path:?})),\n")
        })
        .collect();
    format!(
        "/// The text of `{MANIFEST_FILE}`.\n\
         pub static MANIFEST: &str = include_str!(\"{OUTPUT_FOLDER}/{MANIFEST_FILE}\");\n\n\
         /// Each file that the manifest names, and its bytes.\n\
         pub static FILES: &[(&str, &[u8])] = &[\n{files}];\n"
    )
}
