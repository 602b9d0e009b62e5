//! Stores and atomics. Each has a new output, in which every workgroup has a part of its own, and
//! names no place twice. Only atomic updates that commute, and whose results nobody uses, share places.

use super::access::{Reach, fill};
use super::elementwise::every;
use super::facts::Facts;
use super::generator::Generator;
use tilekiln_ir::Element::{self, BF16, Bool, F16, F32, I32, U32};
use tilekiln_ir::tile::{
    Atomic, Axis, Binary, Edge, Index, Op, Ordering, Shape, Source, Type, Update, Value,
};

/// What floating-point outputs hold before a run. It is finite, since a kernel may read it back.
const POISON: f64 = -13.0;

/// Those of floats come first, and the one that does not commute last.
pub(super) const UPDATES: &[Update] = every![Update: Add, Min, Max, And, Or, Xor, Exchange];
pub(super) const ORDERINGS: &[Ordering] =
    every![Ordering: Relaxed, Acquire, Release, AcquireRelease];

impl Generator {
    fn output(&mut self, element: Element, extents: Vec<u32>) -> u32 {
        let (mut tensor, count) = self.declare(element, extents);
        let bits = if element.is_float() { element.encode(POISON) } else { 0xa5a5_a5a5 };
        tensor.writable = true;
        self.add_tensor(tensor, fill(element, count, || bits), Facts::any(element))
    }

    /// The index of this workgroup's part of an output.
    fn own_part(&self) -> Reach {
        (Index { start: self.workgroup.0, along: None, edge: Edge::Zero }, self.workgroup.1)
    }

    /// Different numbers for all elements of a tile.
    fn permutation(&mut self, shape: Shape) -> Reach {
        let modulus = shape[0] * shape[1] + self.dice.between(0, 3);
        let primes = [3, 5, 7, 11, 13, 17, 19].into_iter();
        let factor =
            self.dice.try_pick(primes.filter(|&p| !modulus.is_multiple_of(p))).unwrap_or(1);
        let numbers = self.numbering(shape);
        let numbers = self.with_constant(Binary::Mul, numbers, factor);
        let start = self.with_constant(Binary::Rem, numbers, modulus);
        (Index { start, along: None, edge: Edge::Zero }, modulus)
    }

    /// Three indices that give each element of a tile its own place in this workgroup's part.
    fn places(&mut self, shape: Shape) -> Vec<Reach> {
        let mut places = self.windows(2, shape);
        let axis = self.dice.between(0, 1) as usize;
        let is_rows = places[axis].0.along == Some(Axis::Row);
        let [along, across] =
            if is_rows { [[shape[0], 1], [1, shape[1]]] } else { [[1, shape[1]], [shape[0], 1]] };
        match self.dice.between(0, 19) {
            0 | 1 => places[axis] = self.permutation(along),
            2 => places[axis].0.start = self.scattered(across, 3),
            3 => places = vec![self.window(None, shape), self.permutation(shape)],
            _ => {}
        }
        places.insert(0, self.own_part());
        places
    }

    /// Indices that put the workgroups' tiles one below another.
    fn stacked(&mut self, shape: Shape) -> Vec<Reach> {
        let start = self.with_constant(Binary::Mul, self.workgroup.0, shape[0]);
        let rows = Index { start, along: Some(Axis::Row), edge: Edge::Zero };
        vec![(rows, self.workgroup.1 * shape[0]), self.window(Some(Axis::Column), shape)]
    }

    /// Writes a new tile to a new output, if there is room for one.
    pub fn statement(&mut self) {
        if !self.has_room(true) {
            return;
        }
        let (element, shape) = (self.element(), self.shape());
        let places = if self.dice.percent(35) { self.stacked(shape) } else { self.places(shape) };
        let output = self.output(element, self.extents_for(&places));
        let value = if self.dice.percent(8) {
            self.part(element, shape)
        } else {
            self.tile(element, shape)
        };
        let access = self.masked(shape, &places);
        self.push_all(Op::Store(output, access, value));
    }

    /// A new output for tiles of this type, and the places of one, if there is room.
    fn scratch(&mut self, Type { element, shape }: Type) -> Option<(u32, Vec<Reach>)> {
        (element != Bool && self.has_room(true)).then_some(())?;
        let mut places = self.windows(2, shape);
        places.insert(0, self.own_part());
        Some((self.output(element, self.extents_for(&places)), places))
    }

    fn store(&mut self, output: u32, places: &[Reach], value: Value) {
        let access = self.masked(self.ty(value).shape, places);
        self.push_all(Op::Store(output, access, value));
    }

    /// Reads back what other lanes wrote, with more stores over it before and after.
    pub fn store_and_load(&mut self, ty @ Type { element, shape }: Type) -> Option<Value> {
        let (output, places) = self.scratch(ty)?;
        let first = self.tile(element, shape);
        self.store(output, &places, first);
        let mut facts = self.facts(first).or(Facts::number(POISON));
        if self.dice.percent(30) {
            let (second, places) = (self.tile(element, shape), self.places(shape));
            self.store(output, &places, second);
            facts = facts.or(self.facts(second));
        }
        let reaches =
            if self.dice.percent(30) { places[1..].to_vec() } else { self.windows(2, shape) };
        let mut access = self.reading(shape, reaches, 15);
        access.indices.insert(0, self.own_part().0);
        let loaded =
            self.push_known(Op::Load(Source::Tensor(output), access), facts.rounded(element));
        if self.dice.percent(30) {
            let places = self.places(shape);
            self.store(output, &places, loaded);
        }
        Some(loaded)
    }

    pub fn atomic(&mut self, ty @ Type { element, shape }: Type) -> Option<Value> {
        [I32, U32, F16, BF16, F32].contains(&element).then_some(())?;
        let (output, mut places) = self.scratch(ty)?;
        let value = self.tile(element, shape);
        let value = self.fit(value, Facts::QUARTERS);
        let update = self.dice.pick(if element.is_float() {
            &UPDATES[..3]
        } else {
            self.dice.pick(&[UPDATES, &UPDATES[6..], UPDATES])
        });
        let mut atomic = Atomic { update, ordering: self.dice.pick(ORDERINGS), expected: None };
        let commutes =
            update != Update::Exchange && (update != Update::Add || element.bytes() == 4);
        if commutes && self.dice.percent(40) {
            // All workgroups update the same few places, in an order that nobody knows.
            places[0].0.start = self.constant(I32, 0);
            places[1].0 = Index { start: self.scattered(shape, 4), along: None, edge: Edge::Zero };
            let access = self.masked(shape, &places);
            self.push(Op::Atomic(atomic, output, access, value));
            return Some(value);
        }
        if self.dice.percent(40) {
            let earlier = self.places(shape);
            self.store(output, &earlier, value);
        }
        if update == Update::Exchange && self.dice.percent(50) {
            let (poison, condition) =
                (self.push(Op::Constant(element, 0xa5a5_a5a5)), self.simple_condition(shape));
            atomic.expected = Some(self.push(Op::Select(condition, poison, value)));
        }
        let times = Self::MOST_ITERATIONS.pow(self.nesting);
        let facts = Facts::QUARTERS.summed(times).plus(Facts::number(POISON)).rounded(element);
        let access = self.masked(shape, &places);
        Some(self.push_known(Op::Atomic(atomic, output, access, value), facts))
    }
}
