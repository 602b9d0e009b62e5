//! Offsets into a large tensor. What may pass 2^31 bytes is summed in two words, and the rest stays an
//! index, in which neighbours are found.

use super::{Index, Writer};
use crate::code::{Code, Place};
use tilekiln_ir::lane::{Binary, Compare, Value};
use tilekiln_ir::signature::{TENSOR_BYTES_LIMIT, Tensor};
use tilekiln_ir::storage::Storage;

/// The elements of a last axis that stay in the index, where the whole axis would not fit.
const NEAR_ELEMENTS: u32 = 1 << 20;

/// A 64-bit number, of which so many low bits are known to be zero.
#[derive(Clone, Copy)]
struct Wide {
    words: [Value; 2],
    zeros: u32,
}

impl Wide {
    fn of(code: &mut Code, index: Index) -> Wide {
        Wide { words: [code.materialise(index), code.word(0)], zeros: code.zero_bits(index) }
    }

    fn times(self, code: &mut Code, factor: Index) -> Wide {
        let ([low, high], by) = (self.words, code.materialise(factor));
        let (carry, upper) =
            (code.binary(Binary::MulHigh, low, by), code.binary(Binary::Mul, high, by));
        let words = [code.binary(Binary::Mul, low, by), code.binary(Binary::Add, upper, carry)];
        Wide { words, zeros: self.zeros + code.zero_bits(factor) }
    }

    fn plus(self, code: &mut Code, other: Wide) -> Wide {
        let [low, high] =
            [0, 1].map(|half| code.binary(Binary::Add, self.words[half], other.words[half]));
        if [self, other].iter().any(|it| it.words[0] == low) {
            return Wide { words: [low, high], zeros: self.zeros.min(other.zeros) };
        }
        let (wraps, [one, zero]) =
            (code.compare(Compare::Less, low, self.words[0]), [1, 0].map(|it| code.word(it)));
        let carry = code.select(wraps, one, zero);
        Wide {
            words: [low, code.binary(Binary::Add, high, carry)],
            zeros: self.zeros.min(other.zeros),
        }
    }
}

impl Writer<'_> {
    /// Whether the limits of the scalars let a tensor reach past 32-bit offsets. `steps` are a strided
    /// one's strides and offset, and another's extents.
    pub(super) fn is_far(&self, tensor: &Tensor, extents: &[Index], steps: &[Index]) -> bool {
        let most = |index: &Index| self.code.greatest(*index).max(0) as u64;
        let elements = match tensor.storage {
            Storage::Strided { .. } => {
                let counts = extents.iter().map(most).chain([1]);
                counts
                    .zip(steps)
                    .map(|(count, step)| count * most(step))
                    .fold(1, u64::saturating_add)
            }
            _ => extents.iter().map(most).fold(1, u64::saturating_mul),
        };
        tensor.large && elements.saturating_mul(tensor.element.bytes().into()) >= TENSOR_BYTES_LIMIT
    }

    /// The place of the element at `indices`.
    pub(super) fn far_place(
        &mut self,
        tensor: &Tensor,
        [extents, steps]: [&[Index]; 2],
        mut indices: Vec<Index>,
        guard: Value,
    ) -> Place {
        let (code, bytes, last) = (&mut self.code, tensor.element.bytes(), indices.len() - 1);
        let is_strided = tensor.storage.is_strided();
        let mut near = Index::ZERO;
        if !is_strided || steps[last] == Index::fixed(1) {
            near = std::mem::replace(&mut indices[last], Index::ZERO);
            if code.greatest(extents[last]) * i64::from(bytes) > TENSOR_BYTES_LIMIT as i64 / 2 {
                let blocks;
                (blocks, near) = code.divide(near, NEAR_ELEMENTS);
                indices[last] = code.scale(blocks, NEAR_ELEMENTS);
            }
        }
        let mut far = Wide::of(code, if is_strided { steps[last + 1] } else { Index::ZERO });
        for (&index, &step) in indices.iter().zip(steps) {
            let own = Wide::of(code, index);
            let [before, own] = if is_strided {
                [far, own.times(code, step)]
            } else {
                [far.times(code, step), own]
            };
            far = before.plus(code, own);
        }
        let Wide { words: [mut low, high], zeros } = far.times(code, Index::fixed(bytes));
        let mut offset_bytes = code.scale(near, bytes);
        if zeros < 4 {
            let (spare, units) = (code.with(Binary::And, low, 15), 1 << zeros);
            let spare = code.with(Binary::Shr, spare, zeros);
            let spare = code.sum(vec![(spare, units)], 0);
            (offset_bytes, low) = (code.add(offset_bytes, spare), code.with(Binary::And, low, !15));
        }
        Place { offset_bytes, far_bytes: Some([low, high]), guard }
    }
}
