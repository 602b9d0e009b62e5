//! Loads of 4-bit and 8-bit weights with block scales, from the layouts that checkpoints have.
//!
//! `rows` indexes every axis but the last, and `inner` counts weights along the last. Each weight is
//! rounded once, to the type that is asked for. Outside the extents it is zero.

use crate::context::{at, here, refuse};
use crate::memory::{describe, load};
use crate::{Any, Element, F16, F32, Float, I32, Index, Indices, Source, Span, Tile, U8, U16, U32};
use tilekiln_ir::Element as Type;

/// The weights that share a scale, in GGUF's formats and the MX ones.
const BLOCK: i32 = 32;
/// The bytes of the f16 with which a GGUF block starts.
const SCALE_BYTES: i32 = 2;

fn gathered<E: Element>(source: &impl Source<E>, rows: &[Index], columns: Tile<I32>) -> Tile<E> {
    load(source.source(), [rows, &[columns.into()]].concat(), None)
}

/// Unsigned 4-bit fields, in a word each. An integer of `packed` holds several, the first in its lowest bits.
#[track_caller]
pub fn load_nibbles<E: Element>(
    packed: &impl Source<E>,
    rows: impl Indices,
    inner: Span,
) -> Tile<U32> {
    let Some((element, indexed)) = packed.source().and_then(describe) else {
        return Tile::new(None);
    };
    if !element.is_integer() || element == Type::I64 {
        return Tile::new(refuse(
            format!("{} holds {element}", indexed.name),
            "4-bit fields are packed in integers of up to 32 bits",
        ));
    }
    let (rows, bits) = (rows.into_list(), element.bytes().ilog2() as i32 + 1);
    at(&here(), || {
        let number = inner.column_numbers();
        nibble(gathered(packed, &rows, number >> bits), number & ((1 << bits) - 1))
    })
}

fn nibble<E: Element>(word: Tile<E>, number: Tile<I32>) -> Tile<U32> {
    (word.to::<U32>() >> (number * 4).to::<U32>()) & 15
}

/// The scale of each weight, where `group` neighbours share one.
#[track_caller]
pub fn load_scales<E: Element>(
    scales: &impl Source<E>,
    rows: impl Indices,
    inner: Span,
    group: i32,
) -> Tile<E> {
    let rows = rows.into_list();
    at(&here(), || gathered(scales, &rows, groups(inner.column_numbers(), group)))
}

fn groups(number: Tile<I32>, group: i32) -> Tile<I32> {
    match group {
        ..1 => Tile::new(refuse(format!("a group has {group} weights"), "it has at least 1")),
        _ if group.count_ones() == 1 => number >> group.ilog2() as i32,
        _ => number / group,
    }
}

/// The values of FP4 codes: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and from code 8 on their negatives.
#[track_caller]
pub fn decode_e2m1(code: Tile<U32>) -> Tile<F32> {
    // Its fields are the top of an E4M3's that lacks two bits of exponent.
    (((code & 7) << 2) | ((code & 8) << 4)).to::<U8>().bitcast::<crate::E4M3>().to::<F32>() * 64.0
}

/// The values of the MX formats' scales: `2^(code - 127)`, zero for 0 and NaN for 255.
#[track_caller]
pub fn decode_e8m0(code: Tile<U8>) -> Tile<F32> {
    let code = code.to::<U32>();
    ((code << 23) | ((code + 1) >> 8)).bitcast()
}

/// `(code - zero) * scale` for codes and zeros below 1,024.
///
/// A code in the lowest bits of a power of two is added to it, which is quicker than a conversion.
pub(crate) fn scaled(
    code: Tile<U32>,
    zero: Tile<U32>,
    scale: Tile<F16>,
    to: Option<Type>,
) -> Tile<Any> {
    if to == Some(Type::F16) {
        let [code, zero] = [code, zero].map(|it| (it | 0x6400).to::<U16>().bitcast::<F16>());
        return ((code - zero) * scale).retyped();
    }
    let [code, zero] = [code, zero].map(|it| (it | 0x4b00_0000).bitcast::<F32>());
    ((code - zero) * scale.to::<F32>()).convert(to)
}

