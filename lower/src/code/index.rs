//! Indices as sums of multiples of values, plus a constant, modulo 2^32.
//!
//! Each bit of the lane's number is a term of its own, so a layout, and any permutation of an
//! index's bits, is such a sum too. Two addresses with the same terms differ by a known constant:
//! that is how neighbouring elements are found and moved as one vector.

use super::{Code, Range};
use rustc_hash::FxHashMap;
use tilekiln_ir::lane::{Binary, Compare, Scalar, Value};

/// A value is only seen through while its sum is this short.
const MOST_TERMS: usize = 12;

type Terms = Vec<(Value, i32)>;

/// A sum of multiples of values, and a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Index {
    /// The number of its list of terms; 0 is the empty list.
    terms: u32,
    pub constant: i32,
}

impl Index {
    pub const ZERO: Index = Index::fixed(0);

    pub const fn fixed(constant: u32) -> Index {
        Index { terms: 0, constant: constant as i32 }
    }

    pub fn as_constant(self) -> Option<i32> {
        (self.terms == 0).then_some(self.constant)
    }

    pub fn plus(self, constant: u32) -> Index {
        Index { constant: self.constant.wrapping_add(constant as i32), ..self }
    }

    /// Without its constant.
    pub fn variable(self) -> Index {
        Index { constant: 0, ..self }
    }
}

pub(super) struct Forms {
    lists: Vec<Terms>,
    numbers: FxHashMap<Terms, u32>,
    /// The sum that a value was made from.
    of_value: FxHashMap<Value, Index>,
}

impl Default for Forms {
    fn default() -> Self {
        let numbers = [(Vec::new(), 0)].into_iter().collect();
        Forms { lists: vec![Vec::new()], numbers, of_value: <_>::default() }
    }
}

impl Code {
    /// A term that stands for every number below `extent` at once, to find an address's strides.
    /// No instruction that stays may depend on it.
    pub fn probe(&mut self, extent: u32) -> Value {
        let value = self.unknown(Scalar::B32.into());
        self.bound(value, 0, i64::from(extent) - 1);
        value
    }

    fn terms(&self, index: Index) -> &Terms {
        &self.forms.lists[index.terms as usize]
    }

