//! Operators and indexing. Numbers are worked out at build time, and tiles go to the DSL.

use super::datum::{Datum, tile, unified};
use super::document::every;
use crate::context::refuse;
use crate::memory::describe;
use crate::{Any, I32, Index, Span, Tile};
use std::ops::Bound::{Excluded, Included, Unbounded};
use tilekiln_ir::Element::F16;
use tilekiln_ir::tile::Source;

pub fn unary(sign: &str, operand: &Datum) -> Option<Datum> {
    match (sign, operand) {
        ("-", Datum::Number(number)) => Some(Datum::Number(-number)),
        ("!", Datum::Truth(truth)) => Some(Datum::Truth(!truth)),
        ("-", _) => tile(-operand.computable()?),
        _ => tile(!operand.tile()?),
    }
}

pub fn binary(sign: &str, operands: [Datum; 2]) -> Option<Datum> {
    match (sign, &operands) {
        (_, [Datum::Number(_), Datum::Number(_)]) => on_numbers(sign, &operands),
        ("&" | "&&", &[Datum::Truth(a), Datum::Truth(b)]) => Some(Datum::Truth(a && b)),
        ("|" | "||", &[Datum::Truth(a), Datum::Truth(b)]) => Some(Datum::Truth(a || b)),
        ("==" | "!=", [Datum::Operation(a), Datum::Operation(b)]) => {
            Some(Datum::Truth((a == b) == (sign == "==")))
        }
        ("+", [Datum::Span(span), offset] | [offset, Datum::Span(span)]) => {
            shifted(*span + offset.typed::<I32>()?)
        }
        ("-", [Datum::Span(span), offset]) => shifted(*span - offset.typed::<I32>()?),
        _ => unified(&operands, F16).and_then(|tiles| on_tiles(sign, tiles[0], tiles[1])),
    }
}

fn shifted(span: Span) -> Option<Datum> {
    span.start().value.map(|_| Datum::Span(span))
}

fn on_tiles(sign: &str, a: Tile<Any>, b: Tile<Any>) -> Option<Datum> {
    let truth = |side: Tile<Any>| Datum::Tile(side).typed::<crate::Bool>();
    match sign {
        "+" => tile(a + b),
        "-" => tile(a - b),
        "*" => tile(a * b),
        "/" => tile(a / b),
        "%" => tile(a % b),
        "&" => tile(a & b),
        "|" => tile(a | b),
        "^" => tile(a ^ b),
        "<<" => tile(a << b),
        ">>" => tile(a >> b),
        "&&" => tile(truth(a)? & truth(b)?),
        "||" => tile(truth(a)? | truth(b)?),
        "==" => tile(a.eq(b)),
        "!=" => tile(a.ne(b)),
        "<" => tile(a.lt(b)),
        "<=" => tile(a.le(b)),
        ">" => tile(a.gt(b)),
        _ => tile(a.ge(b)),
    }
}

fn on_numbers(sign: &str, [left, right]: &[Datum; 2]) -> Option<Datum> {
    let (a, b) = (left.number()?, right.number()?);
    let truth = |holds| Some(Datum::Truth(holds));
    finite(match sign {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "%" => a % b,
        "&" => f64::from(left.whole()? & right.whole()?),
        "|" => f64::from(left.whole()? | right.whole()?),
        "^" => f64::from(left.whole()? ^ right.whole()?),
        "<<" | ">>" if b < 0.0 => return right.wrong("a shift count that is not negative"),
        "<<" => f64::from(left.whole()?) * 2f64.powi(right.whole()?),
        ">>" => (f64::from(left.whole()?) / 2f64.powi(right.whole()?)).floor(),
        "==" => return truth(a == b),
        "!=" => return truth(a != b),
        "<" => return truth(a < b),
        "<=" => return truth(a <= b),
        ">" => return truth(a > b),
        ">=" => return truth(a >= b),
        _ => return left.wrong("a truth value"),
    })
}

/// The result of build-time arithmetic.
pub fn finite(number: f64) -> Option<Datum> {
    if number.is_finite() {
        return Some(Datum::Number(number));
    }
    refuse(format!("this works out as {number}"), "a build-time result must be finite")
}

pub fn index(base: &Datum, indices: &[Datum]) -> Option<Datum> {
    match (base, indices) {
        (Datum::List(items, _), [number]) => {
            let found = usize::try_from(number.whole()?).ok().and_then(|at| items.get(at));
            found.cloned().or_else(|| number.wrong(&format!("an index below {}", items.len())))
        }
        (Datum::Buffer(source, earlier), _) if earlier.is_empty() => {
            Some(Datum::Buffer(*source, resolved(*source, indices)?))
        }
        _ => index_tile(base.tile()?, indices),
    }
}

fn resolved(source: Source, indices: &[Datum]) -> Option<Vec<Index>> {
    let indexed = describe(source)?.1;
    let indices = every(
        indices
            .iter()
            .enumerate()
            .map(|(axis, index)| index.index(indexed.extents.get(axis).copied().flatten())),
    )?;
    indexed.check_bounds(&indices).map(|()| indices)
}

/// A slice if every index is known at build time, and otherwise a load from the tile.
fn index_tile(whole: Tile<Any>, indices: &[Datum]) -> Option<Datum> {
    let mut indices = indices.to_vec();
    indices.resize(indices.len().max(2), Datum::Range(None, None));
    let bounds = |index: &Datum| match *index {
        Datum::Range(start, end) => {
            Some((start.map_or(Unbounded, Included), end.map_or(Unbounded, Excluded)))
        }
        _ => index.whole().map(|number| (Included(number), Included(number))),
    };
    let fixed = |index: &Datum| matches!(index, Datum::Number(_) | Datum::Range(..));
    match &indices[..] {
        [rows, columns] if fixed(rows) && fixed(columns) => {
            tile(whole.slice(bounds(rows)?, bounds(columns)?))
        }
        _ => tile(whole.load(resolved(Source::Tile(whole.value?), &indices)?)),
    }
}
