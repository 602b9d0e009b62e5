//! Shared memory as one array of 32-bit words, for targets without an explicit layout.
//!
//! A wider access is one for each word. A narrower store changes its bytes by two atomic
//! operations, since other lanes may be storing the rest of the word. No lane loads from a word
//! while another stores to it: buffers are whole words, and barriers part their readers from their
//! writers.

use crate::Selector;
use crate::memory::{Access, Step};
use crate::types::{Declaration, Kind};
use crate::values::Byte;
use crate::writer::ids;
use rspirv::dr::Operand;
use rspirv::spirv::{MemorySemantics, Op, Scope, StorageClass, Word};
use tilekiln_ir::lane::{Address, Space, Value};

impl Selector<'_> {
    pub fn is_in_words(&self, address: Address) -> bool {
        address.space == Space::Shared && !self.function.target.explicit_shared_layout
    }

    pub fn load_words(&mut self, address: Address, bytes: u32, reachable: Option<Value>) -> Access {
        let (pointers, shift) = self.words(address, bytes, reachable);
        let load = |pointer| {
            let operands = [ids(&[pointer]), self.memory_operands(Space::Shared, 4)].concat();
            Step { op: Op::Load, operands, native: Some(Kind::U32.into()) }
        };
        Access { steps: pointers.into_iter().map(load).collect(), shift }
    }

    pub fn store_words(&mut self, address: Address, value: Value) -> Access {
        let mut bytes = self.values.of(value);
        let (pointers, shift) = self.words(address, bytes.len() as u32, None);
        let Some(shift) = shift else {
            let store = |(pointer, word): (Word, &[Byte])| {
                let mut operands = ids(&[pointer, self.gather(word, Kind::U32.into())]);
                operands.extend(self.memory_operands(Space::Shared, 4));
                Step { op: Op::Store, operands, native: None }
            };
            let steps = pointers.into_iter().zip(bytes.chunks(4)).map(store).collect();
            return Access { steps, shift: None };
        };
        let ones = self.out.number((1 << (8 * bytes.len())) - 1);
        bytes.resize(4, Byte::Known(0));
        let [mask, field] = [ones, self.gather(&bytes, Kind::U32.into())]
            .map(|low| self.out.scalar(Op::ShiftLeftLogical, Kind::U32, &[low, shift]));
        let others = self.out.scalar(Op::Not, Kind::U32, &[mask]);
        let scope = self.scope(Scope::Workgroup);
        let relaxed = Operand::IdMemorySemantics(self.out.number(MemorySemantics::RELAXED.bits()));
        let update = |(op, bits)| {
            let [pointer, bits] = [pointers[0], bits].map(Operand::IdRef);
            let operands = vec![pointer, scope.clone(), relaxed.clone(), bits];
            Step { op, operands, native: Some(Kind::U32.into()) }
        };
        let steps = [(Op::AtomicAnd, others), (Op::AtomicOr, field)].map(update).into();
        Access { steps, shift: None }
    }

    /// A pointer to each word of an access, and for less than a word, the bit at which it starts.
    fn words(
        &mut self,
        address: Address,
        bytes: u32,
        reachable: Option<Value>,
    ) -> (Vec<Word>, Option<Word>) {
        let (ty, length) =
            (self.out.ty(Kind::U32.into()), self.function.abi.shared_bytes.div_ceil(4).max(1));
        let array = self.out.declare(Declaration::SharedWords, |out| {
            let length = out.number(length);
            let array = out.plain(Op::TypeArray, None, ids(&[ty, length]));
            out.variable(StorageClass::Workgroup, array)
        });
        let (offset, known_bytes) = self.offset(address, 4, reachable);
        let pointer = |word| {
            let index = self.index(offset, known_bytes.wrapping_add(4 * word), 4);
            self.chain(StorageClass::Workgroup, ty, &[array, index])
        };
        let pointers = (0..bytes.div_ceil(4)).map(pointer).collect();
        let shift = (bytes < 4).then(|| match offset {
            Some(offset) => {
                let byte = self.out.unless_zero(Op::BitwiseAnd, offset, 3);
                self.out.unless_zero(Op::ShiftLeftLogical, byte, 3)
            }
            None => self.out.number(known_bytes % 4 * 8),
        });
        (pointers, shift)
    }
}
