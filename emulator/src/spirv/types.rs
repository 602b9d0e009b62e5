//! Types, with their places in registers and in memory.
//!
//! A value is flattened into consecutive register rows, one for each scalar that a lane holds.
//! Memory follows the layout decorations, and the storage-buffer rules where there are none.

use std::rc::Rc;
use std::sync::Arc;

use rspirv::spirv::{Decoration, FPEncoding, Op, StorageClass};

use super::decoder::{Decoder, MOST_ROWS};
use super::matrix::Fragment;
use super::parse::Instruction;
use super::{Number, ensure, fail};
use crate::{Error, Result};

pub(super) struct Type {
    pub id: u32,
    pub kind: Kind,
    /// The type of the scalars, or of a structure's first. A pointer is a 64-bit integer.
    pub number: Number,
    pub rows: usize,
    pub bytes: u64,
    pub alignment_bytes: u64,
}

pub(super) enum Kind {
    Scalar,
    Pointer(Pointer),
    /// A vector or an array. A run-time array has no length.
    Sequence {
        element: Rc<Type>,
        length: Option<u64>,
        stride_bytes: u64,
    },
    Structure(Vec<Member>),
    Matrix {
        element: Rc<Type>,
        fragment: Arc<Fragment>,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub class: StorageClass,
    pub pointee: u32,
}

#[derive(Clone)]
pub(super) struct Member {
    pub ty: Rc<Type>,
    pub row: usize,
    pub offset_bytes: u64,
}

/// No type is larger, so that arithmetic on sizes cannot overflow.
const MOST_BYTES: u64 = 1 << 40;

impl Type {
    fn scalar(id: u32, kind: Kind, number: Number) -> Type {
        let bytes = number.bytes();
        Type { id, kind, number, rows: 1, bytes, alignment_bytes: bytes }
    }

    fn sequence(id: u32, element: Rc<Type>, length: Option<u64>, stride_bytes: u64) -> Type {
        let count = length.unwrap_or(0);
        Type {
            id,
            number: element.number,
            rows: element.rows.saturating_mul(count as usize),
            bytes: stride_bytes.saturating_mul(count),
            alignment_bytes: element.alignment_bytes,
            kind: Kind::Sequence { element, length, stride_bytes },
        }
    }

    pub fn pointer(&self) -> Result<Pointer> {
        match self.kind {
            Kind::Pointer(pointer) => Ok(pointer),
            _ => fail(format!("type %{} is not a pointer", self.id)),
        }
    }

    pub fn fragment(&self) -> Result<&Arc<Fragment>> {
        match &self.kind {
            Kind::Matrix { fragment, .. } => Ok(fragment),
            _ => fail(format!("type %{} is not a cooperative matrix", self.id)),
        }
    }

    pub fn is_matrix(&self) -> bool {
        matches!(self.kind, Kind::Matrix { .. })
    }

    /// The element type, length and stride in bytes of a type that takes any index.
    pub fn elements(&self) -> Option<(&Rc<Type>, Option<u64>, u64)> {
        match &self.kind {
            Kind::Sequence { element, length, stride_bytes } => {
                Some((element, *length, *stride_bytes))
            }
            Kind::Matrix { element, .. } => Some((element, Some(self.rows as u64), element.bytes)),
            Kind::Scalar | Kind::Pointer(_) | Kind::Structure(_) => None,
        }
    }

    pub fn member(&self, index: u64) -> Result<Member> {
        let member = match &self.kind {
            Kind::Structure(members) => members.get(index as usize).cloned(),
            _ => self.elements().filter(|&(_, length, _)| Some(index) < length).map(
                |(ty, _, stride_bytes)| Member {
                    ty: ty.clone(),
                    row: index as usize * ty.rows,
                    offset_bytes: index * stride_bytes,
                },
            ),
        };
        member.ok_or_else(|| Error(format!("index {index} is outside type %{}", self.id)))
    }

