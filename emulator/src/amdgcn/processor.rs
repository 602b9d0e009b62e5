//! The processors that can be emulated. Only these names ever reach LLVM, which aborts on others.

use super::fail;
use crate::Result;

/// An instruction set, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Vega,
    Cdna2,
    Cdna3,
    Cdna4,
    Rdna2,
    Rdna3,
    Rdna4,
}

impl Family {
    pub fn is_gfx9(self) -> bool {
        self <= Family::Cdna4
    }

    /// Lanes in a wave. RDNA's 64-lane mode is not emulated.
    pub fn lanes(self) -> usize {
        if self.is_gfx9() { 64 } else { 32 }
    }
}

/// `EF_AMDGPU_MACH` values, from LLVM's AMDGPU user guide, "ELF Code Object".
const PROCESSORS: [(u32, &str, Family); 14] = [
    (0x2c, "gfx900", Family::Vega),
    (0x51, "gfx9-generic", Family::Vega),
    (0x3f, "gfx90a", Family::Cdna2),
    (0x4c, "gfx942", Family::Cdna3),
    (0x4f, "gfx950", Family::Cdna4),
    (0x36, "gfx1030", Family::Rdna2),
    (0x53, "gfx10-3-generic", Family::Rdna2),
    (0x41, "gfx1100", Family::Rdna3),
    (0x46, "gfx1101", Family::Rdna3),
    (0x47, "gfx1102", Family::Rdna3),
    (0x54, "gfx11-generic", Family::Rdna3),
    (0x48, "gfx1200", Family::Rdna4),
    (0x4e, "gfx1201", Family::Rdna4),
    (0x59, "gfx12-generic", Family::Rdna4),
];

/// The name and family of the processor in an ELF header's `e_flags`.
pub fn identify(flags: u32) -> Result<(&'static str, Family)> {
    let machine = flags & 0xff;
    let Some(&(_, name, family)) = PROCESSORS.iter().find(|row| row.0 == machine) else {
        let known = PROCESSORS.map(|row| row.1).join(", ");
        fail!("processor {machine:#x} is not emulated; compile for one of {known}");
    };
    Ok((name, family))
}
