//! What the driver asks of a back end. Each `codegen-*` crate has one [`Emitter`].

use crate::Diagnostic;
use crate::lane::Function;
use crate::target::Family;

/// A finished binary of one kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code {
    /// A SPIR-V module, a linked code object or PTX text.
    pub bytes: Vec<u8>,
    /// What a Vulkan device must have and enable, sorted: extensions, and members of feature and
    /// property structs. Other families have none.
    pub features: Vec<String>,
}

/// Selects one family's instructions for the lane IR.
///
/// A function is assumed to pass [`verify`](crate::lane::verify), and one that was lowered for
/// another family is an error. The same function and tools always give the same bytes. An emitter
/// changes no layout, schedule or rounding.
pub trait Emitter: Sync {
    /// The family of the targets that it serves.
    fn family(&self) -> Family;

    /// The binary whose entry point is `function`.
    fn emit(&self, function: &Function) -> Result<Code, Diagnostic>;

    /// The same code as text.
    fn assembly(&self, function: &Function) -> Result<String, Diagnostic>;

    /// What it hands to LLVM, before any optimisation.
    fn llvm_ir(&self, _function: &Function) -> Result<String, Diagnostic> {
        Err(Diagnostic::new("only AMD targets have an `llvm` stage")
            .with_help("use the stage `asm`, or a target such as gfx1201"))
    }

    /// Whether it calls foreign code that ends the process on an error. The driver then runs it in
    /// a worker.
    fn may_end_process(&self) -> bool {
        false
    }

    /// The version of whatever makes the binary besides tilekiln, for the cache's key. The error
    /// says what to install.
    fn tools_version(&self) -> Result<&'static str, Diagnostic> {
        Ok("")
    }
}
