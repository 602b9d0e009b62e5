//! The numbers of the lane and of its subgroup, from which every address follows.

use super::Code;
use tilekiln_ir::lane::{Binary, Op, Scalar, Value};

/// The values that stand for those numbers here.
#[derive(Clone, Default)]
pub(super) struct Position {
    pub lane_bits: Vec<Value>,
    /// Those of the lane and the subgroup, unless they are the hardware's own.
    renewed: Option<[Value; 2]>,
}

impl Code {
    pub(super) fn define_lane_bits(&mut self) {
        let lane = self.lane();
        self.bound(lane, 0, i64::from(self.target.subgroup_lanes) - 1);
        let bits = 0..self.target.subgroup_lanes.ilog2();
        let bit = |bit| {
            let shifted = self.with(Binary::Shr, lane, bit);
            self.with(Binary::And, shifted, 1)
        };
        self.position.lane_bits = bits.map(bit).collect();
    }

    /// The lane's number in its subgroup.
    pub fn lane(&mut self) -> Value {
        self.position.renewed.map_or_else(|| self.pure(Op::Lane, Scalar::B32), |it| it[0])
    }

    /// One bit of that.
    pub fn lane_bit(&self, bit: usize) -> Value {
        self.position.lane_bits[bit]
    }

    /// The subgroup's number in its workgroup.
    pub fn subgroup(&mut self) -> Value {
        self.position.renewed.map_or_else(|| self.pure(Op::Subgroup, Scalar::B32), |it| it[1])
    }

    /// From here to the end of the block, has the two numbers be values that no compiler can tell from
    /// others. Addresses are then computed again, and no part of one waits in a register for a later use.
    /// `iteration` is the counter of the innermost loop, out of which they are not to move.
    pub fn renew_position(&mut self, subgroups: u32, iteration: Option<Value>) {
        // No grid has 2^31 workgroups along an axis.
        let (workgroup, top) = (self.pure(Op::Workgroup(0), Scalar::B32), self.word(31));
        let mut zero = self.pinned(Op::Binary(Binary::Shr, workgroup, top), Scalar::B32);
        for factor in iteration.into_iter().chain([self.word(2 * self.size() as u32 + 1)]) {
            zero = self.pinned(Op::Binary(Binary::Mul, zero, factor), Scalar::B32);
        }
        let numbers = [(Op::Lane, self.target.subgroup_lanes), (Op::Subgroup, subgroups)];
        let renewed = numbers.map(|(op, count)| {
            let (own, mask) = (self.pure(op, Scalar::B32), self.word(count - 1));
            let sum = self.pinned(Op::Binary(Binary::Add, own, zero), Scalar::B32);
            let number = self.pinned(Op::Binary(Binary::And, sum, mask), Scalar::B32);
            self.facts[number.index()].varying = self.facts[own.index()].varying;
            self.bound(number, 0, i64::from(count) - 1);
            number
        });
        let outer = self.position.clone();
        self.scope().outer_position.get_or_insert(outer);
        self.position.renewed = Some(renewed);
        self.define_lane_bits();
    }
}
