//! The operations that a descriptor can call. Each only unpacks operands for a DSL function.

use super::arithmetic::{binary, finite};
use super::call::Call;
use super::datum::{Datum, element_names, tile, unified};
use super::document::every;
use super::{along, memory, quantised, settings};
use crate::context::refuse;

use crate::{self as dsl, Any, Bool, Edge, Fold, I32, Tile, U32};
use tilekiln_ir::Element::{self, E4M3, F16, F32};
use tilekiln_ir::tile::{Op, Update};

pub struct Operation {
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    pub run: fn(&mut Call<'_, '_>) -> Option<Datum>,
}

macro_rules! operations {
    ($($name:ident($($parameter:ident),*) => $run:expr;)*) => {
        pub const OPERATIONS: &[Operation] = &[$(Operation {
            name: stringify!($name),
            parameters: &[$(stringify!($parameter)),*],
            run: $run,
        }),*];
    };
}

operations! {
    gemm(a, b, c, accumulator, step) => gemm;
    e4m3_requantise(x, nan) => requantise;
    pack_next_A(x) => |call| tile(dsl::pack_next_A(call.get("x", Datum::tile)?));
    lane_merge(x) => |call| tile(dsl::lane_merge(call.get("x", Datum::tile)?));
    clamped_cubic_activation(x, limit, a, b) => activation;
    add_column_table(x, table) => |call| pair(call, ["x", "table"], dsl::add_column_table);
    rms_norm(x, gain, epsilon, order) => rms_norm;
    rms_layer_norm(x, gain, epsilon) => |call| {
        let (x, gain) = (call.get("x", Datum::computable), call.get("gain", |it| it.widened(F32)));
        tile(dsl::rms_layer_norm(x?, gain?, call.get("epsilon", Datum::number)?))
    };
    layer_norm(x, gain, bias, epsilon) => layer_norm;
    softmax(x, kind, order, scale, limit, c1, c0) => softmax;
    sigmoid(x) => |call| function(call, None, dsl::sigmoid);
    relu(x) => |call| function(call, Some(|x| x.max(0.0)), dsl::relu);
    leaky_relu(x, slope) => |call| pair(call, ["x", "slope"], dsl::leaky_relu);
    silu(x) => |call| function(call, None, dsl::silu);
    gelu(x) => |call| function(call, None, dsl::gelu);
    gelu_tanh(x) => |call| function(call, None, dsl::gelu_tanh);
    patch_expand(patch, y, x, width) => patch_expand;
    gather(plane, y, x, edge) => memory::gather;
    plane_scatter(tokens, plane, y, x) => memory::plane_scatter;
    surface_scatter(colours, image, y, x, alpha) => memory::surface_scatter;

    load(from, mask) => memory::masked_load;
    store(x, to, mask) => memory::store;
    atomic_add(x, to, mask, order) => |call| memory::atomic(call, Update::Add);
    atomic_min(x, to, mask, order) => |call| memory::atomic(call, Update::Min);
    atomic_max(x, to, mask, order) => |call| memory::atomic(call, Update::Max);
    atomic_and(x, to, mask, order) => |call| memory::atomic(call, Update::And);
    atomic_or(x, to, mask, order) => |call| memory::atomic(call, Update::Or);
    atomic_xor(x, to, mask, order) => |call| memory::atomic(call, Update::Xor);
    atomic_exchange(x, to, mask, order) => |call| memory::atomic(call, Update::Exchange);
    atomic_compare_exchange(x, to, expected, mask, order) => |call| {
        memory::atomic(call, Update::Exchange)
    };
    load_nibbles(packed, inner) => quantised::nibbles;
    load_scales(scales, inner, group) => quantised::scales;
    load_q4_0(blocks, inner, to) => quantised::gguf;
    load_q8_0(blocks, inner, to) => quantised::gguf;
    load_gptq(qweight, qzeros, scales, group, inner, columns, to) => quantised::grouped;
    load_mxfp4(codes, scales, inner, to) => quantised::microscaled;
    load_mxfp8(codes, scales, inner, to) => quantised::microscaled;
    decode_e2m1(x) => |call| tile(dsl::decode_e2m1(call.get("x", Datum::typed)?));
    decode_e8m0(x) => |call| tile(dsl::decode_e8m0(call.get("x", Datum::typed)?));
    span(start, length) => span;
    at_edge(index, edge) => |call| {
        let index = call.get("index", |index| index.index(None))?;
        Some(Datum::Index(call.word("edge", None, EDGES)?.at(index)))
    };
    mirror(index, extent) => |call| {
        let [index, extent] = call.each(["index", "extent"], Datum::typed::<I32>)?;
        tile(dsl::mirror(index, extent))
    };
    row_numbers(count) => |call| numbers(call, dsl::row_numbers, dsl::Span::row_numbers);
    column_numbers(count) => |call| numbers(call, dsl::column_numbers, dsl::Span::column_numbers);
    tiles(extent, length) => |call| {
        let extent = call.get("extent", |extent| match extent {
            Datum::List(..) | Datum::Tiles(..) => extent.wrong("a number or a tile"),
            _ => Some(extent.clone()),
        })?;
        Some(Datum::Tiles(extent.into(), call.get("length", positive)?))
    };
    forever() => |_| Some(Datum::Number(i32::MAX.into()));
    break_if(condition) => break_if;
    tunable(candidates) => tunable;
    inferred(otherwise) => settings::inferred;
    given(name) => settings::given;
    required(otherwise) => settings::required;
    identity(x) => |call| call.get("x", |x| Some(x.clone()));
    unrolled(count) => |call| call.get("count", Datum::whole).map(Datum::Unrolled);

    transpose(x) => |call| tile(call.get("x", Datum::tile)?.transpose());
    reshape(x, rows, columns) => |call| shaped(call, Tile::reshape);
    broadcast(x, rows, columns) => |call| shaped(call, Tile::broadcast);
    concat_rows(parts) => |call| tile(dsl::concat_rows(parts(call)?));
    concat_columns(parts) => |call| tile(dsl::concat_columns(parts(call)?));
    row_sum(x, order) => |call| tile(call.get("x", Datum::computable)?.row_sum_in(&order(call)?));
    column_sum(x) => |call| along::apply(call, Tile::row_sum);
    row_mean(x) => |call| along::apply(call, Tile::row_mean);
    column_mean(x) => |call| along::apply(call, Tile::row_mean);
    row_min(x) => |call| along::apply(call, Tile::row_min);
    column_min(x) => |call| along::apply(call, Tile::row_min);
    row_max(x) => |call| along::apply(call, Tile::row_max);
    column_max(x) => |call| along::apply(call, Tile::row_max);
    row_argmin(x) => |call| along::apply(call, Tile::row_argmin);
    column_argmin(x) => |call| along::apply(call, Tile::row_argmin);
    row_argmax(x) => |call| along::apply(call, Tile::row_argmax);
    column_argmax(x) => |call| along::apply(call, Tile::row_argmax);
    row_cumsum(x) => |call| along::apply(call, Tile::row_cumsum);
    column_cumsum(x) => |call| along::apply(call, Tile::row_cumsum);
    row_sort(x) => |call| along::apply(call, Tile::row_sort);
    column_sort(x) => |call| along::apply(call, Tile::row_sort);
    row_argsort(x) => |call| along::apply(call, Tile::row_argsort);
    column_argsort(x) => |call| along::apply(call, Tile::row_argsort);
    row_top_k(x, k) => along::top_k;
    column_top_k(x, k) => along::top_k;
    row_reduce(x, with) => along::fold;
    column_reduce(x, with) => along::fold;
    row_scan(x, with) => along::fold;
    column_scan(x, with) => along::fold;
    serial(stride, count) => |call| fold(call, Fold::serial);
    pairwise(stride, count) => |call| fold(call, Fold::pairwise);

    select(condition, then, otherwise) => select;
    fma(a, b, c) => |call| {
        let tiles = unified(&call.data(["a", "b", "c"])?, F16)?;
        tile(dsl::fma(tiles[0], tiles[1], tiles[2]))
    };
    min(a, b) => |call| extreme(call.data(["a", "b"])?, f64::min, Tile::min);
    max(a, b) => |call| extreme(call.data(["a", "b"])?, f64::max, Tile::max);
    clamp(x, low, high) => |call| match call.data(["x", "low", "high"])? {
        [Datum::Number(x), Datum::Number(low), Datum::Number(high)] => finite(x.max(low).min(high)),
        operands => unified(&operands, F16).and_then(|it| tile(it[0].clamp(it[1], it[2]))),
    };
    div_ceil(a, b) => div_ceil;
    abs(x) => |call| function(call, Some(f64::abs), Tile::abs);
    floor(x) => |call| function(call, Some(f64::floor), Tile::floor);
    round(x) => |call| function(call, Some(f64::round_ties_even), Tile::round);
    sqrt(x) => |call| function(call, Some(f64::sqrt), Tile::sqrt);
    rsqrt(x) => |call| function(call, Some(|x| 1.0 / x.sqrt()), Tile::rsqrt);
    exp(x) => |call| function(call, None, Tile::exp);
    exp2(x) => |call| function(call, None, Tile::exp2);
    ln(x) => |call| function(call, None, Tile::ln);
    log2(x) => |call| function(call, None, Tile::log2);
    sin(x) => |call| function(call, None, Tile::sin);
    cos(x) => |call| function(call, None, Tile::cos);
    tanh(x) => |call| function(call, None, Tile::tanh);
    erf(x) => |call| function(call, None, Tile::erf);
    pow(x, exponent) => pow;
    mulhi(a, b) => |call| pair(call, ["a", "b"], Tile::mulhi);
    philox(counter, key) => philox;
    random_uniform(seed, stream, index) => |call| {
        let (seed, place) = (call.get("seed", Datum::typed::<U32>), ["stream", "index"]);
        let [stream, index] = call.each(place, Datum::typed::<I32>)?;
        tile(dsl::random_uniform(seed?, stream, index))
    };
    is_nan(x) => |call| tile(call.get("x", Datum::computable)?.is_nan());

    bool(x) => convert;
    u8(x) => convert;
    u16(x) => convert;
    u32(x) => convert;
    i8(x) => convert;
    i32(x) => convert;
    i64(x) => convert;
    e5m2(x) => convert;
    e4m3(x) => convert;
    f16(x) => convert;
    bf16(x) => convert;
    f32(x) => convert;
    bitcast(x, to) => |call| {
        let (x, to) = (call.get("x", Datum::tile)?, call.word("to", None, &element_names())?);
        tile(x.cast(to))
    };
}

