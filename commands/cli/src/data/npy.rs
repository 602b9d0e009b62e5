//! NumPy's `.npy` files. FP8 is stored as its codes, in `uint8`. Arrays of `ml_dtypes` are read
//! too: NumPy saves them as raw elements (`V1`, `V2`), with no word of their type.
//!
//! The `npyz` crate would bring a parser generator and a C build step for the one line of a header.

use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use tilekiln_ir::signature::LARGE_TENSOR_BYTES_LIMIT;
use tilekiln_ir::{Element, input};

const MAGIC: &[u8] = b"\x93NUMPY";
/// All that version 1 can hold. Only arrays of records have longer headers.
const LONGEST_HEADER_BYTES: u32 = 0xffff;
/// NumPy's own limit.
const MOST_AXES: usize = 64;

/// Each type's code in a file's header, and its name in NumPy.
const TYPES: &[(Element, &str, &str)] = &[
    (Element::U8, "|u1", "uint8"),
    (Element::U16, "<u2", "uint16"),
    (Element::U32, "<u4", "uint32"),
    (Element::I8, "|i1", "int8"),
    (Element::I32, "<i4", "int32"),
    (Element::I64, "<i8", "int64"),
    (Element::F16, "<f2", "float16"),
    (Element::F32, "<f4", "float32"),
];

/// An array in C order, and little-endian.
pub struct Array {
    /// The header's code for its type, such as `<f2`.
    pub code: String,
    pub shape: Vec<u64>,
    pub(super) bytes: Vec<u8>,
}

/// What comes before a file's data.
struct Header {
    /// Such as `<f2` or `>i4`.
    code: String,
    element_bytes: usize,
    fortran_order: bool,
    shape: Vec<u64>,
}

impl Array {
    pub fn read(path: &Path) -> Result<Array> {
        let read = || {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            Array::from_reader(file, metadata.is_file().then_some(metadata.len()))
        };
        read().with_context(|| path.display().to_string())
    }

    pub fn parse(file: &[u8]) -> Result<Array> {
        Array::from_reader(file, Some(file.len() as u64))
    }

    /// A pipe has no known length, so there memory grows with the data that comes.
    fn from_reader(mut file: impl Read, file_bytes: Option<u64>) -> Result<Array> {
        let (text, header_bytes) = header_text(&mut file)?;
        let Header { code, element_bytes, fortran_order, shape } = fields(&text)
            .with_context(|| format!("this is not an array of numbers: {}", excerpt(&text)))?;
        let axes = shape.len();
        ensure!(axes <= MOST_AXES, "it has {axes} axes; the limit is {MOST_AXES}");
        let needed = shape.iter().fold(element_bytes as u64, |bytes, &n| bytes.saturating_mul(n));
        let check = |found: u64| {
            ensure!(found == needed, "it has {found} bytes of data, but its header says {needed}");
            Ok(found)
        };
        let known = file_bytes.map(|all| check(all.saturating_sub(header_bytes))).transpose()?;
        ensure!(
            needed < LARGE_TENSOR_BYTES_LIMIT,
            "its data takes {needed} bytes; the limit is 1 TiB"
        );
        let mut bytes = input::read_rest(file, known.unwrap_or(0), needed)?;
        check(bytes.len() as u64)?;
        if code.starts_with('>') {
            bytes.chunks_exact_mut(element_bytes).for_each(<[u8]>::reverse);
        }
        if fortran_order && needed > 0 {
            bytes = from_fortran_order(&bytes, &shape, element_bytes)?;
        }
        Ok(Array { code: code.replace('>', "<"), shape, bytes })
    }

