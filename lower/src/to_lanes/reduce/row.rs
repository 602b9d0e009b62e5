//! Folds the elements of one row, in the order that the kernel states or in the cheapest.
//!
//! A row is held as values at known places, each of which stands for several more across the
//! lanes: certain bits of the place come from the lane's number. A stage that folds across such a
//! bit is a shuffle; one that needs them in a stricter order first brings them into the lane.

use crate::code::Code;
use std::collections::BTreeMap;
use tilekiln_ir::Element;
use tilekiln_ir::lane::Value;
use tilekiln_ir::tile::{Binary, Fold};

/// One row, partly folded.
pub(super) struct Row {
    pub function: Binary,
    pub element: Element,
    /// By place, with the lanes' bits clear.
    pub values: BTreeMap<u32, Value>,
    /// If the elements are products, `values` has their first factors and this their second.
    pub factors: BTreeMap<u32, Value>,
    /// A bit of the lane's number, and the bit of the place that it is.
    pub lane_bits: Vec<(usize, u32)>,
}

/// What leaves any element as it is.
pub(super) fn identity(function: Binary, element: Element) -> f64 {
    match function {
        Binary::Add => -0.0,
        _ if element.is_float() => f64::NAN,
        Binary::Min => f64::INFINITY,
        _ => f64::NEG_INFINITY,
    }
}

impl Row {
    fn combine(&self, code: &mut Code, a: &[Value], b: &[Value]) -> Vec<Value> {
        code.map_binary(self.function, self.element, a, b)
    }

    /// Folds whatever is left of rows that are alike, in the cheapest order: inside the lane, and
    /// then across lanes. Once a row is down to one pair, neighbouring rows share instructions.
    pub fn finish(rows: &[Row], code: &mut Code) -> Vec<Value> {
        let pairs: Vec<Vec<Value>> = rows.iter().map(|row| row.last_pair(code)).collect();
        let place = |at: usize| pairs.iter().map(|pair| pair[at]).collect::<Vec<Value>>();
        let mut values = place(0);
        if pairs[0].len() > 1 {
            values = rows[0].combine(code, &values, &place(1));
        }
        for &(lane_bit, _) in &rows[0].lane_bits {
            let others = code.exchange(&values, lane_bit);
            values = rows[0].combine(code, &values, &others);
        }
        values
    }

    fn last_pair(&self, code: &mut Code) -> Vec<Value> {
        let mut values: Vec<Value> = self.values.values().copied().collect();
        if !self.factors.is_empty() {
            values = self.sums_of_products(code, &values);
        }
        while values.len() > 2 {
            // An even half keeps neighbours in their pairs.
            let half = if values.len() >= 4 { values.len() / 4 * 2 } else { 1 };
            let folded = self.combine(code, &values[..half], &values[half..2 * half]);
            values.splice(..2 * half, folded);
        }
        values
    }

    /// A few partial sums, each of them a chain of multiply-adds.
    fn sums_of_products(&self, code: &mut Code, first: &[Value]) -> Vec<Value> {
        let second: Vec<Value> = self.factors.values().copied().collect();
        let width = first.len().min(4);
        let mut sums =
            code.map_binary(Binary::Mul, self.element, &first[..width], &second[..width]);
        for (a, b) in first.chunks(width).zip(second.chunks(width)).skip(1) {
            let next = code.multiply_add(a, b, &sums[..a.len()]);
            sums.splice(..a.len(), next);
        }
        sums
    }

    pub fn stage(&mut self, code: &mut Code, Fold { stride, count, pairwise }: Fold) {
        if pairwise && count > 2 && count.is_power_of_two() {
            let pairs = Fold { stride, count: 2, pairwise };
            return (0..count.ilog2()).for_each(|_| self.stage(code, pairs));
        }
        let across = self.lane_bits.iter().position(|&(_, bit)| count == 2 && 1 << bit == stride);
        if let Some((lane_bit, _)) = across.map(|number| self.lane_bits.remove(number)) {
            let values: Vec<Value> = self.values.values().copied().collect();
            let others = code.exchange(&values, lane_bit);
            self.values =
                self.values.keys().copied().zip(self.combine(code, &values, &others)).collect();
        }
        // A lane's bit stays one if it is below the stride, or above a run of 2^n.
        let run = stride * count;
        let stays = |bit: u32| stride % (2 << bit) == 0 || run.is_power_of_two() && 1 << bit >= run;
        while let Some(number) = self.lane_bits.iter().position(|&(_, bit)| !stays(bit)) {
            let (lane_bit, bit) = self.lane_bits.remove(number);
            let (places, values): (Vec<u32>, Vec<Value>) = self.values.iter().unzip();
            let [low, high] = code.both_lanes(&values, lane_bit);
            self.values.extend(
                places
                    .iter()
                    .copied()
                    .zip(low)
                    .chain(places.iter().map(|p| p | 1 << bit).zip(high)),
            );
        }
        self.lane_bits
            .iter_mut()
            .filter(|(_, bit)| 1 << *bit >= run)
            .for_each(|(_, bit)| *bit -= count.ilog2());

        let mut groups: BTreeMap<u32, Vec<Value>> = BTreeMap::new();
        for (place, value) in &self.values {
            groups.entry(place / run * stride + place % stride).or_default().push(*value);
        }
        // Each round takes the same pair of every group at once, so neighbours share instructions.
        while let Some(longest) = groups.values().map(Vec::len).max().filter(|&longest| longest > 1)
        {
            for at in 0..if pairwise { longest / 2 } else { 1 } {
                let mut long: Vec<&mut Vec<Value>> =
                    groups.values_mut().filter(|group| group.len() > at + 1).collect();
                let (a, b): (Vec<Value>, Vec<Value>) =
                    long.iter_mut().map(|group| (group[at], group.remove(at + 1))).unzip();
                long.into_iter()
                    .zip(self.combine(code, &a, &b))
                    .for_each(|(group, sum)| group[at] = sum);
            }
        }
        self.values = groups.into_iter().map(|(place, group)| (place, group[0])).collect();
    }
}
