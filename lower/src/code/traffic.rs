//! Splits the move of a tile from global to shared memory, so that its reads can start early.
//!
//! The same nest is written several times. The first time settles which vectors are read and which
//! arrays they wait in; the others follow that record, whatever they could fold.

use super::{Code, Index, Place};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use tilekiln_ir::lane::{Address, Op, Scalar, Space, Type, Value};

/// Where the elements of one list of places wait.
#[derive(Clone)]
pub struct Fetch {
    /// For each vector, the number of its first place, and its array.
    vectors: Vec<(usize, u32)>,
    /// For each place that is read, its array and its component.
    elements: Vec<Option<(u32, u32)>>,
}

impl Fetch {
    pub fn arrays(&self) -> impl Iterator<Item = u32> {
        self.vectors.iter().map(|vector| vector.1)
    }
}

/// What becomes of global loads and shared stores.
#[derive(Default)]
pub enum Traffic {
    /// They are made.
    #[default]
    Direct,
    /// A vector that is stored as it was loaded is copied asynchronously. These are the loads.
    Copying(FxHashMap<Value, (Address, Value)>),
    /// Vectors are loaded into new arrays, which are recorded. Nothing is stored.
    Recording(Vec<Fetch>),
    /// Likewise, into the arrays of a record.
    Fetching(VecDeque<Fetch>),
    /// Vectors come from the arrays of a record, and are stored.
    Committing(VecDeque<Fetch>),
}

impl Traffic {
    pub fn stores(&self) -> bool {
        !matches!(self, Traffic::Recording(_) | Traffic::Fetching(_))
    }
}

impl Code {
    /// The elements at some global places, if they go by way of arrays.
    pub(super) fn load_early(
        &mut self,
        space: Space,
        scalar: Scalar,
        places: &[Place],
    ) -> Option<Vec<Value>> {
        let fetch = match &mut self.traffic {
            Traffic::Direct | Traffic::Copying(_) => return None,
            Traffic::Fetching(record) | Traffic::Committing(record) => record.pop_front()?,
            Traffic::Recording(_) => self.new_fetch(scalar, places),
        };
        assert_eq!(fetch.elements.len(), places.len(), "a nest has the same points every time");
        if !self.traffic.stores() {
            for &(first, array) in &fetch.vectors {
                let vector = self.load_vector(space, places[first], self.array_type(array).ty);
                self.set(array, Index::ZERO, vector);
            }
        }
        let element = |&element: &Option<(u32, u32)>| match element {
            Some((array, component)) => {
                let vector = self.get(array, Index::ZERO);
                self.component(vector, component)
            }
            None => self.constant(scalar, 0),
        };
        let values = fetch.elements.iter().map(element).collect();
        if let Traffic::Recording(record) = &mut self.traffic {
            record.push(fetch);
        }
        Some(values)
    }

    fn new_fetch(&mut self, scalar: Scalar, places: &[Place]) -> Fetch {
        let numbers: FxHashMap<Place, usize> = places.iter().copied().zip(0..).collect();
        let (mut vectors, mut held) = (Vec::new(), FxHashMap::default());
        for (first, count) in self.runs(places, scalar.bytes()) {
            let array = self.array(Type::Vector(scalar, count as u8), 1);
            vectors.push((numbers[&first], array));
            held.extend((0..count).map(|i| (first.plus(i * scalar.bytes()), (array, i))));
        }
        Fetch { vectors, elements: places.iter().map(|place| held.get(place).copied()).collect() }
    }

    pub(super) fn load_vector(&mut self, space: Space, place: Place, ty: Type) -> Value {
        let address = self.address(space, place.offset_bytes);
        let vector = self.pinned(Op::Load(address, self.guard(place.guard)), ty);
        if let (Traffic::Copying(loads), Space::Global(_)) = (&mut self.traffic, space) {
            loads.insert(vector, (address, place.guard));
        }
        vector
    }

    pub(super) fn store_vector(&mut self, to: Address, vector: Value, guard: Value) {
        let (bytes, guard) = (self.ty(vector).bytes(), self.guard(guard));
        let source = match &self.traffic {
            Traffic::Copying(loads) if bytes >= 4 && guard.is_none() => loads.get(&vector).copied(),
            _ => None,
        };
        if let Some((from, is_read)) = source {
            let [all, none] = [bytes, 0].map(|count| self.word(count));
            let read_bytes = self.select(is_read, all, none);
            self.effect(Op::Copy { to, from, bytes, read_bytes });
        } else if self.traffic.stores() {
            self.effect(Op::Store(to, vector, guard));
        }
    }
}
