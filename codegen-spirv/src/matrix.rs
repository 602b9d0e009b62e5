//! Cooperative matrices (SPV_KHR_cooperative_matrix), at subgroup scope.

use crate::needs::Need;
use crate::types::{Kind, Native};
use crate::writer::ids;
use crate::{Result, Selector};
use rspirv::dr::Operand;
use rspirv::spirv::{
    CooperativeMatrixLayout as Layout, CooperativeMatrixOperands as Signs,
    CooperativeMatrixUse as Use, Op, Scope, Word,
};
use tilekiln_ir::lane::{MatrixPlace, Role, Type, Value};
use tilekiln_ir::{Diagnostic, Element};

/// What [`MatrixPlace`] promises of its address and stride.
const ALIGNMENT_BYTES: u32 = 16;

impl Selector<'_> {
    pub fn matrix_type(&mut self, ty: Type) -> Word {
        let kind = Kind::component(ty);
        let component = self.out.ty(kind.into());
        let Type::Matrix(role, _, [rows, columns]) = ty else { return component };
        self.out.need(Need::Matrices);
        match kind {
            Kind::E4m3 => self.out.need(Need::Float8Matrices),
            Kind::Bf16 => self.out.need(Need::Bfloat16Matrices),
            _ => {}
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
        let component = self.out.constant(Kind::component(ty), bits);
        let ty = self.matrix_type(ty);
        let id = self.out.plain(Op::ConstantComposite, Some(ty), ids(&[component]));
        self.define_matrix(result, id);
    }

    pub fn matrix_step(&mut self, result: Value, number: u32, operands: [Value; 3]) -> Result {
        let types = self.function.target.matrix_steps[number as usize].matrices();
        let matrices = (0..3).map(|i| self.as_matrix(operands[i], types[i]));
        let operands = matrices.collect::<Result<Vec<_>>>()?;
        let sum = self.multiply_matrices(types, &operands);
        self.define_by_matrix(result, sum);
        Ok(())
    }

    /// `A × B + C` of these types. An integer type has no sign, so the instruction states it.
    pub fn multiply_matrices(&mut self, types: [Type; 3], matrices: &[Word]) -> Word {
        let (ty, mut operands) = (self.matrix_type(types[2]), ids(matrices));
        if let Type::Matrix(_, Element::I8, _) = types[0] {
            let factors =
                Signs::MATRIX_A_SIGNED_COMPONENTS_KHR | Signs::MATRIX_B_SIGNED_COMPONENTS_KHR;
            let sums =
                Signs::MATRIX_C_SIGNED_COMPONENTS_KHR | Signs::MATRIX_RESULT_SIGNED_COMPONENTS_KHR;
            operands.push((factors | sums).into());
        }
        self.out.compute(Op::CooperativeMatrixMulAddKHR, ty, operands)
    }

    /// The operands of a load: pointer, layout, stride and memory operands.
    fn place(&mut self, place: MatrixPlace, matrix: Value) -> Vec<Operand> {
        // The pointer's type is only the stride's unit. Words need no 8-bit access, and with them
        // Intel's compiler keeps fewer addresses.
        let unit = Native::from(match Kind::from(self.function.ty(matrix).scalar()) {
            Kind::U8 | Kind::U16 => Kind::U32,
            Kind::F16 if self.function.target.has_few_registers() => Kind::U32,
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
}
