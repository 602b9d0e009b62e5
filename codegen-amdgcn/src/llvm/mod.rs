//! Finds LLVM and its linker at run time.
//!
//! No inkwell function may be called before [`Toolchain::find`] has succeeded.

mod forward;
pub mod options;
pub mod raw;

use inkwell::targets::{InitializationConfig, Target};
use std::env::consts::{DLL_SUFFIX, EXE_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs, io};
use tilekiln_ir::Diagnostic;

/// The version whose C interface and intrinsics this crate is written for.
const MAJOR_VERSION: u32 = 22;

/// A loaded LLVM library, and a linker for its objects.
#[derive(Debug)]
pub struct Toolchain {
    version: String,
    linker: PathBuf,
}

impl Toolchain {
    /// Loads the library that `TILEKILN_LLVM` names if it is set, and otherwise the Rust
    /// toolchain's or the system's. The error says what was tried, and what to install.
    pub fn find() -> Result<&'static Toolchain, Diagnostic> {
        static FOUND: OnceLock<Result<Toolchain, Diagnostic>> = OnceLock::new();
        FOUND.get_or_init(Toolchain::search).as_ref().map_err(Diagnostic::clone)
    }

    /// Tells apart the libraries and linkers that may give different code objects.
    pub fn version(&self) -> &str {
        &self.version
    }

    fn search() -> Result<Toolchain, Diagnostic> {
        let sysroot = rust_sysroot();
        let (library, [major, minor, patch]) = load_library(sysroot.as_deref())?;
        Target::initialize_amd_gpu(&InitializationConfig::default());
        let (linker, linker_version) = find_linker(&library, sysroot.as_deref())?;
        let file = library.file_name().unwrap_or_default().display();
        let version = format!("LLVM {major}.{minor}.{patch} ({file}), {linker_version}");
        Ok(Toolchain { version, linker })
    }

    /// Makes a code object, which is a shared library, of a relocatable object.
    pub(crate) fn link(&self, object: &[u8]) -> Result<Vec<u8>, Diagnostic> {
        let link = || {
            let folder = tempfile::tempdir()?;
            let [input, output] = ["kernel.o", "kernel.hsaco"].map(|name| folder.path().join(name));
            fs::write(&input, object)?;
            let mut command = lld(&self.linker);
            command.args(["-shared", "--no-undefined", "--threads=1"]);
            let run = command.arg(&input).arg("-o").arg(&output).output()?;
            if !run.status.success() {
                return Err(io::Error::other(String::from_utf8_lossy(&run.stderr).trim()));
            }
            fs::read(output)
        };
        link().map_err(|cause| {
            Diagnostic::new(format!("cannot link with {}: {cause}", self.linker.display()))
        })
    }
}

fn rust_sysroot() -> Option<PathBuf> {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let output = Command::new(rustc).args(["--print", "sysroot"]).output().ok()?;
    let text = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
    Some(text.trim_end().into())
}

fn load_library(sysroot: Option<&Path>) -> Result<(PathBuf, [u32; 3]), Diagnostic> {
    let mut tried = String::new();
    for path in library_candidates(sysroot) {
        match forward::load(&path, MAJOR_VERSION) {
            Ok(version) => return Ok((path, version)),
            Err(cause) => tried += &format!("\n  {cause}"),
        }
    }
    let message = format!("AMD targets need LLVM {MAJOR_VERSION}, which was not found:{tried}");
    Err(Diagnostic::new(message).with_help(format!(
        "install Rust 1.95 with rustup on Linux, or LLVM and LLD {MAJOR_VERSION} (on Debian, \
         `libllvm{MAJOR_VERSION}` and `lld-{MAJOR_VERSION}`), or set TILEKILN_LLVM to the library"
    )))
}

fn library_candidates(sysroot: Option<&Path>) -> Vec<PathBuf> {
    if let Some(chosen) = env::var_os("TILEKILN_LLVM").filter(|path| !path.is_empty()) {
        let inside = libraries_in(Path::new(&chosen));
        return if inside.is_empty() { vec![chosen.into()] } else { inside };
    }
    let system = if cfg!(windows) {
        vec!["LLVM-C.dll".to_owned()]
    } else {
        vec![format!("libLLVM.so.{MAJOR_VERSION}.1"), format!("libLLVM{DLL_SUFFIX}")]
    };
    let bundled = sysroot.into_iter().flat_map(|sysroot| libraries_in(&sysroot.join("lib")));
    bundled.chain(system.into_iter().map(PathBuf::from)).collect()
}

/// In reverse order of name, which puts `libLLVM.so.N` before the linker script `libLLVM-N.so`.
fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    let mut found = entries(folder);
    found.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.trim_start_matches("lib");
        (name.starts_with("LLVM.") || name.starts_with("LLVM-")) && name.contains(DLL_SUFFIX)
    });
    found.reverse();
    found
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The first linker that runs, and its version.
fn find_linker(library: &Path, sysroot: Option<&Path>) -> Result<(PathBuf, String), Diagnostic> {
    let bundled = sysroot.into_iter().flat_map(|sysroot| entries(&sysroot.join("lib/rustlib")));
    let bundled = bundled.map(|platform| platform.join(format!("bin/rust-lld{EXE_SUFFIX}")));
    let prefix = library.ancestors().nth(2).filter(|prefix| !prefix.as_os_str().is_empty());
    let beside = prefix.map(|prefix| prefix.join(format!("bin/ld.lld{EXE_SUFFIX}")));
    let on_path = [format!("ld.lld-{MAJOR_VERSION}").into(), "ld.lld".into()];
    let found = bundled.chain(beside).chain(on_path).find_map(|path| {
        let output = lld(&path).arg("--version").output().ok()?;
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        output.status.success().then_some((path, version))
    });
    found.ok_or_else(|| {
        Diagnostic::new("AMD targets need the linker `rust-lld` or `ld.lld`, which was not found")
            .with_help(format!(
                "install Rust with rustup, or LLD (on Debian, `lld-{MAJOR_VERSION}`)"
            ))
    })
}

fn lld(path: &Path) -> Command {
    let mut command = Command::new(path);
    command.args(["-flavor", "gnu"]);
    command
}
