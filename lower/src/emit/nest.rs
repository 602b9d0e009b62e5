//! One nest: its loops over blocks of slots, and what it does with each block.

use super::{Block, Emitter, Index, Point, Slots, fragments};
use crate::code::Place;
use crate::layout::{Product, in_memory};
use crate::plan::{Action, Form, Nest};
use tilekiln_ir::Numerics;
use tilekiln_ir::lane::{Compare, Op, Role, Value};
use tilekiln_ir::tile::{self, Axis, Inst, Shape, Source};

type Visit<'v, 'p, 'a> = &'v mut dyn FnMut(&mut Emitter<'p, 'a>, Block);

impl<'p, 'a> Emitter<'p, 'a> {
    /// Makes a nest the current one, after its barrier.
    pub(super) fn enter(&mut self, number: usize) {
        self.select_nest(number);
        self.nest().barrier.into_iter().for_each(|barrier| self.code.effect(Op::Barrier(barrier)));
    }

    pub(super) fn select_nest(&mut self, number: usize) {
        let nest = &self.plan.nests[number];
        (self.nest, self.rolled) = (Some(nest), self.code.target.rolled && !nest.unrolled);
        self.windows.clear();
        self.known.clear();
    }

    /// Writes a nest. `instead` is an array to fill in place of its home's.
    pub(super) fn emit_nest(&mut self, number: usize, instead: Option<u32>) {
        self.enter(number);
        self.emit_current(instead);
    }

    pub(super) fn emit_current(&mut self, instead: Option<u32>) {
        let nest = self.nest();
        let in_registers = |home: usize| self.plan.buffer(home).is_none();
        let array = instead
            .or(nest.fills().filter(|&home| in_registers(home)).map(|home| self.array(home)));
        let needs_constants = nest.unrolled
            || array.is_some()
            || nest.reads.iter().any(|read| {
                self.plan.buffer(read.home).is_none()
                    && self.graph.shape(read.value) != tile::SCALAR
            });
        // A product is too long to write twice.
        let Some(is_interior) = (!nest.multiplies).then(|| self.interior_test()).flatten() else {
            return self.blocks(array);
        };
        let is_known = self.inside.iter().any(|&known| std::ptr::eq(&self.plan.nests[known], nest));
        let (is_interior, rolled) =
            (if is_known { self.code.truth(true) } else { is_interior }, self.rolled);
        self.fork(is_interior, true, |this, truth| {
            (this.interior, this.rolled) = (truth, rolled || !truth && !needs_constants);
            if truth {
                return this.blocks(array);
            }
            // At an edge, elements move one at a time, and none is fetched early.
            let traffic = std::mem::take(&mut this.code.traffic);
            if traffic.stores() {
                this.blocks(array);
            }
            this.code.traffic = traffic;
        });
        self.interior = false;
    }

    fn blocks(&mut self, array: Option<u32>) {
        let nest = self.nest();
        let form = nest.fills().map(|home| &self.plan.homes[home].form);
        let width = nest.distribution.fragment.shape()[1];
        let granule = match form {
            Some(Form::Operands(product)) => product.depth() / width,
            _ => 1,
        };
        let is_plain_and_fast =
            self.code.target.matrix_steps.is_empty() && self.code.numerics == Numerics::Fast;
        // A block's fragments share their operands, and its accumulators are all live at once.
        let size = match form {
            // Plain multiply-adds are short, so their loops can afford to share operands.
            _ if self.rolled && nest.multiplies && is_plain_and_fast => [2, 2],
            _ if self.rolled => [1, 1],
            Some(Form::Accumulators(_)) if nest.windows.is_empty() => {
                nest.distribution.slots(nest.shape)
            }
            // A block's loads are all under way before the first is needed.
            _ => [
                if nest.multiplies || !nest.loads.is_empty() { 4 } else { 1 },
                32u32.div_ceil(width),
            ],
        };
        self.for_each_block(size, granule, &mut |this, block| {
            this.open_windows(block);
            match (nest.action, form, array) {
                (Action::Fill(value, _), Some(form), Some(array)) => {
                    this.fill(value, form, array, block)
                }
                (Action::Fill(value, home), ..) => {
                    let points =
                        this.block_points(&nest.distribution.fragment_of(nest.shape), block);
                    let values = this.evaluate(value, &points);
                    let points = this.owned(points);
                    this.write_shared(home, &points, &values);
                }
                (Action::Write(inst, home), ..) => this.write(inst, home, block),
                (Action::Control(_), ..) => unreachable!("a control nest has no blocks"),
            }
        });
    }

