//! Cooperative matrices (SPV_KHR_cooperative_matrix), at subgroup scope.
//!
//! Matrices of two scalar types may be laid out differently, so a component's number never passes
//! from one type to another: only a conversion of a whole matrix changes its type.

use crate::needs::Need;
use crate::types::{Kind, Native};
use crate::writer::ids;
use crate::{Result, Selector};
use rspirv::dr::Operand;
use rspirv::spirv::{
    CooperativeMatrixLayout as Layout, CooperativeMatrixUse as Use, LoopControl, Op, Scope,
    StorageClass, Word,
};
use tilekiln_ir::Diagnostic;
use tilekiln_ir::lane::{self, Conversion, Inst, MatrixPlace, Role, Type, Value};

/// What [`MatrixPlace`] promises of its address and stride.
const ALIGNMENT_BYTES: u32 = 16;

impl Selector<'_> {
    pub fn matrix_type(&mut self, ty: Type) -> Word {
        let kind = Kind::float(ty.scalar());
        let component = self.out.ty(kind.into());
        let Type::Matrix(role, _, [rows, columns]) = ty else { return component };
        self.out.need(Need::Matrices);
        if kind == Kind::E4m3 {
            self.out.need(Need::Float8Matrices);
        }
        let role = match role {
            Role::A => Use::MatrixAKHR,
            Role::B => Use::MatrixBKHR,
            Role::Accumulator => Use::MatrixAccumulatorKHR,
        };
        let mut operands = vec![Operand::IdRef(component), self.scope(Scope::Subgroup)];
        operands
            .extend(ids(&[rows.into(), columns.into(), role as u32].map(|n| self.out.number(n))));
        self.out.plain(Op::TypeCooperativeMatrixKHR, None, operands)
    }

    pub fn matrix(&self, value: Value) -> Result<Word> {
        let id = self.matrices.get(&value).copied();
        id.ok_or_else(|| Diagnostic::internal(format!("{value:?} is not a cooperative matrix")))
    }

    pub fn define_matrix(&mut self, value: Value, id: Word) {
        self.matrices.insert(value, id);
    }

    fn compute_matrix(&mut self, result: Value, op: Op, operands: Vec<Operand>) {
        let ty = self.matrix_type(self.function.ty(result));
        let id = self.out.compute(op, ty, operands);
        self.define_matrix(result, id);
    }

    pub fn constant_matrix(&mut self, result: Value, bits: u32) {
        let ty = self.function.ty(result);
        let component = self.out.constant(Kind::float(ty.scalar()), bits);
        let ty = self.matrix_type(ty);
        let id = self.out.plain(Op::ConstantComposite, Some(ty), ids(&[component]));
        self.define_matrix(result, id);
    }

    pub fn matrix_step(&mut self, result: Value, [a, b, c]: [Value; 3]) -> Result {
        let operands = ids(&[self.matrix(a)?, self.matrix(b)?, self.matrix(c)?]);
        self.compute_matrix(result, Op::CooperativeMatrixMulAddKHR, operands);
        Ok(())
    }

    /// The operands of a load: pointer, layout, stride and memory operands.
    fn place(&mut self, place: MatrixPlace, matrix: Value) -> Vec<Operand> {
        // The pointer's type is only the stride's unit. Words need no 8-bit access.
        let unit = Native::from(match Kind::from(self.function.ty(matrix).scalar()) {
            Kind::U8 => Kind::U32,
            kind => kind,
        });
        let layout = if place.column_major { Layout::ColumnMajorKHR } else { Layout::RowMajorKHR };
        let mut operands = ids(&[
            self.pointer(place.address, unit, None),
            self.out.number(layout as u32),
            self.out.number(place.stride_bytes / unit.bytes()),
        ]);
        operands.extend(self.memory_operands(place.address.space, ALIGNMENT_BYTES));
        operands
    }

    pub fn load_matrix(&mut self, result: Value, place: MatrixPlace) {
        let operands = self.place(place, result);
        self.compute_matrix(result, Op::CooperativeMatrixLoadKHR, operands);
    }

    pub fn store_matrix(&mut self, place: MatrixPlace, matrix: Value) -> Result {
        let mut operands = self.place(place, matrix);
        operands.insert(1, Operand::IdRef(self.matrix(matrix)?));
        self.out.effect(Op::CooperativeMatrixStoreKHR, operands);
        Ok(())
    }

    /// Converts a matrix or a scalar, unless it has that type.
    fn retype(&mut self, id: Word, from: Type, to: Type) -> Word {
        if from == to {
            return id;
        }
        let ty = self.matrix_type(to);
        self.change_format(id, ty, Kind::float(to.scalar()))
    }

    /// Maps the components in the wider of the two types, which holds the other's values exactly.
    pub fn map_matrix(
        &mut self,
        result: Value,
        matrix: Value,
        [element, mapped]: [Value; 2],
        body: &[Inst],
    ) -> Result {
        let (from, to) = (self.function.ty(matrix), self.function.ty(result));
        let wide = if from.bytes() < to.bytes() { to } else { from };
        let (body, mapped) = self.without_last_conversion(body, mapped, from, to);
        let mut id = self.retype(self.matrix(matrix)?, from, wide);
        if !body.is_empty() || mapped != element {
            id = self.map_components(id, wide, [element, mapped], body)?;
        }
        let id = self.retype(id, wide, to);
        self.define_matrix(result, id);
        Ok(())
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
            this.define(element, Kind::float(element_type.scalar()).into(), &[old]);
            this.instructions(body)?;
            let new = this.read(mapped, Kind::float(mapped_type.scalar()).into());
            let new = this.retype(new, mapped_type, scalar);
            this.out.effect(Op::Store, ids(&[pointer, new]));
            Ok(())
        })?;
        Ok(self.out.compute(Op::Load, whole, ids(&[variable])))
    }
}
