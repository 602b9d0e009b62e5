//! What a kernel is compiled for.

use crate::Error;
use tilekiln_codegen_amdgcn::Amdgcn;
use tilekiln_codegen_ptx::Ptx;
use tilekiln_codegen_spirv::Spirv;
use tilekiln_ir::Schedule;
use tilekiln_ir::emitter::Emitter;
use tilekiln_ir::target::Family;
use tilekiln_ir::{Diagnostic, Numerics, Target};

/// A target and a numerics mode.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub(crate) target: &'static Target,
    pub(crate) numerics: Numerics,
    pub(crate) schedule: Schedule,
}

impl Options {
    /// Options for the target of this name. The error lists the names.
    pub fn new(target: &str, numerics: Numerics) -> Result<Options, Error> {
        let target = target_named(target)?;
        if !Numerics::COMPILED.contains(&numerics) {
            let message = format!("no binary is compiled in the mode `{numerics}`");
            return Err(Diagnostic::new(message).with_help("use `exact` or `fast`").into());
        }
        Ok(Options { target, numerics, schedule: Schedule::default() })
    }

    /// Options for each target in each mode. The name `all` stands for every target.
    pub fn list(targets: &[impl AsRef<str>], modes: &[Numerics]) -> Result<Vec<Options>, Error> {
        let names = targets.iter().flat_map(|name| match name.as_ref() {
            "all" => Target::all().iter().map(|target| target.name).collect(),
            name => vec![name],
        });
        Error::collect(names.flat_map(|name| modes.iter().map(|&mode| Options::new(name, mode))))
    }

    /// The target's name.
    pub fn target(&self) -> &'static str {
        self.target.name
    }

    /// The mode.
    pub fn numerics(&self) -> Numerics {
        self.numerics
    }

    /// Checks that this machine can compile for the target. AMD's need LLVM, and the error says
    /// what to install.
    pub fn check_tools(&self) -> Result<(), Error> {
        Ok(self.emitter().tools_version().map(drop)?)
    }

    /// Replaces the compiler's own choice of schedule. An entry of its tuning replaces this one.
    #[must_use]
    pub fn with_schedule(self, schedule: Schedule) -> Options {
        Options { schedule, ..self }
    }

    pub(crate) fn emitter(&self) -> &'static dyn Emitter {
        match self.target.family {
            Family::Amdgcn => &Amdgcn,
            Family::Ptx => &Ptx,
            Family::Spirv => &Spirv,
        }
    }
}

pub(crate) fn target_named(name: &str) -> Result<&'static Target, Diagnostic> {
    Target::named(name).ok_or_else(|| {
        let names: Vec<_> = Target::all().iter().map(|target| target.name).collect();
        Diagnostic::new(format!("unknown target `{name}`"))
            .with_help(format!("the targets are {}", names.join(", ")))
    })
}
