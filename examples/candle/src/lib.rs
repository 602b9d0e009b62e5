//! `silu(gate) * up` of two f32 matrices, by the kernel in `build.rs`.

mod cuda;

pub use cuda::OnCuda;

use candle_core::{CpuStorage, CustomOp2, Error, Layout, Result, Shape, bail};
use tilekiln_runtime::typed::Tensor;
use tilekiln_runtime::{Device, Launch};

mod kernels {
    tilekiln_runtime::include_launchers!();
}

/// The operation, for `gate.apply_op2_no_bwd(&up, &operation)`.
pub struct Swiglu(kernels::swiglu::Kernel);

/// All of a storage, and the view of it that is meant.
type View<'a> = (Tensor<f32>, &'a Layout);

impl Swiglu {
    /// On tilekiln's `cpu` device.
    pub fn new() -> Result<Swiglu> {
        Swiglu::on(&Device::open("cpu").map_err(Error::wrap)?)
    }

    fn on(device: &Device) -> Result<Swiglu> {
        kernels::swiglu::load(device).map(Swiglu).map_err(Error::wrap)
    }

    fn device(&self) -> &Device {
        self.0.untyped().device()
    }

    fn bind(
        &self,
        (gate, first): View,
        (up, second): View,
        out: &mut Tensor<f32>,
    ) -> Result<Launch> {
        let ([gate_down, gate_across, gate_start], [up_down, up_across, up_start]) =
            (steps(first)?, steps(second)?);
        let arguments = kernels::swiglu::Arguments {
            gate: &gate,
            gate_down,
            gate_across,
            gate_start,
            up: &up,
            up_down,
            up_across,
            up_start,
            out,
        };
        self.0.bind(arguments).map_err(Error::wrap)
    }
}

/// The shape of both operands, which is the result's.
fn extents(gate: &Layout, up: &Layout) -> Result<[usize; 2]> {
    match *gate.dims() {
        [rows, columns] if gate.dims() == up.dims() => Ok([rows, columns]),
        _ => bail!(
            "swiglu takes two matrices of one shape, not {:?} and {:?}",
            gate.dims(),
            up.dims()
        ),
    }
}

/// A matrix's strides and offset.
fn steps(layout: &Layout) -> Result<[i32; 3]> {
    let narrow = |step: usize| i32::try_from(step).map_err(Error::wrap);
    Ok([narrow(layout.stride()[0])?, narrow(layout.stride()[1])?, narrow(layout.start_offset())?])
}

impl CustomOp2 for Swiglu {
    fn name(&self) -> &'static str {
        "swiglu"
    }

    fn cpu_fwd(
        &self,
        gate: &CpuStorage,
        first: &Layout,
        up: &CpuStorage,
        second: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let upload = |storage: &CpuStorage| {
            let values = storage.as_slice::<f32>()?;
            Tensor::upload(self.device(), values, &[values.len()]).map_err(Error::wrap)
        };
        let mut out =
            Tensor::zeros(self.device(), &extents(first, second)?).map_err(Error::wrap)?;
        self.bind((upload(gate)?, first), (upload(up)?, second), &mut out)?
            .run()
            .map_err(Error::wrap)?;
        Ok((CpuStorage::F32(out.download().map_err(Error::wrap)?), first.shape().clone()))
    }
}
