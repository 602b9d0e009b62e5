//! Constants, bit casts, and vectors made of other vectors' components.

use super::{Operand, Result, Translator};
use inkwell::types::{BasicTypeEnum, VectorType};
use inkwell::values::InstructionOpcode::{BitCast, LShr, Trunc, ZExt};
use tilekiln_ir::lane::{Scalar, Type, Value};

/// Whether a value of this type fills only part of the word that holds it.
fn is_padded(ty: Type) -> bool {
    ty.scalar() == Scalar::B8 && ty.bytes() < 4
}

impl<'c> Translator<'c, '_> {
    pub(super) fn constant(&self, ty: Type, bits: u32) -> Result<Operand<'c>> {
        let (component, count) = match ty.scalar() {
            Scalar::Bool => return Ok(self.truth(bits != 0)),
            Scalar::B8 => (self.word(u32::from_le_bytes([bits as u8; 4])), ty.bytes().div_ceil(4)),
            scalar => {
                let bits =
                    self.bits_type(scalar.bytes()).into_int_type().const_int(bits.into(), false);
                (self.hold(bits.into(), scalar.into())?, ty.components())
            }
        };
        Ok(match count {
            1 => component,
            _ => VectorType::const_vector(&vec![component; count as usize]).into(),
        })
    }

    /// A value's bits, as an integer or a vector of words of its own size.
    pub(super) fn exact_bits(&self, value: Value) -> Result<Operand<'c>> {
        let ty = self.function.ty(value);
        let op = if is_padded(ty) { Trunc } else { BitCast };
        self.cast(op, self.get(value), self.bits_type(ty.bytes()))
    }

    /// The inverse of [`Self::exact_bits`].
    pub(super) fn hold(&self, bits: Operand<'c>, ty: Type) -> Result<Operand<'c>> {
        self.cast(if is_padded(ty) { ZExt } else { BitCast }, bits, self.held_type(ty))
    }

    /// An element of an LLVM vector, or the value itself if it is no vector.
    pub(super) fn extract(&self, from: Operand<'c>, index: u32) -> Result<Operand<'c>> {
        let Operand::VectorValue(vector) = from else { return Ok(from) };
        Ok(self.builder.build_extract_element(vector, self.word(index).into_int_value(), "")?)
    }

    /// The inverse of [`Self::extract`].
    pub(super) fn assemble(
        &self,
        ty: BasicTypeEnum<'c>,
        elements: &[Operand<'c>],
    ) -> Result<Operand<'c>> {
        let BasicTypeEnum::VectorType(ty) = ty else { return Ok(elements[0]) };
        let mut vector = ty.get_poison();
        for (index, &element) in (0..).zip(elements) {
            let index = self.word(index).into_int_value();
            vector = self.builder.build_insert_element(vector, element, index, "")?;
        }
        Ok(vector.into())
    }

    pub(super) fn compose(&self, parts: &[(Value, u8)], ty: Type) -> Result<Operand<'c>> {
        let elements: Result<Vec<_>> = match ty.scalar() {
            Scalar::B8 => parts.chunks(4).map(|bytes| self.compose_word(bytes)).collect(),
            // LLVM would move each half by itself.
            Scalar::F16 | Scalar::B16 if self.transposes(parts) => {
                return self.transpose(parts, ty);
            }
            _ => parts.iter().map(|&(from, at)| self.extract(self.get(from), at.into())).collect(),
        };
        self.assemble(self.held_type(ty), &elements?)
    }

    /// Whether each pair of these halves comes from two different vectors of several words.
    fn transposes(&self, parts: &[(Value, u8)]) -> bool {
        let is_long = |&(from, _): &(Value, u8)| self.function.ty(from).bytes() > 4;
        parts.iter().all(is_long)
            && parts.chunks(2).all(|pair| pair.len() == 2 && pair[0].0 != pair[1].0)
    }

    fn transpose(&self, parts: &[(Value, u8)], ty: Type) -> Result<Operand<'c>> {
        let word =
            |(from, half): (Value, u8)| self.extract(self.exact_bits(from)?, (half / 2).into());
        let join = |pair: &[(Value, u8)]| {
            let [low, high] = [2 * (pair[0].1 % 2), 4 + 2 * (pair[1].1 % 2)];
            let selectors =
                self.opaque(self.word(u32::from_le_bytes([low, low + 1, high, high + 1])))?;
            self.call(
                "amdgcn.perm",
                self.context.i32_type(),
                &[word(pair[1])?, word(pair[0])?, selectors],
            )
        };
        let words: Result<Vec<_>> = parts.chunks(2).map(join).collect();
        self.hold(self.assemble(self.bits_type(ty.bytes()), &words?)?, ty)
    }

    /// A word of up to four bytes, with one `v_perm_b32` for each source word after the first.
    fn compose_word(&self, bytes: &[(Value, u8)]) -> Result<Operand<'c>> {
        let word_of = |&(from, byte): &(Value, u8)| (from, byte / 4);
        let read = |(from, word): (Value, u8)| self.extract(self.get(from), word.into());
        let mut sources = Vec::new();
        for source in bytes.iter().map(word_of) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        let mut word = read(sources[0])?;
        if sources.len() == 1 && bytes.windows(2).all(|pair| pair[1].1 == pair[0].1 + 1) {
            return match bytes[0].1 % 4 {
                0 => Ok(word),
                first => self.apply(LShr, word, self.word(8 * u32::from(first))),
            };
        }
        // Selectors 0 to 3 pick a byte of the second operand, and 4 to 7 one of the first.
        let mut selectors = [0; 4];
        (0..bytes.len()).for_each(|place| selectors[place] = bytes[place].1 % 4);
        for &source in &sources[usize::from(sources.len() > 1)..] {
            for place in (0..bytes.len()).filter(|&place| word_of(&bytes[place]) == source) {
                selectors[place] = 4 + bytes[place].1 % 4;
            }
            let arguments = [read(source)?, word, self.word(u32::from_le_bytes(selectors))];
            word = self.call("amdgcn.perm", self.context.i32_type(), &arguments)?;
            selectors = [0, 1, 2, 3];
        }
        Ok(word)
    }
}
