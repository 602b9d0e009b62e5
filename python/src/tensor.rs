//! The tensors that calls give.

use crate::dlpack::{CPU, CUDA, Exported, Imported};
use crate::error::{Error, Result};
use crate::place::Lease;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::sync::Arc;
use tilekiln_ir::{Element, input};

/// What DLPack asks of a tensor's start.
const ALIGNMENT_BYTES: usize = 256;

/// A dense tensor that any DLPack consumer can take with no copy.
#[pyclass(frozen, module = "tilekiln")]
pub struct Tensor {
    element: Element,
    shape: Vec<u64>,
    memory: Arc<Memory>,
}

enum Memory {
    /// Only consumers touch the bytes, through the address.
    Host {
        address: u64,
        _bytes: Vec<u8>,
    },
    Device(Lease),
}

impl Tensor {
    /// On the host, with the bytes that `fill` gives it.
    pub fn on_host(
        element: Element,
        shape: Vec<u64>,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Tensor> {
        let size = shape.iter().product::<u64>() as usize * element.bytes() as usize;
        let mut bytes = input::filled(0, size + ALIGNMENT_BYTES).map_err(Error::argument)?;
        let start = bytes.as_ptr().align_offset(ALIGNMENT_BYTES);
        fill(&mut bytes[start..][..size])?;
        let address = bytes[start..].as_mut_ptr() as u64;
        Ok(Tensor { element, shape, memory: Arc::new(Memory::Host { address, _bytes: bytes }) })
    }

    pub fn on_device(element: Element, shape: Vec<u64>, lease: Lease) -> Tensor {
        Tensor { element, shape, memory: Arc::new(Memory::Device(lease)) }
    }
}

/// The unsigned integers of a type's size.
fn bits_of(element: Element) -> Element {
    [Element::U8, Element::U16, Element::U32, Element::I64][element.bytes().ilog2() as usize]
}

#[pymethods]
impl Tensor {
    /// A copy of an array of unsigned integers on the host, whose bits are those of `dtype`.
    #[staticmethod]
    fn from_bits(bits: &Bound<'_, PyAny>, dtype: &str) -> PyResult<Tensor> {
        let element = Element::ALL.iter().copied().find(|it| it.is_float() && it.name() == dtype);
        let element =
            element.ok_or_else(|| Error::about("dtype", "must be e4m3, e5m2, bf16, f16 or f32"))?;
        let array = Imported::new("bits", bits, None)?;
        if array.element() != Some(bits_of(element)) || array.device[0] != CPU {
            return Err(Error::about(
                "bits",
                format_args!("must be {} on the host", bits_of(element)),
            )
            .into());
        }
        let bytes = array.gather("bits")?;
        Ok(Tensor::on_host(element, array.shape.clone(), |all| {
            all.copy_from_slice(&bytes);
            Ok(())
        })?)
    }

    /// The same memory as unsigned integers, for a library that lacks its type.
    fn bits(&self) -> Tensor {
        Tensor {
            element: bits_of(self.element),
            shape: self.shape.clone(),
            memory: self.memory.clone(),
        }
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.element.name()
    }

    /// The stream that makes it, if it is on a GPU.
    #[getter]
    fn stream(&self) -> Option<u64> {
        if let Memory::Device(lease) = &*self.memory { Some(lease.stream) } else { None }
    }

    fn __repr__(&self) -> String {
        format!("tilekiln.Tensor({} {:?})", self.element, self.shape)
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        if let Memory::Device(lease) = &*self.memory { lease.place.memory.into() } else { (CPU, 0) }
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<i64>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let device = self.__dlpack_device__();
        if copy == Some(true) || dl_device.is_some_and(|wanted| wanted != device) {
            return Err(PyBufferError::new_err(
                "a tilekiln.Tensor is only shared; copy it afterwards",
            ));
        }
        let address = match &*self.memory {
            Memory::Host { address, .. } => *address,
            Memory::Device(lease) => {
                // CUDA's default stream is 1 here, and -1 asks for no ordering.
                let reader =
                    stream.map_or(0, |it| if it == 1 && device.0 == CUDA { 0 } else { it });
                if reader as u64 != lease.stream {
                    py.detach(|| lease.share(reader != -1))?;
                }
                lease.address
            }
        };
        let (shape, owner) = (self.shape.clone(), Box::new(self.memory.clone()));
        let exported =
            Exported { address, device: device.into(), element: self.element, shape, owner };
        exported.into_capsule(py, max_version.is_some_and(|it| it.0 >= 1))
    }
}
