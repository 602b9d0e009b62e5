//! A butterfly's partners: in the lane's other registers, a shuffle away, or anywhere in memory.

use super::{Coordinate, Index, Point, Writer};
use tilekiln_ir::lane::{Scalar, Value};
use tilekiln_ir::tile;

impl Writer<'_> {
    /// The elements of `result`, which is a butterfly of `tile`.
    pub(super) fn butterfly(
        &mut self,
        result: tile::Value,
        tile: tile::Value,
        [mask, run]: [u32; 2],
        points: &[Point],
    ) -> Vec<Value> {
        let (kernel, region) = (self.kernel, self.region());
        let is_in_memory =
            self.source_of(tile).is_some_and(|it| kernel.buffer(it).memory().is_some());
        let is_near = !is_in_memory
            && region.access_maps(kernel).get(&result).is_some_and(|maps| {
                maps.iter().all(|map| map.reaches_partners(mask, &region.layout, kernel))
            });
        let (mut local, mut lanes) = (mask, 0);
        for bit in (0..kernel.target.subgroup_lanes.ilog2()).filter(|_| is_near) {
            let step =
                self.code.coefficient(points[0][1].index, self.code.lane_bit(bit as usize)) as u32;
            if step & mask != 0 {
                (local, lanes) = (local ^ step, lanes | 1 << bit);
            }
        }
        let partner = |&[row, column]: &Point| {
            // Any element of a run serves, so neighbours ask for the same.
            let first = match is_near {
                true => column.index.plus((column.index.constant as u32 % run).wrapping_neg()),
                false => {
                    let runs = self.code.divide(column.index, run).0;
                    self.code.scale(runs, run)
                }
            };
            let index = self.code.flip(first, local);
            // A lane supplies its neighbour even where the region has no use for its own element.
            let valid = if is_near {
                self.code.is_below(index, Index::fixed(kernel.shape(tile)[1]))
            } else {
                column.valid
            };
            [row, Coordinate { index, valid }]
        };
        let partners: Vec<Point> = points.iter().map(partner).collect();
        let (values, element) = (self.broadcast(tile, &partners), kernel.ty(tile).element);
        if lanes == 0 {
            return values;
        }
        let carrier = self.carrier(tile);
        let values = self.code.recast(
            &values,
            element,
            if carrier == Scalar::Bool { Scalar::B32 } else { carrier },
        );
        let values = self.code.shuffle(&values, lanes);
        self.code.recast(&values, element, carrier)
    }
}
