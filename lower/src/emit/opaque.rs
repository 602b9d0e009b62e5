//! Fragments as products take them. A cooperative matrix has no known layout, so it is read
//! straight from memory where its elements lie in lines, and otherwise passes through a small
//! piece of shared memory that is its subgroup's own.

use super::{Coordinate, Emitter, Index, Point};
use crate::code::Place;
use crate::layout::exchanged_if;
use tilekiln_ir::lane::{Barrier, MatrixPlace, Op, Role, Space, Type, Value};
use tilekiln_ir::storage::{Axis, Bit};
use tilekiln_ir::target::FragmentLayout;
use tilekiln_ir::tile::{self, Source};

impl Emitter<'_, '_> {
    /// Fragments of type `ty` from their elements, which this lane holds as `layout` says.
    pub(super) fn pack(
        &mut self,
        ty: Type,
        layout: &FragmentLayout,
        values: &[Value],
    ) -> Vec<Value> {
        let each = layout.components() as usize;
        if let Type::Vector(..) = ty {
            return values.chunks(each).map(|chunk| self.code.vector(chunk)).collect();
        }
        let constant =
            self.code.as_constant(values[0]).filter(|_| values.iter().all(|&v| v == values[0]));
        if let Some(bits) = constant {
            return vec![self.code.constant(ty, bits); values.len() / each];
        }
        let mut matrices = Vec::new();
        for batch in values.chunks(each * self.scratch_capacity(ty)) {
            let (lanes, whole) = self.scratch(ty, layout, batch.len() / each);
            self.code.effect(Op::Barrier(Barrier::Subgroup));
            self.code.store(Space::Shared, &lanes, batch);
            self.code.effect(Op::Barrier(Barrier::Subgroup));
            matrices
                .extend(whole.into_iter().map(|place| self.code.pinned(Op::LoadMatrix(place), ty)));
        }
        matrices
    }

    /// Accumulators as vectors in the nest's layout.
    pub(super) fn unpack(&mut self, accumulators: &[Value]) -> Vec<Value> {
        let (ty, layout) = (self.code.ty(accumulators[0]), &self.nest().distribution.fragment);
        if let Type::Vector(..) = ty {
            return accumulators.to_vec();
        }
        let mut vectors = Vec::new();
        for batch in accumulators.chunks(self.scratch_capacity(ty)) {
            let (lanes, whole) = self.scratch(ty, layout, batch.len());
            self.code.effect(Op::Barrier(Barrier::Subgroup));
            whole
                .into_iter()
                .zip(batch)
                .for_each(|(place, &matrix)| self.code.effect(Op::StoreMatrix(place, matrix)));
            self.code.effect(Op::Barrier(Barrier::Subgroup));
            let values = self.code.load(Space::Shared, ty.scalar(), &lanes);
            vectors.extend(
                values.chunks(layout.components() as usize).map(|chunk| self.code.vector(chunk)),
            );
        }
        vectors
    }

    fn scratch_capacity(&self, ty: Type) -> usize {
        (self.plan.scratch_bytes / ty.bytes()) as usize
    }

    /// Where this lane's elements of so many matrices lie in the scratch, and where the matrices do.
    fn scratch(
        &mut self,
        ty: Type,
        layout: &FragmentLayout,
        count: usize,
    ) -> (Vec<Place>, Vec<MatrixPlace>) {
        let (shape, bytes, subgroup) = (layout.shape(), ty.scalar().bytes(), self.subgroup());
        let along = layout.registers.first().map_or(Axis::Column, |bit| bit.0);
        let (stride_bytes, subgroup) = (shape[along as usize] * bytes, self.code.index(subgroup));
        let own = self.code.scale(subgroup, self.plan.scratch_bytes);
        let (points, guard) = (self.points(layout, [Index::ZERO; 2], shape), self.code.truth(true));
        let (mut lanes, mut whole) = (Vec::new(), Vec::new());
        for start in (0..count as u32).map(|number| own.plus(number * ty.bytes())) {
            for point in &points {
                let line =
                    self.code.scale_add(point[along.other() as usize].index, stride_bytes, start);
                lanes.push(Place {
                    offset_bytes: self.code.scale_add(point[along as usize].index, bytes, line),
                    guard,
                });
            }
            whole.push(self.lines(Space::Shared, start, stride_bytes, along));
        }
        (lanes, whole)
    }

