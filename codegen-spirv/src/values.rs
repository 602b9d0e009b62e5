//! Gathers a value's bytes into the type that an instruction reads.
//!
//! Vulkan's vectors have at most four components, so longer ones exist only as lists of bytes.
//! Bytes are moved with 32-bit operations, which every device has, and bits that were not made as
//! an f16 become one only when an instruction asks for that.

use crate::Selector;
use crate::types::{Kind, Native};
use crate::writer::ids;
use rspirv::dr::Operand;
use rspirv::spirv::{Op, Word};
use tilekiln_ir::lane::{Scalar, Type, Value, bytes};

/// An id and its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub Word, pub Native);

pub type Byte = bytes::Byte<Register>;

/// Whether `bytes` are a known half, or a whole f16 component.
fn is_half(bytes: &[Byte]) -> bool {
    Byte::number(bytes).is_some()
        || matches!(Byte::run(bytes), Some((Register(_, Native(Kind::F16, _)), at)) if at % 2 == 0)
}

impl Selector<'_> {
    /// Says that `value` is at the start of these ids, in order.
    pub fn define(&mut self, value: Value, native: Native, parts: &[Word]) {
        let bytes = parts.iter().flat_map(|&id| Byte::all_of(Register(id, native), native.bytes()));
        self.values.define(value, bytes.take(self.function.ty(value).bytes() as usize));
    }

    /// The type in which arithmetic takes `value`.
    pub fn native(&self, value: Value) -> Native {
        self.holding(self.function.ty(value))
    }

    /// What holds a vector, or each 16 bytes of it.
    pub fn holding(&self, ty: Type) -> Native {
        Native::holding(self.declarable(ty))
    }

    /// What holds a vector, or each 16 bytes of it, in an array. Where that is registers, a driver may
    /// give each half of a vector one of its own.
    pub fn keeping(&self, ty: Type) -> Native {
        let is_words = ty.scalar() == Scalar::F16 && !self.function.target.rolled;
        if is_words { Native::moving(ty) } else { self.holding(ty) }
    }

    /// What carries a value through memory.
    pub fn moving(&self, value: Value) -> Native {
        Native::moving(self.declarable(self.function.ty(value)))
    }

    /// `ty`, or for halves on a target that has no such type, their bits.
    fn declarable(&self, ty: Type) -> Type {
        match ty {
            Type::Vector(Scalar::F16, length) if !self.function.target.f16_arithmetic => {
                Type::Vector(Scalar::B16, length)
            }
            _ => ty,
        }
    }

    /// A value of at most 16 bytes, in the type that holds it.
    pub fn operand(&mut self, value: Value) -> Word {
        self.read(value, self.native(value))
    }

    /// The bits of `value` as a type of its size.
    pub fn read(&mut self, value: Value, native: Native) -> Word {
        self.gather(&self.values.of(value), native)
    }

    pub fn gather(&mut self, bytes: &[Byte], native: Native) -> Word {
        match Byte::run(bytes) {
            Some((whole, 0)) if whole.1.bytes() == native.bytes() => self.cast(whole, native),
            _ if native.1 == 1 => self.gather_scalar(bytes, native.0),
            _ => self.gather_vector(bytes, native),
        }
    }

    pub fn cast(&mut self, Register(id, from): Register, to: Native) -> Word {
        if from == to {
            return id;
        }
        let ty = self.out.ty(to);
        self.out.once(Op::Bitcast, ty, ids(&[id]))
    }

    /// Gathers `bytes` as `first`, and casts that.
    fn gather_as(&mut self, bytes: &[Byte], first: Native, native: Native) -> Word {
        let id = self.gather(bytes, first);
        self.cast(Register(id, first), native)
    }

    pub fn extract(&mut self, Register(id, Native(kind, length)): Register, at: u32) -> Register {
        if length == 1 {
            return Register(id, kind.into());
        }
        let ty = self.out.ty(kind.into());
        let id = self.out.once(Op::CompositeExtract, ty, vec![Operand::IdRef(id), at.into()]);
        Register(id, kind.into())
    }

    fn gather_vector(&mut self, bytes: &[Byte], native: Native) -> Word {
        let Native(kind, _) = native;
        let is_word = matches!(Byte::run(bytes), Some((source, at))
            if bytes.len() == 4 && source.1.0.bytes() == 4 && at % 4 == 0);
        if is_word || kind == Kind::E4m3 {
            return self.gather_as(bytes, Kind::unsigned(native.bytes()).into(), native);
        }
        let components = bytes.chunks(kind.bytes() as usize);
        let known = components.clone().all(|component| Byte::number(component).is_some());
        let parts: Vec<_> = components.map(|part| self.gather(part, kind.into())).collect();
        let ty = self.out.ty(native);
        if known {
            self.out.plain(Op::ConstantComposite, Some(ty), ids(&parts))
        } else {
            self.out.once(Op::CompositeConstruct, ty, ids(&parts))
        }
    }

    fn gather_scalar(&mut self, bytes: &[Byte], kind: Kind) -> Word {
        if let Some(bits) = Byte::number(bytes) {
            return self.out.constant(kind, bits);
        }
        let size = kind.bytes();
        let aligned = Byte::run(bytes).map(|(source, at)| (source, u32::from(at)));
        match (aligned.filter(|(_, at)| at % size == 0), kind) {
            (Some((source, at)), _) if source.1.0.bytes() == size => {
                let component = self.extract(source, at / size);
                self.cast(component, kind.into())
            }
            (Some((source, at)), Kind::F16) => {
                let word = self.word_around(source, at);
                self.half_of(word, at % 4 / 2)
            }
            (_, Kind::F16) => {
                let word = self.merge(bytes);
                self.half_of(word, 0)
            }
            (_, Kind::U32) if let Some(word) = self.half_and_its_shift(bytes) => word,
            // A driver sees that these make up a word again, as it does not after shifts.
            (Some((source, at)), Kind::E4m3 | Kind::Bf16) => {
                let (word, parts) = (self.word_around(source, at), Native(kind, 4 / size));
                let word = self.cast(Register(word, Kind::U32.into()), parts);
                self.extract(Register(word, parts), at % 4 / size).0
            }
            (_, Kind::U32 | Kind::F32) if bytes.chunks(2).all(is_half) => {
                self.gather_as(bytes, Native(Kind::F16, 2), kind.into())
            }
            _ => {
                let (word, integer) = (self.merge(bytes), Kind::unsigned(size));
                let cut =
                    if size < 4 { self.out.scalar(Op::UConvert, integer, &[word]) } else { word };
                self.cast(Register(cut, integer.into()), kind.into())
            }
        }
    }

    /// A word whose high half is an aligned one, and whose low half is that shifted left by a byte, if
    /// these are its bytes. One instruction on a pair of halves makes it.
    fn half_and_its_shift(&mut self, bytes: &[Byte]) -> Option<Word> {
        let (source, at) = Byte::run(&bytes[2..])?;
        let is_such = at % 2 == 0 && bytes[..2] == [Byte::Known(0), bytes[2]];
        (is_such && !self.function.target.rolled).then(|| {
            let (word, pair) = (self.word_around(source, at.into()), Native(Kind::U16, 2));
            let (halves, ty) =
                (self.cast(Register(word, Kind::U32.into()), pair), self.out.ty(pair));
            let half = self.extract(Register(halves, pair), u32::from(at) % 4 / 2).0;
            let twice = self.out.once(Op::CompositeConstruct, ty, ids(&[half, half]));
            let shifts = self.gather(&[8, 0, 0, 0].map(Byte::Known), pair);
            let shifted = self.out.once(Op::ShiftLeftLogical, ty, ids(&[twice, shifts]));
            self.cast(Register(shifted, pair), Kind::U32.into())
        })
    }

    fn half_of(&mut self, word: Word, at: u32) -> Word {
        let pair = Native(Kind::F16, 2);
        let id = self.cast(Register(word, Kind::U32.into()), pair);
        self.extract(Register(id, pair), at).0
    }

    /// The word of `source` that has its byte `at`, or all of a smaller source with zeros above.
    pub fn word_around(&mut self, source: Register, at: u32) -> Word {
        let size = source.1.bytes();
        if size < 4 {
            let integer = self.cast(source, Kind::unsigned(size).into());
            return self.out.scalar(Op::UConvert, Kind::U32, &[integer]);
        }
        let word: Vec<_> = Byte::all_of(source, size).skip(at as usize & !3).take(4).collect();
        self.gather(&word, Kind::U32.into())
    }

    /// A word that starts with `bytes`, of which some are not known.
    pub fn merge(&mut self, bytes: &[Byte]) -> Word {
        let (mut known, mut merged, mut to) = (0, None, 0);
        let neighbours = |a: &Byte, b: &Byte| Byte::run(&[*a, *b]).is_some_and(|run| run.1 % 4 < 3);
        for run in bytes.chunk_by(neighbours) {
            let length = run.len() as u32;
            match run[0] {
                Byte::Known(byte) => known |= u32::from(byte) << (8 * to),
                Byte::Of(source, at) => {
                    let field = self.field(source, at.into(), to..to + length, bytes.len() as u32);
                    merged = Some(merged.map_or(field, |so_far| {
                        self.out.scalar(Op::BitwiseOr, Kind::U32, &[so_far, field])
                    }));
                }
            }
            to += length;
        }
        match merged {
            Some(merged) => self.out.unless_zero(Op::BitwiseOr, merged, known),
            None => self.out.number(known),
        }
    }

    /// A word with bytes of `source`, from `at` on, in the places `to`, and with zeros in the rest
    /// of its first `wanted` bytes.
    fn field(&mut self, source: Register, at: u32, to: std::ops::Range<u32>, wanted: u32) -> Word {
        let low_bytes = |count: u32| ((1u64 << (8 * count)) - 1) as u32;
        let (word, from) = (self.word_around(source, at), at % 4);
        let (up, down) = (8 * to.start.saturating_sub(from), 8 * from.saturating_sub(to.start));
        let word = self.out.unless_zero(Op::ShiftLeftLogical, word, up);
        let word = self.out.unless_zero(Op::ShiftRightLogical, word, down);
        let present = low_bytes(source.1.bytes().min(4)) << up >> down & low_bytes(wanted);
        let mask = low_bytes(to.end) & !low_bytes(to.start);
        if present == mask {
            return word;
        }
        let mask = self.out.number(mask);
        self.out.scalar(Op::BitwiseAnd, Kind::U32, &[word, mask])
    }
}
