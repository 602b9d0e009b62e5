//! The kernel in cudarc's context, on its streams and buffers. Nothing is copied or waited for.

use crate::{Swiglu, extents};
use candle_core::{Error, Layout, Result, bail};
use cudarc::driver::{CudaContext, CudaEvent, CudaSlice, CudaStream, DevicePtr, DevicePtrMut};
use std::sync::Arc;
use tilekiln_runtime::typed::Tensor;
use tilekiln_runtime::{Device, Stream};

/// The operation on a CUDA context.
pub struct OnCuda {
    operation: Swiglu,
    context: Arc<CudaContext>,
    /// What each launch keeps alive, and the event after it.
    in_flight: Vec<(Stream, CudaEvent)>,
}

impl OnCuda {
    /// Loads the kernel.
    pub fn new(context: &Arc<CudaContext>) -> Result<OnCuda> {
        // SAFETY: the context is the driver's, and the device keeps it alive.
        let device = unsafe { Device::adopt_cuda(context.cu_ctx() as u64, context.clone()) };
        let operation = Swiglu::on(&device.map_err(Error::wrap)?)?;
        Ok(OnCuda { operation, context: context.clone(), in_flight: Vec::new() })
    }

    /// Adds the operation to `stream`. The operands are what candle gives `cuda_fwd`.
    pub fn launch(
        &mut self,
        stream: &Arc<CudaStream>,
        (gate, first): (&CudaSlice<f32>, &Layout),
        (up, second): (&CudaSlice<f32>, &Layout),
    ) -> Result<CudaSlice<f32>> {
        if [stream.context(), gate.context(), up.context()] != [&self.context; 3] {
            bail!("swiglu was loaded in another context");
        }
        self.release(CudaEvent::is_complete);
        let (device, shape) = (self.operation.device(), extents(first, second)?);
        // SAFETY: the kernel writes every element.
        let mut out = unsafe { stream.alloc::<f32>(shape[0] * shape[1]) }.map_err(Error::wrap)?;
        let adopt = |address, extents: &[usize]| {
            // SAFETY: it is all of a slice of this context. With the guards below, cudarc orders its own
            // uses of the slice, and its freeing, around the launch.
            let buffer =
                unsafe { device.adopt_buffer(address, 4 * extents.iter().product::<usize>(), ()) };
            buffer.and_then(|buffer| Tensor::from_buffer(&buffer, extents)).map_err(Error::wrap)
        };
        let guarded = (gate.device_ptr(stream), up.device_ptr(stream), out.device_ptr_mut(stream));
        let views = (
            (adopt(guarded.0.0, &[gate.len()])?, first),
            (adopt(guarded.1.0, &[up.len()])?, second),
        );
        let launch = self.operation.bind(views.0, views.1, &mut adopt(guarded.2.0, &shape)?)?;
        // SAFETY: the stream is this context's, and is alive.
        let mut work =
            unsafe { device.adopt_stream(stream.cu_stream() as u64) }.map_err(Error::wrap)?;
        work.launch(&[launch]).map_err(Error::wrap)?;
        drop(guarded);
        self.in_flight.push((work, stream.record_event(None).map_err(Error::wrap)?));
        Ok(out)
    }

    fn release(&mut self, has_ended: impl Fn(&CudaEvent) -> bool) {
        for (work, _) in self.in_flight.extract_if(.., |(_, event)| has_ended(event)) {
            // SAFETY: the event after the work has been reached.
            unsafe { work.release() };
        }
    }
}

impl Drop for OnCuda {
    fn drop(&mut self) {
        self.release(|event| event.synchronize().is_ok());
    }
}
