//! Fragments as GEMMs take them. A cooperative matrix has no known layout, so it is read
//! straight from memory where its elements lie in lines, and otherwise passes through a small
//! piece of shared memory that is its subgroup's own.

use super::{Coordinate, Index, Point, Writer};
use crate::code::Place;
use tilekiln_ir::lane::{Barrier, MatrixPlace, Op, Scalar, Space, Type, Value};
use tilekiln_ir::layout::{Input, Layout};
use tilekiln_ir::placed::{self, Mma};
use tilekiln_ir::tile::{self, Axis, Source};

/// How a matrix lies in the scratch: the axis of its lines, the bytes from one to the next, and all its bytes.
fn in_scratch(ty: Type, layout: &Layout) -> (Axis, u32, u32) {
    let is_down = layout.bases(Input::Register).first().is_some_and(|basis| basis[1] == 0);
    let along = if is_down { Axis::Row } else { Axis::Column };
    let stride_bytes = (layout.period(along) * ty.scalar().bytes()).max(crate::VECTOR_BYTES);
    (along, stride_bytes, stride_bytes * layout.period(along.other()))
}

impl Writer<'_> {
    /// Fragments of type `ty` from their elements, which this lane holds as `layout` says.
    pub(super) fn pack(&mut self, ty: Type, layout: &Layout, values: &[Value]) -> Vec<Value> {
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
        for batch in values.chunks(each * self.scratch_capacity(ty, layout)) {
            let (lanes, whole) = self.scratch(ty, layout, batch.len() / each);
            self.code.effect(Op::Barrier(Barrier::Subgroup));
            self.code.store(Space::Shared, &lanes, batch);
            self.code.effect(Op::Barrier(Barrier::Subgroup));
            matrices
                .extend(whole.into_iter().map(|place| self.code.pinned(Op::LoadMatrix(place), ty)));
        }
        matrices
    }

    /// Accumulators as vectors in the region's layout.
    pub(super) fn unpack(&mut self, accumulators: &[Value]) -> Vec<Value> {
        let (ty, layout) =
            (self.code.ty(accumulators[0]), &self.region().layout.without_subgroups());
        if let Type::Vector(..) = ty {
            return accumulators.to_vec();
        }
        let mut vectors = Vec::new();
        for batch in accumulators.chunks(self.scratch_capacity(ty, layout)) {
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

    fn scratch_capacity(&self, ty: Type, layout: &Layout) -> usize {
        (self.kernel.scratch_bytes / in_scratch(ty, layout).2) as usize
    }

    /// Where this lane's elements of so many matrices lie in the scratch, and where the matrices do.
    fn scratch(
        &mut self,
        ty: Type,
        layout: &Layout,
        count: usize,
    ) -> (Vec<Place>, Vec<MatrixPlace>) {
        let (shape, bytes, subgroup) = (layout.shape(), ty.scalar().bytes(), self.subgroup());
        let ((along, stride_bytes, matrix_bytes), subgroup) =
            (in_scratch(ty, layout), self.code.index(subgroup));
        let own = self.code.scale(subgroup, self.kernel.scratch_bytes);
        let (points, guard) = (self.points(layout, [Index::ZERO; 2], shape), self.code.truth(true));
        let (mut lanes, mut whole) = (Vec::new(), Vec::new());
        for start in (0..count as u32).map(|number| own.plus(number * matrix_bytes)) {
            for point in &points {
                let line =
                    self.code.scale_add(point[along.other() as usize].index, stride_bytes, start);
                lanes.push(Place::new(
                    self.code.scale_add(point[along as usize].index, bytes, line),
                    guard,
                ));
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
        let (Type::Matrix(role, _, size), scalar) = (ty, ty.scalar()) else { return None };
        let (_, size) = Mma::exchanged_if(self.code.target.lanes_hold_columns, role, size);
        let (probes, shape) =
            (size.map(|extent| self.code.probe(extent.into())), self.kernel.shape(value));
        let point: Point = [0, 1].map(|axis| {
            let probe = self.code.index(probes[axis]);
            let index = self.code.add(corner[axis], probe);
            Coordinate { index, valid: self.code.is_below(index, Index::fixed(shape[axis])) }
        });
        if point.iter().any(|at| self.code.as_constant(at.valid) != Some(1)) {
            return None;
        }
        let (base, points) = self.beneath_views(value, &[point]);
        let (space, places) = match (self.source_of(base), self.op(base)) {
            (Some(buffer), _) => {
                let memory = self.kernel.buffer(buffer).memory();
                memory.filter(|memory| {
                    (memory.space, memory.scalar) == (placed::Space::Shared, scalar)
                })?;
                self.memory_places(buffer, &points)
            }
            (None, Some(tile::Op::Load(Source::Weight(_), _)))
                if !self.code.target.slow_global_matrices =>
            {
                let part = self.packed(base);
                if base != value
                    || (Scalar::of(part.element), part.layout.shape())
                        != (scalar, size.map(u32::from))
                {
                    return None;
                }
                let (space, _, places) = self.stored(base, &points);
                (space, places)
            }
            _ => return None,
        };
        let Place { offset_bytes, guard, .. } = places[0];
        let start = self.code.uniform_without(offset_bytes, &probes)?;
        let [down, across] = probes.map(|probe| self.code.coefficient(offset_bytes, probe) as u32);
        let along = if down < across { Axis::Row } else { Axis::Column };
        let (next, stride_bytes) = (down.min(across), down.max(across));
        let aligned = self.code.zero_bits(start) >= 4 && stride_bytes % 16 == 0;
        (aligned && next == scalar.bytes() && self.code.as_constant(guard) == Some(1))
            .then(|| self.lines(space, start, stride_bytes, along))
    }
}
