//! The places that loads and stores stand for, in tensors, weights and tiles.

use super::{Coordinate, Emitter, Index, Point};
use crate::code::Place;
use crate::layout::in_memory;
use tilekiln_ir::Element;
use tilekiln_ir::abi::{ArgumentKind, PackedWeight};
use tilekiln_ir::lane::{Binary, Compare, Scalar, Space, Value};
use tilekiln_ir::signature::BUFFER_ALIGNMENT;
use tilekiln_ir::storage::{Axis, Bit, BlockLayout, Storage};
use tilekiln_ir::tile::{self, Access, Edge, SCALAR, Source};

/// An index on each axis of a source, and whether they are all inside it.
struct Found {
    indices: Vec<Index>,
    guard: Value,
}

impl Emitter<'_, '_> {
    pub(super) fn load(
        &mut self,
        value: tile::Value,
        source: Source,
        access: &Access,
        points: &[Point],
    ) -> Vec<Value> {
        let (element, carrier) = (self.graph.kernel.ty(value).element, self.carrier(value));
        match source {
            Source::Tensor(tensor) => {
                let (space, places) = self.tensor_places(tensor, access, points);
                let stored = self.code.load(space, in_memory(element), &places);
                self.code.recast(&stored, element, carrier)
            }
            Source::Weight(_) => self.load_weight(value, carrier, points),
            Source::Tile(tile) => {
                let found =
                    self.resolve(access, &self.graph.shape(tile).map(Index::fixed), &[], points);
                let point = |at: &Found| {
                    [0, 1].map(|i| Coordinate { index: at.indices[i], valid: at.guard })
                };
                let values = self.broadcast(tile, &found.iter().map(point).collect::<Vec<Point>>());
                // A guarded load gives zero by itself, but arithmetic on the way to one need not.
                if self.home_of(tile).is_some() && !self.graph.shape(tile).contains(&1) {
                    return values;
                }
                let guards: Vec<Value> = found.iter().map(|at| at.guard).collect();
                let zeros = vec![self.code.constant(carrier, 0); values.len()];
                self.code.map_select(&guards, &values, &zeros)
            }
        }
    }

    /// Applies an access's starts, edge rules and mask. The `tested` axes need none.
    fn resolve(
        &mut self,
        access: &Access,
        extents: &[Index],
        tested: &[usize],
        points: &[Point],
    ) -> Vec<Found> {
        let starts: Vec<Vec<Value>> =
            access.indices.iter().map(|index| self.broadcast(index.start, points)).collect();
        let masks = access.mask.map(|mask| self.broadcast(mask, points));
        let find = |(number, &point): (usize, &Point)| {
            let mut guard = self.is_valid(point);
            masks.iter().for_each(|masks| guard = self.code.and(guard, masks[number]));
            let mut indices = Vec::new();
            for (axis, rule) in access.indices.iter().enumerate() {
                let start = self.code.index(starts[axis][number]);
                let own = rule.along.map_or(Index::ZERO, |along| point[along as usize].index);
                indices.push(if tested.contains(&axis) {
                    let [start, own] = [start, own].map(|part| self.code.settle(part));
                    self.code.add(start, own)
                } else {
                    let index = self.code.add(start, own);
                    let (index, is_inside) = self.at_edge(index, extents[axis], rule.edge);
                    guard = self.code.and(guard, is_inside);
                    self.code.settle(index)
                });
            }
            Found { indices, guard }
        };
        points.iter().enumerate().map(find).collect()
    }

