//! Selects SPIR-V 1.6 instructions for the lane IR, for Vulkan 1.3 with its memory model.
//!
//! The argument block is the push constants, and buffers are device addresses. This crate is
//! internal to tilekiln and may change in any release.

mod arithmetic;
mod control;
mod convert;
mod halves;
mod matrix;
mod memory;
mod needs;
mod shared_words;
mod text;
mod types;
mod values;
mod writer;

pub use text::disassemble;

use rspirv::spirv::Word;
use rustc_hash::FxHashMap;
use tilekiln_ir::Diagnostic;
use tilekiln_ir::emitter::{Code, Emitter};
use tilekiln_ir::lane::bytes::ByteTable;
use tilekiln_ir::lane::{Function, Value};
use tilekiln_ir::target::Family;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// Emits a compute module with one entry point, as little-endian words.
pub struct Spirv;

impl Emitter for Spirv {
    fn family(&self) -> Family {
        Family::Spirv
    }

    fn emit(&self, function: &Function) -> Result<Code> {
        if function.target.family != Family::Spirv {
            let name = function.target.name;
            return Err(Diagnostic::internal(format!("{name} is not a SPIR-V target")));
        }
        let mut selector = Selector {
            function,
            out: writer::Writer::new(),
            values: ByteTable::new(function),
            matrices: FxHashMap::default(),
            packed: FxHashMap::default(),
            written_buffers: function.written_buffers(),
        };
        selector.block(&function.body)?;
        Ok(selector.out.finish(function))
    }

    fn assembly(&self, function: &Function) -> Result<String> {
        disassemble(&self.emit(function)?.bytes)
    }
}

struct Selector<'a> {
    function: &'a Function,
    out: writer::Writer,
    values: ByteTable<values::Register>,
    /// The id of each value that is a cooperative matrix.
    matrices: FxHashMap<Value, Word>,
    /// For each word that was packed from two f32, those.
    packed: FxHashMap<Word, [Word; 2]>,
    written_buffers: Vec<bool>,
}

impl Selector<'_> {
    /// The error for an operation that lowering should have replaced.
    fn unsupported<T>(&self, what: impl std::fmt::Debug, value: Value) -> Result<T> {
        let (ty, target) = (self.function.ty(value), self.function.target.name);
        Err(Diagnostic::internal(format!("{target} has no {what:?} for {ty:?}")))
    }
}

/// Where this crate was built from. The driver's cache is keyed on the sources there.
pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");
