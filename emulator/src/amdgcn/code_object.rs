//! Reads a linked code object: its memory image, one kernel's descriptor and its metadata.
//!
//! The formats are those of LLVM's AMDGPU user guide, for code object versions 4 to 6.

use std::ops::Range;

use object::elf::{EM_AMDGPU, ET_DYN};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol};
use rmpv::Value;

use super::fail;
use super::processor::{self, Family};
use crate::{Error, Result};

type Elf<'a> = ElfFile64<'a, LittleEndian>;

const NT_AMDGPU_METADATA: u32 = 32;
/// How far the image may be larger than its file, by gaps and zeroed data.
const MAX_PADDING_BYTES: u64 = 16 << 20;
const MAX_METADATA_NUMBER: u64 = 1 << 20;

/// One kernel of a code object.
pub struct CodeObject {
    pub processor: &'static str,
    pub family: Family,
    /// The loadable segments, each at its virtual address.
    pub image: Vec<u8>,
    /// Where the kernel's instructions lie in the image.
    pub code: Range<usize>,
    pub descriptor: Descriptor,
    pub metadata: Metadata,
}

/// The fields of the kernel descriptor that decide a wave's first state.
#[derive(Default)]
pub struct Descriptor {
    pub shared_bytes: u32,
    pub scratch_bytes: u32,
    /// `COMPUTE_PGM_RSRC1`.
    pub resources1: u32,
    /// `COMPUTE_PGM_RSRC2`.
    pub resources2: u32,
    /// The `ENABLE_SGPR_*` bits and their neighbours.
    pub properties: u32,
}

/// What a driver reads from the metadata note.
#[derive(Default)]
pub struct Metadata {
    /// The end of the last argument that the caller gives.
    pub explicit_bytes: usize,
    pub segment_bytes: usize,
    /// The `.value_kind` and place of each argument that the driver gives.
    pub hidden: Vec<(String, Range<usize>)>,
    pub max_workgroup_lanes: u64,
    pub required_workgroup: Option<Vec<u64>>,
    /// How many rows of the vector register file the kernel uses.
    pub vector_rows: usize,
}

impl CodeObject {
    pub fn read(bytes: &[u8], entry: &str) -> Result<CodeObject> {
        let elf = Elf::parse(bytes).map_err(malformed)?;
        let header = elf.elf_header();
        if header.e_machine(LittleEndian) != EM_AMDGPU {
            fail!("this ELF file is not for an AMD GPU");
        }
        if header.e_type(LittleEndian) != ET_DYN {
            fail!("the code object is not linked; link it with `ld.lld -shared`");
        }
        if elf.dynamic_relocations().is_some_and(|mut all| all.next().is_some()) {
            fail!("the code object has dynamic relocations, which are not emulated");
        }
        let (processor, family) = processor::identify(header.e_flags(LittleEndian))?;
        let image = image(&elf)?;
        let descriptor = Descriptor::read(&image[symbol(&elf, &format!("{entry}.kd"), &image)?])?;
        if (descriptor.properties >> 10 & 1 == 1) == family.is_gfx9() {
            fail!("only waves of {} lanes are emulated on {processor}", family.lanes());
        }
        let code = symbol(&elf, entry, &image)?;
        let metadata = Metadata::read(&note(&elf)?, entry)?;
        Ok(CodeObject { processor, family, image, code, descriptor, metadata })
    }
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error(format!("not a valid code object: {cause}"))
}

fn image(elf: &Elf<'_>) -> Result<Vec<u8>> {
    let mut image = Vec::new();
    for segment in elf.segments() {
        let data = segment.data().map_err(malformed)?;
        let end = segment.address().saturating_add(segment.size().max(data.len() as u64));
        if end > elf.data().len() as u64 + MAX_PADDING_BYTES {
            return Err(malformed(format!("a segment ends at {end:#x}")));
        }
        image.resize(image.len().max(end as usize), 0);
        image[segment.address() as usize..][..data.len()].copy_from_slice(data);
    }
    Ok(image)
}

fn symbol(elf: &Elf<'_>, name: &str, image: &[u8]) -> Result<Range<usize>> {
    let Some(symbol) = elf.dynamic_symbols().find(|symbol| symbol.name() == Ok(name)) else {
        let kernels: Vec<_> =
            elf.dynamic_symbols().filter_map(|s| s.name().ok()?.strip_suffix(".kd")).collect();
        fail!("there is no such kernel; the code object holds: {}", kernels.join(", "));
    };
    let end = symbol.address().saturating_add(symbol.size());
    if end > image.len() as u64 {
        return Err(malformed(format!("{name} lies outside the segments")));
    }
    Ok(symbol.address() as usize..end as usize)
}

fn note(elf: &Elf<'_>) -> Result<Value> {
    for header in elf.elf_program_headers() {
        let Some(mut notes) = header.notes(LittleEndian, elf.data()).map_err(malformed)? else {
            continue;
        };
        while let Some(note) = notes.next().map_err(malformed)? {
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian) == NT_AMDGPU_METADATA {
                return rmpv::decode::read_value(&mut note.desc()).map_err(malformed);
            }
        }
    }
    Err(malformed("it has no metadata note"))
}

impl Descriptor {
    fn read(bytes: &[u8]) -> Result<Descriptor> {
        if bytes.len() != 64 {
            return Err(malformed("the kernel descriptor is not 64 bytes long"));
        }
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        if word(14) >> 11 & 1 == 1 {
            fail!("the kernel uses a dynamic stack, which is not emulated");
        }
        Ok(Descriptor {
            shared_bytes: word(0),
            scratch_bytes: word(1),
            resources1: word(12),
            resources2: word(13),
            properties: word(14),
        })
    }
}

impl Metadata {
    fn read(note: &Value, entry: &str) -> Result<Metadata> {
        let kernel = list(&note["amdhsa.kernels"])
            .find(|kernel| kernel[".name"].as_str() == Some(entry))
            .ok_or_else(|| malformed("the metadata does not describe the kernel"))?;
        let has_accumulators = kernel[".agpr_count"].as_u64().is_some_and(|count| count > 0);
        let required = kernel[".reqd_workgroup_size"].as_array();
        let mut metadata = Metadata {
            segment_bytes: number(kernel, ".kernarg_segment_size")?,
            max_workgroup_lanes: number(kernel, ".max_flat_workgroup_size")? as u64,
            required_workgroup: required.map(|all| all.iter().filter_map(Value::as_u64).collect()),
            vector_rows: if has_accumulators { 512 } else { number(kernel, ".vgpr_count")? },
            ..Metadata::default()
        };
        for argument in list(&kernel[".args"]) {
            let start = number(argument, ".offset")?;
            let end = start + number(argument, ".size")?;
            metadata.segment_bytes = metadata.segment_bytes.max(end);
            match argument[".value_kind"].as_str().and_then(|kind| kind.strip_prefix("hidden_")) {
                Some(kind) => metadata.hidden.push((kind.to_owned(), start..end)),
                None => metadata.explicit_bytes = metadata.explicit_bytes.max(end),
            }
        }
        Ok(metadata)
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn number(map: &Value, key: &str) -> Result<usize> {
    let value = map[key].as_u64().filter(|&value| value <= MAX_METADATA_NUMBER);
    value.map(|value| value as usize).ok_or_else(|| malformed(format!("bad {key} in the metadata")))
}
