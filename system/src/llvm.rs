//! Finds LLVM's shared library and its linker at run time, so that nothing links against them.

#![allow(unsafe_code)]

use libloading::Library;
use std::env::consts::{DLL_SUFFIX, EXE_SUFFIX};
use std::error::Error;
use std::ffi::c_uint;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, iter};

/// Where the Rust toolchain lies, if `rustc` runs.
static SYSROOT: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let output = Command::new(rustc).args(["--print", "sysroot"]).output().ok()?;
    let text = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
    Some(text.trim_end().into())
});

/// How many major versions, from the least that will do, are looked for by the system's names.
const NAMED_VERSIONS: usize = 4;

/// A loaded library.
pub struct Llvm {
    /// The path or name that it was loaded by.
    pub path: PathBuf,
    /// Major, minor and patch.
    pub version: [u32; 3],
    /// It must outlive every function that is taken from it.
    pub library: Library,
}

/// What `bind` makes of the first library that has one of these major versions, and in which it
/// finds its functions.
///
/// If `TILEKILN_LLVM` is set, only the library or folder that it names is tried. Otherwise the Rust
/// toolchain's comes before the system's. The error has an indented line for each that was tried.
pub fn load<T>(
    majors: RangeInclusive<u32>,
    bind: impl Fn(Llvm) -> Result<T, libloading::Error>,
) -> Result<T, String> {
    let mut tried = String::new();
    for path in candidates(majors.clone()) {
        match open(path, &majors).and_then(|llvm| Ok(bind(llvm)?)) {
            Ok(bound) => return Ok(bound),
            Err(cause) => tried += &format!("\n  {cause}"),
        }
    }
    Err(tried)
}

fn open(path: PathBuf, majors: &RangeInclusive<u32>) -> Result<Llvm, Box<dyn Error>> {
    type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: the file is an LLVM library, whose initialisers have no preconditions, and
    // `LLVMGetVersion` has this type in every version that has it.
    let library = unsafe {
        let library = Library::new(&path)?;
        library.get::<GetVersion>(b"LLVMGetVersion")?(&mut major, &mut minor, &mut patch);
        library
    };
    if !majors.contains(&major) {
        return Err(format!("{} is LLVM {major}", path.display()).into());
    }
    Ok(Llvm { path, version: [major, minor, patch], library })
}

fn candidates(majors: RangeInclusive<u32>) -> Vec<PathBuf> {
    if let Some(chosen) = env::var_os("TILEKILN_LLVM").filter(|path| !path.is_empty()) {
        let inside = libraries_in(Path::new(&chosen));
        return if inside.is_empty() { vec![chosen.into()] } else { inside };
    }
    let system = if cfg!(windows) {
        vec!["LLVM-C.dll".to_owned()]
    } else {
        let versioned = majors.take(NAMED_VERSIONS).map(|major| format!("libLLVM.so.{major}.1"));
        versioned.chain(iter::once(format!("libLLVM{DLL_SUFFIX}"))).collect()
    };
    let bundled = SYSROOT.iter().flat_map(|sysroot| libraries_in(&sysroot.join("lib")));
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

/// LLD, under any of its names.
#[derive(Debug)]
pub struct Linker {
    /// The program.
    pub path: PathBuf,
    /// What it says to `--version`.
    pub version: String,
}

impl Linker {
    /// The first that runs, of the Rust toolchain's, the one beside `library`, and those on `PATH`.
    pub fn find(library: &Path, major: u32) -> Option<Linker> {
        let bundled = SYSROOT.iter().flat_map(|sysroot| entries(&sysroot.join("lib/rustlib")));
        let bundled = bundled.map(|platform| platform.join(format!("bin/rust-lld{EXE_SUFFIX}")));
        let prefix = library.ancestors().nth(2).filter(|prefix| !prefix.as_os_str().is_empty());
        let beside = prefix.map(|prefix| prefix.join(format!("bin/ld.lld{EXE_SUFFIX}")));
        let on_path = [format!("ld.lld-{major}").into(), "ld.lld".into()];
        bundled.chain(beside).chain(on_path).find_map(|path| {
            let linker = Linker { path, version: String::new() };
            let output = linker.command().arg("--version").output().ok()?;
            let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
            output.status.success().then_some(Linker { version, ..linker })
        })
    }

    /// A command that takes the arguments of GNU's `ld`.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(["-flavor", "gnu"]);
        command
    }
}