    /// Visits the nest's slots in blocks of at most `size`, with columns in whole granules.
    pub(super) fn for_each_block(
        &mut self,
        size: [u32; 2],
        granule: u32,
        visit: Visit<'_, 'p, 'a>,
    ) {
        self.along(Axis::Row, size[0], 1, &mut |this, rows| {
            this.along(
                Axis::Column,
                size[1].next_multiple_of(granule),
                granule,
                &mut |this, columns| {
                    this.known.clear();
                    visit(this, [rows, columns]);
                },
            );
        });
    }

    /// Whole slots come first. The ragged one has a constant number, and subgroups that have
    /// nothing in it skip it.
    fn along(
        &mut self,
        axis: Axis,
        size: u32,
        granule: u32,
        visit: &mut dyn FnMut(&mut Self, Slots),
    ) {
        let Nest { shape, ref distribution, .. } = *self.nest();
        let (extent, period) = (shape[axis as usize], distribution.period(axis));
        let slots = extent.div_ceil(period).next_multiple_of(granule);
        let busy = (extent % period).div_ceil(distribution.fragment.shape()[axis as usize]);
        let some_skip = extent > 1 && busy > 0 && busy < distribution.split[axis as usize];
        let whole =
            if some_skip || self.rolled { extent / period / granule * granule } else { slots };
        self.repeat(whole / size, &[], |this, number| {
            let first = this.code.scale(number, size);
            visit(this, Slots { first, count: size });
        });
        if whole % size > 0 {
            visit(self, Slots { first: Index::fixed(whole / size * size), count: whole % size });
        }
        let last = Slots { first: Index::fixed(whole), count: slots - whole };
        if last.count == 0 {
            return;
        } else if !some_skip {
            return visit(self, last);
        }
        let (place, limit) = (self.subgroup_along(distribution, axis), self.code.word(busy));
        let is_busy = self.code.compare(Compare::Less, place, limit);
        self.branch(is_busy, |this, truth| {
            if truth {
                let before = this.code.assume_at_most(place, i64::from(busy) - 1);
                visit(this, last);
                this.code.assume_at_most(place, before);
            }
        });
    }

    fn open_windows(&mut self, block: Block) {
        self.windows.clear();
        // A later product may start from an earlier one.
        let mut values = self.nest().windows.clone();
        values.sort_unstable();
        for value in values {
            let accumulators = self.own_accumulators(value, block);
            let fragments = self.unpack(&accumulators);
            self.windows.insert(value, (block, fragments));
        }
    }

    /// The number of a fragment in the array of a tile in the nest's distribution.
    pub(super) fn element_number(&mut self, shape: Shape, [row, column]: [Index; 2]) -> Index {
        self.code.scale_add(row, self.nest().distribution.slots(shape)[1], column)
    }

    fn fill(&mut self, value: tile::Value, form: &Form, array: u32, block: Block) {
        let (nest, ty) = (self.nest(), self.code.array_type(array).ty);
        let vectors = match form {
            Form::Operands(product) => return self.fill_operands(value, product, array, block),
            Form::Accumulators(_) => self.accumulators(value, ty, block),
            _ => {
                let values = match self.graph.op(value) {
                    Some(tile::Op::Reduce(function, tile, order))
                        if self.home_of(value).is_none() =>
                    {
                        block[0]
                            .iter()
                            .flat_map(|row| self.reduce(*function, *tile, order, row))
                            .collect()
                    }
                    _ => {
                        let points =
                            self.block_points(&nest.distribution.fragment_of(nest.shape), block);
                        self.evaluate(value, &points)
                    }
                };
                let values =
                    self.code.recast(&values, self.graph.kernel.ty(value).element, ty.scalar());
                values
                    .chunks(ty.components() as usize)
                    .map(|chunk| self.code.vector(chunk))
                    .collect()
            }
        };
        for (slots, vector) in fragments(block).zip(vectors) {
            let element = self.element_number(nest.shape, slots);
            self.code.set(array, element, vector);
        }
    }

