//! Reads what a kernel uses from its code object's metadata note. This needs no LLVM.

use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use tilekiln_ir::Diagnostic;

/// LLVM's AMDGPU user guide, "Code Object V3 and Above Note Records".
const NT_AMDGPU_METADATA: u32 = 32;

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
            let metadata = rmpv::decode::read_value(&mut metadata_note(code_object)?).ok()?;
            let kernel = &metadata["amdhsa.kernels"][0];
            let number = |key: &str| u32::try_from(kernel[key].as_u64()?).ok();
            Some(Resources {
                vgprs: number(".vgpr_count")?,
                sgprs: number(".sgpr_count")?,
                vgpr_spills: number(".vgpr_spill_count")?,
                sgpr_spills: number(".sgpr_spill_count")?,
                shared_bytes: number(".group_segment_fixed_size")?,
                scratch_bytes: number(".private_segment_fixed_size")?,
            })
        };
        read().ok_or_else(|| Diagnostic::new("this is not an AMD code object with kernel metadata"))
    }
}

fn metadata_note(file: &[u8]) -> Option<&[u8]> {
    let header = FileHeader64::<LittleEndian>::parse(file).ok()?;
    let sections = header.section_headers(LittleEndian, file).ok()?;
    sections
        .iter()
        .filter_map(|section| section.notes(LittleEndian, file).ok()?)
        .flat_map(|notes| notes.map_while(Result::ok))
        .find(|note| note.name() == b"AMDGPU" && note.n_type(LittleEndian) == NT_AMDGPU_METADATA)
        .map(|note| note.desc())
}
