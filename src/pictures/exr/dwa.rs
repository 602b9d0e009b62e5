//! The DWA decoder allocates what a chunk's counters claim, so they are checked first.

use exr::block::chunk::{Chunk, CompressedBlock};
use exr::error::Error;
use exr::meta::header::Header;
use exr::prelude::Compression;

/// Among a chunk's first 64-bit words: the unpacked sizes of its plain and run-length sections, and
/// the counts of its AC and DC coefficients.
const COUNTERS: [usize; 4] = [1, 6, 8, 9];
/// Run-length coding at worst doubles a sample's four bytes.
const MOST_PER_SAMPLE: usize = 8;

pub fn check_counters(header: &Header, chunk: &Chunk) -> Result<(), Error> {
    let data = match &chunk.compressed_block {
        _ if !matches!(header.compression, Compression::DWAA(_) | Compression::DWAB(_)) => {
            return Ok(());
        }
        CompressedBlock::ScanLine(block) => &block.compressed_pixels_le,
        CompressedBlock::Tile(block) => &block.compressed_pixels_le,
        CompressedBlock::DeepScanLine(_) | CompressedBlock::DeepTile(_) => return Ok(()),
    };
    let place = header.get_block_data_indices(&chunk.compressed_block)?;
    let size = header.get_absolute_block_pixel_coordinates(place)?.size;
    // A chunk that would not shrink is stored as it is.
    if data.len() == size.area() * header.channels.bytes_per_pixel {
        return Ok(());
    }
    let pixels = size.0.next_multiple_of(8) * size.1.next_multiple_of(8);
    let most = (pixels * header.channels.list.len() * MOST_PER_SAMPLE) as u64;
    let mut counters = COUNTERS.iter().filter_map(|&at| data.as_chunks().0.get(at));
    if counters.all(|&word| u64::from_le_bytes(word) <= most) {
        return Ok(());
    }
    Err(Error::Invalid("a DWA chunk claims more data than its pixels take".into()))
}