    /// The sum of these multiples, and `constant`.
    pub fn sum(&mut self, mut terms: Terms, constant: i32) -> Index {
        terms.sort_unstable();
        terms.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 = kept.1.wrapping_add(if same { next.1 } else { 0 });
            same
        });
        terms.retain(|term| term.1 != 0);
        let Forms { lists, numbers, .. } = &mut self.forms;
        let terms = *numbers.entry(terms).or_insert_with_key(|terms| {
            lists.push(terms.clone());
            lists.len() as u32 - 1
        });
        Index { terms, constant }
    }

    /// A `B32` as a sum.
    pub fn index(&mut self, value: Value) -> Index {
        match self.forms.of_value.get(&value) {
            Some(&index) => index,
            None => self.atom(value),
        }
    }

    /// A `B32` as a single term.
    fn atom(&mut self, value: Value) -> Index {
        self.as_constant(value).map_or_else(|| self.sum(vec![(value, 1)], 0), Index::fixed)
    }

    pub fn add(&mut self, a: Index, b: Index) -> Index {
        match (a.terms, b.terms) {
            (_, 0) => a.plus(b.constant as u32),
            (0, _) => b.plus(a.constant as u32),
            _ => {
                let terms = [&self.terms(a)[..], self.terms(b)].concat();
                self.sum(terms, a.constant.wrapping_add(b.constant))
            }
        }
    }

    pub fn subtract(&mut self, a: Index, b: Index) -> Index {
        let negated = self.scale(b, u32::MAX);
        self.add(a, negated)
    }

    pub fn scale(&mut self, index: Index, factor: u32) -> Index {
        self.map_coefficients(index, |coefficient| coefficient.wrapping_mul(factor as i32))
    }

    /// `a * factor + b`.
    pub fn scale_add(&mut self, a: Index, factor: u32, b: Index) -> Index {
        let scaled = self.scale(a, factor);
        self.add(scaled, b)
    }

    fn map_coefficients(&mut self, index: Index, f: impl Fn(i32) -> i32) -> Index {
        let terms = self.terms(index).iter().map(|&(value, times)| (value, f(times))).collect();
        self.sum(terms, f(index.constant))
    }

    /// How many of its low bits are known to be zero, 16 at most.
    pub fn zero_bits(&self, index: Index) -> u32 {
        let all = self.terms(index).iter().fold(index.constant, |all, term| all | term.1);
        all.trailing_zeros().min(16)
    }

    /// A value, and how far to shift it left to get `index`.
    fn factor(&mut self, index: Index) -> (Value, u32) {
        let zeros = self.zero_bits(index);
        let odd = self.map_coefficients(index, |coefficient| coefficient >> zeros);
        (self.materialise(odd), zeros)
    }

    pub fn multiply(&mut self, a: Index, b: Index) -> Index {
        match (a.as_constant(), b.as_constant()) {
            (_, Some(factor)) => self.scale(a, factor as u32),
            (Some(factor), _) => self.scale(b, factor as u32),
            _ => {
                let ((a, a_zeros), (b, b_zeros)) = (self.factor(a), self.factor(b));
                let product = self.binary(Binary::Mul, a, b);
                let product = self.atom(product);
                self.scale(product, 1u32.checked_shl(a_zeros + b_zeros).unwrap_or(0))
            }
        }
    }

    /// `index * stride` in parts: the constant, what lanes differ in, and the rest. Neighbouring
    /// rows then share the last two, and a loop that moves the tile changes only the last.
    pub fn stride(&mut self, index: Index, stride: Index) -> Index {
        let stride = self.settle(stride);
        let is_varying = |term: &(Value, i32)| self.facts[term.0.index()].varying;
        let (own, common): (Terms, Terms) = self.terms(index).iter().partition(|t| is_varying(t));
        let parts = [self.sum(own, 0), self.sum(common, 0), Index::fixed(index.constant as u32)];
        parts.into_iter().fold(Index::ZERO, |sum, part| {
            let product = self.multiply(part, stride);
            self.add(sum, product)
        })
    }

    /// The bounds of the sum before it wraps.
    fn bounds(&self, index: Index) -> Range {
        let start = Range { low: index.constant.into(), high: index.constant.into() };
        self.terms(index).iter().fold(start, |sum, &(value, times)| {
            let Range { low, high } = self.range(value);
            let (a, b) = (low * i64::from(times), high * i64::from(times));
            Range { low: sum.low.saturating_add(a.min(b)), high: sum.high.saturating_add(a.max(b)) }
        })
    }

    /// Whether it is known not to be negative.
    pub fn is_natural(&self, index: Index) -> bool {
        let bounds = self.bounds(index);
        bounds.fits() && bounds.low >= 0
    }

    /// Its greatest value.
    pub fn greatest(&self, index: Index) -> i64 {
        let bounds = self.bounds(index);
        Range::new(bounds.low, bounds.high).high
    }

    /// The same number, written so that wherever it is not negative, neither of its two parts is.
    /// Then neither exceeds it, and so neither wraps when an address is made of it.
    pub fn settle(&mut self, index: Index) -> Index {
        if index.constant >= 0 && self.is_natural(index.variable()) {
            return index;
        }
        let (value, zeros) = self.factor(index);
        let value = self.atom(value);
        self.scale(value, 1 << zeros)
    }

    /// The quotient, rounded down, and the remainder. Unless `divisor` is a power of two, `index`
    /// must not be negative.
    pub fn divide(&mut self, index: Index, divisor: u32) -> (Index, Index) {
        let d = divisor as i32;
        if divisor == 1 {
            return (index, Index::ZERO);
        }
        let (mut high, mut low) = (Index::ZERO, index);
        if self.bounds(index).fits() {
            let (whole, part): (Terms, Terms) =
                self.terms(index).iter().partition(|t| t.1 % d == 0);
            let part = self.sum(part, index.constant.rem_euclid(d));
            let (bounds, whole) = (self.bounds(part), self.sum(whole, index.constant));
            let whole = self.map_coefficients(whole, |coefficient| coefficient.div_euclid(d));
            if bounds.low >= 0 && bounds.high < d.into() {
                return (whole, part);
            } else if let Some((more, rest)) = self.divide_terms(part, divisor) {
                return (self.add(whole, more), rest);
            } else if bounds.fits() && (bounds.low >= 0 || divisor.is_power_of_two()) {
                (high, low) = (whole, part);
            }
        }
        let low = self.materialise(low);
        let (quotient, remainder) = if divisor.is_power_of_two() {
            let quotient = self.with(Binary::ShrSigned, low, divisor.ilog2());
            (quotient, self.with(Binary::And, low, divisor - 1))
        } else {
            let quotient = self.with(Binary::Div, low, divisor);
            let taken = self.with(Binary::Mul, quotient, divisor);
            let remainder = self.binary(Binary::Sub, low, taken);
            self.bound(remainder, 0, i64::from(divisor) - 1);
            (quotient, remainder)
        };
        let quotient = self.atom(quotient);
        (self.add(high, quotient), self.atom(remainder))
    }

    /// Divides by a power of two term by term, if the terms' remainders cannot add up to a carry.
    /// Neighbours then keep their constant distance.
    fn divide_terms(&mut self, index: Index, divisor: u32) -> Option<(Index, Index)> {
        let (mut high, mut low) = (Terms::new(), Terms::new());
        for (value, times) in self.terms(index).clone() {
            let fits = divisor.is_power_of_two() && (times as u32).is_power_of_two() && times > 0;
            if !fits || self.range(value).low < 0 {
                return None;
            }
            let units = divisor / times as u32;
            let above = self.with(Binary::Shr, value, units.ilog2());
            high.extend(self.as_constant(above).is_none().then_some((above, 1)));
            low.push((self.with(Binary::And, value, units - 1), times));
        }
        let low = self.sum(low, index.constant);
        (self.bounds(low).high < divisor.into()).then(|| (self.sum(high, 0), low))
    }

    /// The index, which is not negative, with the bits of `mask` flipped.
    pub fn flip(&mut self, mut index: Index, mask: u32) -> Index {
        for place in (0..u32::BITS).map(|bit| 1 << bit).filter(|place| mask & place != 0) {
            let (high, below) = self.divide(index, place);
            let (above, bit) = self.divide(high, 2);
            let bit = self.materialise(bit);
            let bit = self.with(Binary::Xor, bit, 1);
            let bit = self.atom(bit);
            let high = self.scale_add(above, 2, bit);
            index = self.scale_add(high, place, below);
        }
        index
    }

    /// Moves bit `i` of `index` to `places[i]`. Gives the bits above those, and the moved ones.
    pub fn deposit(&mut self, mut index: Index, places: &[u32]) -> (Index, Index) {
        let mut moved = Index::ZERO;
        for run in places.chunk_by(|a, b| a + 1 == *b) {
            let (above, field) = self.divide(index, 1 << run.len());
            (index, moved) = (above, self.scale_add(field, 1 << run[0], moved));
        }
        (index, moved)
    }

    /// The exclusive or of `masks[i]` for each bit `i` of each index, and the bits above those.
    /// Bits of the result that only one mask has are a plain sum, in which neighbours are found.
    pub fn swizzle(&mut self, indices: [Index; 2], masks: &[Vec<u32>; 2]) -> ([Index; 2], Index) {
        let (_, mixed) = masks
            .iter()
            .flatten()
            .fold((0, 0), |(seen, mixed), mask| (seen | mask, mixed | seen & mask));
        if mixed == 0 && masks.iter().flatten().all(|mask| mask.is_power_of_two()) {
            let [down, across] = [0, 1].map(|axis| {
                self.deposit(
                    indices[axis],
                    &masks[axis].iter().map(|mask| mask.ilog2()).collect::<Vec<_>>(),
                )
            });
            return ([down.0, across.0], self.add(down.1, across.1));
        }
        let (mut above, mut sum, mut field) = (indices, Index::ZERO, self.word(0));
        let shift = mixed.trailing_zeros() % u32::BITS;
        for (axis, &mask) in
            (0..2).flat_map(|axis| masks[axis].iter().map(move |mask| (axis, mask)))
        {
            let bit;
            (above[axis], bit) = self.divide(above[axis], 2);
            sum = self.scale_add(bit, mask & !mixed, sum);
            let part = self.scale(bit, (mask & mixed) >> shift);
            let part = self.materialise(part);
            field = self.binary(Binary::Xor, field, part);
        }
        self.bound(field, 0, (mixed >> shift).into());
        let field = self.atom(field);
        (above, self.scale_add(field, 1 << shift, sum))
    }

    /// The multiple of `value` in it.
    pub fn coefficient(&self, index: Index, value: Value) -> i32 {
        self.terms(index).iter().find(|term| term.0 == value).map_or(0, |term| term.1)
    }

    /// Its other terms, if they are alike in all lanes of a subgroup.
    pub fn uniform_without(&mut self, index: Index, values: &[Value]) -> Option<Index> {
        let mut rest = self.terms(index).clone();
        rest.retain(|term| !values.contains(&term.0));
        let uniform = rest.iter().all(|term| !self.facts[term.0.index()].varying);
        uniform.then(|| self.sum(rest, index.constant))
    }

    /// Whether `0 <= index < extent`, for an extent that is not negative.
    pub fn is_below(&mut self, index: Index, extent: Index) -> Value {
        if self.is_natural(index) && self.is_natural(extent) {
            let (x, n) = (self.bounds(index), self.bounds(extent));
            if x.high < n.low || x.low >= n.high {
                return self.truth(x.high < n.low);
            }
        } else if self.greatest(index) < 0 {
            return self.truth(false);
        }
        let index = self.rounded_down(index, self.zero_bits(extent));
        let (index, extent) = (self.materialise(index), self.materialise(extent));
        self.compare(Compare::Less, index, extent)
    }

    /// Without the part that cannot carry it past a multiple of `2^most_bits`, so that the
    /// elements of an aligned run share one test.
    fn rounded_down(&mut self, index: Index, most_bits: u32) -> Index {
        for unit in (1..=most_bits).rev().map(|bits| 1 << bits) {
            let (whole, part): (Terms, Terms) =
                self.terms(index).iter().partition(|term| term.1 % unit == 0);
            let rest = index.constant.rem_euclid(unit);
            let part = self.sum(part, rest);
            let Range { low, high } = self.bounds(part);
            if low >= 0 && high < unit.into() {
                return self.sum(whole, index.constant - rest);
            }
        }
        index
    }

    /// Its value. Terms of outer scopes are added first, so that their sum leaves inner loops.
    pub fn materialise(&mut self, index: Index) -> Value {
        let mut terms = self.with_lane_fields(index);
        terms.sort_by_key(|&(value, times)| (self.facts[value.index()].depth, times < 0));
        let mut sum = self.word(0);
        for (value, times) in terms {
            let term = self.with(Binary::Mul, value, times.unsigned_abs());
            sum = self.binary(if times < 0 { Binary::Sub } else { Binary::Add }, sum, term);
        }
        let sum = self.with(Binary::Add, sum, index.constant as u32);
        // A sum that was folded to an older value must not be described by newer ones.
        let depth = |value: Value| self.facts[value.index()].depth;
        let terms = self.terms(index);
        let precede = terms.iter().all(|term| term.0 < sum && depth(term.0) <= depth(sum));
        if precede && (1..=MOST_TERMS).contains(&terms.len()) {
            self.forms.of_value.entry(sum).or_insert(index);
        }
        sum
    }

    /// Its terms, with neighbouring bits of the lane's number taken together.
    fn with_lane_fields(&mut self, index: Index) -> Terms {
        let bits = self.position.lane_bits.clone();
        let times: Vec<i32> = bits.iter().map(|&bit| self.coefficient(index, bit)).collect();
        let (mut terms, mut first) = (Terms::new(), 0);
        for run in times.chunk_by(|a, b| a.checked_mul(2) == Some(*b)) {
            if run[0] != 0 {
                let lane = self.lane();
                let shifted = self.with(Binary::Shr, lane, first);
                terms.push((self.with(Binary::And, shifted, (1 << run.len()) - 1), run[0]));
            }
            first += run.len() as u32;
        }
        terms.extend(self.terms(index).iter().filter(|term| !bits.contains(&term.0)));
        terms
    }
}
