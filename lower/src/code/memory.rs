//! Loads and stores of single elements, gathered into the widest accesses that their addresses
//! allow.

use super::{Code, Index};
use crate::VECTOR_BYTES;
use rustc_hash::FxHashMap;
use tilekiln_ir::lane::{Address, Op, Scalar, Space, Type, Value};

/// One element of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// Where `guard` holds, neither this nor its variable part is negative.
    pub offset_bytes: Index,
    /// Whether it is accessed at all.
    pub guard: Value,
    /// As in [`Address`].
    pub far_bytes: Option<[Value; 2]>,
}

impl Place {
    pub fn new(offset_bytes: Index, guard: Value) -> Place {
        Place { offset_bytes, guard, far_bytes: None }
    }

    fn plus(self, bytes: u32) -> Place {
        Place { offset_bytes: self.offset_bytes.plus(bytes), ..self }
    }
}

/// Elements that one instruction moves: the first, and how many.
type Run = (Place, u32);

impl Code {
    pub fn address(&mut self, space: Space, offset_bytes: Index) -> Address {
        let constant_bytes = offset_bytes.constant.max(0) as u32;
        let offset_bytes = self.materialise(offset_bytes.plus(constant_bytes.wrapping_neg()));
        Address { space, offset_bytes, constant_bytes, far_bytes: None }
    }

    pub fn address_of(&mut self, space: Space, place: Place) -> Address {
        Address { far_bytes: place.far_bytes, ..self.address(space, place.offset_bytes) }
    }

    /// A guard as an instruction takes it.
    pub fn guard(&self, guard: Value) -> Option<Value> {
        (self.as_constant(guard) != Some(1)).then_some(guard)
    }

    /// Covers the places that may be accessed, each once, in the order of their first mention.
    fn runs(&self, places: &[Place], bytes: u32) -> Vec<Run> {
        let live = places.iter().filter(|place| self.as_constant(place.guard) != Some(0));
        let mut covered: FxHashMap<Place, bool> = live.map(|&place| (place, false)).collect();
        let mut runs = Vec::new();
        for place in places {
            if covered.get(place) != Some(&false) {
                continue;
            }
            let aligned = 1 << self.zero_bits(place.offset_bytes.variable());
            let mut width = VECTOR_BYTES.min(aligned).max(bytes);
            let run = loop {
                let inside = place.offset_bytes.constant as u32 % width / bytes * bytes;
                let (first, count) = (place.plus(inside.wrapping_neg()), width / bytes);
                if (0..count).all(|i| covered.get(&first.plus(i * bytes)) == Some(&false)) {
                    break (first, count);
                }
                width /= 2;
            };
            covered.extend((0..run.1).map(|i| (run.0.plus(i * bytes), true)));
            runs.push(run);
        }
        runs
    }

    /// The element at each place, or zero where its guard is false.
    pub fn load(&mut self, space: Space, scalar: Scalar, places: &[Place]) -> Vec<Value> {
        let bytes = scalar.bytes();
        if space == Space::Shared
            && self.target.shared_row_loads
            && let Some(values) = self.load_rows(scalar, places, |_, row| row)
        {
            return values;
        }
        let mut loaded = FxHashMap::default();
        for (first, count) in self.runs(places, bytes) {
            let op = Op::Load(self.address_of(space, first), self.guard(first.guard));
            let vector = self.pinned(op, Type::Vector(scalar, count as u8));
            loaded.extend((0..count).map(|i| (first.plus(i * bytes), self.component(vector, i))));
        }
        let zero = self.constant(scalar, 0);
        places.iter().map(|place| loaded.get(place).copied().unwrap_or(zero)).collect()
    }

    pub fn store(&mut self, space: Space, places: &[Place], values: &[Value]) {
        let bytes = self.scalar(values[0]).bytes();
        let at: FxHashMap<Place, Value> = places.iter().copied().zip(values.to_vec()).collect();
        for (first, count) in self.runs(places, bytes) {
            let scalars: Vec<Value> = (0..count).map(|i| at[&first.plus(i * bytes)]).collect();
            let (address, vector) = (self.address_of(space, first), self.vector(&scalars));
            self.effect(Op::Store(address, vector, self.guard(first.guard)));
        }
    }

