//! A `.safetensors` file. Only its header and the tensors that are asked for are read.
//!
//! The format gains types, and the `safetensors` crate refuses a whole file for one that it does not
//! know. Here a type is a name, which matters only if its tensor is read.

use anyhow::{Context, Result, ensure};
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use tilekiln_ir::input;
use tilekiln_ir::signature::LARGE_TENSOR_BYTES_LIMIT;

/// The bytes that give the length of the header.
const LENGTH_BYTES: u64 = 8;
/// The format's own limit.
const LONGEST_HEADER_BYTES: u64 = 100_000_000;
/// With that limit, it keeps what any header is parsed into under 1 GiB.
const MOST_TENSORS: usize = 1 << 19;

#[derive(Deserialize)]
pub struct TensorInfo {
    pub dtype: String,
    pub shape: Vec<u64>,
    data_offsets: (u64, u64),
}

/// The tensors of a header. Its metadata is skipped.
struct Header(BTreeMap<String, TensorInfo>);

impl<'de> Deserialize<'de> for Header {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Header, D::Error> {
        from.deserialize_map(Header(BTreeMap::new()))
    }
}

impl<'de> Visitor<'de> for Header {
    type Value = Header;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Header, A::Error> {
        while let Some(name) = entries.next_key::<String>()? {
            if name == "__metadata__" {
                entries.next_value::<IgnoredAny>()?;
                continue;
            }
            if self.0.len() == MOST_TENSORS {
                return Err(A::Error::custom(format!("the limit is {MOST_TENSORS} tensors")));
            }
            let named = |cause| A::Error::custom(format!("{name:?}: {cause}"));
            let tensor = entries.next_value().map_err(named)?;
            self.0.insert(name, tensor);
        }
        Ok(self)
    }
}

pub struct Archive {
    /// They follow one another and fill the file. Those of a known type have their shape's size.
    pub tensors: BTreeMap<String, TensorInfo>,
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
        let tensors = serde_json::from_slice::<Header>(&text)?.0;
        let data_start = LENGTH_BYTES + length;
        let (said, found) = (data_bytes(&tensors)?, file_bytes - data_start);
        ensure!(said == found, "it has {found} bytes of data, but its header says {said}");
        Ok(Archive { tensors, file, data_start })
    }

    /// The bytes of one of its tensors.
    pub fn data(&self, tensor: &TensorInfo) -> Result<Vec<u8>> {
        let (start, end) = tensor.data_offsets;
        let (bytes, mut file) = (end - start, &self.file);
        ensure!(bytes < LARGE_TENSOR_BYTES_LIMIT, "it takes {bytes} bytes; the limit is 1 TiB");
        file.seek(SeekFrom::Start(self.data_start + start))?;
        let data = input::read_rest(file.take(bytes), bytes, bytes)?;
        ensure!(data.len() as u64 == bytes, "the file was cut short while it was open");
        Ok(data)
    }
}

/// For every type that is ever read.
fn element_bytes(dtype: &str) -> Option<u64> {
    match dtype {
        "U8" | "I8" | "F8_E4M3" | "F8_E5M2" => Some(1),
        "U16" | "F16" | "BF16" => Some(2),
        "U32" | "I32" | "F32" => Some(4),
        "U64" | "I64" | "F64" => Some(8),
        _ => None,
    }
}

/// Where the last tensor ends.
fn data_bytes(tensors: &BTreeMap<String, TensorInfo>) -> Result<u64> {
    let mut tensors = Vec::from_iter(tensors);
    tensors.sort_by_key(|(_, tensor)| tensor.data_offsets);
    tensors.into_iter().try_fold(0, |before: u64, (name, tensor)| {
        let (start, end) = tensor.data_offsets;
        let whole = |size| tensor.shape.iter().copied().fold(size, u64::saturating_mul);
        let bytes = element_bytes(&tensor.dtype).map_or(end.saturating_sub(start), whole);
        ensure!(
            start == before && start.checked_add(bytes) == Some(end),
            "{name:?} lies at {start}..{end}, but must take {bytes} bytes from {before} on"
        );
        Ok(end)
    })
}
