//! What follows from a signature and the scalars of one launch. Scalars are given as bits, in the
//! signature's order. Nothing here trusts either: every misfit is an error.

use crate::expr::Expr;
use crate::signature::{LARGEST_EXTENT, Scalar, Signature, TENSOR_BYTES_LIMIT, Tensor, Weight};
use crate::{Diagnostic, Element};

impl Scalar {
    /// Checks that the value with these bits is within the limits.
    pub fn check(&self, bits: u32) -> Result<(), Diagnostic> {
        let (Scalar { name, minimum, maximum, multiple_of, .. }, value) = (self, bits as i32);
        let allowed = if self.element != Element::I32 {
            return Ok(());
        } else if !(*minimum..=*maximum).contains(&value) {
            format!("it must be from {minimum} to {maximum}")
        } else if !value.unsigned_abs().is_multiple_of(*multiple_of) {
            format!("it must be a multiple of {multiple_of}")
        } else {
            return Ok(());
        };
        Err(Diagnostic::new(format!("`{name}` is {value}")).with_help(allowed))
    }
}

impl Weight {
    /// Its size as a row-major tensor, saturating.
    pub fn bytes(&self) -> u64 {
        dense_bytes(self.element, &self.shape)
    }
}

fn dense_bytes(element: Element, extents: &[u32]) -> u64 {
    extents.iter().fold(element.bytes().into(), |bytes: u64, &n| bytes.saturating_mul(n.into()))
}

impl Signature {
    /// Checks that there is one value for each scalar, within its limits.
    pub fn check_scalars(&self, scalars: &[u32]) -> Result<(), Diagnostic> {
        let (given, wanted) = (scalars.len(), self.scalars.len());
        if given != wanted {
            let found = format!("the kernel was given {given} scalars, but it takes {wanted}");
            return Err(Diagnostic::new(found));
        }
        self.scalars.iter().zip(scalars).try_for_each(|(scalar, &bits)| scalar.check(bits))
    }

    /// The extents of one of its tensors.
    pub fn extents(&self, tensor: &Tensor, scalars: &[u32]) -> Result<Vec<u32>, Diagnostic> {
        let what = format!("an extent of `{}`", tensor.name);
        tensor.extents.iter().map(|extent| self.count(&what, extent, scalars)).collect()
    }

    /// The size of one of its tensors, which is below [`TENSOR_BYTES_LIMIT`].
    pub fn tensor_bytes(&self, tensor: &Tensor, scalars: &[u32]) -> Result<u64, Diagnostic> {
        let extents = self.extents(tensor, scalars)?;
        match dense_bytes(tensor.element, &extents) {
            bytes if bytes < TENSOR_BYTES_LIMIT => Ok(bytes),
            _ => Err(Diagnostic::new(format!("`{}` has the extents {extents:?}", tensor.name))
                .with_help(format!("a tensor must take less than {TENSOR_BYTES_LIMIT} bytes"))),
        }
    }

    /// The workgroups along each of the three axes.
    pub fn grid(&self, scalars: &[u32]) -> Result<[u32; 3], Diagnostic> {
        let mut grid = [1; 3];
        for (count, formula) in grid.iter_mut().zip(&self.grid) {
            *count = self.count("an axis of the grid", formula, scalars)?;
        }
        Ok(grid)
    }

    fn count(&self, what: &str, formula: &Expr, scalars: &[u32]) -> Result<u32, Diagnostic> {
        let value = formula.evaluate(&|name| {
            let mut pairs = self.scalars.iter().zip(scalars);
            pairs.find(|(scalar, _)| scalar.name == name).map(|(_, &bits)| bits as i32)
        });
        let found = match value {
            Some(count @ 0..=LARGEST_EXTENT) => return Ok(count as u32),
            Some(count) => format!("{what}, `{formula}`, is {count}"),
            None => format!("{what}, `{formula}`, overflows, divides by zero or lacks a scalar"),
        };
        Err(Diagnostic::new(found).with_help(format!("it must be from 0 to {LARGEST_EXTENT}")))
    }
}
