//! Types and constants, each declared once.

use crate::needs::Need;
use crate::writer::{Writer, ids};
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{BuiltIn, Decoration, FPEncoding, Op, StorageClass, Word};
use tilekiln_ir::Element;
use tilekiln_ir::lane::{Scalar, Type};

/// A scalar type of SPIR-V.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Bool,
    U8,
    U16,
    U32,
    U64,
    E4m3,
    Bf16,
    F16,
    F32,
}

impl Kind {
    pub fn bytes(self) -> u32 {
        match self {
            Kind::Bool | Kind::U8 | Kind::E4m3 => 1,
            Kind::U16 | Kind::Bf16 | Kind::F16 => 2,
            Kind::U32 | Kind::F32 => 4,
            Kind::U64 => 8,
        }
    }

    /// The unsigned integer of 1, 2 or 4 bytes.
    pub fn unsigned(bytes: u32) -> Kind {
        match bytes {
            1 => Kind::U8,
            2 => Kind::U16,
            _ => Kind::U32,
        }
    }

    /// The type of a component. Only a matrix's bytes and halves mean floats.
    pub fn component(ty: Type) -> Kind {
        match ty {
            Type::Matrix(_, Element::E4M3, _) => Kind::E4m3,
            Type::Matrix(_, Element::BF16, _) => Kind::Bf16,
            _ => ty.scalar().into(),
        }
    }
}

impl From<Scalar> for Kind {
    fn from(scalar: Scalar) -> Kind {
        match scalar {
            Scalar::Bool => Kind::Bool,
            Scalar::B8 => Kind::U8,
            Scalar::B16 => Kind::U16,
            Scalar::B32 => Kind::U32,
            Scalar::F16 => Kind::F16,
            Scalar::F32 => Kind::F32,
        }
    }
}

/// A scalar, or a vector of the at most four components that Vulkan allows. With more, it is a lane's
/// part of an accumulator, from which components can only be extracted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Native(pub Kind, pub u32);

impl From<Kind> for Native {
    fn from(kind: Kind) -> Native {
        Native(kind, 1)
    }
}

impl Native {
    pub fn bytes(self) -> u32 {
        self.0.bytes() * self.1
    }

    /// What carries a vector through memory, 16 bytes at a time: words where it fills them.
    pub fn moving(ty: Type) -> Native {
        match ty {
            Type::Vector(scalar, 1) => Kind::from(scalar).into(),
            _ => Native(Kind::unsigned(ty.bytes()), ty.bytes().div_ceil(4).min(4)),
        }
    }

    /// What holds a vector, or each 16 bytes of it: its own type if it may meet arithmetic.
    pub fn holding(ty: Type) -> Native {
        match ty {
            Type::Vector(scalar @ (Scalar::F16 | Scalar::F32), length @ ..=4) => {
                Native(scalar.into(), length.into())
            }
            _ => Native::moving(ty),
        }
    }
}

/// Something of which a module needs only one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Declaration {
    Type(Native),
    /// Any other type or constant that has no decorations, by its words.
    Plain(Vec<Word>),
    BuiltIn(BuiltIn),
    Arguments,
    /// The argument block of the layout probes.
    ProbeArguments,
    /// The type of a block that is one array of unknown length; and whether it may be written.
    Buffer(Native, bool),
    /// The variable that shows shared memory as an array.
    SharedView(Native),
    /// The variable that is all of shared memory, on a target without an explicit layout.
    SharedWords,
    /// A variable for an array: its number, the element if it holds one alone, and which 16 bytes.
    Local(u32, Option<u32>, usize),
}

impl Writer {
    /// The id that `declare` gave for `what`, now or earlier.
    pub fn declare(&mut self, what: Declaration, declare: impl FnOnce(&mut Self) -> Word) -> Word {
        self.declared.get(&what).copied().unwrap_or_else(|| {
            let id = declare(self);
            self.declared.insert(what, id);
            id
        })
    }

    /// Appends a type, constant or variable to the module.
    pub fn global(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let id = self.id();
        let instruction = Instruction::new(op, ty, Some(id), operands);
        self.builder.module_mut().types_global_values.push(instruction);
        id
    }