pub const EDGES: &[(&str, Edge)] =
    &[("zero", Edge::Zero), ("clamp", Edge::Clamp), ("mirror", Edge::Mirror)];

type Binary = fn(Tile<Any>, Tile<Any>) -> Tile<Any>;

fn positive(datum: &Datum) -> Option<i32> {
    Some(datum.whole()?).filter(|&number| number > 0).or_else(|| datum.wrong("a number above 0"))
}

fn order(call: &mut Call) -> Option<Vec<Fold>> {
    call.get_or("order", vec![], Datum::order)
}

fn fold(call: &mut Call, stage: fn(i32, i32) -> Fold) -> Option<Datum> {
    call.each(["stride", "count"], positive)
        .map(|[stride, count]| Datum::Fold(stage(stride, count)))
}

fn gemm(call: &mut Call) -> Option<Datum> {
    let operands = call.data(["a", "b"]).and_then(|operands| unified(&operands, E4M3));
    let c = call.get_or("c", Datum::Number(0.0), |c| Some(c.clone()))?;
    let is_integer =
        operands.iter().flatten().any(|it| it.element().is_some_and(Element::is_integer));
    let own = match c {
        _ if is_integer => Element::I32,
        Datum::Number(_) => F32,
        _ => F16,
    };
    let accumulator =
        call.word("accumulator", Some(own), &[("f16", F16), ("f32", F32), ("i32", Element::I32)])?;
    let [a, b] = operands?[..] else { return None };
    let step = call.get_or("step", a.shape()[1], positive)?;
    tile(dsl::gemm_in_steps(a, b, c.widened(accumulator)?, step))
}

