//! Reductions along rows: each lane folds its own elements, and shuffles fold those of a subgroup.

mod row;

use super::{Coordinate, Index, Point, Slots, Writer};
use row::{Row, identity};
use std::collections::BTreeMap;
use tilekiln_ir::lane::Value;
use tilekiln_ir::layout::Input;
use tilekiln_ir::placed::{BufferId, Variant};
use tilekiln_ir::tile::{self, Axis, Binary, Fold, Op};

/// What is folded, and how.
#[derive(Clone, Copy)]
struct Reduction {
    function: Binary,
    tile: tile::Value,
    /// What leaves any element as it is.
    identity: Value,
}

/// A lane's elements of some slots in a row of slots, fragment by fragment.
struct Strip {
    /// Each one's row in its fragment, and its column if the lane's and the subgroup's bits are clear.
    places: Vec<[u32; 2]>,
    /// The elements, or their first and second factors.
    values: Vec<Value>,
    factors: Vec<Value>,
}

impl Writer<'_> {
    fn reduction(&mut self, function: Binary, tile: tile::Value) -> Reduction {
        let element = self.kernel.ty(tile).element;
        Reduction {
            function,
            tile,
            identity: self
                .code
                .element_constant(element, element.encode(identity(function, element))),
        }
    }

    /// Folds the rows that this lane has in one slot, and writes the results.
    pub(super) fn reduce(
        &mut self,
        buffer: BufferId,
        function: Binary,
        tile: tile::Value,
        order: &[Fold],
        slot: Index,
    ) {
        let (region, work) = (self.region(), self.reduction(function, tile));
        let mut order = if self.kernel.is_ordered(function, tile) { order } else { &[] };
        let strips = if region.rolled.axes[1] {
            order = order.get(1..).unwrap_or_default();
            vec![self.running(work, slot)]
        } else {
            self.unrolled(work, slot)
        };
        let mut rows: BTreeMap<u32, [BTreeMap<u32, Value>; 2]> = BTreeMap::new();
        for Strip { places, values, factors } in strips {
            for (number, [row, column]) in
                places.into_iter().enumerate().filter(|it| it.1[1] < region.shape[1])
            {
                let [first, second] = rows.entry(row).or_default();
                first.insert(column, values[number]);
                second.extend(factors.get(number).map(|&factor| (column, factor)));
            }
        }
        let fragment = region.layout.fragment_of(region.shape);
        let across =
            fragment.bases(Input::Lane).iter().enumerate().filter(|_| self.kernel.can_shuffle());
        let lane_bits: Vec<_> =
            across.filter_map(|(bit, basis)| Some((bit, basis[1].checked_ilog2()?))).collect();
        let element = self.kernel.ty(tile).element;
        let stages = |[values, factors]: [_; 2]| {
            let mut row = Row { function, element, values, factors, lane_bits: lane_bits.clone() };
            order.iter().for_each(|&stage| row.stage(&mut self.code, stage));
            row
        };
        let (numbers, rows): (Vec<u32>, Vec<_>) = rows.into_iter().unzip();
        let folded =
            Row::finish(&rows.into_iter().map(stages).collect::<Vec<Row>>(), &mut self.code);
        // The rows are in ascending order, which need not be that of the components.
        let column = region.layout.fragment_of([region.shape[0], 1]);
        let find = |it| {
            numbers
                .binary_search(&column.apply(Input::Register, it)[0])
                .map_or(work.identity, |at| folded[at])
        };
        self.write_folded(buffer, slot, &(0..column.components()).map(find).collect::<Vec<_>>());
    }

    /// The elements of so many slots, with the identity past the row's end.
    fn strip(&mut self, work: Reduction, row: Index, columns: Slots) -> Strip {
        let region = self.region();
        let (fragment, period) =
            (region.layout.fragment_of(region.shape), region.layout.period(Axis::Column));
        let points = self.block_points(&fragment, [Slots { first: row, count: 1 }, columns]);
        let inside: Vec<Value> = points.iter().map(|point| point[1].valid).collect();
        let zero = self.code.element_constant(self.kernel.ty(work.tile).element, 0);
        let sources = match (self.op(work.tile), self.kernel.notes(work.tile).variant) {
            // The two paddings multiply to the identity.
            (Some(&Op::Binary(Binary::Mul, a, b)), Some(Variant::FusedIntoSum)) => {
                [Some((a, work.identity)), Some((b, zero))]
            }
            _ => [Some((work.tile, work.identity)), None],
        };
        let [values, factors] = sources.map(|source| {
            let Some((value, padding)) = source else { return Vec::new() };
            let values = self.broadcast(value, &points);
            self.code.map_select(&inside, &values, &vec![padding; points.len()])
        });
        let first = columns.first.as_constant().unwrap_or(0) as u32;
        let places = (first..first + columns.count).flat_map(|slot| {
            (0..fragment.components())
                .map(move |it| fragment.apply(Input::Register, it))
                .map(move |[r, c]| [r, slot * period + c])
        });
        Strip { places: places.collect(), values, factors }
    }

    /// All of a row of slots.
    fn unrolled(&mut self, work: Reduction, row: Index) -> Vec<Strip> {
        let (region, is_ragged) = (self.region(), self.busy_subgroups(Axis::Column).is_some());
        let (size, whole) =
            (region.block[1], region.layout.slots(region.shape)[1] - u32::from(is_ragged));
        let blocks = (0..whole)
            .step_by(size as usize)
            .map(|first| Slots { first: Index::fixed(first), count: size.min(whole - first) });
        let mut strips: Vec<Strip> = blocks.map(|columns| self.strip(work, row, columns)).collect();
        if is_ragged {
            // Subgroups that have nothing in the last slot have no registers for it either.
            let (last, mut strip) = (Slots { first: Index::fixed(whole), count: 1 }, None);
            let count = region.layout.fragment_of(region.shape).components();
            let zero = self.code.element_constant(self.kernel.ty(work.tile).element, 0);
            let [values, factors] =
                [work.identity, zero].map(|padding| self.filled(padding, count));
            self.in_last_slot(Axis::Column, |this| {
                let own = this.strip(work, row, last);
                [(values, &own.values), (factors, &own.factors)]
                    .into_iter()
                    .for_each(|(array, all)| this.set_all(array, all));
                strip = Some(own);
            });
            strips.extend(strip.map(|own| Strip {
                values: self.get_all(values, own.values.len()),
                factors: self.get_all(factors, own.factors.len()),
                places: own.places,
            }));
        }
        strips
    }

    /// A row of slots as one strip, each of whose places has the running result of a loop.
    fn running(&mut self, work: Reduction, row: Index) -> Strip {
        let (region, element) = (self.region(), self.kernel.ty(work.tile).element);
        let (size, period) = (region.block[1], region.layout.period(Axis::Column));
        let fragment = region.layout.fragment_of(region.shape);
        let (count, whole) = (size * fragment.components(), region.shape[1] / (size * period));
        let array = self.filled(work.identity, count);
        // Folds in some slots, the first of which has this place in the strip.
        let fold = |this: &mut Self, columns: Slots, place: u32| {
            let Strip { values, factors, .. } = this.strip(work, row, columns);
            let mut all = this.get_all(array, count as usize);
            let part = &mut all[(place * fragment.components()) as usize..][..values.len()];
            part.copy_from_slice(&match factors.is_empty() {
                true => this.code.map_binary(work.function, element, part, &values),
                false => this.code.multiply_add(&values, &factors, part),
            });
            this.set_all(array, &all);
        };
        self.repeat(true, whole, &[array], |this, number| {
            let first = this.code.scale(number, size);
            fold(this, Slots { first, count: size }, 0);
        });
        let left = region.shape[1] / period - whole * size;
        if left > 0 {
            fold(self, Slots { first: Index::fixed(whole * size), count: left }, 0);
        }
        if !region.shape[1].is_multiple_of(period) {
            let last = Slots { first: Index::fixed(whole * size + left), count: 1 };
            self.in_last_slot(Axis::Column, |this| fold(this, last, left));
        }
        let place = |it: u32| {
            let [row, column] = fragment.apply(Input::Register, it % fragment.components());
            [row, it / fragment.components() * period + column]
        };
        Strip {
            places: (0..count).map(place).collect(),
            values: self.get_all(array, count as usize),
            factors: Vec::new(),
        }
    }

    fn filled(&mut self, value: Value, count: u32) -> u32 {
        let array = self.code.array(self.code.ty(value), count);
        self.set_all(array, &vec![value; count as usize]);
        array
    }

    fn set_all(&mut self, array: u32, values: &[Value]) {
        (0..)
            .zip(values)
            .for_each(|(number, &value)| self.code.set(array, Index::fixed(number), value));
    }

    fn get_all(&mut self, array: u32, count: usize) -> Vec<Value> {
        (0..count as u32).map(|number| self.code.get(array, Index::fixed(number))).collect()
    }

    /// Writes a slot's results, which every lane of a row's part has. In memory the first writes them.
    fn write_folded(&mut self, buffer: BufferId, slot: Index, values: &[Value]) {
        let (region, held) = (self.region(), self.kernel.buffer(buffer));
        if let Some((ty, _)) = held.vectors() {
            let values = self.code.recast(values, held.ty.element, ty.scalar());
            return self.write_registers(buffer, [slot, Index::ZERO], &values);
        }
        let (layout, shape) = (&region.layout, [region.shape[0], 1]);
        let corner = self.corner(layout, shape, [slot, Index::ZERO]);
        let points = self.points(&layout.fragment_of(shape), corner, shape);
        let mut points = self.owned(points);
        if region.shape[1] > 1 {
            let (subgroup, lane) =
                (self.subgroup_along(layout, Axis::Column), self.lane_part(layout, Axis::Column));
            let mut part = Coordinate {
                index: self.code.index(subgroup),
                valid: self.code.is_below(lane, Index::fixed(1)),
            };
            if !self.kernel.can_shuffle() {
                let bits = (0..).zip(layout.bases(Input::Lane)).filter(|(_, basis)| basis[1] != 0);
                let terms = bits
                    .zip(0..)
                    .map(|((bit, _), place)| (self.code.lane_bit(bit), 1 << place))
                    .collect();
                let (own, lanes) =
                    (self.code.sum(terms, 0), layout.parts(Input::Lane, Axis::Column));
                part = Coordinate {
                    index: self.code.scale_add(part.index, lanes, own),
                    ..self.zero()
                };
            }
            points.iter_mut().for_each(|point| point[1] = part);
        }
        self.write_memory(buffer, &points, values);
    }

    /// The result at each point, which this lane folds by itself from a whole row.
    pub(super) fn reduce_serially(
        &mut self,
        function: Binary,
        tile: tile::Value,
        order: &[Fold],
        points: &[Point],
    ) -> Vec<Value> {
        let (tile::Type { element, shape }, zero) = (self.kernel.ty(tile), self.zero());
        let order = if self.kernel.is_ordered(function, tile) { order } else { &[] };
        let row = |point: &Point| {
            let whole: Vec<Point> = (0..shape[1])
                .map(|it| [point[0], Coordinate { index: Index::fixed(it), ..zero }])
                .collect();
            let values = (0..).zip(self.evaluate(tile, &whole)).collect();
            let mut row =
                Row { function, element, values, factors: BTreeMap::new(), lane_bits: Vec::new() };
            order.iter().for_each(|&stage| row.stage(&mut self.code, stage));
            row
        };
        Row::finish(&points.iter().map(row).collect::<Vec<Row>>(), &mut self.code)
    }
}
