//! DLPack's C structures, and tensors that come and go in its capsules.

#![allow(unsafe_code)]

use crate::error::{Error, Result};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{ffi, intern};
use std::ffi::{CStr, c_void};
use tilekiln_ir::{Element, input};

pub const CPU: i32 = 1;
pub const CUDA: i32 = 2;
pub const ROCM: i32 = 10;
/// Page-locked memory, which the host reads as any other.
const PINNED: [i32; 2] = [3, 11];
const READ_ONLY: u64 = 1;

/// Each element's code. Its bits follow from its size.
const CODES: [(Element, u8); 11] = [
    (Element::I8, 0),
    (Element::I32, 0),
    (Element::I64, 0),
    (Element::U8, 1),
    (Element::U16, 1),
    (Element::U32, 1),
    (Element::F16, 2),
    (Element::F32, 2),
    (Element::BF16, 4),
    (Element::E4M3, 10),
    (Element::E5M2, 12),
];

#[repr(C)]
struct Raw {
    data: *mut c_void,
    device: [i32; 2],
    axes: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    offset_bytes: u64,
}

/// `DLManagedTensor`, which came before version 1.
#[repr(C)]
struct Plain {
    raw: Raw,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Plain)>,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Versioned)>,
    flags: u64,
    raw: Raw,
}

