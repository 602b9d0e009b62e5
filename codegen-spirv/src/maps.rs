//! Functions of a cooperative matrix's elements.
//!
//! Matrices of two scalar types may be laid out differently, so a component's number never passes
//! from one type to another: only a conversion of a whole matrix changes its type.

use crate::needs::Need;
use crate::types::Kind;
use crate::values::Byte;
use crate::writer::ids;
use crate::{Result, Selector};
use rspirv::spirv::{LoopControl, Op, StorageClass, Word};
use tilekiln_ir::lane::{self, Conversion, Inst, Type, Value};

/// The parts of a [`lane::Op::MapMatrix`].
#[derive(Clone, Copy)]
pub struct Map<'a> {
    pub result: Value,
    pub matrices: &'a [Value],
    pub parameters: &'a [Value],
    pub body: &'a [Inst],
    pub mapped: Value,
}

impl Selector<'_> {
    /// Converts a matrix or a scalar, unless it has that type.
    pub fn retype(&mut self, id: Word, from: Type, to: Type) -> Word {
        if from == to {
            return id;
        }
        let ty = self.matrix_type(to);
        if let (Type::Matrix(old, ..), Type::Matrix(new, ..)) = (from, to)
            && old != new
        {
            self.out.need(Need::MatrixConversions);
        }
        if from.scalar() == to.scalar() {
            return self.out.compute(Op::CooperativeMatrixConvertNV, ty, ids(&[id]));
        }
        self.change_format(id, ty)
    }

    /// Maps the components in the wider of the two types, which holds the other's values exactly.
    pub fn map_matrix(&mut self, map: Map<'_>, captured: Vec<Value>) -> Result {
        let (matrix, element) = (map.matrices[0], map.parameters[0]);
        let (from, to) = (self.function.ty(matrix), self.function.ty(map.result));
        let wide = if from.bytes() < to.bytes() { to } else { from };
        let (body, mapped) = self.without_last_conversion(map.body, map.mapped, from, to);
        let mut id = self.retype(self.matrix(matrix)?, from, wide);
        if !body.is_empty() || mapped != element {
            id = match map.parameters.len() {
                1 => self.map_components(id, wide, [element, mapped], body)?,
                _ => self.map_with_places(Map { body, mapped, ..map }, captured)?,
            };
        }
        let id = self.retype(id, wide, to);
        self.define_matrix(map.result, id);
        Ok(())
    }

    /// SPV_NV_cooperative_matrix2 calls a function with each element's row and column, the element, and
    /// further operands, of which a matrix stands for its own element.
    fn map_with_places(&mut self, map: Map<'_>, mut captured: Vec<Value>) -> Result<Word> {
        captured
            .retain(|&value| self.values.of(value).iter().any(|it| Byte::number(&[*it]).is_none()));
        let (elements, place) = map.parameters.split_at(map.matrices.len());
        let matrices = map.matrices.iter().map(|&it| self.matrix(it));
        let mut operands = matrices.collect::<Result<Vec<_>>>()?;
        operands.extend(captured.iter().map(|&value| self.operand(value)));
        let outside: Vec<_> = captured.iter().map(|&value| self.values.of(value)).collect();

        let (caller, mut parameters) = (self.out.suspend(), Vec::new());
        for &value in place.iter().chain(elements).chain(&captured) {
            let (id, native) = (self.out.id(), self.native(value));
            self.define(value, native, &[id]);
            parameters.push((id, self.out.ty(native)));
        }
        self.instructions(map.body)?;
        let [scalar, mapped_type] = [elements[0], map.mapped].map(|value| self.function.ty(value));
        let mapped = self.operand(map.mapped);
        let mapped = self.retype(mapped, mapped_type, scalar);
        self.out.effect(Op::ReturnValue, ids(&[mapped]));
        let callee = self.out.end_function(parameters[2].1, &parameters);
        self.out.body = caller;
        captured
            .into_iter()
            .zip(outside)
            .for_each(|(value, bytes)| self.values.define(value, bytes));

        self.out.need(Need::MatrixMaps);
        operands.insert(1, callee);
        let ty = self.matrix_type(self.function.ty(map.matrices[0]));
        Ok(self.out.compute(Op::CooperativeMatrixPerElementOpNV, ty, ids(&operands)))
    }

    /// Leaves a body's last step to the conversion of the whole matrix, if that does the same.
    fn without_last_conversion<'b>(
        &self,
        body: &'b [Inst],
        mapped: Value,
        from: Type,
        to: Type,
    ) -> (&'b [Inst], Value) {
        let narrows = to.bytes() < from.bytes();
        if let [rest @ .., Inst { result, op: lane::Op::Convert(Conversion::Float, a) }] = body
            && *result == Some(mapped)
            && self.function.ty(*a).scalar() == from.scalar()
            && (if narrows { !self.function.target.folds_round_trips } else { rest.is_empty() })
        {
            return (rest, *a);
        }
        (body, mapped)
    }

    fn map_components(
        &mut self,
        matrix: Word,
        ty: Type,
        [element, mapped]: [Value; 2],
        body: &[Inst],
    ) -> Result<Word> {
        let (whole, scalar) = (self.matrix_type(ty), Type::from(ty.scalar()));
        let (component, variable) = (self.matrix_type(scalar), self.out.local(whole));
        self.out.effect(Op::Store, ids(&[variable, matrix]));
        let length = self.out.scalar(Op::CooperativeMatrixLengthKHR, Kind::U32, &[whole]);
        // On a GPU the components are registers, whose numbers are needed at compile time.
        let rolled = self.function.target.rolled;
        let control = if rolled { LoopControl::DONT_UNROLL } else { LoopControl::UNROLL };
        self.repeat(length, control, |this, index| {
            let [element_type, mapped_type] =
                [element, mapped].map(|value| this.function.ty(value));
            let pointer = this.chain(StorageClass::Function, component, &[variable, index]);
            let old = this.out.compute(Op::Load, component, ids(&[pointer]));
            let old = this.retype(old, scalar, element_type);
            this.define(element, Kind::from(element_type.scalar()).into(), &[old]);
            this.instructions(body)?;
            let new = this.read(mapped, Kind::from(mapped_type.scalar()).into());
            let new = this.retype(new, mapped_type, scalar);
            this.out.effect(Op::Store, ids(&[pointer, new]));
            Ok(())
        })?;
        Ok(self.out.compute(Op::Load, whole, ids(&[variable])))
    }
}