    /// Its type as safetensors names it, if that is one of NumPy's floats.
    pub fn float_type(&self) -> Option<&'static str> {
        let types = [("<f2", "F16"), ("<f4", "F32"), ("<f8", "F64")];
        types.into_iter().find(|it| it.0 == self.code).map(|it| it.1)
    }

    /// Its bytes, if it has this type and shape.
    pub fn into_bytes(self, element: Element, shape: &[u32]) -> Result<Vec<u8>> {
        let (code, name) = stored_type(element);
        let codes = match element {
            Element::E4M3 => " (E4M3 codes)",
            Element::E5M2 => " (E5M2 codes)",
            Element::BF16 => " (bf16 bits)",
            _ => "",
        };
        let found = match self.code.as_str() {
            "|V1" => "raw bytes, such as ml_dtypes' float8_e4m3fn",
            "<V2" => "raw pairs of bytes, such as ml_dtypes' bfloat16",
            "|f1" => "ml_dtypes' float8_e5m2",
            other => TYPES.iter().find(|ty| ty.1 == other).map_or(other, |ty| ty.2),
        };
        // NumPy has its own float16, so raw pairs of bytes are never that.
        let is_raw = matches!((self.code.as_str(), code), ("|V1", "|u1") | ("<V2", "<u2"))
            || (self.code == "|f1" && element == Element::E5M2);
        ensure!(
            self.code == code || is_raw,
            "its type is {found}, but the kernel takes {name}{codes}"
        );
        ensure!(
            self.shape.iter().copied().eq(shape.iter().copied().map(u64::from)),
            "its shape is {:?}, but the kernel takes {shape:?}",
            self.shape
        );
        Ok(self.bytes)
    }

    /// Its elements, which may be of any of NumPy's usual types for scalars.
    pub fn numbers(&self) -> Result<Vec<f64>> {
        let wide = |decode: fn([u8; 8]) -> f64| decode_wide(&self.bytes, decode);
        match (self.code.as_str(), TYPES.iter().find(|ty| ty.1 == self.code)) {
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

/// The header's text, and where the data starts.
fn header_text(file: &mut impl Read) -> Result<(String, u64)> {
    let mut next = |bytes: u32| {
        let mut part = Vec::new();
        file.take(bytes.into()).read_to_end(&mut part)?;
        ensure!(part.len() == bytes as usize, "this is not a .npy file, or it is cut short");
        Ok(part)
    };
    let length_bytes = match next(8)?.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([version, _]) => bail!("this .npy file has version {version}; 1 to 3 can be read"),
        _ => bail!("this is not a .npy file"),
    };
    let length = Element::read_bits(&next(length_bytes)?);
    ensure!(
        length <= LONGEST_HEADER_BYTES,
        "its header takes {length} bytes; the limit is {LONGEST_HEADER_BYTES}"
    );
    Ok((String::from_utf8_lossy(&next(length)?).into_owned(), (8 + length_bytes + length).into()))
}

/// As much of a header as a message can hold.
fn excerpt(header: &str) -> String {
    header.trim().chars().filter(|c| !c.is_control()).take(200).collect()
}

/// Reads a header such as `{'descr': '<f2', 'fortran_order': False, 'shape': (3, 4), }`.
fn fields(header: &str) -> Option<Header> {
    let header = header.replace(char::is_whitespace, "").replace('"', "'");
    let between = |start: &str, end: &[char]| Some(header.split_once(start)?.1.split_once(end)?.0);
    let (order, kind) = between("'descr':'", &['\''])?.split_at_checked(1)?;
    let element_bytes = kind.strip_prefix(['b', 'i', 'u', 'f', 'c', 'V'])?.parse().ok()?;
    let code = match (element_bytes, order) {
        (1, _) => format!("|{kind}"),
        (2..=32, "|") if kind.starts_with('V') => format!("<{kind}"),
        (2..=32, "<" | ">") => format!("{order}{kind}"),
        _ => return None,
    };
    let fortran_order = between("'fortran_order':", &[',', '}'])?.to_lowercase().parse().ok()?;
    // Python 2 wrote `3L`.
    let extent = |text: &str| text.trim_end_matches('L').parse().ok();
    let shape = between("'shape':(", &[')'])?.split_terminator(',').map(extent);
    Some(Header { code, element_bytes, fortran_order, shape: shape.collect::<Option<_>>()? })
}

pub fn decode(element: Element, bytes: &[u8]) -> impl Iterator<Item = f64> {
    let elements = bytes.chunks_exact(element.bytes() as usize);
    elements.map(move |bits| element.read(bits))
}

/// As [`decode`], for the 64-bit types that only scalars may have.
pub fn decode_wide(bytes: &[u8], decode: fn([u8; 8]) -> f64) -> Vec<f64> {
    bytes.as_chunks().0.iter().copied().map(decode).collect()
}

/// `np.save` writes a transposed array with its first axis varying fastest.
fn from_fortran_order(data: &[u8], shape: &[u64], size: usize) -> Result<Vec<u8>> {
    let source = |index: u64| {
        let digits =
            shape.iter().rev().fold((index, 0), |(rest, at), &n| (rest / n, at * n + rest % n));
        &data[digits.1 as usize * size..][..size]
    };
    let mut bytes = input::room(data.len() as u64)?;
    bytes.extend((0..shape.iter().product()).flat_map(source));
    Ok(bytes)
}

/// The contents of a file that holds these bytes.
pub fn encode(element: Element, shape: &[u32], bytes: &[u8]) -> Vec<u8> {
    [&header(element, shape), bytes].concat()
}

/// What comes before the bytes in such a file.
pub fn header(element: Element, shape: &[u32]) -> Vec<u8> {
    let (code, _) = stored_type(element);
    let extents: String = shape.iter().map(|extent| format!("{extent},")).collect();
    let header = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({extents}), }}");
    // The data starts at a multiple of 64 bytes, after a line's end.
    let start = MAGIC.len() + 4;
    let width = (start + header.len() + 1).next_multiple_of(64) - start - 1;
    let header = format!("{header:width$}\n");
    [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat()
}