    fn fill_operands(&mut self, value: tile::Value, product: &Product, array: u32, block: Block) {
        let (nest, depth) = (self.nest(), product.depth());
        let (layout, other_half) = product.chaining().unwrap_or_else(|| (product.a.clone(), None));
        let granule = depth / nest.distribution.fragment.shape()[1];
        let first = self.code.divide(block[1].first, granule).0;
        for [row, step] in fragments([block[0], Slots { first, count: block[1].count / granule }]) {
            let corner =
                [self.origin(&nest.distribution, Axis::Row, row), self.code.scale(step, depth)];
            let points = self.points(&layout, corner, nest.shape);
            let mut values = self.operand_elements(value, product, Axis::Column, &points);
            if let Some(lane_bit) = other_half {
                values = self.code.both_lanes(&values, lane_bit).concat();
            }
            let fragment = self.pack(product.ty(Role::A), &product.a, &values)[0];
            let element = self.code.scale_add(row, nest.shape[1].div_ceil(depth), step);
            self.code.set(array, element, fragment);
        }
    }

    /// The same points, valid only in the first of the lanes that hold an axis of extent 1.
    fn owned(&mut self, mut points: Vec<Point>) -> Vec<Point> {
        let Nest { shape, ref distribution, .. } = *self.nest();
        for axis in Axis::BOTH.into_iter().filter(|&axis| shape[axis as usize] == 1) {
            let (lane, first) = (
                self.lane_part(&distribution.fragment, axis),
                self.origin(distribution, axis, Index::ZERO),
            );
            let index = self.code.add(first, lane);
            let valid = self.code.is_below(index, Index::fixed(1));
            points.iter_mut().for_each(|point| point[axis as usize].valid = valid);
        }
        points
    }

    fn write(&mut self, inst: &Inst, result: Option<usize>, block: Block) {
        let (&tile::Op::Store(tensor, ref access, value)
        | &tile::Op::Atomic(_, tensor, ref access, value)) = &inst.op
        else {
            unreachable!("only stores and atomic operations write");
        };
        let (nest, element) = (self.nest(), self.graph.kernel.ty(value).element);
        let points = self.block_points(&nest.distribution.fragment_of(nest.shape), block);
        let values = self.broadcast(value, &points);
        let values = self.code.recast(&values, element, in_memory(element));
        let points = self.owned(points);
        let (space, places) = self.tensor_places(tensor, access, &points);
        let tile::Op::Atomic(function, ..) = inst.op else {
            return self.code.store(space, &places, &values);
        };
        let update = |(place, value): (&Place, Value)| {
            if self.code.as_constant(place.guard) == Some(0) {
                return self.code.constant(in_memory(element), 0);
            }
            let address = self.code.address(space, place.offset_bytes);
            self.code.pinned(
                Op::Atomic(function, address, value, self.code.guard(place.guard)),
                in_memory(element),
            )
        };
        let before: Vec<Value> = places.iter().zip(values).map(update).collect();
        result.into_iter().for_each(|home| self.write_shared(home, &points, &before));
    }

    /// The tensors that the nest reads or writes, with their accesses.
    pub(super) fn tensor_accesses(
        &self,
    ) -> impl Iterator<Item = (u32, &'a tile::Access)> + use<'p, 'a> {
        let written =
            if let Action::Write(inst, _) = self.nest().action { Some(inst) } else { None };
        self.nest().loads.iter().copied().chain(written).filter_map(|inst| match &inst.op {
            tile::Op::Load(Source::Tensor(tensor), access) | tile::Op::Store(tensor, access, _) => {
                Some((*tensor, access))
            }
            _ => None,
        })
    }
}
