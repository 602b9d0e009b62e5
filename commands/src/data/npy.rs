//! NumPy's `.npy` files. E4M3 is stored as its codes, in `uint8`.
//!
//! The `npyz` crate would bring a parser generator and a C build step for the one line of a header.

use anyhow::{Context, Result, bail, ensure};
use std::path::Path;
use tilekiln_ir::Element;

const MAGIC: &[u8] = b"\x93NUMPY";

/// Each type's code in a file's header, and its name in NumPy.
const TYPES: &[(Element, &str, &str)] = &[
    (Element::U8, "|u1", "uint8"),
    (Element::U16, "<u2", "uint16"),
    (Element::U32, "<u4", "uint32"),
    (Element::I32, "<i4", "int32"),
    (Element::F16, "<f2", "float16"),
    (Element::F32, "<f4", "float32"),
];

/// An array in C order.
pub struct Array {
    /// The header's code for its type, such as `<f2`.
    pub code: String,
    pub shape: Vec<u64>,
    bytes: Vec<u8>,
}

impl Array {
    pub fn read(path: &Path) -> Result<Array> {
        let parsed = std::fs::read(path).map_err(Into::into).and_then(|file| Array::parse(&file));
        parsed.with_context(|| path.display().to_string())
    }

    pub fn parse(file: &[u8]) -> Result<Array> {
        let (header, data) = split(file).context("this is not a .npy file")?;
        let (code, size, fortran_order, shape) = fields(header)
            .with_context(|| format!("this is not an array of numbers: {}", header.trim()))?;
        let needed = shape.iter().fold(size as u64, |bytes, &extent| bytes.saturating_mul(extent));
        let found = data.len();
        ensure!(
            found as u64 == needed,
            "it has {found} bytes of data, but its header says {needed}"
        );
        let reorder = fortran_order && found > 0;
        let bytes = if reorder { from_fortran_order(data, &shape, size) } else { data.to_vec() };
        Ok(Array { code, shape, bytes })
    }

    /// Its bytes, if it has this type and shape.
    pub fn into_bytes(self, element: Element, shape: &[u32]) -> Result<Vec<u8>> {
        let (code, name) = stored_type(element);
        let codes = match element {
            Element::E4M3 => " (E4M3 codes)",
            Element::BF16 => " (bf16 bits)",
            _ => "",
        };
        let found = TYPES.iter().find(|ty| ty.1 == self.code).map_or(&*self.code, |ty| ty.2);
        ensure!(self.code == code, "its type is {found}, but the kernel takes {name}{codes}");
        ensure!(
            self.shape.iter().copied().eq(shape.iter().copied().map(u64::from)),
            "its shape is {:?}, but the kernel takes {shape:?}",
            self.shape
        );
        Ok(self.bytes)
    }

    /// Its elements, which may be of any of NumPy's usual types for scalars.
    pub fn numbers(&self) -> Result<Vec<f64>> {
        let wide = |decode: fn([u8; 8]) -> f64| {
            self.bytes.as_chunks().0.iter().copied().map(decode).collect()
        };
        match (self.code.as_str(), TYPES.iter().find(|ty| ty.1 == self.code)) {
            ("<i8", _) => Ok(wide(|bytes| i64::from_le_bytes(bytes) as f64)),
            ("<u8", _) => Ok(wide(|bytes| u64::from_le_bytes(bytes) as f64)),
            ("<f8", _) => Ok(wide(f64::from_le_bytes)),
            (_, Some(&(element, ..))) => Ok(decode(element, &self.bytes).collect()),
            (code, None) => bail!("its type is {code}; use int32, int64, float32 or float64"),
        }
    }
}

fn stored_type(element: Element) -> (&'static str, &'static str) {
    // What NumPy has no type for is stored as unsigned integers of its size.
    let bits = &TYPES[usize::from(element.bytes() == 2)];
    let (_, code, name) = TYPES.iter().find(|ty| ty.0 == element).unwrap_or(bits);
    (code, name)
}

/// The header's text, and the data.
fn split(file: &[u8]) -> Option<(&str, &[u8])> {
    let (length, rest) = match file.strip_prefix(MAGIC)? {
        [1, _, a, b, rest @ ..] => ([*a, *b, 0, 0], rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => ([*a, *b, *c, *d], rest),
        _ => return None,
    };
    let (header, data) = rest.split_at_checked(u32::from_le_bytes(length) as usize)?;
    Some((str::from_utf8(header).ok()?, data))
}

/// Reads a header such as `{'descr': '<f2', 'fortran_order': False, 'shape': (3, 4), }`: the
/// type's code and size, the order and the shape.
fn fields(header: &str) -> Option<(String, usize, bool, Vec<u64>)> {
    let header = header.replace(' ', "").replace('"', "'");
    let between = |start: &str, end: &[char]| Some(header.split_once(start)?.1.split_once(end)?.0);
    let (order, kind) = between("'descr':'", &['\''])?.split_at_checked(1)?;
    let size = kind.strip_prefix(['b', 'i', 'u', 'f', 'c'])?.parse().ok()?;
    let code = format!("{}{kind}", if size == 1 { "|" } else { order });
    let fortran_order = between("'fortran_order':", &[',', '}'])?.to_lowercase().parse().ok()?;
    let extents = between("'shape':(", &[')'])?.split_terminator(',').map(|n| n.parse().ok());
    Some((code, size, fortran_order, extents.collect::<Option<_>>()?))
}

pub fn decode(element: Element, bytes: &[u8]) -> impl Iterator<Item = f64> {
    let elements = bytes.chunks_exact(element.bytes() as usize);
    elements.map(move |bits| element.decode(Element::read_bits(bits)))
}

/// `np.save` writes a transposed array with its first axis varying fastest.
fn from_fortran_order(data: &[u8], shape: &[u64], size: usize) -> Vec<u8> {
    let source = |index: u64| {
        let digits =
            shape.iter().rev().fold((index, 0), |(rest, at), &n| (rest / n, at * n + rest % n));
        &data[digits.1 as usize * size..][..size]
    };
    (0..shape.iter().product()).flat_map(source).copied().collect()
}

/// The contents of a file that holds these bytes.
pub fn encode(element: Element, shape: &[u32], bytes: &[u8]) -> Vec<u8> {
    let (code, _) = stored_type(element);
    let extents: String = shape.iter().map(|extent| format!("{extent},")).collect();
    let header = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({extents}), }}");
    // The data starts at a multiple of 64 bytes, after a line's end.
    let start = MAGIC.len() + 4;
    let width = (start + header.len() + 1).next_multiple_of(64) - start - 1;
    let header = format!("{header:width$}\n");
    [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), bytes].concat()
}