    fn at_edge(&mut self, index: Index, extent: Index, edge: Edge) -> (Index, Value) {
        let is_inside = self.code.is_below(index, extent);
        if edge == Edge::Zero || self.code.as_constant(is_inside) == Some(1) {
            return (index, is_inside);
        }
        let (code, last) = (&mut self.code, extent.plus(u32::MAX));
        let value = code.materialise(index);
        let (near, far) = if edge == Edge::Clamp {
            (value, code.materialise(last))
        } else {
            let (size, twice) = (code.magnitude(value), code.scale(last, 2));
            let twice = code.materialise(twice);
            (size, code.binary(Binary::Sub, twice, size))
        };
        let least = code.binary(Binary::MinSigned, near, far);
        let moved = code.with(Binary::MaxSigned, least, 0);
        code.bound(moved, 0, (code.greatest(extent) - 1).max(0));
        (code.index(moved), code.is_below(Index::ZERO, extent))
    }

    /// The elements in a vector, if an access runs along a last axis whose extent or start is not
    /// known, so that one test for the whole tile lets it use vectors.
    fn testable_run(&self, tensor: u32, access: &Access) -> Option<u32> {
        let (tensor, last) =
            (&self.graph.kernel.signature.tensors[tensor as usize], access.indices.last()?);
        let is_run = last.along == Some(Axis::Column)
            && self.graph.shape(last.start) == SCALAR
            && access.shape[1] > 1;
        let is_known = tensor.extents.last()?.as_constant().is_some()
            && matches!(self.graph.op(last.start), Some(tile::Op::Constant(..)));
        let vector =
            (BUFFER_ALIGNMENT / tensor.element.bytes()).min(access.shape[1].next_power_of_two());
        (is_run && !is_known && tensor.storage == Storage::RowMajor).then_some(vector)
    }

    /// The axes that the test covers: the last, and those along which a loop moves the tile, whose
    /// lanes would otherwise test their own rows in every iteration.
    fn tested_axes(&self, access: &Access) -> Vec<usize> {
        let moves = |start| self.graph.shape(start) == SCALAR && self.graph.follows_counter(start);
        let last = access.indices.len() - 1;
        (0..=last).filter(|&axis| axis == last || moves(access.indices[axis].start)).collect()
    }

    /// The starts that the nest's interior test depends on.
    pub(super) fn tested_starts(&mut self) -> Vec<Index> {
        let (zero, mut starts) = (self.zero(), Vec::new());
        for (tensor, access) in self.tensor_accesses() {
            for axis in
                self.testable_run(tensor, access).map_or(vec![], |_| self.tested_axes(access))
            {
                let start = self.evaluate(access.indices[axis].start, &[[zero; 2]])[0];
                starts.push(self.code.index(start));
            }
        }
        self.known.clear();
        starts
    }

    /// Whether all such runs of the nest are inside their tensors, in rows of whole vectors.
    pub(super) fn interior_test(&mut self) -> Option<Value> {
        let mut all = None;
        for (tensor, access) in self.tensor_accesses() {
            let Some(vector) = self.testable_run(tensor, access) else { continue };
            let extents = &self.graph.kernel.signature.tensors[tensor as usize].extents;
            let (zero, extent) = (self.zero(), self.extent(&extents[extents.len() - 1]));
            let mut test = all.unwrap_or(zero.valid);
            for axis in self.tested_axes(access) {
                let (rule, extent) = (access.indices[axis], self.extent(&extents[axis]));
                let start = self.evaluate(rule.start, &[[zero; 2]])[0];
                let start = self.code.index(start);
                let last = start.plus(rule.along.map_or(0, |own| access.shape[own as usize] - 1));
                let ends = if self.code.is_natural(start) { &[last][..] } else { &[start, last] };
                for &index in ends {
                    let is_inside = self.code.is_below(index, extent);
                    test = self.code.and(test, is_inside);
                }
            }
            if extents.len() > 1 && extent.as_constant().is_none() {
                let spare = self.code.divide(extent, vector).1;
                let [spare, none] = [spare, Index::ZERO].map(|index| self.code.materialise(index));
                let is_whole = self.code.compare(Compare::Equal, spare, none);
                test = self.code.and(test, is_whole);
            }
            all = Some(test);
        }
        self.known.clear();
        all
    }

