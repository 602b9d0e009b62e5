//! LLVM's C disassembler, loaded at run time so that nothing links against LLVM.
//!
//! A few malformed encodings crash it, so it runs in a process of its own.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null;
use std::sync::OnceLock;

use libloading::Library;
use tilekiln_system::llvm;

use super::code_object::CodeObject;
use super::fail;
use super::isolate::isolated;
use super::processor::Family;
use crate::{Error, Result};

/// Earlier versions abort on some of our processors, or cannot print halves of registers.
const LEAST_VERSION: u32 = 21;

/// One disassembled instruction.
pub struct Listed {
    /// Its place in the code object's image.
    pub offset: usize,
    pub text: String,
}

type Text = *const c_char;
type Opaque = *const c_void;

/// The functions of `llvm-c/Disassembler.h`, and the library that keeps them alive.
struct Llvm {
    create: unsafe extern "C" fn(Text, Text, Text, Opaque, c_int, Opaque, Opaque) -> Opaque,
    instruction: unsafe extern "C" fn(Opaque, *const u8, u64, u64, *mut u8, usize) -> usize,
    dispose: unsafe extern "C" fn(Opaque),
    _library: Library,
}

impl Llvm {
    fn bind(library: Library) -> std::result::Result<Llvm, libloading::Error> {
        // SAFETY: each symbol is given its type from LLVM's C headers, the initialisers have no
        // preconditions, and the library outlives the pointers.
        unsafe {
            for part in ["TargetInfo", "TargetMC", "Disassembler"] {
                let name = format!("LLVMInitializeAMDGPU{part}");
                library.get::<unsafe extern "C" fn()>(name.as_bytes())?();
            }
            Ok(Llvm {
                create: *library.get(b"LLVMCreateDisasmCPUFeatures")?,
                instruction: *library.get(b"LLVMDisasmInstruction")?,
                dispose: *library.get(b"LLVMDisasmDispose")?,
                _library: library,
            })
        }
    }

    fn find() -> Result<Llvm> {
        llvm::load(LEAST_VERSION..=u32::MAX, |found| Llvm::bind(found.library)).map_err(|tried| {
            Error(format!(
                "the AMD emulator needs LLVM {LEAST_VERSION} or later with the AMDGPU back end; \
                 install Rust with rustup, or set TILEKILN_LLVM to a libLLVM shared library. \
                 Tried:{tried}"
            ))
        })
    }
}

struct Disassembler {
    llvm: &'static Llvm,
    context: Opaque,
}

impl Disassembler {
    fn new(object: &CodeObject) -> Result<Disassembler> {
        static LLVM: OnceLock<Result<Llvm>> = OnceLock::new();
        let llvm = LLVM.get_or_init(Llvm::find).as_ref().map_err(Error::clone)?;
        let name = CString::new(object.processor).expect("processor names are plain text");
        // Without this, the high half of v1 is printed as v129.
        let features = if object.family >= Family::Rdna3 { c"+real-true16" } else { c"" };
        let triple = c"amdgcn-amd-amdhsa".as_ptr();
        // SAFETY: the strings end in NUL and outlive the call, and the callbacks are optional.
        let context = unsafe {
            (llvm.create)(triple, name.as_ptr(), features.as_ptr(), null(), 0, null(), null())
        };
        if context.is_null() {
            fail!("LLVM has no disassembler for {}", object.processor);
        }
        Ok(Disassembler { llvm, context })
    }

    /// The length and text of the instruction at the start of `code`.
    fn first(&self, code: &[u8]) -> Option<(usize, String)> {
        code.first()?;
        let mut text = [0; 512];
        let (read, size) = (self.llvm.instruction, code.len() as u64);
        // SAFETY: the context is live, and both buffers are passed with their lengths.
        let length =
            unsafe { read(self.context, code.as_ptr(), size, 0, text.as_mut_ptr(), text.len()) };
        let text = CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy();
        (length > 0).then(|| (length, text.trim().to_owned()))
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        // SAFETY: the context came from this library, and is not used again.
        unsafe { (self.llvm.dispose)(self.context) }
    }
}

/// All instructions of the kernel, in order.
pub fn disassemble(object: &CodeObject) -> Result<Vec<Listed>> {
    let disassembler = Disassembler::new(object)?;
    let lines = isolated(|out| {
        let mut code = &object.image[object.code.clone()];
        while let Some((length, text)) = disassembler.first(code) {
            writeln!(out, "{length} {}", text.replace('\n', " "))?;
            code = &code[length.min(code.len())..];
        }
        Ok(())
    });
    let lines = lines.map_err(|cause| Error(format!("LLVM cannot disassemble it: {cause}")))?;
    let (mut listing, mut offset) = (Vec::new(), object.code.start);
    for (length, text) in String::from_utf8_lossy(&lines).lines().filter_map(|l| l.split_once(' '))
    {
        listing.push(Listed { offset, text: text.to_owned() });
        offset += length.parse().unwrap_or(0);
    }
    if offset < object.code.end {
        let code = &object.image[offset..object.code.end];
        let (place, bytes) = (offset - object.code.start, &code[..code.len().min(8)]);
        fail!("at +{place:#x}: {bytes:02x?} is no instruction of {}", object.processor);
    }
    Ok(listing)
}