    /// As `global`, but an equal one serves instead.
    pub fn plain(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let mut key = vec![op as Word, ty.unwrap_or_default()];
        for operand in &operands {
            rspirv::binary::Assemble::assemble_into(operand, &mut key);
        }
        self.declare(Declaration::Plain(key), |this| this.global(op, ty, operands))
    }

    pub fn ty(&mut self, native: Native) -> Word {
        self.declare(Declaration::Type(native), |this| match native {
            Native(kind, 1) => this.scalar_type(kind),
            Native(kind, length) => {
                let operands = vec![Operand::IdRef(this.ty(kind.into())), length.into()];
                this.global(Op::TypeVector, None, operands)
            }
        })
    }

    fn scalar_type(&mut self, kind: Kind) -> Word {
        self.needs.extend(match kind {
            Kind::Bool | Kind::U32 | Kind::F32 => None,
            Kind::U8 => Some(Need::Int8),
            Kind::U16 => Some(Need::Int16),
            Kind::U64 => Some(Need::Int64),
            Kind::E4m3 => Some(Need::Float8),
            Kind::Bf16 => Some(Need::Bfloat16),
            Kind::F16 => Some(Need::Float16),
        });
        let bits = Operand::from(kind.bytes() * 8);
        let (op, operands) = match kind {
            Kind::Bool => (Op::TypeBool, vec![]),
            Kind::U8 | Kind::U16 | Kind::U32 | Kind::U64 => (Op::TypeInt, vec![bits, 0u32.into()]),
            Kind::E4m3 => (Op::TypeFloat, vec![bits, FPEncoding::Float8E4M3EXT.into()]),
            Kind::Bf16 => (Op::TypeFloat, vec![bits, FPEncoding::BFloat16KHR.into()]),
            Kind::F16 | Kind::F32 => (Op::TypeFloat, vec![bits]),
        };
        self.global(op, None, operands)
    }

    pub fn pointer(&mut self, class: StorageClass, pointee: Word) -> Word {
        self.plain(Op::TypePointer, None, vec![class.into(), Operand::IdRef(pointee)])
    }

    /// A structure with an explicit layout, from its members' types and offsets.
    pub fn block_type(&mut self, members: &[(Word, u32)]) -> Word {
        let types: Vec<_> = members.iter().map(|member| member.0).collect();
        let block = self.global(Op::TypeStruct, None, ids(&types));
        self.decorate(block, Decoration::Block);
        for (member, &(_, offset_bytes)) in (0..).zip(members) {
            self.builder.member_decorate(block, member, Decoration::Offset, [offset_bytes.into()]);
        }
        block
    }

    /// A block whose one member is an array without gaps.
    pub fn array_block(&mut self, element: Native, length: Option<u32>) -> Word {
        let mut operands = vec![self.ty(element)];
        operands.extend(length.map(|length| self.number(length)));
        let op = if length.is_some() { Op::TypeArray } else { Op::TypeRuntimeArray };
        let array = self.global(op, None, ids(&operands));
        self.builder.decorate(array, Decoration::ArrayStride, [element.bytes().into()]);
        self.block_type(&[(array, 0)])
    }

    /// A new variable of the module.
    pub fn variable(&mut self, class: StorageClass, ty: Word) -> Word {
        let pointer = self.pointer(class, ty);
        let variable = self.global(Op::Variable, Some(pointer), vec![class.into()]);
        self.uses(variable);
        variable
    }

    /// Says that the present entry point uses a variable of the module.
    pub fn uses(&mut self, variable: Word) {
        if !self.interface.contains(&variable) {
            self.interface.push(variable);
        }
    }

    pub fn constant(&mut self, kind: Kind, bits: u32) -> Word {
        let ty = Some(self.ty(kind.into()));
        match kind {
            Kind::Bool if bits == 0 => self.plain(Op::ConstantFalse, ty, vec![]),
            Kind::Bool => self.plain(Op::ConstantTrue, ty, vec![]),
            Kind::U64 => self.plain(Op::Constant, ty, vec![u64::from(bits).into()]),
            _ => self.plain(Op::Constant, ty, vec![bits.into()]),
        }
    }

    /// A 32-bit integer constant.
    pub fn number(&mut self, number: u32) -> Word {
        self.constant(Kind::U32, number)
    }
}
