//! Reads what a kernel uses from its code object's metadata note. This needs no LLVM.

use tilekiln_code_object::{Metadata, notes};
use tilekiln_ir::Diagnostic;

/// What a compiled kernel takes from the hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// Vector registers of each lane.
    pub vgprs: u32,
    /// Scalar registers of each wave.
    pub sgprs: u32,
    /// Vector registers that were spilled.
    pub vgpr_spills: u32,
    /// Scalar registers that were spilled.
    pub sgpr_spills: u32,
    /// The workgroup's LDS.
    pub shared_bytes: u32,
    /// Each lane's scratch memory.
    pub scratch_bytes: u32,
}

impl Resources {
    /// The resources of the one kernel in a code object.
    pub fn read(code_object: &[u8]) -> Result<Resources, Diagnostic> {
        let read = || {
            let metadata = Metadata::parse(notes(code_object).ok()?.first()?).ok()?;
            let kernel = metadata.kernels.first()?;
            Some(Resources {
                vgprs: kernel.vgprs,
                sgprs: kernel.sgprs,
                vgpr_spills: kernel.vgpr_spills?,
                sgpr_spills: kernel.sgpr_spills?,
                shared_bytes: kernel.shared_bytes,
                scratch_bytes: kernel.scratch_bytes,
            })
        };
        read().ok_or_else(|| Diagnostic::new("this is not an AMD code object with kernel metadata"))
    }
}