    /// Starts to copy each element from a global place to a shared one. What is too narrow for a copy,
    /// or may not be stored, is loaded and stored at once.
    pub fn copy(&mut self, space: Space, scalar: Scalar, from: &[Place], to: &[Place]) {
        let bytes = scalar.bytes();
        let sources: FxHashMap<Place, Place> =
            to.iter().copied().zip(from.iter().copied()).collect();
        let mut rest = Vec::new();
        // With every address at hand, the copies issue back to back.
        for (first, _) in self.runs(from, bytes) {
            self.address_of(space, first);
        }
        for (first, count) in self.runs(to, bytes) {
            let run: Vec<Place> = (0..count).map(|i| first.plus(i * bytes)).collect();
            let read: Vec<Place> = run.iter().map(|place| sources[place]).collect();
            let is_vector = self.runs(&read, bytes) == [(read[0], count)]
                && read.is_sorted_by_key(|it| it.offset_bytes);
            if !is_vector || count * bytes < 4 || self.guard(first.guard).is_some() {
                rest.extend(run);
                continue;
            }
            let (from, to) =
                (self.address_of(space, read[0]), self.address(Space::Shared, first.offset_bytes));
            let [all, none] = [count * bytes, 0].map(|size| self.word(size));
            let read_bytes = self.select(read[0].guard, all, none);
            self.effect(Op::Copy { to, from, bytes: count * bytes, read_bytes });
        }
        if !rest.is_empty() {
            let values = self.load(
                space,
                scalar,
                &rest.iter().map(|place| sources[place]).collect::<Vec<_>>(),
            );
            self.store(Space::Shared, &rest, &values);
        }
    }

    /// Loads by `LoadRows`, if the places are words of 8×8 matrices, in either orientation. `moved`
    /// gives the place where a row really is.
    pub fn load_rows(
        &mut self,
        scalar: Scalar,
        places: &[Place],
        moved: impl Fn(&mut Code, Index) -> Index,
    ) -> Option<Vec<Value>> {
        let per_word = (4 / scalar.bytes()) as usize;
        let first = places.first()?.offset_bytes.variable();
        let lanes: Vec<Value> = (0..5).map(|bit| self.lane_bit(bit)).collect();
        let times: Vec<i32> = lanes.iter().map(|&bit| self.coefficient(first, bit)).collect();
        // The distance between a word's elements, and what the three bits of a row's number add.
        let (transposed, next, rows) = match times[..] {
            [4, 8, a, b, c] => (false, scalar.bytes() as i32, [a, b, c]),
            [a, b, 2, 4, 8] if per_word == 2 && a % 2 == 0 => (true, a / 2, [a / 2, a, b]),
            _ => return None,
        };
        let base = self.uniform_without(first, &lanes)?;
        let always = self.truth(true);
        let is_word = |word: &[Place]| {
            let start = word[0].offset_bytes.constant;
            let first = Place::new(first.plus(start as u32), always);
            let expected = (0..per_word as i32).map(|i| first.plus((i * next) as u32));
            start >= 0 && start % 16 == 0 && expected.eq(word.iter().copied())
        };
        let aligned = self.zero_bits(base) >= 4 && rows.iter().all(|row| row % 16 == 0 && *row > 0);
        let mut words = places.to_vec();
        if !places.chunks(per_word).all(is_word) {
            words.sort_by_key(|place| place.offset_bytes);
        }
        if !aligned || words.len() < 2 * per_word || !words.chunks(per_word).all(is_word) {
            return None;
        }
        let (mut rest, mut into) = (&words[..], FxHashMap::default());
        while !rest.is_empty() {
            let starts = rest.iter().step_by(per_word).take(4).map(|p| p.offset_bytes.constant);
            let starts: Vec<i32> = starts.collect();
            let (count, steps) = match starts[..] {
                [a, b, c, d] if b >= a && c >= a && d - c == b - a => (4, [b - a, c - a]),
                [a, b, ..] if b >= a => (2, [b - a, 0]),
                _ => (1, [0, 0]),
            };
            let terms = lanes.iter().copied().zip(rows.into_iter().chain(steps)).collect();
            let row = self.sum(terms, starts[0]);
            let row = self.add(base, row);
            let row = moved(self, row);
            let op = Op::LoadRows { address: self.address(Space::Shared, row), transposed };
            let words = self.pinned(op, Type::Vector(Scalar::B32, count as u8));
            let vector = self.bitcast(words, Type::Vector(scalar, (count * per_word) as u8));
            let taken;
            (taken, rest) = rest.split_at(count * per_word);
            into.extend(taken.iter().copied().zip(self.components(vector)));
        }
        Some(places.iter().map(|place| into[place]).collect())
    }
}