fn requantise(call: &mut Call) -> Option<Datum> {
    let x = call.get("x", Datum::computable)?;
    match call.word("nan", Some(true), &[("keep", true), ("zero", false)])? {
        true => tile(dsl::e4m3_requantise(x)),
        false => tile(dsl::e4m3_requantise_nan_to_zero(x)),
    }
}

fn activation(call: &mut Call) -> Option<Datum> {
    let x = call.get("x", Datum::computable);
    let [limit, a, b] = call.each(["limit", "a", "b"], Datum::number)?;
    tile(dsl::clamped_cubic_activation(x?, limit, a, b))
}

fn rms_norm(call: &mut Call) -> Option<Datum> {
    let tiles = call.each(["x", "gain"], Datum::typed);
    let (epsilon, order) = (call.get("epsilon", Datum::number)?, order(call)?);
    tiles.and_then(|[x, gain]| tile(dsl::rms_norm(x, gain, epsilon, &order)))
}

fn layer_norm(call: &mut Call) -> Option<Datum> {
    let x = call.get("x", Datum::computable);
    let affine = call.each(["gain", "bias"], |row| row.widened(F32));
    let (epsilon, [gain, bias]) = (call.get("epsilon", Datum::number)?, affine?);
    tile(dsl::layer_norm(x?, gain, bias, epsilon))
}

