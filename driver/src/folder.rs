//! Compiles many kernels for many targets, into a folder with a manifest.

use crate::cache::sha256;
use crate::compiler::verified;
use crate::{Binary, Compiler, Error, KernelEntry, Manifest, Options, earlier};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};
use tilekiln_dsl::Kernel;
use tilekiln_ir::manifest::check_size;
use tilekiln_ir::{Diagnostic, Numerics, tile};
use tilekiln_system::cache::Cache;
use tilekiln_system::files::Outputs;

pub(crate) const MANIFEST_FILE: &str = "manifest.json";

/// As much as a main thread has, since LLVM recurses deeply.
const STACK_BYTES: usize = 8 << 20;

/// What [`Compiler::build`] made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The contents of `manifest.json`.
    pub manifest: Manifest,
    /// The binaries that were written, by their paths in the manifest.
    pub files: Vec<String>,
    /// How many binaries were compiled.
    pub compiled: usize,
    /// How many came from the cache.
    pub reused: usize,
}

impl Compiler {
    /// Compiles every kernel with each of `options`, and writes `TARGET/NAME.EXT` and
    /// `manifest.json` into `folder`. Where a target is built in both modes, its `exact` files are
    /// `TARGET/NAME.exact.EXT`.
    ///
    /// The kernels and targets of an earlier build stay in the manifest. Where one of `kernels` has
    /// changed since, it is compiled for its earlier targets too. A `manifest.json` that is not
    /// tilekiln's is an error.
    ///
    /// Nothing is written unless all of them compile, no file is replaced until all are written, and
    /// each appears whole or not at all.
    pub fn build(
        &self,
        kernels: &[Kernel],
        options: &[Options],
        folder: &Path,
    ) -> Result<Report, Error> {
        let mut kernels = Error::collect(kernels.iter().map(verified))?;
        kernels.sort_by_key(|kernel| kernel.signature.name.to_ascii_lowercase());
        Error::collect(kernels.windows(2).map(|pair| check_distinct(&pair[0], &pair[1])))?;
        let options = distinct(options);
        // Before the work, so that a folder that cannot be used costs no time.
        earlier::kernels(folder)?;
        let jobs = kernels.iter().flat_map(|kernel| options.iter().map(move |&o| (kernel, o)));
        let mut binaries = self.compile_all(jobs)?;

        fs::create_dir_all(folder).map_err(|cause| Error::io("write", folder, &cause))?;
        // Builds into one folder take turns, on systems that can lock a folder.
        let _turn = File::open(folder).and_then(|handle| handle.lock().map(|()| handle));
        let (mut entries, mut again) = (earlier::kernels(folder)?, Vec::new());
        for kernel in &kernels {
            let mut entry = KernelEntry::new(kernel.signature.clone());
            entry.tile_ir_sha256 =
                Some(sha256(String::from_iter(kernel.builds().map(ToString::to_string))));
            let name = &kernel.signature.name;
            let namesake = |old: &KernelEntry| old.signature.name.eq_ignore_ascii_case(name);
            if let Some(old) = entries.iter().position(namesake).map(|at| entries.remove(at)) {
                let (kept, stale) = earlier::carry_over(folder, (old, &entry), kernel, &options)?;
                entry.binaries = kept;
                again.extend(stale.into_iter().map(|options| (kernel, options)));
            }
            entries.push(entry);
        }
        let rebuilt = self.compile_all(again.iter().map(|(kernel, options)| (*kernel, options)));
        binaries.extend(rebuilt.map_err(|error| explain_rebuild(&error, folder))?);

        mark_exact_files(&mut binaries);
        for entry in &mut entries {
            let own = binaries.iter().filter(|it| it.signature.name == entry.signature.name);
            entry.binaries.extend(own.map(|binary| binary.entry.clone()));
        }
        entries.sort_by_key(|entry| entry.signature.name.to_ascii_lowercase());
        let manifest = Manifest::new(entries);
        write_folder(folder, &binaries, &manifest)?;
        let files = binaries.iter().map(|binary| binary.entry.file.clone()).collect();
        let reused = binaries.iter().filter(|binary| binary.reused).count();
        Ok(Report { manifest, files, compiled: binaries.len() - reused, reused })
    }