    /// The place of a fragment whose neighbours lie along this axis of its tile.
    fn lines(&mut self, space: Space, start: Index, stride_bytes: u32, along: Axis) -> MatrixPlace {
        let column_major = (along == Axis::Row) != self.code.target.lanes_hold_columns;
        MatrixPlace { address: self.code.address(space, start), stride_bytes, column_major }
    }

    /// Cooperative matrices read straight from the memory that holds `value`, if they can be.
    pub(super) fn load_matrices(
        &mut self,
        value: tile::Value,
        ty: Type,
        corners: &[[Index; 2]],
    ) -> Option<Vec<Value>> {
        let places: Vec<MatrixPlace> =
            corners.iter().map(|&at| self.matrix_place(value, ty, at)).collect::<Option<_>>()?;
        Some(places.into_iter().map(|place| self.code.pinned(Op::LoadMatrix(place), ty)).collect())
    }

    /// Follows a point that stands for all of a fragment to its address, and reads off the strides.
    fn matrix_place(
        &mut self,
        value: tile::Value,
        ty: Type,
        corner: [Index; 2],
    ) -> Option<MatrixPlace> {
        let Type::Matrix(role, scalar, size) = ty else { return None };
        let (role, size) = exchanged_if(self.code.target.lanes_hold_columns, role, size);
        let (probes, shape) =
            (size.map(|extent| self.code.probe(extent.into())), self.graph.shape(value));
        let point: Point = [0, 1].map(|axis| {
            let probe = self.code.index(probes[axis]);
            let index = self.code.add(corner[axis], probe);
            Coordinate { index, valid: self.code.is_below(index, Index::fixed(shape[axis])) }
        });
        if point.iter().any(|at| self.code.as_constant(at.valid) != Some(1)) {
            return None;
        }
        let (base, points) = self.beneath_views(value, &[point]);
        let (space, places) = match (self.home_of(base), self.graph.op(base)) {
            (Some(home), _) => {
                let buffer = self.plan.buffer(home).filter(|buffer| buffer.scalar == scalar)?;
                (Space::Shared, self.shared_places(buffer, &points))
            }
            // Weights of a plain matrix only: other points would have a copy packed for nothing.
            (None, Some(tile::Op::Load(Source::Weight(_), access)))
                if base == value
                    && self.is_plain(access)
                    && !self.code.target.slow_global_matrices =>
            {
                let first = if role == Role::B { Axis::Row } else { Axis::Column };
                let bits = |axis: Axis| {
                    (0..size[axis as usize].ilog2() as u8).map(move |bit| Bit(axis, bit))
                };
                self.weight_places(
                    base,
                    scalar,
                    Some(bits(first).chain(bits(first.other())).collect()),
                    &points,
                )
            }
            _ => return None,
        };
        let Place { offset_bytes, guard } = places[0];
        let start = self.code.uniform_without(offset_bytes, &probes)?;
        let [down, across] = probes.map(|probe| self.code.coefficient(offset_bytes, probe) as u32);
        let along = if down < across { Axis::Row } else { Axis::Column };
        let (next, stride_bytes) = (down.min(across), down.max(across));
        let aligned = self.code.zero_bits(start) >= 4 && stride_bytes % 16 == 0;
        (aligned && next == scalar.bytes() && self.code.as_constant(guard) == Some(1))
            .then(|| self.lines(space, start, stride_bytes, along))
    }

    /// Whether an access reads a rectangle of its last two axes, from scalar starts.
    fn is_plain(&self, access: &tile::Access) -> bool {
        let along: Vec<_> = access.indices.iter().rev().take(2).map(|index| index.along).collect();
        let is_uniform = access.operands().all(|operand| self.graph.shape(operand) == tile::SCALAR);
        is_uniform && along == [Some(Axis::Column), Some(Axis::Row)]
    }
}
