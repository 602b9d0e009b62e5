//! The network's weights, from a user's own file or from a seed.
//!
//! A `Weights` has every record at its right size, whatever it came from. Its tensors are plain:
//! the order that the vendor's matrix instruction wants is undone here.

mod container;
mod folder;
mod library;
mod records;
mod stored;
mod synthetic;

use crate::{Geometry, Result, invalid};
pub(crate) use records::BLOCKS;
use records::{Kind, RECORDS, Region};
use std::borrow::Cow;
use std::path::Path;
use std::{fmt, io};
use stored::{Fault, Stored};
use tilekiln_ir::Element;

/// The weights of all 71 blocks.
pub struct Weights(Source);

enum Source {
    Stored(Stored),
    Seed(u64),
}

/// One tensor of one block.
#[derive(Clone, Debug, PartialEq)]
pub struct WeightTensor {
    /// E4M3, with each NaN code read as zero, or F16. `scale`, which is stored as f32 and only ever
    /// used as a half, is F16.
    pub element: Element,
    /// Its extents, outermost first. A matrix is `[K, N]`.
    pub shape: Vec<u32>,
    /// Its elements, row-major and little-endian.
    pub bytes: Vec<u8>,
}

impl Weights {
    /// Reads a `DLSSNRW1` container, the user's own `nvngx_dlssnr.dll`, or a folder with a
    /// `manifest.json`. An error names the first record that is wrong.
    pub fn open(path: impl AsRef<Path>) -> Result<Weights> {
        let path = path.as_ref();
        let stored = read(path).map_err(|fault| invalid(format!("{}: {fault}", path.display())))?;
        Ok(Weights(Source::Stored(stored)))
    }

    /// Seeded weights for tests and timing. Their pictures are no enhancement.
    pub fn synthetic(seed: u64) -> Weights {
        Weights(Source::Seed(seed))
    }

    /// Writes them as a `DLSSNRW1` container.
    pub fn write_container(&self, mut file: impl io::Write) -> io::Result<()> {
        file.write_all(&container::header())?;
        for (number, record) in RECORDS.iter().enumerate() {
            for (offset, region) in record.placed_regions() {
                file.write_all(&self.stored(number, offset, region))?;
            }
        }
        Ok(())
    }

    /// The names of a block's tensors, such as `w1`, `qkv` and `attn_skip`.
    pub fn names(block: usize) -> impl Iterator<Item = &'static str> {
        let records = RECORDS.iter().filter(move |record| record.block == block);
        let regions = records.flat_map(|record| &record.regions);
        regions.filter(|region| region.kind != Kind::Padding).map(|region| region.name)
    }

    /// One of a block's tensors, which is decoded on each call.
    pub fn tensor(&self, block: usize, name: &str) -> Result<WeightTensor> {
        let records = RECORDS.iter().enumerate().filter(|(_, record)| record.block == block);
        let (number, (offset, region)) = records
            .flat_map(|(number, record)| record.placed_regions().map(move |at| (number, at)))
            .find(|(_, (_, region))| region.kind != Kind::Padding && region.name == name)
            .ok_or_else(|| invalid(format!("block {block} has no tensor `{name}`")))?;
        Ok(decode(region, &self.stored(number, offset, region)))
    }

    /// The bytes of the region at `offset_bytes` in record number `record`.
    fn stored(&self, record: usize, offset_bytes: usize, region: &Region) -> Cow<'_, [u8]> {
        match &self.0 {
            Source::Stored(stored) => {
                stored.bytes[stored.starts[record] + offset_bytes..][..region.bytes()].into()
            }
            &Source::Seed(seed) => {
                let record = &RECORDS[record];
                let offset_bytes = record.offset_bytes + offset_bytes;
                synthetic::region(seed, record.block, region, offset_bytes).into()
            }
        }
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Source::Stored(_) => f.write_str("Weights(from a file)"),
            Source::Seed(seed) => write!(f, "Weights(from seed {seed})"),
        }
    }
}

/// See [`Geometry::flops`].
pub(crate) fn flops(geometry: &Geometry) -> u64 {
    let sizes = [&[geometry.field], &geometry.levels[..]].concat();
    let products = RECORDS.iter().flat_map(|record| {
        let channels = u64::from(records::channels(record.block));
        let depth = if record.block % 70 == 0 { 0 } else { channels.ilog2() as usize - 4 };
        let tokens = |below: usize| sizes[depth + below].area();
        let keys = if channels == 1024 { tokens(0) } else { 64 };
        let multiply_adds = |region: &Region| {
            let elements = u64::from(region.shape.iter().product::<u32>());
            match (region.kind, region.name) {
                (_, "head") => tokens(0) * channels * 4,
                (_, "up" | "down") => tokens(1) * elements,
                (_, "qkv") => tokens(0) * (elements + 2 * channels * keys),
                (Kind::Matrix | Kind::HalfMatrix, _) => tokens(0) * elements,
                _ => 0,
            }
        };
        record.regions.iter().map(multiply_adds).collect::<Vec<_>>()
    });
    2 * products.sum::<u64>()
}

fn read(path: &Path) -> Result<Stored, Fault> {
    if path.is_dir() {
        return folder::read(path);
    }
    if let Some(parent) = path.parent().filter(|_| path.ends_with(folder::MANIFEST)) {
        return folder::read(parent);
    }
    match stored::read_file(path)? {
        bytes if bytes.starts_with(tilekiln_inspect::weights::MAGIC) => container::read(bytes),
        bytes if bytes.starts_with(library::MAGIC) => library::read(bytes),
        _ => Err("is not a DLSSNRW1 container, a Windows library or a model's folder".into()),
    }
}

fn decode(region: &Region, stored: &[u8]) -> WeightTensor {
    let mut bytes = Vec::with_capacity(stored.len());
    match region.kind {
        Kind::Matrix => region.for_each_element(|_, _, place| {
            bytes.push(if stored[place] & 0x7f == 0x7f { 0 } else { stored[place] });
        }),
        Kind::HalfMatrix | Kind::Prior => {
            region.for_each_element(|_, _, place| bytes.extend(stored.as_chunks::<2>().0[place]));
        }
        Kind::Scale => {
            let half = |&bytes| Element::F16.encode(f32::from_le_bytes(bytes).into()) as u16;
            bytes.extend(stored.as_chunks().0.iter().map(half).flat_map(u16::to_le_bytes));
        }
        Kind::Vector | Kind::Padding => bytes.extend(stored),
    }
    let element = if region.kind == Kind::Matrix { Element::E4M3 } else { Element::F16 };
    WeightTensor { element, shape: region.shape.clone(), bytes }
}
