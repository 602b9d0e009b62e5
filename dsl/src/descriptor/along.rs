//! A descriptor's operations along rows and columns. The start of a call's name says which.

use super::call::Call;
use super::datum::{Datum, tile};
use super::document::every;
use super::scope::SIDES;
use crate::{Any, Element, Tile, row_reduce, row_scan};
use std::cell::RefCell;

/// A tile with the operation's axis along its rows, or the reverse.
fn turned<E: Element>(call: &Call, tile: Tile<E>) -> Tile<E> {
    if call.name().starts_with("column") { tile.transpose() } else { tile }
}

pub fn apply<E: Element>(call: &mut Call, along_rows: fn(Tile<Any>) -> Tile<E>) -> Option<Datum> {
    let x = call.get("x", Datum::computable)?;
    tile(turned(call, along_rows(turned(call, x))))
}

/// A list of the values and their indices.
pub fn top_k(call: &mut Call) -> Option<Datum> {
    let (x, k) = (call.get("x", Datum::tile), call.get("k", Datum::whole)?);
    let (values, indices) = turned(call, x?).row_top_k(k);
    Datum::list_of(vec![tile(turned(call, values))?, tile(turned(call, indices))?])
}

fn tiles(datum: &Datum) -> Option<Vec<Tile<Any>>> {
    match datum {
        Datum::List(items, _) => every(items.iter().map(Datum::computable)),
        _ => Some(vec![datum.computable()?]),
    }
}

/// `x` is a tile or a list of them, and so are `left`, `right`, `with` and the result.
pub fn fold(call: &mut Call) -> Option<Datum> {
    let (given, is_list) = call.get("x", |x| Some((tiles(x)?, matches!(x, Datum::List(..)))))?;
    let datum = |tiles: Vec<Tile<Any>>| {
        let mut items = every(tiles.into_iter().map(tile))?;
        if is_list { Datum::list_of(items) } else { items.pop() }
    };
    let (function, is_scan) = (call.term("with")?, call.name().ends_with("scan"));
    let given = Vec::from_iter(given.into_iter().map(|tile| turned(call, tile)));
    let scope = RefCell::new(&mut *call.scope);
    let combine = |left: Vec<Tile<Any>>, right| {
        let poison = vec![Tile::new(None); left.len()];
        let result = scope.borrow_mut().nested(|scope| {
            SIDES
                .into_iter()
                .zip([left, right])
                .for_each(|(name, side)| scope.bind(name, datum(side)));
            tiles(&scope.evaluate(&function)?)
        });
        result.unwrap_or(poison)
    };
    let results = if is_scan { row_scan(given, combine) } else { row_reduce(given, combine) };
    datum(results.into_iter().map(|tile| turned(call, tile)).collect())
}
