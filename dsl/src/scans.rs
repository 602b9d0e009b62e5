//! Reductions and scans by any associative function, as butterflies over a power of two of columns.
//!
//! After the step for one bit of the column's number, every element holds the total of its run of
//! columns. The order of the function's operands is kept, and is the same on every device.

use crate::context::refuse;
use crate::reductions::along_columns;
use crate::tile::operation;
use crate::{Any, Bool, Carry, Element, I32, Tile, column_numbers, select};
use tilekiln_ir::tile::Op;

/// A scan goes element by element in runs of so many bits, which a lane holds; and then run by run.
const RUN_BITS: i32 = 3;

impl<E: Element> Tile<E> {
    /// The sum of each element and those to its left. 16-bit floats are added in f32, and each sum is
    /// rounded once. Integers wrap.
    #[track_caller]
    pub fn row_cumsum(self) -> Self {
        let place = crate::context::here();
        crate::context::at(&place, || {
            row_scan(self.in_words(), |left, right| left + right).convert(self.element())
        })
    }

    along_columns! {
        column_cumsum = row_cumsum -> Self;
    }

    /// With zeros after its columns, up to a power of two.
    #[track_caller]
    pub(crate) fn padded(self) -> Self {
        match self.shape()[1] {
            columns if columns.count_ones() == 1 => self,
            columns => self.load((.., ..(columns as u32).next_power_of_two() as i32)),
        }
    }

    /// Each element's partner, whose column differs in the bits of `mask`.
    #[track_caller]
    pub(crate) fn butterfly(self, mask: i32, run: i32) -> Self {
        operation!(Op::Butterfly { tile: self.value?, mask: mask as u32, run: run as u32 })
    }
}

/// Where this bit of the number is set.
#[track_caller]
pub(crate) fn has_bit(number: Tile<I32>, bit: i32) -> Tile<Bool> {
    ((number >> bit) & 1).ne(0)
}

type Tiles = Vec<Tile<Any>>;

fn listed(mut tiles: impl Carry) -> Tiles {
    let mut list = Vec::new();
    tiles.tiles(&mut |tile| list.push(*tile));
    list
}

/// `form`, with these tiles in place of its own.
fn filled<T: Carry>(mut form: T, tiles: impl IntoIterator<Item = Tile<Any>>) -> T {
    let mut tiles = tiles.into_iter();
    form.tiles(&mut |tile| *tile = tiles.next().unwrap_or(Tile::new(None)));
    form
}

fn chosen(condition: Tile<Bool>, then: &Tiles, otherwise: &Tiles) -> Tiles {
    then.iter().zip(otherwise).map(|(&a, &b)| select(condition, a, b)).collect()
}

/// A user's tiles, all in one shape, and the function that combines them.
struct Network<'a, T> {
    form: T,
    combine: &'a dyn Fn(T, T) -> T,
    /// Before the padding.
    columns: i32,
    column: Tile<I32>,
}

impl<'a, T: Carry + Clone> Network<'a, T> {
    fn new(form: T, combine: &'a dyn Fn(T, T) -> T) -> (Self, Tiles) {
        let tiles = listed(form.clone());
        let shape =
            [0, 1].map(|axis| tiles.iter().map(|tile| tile.shape()[axis]).max().unwrap_or(1));
        let column = column_numbers((shape[1] as u32).next_power_of_two() as i32);
        let tiles = tiles.into_iter().map(|tile| tile.broadcast(shape).padded()).collect();
        (Network { form, combine, columns: shape[1], column }, tiles)
    }

    fn bits(&self) -> i32 {
        self.column.shape()[1].ilog2() as i32
    }

    fn combined(&self, left: &Tiles, right: &Tiles) -> Tiles {
        let [a, b] = [left, right].map(|tiles| filled(self.form.clone(), tiles.clone()));
        let results = listed((self.combine)(a, b));
        if results.len() != left.len() {
            let found = format!(
                "the function takes {} tiles on each side, and gives {}",
                left.len(),
                results.len()
            );
            return vec![Tile::new(refuse(found, "give one for each")); left.len()];
        }
        results.iter().zip(left).map(|(result, like)| result.broadcast(like.shape())).collect()
    }

