//! What an expression evaluates to, and the conversions that happen by themselves.
//!
//! Only exact ones do: a buffer is loaded, and a float is widened. A number has no type of its
//! own, so `2` and `2.0` are one thing, and it takes the type of the tile that it meets.

use super::document::every;
use crate::context::refuse;
use crate::memory::{describe, load};
use crate::tile::constant;
use crate::{Any, Fold, I32, I64, Index, Span, Tile};
use std::rc::Rc;
use tilekiln_ir::Element::{self, BF16, E4M3, E5M2, F16, F32};
use tilekiln_ir::tile::Source;

/// A repeat can wrap a list once more in each round, and dropping one recurses.
const DEEPEST_LIST: u32 = 200;

#[derive(Clone, Debug)]
pub enum Datum {
    Number(f64),
    Truth(bool),
    /// Never poisoned: a failed expression gives no datum at all.
    Tile(Tile<Any>),
    /// A tensor or weight, with the indices given so far.
    Buffer(Source, Vec<Index>),
    Range(Option<i32>, Option<i32>),
    Span(Span),
    /// An index with an edge rule.
    Index(Index),
    /// Items, and how many lists deep it is.
    List(Rc<[Datum]>, u32),
    Fold(Fold),
    /// The spans of this length that cover an extent.
    Tiles(Rc<Datum>, i32),
    /// A repeat of this count whose phases are written out.
    Unrolled(i32),
    /// What a parameter holds that names an operation, or by its conversion, a type.
    Operation(&'static str),
}

/// A tile as a datum, unless it is poisoned.
pub fn tile<E: crate::Element>(tile: Tile<E>) -> Option<Datum> {
    tile.value.map(|_| Datum::Tile(tile.retyped()))
}

pub fn element_names() -> Vec<(&'static str, Element)> {
    Element::ALL.iter().map(|&element| (element.name(), element)).collect()
}

impl Datum {
    pub fn list_of(items: Vec<Datum>) -> Option<Datum> {
        let depth = |item: &Datum| if let Datum::List(_, depth) = item { *depth } else { 0 };
        match items.iter().map(depth).max().unwrap_or(0) {
            DEEPEST_LIST => refuse(
                "this list is nested too deeply",
                format!("the limit is {DEEPEST_LIST} levels"),
            ),
            inner => Some(Datum::List(items.into(), inner + 1)),
        }
    }

    pub fn wrong<T>(&self, wanted: &str) -> Option<T> {
        let found = match self {
            Datum::Number(number) => format!("the number {number}"),
            Datum::Truth(truth) => format!("`{truth}`"),
            Datum::Tile(tile) => format!("a run-time {}", tile.ty()?),
            Datum::Buffer(source, _) => format!("the buffer {}", describe(*source)?.1.name),
            Datum::Range(..) => "a range of indices".to_owned(),
            Datum::Span(_) => "a span of indices".to_owned(),
            Datum::Index(_) => "an index with an edge rule".to_owned(),
            Datum::List(..) => "a list".to_owned(),
            Datum::Operation(name) => format!("the operation `{name}`"),
            Datum::Fold(_) => "a stage of a sum".to_owned(),
            Datum::Tiles(..) | Datum::Unrolled(_) => "a repeat's range".to_owned(),
        };
        refuse(format!("found {found}"), format!("{wanted} is needed here"))
    }

    pub fn number(&self) -> Option<f64> {
        match *self {
            Datum::Number(number) => Some(number),
            _ => self.wrong("a number that is known at build time"),
        }
    }

    pub fn truth(&self) -> Option<bool> {
        match *self {
            Datum::Truth(truth) => Some(truth),
            _ => self.wrong("`true` or `false`"),
        }
    }

    pub fn whole(&self) -> Option<i32> {
        match self.number()? {
            number if f64::from(number as i32) == number => Some(number as i32),
            _ => self.wrong("a whole number of 32 bits"),
        }
    }

    pub fn list(&self) -> Option<&[Datum]> {
        match self {
            Datum::List(items, _) => Some(items),
            _ => self.wrong("a list"),
        }
    }

    pub fn order(&self) -> Option<Vec<Fold>> {
        every(self.list()?.iter().map(|stage| match stage {
            Datum::Fold(fold) => Some(*fold),
            _ => stage.wrong("`serial(stride, count)` or `pairwise(stride, count)`"),
        }))
    }

