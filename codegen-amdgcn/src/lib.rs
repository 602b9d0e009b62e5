//! Lane IR to LLVM IR, and on to a linked AMD code object.
//!
//! This crate is internal to tilekiln and may change in any release. Nothing links against LLVM,
//! which is loaded on first use. It runs in the calling process, and ends it on an error; the driver
//! isolates that.

mod llvm;
mod negative_zero;
mod processor;
mod resources;
mod translate;

pub use resources::Resources;

use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, FileType, RelocMode, Target, TargetMachine, TargetTriple};
use llvm::Toolchain;
use processor::Processor;
use tilekiln_ir::Diagnostic;
use tilekiln_ir::emitter::{Code, Emitter};
use tilekiln_ir::lane::Function;
use tilekiln_ir::target::Family;

/// Where this crate was built from. The driver's cache is keyed on the sources there.
pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");

/// The symbols that the linker defines itself, even where an object has.
const RESERVED_NAMES: [&str; 2] = ["_DYNAMIC", "_GLOBAL_OFFSET_TABLE_"];

/// Emits a linked code object.
pub struct Amdgcn;

impl Emitter for Amdgcn {
    fn family(&self) -> Family {
        Family::Amdgcn
    }

    fn emit(&self, function: &Function) -> Result<Code, Diagnostic> {
        if RESERVED_NAMES.contains(&&*function.name) {
            let found = format!("the linker reserves the name `{}`", function.name);
            return Err(Diagnostic::new(found).with_help("rename the kernel"));
        }
        let bytes = Toolchain::find()?.link(&generate(function, FileType::Object)?)?;
        Ok(Code { bytes, features: Vec::new() })
    }

    fn assembly(&self, function: &Function) -> Result<String, Diagnostic> {
        let text = generate(function, FileType::Assembly)?;
        Ok(String::from_utf8_lossy(&text).trim_end_matches('\0').to_owned())
    }

    /// It depends on neither the machine nor LLVM's patch level.
    fn llvm_ir(&self, function: &Function) -> Result<String, Diagnostic> {
        with_module(function, |module, _| Ok(module.print_to_string().to_string()))
    }

    fn may_end_process(&self) -> bool {
        true
    }

    fn tools_version(&self) -> Result<&'static str, Diagnostic> {
        Ok(Toolchain::find()?.version())
    }
}

fn generate(function: &Function, file: FileType) -> Result<Vec<u8>, Diagnostic> {
    with_module(function, |module, machine| {
        let _options = llvm::options::hold(Processor::of(function.target)?.pairs_instructions());
        // Lowering has already unrolled and vectorised, within a register budget.
        let options = PassBuilderOptions::create();
        options.set_loop_unrolling(false);
        options.set_loop_interleaving(false);
        options.set_loop_vectorization(false);
        options.set_loop_slp_vectorization(false);
        module.run_passes("default<O2>", machine, options).map_err(Diagnostic::internal)?;
        negative_zero::hide(module).map_err(Diagnostic::internal)?;
        let buffer = machine.write_to_memory_buffer(module, file).map_err(Diagnostic::internal)?;
        Ok(buffer.as_slice().to_vec())
    })
}

fn with_module<T>(
    function: &Function,
    finish: impl FnOnce(&Module<'_>, &TargetMachine) -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    Toolchain::find()?;
    let processor = Processor::of(function.target)?;
    let machine = target_machine(&processor)?;
    let context = Context::create();
    let module = context.create_module(&function.name);
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    translate::translate(&context, &module, function, &processor).map_err(Diagnostic::internal)?;
    module.verify().map_err(|cause| Diagnostic::internal(cause.to_string_lossy()))?;
    finish(&module, &machine)
}

fn target_machine(processor: &Processor) -> Result<TargetMachine, Diagnostic> {
    let triple = TargetTriple::create("amdgcn-amd-amdhsa");
    let (name, features) = (processor.name, processor.features());
    let level = OptimizationLevel::Default;
    Target::from_triple(&triple)
        .map_err(Diagnostic::internal)?
        .create_target_machine(&triple, name, features, level, RelocMode::PIC, CodeModel::Default)
        .ok_or_else(|| Diagnostic::internal(format!("LLVM has no back end for {name}")))
}
