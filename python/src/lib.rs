//! `tilekiln._native`. The package's own modules give it its Python manners.

mod arguments;
mod dlpack;
mod error;
mod kernel;
mod load;
mod place;
mod plan;
mod tensor;
mod weights;

use arguments::Call;
use error::Result;
use kernel::Single;
use place::Place;
use plan::Chain;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::sync::Arc;
use tensor::Tensor;

enum Engine {
    Kernel(Single),
    Plan(Box<Chain>),
}

/// A kernel or a plan on a device, with its weights.
#[pyclass(frozen, module = "tilekiln._native")]
struct Layer {
    place: Arc<Place>,
    engine: Engine,
}

#[pymethods]
impl Layer {
    #[new]
    fn new(py: Python<'_>, request: load::Request<'_>) -> PyResult<Layer> {
        let request = request.into_owned()?;
        Ok(py.detach(|| request.load())?)
    }

    /// Each output, or `None` for one that was given and is written in place.
    fn call(
        &self,
        py: Python<'_>,
        arguments: &Bound<'_, PyDict>,
        stream: Option<u64>,
    ) -> PyResult<Vec<Option<Tensor>>> {
        let call = Call::new(arguments, &self.place, stream)?;
        Ok(py.detach(|| match &self.engine {
            Engine::Kernel(kernel) => kernel.call(&self.place, &call),
            Engine::Plan(plan) => plan.call(&self.place, &call),
        })?)
    }

    /// The shapes of the outputs, for inputs of these shapes.
    fn output_shapes(
        &self,
        py: Python<'_>,
        shapes: Vec<(String, Vec<u64>)>,
        scalars: arguments::Scalars,
    ) -> PyResult<Vec<Vec<u32>>> {
        let shapes = Vec::from_iter(shapes.iter().map(|(name, shape)| (name.as_str(), &shape[..])));
        let found: Result<_> = py.detach(|| match &self.engine {
            Engine::Kernel(kernel) => kernel.output_shapes(&shapes, scalars),
            Engine::Plan(plan) => plan.output_shapes(&self.place, &shapes, scalars),
        });
        Ok(found?)
    }

    /// Its name and its arguments, as JSON.
    fn describe(&self, py: Python<'_>) -> String {
        let described = py.detach(|| match &self.engine {
            Engine::Kernel(kernel) => kernel.describe(),
            Engine::Plan(plan) => plan.describe(),
        });
        described.to_string()
    }

    fn reset(&self, py: Python<'_>) -> PyResult<()> {
        let Engine::Plan(plan) = &self.engine else { return Ok(()) };
        Ok(py.detach(|| plan.reset(&self.place))?)
    }

    #[getter]
    fn device(&self) -> &str {
        self.place.device.name()
    }

    /// The time that all calls on its device have spent in their launches, for the benchmark.
    #[getter]
    fn launch_seconds(&self) -> f64 {
        self.place.launch_seconds()
    }
}

impl Drop for Layer {
    /// Work on a stream may still use its code and weights. Its fault has nowhere to go here.
    fn drop(&mut self) {
        self.place.wait().ok();
    }
}

#[pyfunction]
fn serve_as_worker() {
    tilekiln_driver::serve_as_worker()
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Layer>()?;
    module.add_class::<Tensor>()?;
    module.add_function(wrap_pyfunction!(serve_as_worker, module)?)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