    /// As a tile. A number becomes a scalar of `element`.
    pub fn tile_or(&self, element: Element) -> Option<Tile<Any>> {
        let tile = match self {
            Datum::Number(number) => constant(Some(element), *number),
            Datum::Truth(truth) => constant(Some(Element::Bool), f64::from(*truth)),
            Datum::Tile(tile) => *tile,
            Datum::Buffer(source, indices) => {
                load(Some(*source), completed(*source, indices)?, None)
            }
            Datum::Span(_) => return self.wrong("a tile, such as its `row_numbers(..)`,"),
            _ => return self.wrong("a tile"),
        };
        tile.value.map(|_| tile)
    }

    pub fn tile(&self) -> Option<Tile<Any>> {
        self.tile_or(natural_element(std::slice::from_ref(self)))
    }

    /// As a tile that is widened to `least`, if it is a narrower float.
    pub fn widened(&self, least: Element) -> Option<Tile<Any>> {
        self.tile_or(least).map(|tile| widen(tile, least))
    }

    /// As a tile that has arithmetic.
    pub fn computable(&self) -> Option<Tile<Any>> {
        self.tile().map(|tile| widen(tile, if tile.element() == Some(BF16) { F32 } else { F16 }))
    }

    /// As a tile of this type.
    pub fn typed<E: crate::Element>(&self) -> Option<Tile<E>> {
        let (element, tile) = (E::KNOWN?, self.widened(E::KNOWN?)?);
        if tile.element()? != element {
            return Datum::Tile(tile).wrong(&format!("a tile of {element}"));
        }
        Some(tile.retyped())
    }

    /// As the index of an axis of this extent.
    pub fn index(&self, extent: Option<i32>) -> Option<Index> {
        Some(match *self {
            Datum::Range(None, None) => (..).into(),
            Datum::Range(start, end) => match end.or(extent) {
                Some(end) => (start.unwrap_or(0)..end).into(),
                None => return refuse("this range has no end", "write one, as in `2..6`"),
            },
            Datum::Span(span) => span.into(),
            Datum::Index(index) => index,
            _ => match self.tile_or(Element::I32)? {
                wide if wide.element() == Some(Element::I64) => wide.retyped::<I64>().into(),
                other => Datum::Tile(other).typed::<I32>()?.into(),
            },
        })
    }
}

/// `indices`, and `..` for each axis after them.
pub fn completed(source: Source, indices: &[Index]) -> Option<Vec<Index>> {
    let rest = indices.len()..describe(source)?.1.extents.len();
    Some(indices.iter().copied().chain(rest.map(|_| (..).into())).collect())
}

/// The type of numbers that meet no tile.
fn natural_element(data: &[Datum]) -> Element {
    let fractional = |datum: &Datum| matches!(*datum, Datum::Number(n) if f64::from(n as i32) != n);
    if data.iter().any(fractional) { F32 } else { Element::I32 }
}

fn widen(tile: Tile<Any>, least: Element) -> Tile<Any> {
    match tile.element() {
        Some(own) if own.is_float() && least.is_float() && own.bytes() < least.bytes() => {
            tile.convert(Some(least))
        }
        _ => tile,
    }
}

/// The operands of one operation as tiles. Floats take the widest type among them and `least`.
pub fn unified(data: &[Datum], least: Element) -> Option<Vec<Tile<Any>>> {
    let loaded = every(data.iter().map(|datum| match datum {
        Datum::Number(_) => Some(datum.clone()),
        _ => datum.tile().map(Datum::Tile),
    }))?;
    let elements = loaded.iter().filter_map(|datum| match datum {
        Datum::Tile(tile) => tile.element(),
        _ => None,
    });
    let elements: Vec<Element> = elements.collect();
    let element = match elements.iter().copied().max_by_key(|element| element.bytes()) {
        // Only an f32 holds both, and arithmetic on bf16 stays in f32 until it is converted.
        _ if elements.contains(&BF16) && (least != E4M3 || elements.contains(&F16)) => F32,
        _ if elements.contains(&E4M3) && elements.contains(&E5M2) && !elements.contains(&F32) => {
            F16
        }
        Some(E4M3 | E5M2) if least != E4M3 => least,
        Some(element) => element,
        None => natural_element(data),
    };
    every(loaded.iter().map(|datum| datum.widened(element)))
}