const PLAIN: [&CStr; 2] = [c"dltensor", c"used_dltensor"];
const VERSIONED: [&CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

enum Managed {
    Plain(*mut Plain),
    Versioned(*mut Versioned),
}

// SAFETY: DLPack lets any thread read a managed tensor and call its deleter.
unsafe impl Send for Managed {}
// SAFETY: likewise.
unsafe impl Sync for Managed {}

impl Managed {
    /// # Safety
    /// `capsule` is a live object. If it has a name of DLPack's, it holds what that says.
    unsafe fn in_capsule(capsule: *mut ffi::PyObject) -> Option<Managed> {
        // SAFETY: the caller vouches for the object.
        let pointer = |name: &CStr| unsafe {
            (ffi::PyCapsule_IsValid(capsule, name.as_ptr()) == 1)
                .then(|| ffi::PyCapsule_GetPointer(capsule, name.as_ptr()))
        };
        pointer(VERSIONED[0])
            .map(|it| Managed::Versioned(it.cast()))
            .or_else(|| pointer(PLAIN[0]).map(|it| Managed::Plain(it.cast())))
    }
}

impl Drop for Managed {
    fn drop(&mut self) {
        // SAFETY: this owns the tensor, and every version has its deleter in this place.
        unsafe {
            match *self {
                Managed::Plain(it) => (*it).deleter.into_iter().for_each(|delete| delete(it)),
                Managed::Versioned(it) => (*it).deleter.into_iter().for_each(|delete| delete(it)),
            }
        }
    }
}

/// A caller's tensor, whose memory lives as long as this.
pub struct Imported {
    pub address: u64,
    /// Its kind and its number. Page-locked memory is on [`CPU`].
    pub device: [i32; 2],
    pub shape: Vec<u64>,
    /// In elements.
    strides: Vec<i64>,
    code: u8,
    size: usize,
    pub is_read_only: bool,
    _owner: Managed,
}

impl Imported {
    /// `stream` is the one that will read it, as DLPack numbers streams.
    pub fn new(name: &str, object: &Bound<'_, PyAny>, stream: Option<u64>) -> PyResult<Imported> {
        let py = object.py();
        let Ok(method) = object.getattr(intern!(py, "__dlpack__")) else {
            let kind = object.get_type().name()?;
            return Err(Error::about(
                name,
                format_args!("is a {kind}, which is no number and has no `__dlpack__`"),
            )
            .into());
        };
        let options = PyDict::new(py);
        stream
            .into_iter()
            .try_for_each(|stream| options.set_item(intern!(py, "stream"), stream))?;
        options.set_item(intern!(py, "max_version"), (1, 1))?;
        let capsule = match method.call((), Some(&options)) {
            // This is how the protocol tells of a producer from before version 1.
            Err(error) if error.is_instance_of::<PyTypeError>(py) => {
                options.del_item("max_version")?;
                method.call((), Some(&options))
            }
            other => other,
        };
        let capsule = capsule.map_err(|cause| {
            let error = PyErr::from(Error::about(
                name,
                format_args!("cannot be shared: {}", cause.value(py)),
            ));
            error.set_cause(py, Some(cause));
            error
        })?;
        Ok(Imported::take(&capsule).map_err(|fault| Error::about(name, fault))?)
    }

    fn take(capsule: &Bound<'_, PyAny>) -> std::result::Result<Imported, &'static str> {
        // SAFETY: the protocol says what the capsule holds, and renaming it makes that ours.
        unsafe {
            let owner = Managed::in_capsule(capsule.as_ptr()).ok_or("gave no DLPack capsule")?;
            let used = if matches!(owner, Managed::Plain(_)) { PLAIN[1] } else { VERSIONED[1] };
            ffi::PyCapsule_SetName(capsule.as_ptr(), used.as_ptr());
            let (raw, flags) = match owner {
                Managed::Plain(it) => (&(*it).raw, 0),
                Managed::Versioned(it) if (*it).version[0] == 1 => (&(*it).raw, (*it).flags),
                Managed::Versioned(_) => return Err("has a version of DLPack after 1"),
            };
            let list = |start: *const i64| match raw.axes {
                1.. if !start.is_null() => {
                    std::slice::from_raw_parts(start, raw.axes as usize).to_vec()
                }
                _ => Vec::new(),
            };
            if raw.lanes != 1 || raw.bits == 0 || !raw.bits.is_multiple_of(8) {
                return Err("has elements that are vectors, or parts of a byte");
            }
            let shape = list(raw.shape)
                .into_iter()
                .map(u64::try_from)
                .collect::<std::result::Result<Vec<_>, _>>();
            let shape = shape.map_err(|_| "has a negative extent")?;
            Ok(Imported {
                address: (raw.data as u64).wrapping_add(raw.offset_bytes),
                device: if raw.device[0] == CPU || PINNED.contains(&raw.device[0]) {
                    [CPU, 0]
                } else {
                    raw.device
                },
                strides: if raw.strides.is_null() {
                    dense_strides(&shape)
                } else {
                    list(raw.strides)
                },
                shape,
                code: raw.code,
                size: usize::from(raw.bits / 8),
                is_read_only: flags & READ_ONLY != 0,
                _owner: owner,
            })
        }
    }

    pub fn element(&self) -> Option<Element> {
        CODES
            .iter()
            .find(|it| (it.1, it.0.bytes() as usize) == (self.code, self.size))
            .map(|it| it.0)
    }

    /// As descriptors name types, also for those that they have not.
    pub fn type_name(&self) -> String {
        let bits = 8 * self.size;
        self.element().map(|it| it.to_string()).unwrap_or_else(|| match self.code {
            0..=2 => format!("{}{bits}", ["i", "u", "f"][usize::from(self.code)]),
            5 => format!("complex{bits}"),
            6 => "bool".into(),
            code => format!("DLPack's type {code}"),
        })
    }

    /// Its size if it were dense, saturating.
    pub fn bytes(&self) -> usize {
        self.shape.iter().fold(self.size, |bytes, &extent| bytes.saturating_mul(extent as usize))
    }

    /// How many of its axes lie outside its longest dense run.
    fn outer_axes(&self) -> usize {
        let (mut run, mut axes) = (1, self.shape.iter().zip(&self.strides));
        let breaks = |(&extent, &stride): (&u64, &i64)| {
            let breaks = extent != 1 && stride != run;
            run = run.saturating_mul(extent as i64);
            breaks
        };
        axes.rposition(breaks).map_or(0, |axis| axis + 1)
    }

    pub fn is_dense(&self) -> bool {
        self.bytes() == 0 || self.outer_axes() == 0
    }

    /// Gives `visit` the address and the row-major bytes of each dense run.
    fn each_run(&self, mut visit: impl FnMut(*mut u8, std::ops::Range<usize>)) {
        assert!(self.device[0] == CPU, "only the host's memory is copied");
        let (outer, bytes) = (self.outer_axes(), self.bytes());
        let length = self.shape[outer..]
            .iter()
            .fold(self.size, |bytes, &n| bytes.saturating_mul(n as usize));
        for (number, start) in (0..bytes).step_by(length.max(1)).enumerate() {
            let axes = self.shape[..outer].iter().zip(&self.strides).rev();
            let (_, offset) =
                axes.fold((number as u64, 0), |(rest, offset), (&extent, &stride)| {
                    (rest / extent, offset + (rest % extent) as i64 * stride)
                });
            visit(
                self.address.wrapping_add_signed(offset * self.size as i64) as *mut u8,
                start..start + length,
            );
        }
    }

    /// The elements of a tensor on the host, row-major.
    pub fn gather(&self, name: &str) -> Result<Vec<u8>> {
        let mut all = input::filled(0, self.bytes())
            .map_err(|cause| Error::about(name, format_args!("cannot be copied: {cause}")))?;
        // SAFETY: each run is inside the tensor, as its producer describes it.
        self.each_run(|from, to| unsafe { from.copy_to(all[to.clone()].as_mut_ptr(), to.len()) });
        Ok(all)
    }

    /// Undoes [`Imported::gather`].
    pub fn scatter(&self, all: &[u8]) {
        assert!(!self.is_read_only, "the arguments have been checked");
        // SAFETY: as in `gather`, and the producer lets it be written.
        self.each_run(|to, from| unsafe { to.copy_from(all[from.clone()].as_ptr(), from.len()) });
    }
}

fn dense_strides(shape: &[u64]) -> Vec<i64> {
    let after =
        |axis: usize| shape[axis + 1..].iter().fold(1, |run: i64, &n| run.saturating_mul(n as i64));
    (0..shape.len()).map(after).collect()
}

/// A dense tensor for a consumer.
pub struct Exported {
    pub address: u64,
    pub device: [i32; 2],
    pub element: Element,
    pub shape: Vec<u64>,
    /// It keeps the memory alive.
    pub owner: Box<dyn Send>,
}

/// What a capsule's tensor points into.
type Context = (Vec<i64>, Vec<i64>, Box<dyn Send>);

unsafe extern "C" fn delete_plain(it: *mut Plain) {
    // SAFETY: `into_capsule` boxed both, and a consumer calls this once.
    unsafe { drop(Box::from_raw(Box::from_raw(it).context.cast::<Context>())) }
}

unsafe extern "C" fn delete_versioned(it: *mut Versioned) {
    // SAFETY: as in `delete_plain`.
    unsafe { drop(Box::from_raw(Box::from_raw(it).context.cast::<Context>())) }
}

unsafe extern "C" fn delete_unless_used(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule that `into_capsule` made.
    drop(unsafe { Managed::in_capsule(capsule) });
}

impl Exported {
    pub fn into_capsule(self, py: Python<'_>, is_versioned: bool) -> PyResult<Bound<'_, PyAny>> {
        let Exported { address, device, element, shape, owner } = self;
        let code = CODES
            .iter()
            .find(|it| it.0 == element)
            .ok_or_else(|| PyBufferError::new_err("DLPack lacks this type"))?
            .1;
        let context: Context =
            (shape.iter().map(|&it| it as i64).collect(), dense_strides(&shape), owner);
        let raw = Raw {
            data: address as *mut c_void,
            device,
            axes: shape.len() as i32,
            code,
            bits: 8 * element.bytes() as u8,
            lanes: 1,
            shape: context.0.as_ptr(),
            strides: context.1.as_ptr(),
            offset_bytes: 0,
        };
        let context = Box::into_raw(Box::new(context)).cast();
        let (pointer, name): (*mut c_void, _) = if is_versioned {
            let managed = Versioned {
                version: [1, 1],
                context,
                deleter: Some(delete_versioned),
                flags: 0,
                raw,
            };
            (Box::into_raw(Box::new(managed)).cast(), VERSIONED[0])
        } else {
            (
                Box::into_raw(Box::new(Plain { raw, context, deleter: Some(delete_plain) })).cast(),
                PLAIN[0],
            )
        };
        // SAFETY: the name is static, and the call gives a new reference or sets an exception.
        unsafe {
            Bound::from_owned_ptr_or_err(
                py,
                ffi::PyCapsule_New(pointer, name.as_ptr(), Some(delete_unless_used)),
            )
        }
    }
}
