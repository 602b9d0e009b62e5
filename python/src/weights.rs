//! Where a layer's weights come from.

use crate::dlpack::{CPU, Imported};
use crate::error::Error;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::collections::BTreeMap;
use std::path::PathBuf;
use tilekiln_ir::signature::Weight;
use tilekiln_runtime::plan::{Arrays, convert, dtype, missing};
use tilekiln_runtime::{Checkpoint, ErrorKind, Result};

pub struct Weights {
    held: Held,
    /// What goes before every name.
    prefix: String,
}

enum Held {
    Nothing,
    Checkpoint(Checkpoint),
    Arrays(BTreeMap<String, Imported>),
}

impl Weights {
    /// `given` is `None`, a checkpoint's path, or a dictionary of tensors.
    pub fn new(given: &Bound<'_, PyAny>, prefix: String) -> PyResult<Weights> {
        let held = if given.is_none() {
            Held::Nothing
        } else if let Ok(arrays) = given.cast::<PyDict>() {
            let arrays = arrays.iter().map(|(name, value)| {
                let name: String = name.extract()?;
                match Imported::new(&name, &value, None)? {
                    array if array.device[0] == CPU => Ok((name, array)),
                    _ => Err(Error::about(
                        &name,
                        "is a weight, and must be on the host, where it is packed",
                    )
                    .into()),
                }
            });
            Held::Arrays(arrays.collect::<PyResult<_>>()?)
        } else {
            Held::Checkpoint(Checkpoint::open(given.extract::<PathBuf>()?).map_err(Error::from)?)
        };
        Ok(Weights { held, prefix })
    }
}

fn invalid(message: impl std::fmt::Display) -> tilekiln_runtime::Error {
    tilekiln_runtime::Error::new(ErrorKind::Invalid, message)
}

impl Arrays for Weights {
    fn has(&self, name: &str) -> bool {
        let name = format!("{}{name}", self.prefix);
        match &self.held {
            Held::Nothing => false,
            Held::Checkpoint(checkpoint) => checkpoint.has(&name),
            Held::Arrays(arrays) => arrays.contains_key(&name),
        }
    }

    fn weight(&self, name: &str, weight: &Weight) -> Result<Vec<u8>> {
        let name = format!("{}{name}", self.prefix);
        let arrays = match &self.held {
            Held::Nothing => {
                return Err(invalid(format_args!(
                    "there are weights, such as `{name}`; give `weights=`"
                )));
            }
            Held::Checkpoint(checkpoint) => return checkpoint.weight(&name, weight),
            Held::Arrays(arrays) => arrays,
        };
        let array = arrays
            .get(&name)
            .ok_or_else(|| missing("`weights`", &name, arrays.keys().map(String::as_str)))?;
        let found =
            array.element().map_or_else(|| array.type_name().to_uppercase(), |it| dtype(it).into());
        let bytes = || array.gather(&name).map_err(|_| invalid("there is no room to copy it"));
        convert(weight, &found, &array.shape, bytes)
            .map_err(|cause| invalid(format_args!("`{name}` in `weights`: {cause}")))
    }
}
