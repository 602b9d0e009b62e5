//! Atomic operations. An update of floats that the target has no instruction for is a loop of
//! compare-and-swap on the word that holds the element.

use super::{Index, Point, Writer};
use crate::code::Place;
use tilekiln_ir::Element;
use tilekiln_ir::lane::{Atomic, Binary, Compare, Op, Ordering, Scalar, Space, Update, Value};
use tilekiln_ir::tile;

/// One lane's update of one element, which is in its type in memory.
#[derive(Clone, Copy)]
struct Work {
    space: Space,
    place: Place,
    element: Element,
    operand: Value,
    ordering: Ordering,
}

impl Writer<'_> {
    /// What the atomic operation expects at these points, if it compares.
    pub(super) fn expected(
        &mut self,
        atomic: tile::Atomic,
        points: &[Point],
    ) -> Option<Vec<Value>> {
        atomic.expected.map(|tile| self.broadcast(tile, points))
    }

    /// Updates each place, and gives what was there if that `is_wanted`.
    pub(super) fn update(
        &mut self,
        (atomic, element, is_wanted): (tile::Atomic, Element, bool),
        (space, places): (Space, &[Place]),
        operands: &[Value],
        expected: Option<Vec<Value>>,
    ) -> Vec<Value> {
        let (scalar, ordering) = (Scalar::of(element), atomic.ordering);
        let has_sum =
            atomic.update == tile::Update::Add && self.kernel.target.atomic_sums.contains(&element);
        let update = |(number, (&place, &operand)): (usize, (&Place, &Value))| {
            let zero = self.code.constant(scalar, 0);
            let update = match (atomic.update.function(), &expected) {
                _ if self.code.as_constant(place.guard) == Some(0) => return zero,
                (Some(function), _) if element.is_float() && !has_sum => {
                    return self.swap_until_done(
                        function,
                        Work { space, place, element, operand, ordering },
                    );
                }
                (Some(function), _) => Update::By(crate::code::instruction(function, element)),
                (None, Some(expected)) => Update::ExchangeIf(expected[number]),
                (None, None) => Update::Exchange,
            };
            let (address, guard) =
                (self.code.address_of(space, place), self.code.guard(place.guard));
            let op = Op::Atomic(Atomic { update, ordering }, address, operand, guard);
            if is_wanted {
                return self.code.pinned(op, scalar);
            }
            self.code.effect(op);
            zero
        };
        places.iter().zip(operands).enumerate().map(update).collect()
    }

    /// The first try takes the word for zero, and so reads it.
    fn swap_until_done(
        &mut self,
        function: tile::Binary,
        Work { space, place, element, operand, ordering }: Work,
    ) -> Value {
        let (code, scalar) = (&mut self.code, Scalar::of(element));
        let raw = if scalar.bytes() == 2 { Scalar::B16 } else { Scalar::B32 };
        let (words, inside) = code.divide(place.offset_bytes, 4);
        let [offset_bytes, shift] = [code.scale(words, 4), code.scale(inside, 8)];
        let (offset_bytes, shift) = (code.settle(offset_bytes), code.materialise(shift));
        let address = code.address_of(space, Place { offset_bytes, ..place });
        let field = |code: &mut crate::code::Code, word| {
            let low = code.binary(Binary::Shr, word, shift);
            let bits = code.resize(&[low], raw)[0];
            code.bitcast(bits, scalar)
        };
        let (state, [seen, pending]) =
            (code.array(Scalar::B32.into(), 2), [0, 1].map(Index::fixed));
        let [zero, one, count] = [0, 1, i32::MAX as u32].map(|number| code.word(number));
        let first = code.select(place.guard, one, zero);
        code.set(state, seen, zero);
        code.set(state, pending, first);

        let counter = code.open_loop(count, &[state]);
        let (word, flag) = (code.get(state, seen), code.get(state, pending));
        let [is_done, tries] =
            [Compare::Equal, Compare::NotEqual].map(|it| code.compare(it, flag, zero));
        code.effect(Op::Break(is_done));
        let (old, wide) =
            (field(code, word), if element == Element::BF16 { Element::F32 } else { element });
        let [a, b] = [old, operand].map(|it| code.map_convert(&[it], element, wide));
        let new = code.map_binary(function, wide, &a, &b);
        let new = code.map_convert(&new, wide, element)[0];
        let [old, new] = [old, new].map(|it| {
            let bits = code.bitcast(it, raw);
            code.resize(&[bits], Scalar::B32)[0]
        });
        let change = code.binary(Binary::Xor, old, new);
        let change = code.binary(Binary::Shl, change, shift);
        let (next, update) = (code.binary(Binary::Xor, word, change), Update::ExchangeIf(word));
        let found = code.pinned(
            Op::Atomic(Atomic { update, ordering }, address, next, Some(tries)),
            Scalar::B32,
        );
        let found = code.select(tries, found, word);
        let difference = code.binary(Binary::Xor, found, word);
        code.set(state, seen, found);
        code.set(state, pending, difference);
        let body = code.close();
        code.effect(Op::Loop { counter, count, body });

        let word = code.get(state, seen);
        field(code, word)
    }
}
