//! The `CCOB` wrapper of a compressed offload bundle, in its three versions.

use crate::budget::Budget;
use crate::bytes::{Cursor, part};
use crate::error::refuse;
use crate::{Error, Result};
use flate2::bufread::ZlibDecoder;
use ruzstd::decoding::StreamingDecoder;
use serde::Serialize;
use std::io::{self, Read};

pub const MAGIC: &[u8] = b"CCOB";

#[derive(Debug, Serialize)]
pub struct Compression {
    pub version: u64,
    pub method: &'static str,
    pub decompressed_bytes: u64,
}

/// Decompresses the bundle that `rest` starts with. The last result is its length in `rest`.
pub fn read(rest: &[u8], budget: &mut Budget) -> Result<(Compression, Vec<u8>, usize)> {
    let mut cursor = Cursor::new(rest);
    let mut field =
        |bytes| cursor.number(bytes).ok_or_else(|| Error::new("its header is cut short"));
    let (_magic, version, method) = (field(4)?, field(2)?, field(2)?);
    let (total, decompressed_bytes) = match version {
        1 => (None, field(4)?),
        2 => (Some(field(4)?), field(4)?),
        3 => (Some(field(8)?), field(8)?),
        _ => refuse!("is compressed in version {version}, and only 1 to 3 can be read"),
    };
    let _hash = field(8)?;
    let whole = total.map_or(Ok(rest), |total| part(rest, 0, total))?;
    let Some(mut stream) = whole.get(cursor.at..) else {
        refuse!("claims {} bytes, fewer than its header has", whole.len())
    };
    budget.decompress(decompressed_bytes)?;
    let (method, plain) = match method {
        0 => ("zlib", drain(ZlibDecoder::new(&mut stream), decompressed_bytes)),
        1 => {
            let decoder = StreamingDecoder::new(&mut stream).map_err(io::Error::other);
            ("zstd", decoder.and_then(|decoder| drain(decoder, decompressed_bytes)))
        }
        _ => refuse!("is compressed by method {method}, which is neither zlib (0) nor zstd (1)"),
    };
    let plain = match plain {
        Ok(plain) if plain.len() as u64 == decompressed_bytes => plain,
        Ok(_) => refuse!("does not hold the {decompressed_bytes} bytes that it claims"),
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
            refuse!("there is no memory for the {decompressed_bytes} bytes that it holds")
        }
        Err(error) => refuse!("its {method} data is cut short or damaged ({error})"),
    };
    let bytes = whole.len() - if total.is_some() { 0 } else { stream.len() };
    Ok((Compression { version, method, decompressed_bytes }, plain, bytes))
}

/// Memory grows with what the stream gives, up to one byte more than it should.
fn drain(decoder: impl Read, claimed_bytes: u64) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    decoder.take(claimed_bytes + 1).read_to_end(&mut plain)?;
    Ok(plain)
}
