//! Reads and writes the homes of tiles.

use super::{Emitter, Index, Point};
use crate::code::Place;
use crate::layout::{Distribution, in_arrays};
use crate::plan::{Buffer, Form, Home};
use tilekiln_ir::lane::{Role, Space, Type, Value};
use tilekiln_ir::target::FragmentLayout;
use tilekiln_ir::tile::{self, Axis};

impl<'p> Emitter<'p, '_> {
    /// A new array of the size and type that a home in registers needs.
    pub(super) fn new_array(&mut self, home: usize) -> u32 {
        let Home { value, ref form, ref distribution, .. } = self.plan.homes[home];
        let tile::Type { element, shape } = self.graph.kernel.ty(value);
        let [rows, columns] = distribution.slots(shape);
        match form {
            Form::Accumulators(ty) => self.code.array(*ty, rows * columns),
            Form::Operands(product) => {
                self.code.array(product.ty(Role::A), rows * shape[1].div_ceil(product.depth()))
            }
            _ => {
                let components = distribution.fragment_of(shape).components() as u8;
                self.code.array(
                    Type::Vector(in_arrays(self.code.target, element), components),
                    rows * columns,
                )
            }
        }
    }

    pub(super) fn array(&mut self, home: usize) -> u32 {
        let array = self.arrays[home].unwrap_or_else(|| self.new_array(home));
        *self.arrays[home].insert(array)
    }

    /// The home of this kind from which the nest reads a value.
    pub(super) fn home_where(
        &self,
        value: tile::Value,
        is: impl Fn(&Form) -> bool,
    ) -> Option<usize> {
        let homes =
            self.nest().reads.iter().filter(|read| read.value == value).map(|read| read.home);
        homes.into_iter().find(|&home| is(&self.plan.homes[home].form))
    }

    /// The home from which the nest reads a value's elements. Shared memory serves any point.
    pub(super) fn home_of(&self, value: tile::Value) -> Option<usize> {
        let is_plain =
            |form: &Form| matches!(form, Form::Registers | Form::Accumulators(Type::Vector(..)));
        self.home_where(value, |form| matches!(form, Form::Shared(_)))
            .or_else(|| self.home_where(value, is_plain))
    }

    /// A value's elements, unless the nest is to compute them.
    pub(super) fn read_home(&mut self, value: tile::Value, points: &[Point]) -> Option<Vec<Value>> {
        let stored = if let Some((block, fragments)) = self.windows.get(&value).cloned() {
            let distribution = &self.nest().distribution;
            let read = |point: &Point| {
                let (slots, component) =
                    self.locate(value, distribution, &distribution.fragment, point);
                let [row, column] =
                    [0, 1].map(|i| self.code.subtract(slots[i], block[i].first).constant as u32);
                self.code.component(fragments[(row * block[1].count + column) as usize], component)
            };
            points.iter().map(read).collect()
        } else {
            let home = self.home_of(value)?;
            match self.plan.buffer(home) {
                Some(buffer) => {
                    let places = self.shared_places(buffer, points);
                    self.code.load(Space::Shared, buffer.scalar, &places)
                }
                None => self.read_registers(value, home, points),
            }
        };
        Some(self.code.recast(&stored, self.graph.kernel.ty(value).element, self.carrier(value)))
    }

    fn read_registers(&mut self, value: tile::Value, home: usize, points: &[Point]) -> Vec<Value> {
        let (Home { form, distribution, .. }, shape) =
            (&self.plan.homes[home], self.graph.shape(value));
        let layout = if *form == Form::Registers {
            distribution.fragment_of(shape)
        } else {
            distribution.fragment.clone()
        };
        let (array, mut got) = (self.array(home), Vec::<(Index, Value)>::new());
        let read = |point: &Point| {
            let ([row, column], component) = self.locate(value, distribution, &layout, point);
            let element = self.code.scale_add(row, distribution.slots(shape)[1], column);
            let vector = got.iter().find(|known| known.0 == element).map(|known| known.1);
            let vector = vector.unwrap_or_else(|| {
                got.push((element, self.code.get(array, element)));
                got[got.len() - 1].1
            });
            self.code.component(vector, component)
        };
        points.iter().map(read).collect()
    }

    /// The slots and the component in which this lane holds a point. The plan has made sure that
    /// it does.
    fn locate(
        &mut self,
        value: tile::Value,
        distribution: &Distribution,
        layout: &FragmentLayout,
        point: &Point,
    ) -> ([Index; 2], u32) {
        let mut inside = [0; 2];
        let slots = Axis::BOTH.map(|axis| {
            if self.graph.shape(value)[axis as usize] == 1 {
                return Index::ZERO;
            }
            let (lane, first) =
                (self.lane_part(layout, axis), self.origin(distribution, axis, Index::ZERO));
            let own = self.code.add(first, lane);
            let rest = self.code.subtract(point[axis as usize].index, own);
            let (slot, offset) = self.code.divide(rest, distribution.period(axis));
            inside[axis as usize] = offset.as_constant().expect("the point is this lane's") as u32;
            slot
        });
        let component =
            (0..layout.components()).find(|&component| layout.element(0, component) == inside);
        (slots, component.expect("the point is this lane's"))
    }

    pub(super) fn shared_places(&mut self, buffer: &Buffer, points: &[Point]) -> Vec<Place> {
        let mut first = Index::fixed(buffer.offset_bytes);
        if buffer.is_doubled {
            let turn = self.code.index(self.turns[&buffer.offset_bytes]);
            first = self.code.scale_add(turn, buffer.bytes / 2, first);
        }
        let place = |&point: &Point| {
            let [line, along] = [buffer.contiguous.other(), buffer.contiguous]
                .map(|axis| point[axis as usize].index);
            let [line, along] = [line, along].map(|index| self.code.settle(index));
            let places = if buffer.places.is_sorted() { &[][..] } else { &buffer.places };
            let (high, low) = self.code.deposit(along, places);
            let along = self.code.scale_add(high, 1 << places.len(), low);
            let start = self.code.scale_add(line, buffer.stride_bytes, first);
            Place {
                offset_bytes: self.code.scale_add(along, buffer.scalar.bytes(), start),
                guard: self.is_valid(point),
            }
        };
        points.iter().map(place).collect()
    }

    pub(super) fn write_shared(&mut self, home: usize, points: &[Point], values: &[Value]) {
        let Some(buffer) = self.plan.buffer(home) else {
            unreachable!("this home is in shared memory")
        };
        let values = self.code.recast(
            values,
            self.graph.kernel.ty(self.plan.homes[home].value).element,
            buffer.scalar,
        );
        let places = self.shared_places(buffer, points);
        self.code.store(Space::Shared, &places, &values);
    }
}
