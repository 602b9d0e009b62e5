//! The tile handle, and the operations that make tiles and move their elements.

use crate::context::{attempt, emit, here, peek, refuse, report};
use crate::element::known;
use crate::{Any, Element, I32, I64, Operand};
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use tilekiln_ir::tile::{Axis, Op, Shape, Type, Value};
use tilekiln_ir::{self as ir, Diagnostic};

/// An `f64` of this size may have been rounded from another whole number.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

/// A matrix of run-time values, whose shape is known when the kernel is built.
///
/// A scalar is a 1×1 tile. In element-wise operations an axis of extent 1 repeats to fit the other
/// operands. A tile is a cheap handle, and means something only in the kernel that made it.
#[derive(Clone, Copy, Debug)]
pub struct Tile<E: Element> {
    /// `None` after an error.
    pub(crate) value: Option<Value>,
    /// The pointer keeps the handle on the thread that builds its kernel.
    element: PhantomData<*const E>,
}

/// Makes a tile from an operation whose operands may be poisoned: `?` gives poison.
macro_rules! operation {
    ($op:expr) => {{
        // The closure gives `?` a scope to leave.
        #[allow(clippy::redundant_closure_call)]
        let op = (|| Some($op))();
        $crate::Tile::from_op(op)
    }};
}
pub(crate) use operation;

impl<E: Element> Tile<E> {
    pub(crate) fn new(value: Option<Value>) -> Self {
        Tile { value, element: PhantomData }
    }

    #[track_caller]
    pub(crate) fn from_op(op: Option<Op>) -> Self {
        match op {
            Some(op) => Tile::new(emit(op)),
            None => Tile::new(None),
        }
    }

    pub(crate) fn ty(self) -> Option<Type> {
        peek(|context| Some(context.builder.ty(self.value?)))
    }

    pub(crate) fn element(self) -> Option<ir::Element> {
        self.ty().map(|ty| ty.element)
    }

    /// The number in all its elements, if it is an integer that is known at build time.
    pub(crate) fn integer(self) -> Option<i64> {
        peek(|context| context.builder.integer(self.value?))
    }

    /// The same handle under another Rust type. The builder still checks every use.
    pub(crate) fn retyped<T: Element>(self) -> Tile<T> {
        Tile::new(self.value)
    }

    /// Converts to an element type, unless it has that type.
    #[track_caller]
    pub(crate) fn convert<T: Element>(self, element: Option<ir::Element>) -> Tile<T> {
        if self.element() == element {
            return self.retyped();
        }
        operation!(Op::Convert(element?, self.value?))
    }

    /// Its rows and columns.
    pub fn shape(self) -> [i32; 2] {
        self.ty().map_or([1, 1], |ty| ty.shape.map(|extent| extent as i32))
    }

    /// Names it in the tile IR's text, as `let` does in a `#[kernel]`.
    pub fn named(self, name: &str) -> Self {
        peek(|context| self.value.map(|value| context.builder.name(value, name)));
        self
    }

    /// Converts each element, rounding once, ties to even. E4M3 saturates, a float rounds toward
    /// zero and saturates on its way to an integer, and one integer type wraps into another.
    #[track_caller]
    pub fn to<T: Element>(self) -> Tile<T> {
        self.convert(T::KNOWN.or(self.element()))
    }

    /// The same bits as another type of the same size.
    #[track_caller]
    pub fn bitcast<T: Element>(self) -> Tile<T> {
        let element = known::<T>();
        operation!(Op::Bitcast(element?, self.value?))
    }

    #[track_caller]
    pub(crate) fn cast(self, element: ir::Element) -> Tile<Any> {
        operation!(Op::Bitcast(element, self.value?))
    }

    /// Repeats axes of extent 1 to fill a shape.
    #[track_caller]
    pub fn broadcast(self, shape: [i32; 2]) -> Self {
        if self.shape() == shape || self.value.is_none() {
            return self;
        }
        let shape = checked_shape(shape);
        operation!(Op::Broadcast(self.value?, shape?))
    }

    /// The same elements, row by row, in another shape.
    #[track_caller]
    pub fn reshape(self, shape: [i32; 2]) -> Self {
        let shape = checked_shape(shape);
        operation!(Op::Reshape(self.value?, shape?))
    }

    /// Exchanges rows and columns.
    #[track_caller]
    pub fn transpose(self) -> Self {
        operation!(Op::Transpose(self.value?))
    }

    /// A rectangle that is fixed at build time: `tile.slice(..64, ..)`.
    #[track_caller]
    pub fn slice(self, rows: impl RangeBounds<i32>, columns: impl RangeBounds<i32>) -> Self {
        let [height, width] = self.shape();
        let [rows, columns] = [bounded(&rows, height), bounded(&columns, width)];
        if self.value.is_none() || [&rows, &columns] == [&(0..height), &(0..width)] {
            return self;
        }
        if [&rows, &columns].iter().any(|range| range.start < 0 || range.is_empty()) {
            let found = format!("a slice was given rows {rows:?} and columns {columns:?}");
            return Tile::new(refuse(found, "a range starts at 0 or later, and is not empty"));
        }
        let start = [rows.start as u32, columns.start as u32];
        let shape = [rows.len() as u32, columns.len() as u32];
        operation!(Op::Slice { tile: self.value?, start, shape })
    }

