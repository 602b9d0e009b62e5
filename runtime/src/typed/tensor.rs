//! A buffer with an element type and extents.

use super::Value;
use crate::backend::host_bytes;
use crate::{Buffer, Device, Error, GraphBuilder, Result};
use std::marker::PhantomData;

/// Elements on a device. They are row-major, unless the kernel states planes for the tensor; the
/// extents are those of the kernel's `shape` either way.
#[derive(Debug)]
pub struct Tensor<T: Value> {
    buffer: Buffer,
    extents: Vec<usize>,
    element: PhantomData<T>,
}

impl<T: Value> Tensor<T> {
    /// A new tensor that holds `values`.
    pub fn upload(device: &Device, values: &[T], extents: &[usize]) -> Result<Self> {
        check_count(values.len(), extents)?;
        Tensor::from_buffer(&device.upload(&T::encode(values))?, extents)
    }

    /// A new tensor of zeros.
    pub fn zeros(device: &Device, extents: &[usize]) -> Result<Self> {
        Tensor::from_buffer(&device.zeroed(size_bytes::<T>(extents))?, extents)
    }

    /// A new tensor in a [transient](GraphBuilder::transient) buffer of a graph.
    pub fn transient(graph: &mut GraphBuilder, extents: &[usize]) -> Result<Self> {
        Tensor::from_buffer(&graph.transient(size_bytes::<T>(extents))?, extents)
    }

    /// A new tensor in a [persistent](GraphBuilder::persistent) buffer of a graph.
    pub fn persistent(graph: &mut GraphBuilder, extents: &[usize]) -> Result<Self> {
        Tensor::from_buffer(&graph.persistent(size_bytes::<T>(extents))?, extents)
    }

    /// The start of `buffer` as a tensor. Nothing is copied.
    pub fn from_buffer(buffer: &Buffer, extents: &[usize]) -> Result<Self> {
        let (needed, size, element) = (size_bytes::<T>(extents), buffer.size_bytes(), T::ELEMENT);
        if needed > size {
            return Err(Error::invalid(format_args!(
                "{extents:?} elements of {element} take {needed} bytes, but the buffer has {size}"
            )));
        }
        Ok(Tensor { buffer: buffer.clone(), extents: extents.into(), element: PhantomData })
    }

    /// The same memory, with other extents of the same product.
    pub fn reshaped(&self, extents: &[usize]) -> Result<Self> {
        check_count(count(&self.extents), extents)?;
        Tensor::from_buffer(&self.buffer, extents)
    }

    /// Its extents, outermost first.
    pub fn extents(&self) -> &[usize] {
        &self.extents
    }

    /// The memory that it lies in.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Replaces all its elements.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        check_count(values.len(), &self.extents)?;
        self.buffer.write(0, &T::encode(values))
    }

    /// All its elements.
    pub fn download(&self) -> Result<Vec<T>> {
        let mut bytes = host_bytes(size_bytes::<T>(&self.extents))?;
        self.buffer.read(0, &mut bytes)?;
        Ok(T::decode(&bytes))
    }
}

/// It saturates at a count that no buffer has.
fn count(extents: &[usize]) -> usize {
    extents.iter().fold(1, |count, &extent| count.saturating_mul(extent))
}

fn size_bytes<T: Value>(extents: &[usize]) -> usize {
    count(extents).saturating_mul(T::ELEMENT.bytes() as usize)
}

fn check_count(given: usize, extents: &[usize]) -> Result<()> {
    match count(extents) {
        count if count == given => Ok(()),
        count => Err(Error::invalid(format_args!(
            "the extents {extents:?} hold {count} elements, but there are {given}"
        ))),
    }
}
