//! A descriptor's loads of quantised weights. A buffer comes with the indices of all axes but its last.

use super::call::Call;
use super::datum::{Datum, tile};
use crate::context::refuse;
use crate::memory::describe;
use crate::quantised::{gptq, q4_0, q8_0};
use crate::{self as dsl, Any, F32, Index, Span};
use tilekiln_ir::Element::{self, E4M3, E5M2, F16, I32, U8};
use tilekiln_ir::tile::Source;

/// A buffer of one of `allowed` types, or of any if there are none.
fn buffer(call: &mut Call, parameter: &str, allowed: &[Element]) -> Option<(Source, Vec<Index>)> {
    call.get(parameter, |datum| {
        let Datum::Buffer(source, rows) = datum else {
            return datum.wrong("a buffer, such as `codes[rows]`,");
        };
        let (element, indexed) = describe(*source)?;
        if !allowed.is_empty() && !allowed.contains(&element) {
            let names = Vec::from_iter(allowed.iter().map(|it| it.name())).join(" or ");
            return refuse(
                format!("{} holds {element}", indexed.name),
                format!("`{parameter}` holds {names}"),
            );
        }
        Some((*source, rows.clone()))
    })
}

fn span(call: &mut Call, parameter: &str) -> Option<Span> {
    call.get(parameter, |datum| match *datum {
        Datum::Span(span) => Some(span),
        Datum::Range(start, Some(end)) => {
            Some(dsl::span(start.unwrap_or(0), end.saturating_sub(start.unwrap_or(0))))
        }
        _ => datum.wrong("a span, or a range with an end,"),
    })
}

fn wanted(call: &Call) -> Option<Element> {
    call.word("to", Some(F16), &[F16, Element::BF16, Element::F32].map(|it| (it.name(), it)))
}

pub fn nibbles(call: &mut Call) -> Option<Datum> {
    let (packed, rows) = buffer(call, "packed", &[])?;
    tile(dsl::load_nibbles::<Any>(&packed, rows, span(call, "inner")?))
}

pub fn scales(call: &mut Call) -> Option<Datum> {
    let (scales, rows) = buffer(call, "scales", &[])?;
    tile(dsl::load_scales::<Any>(
        &scales,
        rows,
        span(call, "inner")?,
        call.get("group", Datum::whole)?,
    ))
}

pub fn gguf(call: &mut Call) -> Option<Datum> {
    let (blocks, rows) = buffer(call, "blocks", &[U8])?;
    let load = if call.name() == "load_q4_0" { q4_0 } else { q8_0 };
    tile(load(&blocks, &rows, span(call, "inner")?, Some(wanted(call)?)))
}

pub fn grouped(call: &mut Call) -> Option<Datum> {
    let [codes, zeros, scales] =
        [("qweight", I32), ("qzeros", I32), ("scales", F16)].map(|(name, element)| {
            let (source, indices) = buffer(call, name, &[element])?;
            if indices.is_empty() {
                Some(source)
            } else {
                refuse(format!("`{name}` has indices"), "give its name alone")
            }
        });
    let spans = [span(call, "inner")?, span(call, "columns")?];
    tile(gptq(
        [&codes?, &zeros?],
        &scales?,
        call.get("group", Datum::whole)?,
        spans,
        Some(wanted(call)?),
    ))
}

pub fn microscaled(call: &mut Call) -> Option<Datum> {
    let is_fp4 = call.name() == "load_mxfp4";
    let (codes, rows) = buffer(call, "codes", if is_fp4 { &[U8] } else { &[E4M3, E5M2] })?;
    let ((scales, indices), inner) = (buffer(call, "scales", &[U8])?, span(call, "inner")?);
    if !indices.is_empty() {
        return refuse("`scales` has indices", "give its name alone: it takes those of `codes`");
    }
    let values = match is_fp4 {
        true => dsl::load_mxfp4::<F32>(&codes, &scales, rows, inner),
        false => dsl::load_mxfp8::<F32, Any>(&codes, &scales, rows, inner),
    };
    tile(values.convert::<Any>(Some(wanted(call)?)))
}
