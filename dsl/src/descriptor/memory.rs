//! A descriptor's loads, stores and atomic operations.

use super::call::Call;
use super::datum::{Datum, completed, tile};
use super::operations::{EDGES, position};
use crate::context::refuse;
use crate::memory::{describe, load};
use crate::{self as dsl, Any, Bool, Edge, Index, MemoryOrder, Tensor, Tile};
use tilekiln_ir::tile::{Source, Update};

const ORDERS: &[(&str, MemoryOrder)] = &[
    ("relaxed", MemoryOrder::Relaxed),
    ("acquire", MemoryOrder::Acquire),
    ("release", MemoryOrder::Release),
    ("acquire_release", MemoryOrder::AcquireRelease),
];

fn whole_tensor(datum: &Datum) -> Option<Tensor<Any>> {
    match datum {
        Datum::Buffer(Source::Tensor(number), indices) if indices.is_empty() => {
            Some(Tensor::new(Some(*number)))
        }
        _ => datum.wrong("the name of a tensor"),
    }
}

pub fn gather(call: &mut Call) -> Option<Datum> {
    let (plane, [y, x]) = (call.get("plane", whole_tensor), position(call)?);
    tile(dsl::gather(&plane?, y, x, call.word("edge", Some(Edge::Zero), EDGES)?))
}

/// The tile to store in `tensor`, widened if need be.
fn stored(call: &mut Call, parameter: &str, tensor: Option<&Tensor<Any>>) -> Option<Tile<Any>> {
    let element = tensor.and_then(|tensor| describe(Source::Tensor(tensor.number?)));
    call.get(parameter, |datum| datum.widened(element?.0))
}

pub fn plane_scatter(call: &mut Call) -> Option<Datum> {
    let plane = call.get("plane", whole_tensor);
    let (tokens, [y, x]) = (stored(call, "tokens", plane.as_ref()), position(call)?);
    dsl::plane_scatter(tokens?, &plane?, y, x);
    tile(tokens?)
}

pub fn surface_scatter(call: &mut Call) -> Option<Datum> {
    let image = call.get("image", whole_tensor);
    let (colours, [y, x]) = (stored(call, "colours", image.as_ref()), position(call)?);
    dsl::surface_scatter(colours?, &image?, y, x, call.get_or("alpha", 0.0, Datum::number)?);
    tile(colours?)
}

fn places(datum: &Datum) -> Option<(Source, Vec<Index>)> {
    match datum {
        Datum::Buffer(source, indices) => Some((*source, completed(*source, indices)?)),
        _ => datum.wrong("a buffer with its indices, such as `out[rows, ..]`,"),
    }
}

fn mask(call: &mut Call) -> Option<Option<Tile<Bool>>> {
    call.get_or("mask", None, |mask| mask.typed().map(Some))
}

pub fn masked_load(call: &mut Call) -> Option<Datum> {
    let (source, indices) = call.get("from", places)?;
    tile(load::<Any>(Some(source), indices, mask(call)?))
}

/// The tensor and indices of `to`, and `x` in that tensor's type.
fn written(call: &mut Call) -> Option<(Tensor<Any>, Vec<Index>, Tile<Any>)> {
    let target = call.get("to", |datum| match places(datum)? {
        (Source::Tensor(number), indices) => Some((Tensor::new(Some(number)), indices)),
        _ => refuse("weights are never written", "store to a tensor with `output = true`"),
    });
    let x = stored(call, "x", target.as_ref().map(|target| &target.0))?;
    target.map(|(tensor, indices)| (tensor, indices, x))
}

/// Gives what it stored.
pub fn store(call: &mut Call) -> Option<Datum> {
    let (tensor, indices, x) = written(call)?;
    tensor.write(indices, x, mask(call)?, None);
    tile(x)
}

/// Gives what was there before.
pub fn atomic(call: &mut Call, update: Update) -> Option<Datum> {
    let (tensor, indices, x) = written(call)?;
    let compares = call.name() == "atomic_compare_exchange";
    let expected = if compares { Some(stored(call, "expected", Some(&tensor))?) } else { None };
    let order = call.word("order", Some(MemoryOrder::default()), ORDERS)?;
    tile(tensor.ordered(order).update(update, indices, x, expected, mask(call)?))
}
