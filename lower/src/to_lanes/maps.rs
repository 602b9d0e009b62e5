//! Regions that [map](tilekiln_ir::placed::Region::maps_matrices) their cooperative matrices. A value is
//! evaluated at one point, whose row and column the driver gives, and no element passes through memory.

use super::{Coordinate, Index, Point, Writer};
use rustc_hash::FxHashSet;
use tilekiln_ir::lane::{Role, Value};
use tilekiln_ir::tile;

impl Writer<'_> {
    /// Whether a value is to be had by [`Writer::map`].
    pub(super) fn is_mapped(&self, value: tile::Value) -> bool {
        self.region().maps_matrices(self.kernel) && !self.inputs(value).is_empty()
    }

    /// The values that come as matrices, and that this one is computed from.
    fn inputs(&self, value: tile::Value) -> Vec<tile::Value> {
        let (mut inputs, mut seen, mut left) = (Vec::new(), FxHashSet::default(), vec![value]);
        while let Some(value) = left.pop() {
            if !seen.insert(value) {
                continue;
            }
            match self.unpacked.contains_key(&value) {
                true => inputs.push(value),
                false => left.extend(self.op(value).into_iter().flat_map(tile::Op::operands)),
            }
        }
        inputs
    }

    /// The fragment of `value` in some slots, as a matrix of this role. `at` gives one element.
    pub(super) fn map(
        &mut self,
        value: tile::Value,
        role: Role,
        slots: [Index; 2],
        at: impl FnOnce(&mut Self, Point) -> Value,
    ) -> Value {
        let (region, inputs) = (self.region(), self.inputs(value));
        let corner = self.corner(&region.layout, region.shape, slots);
        let matrices = inputs.iter().map(|&it| self.unpacked_fragment(it, slots)).collect();
        let map = self.code.open_map(matrices, true);
        let (elements, place) = map.parameters.split_at(inputs.len());
        let point = [0, 1].map(|axis| {
            let inside = self.code.index(place[axis]);
            let index = self.code.add(corner[axis], inside);
            Coordinate { index, valid: self.code.is_below(index, Index::fixed(region.shape[axis])) }
        });
        self.mapped = inputs.into_iter().zip(elements.iter().copied()).collect();
        let outer = std::mem::take(&mut self.known);
        let mapped = at(self, point);
        (self.known, self.mapped) = (outer, Default::default());
        self.code.close_map(map, role, mapped)
    }

    /// The accumulator that holds some slots of a value that is unpacked on the present block.
    pub(super) fn unpacked_fragment(&mut self, value: tile::Value, slots: [Index; 2]) -> Value {
        let (block, fragments) = &self.unpacked[&value];
        let [row, column] =
            [0, 1].map(|i| self.code.subtract(slots[i], block[i].first).constant as u32);
        fragments[(row * block[1].count + column) as usize]
    }
}
