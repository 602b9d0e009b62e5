//! A `.safetensors` file. Only its header and the tensors that are asked for are read.

use anyhow::{Context, Result, ensure};
use safetensors::tensor::{Metadata, TensorInfo};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use tilekiln_ir::input;
use tilekiln_ir::signature::TENSOR_BYTES_LIMIT;

/// The bytes that give the length of the header.
const LENGTH_BYTES: u64 = 8;
/// The format's own limit.
const LONGEST_HEADER_BYTES: u64 = 100_000_000;

pub struct Archive {
    /// Its tensors follow one another, have the sizes of their shapes, and fill the file.
    pub header: Metadata,
    file: File,
    data_start: u64,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Archive> {
        let shown = path.display();
        let file = File::open(path).with_context(|| format!("cannot read {shown}"))?;
        Archive::of(file)
            .with_context(|| format!("{shown} is cut short, or is not a .safetensors file"))
    }

    fn of(mut file: File) -> Result<Archive> {
        let (metadata, mut length) = (file.metadata()?, [0; LENGTH_BYTES as usize]);
        ensure!(metadata.is_file(), "it is not a regular file");
        file.read_exact(&mut length)?;
        let (length, file_bytes) = (u64::from_le_bytes(length), metadata.len());
        let most = LONGEST_HEADER_BYTES.min(file_bytes.saturating_sub(LENGTH_BYTES));
        ensure!(length <= most, "its header is said to take {length} bytes, and can take {most}");
        let text = input::read_rest((&file).take(length), length, length)?;
        input::check_room_for_json(&text)?;
        let header: Metadata = serde_json::from_slice(&text)?;
        let data_start = LENGTH_BYTES + length;
        let (said, found) = (data_bytes(&header)?, file_bytes - data_start);
        ensure!(said == found, "it has {found} bytes of data, but its header says {said}");
        Ok(Archive { header, file, data_start })
    }

    /// The bytes of one of the header's tensors.
    pub fn data(&self, tensor: &TensorInfo) -> Result<Vec<u8>> {
        let (start, end) = tensor.data_offsets;
        let (bytes, mut file) = ((end - start) as u64, &self.file);
        ensure!(bytes < TENSOR_BYTES_LIMIT, "it takes {bytes} bytes; the limit is 2 GiB");
        file.seek(SeekFrom::Start(self.data_start + start as u64))?;
        let data = input::read_rest(file.take(bytes), bytes, bytes)?;
        ensure!(data.len() as u64 == bytes, "the file was cut short while it was open");
        Ok(data)
    }
}

/// Where the last tensor ends.
fn data_bytes(header: &Metadata) -> Result<u64> {
    let mut tensors = Vec::from_iter(header.tensors());
    tensors.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    tensors.into_iter().try_fold(0, |before: u64, (name, tensor)| {
        let (start, end) = (tensor.data_offsets.0 as u64, tensor.data_offsets.1 as u64);
        let extents = tensor.shape.iter().map(|&extent| extent as u64);
        let bytes = extents.fold(tensor.dtype.size() as u64, u64::saturating_mul);
        ensure!(
            start == before && start.checked_add(bytes) == Some(end),
            "{name:?} lies at {start}..{end}, but must take {bytes} bytes from {before} on"
        );
        Ok(end)
    })
}