    /// One column, as a tile.
    #[track_caller]
    pub fn column(self, number: i32) -> Self {
        self.slice(.., number..=number)
    }
}

/// `range` with both its ends, on an axis of this extent.
pub(crate) fn bounded(range: &impl RangeBounds<i32>, extent: i32) -> std::ops::Range<i32> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    start..match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => extent,
    }
}

#[track_caller]
pub(crate) fn checked_shape(shape: [i32; 2]) -> Option<Shape> {
    if shape.iter().all(|&extent| extent > 0) {
        return Some(shape.map(|extent| extent as u32));
    }
    refuse(format!("this tile is {}x{}", shape[0], shape[1]), "a tile's extents are at least 1")
}

/// A scalar constant. A float is rounded to its type, but not to zero or infinity; an integer must
/// fit.
#[track_caller]
pub(crate) fn constant(element: Option<ir::Element>, value: f64) -> Tile<Any> {
    let Some(element) = element else { return Tile::new(None) };
    if element == ir::Element::I64 && value.fract() == 0.0 && value.abs() < EXACT_INTEGERS {
        return wide_constant(value as i64).retyped();
    }
    if let Some(error) = misfit(element, value) {
        let written = peek(|context| context.literals.get(&value.to_bits()).cloned());
        return Tile::new(report(error.at(&written.unwrap_or(here()))));
    }
    Tile::new(attempt(|builder| Ok(builder.constant(element, value))))
}

#[track_caller]
pub(crate) fn wide_constant(value: i64) -> Tile<I64> {
    let word = |bits: i64| Tile::from_op(Some(Op::Constant(ir::Element::I64, bits as u32)));
    // A word is extended by its sign, which the upper half makes up for.
    match value.wrapping_sub((value as i32).into()) >> 32 {
        0 => word(value),
        upper => (word(upper) << word(32)) + word(value),
    }
}

fn misfit(element: ir::Element, value: f64) -> Option<Diagnostic> {
    let held = element.decode(element.encode(value));
    let (found, help) = if element == ir::Element::I64 && value.abs() >= EXACT_INTEGERS {
        (
            format!("{value:e} may have been rounded"),
            "make an i64 of 2^53 or more with shifts".to_owned(),
        )
    } else if !element.is_float() && held != value {
        let help = format!("use a whole number that fits, or convert the {element} tile first");
        (format!("{value} is not a value of {element}"), help)
    } else if held != value && (held == 0.0 || held.is_infinite()) {
        let (size, fate) = if held == 0.0 { ("small", "zero") } else { ("large", "infinity") };
        let wider = if element == ir::Element::F32 { "" } else { ", or work in f32" };
        let found = format!("{value:e} is too {size} for {element}, and would become {fate}");
        (found, format!("use a number that {element} holds{wider}"))
    } else {
        return None;
    };
    Some(Diagnostic::new(found).with_help(help))
}

/// A number as a 1×1 tile: `scalar::<F32>(0.5)`.
#[track_caller]
pub fn scalar<E: Element>(value: impl Operand<E>) -> Tile<E> {
    value.into_tile(known::<E>())
}

/// A tile filled with one value.
#[track_caller]
pub fn full<E: Element>(shape: [i32; 2], value: impl Operand<E>) -> Tile<E> {
    scalar(value).broadcast(shape)
}

/// A tile of zeros.
#[track_caller]
pub fn zeros<E: Element>(shape: [i32; 2]) -> Tile<E> {
    constant(known::<E>(), 0.0).retyped().broadcast(shape)
}

/// The numbers from 0 up to `count`, one in each row of a single column.
#[track_caller]
pub fn row_numbers(count: i32) -> Tile<I32> {
    let shape = checked_shape([count, 1]);
    operation!(Op::Iota(Axis::Row, shape?[0]))
}

/// The numbers from 0 up to `count`, one in each column of a single row.
#[track_caller]
pub fn column_numbers(count: i32) -> Tile<I32> {
    let shape = checked_shape([1, count]);
    operation!(Op::Iota(Axis::Column, shape?[1]))
}

/// Tiles of one width, each below the one before.
#[track_caller]
pub fn concat_rows<E: Element>(parts: impl IntoIterator<Item = Tile<E>>) -> Tile<E> {
    operation!(Op::Concat(Axis::Row, values(parts)?))
}

/// Tiles of one height, side by side.
#[track_caller]
pub fn concat_columns<E: Element>(parts: impl IntoIterator<Item = Tile<E>>) -> Tile<E> {
    operation!(Op::Concat(Axis::Column, values(parts)?))
}

fn values<E: Element>(tiles: impl IntoIterator<Item = Tile<E>>) -> Option<Vec<Value>> {
    tiles.into_iter().map(|tile| tile.value).collect()
}
