//! Fragments whose layout is assumed. Component `i` of a lane's vector is component `i` of the lane's
//! part of a cooperative matrix, which no driver promises: see [`crate::probe`].

use crate::types::{Kind, Native};
use crate::values::Byte;
use crate::writer::ids;
use crate::{Result, Selector};
use rspirv::spirv::{Op, Word};
use rustc_hash::FxHashMap;
use tilekiln_ir::lane::{self, Function, Type, Value};

/// The arrays that are given the results of MMA instructions, or copies of them, and so hold matrices of these types. Taken
/// apart in between, an accumulator would be copied in every iteration of a loop.
pub fn arrays_of_accumulators(function: &Function) -> FxHashMap<u32, Type> {
    let (mut sums, mut arrays) = (FxHashMap::default(), FxHashMap::<u32, Type>::default());
    lane::walk(&function.body, &mut |inst| match (inst.result, &inst.op) {
        (Some(sum), &lane::Op::Mma(step, _)) => {
            sums.insert(sum, function.target.matrix_steps[step as usize].matrices()[2]);
        }
        (_, lane::Op::Set(array, _, value)) => {
            arrays.extend(sums.get(value).map(|&ty| (*array, ty)))
        }
        (Some(copy), lane::Op::Get(array, _)) => {
            sums.extend(arrays.get(array).map(|&ty| (copy, ty)))
        }
        _ => {}
    });
    arrays
}

impl Selector<'_> {
    /// A value as a matrix of type `ty`: itself, or the matrix that its lanes' vectors make up.
    pub fn as_matrix(&mut self, value: Value, ty: Type) -> Result<Word> {
        let is_matrix = matches!(self.function.ty(value), Type::Matrix(..));
        if is_matrix
            || matches!(ty, Type::Matrix(lane::Role::Accumulator, ..))
                && self.matrices.contains_key(&value)
        {
            return self.matrix(value);
        }
        let (kind, bytes) = (Kind::component(ty), self.values.of(value));
        let components: Vec<&[Byte]> = bytes.chunks(kind.bytes() as usize).collect();
        let bits = Byte::number(components[0]);
        let (whole, first) = (self.matrix_type(ty), self.out.constant(kind, bits.unwrap_or(0)));
        let mut matrix = self.out.plain(Op::ConstantComposite, Some(whole), ids(&[first]));
        for (number, component) in (0u32..).zip(components) {
            if bits.is_none() || Byte::number(component) != bits {
                let mut operands = ids(&[self.gather(component, kind.into()), matrix]);
                operands.push(number.into());
                matrix = self.out.once(Op::CompositeInsert, whole, operands);
            }
        }
        Ok(matrix)
    }

    /// Defines a value as a matrix, or as the vector of the lane's components of an accumulator.
    pub fn define_by_matrix(&mut self, value: Value, matrix: Word) {
        self.define_matrix(value, matrix);
        if let Type::Vector(scalar, length) = self.function.ty(value) {
            // They are extracted when something reads them.
            self.define(value, Native(scalar.into(), length.into()), &[matrix]);
        }
    }
}
