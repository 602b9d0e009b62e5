//! Selects SPIR-V 1.6 instructions for the lane IR, for Vulkan 1.3 with its memory model.
//!
//! The argument block is the push constants, and buffers are device addresses. This crate is
//! internal to tilekiln and may change in any release.

mod arithmetic;
mod control;
mod convert;
mod fragments;
mod halves;
mod maps;
mod matrix;
mod memory;
mod needs;
mod probe;
mod shared_words;
mod text;
mod types;
mod values;
mod widened;
mod writer;

pub use text::disassemble;

use rspirv::spirv::Word;
use rustc_hash::{FxHashMap, FxHashSet};
use tilekiln_ir::Diagnostic;
use tilekiln_ir::emitter::{Code, Emitter};
use tilekiln_ir::lane::bytes::ByteTable;
use tilekiln_ir::lane::{Function, Type, Value};
use tilekiln_ir::target::Family;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// Emits a compute module, as little-endian words. Its first entry point is the kernel. Any others are
/// the probes of the layouts that it assumes.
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
            accumulators: fragments::arrays_of_accumulators(function),
            widened: widened::values(function),
            packed: FxHashMap::default(),
            written_buffers: function.written_buffers(),
            exits: Vec::new(),
        };
        selector.block(&function.body)?;
        selector.out.end_entry(&function.name, function.abi.workgroup_lanes);
        for number in function.used_steps() {
            let step = &function.target.matrix_steps[number as usize];
            step.layouts.map_or(Ok(()), |_| selector.probe(step))?;
        }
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
    /// The id of each value that is a cooperative matrix, or a lane's part of one.
    matrices: FxHashMap<Value, Word>,
    /// The type of the matrices in each array of accumulators.
    accumulators: FxHashMap<u32, Type>,
    /// The halves whose rounding must be hidden from the driver.
    widened: FxHashSet<Value>,
    /// For each word that was packed from two f32, those.
    packed: FxHashMap<Word, [Word; 2]>,
    written_buffers: Vec<bool>,
    /// The end of each loop that is open.
    exits: Vec<Word>,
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