    pub(super) fn tensor_places(
        &mut self,
        number: u32,
        access: &Access,
        points: &[Point],
    ) -> (Space, Vec<Place>) {
        let tensor = &self.graph.kernel.signature.tensors[number as usize];
        let mut extents: Vec<Index> =
            tensor.extents.iter().map(|extent| self.extent(extent)).collect();
        let is_tested = |(_, tested): (u32, &Access)| std::ptr::eq(tested, access);
        let vector = self
            .testable_run(number, access)
            .filter(|_| self.interior && self.tensor_accesses().any(is_tested));
        let tested = if vector.is_some() { self.tested_axes(access) } else { Vec::new() };
        let found = self.resolve(access, &extents, &tested, points);
        let (last, mut places) = (extents.len() - 1, Vec::new());
        if let Storage::Planes { slot_bits } = &tensor.storage {
            places.extend(0..slot_bits.len() as u32);
            places.sort_by_key(|&place| slot_bits[place as usize]);
            extents[last] = Index::fixed(1 << places.len());
        } else if let (Some(vector), None) = (vector, extents[last].as_constant()) {
            let vectors = self.code.divide(extents[last], vector).0;
            extents[last] = self.code.scale(vectors, vector);
        }
        // In bytes, innermost first. The one after the outermost axis's is that between planes.
        let mut strides = vec![Index::fixed(tensor.element.bytes())];
        for &extent in extents.iter().rev() {
            strides.push(self.code.multiply(strides[strides.len() - 1], extent));
        }
        let place = |Found { mut indices, guard }: Found| {
            indices.reverse();
            if tensor.storage != Storage::RowMajor {
                let plane;
                (plane, indices[0]) = self.code.deposit(indices[0], &places);
                indices.push(plane);
            }
            let offset_bytes =
                indices.iter().zip(&strides).fold(Index::ZERO, |sum, (&index, &stride)| {
                    let bytes = self.code.stride(index, stride);
                    self.code.add(sum, bytes)
                });
            Place { offset_bytes, guard }
        };
        let places = found.into_iter().map(place).collect();
        (Space::Global(self.field(ArgumentKind::Tensor(number))), places)
    }

    /// The elements of a load of weights, packed as `scalar`.
    pub(super) fn load_weight(
        &mut self,
        value: tile::Value,
        scalar: Scalar,
        points: &[Point],
    ) -> Vec<Value> {
        let (space, places) = self.weight_places(value, scalar, None, points);
        self.code.load(space, scalar, &places)
    }

    /// A load of weights reads a copy packed for it: in blocks of `matrix_bits` for cooperative
    /// matrices, and otherwise so that its first points are a run for each lane.
    pub(super) fn weight_places(
        &mut self,
        value: tile::Value,
        scalar: Scalar,
        matrix_bits: Option<Vec<Bit>>,
        points: &[Point],
    ) -> (Space, Vec<Place>) {
        let Some(&tile::Op::Load(Source::Weight(number), ref access)) = self.graph.op(value) else {
            unreachable!("this value is a load of weights");
        };
        let weight = &self.graph.kernel.signature.weights[number as usize];
        let extents: Vec<Index> = weight.shape.iter().map(|&extent| Index::fixed(extent)).collect();
        let mut found = self.resolve(access, &extents, &[], points);
        found
            .iter_mut()
            .filter(|at| at.indices.len() == 1)
            .for_each(|at| at.indices.insert(0, Index::ZERO));
        let key = (value, scalar, matrix_bits.is_some());
        let copy = self.packed.get(&key).copied().unwrap_or_else(|| {
            let bits = matrix_bits.unwrap_or_else(|| self.lane_order(&found, scalar));
            self.packed_copy(number, scalar, BlockLayout::new(bits, false))
        });
        self.packed.insert(key, copy);

        let PackedWeight { layout, offset_bytes, .. } = self.abi.packed_weights[copy].clone();
        let (shape, strides) = (weight.matrix_shape(), layout.block_strides(weight.matrix_shape()));
        let places = Axis::BOTH.map(|axis| {
            let mut places: Vec<u32> = (0..layout.bits.len() as u32)
                .filter(|&i| layout.bits[i as usize].0 == axis)
                .collect();
            places.sort_by_key(|&place| layout.bits[place as usize].1);
            places
        });
        let place = |Found { indices, guard }: Found| {
            let (leading, matrix) = indices.split_at(indices.len() - 2);
            let number = leading
                .iter()
                .zip(&weight.shape)
                .fold(Index::ZERO, |n, (&i, &extent)| self.code.scale_add(n, extent, i));
            let mut element = self.code.scale(number, layout.elements(shape) as u32);
            for axis in 0..2 {
                let (block, inside) = self.code.deposit(matrix[axis], &places[axis]);
                let moved = self.code.scale_add(block, strides[axis] as u32, inside);
                element = self.code.add(element, moved);
            }
            Place {
                offset_bytes: self.code.scale(element, scalar.bytes()).plus(offset_bytes as u32),
                guard,
            }
        };
        let places = found.into_iter().map(place).collect();
        (Space::Global(self.field(ArgumentKind::Weights)), places)
    }

