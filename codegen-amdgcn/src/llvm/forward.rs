//! Defines the C functions that inkwell links against, as calls into a library loaded at run time.
//!
//! Only those that this crate reaches are here; the linker discards the rest of inkwell, and names
//! any that a change adds. Each signature is checked against `llvm-sys` at compile time.

#![allow(unsafe_code, non_snake_case, deprecated)]

use inkwell::llvm_sys::analysis::*;
use inkwell::llvm_sys::error::*;
use inkwell::llvm_sys::prelude::*;
use inkwell::llvm_sys::target::*;
use inkwell::llvm_sys::target_machine::*;
use inkwell::llvm_sys::transforms::pass_builder::*;
use inkwell::llvm_sys::{self, *};
use libloading::Library;
use std::error::Error;
use std::ffi::{c_char, c_uint, c_ulonglong};
use std::path::Path;
use std::sync::OnceLock;

static LOADED: OnceLock<(Functions, Library)> = OnceLock::new();

/// Makes the library at `path` the one that is called, if it is LLVM of this major version with
/// every function below. Gives its whole version.
pub fn load(path: &Path, major_version: u32) -> Result<[u32; 3], Box<dyn Error>> {
    type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: the file is an LLVM library, whose initialisers have no preconditions, and
    // `LLVMGetVersion` has this type in every version that has it.
    let library = unsafe {
        let library = Library::new(path)?;
        library.get::<GetVersion>(b"LLVMGetVersion")?(&mut major, &mut minor, &mut patch);
        library
    };
    if major != major_version {
        return Err(format!("{} is LLVM {major}", path.display()).into());
    }
    let functions = Functions::find(&library)?;
    LOADED.get_or_init(|| (functions, library));
    Ok([major, minor, patch])
}

macro_rules! forward {
    ($($($module:ident)::+ { $($name:ident($($argument:ident: $ty:ty),*) $(-> $result:ty)?;)* })*) => {
        struct Functions {
            $($($name: unsafe extern "C" fn($($ty),*) $(-> $result)?,)*)*
        }

        impl Functions {
            fn find(library: &Library) -> Result<Functions, libloading::Error> {
                // SAFETY: the types are those of `llvm-sys` for the library's major version, and
                // `LOADED` keeps the library for as long as the pointers.
                unsafe { Ok(Functions { $($($name: *library.get(stringify!($name).as_bytes())?,)*)* }) }
            }
        }

        $(const _: () = {
            use llvm_sys::$($module)::+ as declared;
            $(
                const _: unsafe extern "C" fn($($ty),*) $(-> $result)? = declared::$name;

                #[unsafe(no_mangle)]
                unsafe extern "C" fn $name($($argument: $ty),*) $(-> $result)? {
                    let (functions, _) = LOADED.get().expect("LLVM is loaded before it is used");
                    // SAFETY: the caller meets the requirements of LLVM's function of this name.
                    unsafe { (functions.$name)($($argument),*) }
                }
            )*
        };)*
    };
}

forward! {
}
