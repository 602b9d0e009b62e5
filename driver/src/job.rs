//! One verified kernel's way through lowering and an emitter, in this process.

use crate::{Options, Stage};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tilekiln_ir::abi::Abi;
use tilekiln_ir::emitter::Code;
use tilekiln_ir::{Diagnostic, lane, placed, tile};
use tilekiln_lower as lower;

pub struct Job<'a> {
    pub kernel: &'a tile::Kernel,
    pub options: &'a Options,
    /// The stage whose text is wanted. Without one, the binary is.
    pub stage: Option<Stage>,
}

/// What a job makes: a binary or a text, and what a host must know to launch it.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Product {
    pub abi: Abi,
    pub features: Vec<String>,
    /// The numbers of the target's matrix steps that it uses.
    pub steps: BTreeSet<u32>,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

impl Product {
    /// One line of JSON, and then the bytes.
    pub fn encode(&self) -> Vec<u8> {
        let header = serde_json::to_vec(self).expect("an ABI holds only integers and names");
        [&header[..], b"\n", &self.bytes].concat()
    }

    pub fn decode(encoded: &[u8]) -> Option<Product> {
        let end = encoded.iter().position(|&byte| byte == b'\n')?;
        let header = serde_json::from_slice(&encoded[..end]).ok()?;
        Some(Product { bytes: encoded[end + 1..].to_vec(), ..header })
    }
}

impl Job<'_> {
    pub fn may_end_process(&self) -> bool {
        self.options.emitter().may_end_process()
            && matches!(self.stage, None | Some(Stage::Llvm | Stage::Asm))
    }

    pub fn run(&self) -> Result<Product, Diagnostic> {
        catch_unwind(AssertUnwindSafe(|| self.compile())).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
            Err(Diagnostic::internal(text.unwrap_or("the compiler panicked")))
        })
    }

    /// Names the kernel and the target in an error, and gives it a place.
    pub fn explain(&self, mut diagnostic: Diagnostic) -> Diagnostic {
        let (name, target) = (&self.kernel.signature.name, self.options.target.name);
        diagnostic.message =
            format!("cannot compile `{name}` for {target}: {}", diagnostic.message);
        diagnostic.at(&self.kernel.location)
    }

    fn compile(&self) -> Result<Product, Diagnostic> {
        let text = |text: String| Product { bytes: text.into_bytes(), ..Product::default() };
        let emitter = self.options.emitter();
        Ok(match self.stage {
            None => {
                let function = self.lower()?;
                let Code { bytes, features } = emitter.emit(&function)?;
                Product { steps: function.used_steps(), abi: function.abi, features, bytes }
            }
            Some(Stage::Tile) => text(self.kernel.to_string()),
            Some(Stage::Placed) => text(self.place(&mut |_, _| {})?.to_string()),
            Some(Stage::Passes) => {
                let mut all = String::new();
                self.place(&mut |pass, kernel| all += &format!("// After {pass}\n{kernel}\n"))?;
                text(all)
            }
            Some(Stage::Lane) => text(self.lower()?.to_string()),
            Some(Stage::Llvm) => text(emitter.llvm_ir(&self.lower()?)?),
            Some(Stage::Asm) => text(emitter.assembly(&self.lower()?)?),
        })
    }

    fn place(
        &self,
        observe: &mut dyn FnMut(&str, &placed::Kernel),
    ) -> Result<placed::Kernel, Diagnostic> {
        let Options { target, numerics, schedule } = self.options;
        lower::place(self.kernel, target, *numerics, schedule, observe)
    }

    fn lower(&self) -> Result<lane::Function, Diagnostic> {
        let Options { target, numerics, schedule } = self.options;
        let function = lower::lower(self.kernel, target, *numerics, schedule)?;
        lane::verify(&function)?;
        Ok(function)
    }
}
