//! Reads the kernel metadata of AMD code objects, versions 3 and later. Internal to tilekiln.
//!
//! The compiler and `tilekiln inspect` share it, and it is a crate of its own so that a build
//! script does not wait for the other readers. Notes and keys are those of LLVM's AMDGPU user
//! guide, "Code Object V3 and Above Metadata". The input may be anything; an error is a sentence.

use object::LittleEndian;
use object::elf::{FileHeader64, SHT_NOTE};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use serde::Deserialize;

const NT_AMDGPU_METADATA: u32 = 32;
/// A kernel takes a few KiB of it.
const LARGEST_NOTE_BYTES: usize = 16 << 20;
/// The format itself has five levels.
const DEEPEST_NOTE: usize = 32;

/// One metadata note. A code object that was linked from several objects may have one from each.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct Metadata<'a> {
    /// As in `amdgcn-amd-amdhsa--gfx942:xnack-`. Version 3 does not state it.
    #[serde(rename = "amdhsa.target")]
    pub target: Option<&'a str>,
    /// The kernels, in the note's order.
    #[serde(rename = "amdhsa.kernels", borrow)]
    pub kernels: Vec<Kernel<'a>>,
}

/// What a note says of one kernel.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct Kernel<'a> {
    /// Its name, mangled if the source was C++.
    #[serde(rename = ".name")]
    pub name: &'a str,
    /// The size of its argument block.
    #[serde(rename = ".kernarg_segment_size")]
    pub kernarg_bytes: u32,
    /// The workgroup's LDS, without what a launch adds.
    #[serde(rename = ".group_segment_fixed_size")]
    pub shared_bytes: u32,
    /// Each lane's scratch memory.
    #[serde(rename = ".private_segment_fixed_size")]
    pub scratch_bytes: u32,
    /// The lanes of a wave.
    #[serde(rename = ".wavefront_size")]
    pub subgroup_lanes: u32,
    /// The most lanes that a workgroup may have.
    #[serde(rename = ".max_flat_workgroup_size")]
    pub workgroup_lanes: u32,
    /// Vector registers of each lane.
    #[serde(rename = ".vgpr_count")]
    pub vgprs: u32,
    /// Scalar registers of each wave.
    #[serde(rename = ".sgpr_count")]
    pub sgprs: u32,
    /// Accumulator registers of each lane, on processors that have them.
    #[serde(rename = ".agpr_count")]
    pub agprs: Option<u32>,
    /// Vector registers that were spilled. Assembly that is written by hand may not say.
    #[serde(rename = ".vgpr_spill_count")]
    pub vgpr_spills: Option<u32>,
    /// Scalar registers that were spilled.
    #[serde(rename = ".sgpr_spill_count")]
    pub sgpr_spills: Option<u32>,
    /// The fields of its argument block, hidden ones included.
    #[serde(rename = ".args", default, borrow)]
    pub arguments: Vec<Argument<'a>>,
}

/// One field of an argument block.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct Argument<'a> {
    /// Its name in the source.
    #[serde(rename = ".name")]
    pub name: Option<&'a str>,
    /// Its type in the source.
    #[serde(rename = ".type_name")]
    pub type_name: Option<&'a str>,
    /// For a pointer, the memory that it points into.
    #[serde(rename = ".address_space")]
    pub address_space: Option<&'a str>,
    /// Such as `by_value`, `global_buffer` or `hidden_block_count_x`.
    #[serde(rename = ".value_kind")]
    pub kind: &'a str,
    /// Where it starts in the block.
    #[serde(rename = ".offset")]
    pub offset_bytes: u32,
    /// Its size.
    #[serde(rename = ".size")]
    pub bytes: u32,
}

impl<'a> Metadata<'a> {
    /// Decodes one of [`notes`].
    pub fn parse(note: &'a [u8]) -> Result<Metadata<'a>, String> {
        if note.len() > LARGEST_NOTE_BYTES {
            let bytes = note.len();
            return Err(format!(
                "the metadata note has {bytes} bytes, and the limit is {LARGEST_NOTE_BYTES}"
            ));
        }
        let mut decoder = rmp_serde::Deserializer::from_read_ref(note);
        decoder.set_max_depth(DEEPEST_NOTE);
        Metadata::deserialize(&mut decoder)
            .map_err(|error| format!("the metadata note is damaged: {error}"))
    }
}

/// The MessagePack of each metadata note in a code object.
pub fn notes(file: &[u8]) -> Result<Vec<&[u8]>, String> {
    let damaged = |error| format!("the notes cannot be read: {error}");
    let (lists, bytes) = note_lists(file).map_err(damaged)?;
    // Otherwise many headers could have the same notes read again and again.
    if bytes > file.len() as u64 {
        return Err(format!("the notes overlap: they claim {bytes} of {} bytes", file.len()));
    }
    let mut found = Vec::new();
    for note in lists.into_iter().flatten() {
        let note = note.map_err(damaged)?;
        if note.name() == b"AMDGPU" && note.n_type(LittleEndian) == NT_AMDGPU_METADATA {
            found.push(note.desc());
        }
    }
    Ok(found)
}

type Notes<'a> = NoteIterator<'a, FileHeader64<LittleEndian>>;

/// The note sections, or in a file that was stripped of its sections the note segments, and the
/// sum of their sizes.
fn note_lists(file: &[u8]) -> object::Result<(Vec<Notes<'_>>, u64)> {
    let header = FileHeader64::<LittleEndian>::parse(file)?;
    let sections = header.section_headers(header.endian()?, file)?;
    let (mut lists, mut bytes) = (Vec::new(), 0);
    for section in sections.iter().filter(|section| section.sh_type(LittleEndian) == SHT_NOTE) {
        lists.extend(section.notes(LittleEndian, file)?);
        bytes += section.sh_size(LittleEndian);
    }
    if sections.is_empty() {
        for segment in header.program_headers(LittleEndian, file)? {
            if let Some(notes) = segment.notes(LittleEndian, file)? {
                lists.push(notes);
                bytes += segment.p_filesz(LittleEndian);
            }
        }
    }
    Ok((lists, bytes))
}
