//! `OpCooperativeMatrixPerElementOpNV`: a function of each element, and of its row and column.

use super::decoder::{Decoder, Value};
use super::parse::Instruction;
use super::types::Kind;
use super::{Number, ensure, fail};
use crate::Result;

/// The part of a matrix that is one component. Any other operand is passed whole.
fn component(value: &Value, number: usize) -> Result<Value> {
    if !value.ty.is_matrix() {
        return Ok(value.clone());
    }
    Ok(Value { row: value.row + number, ty: value.ty.member(number as u64)?.ty })
}

impl Decoder<'_> {
    /// Inlines the function once for each component.
    pub fn per_element(&mut self, i: &Instruction) -> Result<()> {
        let ids = [i.word(0)?].into_iter().chain(i.words_from(2).iter().copied());
        let operands = ids.map(|id| self.value(id)).collect::<Result<Vec<_>>>()?;
        let mut matrices = operands.iter().filter(|operand| operand.ty.is_matrix());
        ensure!(matrices.all(|it| it.ty.id == i.ty), "each matrix must have the result's type");
        let mut scalars = self.types.values().filter(|ty| matches!(ty.kind, Kind::Scalar));
        let Some(index) = scalars.find(|ty| ty.number == Number::Int(32)).cloned() else {
            return fail("the module has no type for a row or a column");
        };
        let result = self.result(i)?;
        let fragment = result.ty.fragment()?.clone();
        for number in 0..fragment.components() {
            let mut arguments = vec![self.allocate(index.clone())?, self.allocate(index.clone())?];
            let (rows, places) = ([arguments[0].row, arguments[1].row], fragment.places(number));
            self.emit(i, None, move |context| {
                (0..2).for_each(|axis| context.set(rows[axis], |lane| places[lane][axis] as u64));
                Ok(())
            })?;
            self.require_all_lanes();
            for operand in &operands {
                arguments.push(component(operand, number)?);
            }
            self.inline(i.word(1)?, &arguments, Some(component(&result, number)?))?;
        }
        Ok(())
    }
}
