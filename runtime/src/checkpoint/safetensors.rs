//! A `.safetensors` file. Only its header and the tensors that are asked for are read.
//!
//! The format gains types, and the `safetensors` crate refuses a whole file for one that it does not
//! know. Here a type is a name, which matters only if its tensor is read.

use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use tilekiln_ir::input;
use tilekiln_ir::signature::LARGE_TENSOR_BYTES_LIMIT;

/// The bytes that give the length of the header.
const LENGTH_BYTES: u64 = 8;
/// The format's own limit.
const LONGEST_HEADER_BYTES: u64 = 100_000_000;
/// With that limit, it keeps what any header is parsed into under 1 GiB.
const MOST_TENSORS: usize = 1 << 19;

#[derive(Debug, Deserialize)]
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

fn require(holds: bool, fault: impl FnOnce() -> String) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::other(fault())) }
}

#[derive(Debug)]
pub struct Archive {
    /// It is opened again for each tensor, since a checkpoint may have more shards than a process has files.
    pub path: PathBuf,
    /// They follow one another and fill the file. Those of a known type have their shape's size.
    pub tensors: BTreeMap<String, TensorInfo>,
    data_start: u64,
}

impl TensorInfo {
    pub fn bytes(&self) -> u64 {
        self.data_offsets.1 - self.data_offsets.0
    }
}

impl Archive {
    pub fn open(path: &Path) -> crate::Result<Archive> {
        let shown = path.display();
        let metadata = path
            .metadata()
            .map_err(|it| crate::Error::invalid(format_args!("cannot read {shown}: {it}")))?;
        // To open a pipe would be to wait for it.
        let opened = require(metadata.is_file(), || "it is not a regular file".into());
        opened.and_then(|()| Archive::read(path, metadata.len())).map_err(|cause| {
            crate::Error::invalid(format_args!(
                "{shown} is cut short, or is not a .safetensors file: {cause}"
            ))
        })
    }

    fn read(path: &Path, file_bytes: u64) -> io::Result<Archive> {
        let (mut file, mut length) = (File::open(path)?, [0; LENGTH_BYTES as usize]);
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        let most = LONGEST_HEADER_BYTES.min(file_bytes.saturating_sub(LENGTH_BYTES));
        require(length <= most, || {
            format!("its header is said to take {length} bytes, and can take {most}")
        })?;
        let text = input::read_rest(file.take(length), length, length)?;
        let tensors = serde_json::from_slice::<Header>(&text)?.0;
        let data_start = LENGTH_BYTES + length;
        let (said, found) = (data_bytes(&tensors)?, file_bytes - data_start);
        require(said == found, || {
            format!("it has {found} bytes of data, but its header says {said}")
        })?;
        Ok(Archive { path: path.to_owned(), tensors, data_start })
    }

    /// The bytes of one of its tensors.
    pub fn data(&self, tensor: &TensorInfo) -> io::Result<Vec<u8>> {
        let (bytes, mut file) = (tensor.bytes(), File::open(&self.path)?);
        require(bytes < LARGE_TENSOR_BYTES_LIMIT, || {
            format!("it takes {bytes} bytes; the limit is 1 TiB")
        })?;
        file.seek(SeekFrom::Start(self.data_start + tensor.data_offsets.0))?;
        let data = input::read_rest(file.take(bytes), bytes, bytes)?;
        require(data.len() as u64 == bytes, || "the file was cut short while it was open".into())?;
        Ok(data)
    }
}

/// For every type that is ever read.
fn element_bytes(dtype: &str) -> Option<u64> {
    match dtype {
        "U64" | "F64" => Some(8),
        _ => super::weights::element(dtype).map(|element| element.bytes().into()),
    }
}

/// Where the last tensor ends.
fn data_bytes(tensors: &BTreeMap<String, TensorInfo>) -> io::Result<u64> {
    let mut tensors = Vec::from_iter(tensors);
    tensors.sort_by_key(|(_, tensor)| tensor.data_offsets);
    tensors.into_iter().try_fold(0, |before: u64, (name, tensor)| {
        let (start, end) = tensor.data_offsets;
        let whole = |size| tensor.shape.iter().copied().fold(size, u64::saturating_mul);
        let bytes = element_bytes(&tensor.dtype).map_or(end.saturating_sub(start), whole);
        require(start == before && start.checked_add(bytes) == Some(end), || {
            format!("{name:?} lies at {start}..{end}, but must take {bytes} bytes from {before} on")
        })?;
        Ok(end)
    })
}
