//! Where each byte of a value lies, for emitters that move data only when something needs it.
//!
//! Constants, bit casts, compositions and changes of an integer's size only rename bytes. An
//! emitter records here the registers of every other result, and gathers an operand's bytes when
//! it selects the instruction that reads them. A register must not change while a value names it.

use super::{Conversion, Function, Op, Type, Value};
use std::collections::HashMap;
use std::hash::Hash;

/// One byte of a value. `R` is an emitter's register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Byte<R> {
    /// It is known at compile time.
    Known(u8),
    /// It is the byte of this number in a register.
    Of(R, u8),
}

impl<R: Copy + Eq> Byte<R> {
    /// The first `count` bytes of a register.
    pub fn all_of(register: R, count: u32) -> impl Iterator<Item = Self> {
        (0..count as u8).map(move |byte| Byte::Of(register, byte))
    }

    /// The number that at most four bytes spell, if all are known.
    pub fn number(bytes: &[Self]) -> Option<u32> {
        bytes.iter().rev().try_fold(0, |number, byte| match *byte {
            Byte::Known(byte) => Some(number << 8 | u32::from(byte)),
            Byte::Of(..) => None,
        })
    }

    /// The register in which all of `bytes` follow one another, and the number of the first.
    pub fn run(bytes: &[Self]) -> Option<(R, u8)> {
        let &Byte::Of(register, first) = bytes.first()? else { return None };
        let follow = bytes.iter().zip(first..).all(|(&byte, at)| byte == Byte::Of(register, at));
        follow.then_some((register, first))
    }
}

/// The bytes of each value of a function, lowest first.
#[derive(Debug)]
pub struct ByteTable<R>(Vec<Vec<Byte<R>>>);

impl<R: Copy + Eq> ByteTable<R> {
    /// A table in which no value is defined yet.
    pub fn new(function: &Function) -> Self {
        ByteTable(vec![Vec::new(); function.types.len()])
    }

    /// The bytes of `value`.
    pub fn of(&self, value: Value) -> Vec<Byte<R>> {
        self.0[value.index()].clone()
    }

    /// The bits of a value of at most four bytes, if they are known.
    pub fn number(&self, value: Value) -> Option<u32> {
        Byte::number(&self.0[value.index()])
    }

    /// Says where the bytes of `value` are.
    pub fn define(&mut self, value: Value, bytes: impl IntoIterator<Item = Byte<R>>) {
        self.0[value.index()] = bytes.into_iter().collect();
    }

    /// The bytes of the result of `op`, of type `ty`, if it is a vector that only renames bytes.
    pub fn renamed(&self, op: &Op, ty: Type) -> Option<Vec<Byte<R>>> {
        let Type::Vector(scalar, _) = ty else { return None };
        let (size, total) = (scalar.bytes() as usize, ty.bytes() as usize);
        Some(match op {
            Op::Constant(bits) => {
                (0..total).map(|at| Byte::Known(bits.to_le_bytes()[at % size])).collect()
            }
            Op::Bitcast(value) => self.of(*value),
            Op::Convert(Conversion::Resize, value) => {
                let zeros = std::iter::repeat(Byte::Known(0));
                self.of(*value).into_iter().chain(zeros).take(total).collect()
            }
            Op::Compose(parts) => (parts.iter())
                .flat_map(|&(value, at)| &self.0[value.index()][usize::from(at) * size..][..size])
                .copied()
                .collect(),
            _ => return None,
        })
    }
}

/// What an emitter has already computed, in the present block and those around it.
#[derive(Debug)]
pub struct Computed<K, V>(Vec<HashMap<K, V>>);

impl<K, V> Default for Computed<K, V> {
    fn default() -> Self {
        Computed(vec![HashMap::new()])
    }
}

impl<K: Eq + Hash, V: Copy> Computed<K, V> {
    /// Starts an inner block.
    pub fn enter(&mut self) {
        self.0.push(HashMap::new());
    }

    /// Ends the innermost block, and forgets what was computed there.
    pub fn leave(&mut self) {
        self.0.pop();
    }

    /// The result that was recorded for `key`.
    pub fn get(&self, key: &K) -> Option<V> {
        self.0.iter().find_map(|block| block.get(key).copied())
    }

    /// Records a result until the present block ends.
    pub fn insert(&mut self, key: K, result: V) {
        if let Some(block) = self.0.last_mut() {
            block.insert(key, result);
        }
    }
}
