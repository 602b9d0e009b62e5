//! Sorting, as a bitonic network on integers that are in the order of the elements.

use crate::context::{at, here, refuse};
use crate::reductions::along_columns;
use crate::scans::has_bit;
use crate::{Any, Element, I32, Tile, column_numbers, select};
use tilekiln_ir::Element as Type;

/// With so many bits for its column, a key of up to 16 bits makes one word.
const COLUMN_BITS: i32 = 16;

impl<E: Element> Tile<E> {
    /// Each row in ascending order. NaNs come last, and -0 before 0.
    #[track_caller]
    pub fn row_sort(self) -> Self {
        at(&here(), || sort(self.retyped(), Order::Ascending, self.shape()[1], false).0.retyped())
    }

    /// The column from which [`Tile::row_sort`] takes each element. Equal ones keep their order.
    #[track_caller]
    pub fn row_argsort(self) -> Tile<I32> {
        at(&here(), || sort(self.retyped(), Order::Ascending, self.shape()[1], true).1)
    }

    /// The `k` greatest elements of each row, in descending order, and their columns. Equal ones keep
    /// their order, and NaNs come last.
    #[track_caller]
    pub fn row_top_k(self, k: i32) -> (Self, Tile<I32>) {
        if let Some(ty) = self.ty().filter(|_| !(1..=self.shape()[1]).contains(&k)) {
            refuse::<()>(
                format!("the top {k} of {} were asked for", ty.shape[1]),
                format!("`k` is from 1 to {}", ty.shape[1]),
            );
            return (Tile::new(None), Tile::new(None));
        }
        let (values, columns) = at(&here(), || sort(self.retyped(), Order::Descending, k, true));
        (values.retyped(), columns)
    }

    /// As [`Tile::row_top_k`], down each column.
    #[track_caller]
    pub fn column_top_k(self, k: i32) -> (Self, Tile<I32>) {
        let (values, rows) = self.transpose().row_top_k(k);
        (values.transpose(), rows.transpose())
    }

    along_columns! {
        column_sort = row_sort -> Self;
        column_argsort = row_argsort -> Tile<I32>;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Ascending,
    Descending,
}

/// The keys of one type and order: signed integers of `bits` bits, held in at least 32.
#[derive(Clone, Copy)]
struct Keys {
    element: Type,
    order: Order,
    bits: i32,
}

impl Keys {
    /// The type of the bits of a float.
    fn code(self) -> Type {
        match self.bits {
            8 => Type::U8,
            16 => Type::U16,
            _ => Type::U32,
        }
    }

    fn last(self) -> Tile<Any> {
        match self.element {
            Type::I64 => crate::scalar::<crate::I64>(i64::MAX).retyped(),
            _ => crate::scalar::<I32>(i32::MAX >> (32 - self.bits)).retyped(),
        }
    }

    /// Between a number's bits and its key. It is its own inverse, but for the order of its steps.
    fn flipped(self, word: Tile<Any>) -> Tile<Any> {
        match self.element {
            element if element.is_float() => word ^ ((word >> 31) & self.last()),
            element if element.is_signed() => word,
            _ => word ^ !self.last(),
        }
    }

    fn directed(self, key: Tile<Any>) -> Tile<Any> {
        if self.order == Order::Descending { !key } else { key }
    }

    fn of(self, x: Tile<Any>) -> Tile<Any> {
        if self.element == Type::I64 {
            return self.directed(x);
        }
        let code = if self.element.is_float() { x.cast(self.code()) } else { x };
        let word = (code.to::<I32>() << (32 - self.bits)) >> (32 - self.bits);
        let key = self.directed(self.flipped(word.retyped()));
        if self.element.is_float() { select(x.is_nan(), self.last(), key) } else { key }
    }

    fn value(self, key: Tile<Any>) -> Tile<Any> {
        let word = self.flipped(self.directed(key));
        if self.element.is_float() {
            word.convert::<Any>(Some(self.code())).cast(self.element)
        } else {
            word.convert(Some(self.element))
        }
    }
}

/// The first `count` of each sorted row, and where they were if that `is_wanted`.
fn sort(x: Tile<Any>, order: Order, count: i32, is_wanted: bool) -> (Tile<Any>, Tile<I32>) {
    let element = x.element().and_then(|element| match element {
        Type::Bool => refuse("truth values are not sorted", "convert them to a number first"),
        _ => Some(element),
    });
    let Some(element) = element else { return (Tile::new(None), Tile::new(None)) };
    let keys = Keys { element, order, bits: 8 * element.bytes() as i32 };
    let mut key = keys.of(x).padded();
    let (columns, width) = (x.shape()[1], key.shape()[1]);
    let column = column_numbers(width);
    if width > columns {
        key = select(column.lt(columns), key, keys.last());
    }
    let is_joined = is_wanted && keys.bits <= 32 - COLUMN_BITS && width <= 1 << COLUMN_BITS;
    let mut origin = (is_wanted && !is_joined).then(|| column.broadcast(key.shape()));
    if is_joined {
        key = (key << COLUMN_BITS) | column.retyped::<Any>();
    }
    for (mask, upper_bit) in stages(width, count) {
        let (other, is_upper) = (key.butterfly(mask, 1), upper_bit.map(|bit| has_bit(column, bit)));
        let Some(own) = origin else {
            key = is_upper.map_or(key.min(other), |is_upper| {
                select(is_upper, key.max(other), key.min(other))
            });
            continue;
        };
        let others = own.butterfly(mask, 1);
        let is_later = other.lt(key) | (other.eq(key) & others.lt(own));
        let swaps = is_upper.map_or(is_later, |is_upper| is_later ^ is_upper);
        (key, origin) = (select(swaps, other, key), Some(select(swaps, others, own)));
    }
    if is_joined {
        (key, origin) = (key >> COLUMN_BITS, Some((key & ((1 << COLUMN_BITS) - 1)).retyped()));
    }
    (keys.value(key.slice(.., ..count)), origin.unwrap_or(Tile::new(None)).slice(.., ..count))
}

/// Each stage's mask, and the bit of the partner that keeps the later element. Runs that hold
/// `count` are sorted. Two of those then merge with both keeping the earlier elements.
fn stages(width: i32, count: i32) -> Vec<(i32, Option<i32>)> {
    let run_bits = (count as u32).next_power_of_two().ilog2() as i32;
    let mut stages = Vec::new();
    for bit in 0..width.ilog2() as i32 {
        let sorted_bits = bit.min(run_bits);
        stages.push(((1 << bit) | ((1 << sorted_bits) - 1), (bit < run_bits).then_some(bit)));
        stages.extend((0..sorted_bits).rev().map(|bit| (1 << bit, Some(bit))));
    }
    stages
}