fn softmax(call: &mut Call) -> Option<Datum> {
    if !call.word("kind", Some(false), &[("exp2", false), ("cubic", true)])? {
        return tile(dsl::softmax(call.get("x", Datum::computable)?, &order(call)?));
    }
    let x = call.get("x", Datum::typed);
    let constants = call.each(["scale", "limit", "c1", "c0"], Datum::number)?;
    tile(dsl::softmax_cubic(x?, constants, &order(call)?))
}

pub fn position(call: &mut Call) -> Option<[Tile<I32>; 2]> {
    call.each(["y", "x"], Datum::typed)
}

fn patch_expand(call: &mut Call) -> Option<Datum> {
    let (patch, [y, x]) = (call.get("patch", Datum::tile), position(call)?);
    tile(dsl::patch_expand(patch?, y, x, call.get("width", positive)?))
}

/// The repeat's phases keep the values that the last whole round gave them.
fn break_if(call: &mut Call) -> Option<Datum> {
    let condition = call.get("condition", Datum::typed::<Bool>)?;
    if call.scope.loops == 0 || call.scope.defining().is_some() {
        return refuse(
            "`break_if` has no loop to leave",
            "call it in a phase with a `repeat` that is not unrolled",
        );
    }
    let op = Op::Break(condition.value?);
    crate::context::update(|context| context.writes += 1);
    crate::context::attempt(|builder| builder.push(op)).and(tile(condition))
}

fn tunable(call: &mut Call) -> Option<Datum> {
    let candidates = call.get("candidates", |all| every(all.list()?.iter().map(Datum::whole)))?;
    let Some(name) = call.scope.defining() else {
        return refuse(
            "this tunable constant has no name",
            "make it a parameter: `block = \"tunable([64, 128])\"`",
        );
    };
    Some(Datum::Number(dsl::tunable(name, &candidates).into()))
}

fn pow(call: &mut Call) -> Option<Datum> {
    match call.data(["x", "exponent"])? {
        [x @ Datum::Number(_), Datum::Number(exponent)] => tile(x.tile_or(F32)?.pow(exponent)),
        [x, Datum::Number(exponent)] => tile(x.computable()?.pow(exponent)),
        both => unified(&both, F16).and_then(|tiles| tile(tiles[0].pow(tiles[1]))),
    }
}