    /// The order of bits in which a lane's first elements fill a vector, and the lanes' vectors
    /// follow one another.
    fn lane_order(&self, found: &[Found], scalar: Scalar) -> Vec<Bit> {
        const HIGHEST: u32 = 6;
        let at = |found: &Found, axis: Axis| found.indices[found.indices.len() - 2 + axis as usize];
        let (first, mut bits) = (&found[0], Vec::new());
        let add = |bits: &mut Vec<Bit>, axis, step: i32| {
            let bit = Bit(axis, step.trailing_zeros() as u8);
            if (step as u32).is_power_of_two()
                && (1..=1 << HIGHEST).contains(&step)
                && !bits.contains(&bit)
            {
                bits.push(bit);
            }
        };
        for (other, axis) in found.iter().flat_map(|other| Axis::BOTH.map(|axis| (other, axis))) {
            if scalar.bytes() << bits.len() < BUFFER_ALIGNMENT
                && at(other, axis).variable() == at(first, axis).variable()
            {
                add(&mut bits, axis, at(other, axis).constant ^ at(first, axis).constant);
            }
        }
        for lane_bit in 0..self.code.target.subgroup_lanes.ilog2() as usize {
            for axis in Axis::BOTH {
                add(
                    &mut bits,
                    axis,
                    self.code.coefficient(at(first, axis), self.code.lane_bit(lane_bit)),
                );
            }
        }
        for Bit(axis, highest) in bits.clone() {
            (0..highest).for_each(|bit| add(&mut bits, axis, 1 << bit));
        }
        bits
    }

    fn packed_copy(&mut self, weight: u32, scalar: Scalar, layout: BlockLayout) -> usize {
        let declared = &self.graph.kernel.signature.weights[weight as usize];
        let element = match scalar {
            Scalar::F16 => Element::F16,
            Scalar::F32 => Element::F32,
            _ => declared.element,
        };
        let copies = &mut self.abi.packed_weights;
        let is_alike = |copy: &PackedWeight| {
            (copy.weight, copy.element, &copy.layout) == (weight, element, &layout)
        };
        copies.iter().position(is_alike).unwrap_or_else(|| {
            // A cache line, so that a subgroup's vectors straddle none.
            let offset_bytes = self.abi.packed_weight_bytes.next_multiple_of(128);
            let elements =
                declared.matrices().saturating_mul(layout.elements(declared.matrix_shape()));
            self.abi.packed_weight_bytes =
                offset_bytes.saturating_add(elements.saturating_mul(scalar.bytes().into()));
            copies.push(PackedWeight::new(weight, element, layout, offset_bytes));
            copies.len() - 1
        })
    }
}
