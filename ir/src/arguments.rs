//! What follows from a signature and the scalars of one launch. Scalars are given as bits, in the
//! signature's order. Nothing here trusts either: every misfit is an error.

use crate::expr::Expr;
use crate::signature::LARGE_TENSOR_BYTES_LIMIT;
use crate::signature::{LARGEST_EXTENT, Scalar, Signature, TENSOR_BYTES_LIMIT, Tensor, Weight};
use crate::storage::Storage;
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

impl Tensor {
    /// What its size stays below.
    pub fn limit_bytes(&self) -> u64 {
        if self.large { LARGE_TENSOR_BYTES_LIMIT } else { TENSOR_BYTES_LIMIT }
    }

    /// That limit, for a message.
    pub fn limit_in_words(&self) -> String {
        let unless = if self.large { "" } else { ", unless the kernel declares it `large`" };
        format!("a tensor must take less than {} bytes{unless}", self.limit_bytes())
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

    /// The strides of one of its tensors and then its offset, in elements, if it is strided.
    pub fn strides(
        &self,
        tensor: &Tensor,
        scalars: &[u32],
    ) -> Result<Option<Vec<u32>>, Diagnostic> {
        let Storage::Strided { strides, offset } = &tensor.storage else { return Ok(None) };
        let what = format!("a stride or offset of `{}`", tensor.name);
        let formulas = strides.iter().chain([offset]);
        let strides: Vec<u32> =
            formulas.map(|it| self.count(&what, it, scalars)).collect::<Result<_, _>>()?;
        // Kernels count those of `i64` in words.
        let most = LARGEST_EXTENT as u32 / 2;
        match strides.iter().find(|&&stride| tensor.element == Element::I64 && stride > most) {
            Some(stride) => Err(Diagnostic::new(format!("{what} is {stride}"))
                .with_help(format!("in a tensor of i64 it is at most {most}"))),
            None => Ok(Some(strides)),
        }
    }

    /// The bytes from the start of a tensor's buffer to the end of its last element, saturating.
    pub fn reach_bytes(&self, tensor: &Tensor, scalars: &[u32]) -> Result<u64, Diagnostic> {
        let extents = self.extents(tensor, scalars)?;
        Ok(match self.strides(tensor, scalars)?.filter(|_| !extents.contains(&0)) {
            Some(strides) => {
                let lasts = extents.iter().map(|extent| extent - 1).chain([1]);
                let terms =
                    lasts.zip(strides).map(|(last, stride)| u64::from(last) * u64::from(stride));
                terms.fold(1, u64::saturating_add).saturating_mul(tensor.element.bytes().into())
            }
            None => dense_bytes(tensor.element, &extents),
        })
    }

    /// As [`Signature::reach_bytes`], if that is within the tensor's limit.
    pub fn tensor_bytes(&self, tensor: &Tensor, scalars: &[u32]) -> Result<u64, Diagnostic> {
        let bytes = self.reach_bytes(tensor, scalars)?;
        if bytes < tensor.limit_bytes() {
            return Ok(bytes);
        }
        let found =
            format!("`{}` has the extents {:?}", tensor.name, self.extents(tensor, scalars)?);
        Err(Diagnostic::new(found).with_help(tensor.limit_in_words()))
    }

    /// The workgroups along each of the three axes.
    pub fn grid(&self, scalars: &[u32]) -> Result<[u32; 3], Diagnostic> {
        self.grid_by(&self.grid, scalars)
    }

    /// The same by other formulas than its own.
    pub fn grid_by(&self, formulas: &[Expr], scalars: &[u32]) -> Result<[u32; 3], Diagnostic> {
        let mut grid = [1; 3];
        for (count, formula) in grid.iter_mut().zip(formulas) {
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