    /// The byte offset and type of each row's scalar.
    pub fn scalars(&self) -> Result<Vec<(u64, Number)>> {
        ensure!(self.rows <= MOST_ROWS, "type %{} is too large for a value", self.id);
        if matches!(self.kind, Kind::Scalar | Kind::Pointer(_)) {
            return Ok(vec![(0, self.number)]);
        }
        let mut all = Vec::new();
        for member in (0..).map_while(|index| self.member(index).ok()) {
            let inner = member.ty.scalars()?.into_iter();
            all.extend(inner.map(|(offset, number)| (offset + member.offset_bytes, number)));
        }
        Ok(all)
    }
}

impl Decoder<'_> {
    pub fn declare_type(&mut self, i: &Instruction) -> Result<()> {
        let id = i.place.id;
        let ty = match i.place.op {
            Op::TypeBool => Type::scalar(id, Kind::Scalar, Number::Bool),
            Op::TypeInt => {
                let bits = i.word(0)?;
                ensure!([8, 16, 32, 64].contains(&bits), "{bits}-bit integers are not emulated");
                Type::scalar(id, Kind::Scalar, Number::Int(bits))
            }
            Op::TypeFloat => Type::scalar(id, Kind::Scalar, float_type(i)?),
            Op::TypePointer => {
                let Some(class) = StorageClass::from_u32(i.word(0)?) else {
                    return fail("the storage class is unknown");
                };
                let pointer = Pointer { class, pointee: i.word(1)? };
                Type::scalar(id, Kind::Pointer(pointer), Number::Int(64))
            }
            Op::TypeVector => {
                let (element, length) = (self.ty(i.word(0)?)?, u64::from(i.word(1)?));
                ensure!((2..=4).contains(&length), "a vector has 2 to 4 components");
                let stride_bytes = element.number.bytes();
                let alignment_bytes = stride_bytes * length.next_power_of_two();
                Type { alignment_bytes, ..Type::sequence(id, element, Some(length), stride_bytes) }
            }
            Op::TypeArray | Op::TypeRuntimeArray => {
                let element = self.ty(i.word(0)?)?;
                let length = i.words.get(1).map(|&length| self.literal(length)).transpose()?;
                let natural = element.bytes.next_multiple_of(element.alignment_bytes);
                let stride = self.module.decoration(id, Decoration::ArrayStride);
                Type::sequence(id, element, length, stride.map_or(natural, u64::from))
            }
            Op::TypeStruct => self.structure(i)?,
            Op::TypeCooperativeMatrixKHR => {
                let element = self.ty(i.word(0)?)?;
                let fragment = Arc::new(self.fragment(i, element.number)?);
                let length = fragment.components() as u64;
                let plain = Type::sequence(id, element.clone(), Some(length), element.bytes);
                Type { kind: Kind::Matrix { element, fragment }, ..plain }
            }
            _ => return fail("this instruction is not emulated"),
        };
        ensure!(ty.bytes.max(ty.rows as u64) <= MOST_BYTES, "the type is too large");
        self.types.insert(id, Rc::new(ty));
        Ok(())
    }

    fn structure(&self, i: &Instruction) -> Result<Type> {
        let id = i.place.id;
        let (mut members, mut rows, mut bytes, mut alignment_bytes) = (Vec::new(), 0, 0u64, 1);
        for (index, &member) in (0..).zip(&i.words) {
            let ty = self.ty(member)?;
            let natural = bytes.next_multiple_of(ty.alignment_bytes);
            let offset_bytes = self.module.member_offset(id, index).map_or(natural, u64::from);
            members.push(Member { ty: ty.clone(), row: rows, offset_bytes });
            rows += ty.rows;
            bytes = bytes.max(offset_bytes + ty.bytes);
            alignment_bytes = alignment_bytes.max(ty.alignment_bytes);
        }
        let number = members.first().map_or(Number::Bool, |member| member.ty.number);
        Ok(Type { id, kind: Kind::Structure(members), number, rows, bytes, alignment_bytes })
    }
}

fn float_type(i: &Instruction) -> Result<Number> {
    match (i.word(0)?, i.words.get(1).and_then(|&word| FPEncoding::from_u32(word))) {
        (32, None) => Ok(Number::F32),
        (16, None) => Ok(Number::F16),
        (_, Some(FPEncoding::BFloat16KHR)) => Ok(Number::Bf16),
        (_, Some(FPEncoding::Float8E4M3EXT)) => Ok(Number::E4M3),
        (_, Some(FPEncoding::Float8E5M2EXT)) => Ok(Number::E5M2),
        (bits, _) => fail(format!("{bits}-bit floats are not emulated")),
    }
}
