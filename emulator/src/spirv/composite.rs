//! Building composites and taking them apart. A matrix's components are a lane's own elements.

use rspirv::spirv::Op;

use super::decoder::{Decoder, Span, Value};
use super::number::POISON;
use super::parse::Instruction;
use super::{ensure, fail};
use crate::{Class, Result};

/// The part of `whole` that literal indices name.
fn part(whole: Value, indices: &[u32]) -> Result<Value> {
    indices.iter().try_fold(whole, |value, &index| {
        let member = value.ty.member(index.into())?;
        Ok(Value { row: value.row + member.row, ty: member.ty })
    })
}

impl Decoder<'_> {
    pub fn composite(&mut self, i: &Instruction) -> Result<()> {
        match i.place.op {
            Op::CopyObject | Op::CopyLogical => self.alias(i, &self.operand(i, 0)?),
            Op::CompositeExtract => self.alias(i, &part(self.operand(i, 0)?, i.words_from(1))?),
            Op::CompositeConstruct => self.assemble(i, self.constituents(i)?),
            Op::CompositeInsert => {
                let (new, whole) = (self.operand(i, 0)?, self.operand(i, 1)?);
                let (old, rows) = (part(whole.clone(), i.words_from(2))?.rows(), whole.rows());
                let rows = (rows.start..old.start).chain(new.rows()).chain(old.end..rows.end);
                self.assemble(i, rows.collect())
            }
            Op::VectorShuffle => self.vector_shuffle(i),
            Op::VectorExtractDynamic => {
                let (vector, index) = (self.operand(i, 0)?.span(), self.scalar(i, 1)?);
                let result = self.result(i)?.row;
                self.emit(i, Class::Vector, move |context| {
                    context.set(result, |lane| match context.row(index)[lane].get() as usize {
                        index if index < vector.rows => context.row(vector.row + index)[lane].get(),
                        _ => POISON & vector.mask,
                    });
                    Ok(())
                })
            }
            Op::VectorInsertDynamic => {
                let ([vector, new, index], result) = (self.sources(i, 3)?, self.result(i)?.span());
                ensure!(vector.rows == result.rows, "the result's type does not fit the operand");
                for component in 0..result.rows {
                    let one = |span: Span| Span { row: span.row + component, rows: 1, ..span };
                    let class = (component == 0).then_some(Class::Vector);
                    self.map_into(
                        i,
                        class,
                        one(result),
                        [one(vector), new, index],
                        move |old, new, index| {
                            if index == component as u64 { new } else { old }
                        },
                    )?;
                }
                Ok(())
            }
            Op::Select => {
                // A structure's scalars differ in width, and need no cutting.
                let sources = self.sources(i, 3)?;
                let result = Span { mask: u64::MAX, ..self.result(i)?.span() };
                self.map_into(i, Some(Class::Vector), result, sources, |condition, a, b| {
                    if condition != 0 { a } else { b }
                })
            }
            Op::Any => self.fold(i, |a, b| a | b),
            Op::All => self.fold(i, |a, b| a & b),
            _ => self.conversion(i),
        }
    }

    /// The rows of the operands, in order. One scalar fills a whole matrix.
    pub fn constituents(&self, i: &Instruction) -> Result<Vec<usize>> {
        let ty = self.ty(i.ty)?;
        if ty.is_matrix() {
            return Ok(vec![self.scalar(i, 0)?; ty.rows]);
        }
        let mut rows = Vec::new();
        for &id in &i.words {
            rows.extend(self.value(id)?.rows());
        }
        Ok(rows)
    }

    fn assemble(&mut self, i: &Instruction, sources: Vec<usize>) -> Result<()> {
        let result = self.result(i)?;
        for (row, source) in result.rows().zip(&sources) {
            if let Some(&narrowing) = self.narrowings.get(source) {
                self.narrowings.insert(row, narrowing);
            }
        }
        self.copy(i, Some(Class::Vector), &result, sources)
    }

    fn vector_shuffle(&mut self, i: &Instruction) -> Result<()> {
        let both: Vec<_> = self.operand(i, 0)?.rows().chain(self.operand(i, 1)?.rows()).collect();
        let mut rows = Vec::new();
        for &index in i.words_from(2) {
            rows.push(match both.get(index as usize) {
                Some(&row) => row,
                None if index == u32::MAX => self.poison(i.ty)?.row,
                None => return fail(format!("component {index} is outside both vectors")),
            });
        }
        self.assemble(i, rows)
    }

    fn fold(&mut self, i: &Instruction, function: fn(u64, u64) -> u64) -> Result<()> {
        let (rows, result) = (self.operand(i, 0)?.rows(), self.result(i)?.row);
        self.emit(i, Class::Vector, move |context| {
            context.set(result, |lane| {
                let components = rows.clone().map(|row| context.row(row)[lane].get());
                components.reduce(function).unwrap_or(POISON)
            });
            Ok(())
        })
    }
}