/// The codes of a GGUF block's bytes, and its scale.
fn gguf(
    blocks: &impl Source<U8>,
    rows: &[Index],
    number: Tile<I32>,
    bytes: i32,
) -> (Tile<U8>, Tile<F16>) {
    let start = groups(number, BLOCK) * (SCALE_BYTES + bytes);
    let [low, high] = [0, 1].map(|byte| gathered(blocks, rows, start + byte).to::<U16>());
    (
        gathered(blocks, rows, start + SCALE_BYTES + (number & (bytes - 1))),
        (low | (high << 8)).bitcast(),
    )
}

pub(crate) fn q4_0(
    blocks: &impl Source<U8>,
    rows: &[Index],
    inner: Span,
    to: Option<Type>,
) -> Tile<Any> {
    let number = inner.column_numbers();
    let (codes, scale) = gguf(blocks, rows, number, BLOCK / 2);
    scaled(nibble(codes, (number >> 4) & 1), crate::scalar(8), scale, to)
}

pub(crate) fn q8_0(
    blocks: &impl Source<U8>,
    rows: &[Index],
    inner: Span,
    to: Option<Type>,
) -> Tile<Any> {
    let (codes, scale) = gguf(blocks, rows, inner.column_numbers(), BLOCK);
    scaled(codes.to::<U32>() ^ 0x80, crate::scalar(0x80), scale, to)
}

pub(crate) fn gptq(
    [codes, zeros]: [&impl Source<I32>; 2],
    scales: &impl Source<F16>,
    group: i32,
    [inner, columns]: [Span; 2],
    to: Option<Type>,
) -> Tile<Any> {
    let (number, column) = (inner.row_numbers(), columns.column_numbers());
    let code = nibble(load::<I32>(codes.source(), (number >> 3, columns), None), number & 7);
    let group = groups(number, group);
    let zero = nibble(gathered(zeros, &[group.into()], column >> 3), column & 7);
    scaled(code, (zero + 1) & 15, load(scales.source(), (group, columns), None), to)
}

/// GGUF's Q4_0. The last axis of `blocks` has 18 bytes for each 32 weights: an f16 scale, and 16 bytes
/// whose low halves are the first 16 codes. A weight is `(code - 8) * scale`.
#[track_caller]
pub fn load_q4_0<E: Float>(blocks: &impl Source<U8>, rows: impl Indices, inner: Span) -> Tile<E> {
    let rows = rows.into_list();
    at(&here(), || q4_0(blocks, &rows, inner, E::KNOWN).retyped())
}

/// GGUF's Q8_0. The last axis of `blocks` has 34 bytes for each 32 weights: an f16 scale, and signed codes.
#[track_caller]
pub fn load_q8_0<E: Float>(blocks: &impl Source<U8>, rows: impl Indices, inner: Span) -> Tile<E> {
    let rows = rows.into_list();
    at(&here(), || q8_0(blocks, &rows, inner, E::KNOWN).retyped())
}

/// 4-bit GPTQ without activation order, as a tile of `inner` × `columns`. For K × N weights `qweight`
/// is `[K / 8, N]`, `qzeros` is `[K / group, N / 8]` and `scales` is `[K / group, N]`. A zero point is
/// stored less one, modulo 16.
#[track_caller]
pub fn load_gptq<E: Float, S: Source<I32>>(
    qweight: &S,
    qzeros: &S,
    scales: &impl Source<F16>,
    group: i32,
    (inner, columns): (Span, Span),
) -> Tile<E> {
    at(&here(), || gptq([qweight, qzeros], scales, group, [inner, columns], E::KNOWN).retyped())
}

/// MXFP4: two FP4 codes in a byte, the first in its low half, and an E8M0 scale for each 32.
#[track_caller]
pub fn load_mxfp4<E: Float>(
    codes: &impl Source<U8>,
    scales: &impl Source<U8>,
    rows: impl Indices,
    inner: Span,
) -> Tile<E> {
    let rows = rows.into_list();
    let values = decode_e2m1(load_nibbles(codes, rows.clone(), inner));
    (values * decode_e8m0(load_scales(scales, rows, inner, BLOCK))).to()
}

/// MXFP8: E4M3 or E5M2, and an E8M0 scale for each 32.
#[track_caller]
pub fn load_mxfp8<E: Float, C: Float>(
    codes: &impl Source<C>,
    scales: &impl Source<U8>,
    rows: impl Indices,
    inner: Span,
) -> Tile<E> {
    let rows = rows.into_list();
    let values = load::<C>(codes.source(), [&rows[..], &[inner.into()]].concat(), None);
    (values.to::<F32>() * decode_e8m0(load_scales(scales, rows, inner, BLOCK))).to()
}
