//! What generated launchers call. It may change in any release, as the generator does.

use super::{Tensor, Value};
use crate::{Api, Arguments, Auto, Buffer, Device, Error, Kernel, Launch, Library, LoadOptions};
use crate::{PackedWeights, Result, Sizes};
use std::collections::BTreeMap;
use tilekiln_ir::expr::Expr;
use tilekiln_ir::{signature, tile};

/// A loaded kernel whose signature is that of its generated module.
#[derive(Clone, Debug)]
pub struct Launcher {
    /// The kernel.
    pub kernel: Kernel,
}

/// A tensor, whose type rustc has checked.
pub struct Given<'a> {
    pub(super) buffer: &'a Buffer,
    pub(super) extents: &'a [usize],
}

impl<'a> Given<'a> {
    /// Forgets its type.
    pub fn of<T: Value>(tensor: &'a Tensor<T>) -> Self {
        Given { buffer: tensor.buffer(), extents: tensor.extents() }
    }
}

/// A weight's elements, little-endian.
pub fn weight_bytes<T: Value>(values: &[T]) -> Vec<u8> {
    T::encode(values)
}

/// The best device for a library's binaries.
pub fn best_device(library: &Result<Library>) -> Result<Device> {
    let programs = library.as_ref().map_err(Error::clone)?.programs();
    Ok(Auto::new().for_programs(programs).open()?.0)
}

impl Launcher {
    /// Loads the library's program of this name.
    pub fn load(
        library: &Result<Library>,
        name: &str,
        tile_ir: &str,
        device: &Device,
        options: &LoadOptions,
    ) -> Result<Launcher> {
        let mut program = library.as_ref().map_err(Error::clone)?.program(name)?;
        if matches!(device.description().api, Api::Cpu | Api::Simulator) {
            program = program.with_tile_ir(tile::parse(tile_ir).map_err(Error::failed)?);
        }
        Ok(Launcher { kernel: device.load(&program, options)? })
    }

    /// Takes a kernel that has the signature of the library's program of this name.
    pub fn adopt(library: &Result<Library>, name: &str, kernel: Kernel) -> Result<Launcher> {
        let mut programs = library.as_ref().map_err(Error::clone)?.programs().iter();
        let found = kernel.signature();
        if programs.any(|program| program.name() == name && program.signature().is_same(found)) {
            return Ok(Launcher { kernel });
        }
        Err(Error::invalid(format_args!(
            "the kernel `{}` does not have the signature that the launcher of `{name}` was \
             generated for",
            found.name
        )))
    }

    /// `tensors` are in the signature's order. A scalar that is not given is one of their extents.
    pub fn bind(
        &self,
        scalars: &[(&str, f64)],
        tensors: &[Given<'_>],
        weights: Option<&PackedWeights>,
    ) -> Result<Launch> {
        let signature = self.kernel.signature();
        let pairs: Vec<_> = signature.tensors.iter().zip(tensors).collect();
        let mut scalars = scalars.iter().map(|&(name, value)| (name.into(), value)).collect();
        self.infer(&pairs, &mut scalars).map_err(|error| error.about(&signature.name))?;

        let mut arguments = weights.into_iter().fold(Arguments::new(), Arguments::weights);
        for (name, &value) in &scalars {
            arguments = arguments.scalar(name, value);
        }
        for (declared, given) in pairs {
            arguments = arguments.tensor(&declared.name, given.buffer);
        }
        self.kernel.bind(&arguments)
    }

    /// Takes each missing scalar from the first tensor that has it, and checks every extent.
    fn infer(
        &self,
        pairs: &[(&signature::Tensor, &Given<'_>)],
        scalars: &mut BTreeMap<String, f64>,
    ) -> Result<()> {
        let mut sources = String::new();
        // A strided tensor is a view of what is given, whose own extents say nothing.
        let is_dense = |declared: &signature::Tensor| !declared.storage.is_strided();
        for &(declared, given) in pairs.iter().filter(|pair| is_dense(pair.0)) {
            if declared.extents.len() != given.extents.len() {
                return Err(wrong_extents(declared, given, ""));
            }
            for (formula, &extent) in declared.extents.iter().zip(given.extents) {
                if let Expr::Scalar(name) = formula
                    && !scalars.contains_key(name)
                {
                    scalars.insert(name.clone(), extent as f64);
                    sources += &format!("; `{}` gives {name} = {extent}", declared.name);
                }
            }
        }
        let sizes = Sizes::new(self.kernel.signature(), scalars)?;
        for (&(declared, given), needed) in pairs.iter().zip(&sizes.extents) {
            if is_dense(declared)
                && !needed.iter().map(|&extent| extent as usize).eq(given.extents.iter().copied())
            {
                return Err(wrong_extents(declared, given, &format!(" = {needed:?}{sources}")));
            }
        }
        Ok(())
    }
}

fn wrong_extents(declared: &signature::Tensor, given: &Given<'_>, values: &str) -> Error {
    let formulas: Vec<_> = declared.extents.iter().map(Expr::to_string).collect();
    Error::invalid(format_args!(
        "tensor `{}` has the extents {:?}, but must have [{}]{values}",
        declared.name,
        given.extents,
        formulas.join(", ")
    ))
}