    fn compile_all<'a>(
        &self,
        jobs: impl Iterator<Item = (&'a tile::Kernel, &'a Options)>,
    ) -> Result<Vec<Binary>, Error> {
        let jobs: Vec<_> = jobs.collect();
        let results = in_parallel(self.jobs, &jobs, |&(k, o)| self.compile_verified(k, o));
        self.cache.iter().filter(|_| !jobs.is_empty()).for_each(Cache::prune);
        Error::collect(results)
    }
}

fn explain_rebuild(error: &Error, folder: &Path) -> Error {
    let why = format!(
        "{} has an outdated binary for this target; delete it, or build into another folder",
        folder.display()
    );
    let mut diagnostics = error.diagnostics().to_vec();
    for diagnostic in &mut diagnostics {
        let before = diagnostic.help.take().map(|help| help + "; ").unwrap_or_default();
        diagnostic.help = Some(before + &why);
    }
    diagnostics.into()
}

/// Names that differ only in case would share a file on Windows and macOS.
fn check_distinct(first: &tile::Kernel, second: &tile::Kernel) -> Result<(), Error> {
    let name = &second.signature.name;
    if !first.signature.name.eq_ignore_ascii_case(name) {
        return Ok(());
    }
    let help = match first.location == second.location {
        true => "list it once, or give one a name with `.named`".into(),
        false => format!("the other is at {}; rename one of them", first.location),
    };
    let message = format!("two kernels are named `{name}`");
    Err(Diagnostic::new(message).at(&second.location).with_help(help).into())
}

fn distinct(options: &[Options]) -> Vec<&Options> {
    let mut kept: Vec<&Options> = Vec::new();
    for new in options {
        if !kept.iter().any(|old| (old.target(), old.numerics) == (new.target(), new.numerics)) {
            kept.push(new);
        }
    }
    kept
}

/// Where two modes would share a file, `fast` keeps it.
fn mark_exact_files(binaries: &mut [Binary]) {
    let fast = binaries.iter().filter(|binary| binary.entry.numerics == Numerics::Fast);
    let taken: BTreeSet<_> = fast.map(|binary| binary.entry.file.clone()).collect();
    for Binary { entry, .. } in binaries {
        if entry.numerics != Numerics::Fast
            && taken.contains(&entry.file)
            && let Some(dot) = entry.file.rfind('.')
        {
            entry.file.insert_str(dot, &format!(".{}", entry.numerics));
        }
    }
}

fn write_folder(folder: &Path, binaries: &[Binary], manifest: &Manifest) -> Result<(), Error> {
    let json = serde_json::to_string_pretty(manifest).map_err(Diagnostic::internal)? + "\n";
    check_size(&json).map_err(|cause| {
        let found = format!("cannot write {}: {cause}", folder.join(MANIFEST_FILE).display());
        Diagnostic::new(found).with_help("build fewer kernels or targets into one folder")
    })?;
    let files = binaries.iter().map(|binary| (binary.entry.file.as_str(), &binary.bytes[..]));
    let mut outputs = Outputs::default();
    for (file, bytes) in files.chain([(MANIFEST_FILE, json.as_bytes())]) {
        outputs.add(folder.join(file), bytes).map_err(Error::unwritten)?;
    }
    // If this stops half way, the old manifest's digests refuse the new binaries.
    outputs.finish().map_err(Error::unwritten)
}

/// `work` on each item, with the results in the items' order. This thread works too.
fn in_parallel<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        Some((index, work(items.get(index)?)))
    };
    let drain = || std::iter::from_fn(take).collect::<Vec<_>>();
    let mut results = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, drain);
        let others: Vec<_> = (1..threads.min(items.len())).flat_map(spawn).collect();
        let mut results = drain();
        for other in others {
            results.extend(other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        results
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
