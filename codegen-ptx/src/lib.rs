//! Selects PTX instructions for the lane IR, following NVIDIA's "Parallel Thread Execution ISA".
//!
//! The function is assumed to pass the lane IR's verifier. The same function always gives the same
//! text. This crate is internal to tilekiln and may change in any release.

mod arithmetic;
mod coalesce;
mod control;
mod division;
mod memory;
mod registers;

use registers::{Key, Register, Width};
use std::collections::{BTreeMap, HashSet};
use tilekiln_ir::Diagnostic;
use tilekiln_ir::lane::bytes::{ByteTable, Computed};
use tilekiln_ir::lane::{self, Function, Op, Value};
use tilekiln_ir::target::Family;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// What `ptxas` 13.2 refuses as an entry's name. It takes the names of instructions.
const RESERVED_NAMES: [&str; 5] = ["_", "A7", "WARP_SZ", "function_name", "inlined_at"];

/// A PTX module whose one entry is `function`, with a parameter for each field of its argument block.
pub fn emit(function: &Function) -> Result<String> {
    if RESERVED_NAMES.contains(&&*function.name) {
        let found = format!("PTX reserves the name `{}`", function.name);
        return Err(Diagnostic::new(found).with_help("rename the kernel"));
    }
    let mut emitter = Emitter::new(function)?;
    emitter.load_parameters();
    emitter.block(&function.body)?;
    Ok(emitter.finish())
}

/// A version of the PTX ISA: major, then minor.
type Version = (u32, u32);

struct Emitter<'a> {
    function: &'a Function,
    /// The number in the target's name.
    architecture: u32,
    /// The least that has the target and the instructions so far. Drivers refuse newer versions
    /// than their own.
    version: Version,
    text: String,
    /// How many registers there are of each [`Width`].
    register_counts: [u32; 4],
    labels: u32,
    values: ByteTable<Register>,
    computed: Computed<Key, Register>,
    /// The register of each field of the argument block. Those of the table are read where needed.
    parameters: Vec<Register>,
    written_buffers: Vec<bool>,
    /// The registers of each array's elements, by array and index.
    elements: BTreeMap<(u32, u32), Vec<Register>>,
    /// The names of the loops' counters.
    counters: HashSet<String>,
}

/// Appends one instruction.
macro_rules! put {
    ($emitter:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $emitter.instruction(&line)
    }};
}
use put;

impl<'a> Emitter<'a> {
    fn new(function: &'a Function) -> Result<Self> {
        let target = function.target;
        let number = target.name.strip_prefix("sm_").and_then(|number| number.parse().ok());
        let Some(architecture) = number.filter(|_| target.family == Family::Ptx) else {
            return Err(Diagnostic::internal(format!("{} is not a PTX target", target.name)));
        };
        // PTX ISA, ".target".
        let version = match architecture {
            75 => (6, 3),
            80 => (7, 0),
            89 | 90 => (7, 8),
            120 => (8, 7),
            _ => return Err(Diagnostic::internal(format!("no PTX version for {}", target.name))),
        };
        Ok(Emitter {
            function,
            architecture,
            version,
            text: String::new(),
            register_counts: [0; 4],
            labels: 0,
            values: ByteTable::new(function),
            computed: Computed::default(),
            parameters: Vec::new(),
            written_buffers: function.written_buffers(),
            elements: BTreeMap::new(),
            counters: HashSet::new(),
        })
    }

    fn instruction(&mut self, line: &str) {
        self.text.extend(["    ", line, ";\n"]);
    }

    fn require(&mut self, version: Version) {
        self.version = self.version.max(version);
    }

    /// The error for an operation that lowering should have replaced.
    fn unsupported<T>(&self, what: impl std::fmt::Debug, value: Value) -> Result<T> {
        let (ty, target) = (self.function.ty(value), self.function.target.name);
        Err(Diagnostic::internal(format!("{target} has no {what:?} for {ty:?}")))
    }

    fn parameter_name(&self, field: usize) -> String {
        format!("{}_param_{field}", self.function.name)
    }

    fn shared_name(&self) -> String {
        format!("{}_shared", self.function.name)
    }

    fn load_parameters(&mut self) {
        for (field, argument) in self.function.abi.block_fields().enumerate() {
            let (name, bits) = (self.parameter_name(field), argument.kind.bytes() * 8);
            let register = self.register(if bits == 64 { Width::Double } else { Width::Word });
            put!(self, "ld.param.u{bits} {register}, [{name}]");
            if register.width == Width::Double {
                put!(self, "cvta.to.global.u64 {register}, {register}");
            }
            self.parameters.push(register);
        }
    }

    fn finish(self) -> String {
        let Function { name, target, abi, .. } = self.function;
        let (major, minor) = self.version;
        let parameters: Vec<_> = (abi.block_fields().enumerate())
            .map(|(field, argument)| {
                format!(
                    "\n    .param .u{} {}",
                    argument.kind.bytes() * 8,
                    self.parameter_name(field)
                )
            })
            .collect();
        // Left to guess, `ptxas` spills a little to fit one more workgroup. A kernel that hides its
        // own waits has less need of that.
        let mut occupancy = "";
        lane::walk(&self.function.body, &mut |inst| {
            if let Op::Copy { .. } = inst.op {
                occupancy = ".minnctapersm 1\n";
            }
        });
        let mut text = format!(
            ".version {major}.{minor}\n.target {}\n.address_size 64\n\n\
             .visible .entry {name}({}\n)\n.reqntid {}, 1, 1\n{occupancy}{{\n",
            target.name,
            parameters.join(","),
            abi.workgroup_lanes,
        );
        for (width, count) in Width::ALL.into_iter().zip(self.register_counts) {
            if count > 0 {
                text += &format!("    .reg .{} {}<{count}>;\n", width.ty(), width.prefix());
            }
        }
        if abi.shared_bytes > 0 {
            let (name, bytes) = (self.shared_name(), abi.shared_bytes);
            text += &format!("    .shared .align 16 .b8 {name}[{bytes}];\n");
        }
        let variables = self.elements.values().flatten().map(Register::to_string).collect();
        text + "\n" + &coalesce::coalesce(&self.text, &variables, &self.counters) + "    ret;\n}\n"
    }
}

/// Where this crate was built from. The driver's cache is keyed on the sources there.
pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");
