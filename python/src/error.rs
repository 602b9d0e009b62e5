//! Errors on their way to becoming the package's exceptions.

use pyo3::prelude::*;
use std::fmt::Display;
use tilekiln_ir::Diagnostic;
use tilekiln_runtime::ErrorKind;

pub type Result<T> = std::result::Result<T, Error>;

pub struct Error {
    /// Its class in `tilekiln._errors`.
    class: &'static str,
    message: String,
    diagnostics: Vec<Diagnostic>,
}

impl Error {
    pub fn argument(message: impl Display) -> Error {
        Error { class: "ArgumentError", message: message.to_string(), diagnostics: Vec::new() }
    }

    /// About the argument of this name.
    pub fn about(name: &str, fault: impl Display) -> Error {
        Error::argument(format_args!("`{name}` {fault}"))
    }
}

impl From<tilekiln_runtime::Error> for Error {
    fn from(error: tilekiln_runtime::Error) -> Error {
        let class =
            if error.kind() == ErrorKind::Invalid { "ArgumentError" } else { "DeviceError" };
        Error { class, ..Error::argument(error) }
    }
}

impl From<tilekiln_driver::Error> for Error {
    fn from(error: tilekiln_driver::Error) -> Error {
        let message = error.to_string().trim_start_matches("error: ").to_owned();
        Error { class: "CompileError", message, diagnostics: error.diagnostics().to_vec() }
    }
}

impl From<Vec<Diagnostic>> for Error {
    fn from(diagnostics: Vec<Diagnostic>) -> Error {
        tilekiln_driver::Error::from(diagnostics).into()
    }
}

impl From<Error> for PyErr {
    fn from(Error { class, message, diagnostics }: Error) -> PyErr {
        let raised = Python::attach(|py| {
            let module = py.import("tilekiln._errors")?;
            let diagnostics =
                diagnostics.into_iter().map(|Diagnostic { location, message, help, .. }| {
                    module.call_method1(
                        "Diagnostic",
                        (&*location.file, location.line, location.column, message, help),
                    )
                });
            let diagnostics = diagnostics.collect::<PyResult<Vec<_>>>()?;
            module.call_method1(class, (message, diagnostics)).map(PyErr::from_value)
        });
        raised.unwrap_or_else(|failure| failure)
    }
}
