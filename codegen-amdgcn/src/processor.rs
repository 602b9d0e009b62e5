//! What instruction selection must know of a processor, beyond its target's row.

use tilekiln_ir::target::Family;
use tilekiln_ir::{Diagnostic, Target};

/// An instruction set's major version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    /// Vega and CDNA.
    Gfx9,
    /// RDNA and RDNA2.
    Gfx10,
    /// RDNA3.
    Gfx11,
    /// RDNA4.
    Gfx12,
}

pub struct Processor {
    /// Its name in LLVM.
    pub name: &'static str,
    pub generation: Generation,
}

impl Processor {
    /// LLVM aborts on a name that it does not know, so only AMDGCN targets get this far.
    pub fn of(target: &Target) -> Result<Processor, Diagnostic> {
        use Generation::*;
        let name = target.name;
        [("gfx9", Gfx9), ("gfx10", Gfx10), ("gfx11", Gfx11), ("gfx12", Gfx12)]
            .into_iter()
            .find(|(prefix, _)| target.family == Family::Amdgcn && name.starts_with(prefix))
            .map(|(_, generation)| Processor { name, generation })
            .ok_or_else(|| Diagnostic::internal(format!("{name} is not an AMD processor")))
    }

    /// Whether instructions name either half of a register, which saves shifts and packs.
    pub fn names_half_registers(&self) -> bool {
        self.generation >= Generation::Gfx11
    }

    /// LLVM's subtarget features.
    pub fn features(&self) -> &'static str {
        if self.names_half_registers() { "+real-true16" } else { "" }
    }

    /// Whether LLVM may pair instructions for dual issue (VOPD). On gfx11, LLVM 22 makes pairs
    /// whose source registers can lose their interlock (llvm-project, pull request 220348).
    pub fn pairs_instructions(&self) -> bool {
        self.generation != Generation::Gfx11
    }

    /// Version 5 loads on older ROCm releases, but has no generic processors.
    pub fn code_object_version(&self) -> u32 {
        if self.name.ends_with("-generic") { 600 } else { 500 }
    }

    /// A buffer instruction's immediate offset is under this.
    pub fn buffer_immediate_limit_bytes(&self) -> u32 {
        if self.generation < Generation::Gfx12 { 1 << 12 } else { 1 << 23 }
    }

    /// The last word of a buffer resource for untyped accesses, with offsets checked against its
    /// size in bytes (each ISA manual's "Buffer Resource").
    pub fn buffer_flags(&self) -> u32 {
        const RAW_BOUNDS_CHECK: u32 = 3 << 28;
        const RESOURCE_LEVEL: u32 = 1 << 24;
        // Untyped accesses ignore the format, unless it is zero, which means "unbound".
        match self.generation {
            Generation::Gfx9 => 4 << 15,
            Generation::Gfx10 => RAW_BOUNDS_CHECK | RESOURCE_LEVEL | 20 << 12,
            Generation::Gfx11 | Generation::Gfx12 => RAW_BOUNDS_CHECK | RESOURCE_LEVEL | 4 << 12,
        }
    }
}