    /// The totals of the left and of the right run that this bit tells apart.
    fn sides(&self, totals: &Tiles, bit: i32) -> [Tiles; 2] {
        let others = totals.iter().map(|total| total.butterfly(1 << bit, 1 << bit)).collect();
        let is_right = has_bit(self.column, bit);
        [chosen(is_right, &others, totals), chosen(is_right, totals, &others)]
    }

    fn result(self, tiles: Tiles, columns: i32) -> T {
        filled(self.form, tiles.into_iter().map(|tile| tile.slice(.., ..columns)))
    }
}

/// Folds each row of some tiles to one element of each, by an associative and element-wise function
/// of a left and a right side. `tiles` is a tile, or a tuple, array or `Vec` of them.
///
/// ```
/// # use tilekiln_dsl::*;
/// /// The count, mean and sum of squared deviations of each row.
/// fn moments(x: Tile<F32>) -> [Tile<F32>; 3] {
///     row_reduce([scalar(1.0), x, scalar(0.0)], |[m, a, p], [n, b, q]| {
///         let (step, share) = (b - a, n / (m + n));
///         [m + n, a + step * share, p + q + step * step * m * share]
///     })
/// }
/// ```
#[track_caller]
pub fn row_reduce<T: Carry + Clone>(tiles: T, combine: impl Fn(T, T) -> T) -> T {
    crate::context::at(&crate::context::here(), || {
        let (network, mut totals) = Network::new(tiles, &combine);
        for bit in 0..network.bits() {
            let [left, right] = network.sides(&totals, bit);
            totals = network.combined(&left, &right);
            if network.columns % (2 << bit) != 0 {
                let right_start = ((network.column >> bit) | 1) << bit;
                totals = chosen(right_start.lt(network.columns), &totals, &left);
            }
        }
        network.result(totals, 1)
    })
}

/// As [`row_reduce`], but each element gets the fold of itself and those to its left.
///
/// ```
/// # use tilekiln_dsl::*;
/// fn recurrence(a: Tile<F32>, b: Tile<F32>) -> Tile<F32> {
///     row_scan((a, b), |(a0, b0), (a1, b1)| (a0 * a1, b0 * a1 + b1)).1
/// }
/// ```
#[track_caller]
pub fn row_scan<T: Carry + Clone>(tiles: T, combine: impl Fn(T, T) -> T) -> T {
    crate::context::at(&crate::context::here(), || {
        let (network, mut totals) = Network::new(tiles, &combine);
        let (mut own, mut before) = (totals.clone(), None);
        let run = network.column >> RUN_BITS;
        for bit in 0..network.bits() {
            let [left, right] = network.sides(&totals, bit);
            if bit < RUN_BITS {
                own = chosen(has_bit(network.column, bit), &network.combined(&left, &own), &own);
            } else {
                // The fold of the runs to the left. It means nothing until there is one.
                before = Some(before.map_or(left.clone(), |before| {
                    let is_first = (run & ((1 << (bit - RUN_BITS)) - 1)).eq(0);
                    let longer = chosen(is_first, &left, &network.combined(&left, &before));
                    chosen(has_bit(run, bit - RUN_BITS), &longer, &before)
                }));
            }
            totals = network.combined(&left, &right);
        }
        if let Some(before) = before {
            own = chosen(run.eq(0), &own, &network.combined(&before, &own));
        }
        let columns = network.columns;
        network.result(own, columns)
    })
}

fn transposed<T: Carry>(mut tiles: T) -> T {
    tiles.tiles(&mut |tile| *tile = tile.transpose());
    tiles
}

/// As [`row_reduce`], down each column. The function is given transposed tiles.
#[track_caller]
pub fn column_reduce<T: Carry + Clone>(tiles: T, combine: impl Fn(T, T) -> T) -> T {
    crate::context::at(&crate::context::here(), || {
        transposed(row_reduce(transposed(tiles), combine))
    })
}

/// As [`row_scan`], down each column. The function is given transposed tiles.
#[track_caller]
pub fn column_scan<T: Carry + Clone>(tiles: T, combine: impl Fn(T, T) -> T) -> T {
    crate::context::at(&crate::context::here(), || transposed(row_scan(transposed(tiles), combine)))
}