fn words<const N: usize>(list: &Datum) -> Option<[Tile<U32>; N]> {
    every(list.list()?.iter().map(Datum::typed))?
        .try_into()
        .ok()
        .or_else(|| list.wrong(&format!("a list of {N}")))
}

fn philox(call: &mut Call) -> Option<Datum> {
    let (counter, key) = (call.get("counter", words), call.get("key", words)?);
    Datum::list_of(every(dsl::philox(counter?, key).map(tile))?)
}

fn span(call: &mut Call) -> Option<Datum> {
    let start = call.get("start", Datum::typed::<I32>)?;
    Some(Datum::Span(dsl::span(start, call.get("length", positive)?)))
}

fn numbers(
    call: &mut Call,
    counted: fn(i32) -> Tile<I32>,
    spanned: fn(dsl::Span) -> Tile<I32>,
) -> Option<Datum> {
    call.get("count", |count| match count {
        Datum::Span(span) => tile(spanned(*span)),
        _ => tile(counted(count.whole()?)),
    })
}

fn shaped(call: &mut Call, apply: fn(Tile<Any>, [i32; 2]) -> Tile<Any>) -> Option<Datum> {
    tile(apply(call.get("x", Datum::tile)?, call.each(["rows", "columns"], positive)?))
}

fn parts(call: &mut Call) -> Option<Vec<Tile<Any>>> {
    call.get("parts", |parts| unified(parts.list()?, E4M3))
}

fn pair(call: &mut Call, parameters: [&str; 2], apply: Binary) -> Option<Datum> {
    unified(&call.data(parameters)?, F16).and_then(|tiles| tile(apply(tiles[0], tiles[1])))
}

/// With a build-time condition, only the chosen side is evaluated.
fn select(call: &mut Call) -> Option<Datum> {
    let [condition] = call.data(["condition"])?;
    if let Datum::Truth(truth) = condition {
        return call.get(if truth { "then" } else { "otherwise" }, |side| Some(side.clone()));
    }
    let sides = unified(&call.data(["then", "otherwise"])?, E4M3)?;
    tile::<Any>(dsl::select(condition.typed()?, sides[0], sides[1]))
}

fn extreme(operands: [Datum; 2], numbers: fn(f64, f64) -> f64, tiles: Binary) -> Option<Datum> {
    match operands {
        [Datum::Number(a), Datum::Number(b)] => finite(numbers(a, b)),
        _ => unified(&operands, F16).and_then(|pair| tile(tiles(pair[0], pair[1]))),
    }
}

fn div_ceil(call: &mut Call) -> Option<Datum> {
    let [a, b] = call.data(["a", "b"])?;
    if let (Datum::Number(a), Datum::Number(b)) = (&a, &b) {
        return finite((a / b).ceil());
    }
    let slack = binary("-", [b.clone(), Datum::Number(1.0)])?;
    binary("/", [binary("+", [Datum::Tile(a.typed::<I32>()?.retyped()), slack])?, b])
}

/// Only functions whose results IEEE 754 fixes are worked out at build time. The host's others
/// differ between machines, so a number given to them becomes an f32 tile.
fn function(
    call: &mut Call,
    on_number: Option<fn(f64) -> f64>,
    on_tile: fn(Tile<Any>) -> Tile<Any>,
) -> Option<Datum> {
    match (call.data(["x"])?, on_number) {
        ([Datum::Number(x)], Some(on_number)) => finite(on_number(x)),
        ([x @ Datum::Number(_)], None) => tile(on_tile(x.tile_or(F32)?)),
        ([x], _) => tile(on_tile(x.computable()?)),
    }
}

fn convert(call: &mut Call) -> Option<Datum> {
    let element = *Element::ALL.iter().find(|element| element.name() == call.name())?;
    tile(call.get("x", |x| x.tile_or(element))?.convert::<Any>(Some(element)))
}
