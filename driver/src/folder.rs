//! Compiles many kernels for many targets, into a folder with a manifest.

use crate::cache::Cache;
use crate::compiler::verified;
use crate::files::stage;
use crate::{Binary, Compiler, Error, KernelEntry, Manifest, Options};
use sha2::{Digest, Sha256};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};
use tilekiln_dsl::Kernel;
use tilekiln_ir::{Diagnostic, Numerics, tile};

pub(crate) const MANIFEST_FILE: &str = "manifest.json";

/// As much as a main thread has, since LLVM recurses deeply.
const STACK_BYTES: usize = 8 << 20;

/// What [`Compiler::build`] made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The contents of `manifest.json`.
    pub manifest: Manifest,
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
        let jobs: Vec<_> =
            kernels.iter().flat_map(|kernel| options.iter().map(move |&o| (kernel, o))).collect();
        let results = in_parallel(self.jobs, &jobs, |&(k, o)| self.compile_verified(k, o));
        self.cache.iter().for_each(Cache::prune);
        let mut binaries = Error::collect(results)?;

        for binary in &mut binaries {
            name_by_mode(binary, &options);
            binary.entry.sha256 = Some(format!("{:x}", Sha256::digest(&binary.bytes)));
        }
        let entries = kernels.into_iter().map(|kernel| {
            let mut entry = KernelEntry::new(kernel.signature);
            let own =
                binaries.iter().filter(|binary| binary.signature.name == entry.signature.name);
            entry.binaries = own.map(|binary| binary.entry.clone()).collect();
            entry
        });
        let manifest = Manifest::new(entries.collect());
        write_folder(folder, &binaries, &manifest)?;
        let reused = binaries.iter().filter(|binary| binary.reused).count();
        Ok(Report { manifest, compiled: binaries.len() - reused, reused })
    }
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

fn name_by_mode(binary: &mut Binary, options: &[&Options]) {
    let entry = &mut binary.entry;
    let modes = options.iter().filter(|options| options.target() == entry.target).count();
    if let Some(dot) =
        entry.file.rfind('.').filter(|_| modes > 1 && entry.numerics != Numerics::Fast)
    {
        entry.file.insert_str(dot, &format!(".{}", entry.numerics));
    }
}

fn write_folder(folder: &Path, binaries: &[Binary], manifest: &Manifest) -> Result<(), Error> {
    let json = serde_json::to_string_pretty(manifest).map_err(Diagnostic::internal)? + "\n";
    let files = binaries.iter().map(|binary| (binary.entry.file.as_str(), &binary.bytes[..]));
    let staged = files.chain([(MANIFEST_FILE, json.as_bytes())]).map(|(file, bytes)| {
        let path = folder.join(file);
        Ok((stage(&path, bytes).map_err(|cause| Error::io("write", &path, &cause))?, path))
    });
    let staged = staged.collect::<Result<Vec<_>, Error>>()?;
    // An old manifest must not describe new binaries, if this stops half way.
    std::fs::remove_file(folder.join(MANIFEST_FILE)).ok();
    staged.into_iter().try_for_each(|(file, path)| {
        file.persist(&path).map_err(|failure| Error::io("write", &path, &failure.error))
    })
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
